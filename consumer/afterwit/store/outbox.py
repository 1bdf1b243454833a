"""Queries about the notices that the webhook has yet to receive."""

from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import Connection, select

from afterwit.store import sql
from afterwit.store.rows import NoticeRow
from afterwit.store.tables import outbox

_UNTRIED = (outbox.c.type != "digest") & (outbox.c.attempts == 0)


def add(db: Connection, new: Sequence[NoticeRow]) -> None:
    sql.append(db, outbox, new)


def oldest(db: Connection) -> NoticeRow | None:
    return next(iter(sql.fetch(db, NoticeRow, select(outbox).order_by(outbox.c.number).limit(1))), None)


def count(db: Connection) -> int:
    return sql.count(db, select(outbox))


def count_untried(db: Connection) -> int:
    return sql.count(db, select(outbox).where(_UNTRIED))


def take_untried(db: Connection) -> Iterator[str]:
    """Yields the notices that were never posted, and then removes them."""
    query = select(outbox.c.notice).where(_UNTRIED).order_by(outbox.c.number)
    yield from db.scalars(query.execution_options(yield_per=1000))
    db.execute(outbox.delete().where(_UNTRIED))


def change(db: Connection, notice_id: str, **columns: float) -> None:
    sql.set_where(db, outbox.c.notice_id, [notice_id], **columns)


def remove(db: Connection, notice_ids: Iterable[str]) -> None:
    sql.delete_where(db, outbox.c.notice_id, notice_ids)


def remove_older_than(db: Connection, time: float) -> int:
    return db.execute(outbox.delete().where(outbox.c.created < time)).rowcount
