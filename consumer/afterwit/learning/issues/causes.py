"""The issues that a model named, and how far its verdicts agree with feedback."""

from itertools import product
from typing import NamedTuple

from afterwit.contracts.issues import Agreement
from afterwit.learning.issues.merges import Merges
from afterwit.store import issues as issue_rows
from afterwit.store import traffic
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import IssueRow

MOST_KNOWN = 5000


class KnownCause(NamedTuple):
    agent: str
    title: str
    seen: int


def known_causes(store: Store) -> list[KnownCause]:
    """One title for each issue that named causes count toward, the most seen first."""
    with store.reading() as db:
        merges = Merges(db)
        named = [
            each for each in issue_rows.of_agent(db, None, ["cause"], None, MOST_KNOWN) if is_named(each)
        ]
        members = issue_rows.by_id(db, merges.merged()).values()
        # A cause that was merged into an issue of another kind can reach it only under its own title.
        titles = {merges.head(each.issue_id): each.title for each in members if is_named(each)}
        titles |= {each.issue_id: each.title for each in named}
        heads = issue_rows.by_id(db, titles).values()
    found = (KnownCause(each.agent, titles[each.issue_id], each.seen) for each in heads)
    return sorted(found, key=lambda cause: (-cause.seen, cause.title))[:MOST_KNOWN]


def is_named(issue: IssueRow) -> bool:
    """A cause with no title of the model's is known only by its failure mode and tool."""
    if issue.kind != "cause" or issue.migrated_title:
        return False
    from afterwit.mining.signatures.recipe import signature_of

    return issue.signature != signature_of(issue.failure_mode or "", issue.tool or "")


def agreement_of(db: Transaction, agent: str) -> Agreement | None:
    """Over the window. None while no turn has both a verdict and feedback."""
    cases = {traffic.judged_and_reported(*case): case for case in product((True, False), repeat=3)}
    sums = Agreement()
    for subset, count in traffic.turns_by_subset(db, agent, list(cases)).items():
        verdict_passed, feedback_passed, saw_feedback = cases[subset]
        agreed = count * (verdict_passed == feedback_passed)
        sums.turns += count
        sums.agreed += agreed
        sums.missed += count * (verdict_passed and not feedback_passed)
        sums.blind += count * (not saw_feedback)
        sums.blind_agreed += agreed * (not saw_feedback)
    return sums if sums.turns else None


def describe_agreement(each: Agreement) -> str:
    text = (
        f"The model's verdict agrees with feedback in {each.agreed:,} of {each.turns:,} turns "
        f"({each.agreed / each.turns:.0%}). It passed {each.missed:,} that feedback failed, and failed "
        f"{each.turns - each.agreed - each.missed:,} that feedback passed."
    )
    if not each.blind:
        return f"{text} Feedback came within each of these turns, so the model may only have repeated it."
    if each.blind == each.turns:
        return text
    blind = f"{each.blind_agreed:,} of {each.blind:,}"
    return f"{text} Where it judged before the feedback came, it agrees in {blind}."
