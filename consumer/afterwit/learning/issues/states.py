"""Works out each issue's sums and state from its tallies. All time here is turn time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from afterwit.contracts.issues import NoticeType
from afterwit.learning.examiners import AUDIT, examiner_for
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.issues.causes import is_named
from afterwit.learning.issues.escalation import escalations
from afterwit.learning.issues.filing import words_of
from afterwit.learning.issues.fixes import judge_fixes
from afterwit.learning.issues.merges import Merges
from afterwit.learning.issues.tallies import CountedTurn
from afterwit.learning.lessons.gate import borne_out
from afterwit.learning.notices.outbox import notify
from afterwit.learning.rates import measures_of
from afterwit.learning.releases import releases_of
from afterwit.learning.window import DAY
from afterwit.settings.lessons import LearningRules
from afterwit.store import counts, history, traffic
from afterwit.store import issues as issue_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import IssueRow, Tally
from afterwit.store.state import StoreState

NEW_DAYS = 7

_SUMMED = "transient", "reported", "tokens", "harm", "cost"
_KEPT_CURRENT = (
    *(
        "state",
        "closed",
        "examiner",
        "tool",
        "words",
        "days",
        "releases",
        "borne_out",
        "announced",
        "recurred",
    ),
    *("first_seen", "last_seen", "escalated_at", "regressed_at", "seen", *_SUMMED),
)
_AT_ONCE = 5000
_TURNS_FOR_A_TOOL = 1000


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
    new_times: Mapping[str, Sequence[float]] | None = None,
    counted: Sequence[CountedTurn] = (),
) -> list[IssueRow]:
    """Also refreshes those that time has changed. `new_times` has the times of each issue's new turns."""
    newest, min_turns, merges = state["newest_turn"], state.rules.min_turns, Merges(db)
    new_since = newest - NEW_DAYS * DAY
    stored = issue_rows.by_id(db, {*issue_ids, *issue_rows.changing_with_time(db, new_since)})
    issues = [replace(each) for each in stored.values()]
    sums = _sum_up(db, issues, merges)
    escalating = escalations(db, [each for each in issues if not each.decision], sums, counted, newest)
    for issue in issues:
        known = [time for time in (issue.first_seen, issue.last_seen) if time is not None]
        if times := [*known, *(new_times or {}).get(issue.issue_id, ())]:
            issue.first_seen, issue.last_seen = min(times), max(times)
    back_in = _judge_resolved(db, [each for each in issues if each.decision == "resolved"], sums, merges)
    news: list[tuple[NoticeType, IssueRow, list[str]]] = []
    for issue in issues:
        key, state_before = issue.issue_id, stored[issue.issue_id].state
        issue.borne_out = borne_out(issue.seen, issue.transient, issue.days, min_turns).passed
        if issue.decision == "ignored":
            issue.state = "ignored"
        elif key in escalating.lasting:
            issue.state = "escalating"
        elif not issue.decision:
            issue.state = "new" if issue.first_seen is None or issue.first_seen >= new_since else "ongoing"
        issue.closed = issue.state in ("resolved", "ignored")
        news += [
            (kind, issue, back_in.get(key, []))
            for kind in _news(issue, state_before, min_turns, newest or now)
        ]
        news += [("issue.escalating", issue, [])] * escalating.begun[key]
    issue_rows.save(db, [each for each in issues if each != stored[each.issue_id]], *_KEPT_CURRENT)
    changes = ((kind.removeprefix("issue."), issue) for kind, issue, _ in news if kind != "issue.new")
    history.add(db, [Decider(AFTERWIT, now).change(issue, action) for action, issue in changes])
    if state["notifying"]:
        notify(db, now, news)
    return issues


def _sum_up(db: Transaction, issues: list[IssueRow], merges: Merges) -> dict[str, list[Tally]]:
    """Sets what follows from each issue's turns alone, and returns its sums by release."""
    sums: defaultdict[str, list[Tally]] = defaultdict(list)
    for row in counts.sums(db, (issue.issue_id for issue in issues)):
        sums[row.issue_id].append(row)
    days = counts.days_seen(db, (key for key in sums if any(row.transient for row in sums[key])))
    for issue in issues:
        own = sums[issue.issue_id]
        issue.seen, issue.days = sum(row.turns for row in own), days.get(issue.issue_id, 0)
        for name in _SUMMED:
            setattr(issue, name, sum(getattr(row, name) for row in own))
        versions = sorted({row.version for row in own if row.version})
        issue.releases = "\n".join(["", *versions, ""]) if versions else None
        if own:
            only_feedback = issue.reported == issue.seen and not any(row.audited for row in own)
            findings = [(issue.kind, issue.signature), *merges.findings_in(issue.issue_id)]
            examiner = examiner_for(findings, only_feedback)
            if examiner.name != issue.examiner and examiner.policy and "," in examiner.policy:
                traffic.count_merged_policies(db, examiner.policy)
            issue.examiner = examiner.name
        if own and is_named(issue):
            issue.tool = counts.commonest_tool(db, merges.members(issue.issue_id), _TURNS_FOR_A_TOOL)
            issue.words = words_of(issue.agent, issue.tool or "", issue.title)
    audited = {issue.issue_id: issue for issue in issues if issue.examiner == AUDIT.name and issue.seen}
    for key, measure in measures_of(db, list(audited.values())).items():
        # The audit sees few of its turns, and it must rank beside issues whose turns are all seen.
        audited[key].harm *= max(1, sum(measure.estimates()) / audited[key].seen)
    return sums


def _judge_resolved(
    db: Transaction, issues: list[IssueRow], sums: dict[str, list[Tally]], merges: Merges
) -> dict[str, list[str]]:
    """Sets their states. Returns, for each, the releases with the fix that it is seen in."""
    releases, back_in, suspects = releases_of(db, {issue.turn_agent for issue in issues}), {}, []
    for issue in issues:
        fixed, own = releases[issue.turn_agent].with_the_fix(issue), sums[issue.issue_id]
        seen_in = {row.version for row in own}
        back_in[issue.issue_id] = [version for version in fixed or () if version in seen_in]
        lately = (issue.last_seen or 0) > (issue.resolved_at or 0) or not all(row.dated for row in own)
        issue.state, issue.recurred = "resolved", False
        if lately if fixed is None else back_in[issue.issue_id]:
            suspects.append(issue)
    judge_fixes(db, suspects, releases, merges)
    return back_in


def _news(issue: IssueRow, state_before: str, min_turns: int, time: float) -> Iterable[NoticeType]:
    """What people have not been told yet. Marks the issue, so that they are told once."""
    if not issue.announced and issue.seen >= min_turns:
        issue.announced = True
        if not issue.decision:
            yield "issue.new"
    if issue.state == "regressed" and not issue.merged_into:
        # A rate that hovers at the threshold is one regression.
        if state_before != "regressed" and time - (issue.regressed_at or 0) >= DAY:
            yield "issue.regressed"
        issue.regressed_at = time
