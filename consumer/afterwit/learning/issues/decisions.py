"""What a person decides about an issue. Every change is kept, with who and when, and can be undone.

Each function takes the `revision` that the person looked at, if it is known, and raises `Stale` on another.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from afterwit.contracts.issues import IssueDetail
from afterwit.learning.history import Refused, name_of, reason_of, refuse_stale
from afterwit.learning.issues.catalog import counts_before_the_fix, find, issue_detail
from afterwit.learning.issues.filing import Merges
from afterwit.learning.issues.states import refresh
from afterwit.learning.issues.tallies import tally_afresh
from afterwit.learning.turns.counting import release_name
from afterwit.store import counts
from afterwit.store import issues as issue_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import Row
from afterwit.store.state import StoreState

_UNDECIDED: Row = dict.fromkeys(("decision", "resolved_in", "resolved_at", "turns_before", "seen_before"))
_BY_PEOPLE = "resolved", "ignored", "reopened", "merged", "undone"


def resolve(
    store: Store,
    issue_id: str,
    by: str,
    version: str | None = None,
    reason: str | None = None,
    revision: int | None = None,
) -> IssueDetail:
    """It regresses with a turn of `version` or a later release or, with none, with any later turn."""
    if version is not None and not (version := release_name(version)):
        raise Refused("a release needs a name")
    with _deciding(store, issue_id, by, revision) as decision:
        db, issue = decision.db, decision.issue
        if (issue["state"], issue["resolved_in"]) != ("resolved", version):
            releases = counts.releases_of(db, [issue["turn_agent"]])[issue["turn_agent"]] if version else {}
            at = max(StoreState(db)["newest_turn"], issue["last_seen"] or 0, *releases.values())
            columns: Row = {
                "decision": "resolved",
                "resolved_in": version,
                "resolved_at": at,
                "recurred": False,
            }
            before = counts_before_the_fix(db, issue | columns, Merges(db).members(issue["issue_id"]))
            columns |= {"turns_before": before[0], "seen_before": before[1], "state": "resolved"}
            decision.make("resolved", columns, version and f"in {version}", reason)
    return issue_detail(store, issue_id)


def ignore(
    store: Store, issue_id: str, by: str, reason: str | None = None, revision: int | None = None
) -> IssueDetail:
    """It is still counted, but ranks last and tells nobody."""
    with _deciding(store, issue_id, by, revision) as decision:
        if decision.issue["decision"] != "ignored":
            decision.make("ignored", _UNDECIDED | {"decision": "ignored"}, reason)
    return issue_detail(store, issue_id)


def reopen(
    store: Store, issue_id: str, by: str, reason: str | None = None, revision: int | None = None
) -> IssueDetail:
    with _deciding(store, issue_id, by, revision) as decision:
        if decision.issue["decision"]:
            decision.make("reopened", _UNDECIDED, reason)
    return issue_detail(store, issue_id)


def merge(
    store: Store, issue_id: str, into: str, by: str, reason: str | None = None, revision: int | None = None
) -> IssueDetail:
    """The turns of `issue_id`, past and future, count toward `into`, whose title and state stand."""
    with _deciding(store, issue_id, by, revision) as decision:
        db, source = decision.db, decision.issue
        target = find(db, Merges(db).head(find(db, into)["issue_id"]))
        if target["issue_id"] == source["issue_id"]:
            raise Refused(f"{issue_id} and {into} are one issue already")
        if target["agent"] != source["agent"]:
            raise Refused(f"issues of two agents cannot be merged: {source['agent']} and {target['agent']}")
        detail = f"{source['issue_id']} into {target['issue_id']}"
        decision.make("merged", {"merged_into": target["issue_id"]}, detail, reason)
    return issue_detail(store, issue_id)


def undo(store: Store, issue_id: str, by: str, revision: int | None = None) -> IssueDetail:
    """Takes back the last decision that stands, on this issue or on one that was merged into it."""
    with _deciding(store, issue_id, by, revision) as decision:
        db = decision.db
        history = issue_rows.history(db, Merges(db).members(decision.issue["issue_id"]))
        if not (last := next((row for row in reversed(history) if row["undo"]), None)):
            raise Refused(f"no decision on issue {issue_id} is left to undo")
        issue_rows.mark_undone(db, last["number"])
        decision.issue = find(db, last["issue_id"])
        decision.make(
            "undone", json.loads(last["undo"]), " ".join(filter(None, (last["action"], last["detail"])))
        )
    return issue_detail(store, issue_id)


class _IssueDecision:
    def __init__(self, db: Transaction, issue: Row, who: str, now: float) -> None:
        self.db = db
        self.issue = issue
        self._who = who
        self._now = now

    def make(self, action: str, columns: Row, *details: str | None) -> None:
        db, issue = self.db, self.issue
        key, head_before = issue["issue_id"], Merges(db).head(issue["issue_id"])
        if "decision" in columns and action != "undone":
            columns = {"state": issue["state"], "recurred": False} | columns
        issue_rows.change(db, [{"issue_id": key, **columns}])
        merges = Merges(db)
        affected = issue_rows.by_id(db, {key, head_before, merges.head(key)})
        for each in affected.values():
            change = {"issue_id": each["issue_id"], "revision": each["revision"] + 1}
            if (
                "merged_into" in columns
                and not each["merged_into"]
                and (span := tally_afresh(db, merges, each["issue_id"]))
            ):
                change |= {"first_seen": min(span[0], each["first_seen"] or span[0]), "last_seen": span[1]}
            issue_rows.change(db, [change])
        undo = None if action == "undone" else json.dumps({name: issue[name] for name in columns})
        detail = reason_of(": ".join(filter(None, details)))
        change = {"issue_id": key, "at": self._now, "who": self._who, "action": action}
        issue_rows.add_history(db, [change | {"detail": detail, "undo": undo}])
        refresh(db, StoreState(db), self._now, affected)


@contextmanager
def _deciding(store: Store, issue_id: str, by: str, revision: int | None) -> Iterator[_IssueDecision]:
    who = name_of(by)
    with store.writing() as db:
        merges, named = Merges(db), find(db, issue_id)
        issue = find(db, merges.head(named["issue_id"]))
        history = [
            row
            for row in issue_rows.history(db, merges.members(issue["issue_id"]))
            if row["action"] in _BY_PEOPLE
        ]
        # One that was merged meanwhile must not pass for the other, whose revision may happen to be the same.
        present = issue["revision"] if revision is None or named == issue else -1
        refuse_stale(f"issue {named['issue_id']}", present, revision, history)
        yield _IssueDecision(db, issue, who, store.now())
