"""Finds, lists and reads the turns in the store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from shlex import quote
from typing import Final

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import Step, TurnDetail, TurnPage, TurnQuery, TurnSummary
from afterwit.learning.history import NotFound, find_id
from afterwit.learning.issues.merges import Merges
from afterwit.learning.turns.feedback import as_it_stands
from afterwit.learning.window import moment_of, time_of
from afterwit.mining.findings import findings_of
from afterwit.store import counts, traffic, transcripts, turns
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import TurnRow
from afterwit.text.plain import storable

_NEIGHBOURS: Final = 50
_LONGEST_REQUEST: Final = 300
_LONGEST_QUOTE: Final = 900
_AT_ONCE: Final = 50


def turn_page(store: Store, query: TurnQuery) -> TurnPage:
    with store.reading() as db:
        numbers, total = turns.matching(db, query, _issue_ids(db, query))
        found = _summaries(db, _in_order(db, numbers))
    return TurnPage(turns=found, total=total, limit=query.limit, offset=query.offset)


def all_turns(store: Store, query: TurnQuery) -> Iterator[TurnDetail]:
    """On every page, a few at a time. A slow reader holds no transaction open."""
    with store.reading() as db:
        numbers, _ = turns.matching(db, query, _issue_ids(db, query), paged=False)
    for start in range(0, len(numbers), _AT_ONCE):
        with store.reading() as db:
            found = _details(db, _in_order(db, numbers[start : start + _AT_ONCE]))
        yield from found


def turn_detail(store: Store, turn_id: str) -> TurnDetail:
    """By its reflection's id, or as the last turn of a trace."""
    with store.reading() as db:
        turn = _find(db, turn_id, store.now())
        (detail,) = _details(db, [turn])
        detail.conversation = _summaries(db, turns.around(db, turn, _NEIGHBOURS) if turn.number else [turn])
    return detail


def turn_reflection(store: Store, turn_id: str) -> Reflection:
    """The `reflection` of `turn_detail`, for much less work."""
    with store.reading() as db:
        return _reflections(db, [_find(db, turn_id, store.now())])[0]


def turns_by_agent(store: Store) -> dict[str, int]:
    """How many turns each agent took in the window."""
    with store.reading() as db:
        return traffic.turns_by_agent(db)


def turns_learned(store: Store) -> int:
    """A number that rises by one with each new turn."""
    with store.reading() as db:
        return turns.next_number(db)


def _issue_ids(db: Transaction, query: TurnQuery) -> list[str]:
    if not query.issue:
        return []
    merges = Merges(db)
    return merges.members(merges.head(find_id(db, "issue", query.issue)))


def _find(db: Transaction, turn_id: str, now: float) -> TurnRow:
    """An example outlives the window, with its record but with no number or late feedback."""
    digest = turns.digest_of_turn(turn_id)
    if found := turns.listed(db, "digest", [digest]) or turns.listed(
        db, "trace", [turns.digest_of_trace(turn_id)]
    ):
        return found[-1]
    if record := turns.records_of(db, [digest]).get(digest):
        time = time_of(Reflection.model_validate_json(record).timestamp, now)
        return TurnRow(number=0, digest=digest, time=time, outline=record)
    raise NotFound(f"the store holds no turn with the id {storable(turn_id, 64)!r}")


def _in_order(db: Transaction, numbers: list[int]) -> list[TurnRow]:
    found = {row.number: row for row in turns.listed(db, "number", numbers)}
    return [found[number] for number in numbers if number in found]


def _reflections(db: Transaction, rows: Sequence[TurnRow]) -> list[Reflection]:
    records = turns.records_of(db, (row.digest for row in rows))
    found = {row.digest: _reflection(row, records.get(row.digest, row.outline)) for row in rows}
    # A turn that looked clean was published with no excerpt, and may have been kept whole since.
    unquoted = (digest for digest, each in found.items() if not each.excerpt)
    for digest, steps in transcripts.first_and_last_steps(db, unquoted).items():
        found[digest].excerpt = _request_and_reply(steps)
    return [found[row.digest] for row in rows]


def _reflection(turn: TurnRow, stored: str) -> Reflection:
    found = as_it_stands(turn, Reflection.model_validate_json(stored))
    # An outline has no `reason`, and the default would call the turn clean.
    if found.reason == "clean" and (found.source != "none" or found.unread or findings_of(found)):
        found.reason = None
    return found


def _request_and_reply(ends: list[Step]) -> Excerpt:
    said = {each.kind: each.text[:_LONGEST_QUOTE] for each in reversed(ends) if each.text}
    return Excerpt(request=said.get("user"), reply=said.get("agent"))


def _summaries(db: Transaction, rows: Sequence[TurnRow]) -> list[TurnSummary]:
    return list(map(_summary, rows, _reflections(db, rows)))


def _summary(turn: TurnRow, reflection: Reflection) -> TurnSummary:
    request = reflection.excerpt and reflection.excerpt.request
    return TurnSummary.model_validate(
        dict(reflection)
        | {
            "trace_id": reflection.telemetry_ref.trace_id,
            "timestamp": moment_of(turn.time),
            "request": request and request[:_LONGEST_REQUEST],
            "findings": [each.title for each in findings_of(reflection)],
            "passed": reflection.feedback and reflection.feedback.passed,
        }
    )


def _details(db: Transaction, rows: Sequence[TurnRow]) -> list[TurnDetail]:
    whole, merges = transcripts.of_turns(db, (row.digest for row in rows)), Merges(db)
    given, filed = defaultdict(list), defaultdict(set)
    for feedback in turns.feedback_on(db, {row.trace for row in rows}):
        given[feedback.turn].append(FeedbackRecord.model_validate_json(feedback.record))
    for occurrence in counts.occurrences_in(db, (row.number for row in rows)):
        filed[occurrence.turn].add(merges.head(occurrence.issue_id))
    return [
        TurnDetail(
            **dict(_summary(row, reflection)),
            reflection=reflection,
            transcript=whole.get(row.digest),
            missing=None if row.digest in whole else _how_to_get_the_rest(reflection),
            feedback=given[row.number],
            issue_ids=sorted(filed[row.number]),
            awaits_critique=bool(row.awaiting),
        )
        for row, reflection in zip(rows, _reflections(db, rows), strict=True)
    ]


def _how_to_get_the_rest(reflection: Reflection) -> str:
    kept = f"Only {'an excerpt' if reflection.excerpt else 'the outline'} of this turn is kept."
    if reflection.telemetry_ref.first_offset is None:
        return (
            f"{kept} To keep it whole, give its trace file and this store to `afterwit view FILE --db STORE`."
        )
    explain = f"While Kafka has its events, `afterwit explain {quote(reflection.reflection_id)}` shows them."
    if reflection.redaction is None or reflection.feedback:
        return f"{kept} {explain}"
    return f"{kept} {explain} Marking it as passed or failed has `learn` fetch and keep them."
