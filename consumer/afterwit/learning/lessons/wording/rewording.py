"""Gives each new issue its proposal and its lesson, and words an undecided lesson anew.

A ready text stays as it is until evidence withdraws it. The next one must be seen before it is approved.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from afterwit.contracts.lessons import Basis
from afterwit.contracts.repair import Edit
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.issues.filing import Sighting
from afterwit.learning.lessons.catalog import basis_of
from afterwit.learning.lessons.gate import CONTRADICTED, is_contradicted, is_fit, names
from afterwit.learning.lessons.wording.cases import case_of
from afterwit.learning.lessons.wording.kept import kept_sightings
from afterwit.learning.lessons.wording.proposals import (
    Proposal,
    best_proposal,
    may_improve,
    was_searched_for_a_repair,
)
from afterwit.learning.lessons.wording.screening import bans_in, is_fit_for_all
from afterwit.learning.lessons.wording.successes import Successes, goes_against, successes_of
from afterwit.learning.lessons.wording.teaching import Teacher
from afterwit.store import history
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.counts import latest_occurrences
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow, LessonRow
from afterwit.store.state import StoreState

_TURNS_READ: Final = 200
# By then it is clear what the errors show, so later turns are read only if they bring something new.
_TURNS_TO_SETTLE: Final = 20
_AT_ONCE: Final = 200


def word_lessons(db: Transaction, sightings: Iterable[Sighting], successes: Successes, now: float) -> None:
    """`sightings` are those of a batch: of new turns, repeated ones, and those that feedback changed."""
    by_issue: defaultdict[str, list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        by_issue[sighting.issue_id].append(sighting)
    doubted = _doubted(db, successes)
    by_issue |= kept_sightings(db, doubted - by_issue.keys())
    stored, issues = lesson_rows.by_id(db, by_issue), issue_rows.by_id(db, by_issue)
    lessons = [
        lesson
        for lesson in (stored.get(key) or _unworded(own[0]) for key, own in by_issue.items())
        if not (lesson.decision or lesson.reviewed)
        and (lesson.lesson_id in doubted or _may_change(lesson, issues[lesson.lesson_id], by_issue))
    ]
    _word(db, lessons, by_issue, now, kept=stored.keys())


def reword_undecided(db: Transaction, issue_ids: Iterable[str], now: float, keep_safe: bool = False) -> None:
    """Withdraws the texts of these issues' undecided lessons, and words them from the turns that are stored.

    A person's own text stays. With `keep_safe`, so does a model's or an agent's that passes today's screen.
    """
    ids = list(issue_ids)
    for start in range(0, len(ids), _AT_ONCE):
        found = lesson_rows.by_id(db, ids[start : start + _AT_ONCE]).values()
        lessons = [lesson for lesson in found if not lesson.decision and lesson.author != "person"]
        by_issue = kept_sightings(db, {lesson.lesson_id for lesson in lessons})
        kept = {
            lesson.lesson_id
            for lesson in lessons
            if keep_safe
            and lesson.author != "rules"
            and all(
                is_fit_for_all(lesson.text, each, lesson.scope == "agent")
                for each in by_issue[lesson.lesson_id]
            )
        }
        _word(db, lessons, by_issue, now, kept)


def _word(
    db: Transaction,
    lessons: list[LessonRow],
    by_issue: dict[str, list[Sighting]],
    now: float,
    kept: Iterable[str],
) -> None:
    """Only the lessons in `kept` may keep their present text."""
    if not lessons:
        return
    rules, kept = StoreState(db).rules, set(kept)
    issues = issue_rows.by_id(db, (lesson.lesson_id for lesson in lessons))
    teachers = _teachers(db, lessons, issues)
    new, revised, better_founded, changes = [], [], [], []
    for lesson in lessons:
        key, issue, teacher = lesson.lesson_id, issues[lesson.lesson_id], teachers[lesson.lesson_id]
        before, was_fit = _present(lesson), lesson.fit
        was_ready = was_fit and issue.borne_out
        present = before if key in kept else None
        if issue.policy:
            proposal = Proposal("agent", issue.title, "rules")
        else:
            proposal = (was_ready and present and _upheld(present, lesson.subject, teacher)) or _proposal(
                present, lesson.subject, by_issue[key], teacher, rules.worked_examples
            )
            if teacher.excused and len(teacher.cases) < rules.min_turns:
                proposal = proposal._replace(basis=Basis(kind="none", excused=teacher.excused))
        if lesson.reviewed:  # A person chose its scope, or saw it and let it stand.
            proposal = proposal._replace(scope=lesson.scope)
        _adopt(proposal, lesson, issue)
        if proposal.text != before.text:
            lesson.unseen |= was_ready
            changes.append(Decider(AFTERWIT, now).change(lesson, "reworded" if before.text else "proposed"))
        if not before.text:
            new.append(lesson)
        elif proposal._replace(basis=None) != before._replace(basis=None) or lesson.fit != was_fit:
            revised.append(lesson)
        elif proposal != before:
            better_founded.append(lesson)
    lesson_rows.add(db, new)
    lesson_rows.revise(db, revised)
    lesson_rows.save(db, better_founded, "basis")
    history.add(db, changes)
    issue_rows.save(db, [issues[lesson.lesson_id] for lesson in new + revised], "scope", "proposal")


def _upheld(present: Proposal, subject: str, teacher: Teacher) -> Proposal | None:
    if present.basis is None:
        return present if teacher.allows(bans_in(present.text, subject)) else None
    return present._replace(basis=teacher.counted(present.basis)) if teacher.supports(present.basis) else None


def _proposal(
    present: Proposal | None, subject: str, sightings: list[Sighting], teacher: Teacher, with_example: bool
) -> Proposal:
    """A repair that turns agree on comes first, then a model's or a post-mortem's text, then the error's."""
    text, basis = teacher.teaching(with_example)
    if text and basis.kind == "repair":
        return Proposal("agent", text, "rules", basis)
    was_taught = bool(present and present.basis and present.basis.edits)
    if present and present.author != "rules":
        present = present._replace(basis=None)
    elif present and present.basis and (present.basis.kind != "none" or present.basis.excused or was_taught):
        present = None
    proposal = best_proposal(present, sightings, lambda each: teacher.allows(bans_in(each, subject)))
    is_vague = text and proposal.scope == "agent" and not names(proposal.text, subject)
    if (proposal.author != "rules" and not is_vague) or not any(map(was_searched_for_a_repair, sightings)):
        return proposal
    # An error of no known kind is the agent's after all, if it shows a format that an agent has met.
    was_met = text and basis.repaired and sightings[0].finding.category == "tool_error"
    is_the_agents = proposal.scope == "agent" or (was_taught if is_contradicted(basis) else was_met)
    return Proposal("agent", text or proposal.text, "rules", basis) if is_the_agents else proposal


def _may_change(lesson: LessonRow, issue: IssueRow, by_issue: dict[str, list[Sighting]]) -> bool:
    if issue.policy:
        return lesson.text != issue.title
    present, is_ready = _present(lesson), lesson.fit and issue.borne_out
    if not lesson.text or issue.seen < _TURNS_TO_SETTLE or (present.basis and present.basis.excused):
        return True
    return any(
        (each.failure and each.failure.repair)
        or (each.reflection.feedback and present.basis and present.basis.repaired)
        or (not is_ready and may_improve(present, each))
        for each in by_issue[lesson.lesson_id]
    )


def _doubted(db: Transaction, successes: Successes) -> set[str]:
    """The undecided lessons that some of these calls went against."""
    by_tool: Successes = defaultdict(list)
    for (agent, name), calls in successes.items():
        by_tool[agent, name.partition(" ")[0]] += calls
    return {
        lesson.lesson_id
        for agent, lesson in lesson_rows.fit_and_undecided(db, {agent for agent, _ in successes})
        if (made := by_tool.get((agent, lesson.subject.partition(" ")[0])))
        and any(goes_against(edit, call) for edit in _demands(lesson) for call in made)
    }


def _demands(lesson: LessonRow) -> Sequence[Edit]:
    return basis.edits if (basis := basis_of(lesson)) else bans_in(lesson.text, lesson.subject)


def _teachers(db: Transaction, lessons: list[LessonRow], issues: dict[str, IssueRow]) -> dict[str, Teacher]:
    latest = {
        key: list(map(case_of, found)) for key, found in latest_occurrences(db, list(issues), _TURNS_READ)
    }
    called = {
        key: {(issue.turn_agent, f"{issue.tool} {case.action or ''}".strip()) for case in latest.get(key, [])}
        for key, issue in issues.items()
    }
    worked = successes_of(db, (name for each in called.values() for name in each))
    return {
        (key := lesson.lesson_id): Teacher(
            lesson.subject,
            issues[key].category,
            latest.get(key, []),
            [call for name in called[key] for call in worked.get(name, [])],
        )
        for lesson in lessons
    }


def _unworded(sighting: Sighting) -> LessonRow:
    return LessonRow(lesson_id=sighting.issue_id, agent=sighting.finding.agent, subject=sighting.subject)


def _present(lesson: LessonRow) -> Proposal:
    return Proposal(lesson.scope, lesson.text, lesson.author, basis_of(lesson))


def _adopt(proposal: Proposal, lesson: LessonRow, issue: IssueRow) -> None:
    lesson.scope, lesson.text, lesson.author, basis = proposal
    lesson.basis = basis.model_dump_json() if basis else None
    lesson.fit = is_fit(lesson.scope, lesson.text, lesson.subject, basis)
    issue.scope = lesson.scope
    issue.proposal = f"{lesson.text} ({CONTRADICTED})" if basis and is_contradicted(basis) else lesson.text
