"""Queries that take turns' words out of the store, and keep them from being learned again."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, exists, select

from afterwit.store import search, sql, turns
from afterwit.store.rows import (
    ChangeRow,
    ExampleRow,
    Forgettable,
    NoticeRow,
    RecordRow,
    Tombstone,
    TurnRow,
)
from afterwit.store.tables import examples, feedback, history, occurrences, outbox, records, tombstones
from afterwit.store.tables import turns as turn_table

_OF_A_TURN = "listed_at", "user", "session", "turn_id", "critique", "late_feedback", "awaiting"
_OF_AN_OCCURRENCE = "error", "action", "repair", "forms", "user", "tool"


def add_tombstones(db: Connection, new: Iterable[tuple[Forgettable, int]], now: float) -> None:
    sql.put(db, tombstones, [Tombstone(digest, kind, now) for kind, digest in set(new)])


def has_tombstones(db: Connection) -> bool:
    return db.scalar(select(tombstones.c.digest).limit(1)) is not None


def tombstones_of(db: Connection, digests: Iterable[int | None]) -> dict[tuple[str, int | None], float]:
    """When each was set."""
    found = sql.fetch_where(db, Tombstone, select(tombstones), tombstones.c.digest, set(digests) - {None})
    return {(row.kind, row.digest): row.at for row in found}


def records_without_a_turn(db: Connection) -> list[RecordRow]:
    return sql.fetch(db, RecordRow, select(records).where(records.c.turn.is_(None)))


def examples_in_trace(db: Connection, trace_id: str) -> set[int]:
    return set(db.scalars(select(examples.c.digest).where(examples.c.trace_id == trace_id)))


def count_older_turns(db: Connection) -> int:
    """Those of releases that kept no user. Their records have no count of events either."""
    outline = turn_table.c.outline
    older = outline != "", turn_table.c.user.is_(None), ~outline.contains('"events":')
    return sql.count(db, select(turn_table).where(*older))


def erase_turns(db: Connection, rows: Sequence[TurnRow], digests: set[int]) -> set[str]:
    """`digests` also has the examples that outlived their turn. Returns the issues that any of them had."""
    numbers = [row.number for row in rows]
    had = {
        key for (key,) in sql.tuples_where(db, select(occurrences.c.issue_id), occurrences.c.turn, numbers)
    }
    had |= {
        row.issue_id for row in sql.fetch_where(db, ExampleRow, select(examples), examples.c.digest, digests)
    }
    sql.set_where(db, turn_table.c.number, numbers, outline="", **dict.fromkeys(_OF_A_TURN))
    sql.set_where(db, occurrences.c.turn, numbers, **dict.fromkeys(_OF_AN_OCCURRENCE))
    sql.delete_where(db, examples.c.digest, digests)
    turns.remove_records(db, digests)
    search.remove_words(db, numbers)
    return had


def erase_feedback(db: Connection, traces: Iterable[int]) -> int:
    """All on these traces that is not about a turn which stays. Returns how many records."""
    stays = exists().where(turn_table.c.number == feedback.c.turn, turn_table.c.outline != "")
    return db.execute(feedback.delete().where(sql.among(db, feedback.c.trace, list(traces)), ~stays)).rowcount


def is_borne_out(db: Connection, issue_id: str) -> bool:
    """Whether any turn that has the issue is left."""
    own = select(occurrences.c.turn).join(turn_table, turn_table.c.number == occurrences.c.turn)
    left = own.where(occurrences.c.issue_id == issue_id, turn_table.c.outline != "")
    example = select(examples.c.number).where(examples.c.issue_id == issue_id)
    return any(db.scalar(query.limit(1)) is not None for query in (left, example))


def save_changes(db: Connection, changed: Sequence[ChangeRow]) -> None:
    sql.update(db, history, changed, ("text", "undo"))


def waiting_notices(db: Connection) -> list[NoticeRow]:
    return sql.fetch(db, NoticeRow, select(outbox))


def save_notices(db: Connection, changed: Sequence[NoticeRow]) -> None:
    sql.update(db, outbox, changed, ["notice"])
