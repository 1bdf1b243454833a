"""Learns issues, lessons and trials from records. A batch and its offsets are one transaction."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from afterwit.contracts.feedback import FEEDBACK_RECORDED, FeedbackRecord
from afterwit.contracts.lessons import Lesson
from afterwit.contracts.reflection import REFLECTION_CREATED, Reflection
from afterwit.contracts.turns import Transcript
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.lessons.catalog import lessons_by_id
from afterwit.learning.lessons.effect import rates_of
from afterwit.learning.lessons.review import end_trial
from afterwit.learning.lessons.trials import Trials
from afterwit.learning.lessons.wording.rewording import word_lessons
from afterwit.learning.lessons.wording.successes import keep_successes
from afterwit.learning.notices.outbox import notify
from afterwit.learning.turns.counting import TurnCounter
from afterwit.learning.turns.feedback import join_feedback, replace_judgment
from afterwit.learning.turns.forgetting import without_forgotten
from afterwit.learning.turns.rechecking import check_again, judge_again
from afterwit.store import issues as issue_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import IssueRow
from afterwit.store.state import StoreState, advance_positions

# Small enough that a reviewer never waits long for the write lock, nor a harmful lesson for its verdict.
BATCH_SIZE = 1000

log = logging.getLogger(__name__)


class Learned(NamedTuple):
    turns: Counter[str]
    """Those that were `counted`, `clean`, `repeated`, `grown` or `forgotten`."""
    retired: list[Lesson]
    feedback: Counter[str]
    """The records that were `joined` to a turn, `repeated`, or of an `unknown_trace` so far."""
    expired: int
    """The turns that left the window."""


def learn(
    store: Store,
    records: Iterable[Reflection | FeedbackRecord],
    positions: Mapping[tuple[str, int], int] | None = None,
    expected: Mapping[tuple[str, int], int] | None = None,
    whole: Mapping[str, Transcript] | None = None,
) -> Learned:
    """`positions` maps a topic and partition to the next offset to read, and `expected` to the stored one.

    `whole` has the transcripts to keep, by reflection id.
    """
    records = list(records)
    with _batch(store) as (counter, trials, retired):
        if positions:
            advance_positions(counter.db, positions, expected or {})
        given = [each for each in records if each.operation == REFLECTION_CREATED]
        allowed = without_forgotten(counter.db, given, counter.now)
        turns = counter.add(allowed, trials.groups_of, whole or {}) + Counter(
            forgotten=len(given) - len(allowed)
        )
        check_again(counter, allowed)
        judge_again(counter, allowed)
        feedback = join_feedback(counter, [each for each in records if each.operation == FEEDBACK_RECORDED])
    return Learned(turns, retired, feedback, counter.expired)


def give_feedback(store: Store, record: FeedbackRecord, reflection_id: str | None = None) -> str:
    """Returns what became of it. `reflection_id` names a turn that has no `turn_id` to tell it by."""
    with _batch(store) as (counter, _, _):
        (result,) = join_feedback(counter, [record], reflection_id)
    return result


def settle_critique(store: Store, reflection_id: str, judged: Reflection | None) -> None:
    """Gives a turn that awaits a critique its new judgment; with None, that of the rules stands."""
    with _batch(store) as (counter, _, _):
        replace_judgment(counter, reflection_id, judged)


@contextmanager
def _batch(store: Store) -> Iterator[tuple[TurnCounter, Trials, list[Lesson]]]:
    """The list that it gives holds, afterwards, the lessons that the batch retired."""
    retired: list[Lesson] = []
    with store.writing() as db:
        state, now = StoreState(db), store.now()
        counter, trials = TurnCounter(db, state, now), Trials(db)
        yield counter, trials, retired
        word_lessons(db, counter.sightings, keep_successes(db, counter.worked), now)
        counter.finish()
        tried = lessons_by_id(db, sorted(trials.count(counter.counted)))
        retired += [_retire(db, state, now, lesson) for lesson in tried if lesson.effect == "harms"]
    for lesson in retired:
        log.warning(
            "retired lesson %s, which harms. %s",
            lesson.lesson_id,
            _harm_of(lesson),
            extra={"lesson_id": lesson.lesson_id, "agent": lesson.agent},
        )


def _retire(db: Transaction, state: StoreState, now: float, lesson: Lesson) -> Lesson:
    key, harm = lesson.lesson_id, _harm_of(lesson)
    end_trial(db, key, Decider(AFTERWIT, now), harm)
    state["harmful_retirements"] += 1
    if state["notifying"]:
        # A lesson that a person wrote from nothing has no issue.
        own = IssueRow(
            issue_id=key,
            agent=lesson.agent,
            turn_agent=lesson.agent,
            signature="",
            tool=lesson.subject or None,
            category="other",
            title="",
            words="",
        )
        issue = issue_rows.by_id(db, [key]).get(key, own)
        notify(db, now, [("lesson.retired", issue, [])], detail=harm)
    return lessons_by_id(db, [key])[0]


def _harm_of(lesson: Lesson) -> str:
    assert lesson.trial
    return f"{lesson.trial.verdict} {'. '.join(rates_of(lesson.trial, bool(lesson.signature)))}."
