"""What a person decides about an issue. Every change is kept, with who and when, and can be undone.

Each function takes the `revision` that the person looked at, if it is known, and raises `Stale` on another.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from afterwit.contracts.issues import IssueDetail
from afterwit.learning.history import MAX_REASON, Decider, NotFound, Refused, find_id, refuse_stale, take_back
from afterwit.learning.issues.catalog import find, issue_detail
from afterwit.learning.issues.fixes import FixEvidence
from afterwit.learning.issues.merges import Merges
from afterwit.learning.issues.states import refresh
from afterwit.learning.issues.tallies import tally_afresh
from afterwit.learning.rates import measures_of
from afterwit.learning.releases import release_name, releases_of
from afterwit.learning.turns.counting import last_turn
from afterwit.store import history
from afterwit.store import issues as issue_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import IssueRow
from afterwit.store.state import StoreState
from afterwit.text.plain import storable, written_line

_TITLES_SEARCHED = 50_000
_UNDECIDED = dict.fromkeys(("decision", "resolved_in", "resolved_at", "resolved_after", "baseline"))


def resolve(
    store: Store,
    issue_id: str,
    by: str,
    version: str | None = None,
    reason: str | None = None,
    revision: int | None = None,
) -> IssueDetail:
    """The fix is in `version` and later releases or, with none, in every turn from now on."""
    if version is not None and not (version := release_name(version)):
        raise Refused("a release needs a name")
    with _deciding(store, issue_id, by, revision) as (issue, decision):
        db = decision.db
        if (issue.state, issue.resolved_in) != ("resolved", version):
            issue = replace(issue, decision="resolved", state="resolved", baseline=None, regressed_at=None)
            issue.resolved_in, issue.resolved_at = version, decision.decider.at
            issue.resolved_after = last_turn(db, StoreState(db))
            releases = releases_of(db, [issue.turn_agent])[issue.turn_agent]
            evidence = FixEvidence(db, issue, measures_of(db, [issue])[issue.issue_id], releases, Merges(db))
            issue.baseline = msgspec.json.encode(evidence.baseline()).decode()
            decision.make(issue, "resolved", version and f"in {version}", reason)
    return issue_detail(store, issue_id)


def ignore(
    store: Store, issue_id: str, by: str, reason: str | None = None, revision: int | None = None
) -> IssueDetail:
    """It is still counted, but ranks last and tells nobody."""
    with _deciding(store, issue_id, by, revision) as (issue, decision):
        if issue.decision != "ignored":
            decision.make(replace(issue, **_UNDECIDED | {"decision": "ignored"}), "ignored", reason)
    return issue_detail(store, issue_id)


def reopen(
    store: Store, issue_id: str, by: str, reason: str | None = None, revision: int | None = None
) -> IssueDetail:
    with _deciding(store, issue_id, by, revision) as (issue, decision):
        if issue.decision:
            decision.make(replace(issue, **_UNDECIDED), "reopened", reason)
    return issue_detail(store, issue_id)


def merge(
    store: Store, issue_id: str, into: str, by: str, reason: str | None = None, revision: int | None = None
) -> IssueDetail:
    """The turns of `issue_id`, past and future, count toward `into`, whose title and state stand.

    `into` is an id or a title.
    """
    with _deciding(store, issue_id, by, revision) as (source, decision):
        target = _named(decision.db, source, into)
        if target.issue_id == source.issue_id:
            raise Refused(f"{issue_id} and {into} are one issue already")
        if target.agent != source.agent:
            raise Refused(f"issues of two agents cannot be merged: {source.agent} and {target.agent}")
        if target.decision == "ignored" != source.decision:
            raise Refused(
                f"“{target.title}” is ignored, and merging into it would hide this issue: "
                "reopen that one first, or ignore this one"
            )
        detail = f"{source.issue_id} into {target.issue_id}"
        decision.make(replace(source, merged_into=target.issue_id), "merged", detail, reason)
    return issue_detail(store, issue_id)


def undo(store: Store, issue_id: str, by: str, revision: int | None = None) -> IssueDetail:
    """Takes back the last decision that stands, on this issue or on one that was merged into it."""
    with _deciding(store, issue_id, by, revision) as (_, decision):
        last, earlier = take_back(decision.db, list(decision.members.values()))
        decision.make(earlier, "undone", f"{last.action} by {last.who}", last.detail)
    return issue_detail(store, issue_id)


def _named(db: Transaction, source: IssueRow, name: str) -> IssueRow:
    """By its id or, among the same agent's, by its title or a part that no other has."""
    with suppress(NotFound):
        return find(db, name)
    words = _bare(name)
    others = [
        each
        for each in issue_rows.of_agent(db, source.turn_agent, None, None, _TITLES_SEARCHED)
        if each.agent == source.agent and each.issue_id != source.issue_id and words in _bare(each.title)
    ]
    found = [each for each in others if _bare(each.title) == words] or others
    if len(found) != 1 or not words:
        problem = "several issues have" if found else "no issue has"
        raise NotFound(f"{problem} the id or title {storable(name, 200)!r}")
    return found[0]


def _bare(title: str) -> str:
    """The page shows a title without its backticks."""
    return " ".join(title.replace("`", "").casefold().split())


class _Decision(NamedTuple):
    db: Transaction
    decider: Decider
    members: dict[str, IssueRow]
    """The issue, and then those that were merged into it, as they were before."""

    def make(self, issue: IssueRow, action: str, *details: str | None) -> None:
        db, before = self.db, self.members[issue.issue_id]
        issue_rows.save(db, [issue], *IssueRow.DECIDED)
        merges = Merges(db)
        affected = issue_rows.by_id(
            db, {issue.issue_id, next(iter(self.members)), merges.head(issue.issue_id)}
        )
        for each in affected.values():
            each.revision += 1
            is_regrouped = issue.merged_into != before.merged_into and not each.merged_into
            if is_regrouped and (span := tally_afresh(db, merges, each.issue_id)):
                each.first_seen, each.last_seen = min(span[0], each.first_seen or span[0]), span[1]
        issue_rows.save(db, list(affected.values()), "revision", "first_seen", "last_seen")
        detail = written_line(": ".join(filter(None, details)))[:MAX_REASON]
        history.add(db, [self.decider.change(issue, action, detail, None if action == "undone" else before)])
        refresh(db, StoreState(db), self.decider.at, affected)


@contextmanager
def _deciding(
    store: Store, issue_id: str, by: str, revision: int | None
) -> Iterator[tuple[IssueRow, _Decision]]:
    decider = Decider.named(by, store.now())
    with store.writing() as db:
        merges, named = Merges(db), find_id(db, "issue", issue_id)
        ids = merges.members(merges.head(named))
        found = issue_rows.by_id(db, ids)
        members = {key: found[key] for key in ids}
        # One that was merged meanwhile must not pass for the other, whose revision may happen to be the same.
        refuse_stale(db, list(members.values()), revision if revision is None or named == ids[0] else -1)
        yield members[ids[0]], _Decision(db, decider, members)
