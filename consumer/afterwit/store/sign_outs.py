"""Queries about the page's sessions that were ended before they expired."""

from sqlalchemy import Connection

from afterwit.store import sql
from afterwit.store.rows import SignOut, digest_of
from afterwit.store.tables import sign_outs


def has(db: Connection, session: str) -> bool:
    return bool(sql.present(db, sign_outs.c.digest, [digest_of(session)]))


def add(db: Connection, session: str, expiry: float, now: float) -> None:
    db.execute(sign_outs.delete().where(sign_outs.c.expiry < now))
    sql.put(db, sign_outs, [SignOut(digest_of(session), expiry)])
