"""Counts turns into the trials of lessons. Lessons are withheld by trace, so evidence is summed by trace.

Each text of a lesson has evidence of its own, which outlasts retiring and restoring. Only the turns that were
examined for its issue count.

A turn counts only for the text that its `text_versions` name, so an agent with an old copy adds nothing to a
new text's trial. A turn without them counts if it is from after the edit, or has no time.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from afterwit.contracts.reflection import Reflection
from afterwit.learning.examiners import EXAMINERS, FEEDBACK, MINING, Examiner
from afterwit.learning.issues.tallies import CountedTurn, TurnOutcome
from afterwit.learning.lessons.assignment import text_version_of
from afterwit.learning.lessons.effect import TraceSums
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import EvidenceRow, LessonRow, TraceRow

# The lesson's own failure, any failure, and failure as feedback reports it.
MEASURES = "own", "overall", "reported"

Evidence = dict[tuple[str, bool], TraceSums]
"""A lesson's sums, by measure and by whether it was shown."""

_Counts = tuple[int, ...]
_NONE: _Counts = (0,) * 2 * len(MEASURES)
_read_counts = msgspec.json.Decoder(dict[str, _Counts]).decode


def evidence_of(db: Transaction, lessons: Sequence[LessonRow]) -> dict[str, Evidence]:
    """That of each lesson's present text. A lesson whose text was never on trial is left out."""
    tried = [row for row in lessons if row.text_version]
    versions = {row.lesson_id: text_version_of(row.text) for row in tried}
    found: dict[str, Evidence] = defaultdict(dict)
    for row in tried:
        if row.decision and row.text_version == versions[row.lesson_id]:
            found[row.lesson_id] = {}
    for group in lesson_rows.evidence_of(db, versions):
        if group.text_version == versions[group.lesson_id]:
            sums = TraceSums(*(getattr(group, name) for name in TraceSums._fields))
            found[group.lesson_id][group.measure, group.shown] = sums
    return found


class Trials:
    """The trials that are running. A group is named `lesson_id text_version shown`, or `… withheld`.

    What examines its turns follows, unless that is mining, since an issue's examiner can change.
    """

    def __init__(self, db: Transaction) -> None:
        self._db = db
        self._active = {row.lesson_id: row for row in lesson_rows.active(db)}
        issues = issue_rows.by_id(db, self._active).values()
        self._examiners = {
            each.issue_id: f" {each.examiner}" for each in issues if each.examiner != MINING.name
        }

    def groups_of(self, reflection: Reflection, time: float | None) -> list[str]:
        if not (self._active and (reflection.lessons.shown or reflection.lessons.withheld)):
            return []
        shown, withheld = set(reflection.lessons.shown), set(reflection.lessons.withheld)
        versions = defaultdict(set)
        for each in reflection.lessons.text_versions:
            key, _, version = each.rpartition(":")
            versions[key].add(version)
        # A turn that lists a lesson under both belongs to neither group.
        return [
            f"{key} {self._active[key].text_version} {'shown' if key in shown else 'withheld'}"
            + self._examiners.get(key, "")
            for key in sorted((shown ^ withheld) & self._active.keys())
            if _had_present_text(self._active[key], versions[key], time)
        ]

    def count(self, counted: Sequence[CountedTurn]) -> set[str]:
        """Returns the active lessons whose evidence changed."""
        if self._active:
            self._count_quiet_turns(counted)
        on_trial = [each for each in counted if each.after.turn.trials]
        latest = {after.turn.trace: after.turn for _, _, after in on_trial}
        stored = lesson_rows.trace_counts(self._db, latest)
        # For each trace and group: its turns and failed turns, for each measure in turn.
        by_trace = {trace: _read_counts(stored.get(trace, "{}")) for trace in latest}
        moves: Counter[tuple[str, _Counts]] = Counter()
        for _, before, after in on_trial:
            groups = by_trace[after.turn.trace]
            for group in _groups_in(after):
                old = groups.get(group)
                groups[group] = _moved(old or _NONE, _counts(before, group), _counts(after, group))
                moves[group, groups[group]] += 1
                if old:
                    moves[group, old] -= 1
        lesson_rows.put_trace_counts(
            self._db,
            [
                TraceRow(
                    trace=trace,
                    learned=turn.learned,
                    counts=msgspec.json.encode(by_trace[trace]).decode(),
                )
                for trace, turn in latest.items()
            ],
        )
        lesson_rows.add_to_evidence(self._db, _evidence_changes(moves))
        return {group.partition(" ")[0] for group, _ in moves} & self._active.keys()

    def _count_quiet_turns(self, counted: Sequence[CountedTurn]) -> None:
        for _, before, after in counted:
            for group in _groups_in(after):
                if " withheld" in group and (lesson := self._active.get(group.partition(" ")[0])):
                    lesson.quiet += _counts(after, group)[0] > _counts(before, group)[0]
            for key in after.issue_ids & self._active.keys():
                if not (before and key in before.issue_ids):
                    self._active[key].quiet = 0
        lesson_rows.save(self._db, list(self._active.values()), "quiet")


def _groups_in(outcome: TurnOutcome) -> list[str]:
    return outcome.turn.trials.split(",") if outcome.turn.trials else []


@lru_cache(maxsize=1024)
def _moved(counts: _Counts, less: _Counts, more: _Counts) -> _Counts:
    return tuple(count - off + on for count, off, on in zip(counts, less, more, strict=True))


def _had_present_text(lesson: LessonRow, versions: set[str], time: float | None) -> bool:
    """By the versions that the turn reports, since an agent may keep an old copy. With none, by its time."""
    if versions:
        return versions == {lesson.text_version}
    return time is None or time >= (lesson.since or 0)


def _counts(outcome: TurnOutcome | None, group: str) -> _Counts:
    if outcome is None:
        return _NONE
    lesson_id, examiner = _named_in(group)
    turn, examined = outcome.turn, examiner.has_examined(outcome.turn)
    has_feedback = FEEDBACK.has_examined(turn)
    own, overall = examined and lesson_id in outcome.issue_ids, examined and turn.failed
    return examined, own, examined, overall, has_feedback, has_feedback and not turn.passed


@lru_cache(maxsize=1024)
def _named_in(group: str) -> tuple[str, Examiner]:
    lesson_id, _, _, *examiner = group.split(" ")
    return lesson_id, EXAMINERS[examiner[0]] if examiner else MINING


def _evidence_changes(moves: Counter[tuple[str, _Counts]]) -> list[EvidenceRow]:
    """`moves` says how many more traces each group has with each set of counts."""
    changes: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for (group, counts), traces in moves.items():
        for measure, turns, failed in zip(MEASURES, counts[::2], counts[1::2], strict=True):
            changes[" ".join(group.split(" ")[:3]), measure].update(
                {name: traces * value for name, value in TraceSums.of_trace(turns, failed)._asdict().items()}
            )
    rows = []
    for (group, measure), sums in changes.items():
        lesson_id, version, name = group.split(" ")
        rows.append(
            EvidenceRow(
                lesson_id=lesson_id, text_version=version, shown=name == "shown", measure=measure, **sums
            )
        )
    return rows
