"""Works out each issue's sums and state from its tallies. All time here is turn time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from afterwit.contracts.issues import IssueState, NoticeType
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.issues.escalation import Step, escalations
from afterwit.learning.lessons.gate import borne_out
from afterwit.learning.notices.outbox import notify
from afterwit.learning.window import DAY
from afterwit.settings.lessons import LearningRules
from afterwit.store import counts, history
from afterwit.store import issues as issue_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import IssueRow
from afterwit.store.state import StoreState

NEW_DAYS = 7

_KEPT_CURRENT = (
    *("state", "closed", "days", "releases", "borne_out", "announced", "recurred"),
    *("first_seen", "last_seen", "escalated_at", "seen", "transient", "reported", "tokens", "harm", "cost"),
)
_AT_ONCE = 5000
_NUMBERED = re.compile(r"[vV]?([0-9]{1,12}(?:\.[0-9]{1,12})+)")


def set_rules(store: Store, rules: LearningRules) -> None:
    """Keeps the fields that were given, and leaves the others as they were."""
    with store.writing() as db:
        state = StoreState(db)
        for name in rules.model_fields_set & LearningRules.model_fields.keys():
            state[name] = getattr(rules, name)
        if state.rules.min_turns != (state := StoreState(db)).rules.min_turns:
            ids = issue_rows.all_ids(db)
            for start in range(0, len(ids), _AT_ONCE):
                refresh(db, state, store.now(), ids[start : start + _AT_ONCE])


def refresh(
    db: Transaction,
    state: StoreState,
    now: float,
    issue_ids: Iterable[str],
    new_turns: Mapping[str, Sequence[float | None]] | None = None,
    steps: Sequence[Step] = (),
) -> Iterable[IssueRow]:
    """Also refreshes those that time has changed. `new_turns` has the times of each issue's new turns."""
    newest = state["newest_turn"]
    new_since = newest - NEW_DAYS * DAY
    issues = issue_rows.by_id(db, {*issue_ids, *issue_rows.changing_with_time(db, new_since)})
    sums = defaultdict(list)
    for row in counts.sums(db, issues):
        sums[row.issue_id].append(row)
    days = counts.days_seen(db, (key for key in sums if any(row.transient for row in sums[key])))
    befores = {key: replace(issue) for key, issue in issues.items()}
    dated = {
        key: sum(row.turns for row in sums[key] if row.dated) for key in issues if not issues[key].decision
    }
    escalating = escalations(db, issues, dated, steps, newest)
    releases = counts.releases_of(db, {each.turn_agent for each in issues.values() if each.resolved_in})
    changed, news = [], []
    for issue_id, issue in issues.items():
        before, own = befores[issue_id], sums[issue_id]
        _note_times(issue, (new_turns or {}).get(issue_id, ()))
        issue.seen = sum(row.turns for row in own)
        for name in "transient", "reported", "tokens", "harm", "cost":
            setattr(issue, name, sum(getattr(row, name) for row in own))
        versions = sorted({row.version for row in own if row.version})
        issue.days = days.get(issue_id, 0)
        issue.releases = "\n".join(["", *versions, ""]) if versions else None
        issue.borne_out = borne_out(issue.seen, issue.transient, issue.days, state.rules.min_turns).passed
        if issue.decision:
            issue.state = _decided_state(issue, versions, releases.get(issue.turn_agent, {}))
        elif issue_id in escalating.lasting:
            issue.state = "escalating"
        else:
            issue.state = "new" if issue.first_seen is None or issue.first_seen >= new_since else "ongoing"
        issue.closed = issue.state in ("resolved", "ignored")
        kinds = _news(issue, before.state, escalating.begun[issue_id], state.rules.min_turns)
        news += [(each, issue) for each in kinds]
        if issue != before:
            changed.append(issue)
    issue_rows.save(db, changed, *_KEPT_CURRENT)
    told = (each for each in news if each[0] != "issue.new")
    history.add(db, [Decider(AFTERWIT, now).change(row, kind.removeprefix("issue.")) for kind, row in told])
    if state["notifying"]:
        notify(db, now, [(kind, row, _fixed_in(row, kind, releases)) for kind, row in news])
    return issues.values()


def releases_with_the_fix(issue: IssueRow, releases: dict[str, float]) -> list[str] | None:
    """The release that it was resolved in, and the later ones. None where time decides instead."""
    if not (issue.resolved_in and releases):
        return None
    order = list(releases)
    if issue.resolved_in in releases:
        return order[order.index(issue.resolved_in) :]
    # That release may be yet to come, skipped or mistyped. Then numbers decide, and else time.
    named = _numbers_of(issue.resolved_in)
    return [
        version
        for version in order
        if (
            own >= named
            if named and (own := _numbers_of(version))
            else releases[version] > (issue.resolved_at or 0)
        )
    ]


def _numbers_of(version: str) -> list[int] | None:
    found = _NUMBERED.fullmatch(version)
    return [int(part) for part in found[1].split(".")] if found else None


def _fixed_in(issue: IssueRow, kind: NoticeType, releases: dict[str, dict[str, float]]) -> list[str]:
    """The releases that a regression is seen in."""
    fixed = kind == "issue.regressed" and releases_with_the_fix(issue, releases.get(issue.turn_agent, {}))
    return [version for version in fixed or () if f"\n{version}\n" in (issue.releases or "")]


def _note_times(issue: IssueRow, times: Sequence[float | None]) -> None:
    if dated := [time for time in (*times, issue.first_seen, issue.last_seen) if time is not None]:
        issue.first_seen, issue.last_seen = min(dated), max(dated)
    if issue.decision == "resolved" and None in times:
        issue.recurred = True


def _decided_state(issue: IssueRow, seen_in: list[str], releases: dict[str, float]) -> IssueState:
    if issue.decision == "ignored":
        return "ignored"
    fixed = releases_with_the_fix(issue, releases)
    seen_since = issue.recurred or (issue.last_seen or 0) > (issue.resolved_at or 0)
    return "regressed" if (seen_since if fixed is None else set(fixed) & set(seen_in)) else "resolved"


def _news(issue: IssueRow, state_before: str, escalated: int, min_turns: int) -> Iterable[NoticeType]:
    """What people have not been told yet. Marks the issue, so that they are told once."""
    if not issue.announced and issue.seen >= min_turns:
        issue.announced = True
        if not issue.decision:
            yield "issue.new"
    if issue.state == "regressed" != state_before and not issue.merged_into:
        yield "issue.regressed"
    for _ in range(escalated):
        yield "issue.escalating"
