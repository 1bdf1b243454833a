"""Gives each new issue its proposal and its lesson, and an undecided lesson a better text."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from afterwit.contracts.lessons import Basis
from afterwit.contracts.reflection import Failure
from afterwit.learning.history import AFTERWIT
from afterwit.learning.lessons.catalog import basis_of
from afterwit.learning.lessons.gate import is_fit
from afterwit.learning.lessons.wording.cases import case_of
from afterwit.learning.lessons.wording.proposals import Proposal, improve, propose_for
from afterwit.learning.lessons.wording.teaching import Teaching, teaching_of
from afterwit.learning.turns.examples import Sighting
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.counts import latest_occurrences
from afterwit.store.database import Transaction
from afterwit.store.rows import Row

_TURNS_READ: Final = 200
# By then it is clear which words of an error are the same in every turn.
_TURNS_TO_SETTLE: Final = 20


def word_lessons(db: Transaction, sightings: Iterable[Sighting], now: float, with_examples: bool) -> None:
    """`sightings` are those of a batch: of new turns, repeated ones, and those that feedback changed."""
    by_issue: defaultdict[str, list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        by_issue[sighting.issue_id].append(sighting)
    stored = lesson_rows.by_id(db, by_issue)
    teachings = _teachings(db, by_issue, stored, with_examples)
    new, reworded = [], []
    for issue_id, own in by_issue.items():
        lesson = stored.get(issue_id)
        if lesson is None:
            lesson = _unworded(own[0])
            new.append(lesson | _columns(_proposal(lesson, None, own, teachings.get(issue_id)), lesson))
        elif not (lesson["decision"] or lesson["reviewed"]):
            present = Proposal(lesson["scope"], lesson["text"], lesson["author"], basis_of(lesson))
            proposal = _proposal(lesson, present, own, teachings.get(issue_id))
            columns = _columns(proposal, lesson)
            if (
                proposal._replace(basis=None) != present._replace(basis=None)
                or columns["fit"] != lesson["fit"]
            ):
                lesson_rows.change(db, issue_id, **columns)
                reworded.append(lesson | columns)
            elif proposal != present:
                lesson_rows.set_basis(db, issue_id, columns["basis"])
    lesson_rows.add(db, new)
    history = [(each, "proposed") for each in new]
    history += [(each, "reworded") for each in reworded if each["text"] != stored[each["lesson_id"]]["text"]]
    lesson_rows.add_history(
        db,
        [
            {
                "lesson_id": each["lesson_id"],
                "at": now,
                "who": AFTERWIT,
                "action": action,
                "text": each["text"],
            }
            for each, action in history
        ],
    )
    issue_rows.change(
        db,
        [
            {"issue_id": each["lesson_id"], "scope": each["scope"], "proposal": each["text"]}
            for each in new + reworded
        ],
    )


def _unworded(sighting: Sighting) -> Row:
    names = "agent", "signature", "subject", "category"
    return {"lesson_id": sighting.issue_id} | {name: getattr(sighting.finding, name) for name in names}


def _teachings(
    db: Transaction, by_issue: dict[str, list[Sighting]], stored: dict[str, Row], with_example: bool
) -> dict[str, Teaching]:
    """What the latest turns teach, for each undecided lesson that may have more to learn from them."""
    learning = {}
    for key, own in by_issue.items():
        lesson, basis = (stored[key], basis_of(stored[key])) if key in stored else (_unworded(own[0]), None)
        is_open = not (lesson.get("decision") or lesson.get("reviewed"))
        if is_open and _may_teach_more(lesson, basis, own, with_example):
            learning[key] = lesson["subject"], lesson["category"], basis, with_example
    taught = {
        key: teaching_of(list(map(case_of, latest)), *learning[key])
        for key, latest in latest_occurrences(db, list(learning), _TURNS_READ)
    }
    return {key: taught.get(key) or teaching_of([], *learning[key]) for key in learning}


def _proposal(
    lesson: Row, present: Proposal | None, sightings: list[Sighting], teaching: Teaching | None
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
    proposal = present or propose_for(sightings[0].reflection, sightings[0].finding)
    for _, reflection, finding in sightings:
        proposal = improve(proposal, reflection, finding) or proposal
    if teaching is None or proposal.author != "rules":
        return proposal
    # An error of no known kind is the agent's after all, if it states a rule that an agent has met.
    was_met = teaching.rule and teaching.basis.repaired and lesson["category"] == "tool_error"
    if proposal.scope == "agent" or was_met:
        return Proposal("agent", teaching.text or proposal.text, "rules", teaching.basis)
    return proposal


def _may_teach_more(lesson: Row, basis: Basis | None, sightings: list[Sighting], with_example: bool) -> bool:
    """Records of the first release were not mined for repairs, so their lessons keep its general advice."""
    mined = [
        (reflection, finding.origin)
        for _, reflection, finding in sightings
        if isinstance(finding.origin, Failure) and finding.origin.signature_v1
    ]
    if any(
        failure.repair or (reflection.feedback and basis and basis.repaired) for reflection, failure in mined
    ):
        return True
    if not mined or (lesson.get("scope", "agent"), lesson.get("author", "rules")) != ("agent", "rules"):
        return False
    return basis is None or lesson["seen"] < _TURNS_TO_SETTLE or bool(basis.example and not with_example)


def _columns(proposal: Proposal, lesson: Row) -> Row:
    return proposal._asdict() | {
        "basis": proposal.basis and proposal.basis.model_dump_json(),
        "fit": is_fit(proposal.scope, proposal.text, lesson["subject"], proposal.basis),
    }
