"""Queries about single turns: their rows, their whole records and their feedback."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, exists, select

from afterwit.store import sql
from afterwit.store.rows import FeedbackRow, RecordRow, TurnRow, digest_of
from afterwit.store.tables import examples, feedback, occurrences, records, turns

_RANKED = records.c.rank.is_not(None)


def digest_of_turn(reflection_id: str) -> int:
    return digest_of(reflection_id.encode(errors="replace").decode())


def known(db: Connection, digests: Iterable[int]) -> set[int]:
    return sql.present(db, turns.c.digest, digests)


def next_number(db: Connection) -> int:
    return sql.next_number(db, turns)


def add(db: Connection, new: Sequence[TurnRow]) -> None:
    sql.insert(db, turns, new)


def save_feedback_of(db: Connection, changed: Sequence[TurnRow]) -> None:
    """Saves what feedback and a late critique can change."""
    sql.update(db, turns, changed, ("critique", "late_feedback", "failed", "passed", "awaiting"))
    for passed in {turn.passed for turn in changed}:
        digests = (turn.digest for turn in changed if turn.passed is passed)
        sql.set_where(db, records.c.digest, digests, passed=passed)


def find(db: Connection, digest: int) -> TurnRow | None:
    query = select(turns).where(turns.c.digest == digest, turns.c.outline != "")
    return next(iter(sql.fetch(db, TurnRow, query)), None)


def of_traces(db: Connection, traces: Iterable[int]) -> list[TurnRow]:
    return sql.fetch_where(db, TurnRow, select(turns), turns.c.trace, traces)


def awaiting(db: Connection, limit: int) -> list[TurnRow]:
    return sql.fetch(db, TurnRow, select(turns).where(turns.c.awaiting).order_by(turns.c.number).limit(limit))


def with_late_feedback(db: Connection) -> Iterable[TurnRow]:
    query = select(turns).where(turns.c.late_feedback.is_not(None)).order_by(turns.c.number)
    return sql.stream(db, TurnRow, query)


def add_feedback(db: Connection, new: Sequence[FeedbackRow]) -> None:
    sql.append(db, feedback, new)


def known_feedback(db: Connection, digests: Iterable[int]) -> set[int]:
    return sql.present(db, feedback.c.digest, digests)


def feedback_on(db: Connection, traces: Iterable[int]) -> list[FeedbackRow]:
    """The oldest comes first."""
    query = select(feedback).order_by(feedback.c.time, feedback.c.number)
    return sql.fetch_where(db, FeedbackRow, query, feedback.c.trace, traces)


def move_feedback(db: Connection, moved: Sequence[FeedbackRow]) -> None:
    sql.update(db, feedback, moved, ("turn", "dated", "hour"))


def count_unjoined_feedback(db: Connection) -> int:
    return sql.count(db, select(feedback).where(feedback.c.turn.is_(None)))


def records_of(db: Connection, digests: Iterable[int]) -> dict[int, str]:
    return dict(sql.tuples_where(db, select(*records.c["digest", "reflection"]), records.c.digest, digests))


def put_records(db: Connection, new: Sequence[RecordRow]) -> None:
    sql.put(db, records, new)


def lowest_rank(db: Connection, kept: int) -> float:
    """The rank that a record must pass to be among the first `kept`."""
    ranks = select(records.c.rank).where(_RANKED).order_by(records.c.rank.desc())
    lowest = db.scalar(ranks.offset(kept - 1).limit(1))
    return -2.0 if lowest is None else float(lowest)


def rank_last(db: Connection, digests: Iterable[int]) -> None:
    sql.set_where(db, records.c.digest, sql.present(db, records.c.digest, digests, _RANKED), rank=-1)


def drop_records(db: Connection, kept: int, former_examples: Iterable[int]) -> None:
    """Leaves the first `kept` by rank, and those of examples."""
    ranked = select(records.c.digest).where(_RANKED).order_by(records.c.rank.desc())
    outranked = list(db.scalars(ranked.offset(kept)))
    sql.set_where(db, records.c.digest, outranked, rank=None)
    unused = ~_RANKED, ~exists().where(examples.c.digest == records.c.digest)
    sql.delete_where(db, records.c.digest, {*former_examples, *outranked}, *unused)


def worth_a_look(db: Connection, agent: str | None, limit: int, offset: int) -> tuple[list[str], int]:
    """A page of the ranked records that have no feedback, and how many there are."""
    query = select(records.c.reflection).where(records.c.rank >= 0)
    if agent is not None:
        query = query.where(records.c.agent == agent)
    page = query.order_by(records.c.rank.desc(), records.c.digest).limit(limit).offset(offset)
    return list(db.scalars(page)), sql.count(db, query)


def latest_kept(
    db: Connection, agent: str | None, issue_ids: list[str], only_failed: bool, limit: int, offset: int
) -> tuple[Sequence[tuple[str, str | None]], int]:
    """A page of the whole records, each with its late feedback, and how many there are."""
    found = select(records.c.digest).where(records.c.turn.is_not(None))
    if agent is not None:
        found = found.where(records.c.agent == agent)
    if issue_ids:
        filed = select(occurrences.c.turn).where(occurrences.c.issue_id.in_(issue_ids))
        found = found.where(records.c.turn.in_(filed))
    if only_failed:
        found = found.where(~records.c.passed)
    digests = db.scalars(found.order_by(records.c.turn.desc()).limit(limit).offset(offset))
    page = select(records.c.reflection, turns.c.late_feedback).join(turns, turns.c.digest == records.c.digest)
    page = page.order_by(turns.c.number.desc())
    return sql.tuples_where(db, page, records.c.digest, digests), sql.count(db, found)
