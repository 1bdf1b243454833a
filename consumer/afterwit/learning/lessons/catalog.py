"""Reads lessons from the store, with their gate and their effect."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from msgspec.structs import asdict

from afterwit.contracts.issues import IssueQuery
from afterwit.contracts.lessons import (
    Basis,
    Change,
    Example,
    Lesson,
    LessonDetail,
    LessonFilter,
    Status,
    Trial,
)
from afterwit.learning.history import find_id, last_standing
from afterwit.learning.issues.catalog import hours_of
from afterwit.learning.issues.examples import best_examples, example_of
from afterwit.learning.issues.merges import Merges
from afterwit.learning.lessons import gate
from afterwit.learning.lessons.assignment import text_version_of
from afterwit.learning.lessons.effect import TraceSums, compare, effect_of, verdict_of
from afterwit.learning.lessons.trials import MEASURES, Evidence, evidence_of
from afterwit.learning.window import DAY, moment_of
from afterwit.store import history
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import ChangeRow, IssueRow, LessonRow
from afterwit.store.state import StoreState
from afterwit.text.plain import storable

# A failure has gone when both have passed without it. Shown turns alone would prove nothing:
# the lesson may be what keeps it away.
GONE_DAYS = 7
GONE_WITHHELD_TURNS = 300

_REAL_EXAMPLE = (
    "Its example is from a real user's turn, and every other user's prompt shows it. "
    "Approve it in other words, or retire it."
)

Shelf = Literal["queue", "active", "people", "candidates", "closed"]
"""Every lesson stands on one: ready for review, active, for people, not ready, or rejected or retired."""
SHELVES: tuple[Shelf, ...] = get_args(Shelf)


def list_lessons(
    store: Store,
    agent: str | None = None,
    *,
    shelf: Shelf | None = None,
    status: Status | None = None,
    only: LessonFilter | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Lesson]:
    """The most harmful failure first. Among decided lessons, those that need attention come before."""
    agent = agent and storable(agent)
    with store.reading() as db:
        if shelf not in ("active", "closed"):
            return _within(db, lesson_rows.ranked_ids(db, agent, shelf, status, only, limit, offset), only)
        ids = lesson_rows.ranked_ids(db, agent, shelf, status, only)
        listed = set(ids)
        tried = _lessons(db, [row for row in lesson_rows.tried(db) if row.lesson_id in listed])
        urgent = {
            each.lesson_id
            for each in tried
            if each.retire_because or each.review_because or each.effect == "harms"
        }
        return _within(db, sorted(ids, key=lambda key: key not in urgent)[offset:][:limit], only)


def all_lessons(
    store: Store, agent: str | None = None, status: Status | None = None, only: LessonFilter | None = None
) -> Iterator[Lesson]:
    """As `list_lessons`, a few at a time. A slow reader holds no transaction open."""
    with store.reading() as db:
        ids = lesson_rows.ranked_ids(db, agent and storable(agent), None, status, only)
    for start in range(0, len(ids), 500):
        with store.reading() as db:
            some = _within(db, ids[start : start + 500], only)
        yield from some


def next_to_review(
    store: Store, lesson_id: str, agent: str | None, only: LessonFilter
) -> tuple[str, int] | None:
    """The id and place of what follows this lesson in the queue, even if it has left. The queue wraps."""
    with store.reading() as db:
        ids = lesson_rows.ranked_ids(db, agent and storable(agent), "queue", None, only, also=lesson_id)
    place = ids.index(lesson_id) if lesson_id in ids else 0
    others = [key for key in ids if key != lesson_id]
    return (others[place % len(others)], place % len(others)) if others else None


def lately_harmful(store: Store, since: float) -> list[Lesson]:
    """Those that are retired for harm, and last changed after `since`."""
    with store.reading() as db:
        retired = {row.lesson_id: row for row in lesson_rows.tried(db) if row.decision == "retired"}
        recent = {row.item_id for row in history.of(db, "lesson", retired) if row.at > since}
        return [
            each for each in _lessons(db, [retired[key] for key in sorted(recent)]) if each.effect == "harms"
        ]


def has_harmed(db: Transaction, agent: str, text: str) -> bool:
    """Whether a trial of these very words, in any lesson of the agent, found harm."""
    trials: defaultdict[str, Evidence] = defaultdict(dict)
    for row in lesson_rows.evidence_on_text(db, agent, text_version_of(text)):
        trials[row.lesson_id][row.measure, row.shown] = TraceSums(
            *(getattr(row, name) for name in TraceSums._fields)
        )
    return any(effect_of(_trial(each), min_benefit=0) == "harms" for each in trials.values())


def shelf_counts(
    store: Store, agent: str | None = None, status: Status | None = None, only: LessonFilter | None = None
) -> dict[Shelf, int]:
    counts: Counter[Shelf] = Counter()
    with store.reading() as db:
        for own, scope, count in lesson_rows.count_by_status(db, agent and storable(agent), only):
            if status in (None, own):
                counts[shelf_of(own, scope)] += count
    return {shelf: counts[shelf] for shelf in SHELVES}


def shelf_of(status: str, scope: str) -> Shelf:
    if status == "candidate":
        return "candidates" if scope == "agent" else "people"
    return "queue" if status == "ready" else "active" if status == "active" else "closed"


def agents_of(store: Store) -> list[str]:
    with store.reading() as db:
        return lesson_rows.agents(db)


def lesson_detail(store: Store, lesson_id: str) -> LessonDetail:
    with store.reading() as db:
        lesson = find(db, lesson_id)
        related = [
            row
            for row in lesson_rows.active(db)
            if row.lesson_id != lesson.lesson_id and gate.names(f"{row.subject} {row.text}", lesson.subject)
        ]
        examples = best_examples(issue_rows.examples_of(db, Merges(db).members(lesson.lesson_id)))
        undoes = last_standing(changes := history.of(db, "lesson", [lesson.lesson_id]))
        return LessonDetail(
            **dict(lesson),
            examples=[Example(**dict(example_of(row))) for row in examples],
            trend=hours_of(db, lesson.lesson_id),
            related=_lessons(db, sorted(related, key=lambda row: row.agent != lesson.agent)),
            history=list(map(_change, changes)),
            undoes=_change(undoes) if undoes else None,
        )


def find(db: Transaction, lesson_id: str) -> Lesson:
    """Takes an id, or the start of only one."""
    return lessons_by_id(db, [find_id(db, "lesson", lesson_id)])[0]


def lessons_by_id(db: Transaction, lesson_ids: Sequence[str]) -> list[Lesson]:
    found = lesson_rows.by_id(db, lesson_ids)
    return _lessons(db, [found[key] for key in lesson_ids if key in found])


def active_lessons(db: Transaction, agent: str) -> list[Lesson]:
    return _lessons(db, lesson_rows.active(db, storable(agent)))


def tried_lessons(db: Transaction) -> list[Lesson]:
    """Those that were ever approved."""
    return _lessons(db, lesson_rows.tried(db))


def basis_of(row: LessonRow) -> Basis | None:
    """A person's words rest on what the person knows."""
    return Basis.model_validate_json(row.basis) if row.basis and row.author != "person" else None


def _change(row: ChangeRow) -> Change:
    return Change(**asdict(row), by=row.who, reason=row.detail)


def _within(db: Transaction, lesson_ids: Sequence[str], only: LessonFilter | None) -> list[Lesson]:
    """Each is `seen` only in the period's turns."""
    lessons = lessons_by_id(db, lesson_ids)
    if only and (only.since or only.until):
        sums = issue_rows.sums_within(db, IssueQuery(since=only.since, until=only.until), lesson_ids)
        for lesson in lessons:
            lesson.seen = sums[lesson.lesson_id].turns if lesson.lesson_id in sums else 0
    return lessons


def _lessons(db: Transaction, rows: Sequence[LessonRow]) -> list[Lesson]:
    if not rows:
        return []
    state, trials = StoreState(db), {key: _trial(sums) for key, sums in evidence_of(db, rows).items()}
    issues = issue_rows.by_id(db, (row.lesson_id for row in rows))
    return [_lesson(row, issues.get(row.lesson_id), trials.get(row.lesson_id), state) for row in rows]


def _lesson(row: LessonRow, issue: IssueRow | None, trial: Trial | None, state: StoreState) -> Lesson:
    rules, basis, tests = state.rules, basis_of(row), [gate.actionable(row.scope)]
    effect = effect_of(trial, rules.min_benefit) if trial else "unknown"
    retire_because = None
    # One that a person wrote from nothing has no failure to test it against.
    if issue:
        tests.append(gate.grounded(row.text, row.subject, basis))
        tests.append(gate.borne_out(issue.seen, issue.transient, issue.days, rules.min_turns))
    if issue and row.decision == "active":
        long_ago = issue.last_seen is None or state["newest_turn"] - issue.last_seen >= GONE_DAYS * DAY
        if long_ago and row.quiet >= GONE_WITHHELD_TURNS:
            retire_because = f"Its failure has gone, even from the last {row.quiet:,} turns without it."
        elif effect == "no_effect":
            retire_because = f"It prevents less than {rules.min_benefit:.0%} of its failures, if any."
    return Lesson(
        **asdict(row) | {"basis": basis},
        status=row.decision or ("ready" if row.fit and (not issue or issue.borne_out) else "candidate"),
        signature=issue.signature if issue else "",
        category=issue.category if issue else "other",
        seen=issue.seen if issue else 0,
        harm=round(issue.harm, 3) if issue else 0,
        last_seen=moment_of(issue.last_seen) if issue else None,
        gate=tests,
        effect=effect,
        trial=trial,
        retire_because=retire_because,
        review_because=_REAL_EXAMPLE if row.decision == "active" and _quotes_a_turn(row) else None,
    )


def _quotes_a_turn(row: LessonRow) -> bool:
    """Also where a person changed the words around the example."""
    example = Basis.model_validate_json(row.basis).example if row.basis else None
    return bool(example and any(part and part in row.text for part in (example.request, example.call)))


def _trial(evidence: Evidence) -> Trial:
    own, overall, reported = (
        compare(*(evidence.get((measure, shown), TraceSums()) for shown in (True, False)))
        for measure in MEASURES
    )
    has_feedback = reported.shown.turns or reported.withheld.turns
    trial = Trial(own=own, overall=overall, reported=reported if has_feedback else None)
    return trial.model_copy(update={"verdict": verdict_of(trial)})
