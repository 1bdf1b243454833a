"""Joins feedback to its turn, whichever comes first, and counts the turn again in its light."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from afterwit.contracts.feedback import Feedback, FeedbackRecord
from afterwit.contracts.reflection import Reflection
from afterwit.critique.late_feedback import with_feedback
from afterwit.learning.stored_text import json_of, outline_of
from afterwit.learning.turns.counting import TurnCounter
from afterwit.learning.turns.forgetting import without_forgotten_feedback
from afterwit.learning.window import time_of
from afterwit.mining import was_reported_failed
from afterwit.mining.findings import findings_of
from afterwit.store import turns
from afterwit.store.database import Store
from afterwit.store.rows import FeedbackRow, TurnRow, digest_of
from afterwit.text.plain import storable
from afterwit.turns.feedback import deciding_feedback

_ONLY_IN_A_RECORD = FeedbackRecord.model_fields.keys() - Feedback.model_fields.keys()


def join_feedback(
    counter: TurnCounter, records: Sequence[FeedbackRecord], reflection_id: str | None = None
) -> Counter[str]:
    """Call it after the batch's turns are counted. `reflection_id` names the turn that `records` are about.

    Returns how many records were `joined`, `repeated`, or of an `unknown_trace`, which are kept for it.
    """
    allowed = without_forgotten_feedback(counter.db, records)
    new = {digest_of(record.feedback_id): record for record in allowed}
    for digest in turns.known_feedback(counter.db, new):
        del new[digest]
    about = None if reflection_id is None else turns.digest_of_turn(reflection_id)
    added = [_row(counter, digest, record, about) for digest, record in new.items()]
    turns.add_feedback(counter.db, added)
    traces = {row.trace for row in added} | {each.after.turn.trace for each in counter.counted}
    given = turns.feedback_on(counter.db, traces)
    if given:
        _join(counter, given)
    joined = sum(row.digest in new and row.turn is not None for row in given)
    repeated = len(allowed) - len(new)
    return +Counter(joined=joined, unknown_trace=len(records) - repeated - joined, repeated=repeated)


def replace_judgment(counter: TurnCounter, reflection_id: str, judged: Reflection | None) -> None:
    """Ends a turn's wait for a critique. `judged` stands for it for as long as it is reported as failed."""
    for turn in turns.listed(counter.db, "digest", [turns.digest_of_turn(reflection_id)]):
        if not turn.awaiting:
            return
        turn.awaiting, turn.critique = None, outline_of(judged) if judged else turn.outline
        if not judged:
            turns.save(counter.db, [turn])
            return
        counter.records.offer(turn, judged)
        counter.count_again([(turn, as_it_stands(turn, judged))])


def awaiting_critique(store: Store, limit: int) -> list[tuple[Reflection, Feedback]]:
    """Turns reported as failed later, that looked clean or show no cause. They lack their excerpt."""
    with store.reading() as db:
        return list(map(_outline_and_feedback, turns.awaiting(db, limit)))


def reported_turns(store: Store) -> Iterator[tuple[Reflection, Feedback]]:
    """Each turn that late feedback is about, without excerpt or prose, and the feedback that decides it."""
    with store.reading() as db:
        yield from map(_outline_and_feedback, turns.with_late_feedback(db))


def count_unjoined(store: Store) -> int:
    """The feedback whose turn has not been learned. It is kept for one window."""
    with store.reading() as db:
        return turns.count_unjoined_feedback(db)


def as_it_stands(turn: TurnRow, record: Reflection) -> Reflection:
    """A turn's record, or else its outline, in the light of the feedback that came later."""
    if turn.critique:
        # A late critique stands only while the turn is reported as failed, and its record may be the other.
        outline = Reflection.model_validate_json(turn.critique if _is_reported_failed(turn) else turn.outline)
        if (outline.signature, outline.verdict) != (record.signature, record.verdict):
            record = outline.model_copy(update={"excerpt": record.excerpt})
    if not turn.late_feedback:
        return record
    return with_feedback(record, Feedback.model_validate_json(turn.late_feedback))


def _outline_and_feedback(turn: TurnRow) -> tuple[Reflection, Feedback]:
    return Reflection.model_validate_json(turn.outline), Feedback.model_validate_json(
        turn.late_feedback or ""
    )


def _is_reported_failed(turn: TurnRow) -> bool:
    return bool(turn.late_feedback and not Feedback.model_validate_json(turn.late_feedback).passed)


def _row(counter: TurnCounter, digest: int, record: FeedbackRecord, about: int | None) -> FeedbackRow:
    time = time_of(record.timestamp, counter.now)
    return FeedbackRow(
        digest=digest,
        trace=turns.digest_of_trace(record.trace_id),
        about=about,
        time=counter.now if time is None else time,
        learned=counter.now,
        record=json_of(record),
    )


def _join(counter: TurnCounter, given: list[FeedbackRow]) -> None:
    """Takes all the feedback on some traces: a new turn or record can move what was joined before."""
    of_trace, of_turn, moved, changed = defaultdict(list), defaultdict(list), [], []
    candidates = turns.listed(counter.db, "trace", {row.trace for row in given})
    for turn in candidates:
        of_trace[turn.trace].append(turn)
    for row in given:
        record = FeedbackRecord.model_validate_json(row.record)
        if target := _turn_meant(row, record.turn_id, of_trace[row.trace]):
            of_turn[target.number].append(record)
            if row.turn != target.number:
                row.turn, row.learned = target.number, counter.now
                moved.append(row)
    turns.move_feedback(counter.db, moved)
    for turn in candidates:
        if (deciding := _deciding_feedback(turn, of_turn[turn.number])) != turn.late_feedback:
            turn.late_feedback = deciding
            changed.append(turn)
    records = counter.records.records_of(changed)
    reflections = [as_it_stands(turn, records[turn.digest]) for turn in changed]
    for turn, reflection in zip(changed, reflections, strict=True):
        turn.awaiting = _needs_critique(turn, reflection) or None
        counter.records.offer(turn, records[turn.digest])
    counter.count_again(list(zip(changed, reflections, strict=True)))


def _turn_meant(feedback: FeedbackRow, turn_id: str | None, candidates: Iterable[TurnRow]) -> TurnRow | None:
    """The turn that it names, or else the trace's last turn when it was given."""
    if feedback.about is not None:
        candidates = (turn for turn in candidates if turn.digest == feedback.about)
    elif turn_id:
        candidates = (turn for turn in candidates if turn.turn_id == storable(turn_id))
    return max(
        candidates,
        key=lambda turn: ((turn.time or 0) <= feedback.time, turn.time or 0, turn.number),
        default=None,
    )


def _deciding_feedback(turn: TurnRow, later: list[FeedbackRecord]) -> str | None:
    within = Reflection.model_validate_json(turn.outline).feedback if later else None
    deciding = deciding_feedback([within, *later] if within else later)
    return json_of(deciding, _ONLY_IN_A_RECORD) if deciding else None


def _needs_critique(turn: TurnRow, standing: Reflection) -> bool:
    if turn.critique or not _is_reported_failed(turn):
        return False
    published = Reflection.model_validate_json(turn.outline)
    is_unexplained = any(finding.kind == "feedback" for finding in findings_of(standing))
    # One that was reported within its turn has been to the model already.
    return (is_unexplained or published.source == "none") and not was_reported_failed(published)
