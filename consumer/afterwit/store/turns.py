"""Queries about single turns: their rows, their whole records and their feedback."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, bindparam, exists, false, or_, select

from afterwit.contracts.turns import TurnQuery
from afterwit.store import search, sql, transcripts
from afterwit.store.rows import FeedbackRow, Occurrence, RecordRow, TurnRow, digest_of
from afterwit.store.tables import examples, feedback, occurrences, records, successes, traces, turns
from afterwit.text.plain import storable
from afterwit.text.values import id_digest

# More results of a search come in the order in which they were learned, which takes no sorting.
_MOST_SORTED = 5000
_RANKED = records.c.rank.is_not(None)
_LISTED = turns.c.listed_at.is_not(None)
_IN_ORDER = turns.c["listed_at", "number"]
_LATEST_FIRST = [column.desc() for column in _IN_ORDER]
_FEEDBACK_IN_ORDER = select(feedback).order_by(feedback.c.time, feedback.c.number)
_FIRST_LEARNED = select(*turns.c["number", "learned"]).order_by(turns.c.number)
_OLDEST = _FIRST_LEARNED.limit(1)
_EXPIRING = [
    each.delete().where(each.c.learned < bindparam("time")) for each in (feedback, traces, successes)
]


def digest_of_turn(reflection_id: str) -> int:
    return digest_of(reflection_id, errors="replace")


def digest_of_trace(trace_id: str) -> int:
    return digest_of(storable(trace_id))


def digest_of_id(raw_id: str) -> int:
    """Of a user or a conversation."""
    return digest_of(id_digest(raw_id) or "")


def by_digest(db: Connection, digests: Iterable[int]) -> dict[int, TurnRow]:
    """Also those that have no outline."""
    return {
        row.digest: row for row in sql.fetch_where(db, TurnRow, sql.selecting(turns), turns.c.digest, digests)
    }


def listed(db: Connection, column: str, values: Iterable[int]) -> list[TurnRow]:
    """Those that have an outline, and one of the values in this column."""
    found = sql.fetch_where(db, TurnRow, sql.selecting(turns), turns.c[column], values)
    return sorted((row for row in found if row.outline), key=lambda row: (row.listed_at, row.number))


def next_number(db: Connection) -> int:
    return sql.next_number(db, turns)


def add(db: Connection, new: Sequence[TurnRow]) -> None:
    sql.insert(db, turns, new)


def save(db: Connection, changed: Sequence[TurnRow]) -> None:
    sql.put(db, turns, changed)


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
    return sql.fetch_where(db, FeedbackRow, _FEEDBACK_IN_ORDER, feedback.c.trace, traces)


def move_feedback(db: Connection, moved: Sequence[FeedbackRow]) -> None:
    sql.update(db, feedback, moved, ("turn", "learned"))


def count_unjoined_feedback(db: Connection) -> int:
    return sql.count(db, select(feedback).where(feedback.c.turn.is_(None)))


def records_of(db: Connection, digests: Iterable[int]) -> dict[int, str]:
    return dict(
        sql.tuples_where(db, sql.selecting(*records.c["digest", "reflection"]), records.c.digest, digests)
    )


def put_records(db: Connection, new: Sequence[RecordRow]) -> None:
    sql.put(db, records, new)


def lowest_rank(db: Connection, kept: int) -> float:
    """The rank that a record must pass to be among the first `kept`."""
    ranks = select(records.c.rank).where(_RANKED).order_by(records.c.rank.desc())
    lowest = db.scalar(ranks.offset(kept - 1).limit(1))
    return -2.0 if lowest is None else float(lowest)


def drop_records(db: Connection, most_ranked: int, former_examples: Iterable[int]) -> None:
    """Leaves the first by rank, those that are kept, and those of examples."""
    ranked = select(records.c.digest).where(_RANKED).order_by(records.c.rank.desc())
    outranked = list(db.scalars(ranked.offset(most_ranked)))
    sql.set_where(db, records.c.digest, outranked, rank=None)
    unused = ~_RANKED, ~records.c.kept, ~exists().where(examples.c.digest == records.c.digest)
    remove_records(db, sql.present(db, records.c.digest, {*former_examples, *outranked}, *unused))


def remove_records(db: Connection, digests: set[int]) -> None:
    sql.delete_where(db, records.c.digest, digests)
    transcripts.remove(db, digests)


def wanted_whole(db: Connection, redaction: str, limit: int) -> list[str]:
    """Records whose transcripts are yet to be read: the marked and audited first, and the latest."""
    query = select(records.c.reflection).where(records.c.wanted == redaction)
    return list(db.scalars(query.order_by(records.c.kept.desc(), records.c.turn.desc()).limit(limit)))


def give_up_on_whole(db: Connection, digests: Iterable[int]) -> None:
    sql.set_where(db, records.c.digest, digests, wanted=None)


def take_expired(db: Connection, time: float, most: int) -> tuple[list[TurnRow], list[Occurrence]]:
    """Removes the first turns that were learned before `time`, and returns them with their occurrences."""
    for statement in _EXPIRING:
        db.execute(statement, {"time": time})
    if not (oldest := db.execute(_OLDEST).first()) or oldest.learned >= time:
        return [], []
    ages = db.execute(_FIRST_LEARNED.limit(most)).all()
    *_, (last, _) = takewhile(lambda row: row.learned < time, ages)
    expired = sql.fetch(db, TurnRow, turns.delete().where(turns.c.number <= last).returning(turns))
    theirs = occurrences.delete().where(occurrences.c.turn <= last).returning(occurrences)
    db.execute(records.update().where(records.c.turn <= last).values(rank=None, turn=None, kept=False))
    search.remove_words(db, (turn.number for turn in expired))
    return expired, sql.fetch(db, Occurrence, theirs)


def matching(
    db: Connection, query: TurnQuery, issue_ids: list[str], paged: bool = True
) -> tuple[list[int], int]:
    """The numbers of a page of turns, in order, and how many match. `issue_ids` stand for `query.issue`."""
    found, order = select(turns.c.number).where(_LISTED), _LATEST_FIRST
    unfiltered = found
    for column, value in (turns.c.agent, query.agent), (turns.c.version, query.release):
        found = found if value is None else found.where(column == storable(value, 200))
    if issue_ids:
        filed = select(occurrences.c.turn).where(occurrences.c.issue_id.in_(issue_ids))
        found = found.where(turns.c.number.in_(filed))
    if query.since:
        found = found.where(turns.c.listed_at >= query.since.timestamp())
    if query.until:
        found = found.where(turns.c.listed_at < query.until.timestamp())
    if query.show == "failed":
        found = found.where(turns.c.passed == false())
    elif query.show == "worth_a_look":
        ranked = select(*records.c["turn", "rank"]).where(_RANKED).cte().prefix_with("MATERIALIZED")
        found = found.join(ranked, ranked.c.turn == turns.c.number)
        order = [ranked.c.rank.desc(), turns.c.digest.asc()]
    total = None
    if text := query.search.strip():
        named = _named_by(db, text)
        # Only listed turns have words, so the index alone can count them.
        count = sql.count(db, named)
        total = count if found is unfiltered else None
        found = found.where(turns.c.number.in_(named))
        if count > _MOST_SORTED and query.show != "worth_a_look":
            order = [turns.c.number.desc()]
    ordered = found.order_by(*order)
    numbers = list(db.scalars(ordered.limit(query.limit).offset(query.offset) if paged else ordered))
    if not paged or (len(numbers) < query.limit and not query.offset):
        return numbers, len(numbers)
    if found is unfiltered:
        # SQLite counts a whole table without reading its rows.
        total = sql.count(db, select(turns)) - sql.count(db, select(turns).where(~_LISTED))
    return numbers, sql.count(db, found) if total is None else total


def around(db: Connection, turn: TurnRow, most: int) -> list[TurnRow]:
    """Up to `most` turns on each side of it in its conversation or, if it names none, in its trace."""
    shared = turns.c.trace == turn.trace if turn.session is None else turns.c.session == turn.session
    query, at = select(turns).where(shared), turns.c.listed_at
    is_earlier = (at < turn.listed_at) | (turns.c.number < turn.number)
    before = query.where(at <= turn.listed_at, is_earlier).order_by(*_LATEST_FIRST).limit(most)
    is_later = (at > turn.listed_at) | (turns.c.number > turn.number)
    after = query.where(at >= turn.listed_at, is_later).order_by(*_IN_ORDER).limit(most)
    return [*reversed(sql.fetch(db, TurnRow, before)), turn, *sql.fetch(db, TurnRow, after)]


def _named_by(db: Connection, text: str) -> Any:
    """A query for the numbers of the turns that have this id or, if none has, these words."""
    ids = {"trace": digest_of_trace, "digest": digest_of_turn, "session": digest_of_id, "user": digest_of_id}
    has_id = or_(*(turns.c[name] == of(text) for name, of in ids.items()))
    named = select(turns.c.number).where(has_id, turns.c.outline != "")
    return named if sql.count(db, named) else search.turns_with(db, text)
