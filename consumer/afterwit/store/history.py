"""Queries that issues and lessons share: finding one by the start of its id, and their history."""

from collections.abc import Iterable, Sequence
from typing import Literal

from sqlalchemy import Connection, select

from afterwit.store import sql
from afterwit.store.rows import ChangeRow
from afterwit.store.tables import history, issues, lessons

About = Literal["issue", "lesson"]


def ids_starting_with(db: Connection, about: About, prefix: str) -> list[str]:
    """The id that equals `prefix`, or else up to two of those that start with it."""
    key = issues.c.issue_id if about == "issue" else lessons.c.lesson_id
    whole = list(db.scalars(select(key).where(key == prefix)))
    return whole or list(db.scalars(select(key).where(key.startswith(prefix, autoescape=True)).limit(2)))


def add(db: Connection, changes: Sequence[ChangeRow]) -> None:
    sql.append(db, history, changes)


def of(db: Connection, about: About, ids: Iterable[str]) -> list[ChangeRow]:
    """The oldest first."""
    query = select(history).where(history.c.about == about).order_by(history.c.number)
    return sql.fetch_where(db, ChangeRow, query, history.c.item_id, ids)


def mark_undone(db: Connection, change: ChangeRow) -> None:
    sql.set_where(db, history.c.number, [change.number], undo=None)
