"""Gives each new issue its proposal and its lesson, and an undecided lesson a better text."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from afterwit.contracts.lessons import Basis
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.issues.filing import Sighting
from afterwit.learning.lessons.catalog import basis_of
from afterwit.learning.lessons.gate import is_fit
from afterwit.learning.lessons.wording.cases import case_of
from afterwit.learning.lessons.wording.proposals import (
    Proposal,
    improve,
    propose_for,
    was_searched_for_a_repair,
)
from afterwit.learning.lessons.wording.teaching import Teaching, teaching_of
from afterwit.store import history
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.counts import latest_occurrences
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow, LessonRow

_TURNS_READ: Final = 200
# By then it is clear which words of an error are the same in every turn.
_TURNS_TO_SETTLE: Final = 20


def word_lessons(db: Transaction, sightings: Iterable[Sighting], now: float, with_examples: bool) -> None:
    """`sightings` are those of a batch: of new turns, repeated ones, and those that feedback changed."""
    by_issue: defaultdict[str, list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        by_issue[sighting.issue_id].append(sighting)
    stored, issues = lesson_rows.by_id(db, by_issue), issue_rows.by_id(db, by_issue)
    lessons = [stored.get(key) or _unworded(own[0]) for key, own in by_issue.items()]
    lessons = [lesson for lesson in lessons if not (lesson.decision or lesson.reviewed)]
    teachings = _teachings(db, lessons, issues, by_issue, with_examples)
    new, revised, better_founded, changes = [], [], [], []
    for lesson in lessons:
        key, issue = lesson.lesson_id, issues[lesson.lesson_id]
        present = (
            Proposal(lesson.scope, lesson.text, lesson.author, basis_of(lesson)) if key in stored else None
        )
        proposal, was_fit = _proposal(issue, present, by_issue[key], teachings.get(key)), lesson.fit
        _adopt(proposal, lesson, issue)
        if not present:
            new.append(lesson)
        elif proposal._replace(basis=None) != present._replace(basis=None) or lesson.fit != was_fit:
            revised.append(lesson)
        elif proposal != present:
            better_founded.append(lesson)
        if not present or proposal.text != present.text:
            changes.append(Decider(AFTERWIT, now).change(lesson, "reworded" if present else "proposed"))
    lesson_rows.add(db, new)
    lesson_rows.revise(db, revised)
    lesson_rows.save(db, better_founded, "basis")
    history.add(db, changes)
    issue_rows.save(db, [issues[lesson.lesson_id] for lesson in new + revised], "scope", "proposal")


def _unworded(sighting: Sighting) -> LessonRow:
    return LessonRow(lesson_id=sighting.issue_id, agent=sighting.finding.agent, subject=sighting.subject)


def _teachings(
    db: Transaction,
    lessons: list[LessonRow],
    issues: dict[str, IssueRow],
    by_issue: dict[str, list[Sighting]],
    with_example: bool,
) -> dict[str, Teaching]:
    """What the latest turns teach, for each lesson that may have more to learn from them."""
    learning = {}
    for lesson in lessons:
        key, basis = lesson.lesson_id, basis_of(lesson)
        if _may_teach_more(lesson, issues[key].seen, basis, by_issue[key], with_example):
            learning[key] = lesson.subject, issues[key].category, basis, with_example
    taught = {
        key: teaching_of(list(map(case_of, latest)), *learning[key])
        for key, latest in latest_occurrences(db, list(learning), _TURNS_READ)
    }
    return {key: taught.get(key) or teaching_of([], *learning[key]) for key in learning}


def _proposal(
    issue: IssueRow, present: Proposal | None, sightings: list[Sighting], teaching: Teaching | None
) -> Proposal:
    """A repair that turns agree on comes first, then a model's or a post-mortem's text, then the error's."""
    basis = present and present.basis
    if teaching:
        if teaching.basis.kind == "repair":
            return Proposal("agent", teaching.text, "rules", teaching.basis)
        if basis and basis.kind != "none":
            present = None
    elif present and basis and basis.kind == "repair":
        return present
    proposal = present or propose_for(sightings[0])
    for sighting in sightings:
        proposal = improve(proposal, sighting) or proposal
    if teaching is None or proposal.author != "rules":
        return proposal
    # An error of no known kind is the agent's after all, if it states a rule that an agent has met.
    was_met = teaching.rule and teaching.basis.repaired and issue.category == "tool_error"
    if proposal.scope == "agent" or was_met:
        return Proposal("agent", teaching.text or proposal.text, "rules", teaching.basis)
    return proposal


def _may_teach_more(
    lesson: LessonRow, seen: int, basis: Basis | None, sightings: list[Sighting], with_example: bool
) -> bool:
    searched = list(filter(was_searched_for_a_repair, sightings))
    if any(each.failure and each.failure.repair for each in searched):
        return True
    if basis and basis.repaired and any(each.reflection.feedback for each in searched):
        return True
    if not searched or (lesson.scope, lesson.author) != ("agent", "rules"):
        return False
    return basis is None or seen < _TURNS_TO_SETTLE or bool(basis.example and not with_example)


def _adopt(proposal: Proposal, lesson: LessonRow, issue: IssueRow) -> None:
    lesson.scope, lesson.text, lesson.author, basis = proposal
    lesson.basis = basis.model_dump_json() if basis else None
    lesson.fit = is_fit(lesson.scope, lesson.text, lesson.subject, basis)
    issue.scope, issue.proposal = lesson.scope, lesson.text
