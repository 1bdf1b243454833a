"""Is it getting better? Compares an agent's turns in two periods or two releases, overall and by issue."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Final, NamedTuple

from afterwit.contracts.report import (
    AgentReport,
    IssueRateChange,
    IssueTrend,
    RateChange,
    ReleaseReport,
    Report,
    ReportVerdict,
    Side,
)
from afterwit.learning.examiners import AUDIT, EXAMINERS, FEEDBACK
from afterwit.learning.history import NotFound, Refused
from afterwit.learning.issues.causes import agreement_of
from afterwit.learning.rates import ALL_TIME, Z_95, Z_99, Measure, Sample, clear_change, measures_of
from afterwit.learning.releases import release_name, releases_of
from afterwit.learning.window import DAY, HOUR, moment_of
from afterwit.store import issues as issue_rows
from afterwit.store import traffic
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import Counts, IssueRow
from afterwit.store.state import StoreState
from afterwit.text.plain import storable

MOST_ISSUES: Final = 5000
QUICKLY_COMPARED: Final = 200

_WEEK_HOURS: Final = 7 * 24
_LATEST_RELEASES: Final = 20
_NAMED: Final = 10
_ENOUGH_FEEDBACK: Final = 20
FAILED_BY: Final = {
    "feedback": "Reported as failed",
    "audit": "Judged failed by the model",
    "mining": "With a failed call, a loop or a bad end",
}
TRENDS: Final[dict[IssueTrend, str]] = {
    "began": "Began",
    "rose": "Rose",
    "stopped": "Stopped",
    "fell": "Fell",
    "unexamined": "Cannot be compared",
    "steady": "No clear change",
}
_VERDICTS: Final[dict[int, ReportVerdict]] = {-1: "better", 0: "unclear", 1: "worse"}


class _Part(NamedTuple):
    side: Side
    holds: Callable[[Counts], bool]


def period_reports(store: Store, agent: str | None = None, since: float | None = None) -> list[Report]:
    """As `overview`, without the agents that had no turn in either period."""
    reports = (Report(**dict(each)) for each in overview(store, agent, since))
    return [report for report in reports if agent or report.before.turns or report.after.turns]


def overview(
    store: Store, agent: str | None = None, since: float | None = None, is_quick: bool = False
) -> list[AgentReport]:
    """For each agent, the week up to the newest turn or the time since `since`, against as long before.

    A turn with no time counts when it was learned. A quick one compares only the issues that changed most.
    """
    with store.reading() as db:
        now = int(store.now() // HOUR) + 1
        newest = StoreState(db)["newest_turn"]
        end = int((newest or store.now()) // HOUR) + 1
        start = end - _WEEK_HOURS if since is None else int(since // HOUR)
        hours = max(1, end - start)
        undated_start = now - _WEEK_HOURS if since is None else start

        def age_of(cell: Counts) -> int:
            """0 in the period, and 1 in the one before."""
            return max(0, math.ceil(((start if cell.dated else undated_start) - cell.hour) / hours))

        def part(age: int) -> _Part:
            first, last = (moment_of((start + (edge - age) * hours) * HOUR) for edge in (0, 1))
            return _Part(Side(turns=0, since=first, until=last), lambda cell: age_of(cell) == age)

        def row(report: Report) -> AgentReport:
            name, last = report.agent, last_times.get(report.agent)
            return AgentReport(
                **dict(report),
                latest_release=next(reversed(releases[name].in_order()), None),
                last_turn=moment_of(last),
                is_silent=not report.after.turns or (last is not None and newest - last > DAY),
            )

        agents, first_hour = _agents(db, agent), start - hours
        if is_quick:
            issues = issue_rows.most_changed(db, agent and agents[0], first_hour, start, QUICKLY_COMPARED)
        else:
            issues = [
                row for name in agents for row in issue_rows.of_agent(db, name, None, None, MOST_ISSUES)
            ]
        releases, last_times = releases_of(db, agents), traffic.last_times(db, agents)
        return list(map(row, _reports(db, agents, issues, part(1), part(0), first_hour, hours)))


def release_history(store: Store, agent: str) -> list[ReleaseReport]:
    """The agent's latest releases that have turns in the window, in order."""
    with store.reading() as db:
        (agent,) = _agents(db, agent)
        releases = releases_of(db, [agent])[agent]
        measures = [
            each.split(attrgetter("version")) for each in _failed_turns(db, [agent], 0, ALL_TIME)[agent]
        ]
    names = [name for name in releases.in_order() if name in measures[0]]
    return [
        ReleaseReport(
            release=new,
            first_seen=moment_of(releases.first_seen[new]),
            turns=measures[0][new].sample().turns,
            failed=_compared(
                (each[old].sample() if old else Sample(each[new].examiner.name, 0, 0), each[new].sample())
                for each in measures
            ),
        )
        for old, new in list(pairwise(["", *names]))[-_LATEST_RELEASES:]
    ]


def release_report(
    store: Store, agent: str | None, old: str, new: str, most_issues: int = MOST_ISSUES
) -> Report:
    """Over the window. The agent may be left out where the store has only one."""
    with store.reading() as db:
        if len(agents := _agents(db, agent)) != 1:
            raise Refused(f"name the agent whose releases to compare: {_some_of(agents)}")
        with_turns = {
            cell.version for cell in traffic.of_agents(db, agents, traffic.ALL, 0, ALL_TIME)[agents[0]]
        }
        known = [each for each in releases_of(db, agents)[agents[0]].in_order() if each in with_turns]

        def part(name: str) -> _Part:
            if (version := release_name(name)) not in known:
                raise NotFound(f"{agents[0]} has no turn of release {version!r}; it has {_some_of(known)}")
            return _Part(Side(turns=0, release=version), lambda cell: cell.version == version)

        issues = issue_rows.of_agent(db, agents[0], None, None, most_issues)
        return next(_reports(db, agents, issues, part(old), part(new), 0, ALL_TIME))


def describe_basis(report: Report) -> str:
    has_policies = any(each.after.examined_by == "policy" for each in report.issues)
    return _basis(report) + " Broken policies are counted apart, each as its own issue." * has_policies


def _basis(report: Report) -> str:
    failed = report.failed
    compared = [each.after.examined_by for each in failed if each.before.examined and each.after.examined]
    if not compared:
        return "Nothing was examined on both sides, so they cannot be compared."
    if report.verdict != failed[0].verdict:
        return "A policy is broken clearly more often, which counts against it."
    if compared[0] == "mining" and FEEDBACK.name in compared:
        return "Too few turns have feedback to compare, so failures with no failed call may be missed."
    if compared[0] == "mining":
        return (
            "Neither feedback nor audits cover both sides, so failures with no failed call are not compared."
        )
    return "The first row decides."


def describe_difference(change: RateChange) -> str:
    words = {"better": "clearly fewer", "worse": "clearly more", "unclear": "no clear difference"}
    return words[change.verdict] if change.before.examined and change.after.examined else "unknown"


def greatest_first(issues: Iterable[IssueRateChange]) -> list[IssueRateChange]:
    return sorted(
        issues, key=lambda each: (each.state == "ignored", -max(each.before.rate or 0, each.after.rate or 0))
    )


def _agents(db: Transaction, agent: str | None) -> list[str]:
    known = list(traffic.turns_by_agent(db))
    if agent is not None and storable(agent) not in known:
        raise NotFound(f"the store holds no turn of {storable(agent, 200)!r}; it has {_some_of(known)}")
    return known if agent is None else [storable(agent)]


def _some_of(names: list[str]) -> str:
    return ("…, " * (len(names) > _NAMED) + ", ".join(names[-_NAMED:])) or "none"


def _reports(
    db: Transaction,
    agents: list[str],
    rows: list[IssueRow],
    before: _Part,
    after: _Part,
    first_hour: int,
    hours: int,
) -> Iterator[Report]:
    """No period of `hours` from `first_hour` on may lie partly in a part."""

    def samples(measure: Measure) -> tuple[Sample, Sample]:
        return measure.where(before.holds).sample(), measure.where(after.holds).sample()

    measures, changes = measures_of(db, rows, first_hour, hours), defaultdict(list)
    for row in rows:
        old, new = samples(measures[row.issue_id])
        if row.examiner == AUDIT.name and row.reported == row.seen and clear_change(old, new, Z_99) < 0:
            # It was only ever found with feedback, so audits without any would miss it.
            old, new = samples(measures[row.issue_id]._replace(examiner=FEEDBACK))
        if old.seen or new.seen:
            changes[row.turn_agent].append(_issue_change(row, old, new, after.side))
    for agent, by_examiner in _failed_turns(db, agents, first_hour, hours).items():
        pairs = list(map(samples, by_examiner))
        failed = _compared(pairs)
        yield Report(
            agent=agent,
            before=before.side.model_copy(update={"turns": pairs[0][0].turns}),
            after=after.side.model_copy(update={"turns": pairs[0][1].turns}),
            verdict=_verdict(failed, changes[agent]),
            failed=failed,
            issues=sorted(
                changes[agent], key=lambda each: -abs((each.after.rate or 0) - (each.before.rate or 0))
            ),
            agreement=agreement_of(db, agent),
        )


def _failed_turns(
    db: Transaction, agents: list[str], first_hour: int, hours: int
) -> dict[str, list[Measure]]:
    """By each examiner. Only audits are weighed by the hour."""
    turns = traffic.of_agents(db, agents, traffic.ALL, first_hour, hours)
    audited = [agent for agent in agents if any(cell.audited for cell in turns[agent])]
    measures: dict[str, list[Measure]] = {agent: [] for agent in agents}
    for examiner in EXAMINERS.values():
        hourly, subset = audited if examiner is AUDIT else [], traffic.failed_by(examiner.name)
        seen = traffic.of_agents(db, set(agents) - set(hourly), subset, first_hour, hours)
        fine = [
            traffic.of_agents(db, hourly, each, first_hour)
            for each in (traffic.ALL, subset, traffic.NO_VERDICT)
        ]
        for agent in agents:
            cells = [each[agent] for each in fine] if agent in hourly else [turns[agent], seen[agent]]
            measures[agent].append(Measure(examiner, *cells))
    return measures


def _compared(pairs: Iterable[tuple[Sample, Sample]]) -> list[RateChange]:
    """The one that decides comes first."""
    failed = [_rate_change(old, new, Z_95) for old, new in pairs if old.examined or new.examined]
    return sorted(
        failed, key=lambda each: (not each.after.examined, not each.before.examined, _is_scant(each))
    )


def _is_scant(change: RateChange) -> bool:
    """Feedback on a handful of many turns, which shows no difference, must not hide what the others show."""
    return (
        change.after.examined_by == FEEDBACK.name
        and change.verdict == "unclear"
        and any(
            side.examined < min(_ENOUGH_FEEDBACK, side.turns / 2) for side in (change.before, change.after)
        )
    )


def _verdict(failed: list[RateChange], issues: list[IssueRateChange]) -> ReportVerdict:
    """Policies may differ between the sides, so each is compared by itself. A clear rise outweighs mining."""
    if not failed:
        return "unclear"
    breaks_more = any(each.after.examined_by == "policy" and each.verdict == "worse" for each in issues)
    if breaks_more and failed[0].after.examined_by == "mining":
        return "unclear" if failed[0].verdict == "better" else "worse"
    return failed[0].verdict


def _rate_change(before: Sample, after: Sample, z: float) -> RateChange:
    verdict = _VERDICTS[clear_change(before, after, z)]
    return RateChange(before=before.published(), after=after.published(), verdict=verdict)


def _issue_change(issue: IssueRow, before: Sample, after: Sample, later: Side) -> IssueRateChange:
    # An agent has many issues, so each needs more proof.
    rates = _rate_change(before, after, Z_99)
    is_older = later.since and issue.first_seen and issue.first_seen < later.since.timestamp()
    change: IssueTrend = "steady"
    if not after.examined or (before.turns and not before.examined):
        change = "unexamined"
    elif not (before.seen or is_older):
        change = "began"
    elif rates.verdict != "unclear":
        change = "rose" if rates.verdict == "worse" else "fell" if after.seen else "stopped"
    return IssueRateChange(
        **dict(rates), issue_id=issue.issue_id, title=issue.title, state=issue.state, change=change
    )
