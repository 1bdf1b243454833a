"""Is it getting better? Compares an agent's turns in two periods or two releases, overall and by issue."""

import math
from collections.abc import Callable
from typing import Final, NamedTuple

from afterwit.contracts.report import IssueRateChange, IssueTrend, RateChange, Report, ReportVerdict, Side
from afterwit.learning.examiners import EXAMINERS
from afterwit.learning.history import NotFound, Refused
from afterwit.learning.issues.causes import agreement_of
from afterwit.learning.rates import ALL_TIME, Z_95, Z_99, Measure, Sample, clear_change, measures_of
from afterwit.learning.releases import releases_of
from afterwit.learning.turns.counting import release_name
from afterwit.learning.window import HOUR, moment_of
from afterwit.store import issues as issue_rows
from afterwit.store import traffic
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import Counts, IssueRow
from afterwit.store.state import StoreState
from afterwit.text.plain import storable

MOST_ISSUES: Final = 5000

_WEEK_HOURS: Final = 7 * 24
_NAMED: Final = 10
_VERDICTS: Final[dict[int, ReportVerdict]] = {-1: "better", 0: "unclear", 1: "worse"}


class _Part(NamedTuple):
    side: Side
    holds: Callable[[Counts], bool]


def period_reports(store: Store, agent: str | None = None, since: float | None = None) -> list[Report]:
    """For each agent, the week up to the newest turn or the time since `since`, against as long before.

    A turn with no time counts when it was learned.
    """
    with store.reading() as db:
        now = int(store.now() // HOUR) + 1
        end = int((StoreState(db)["newest_turn"] or store.now()) // HOUR) + 1
        start = end - _WEEK_HOURS if since is None else int(since // HOUR)
        hours = max(1, end - start)
        undated_start = now - _WEEK_HOURS if since is None else start

        def age_of(cell: Counts) -> int:
            """0 in the period, and 1 in the one before."""
            return max(0, math.ceil(((start if cell.dated else undated_start) - cell.hour) / hours))

        def part(age: int) -> _Part:
            first, last = (moment_of((start + (edge - age) * hours) * HOUR) for edge in (0, 1))
            return _Part(Side(turns=0, since=first, until=last), lambda cell: age_of(cell) == age)

        reports = (_report(db, each, part(1), part(0), start - hours, hours) for each in _agents(db, agent))
        return [report for report in reports if agent or report.before.turns or report.after.turns]


def release_report(store: Store, agent: str | None, old: str, new: str) -> Report:
    """Over the window. The agent may be left out where the store has only one."""
    with store.reading() as db:
        if len(agents := _agents(db, agent)) != 1:
            raise Refused(f"name the agent whose releases to compare: {_some_of(agents)}")
        with_turns = {cell.version for cell in traffic.of_agents(db, agents, traffic.ALL)[agents[0]]}
        known = [each for each in releases_of(db, agents)[agents[0]].in_order() if each in with_turns]

        def part(name: str) -> _Part:
            if (version := release_name(name)) not in known:
                raise NotFound(f"{agents[0]} has no turn of release {version!r}; it has {_some_of(known)}")
            return _Part(Side(turns=0, release=version), lambda cell: cell.version == version)

        return _report(db, agents[0], part(old), part(new), 0, ALL_TIME)


def _agents(db: Transaction, agent: str | None) -> list[str]:
    known = list(traffic.turns_by_agent(db))
    if agent is not None and storable(agent) not in known:
        raise NotFound(f"the store holds no turn of {storable(agent, 200)!r}; it has {_some_of(known)}")
    return known if agent is None else [storable(agent)]


def _some_of(names: list[str]) -> str:
    return ("…, " * (len(names) > _NAMED) + ", ".join(names[-_NAMED:])) or "none"


def _report(db: Transaction, agent: str, before: _Part, after: _Part, first_hour: int, hours: int) -> Report:
    """No period of `hours` from `first_hour` on may lie partly in a part."""

    def samples(measure: Measure) -> tuple[Sample, Sample]:
        return measure.where(before.holds).sample(), measure.where(after.holds).sample()

    turns, failed = traffic.of_agents(db, [agent], traffic.ALL)[agent], []
    for examiner in EXAMINERS.values():
        seen = traffic.of_agents(db, [agent], traffic.failed_by(examiner.name))[agent]
        failed.append(_rate_change(*samples(Measure(examiner, turns, seen)), Z_95))
    counts = failed[0].before.turns, failed[0].after.turns
    failed = [each for each in failed if each.before.examined or each.after.examined]
    failed.sort(key=lambda each: (not each.after.examined, not each.before.examined))

    rows = issue_rows.of_agent(db, agent, None, None, MOST_ISSUES)
    measures = measures_of(db, rows, first_hour, hours)
    compared = ((row, *samples(measures[row.issue_id])) for row in rows)
    issues = [_issue_change(row, old, new, after.side) for row, old, new in compared if old.seen or new.seen]
    return Report(
        agent=agent,
        before=before.side.model_copy(update={"turns": counts[0]}),
        after=after.side.model_copy(update={"turns": counts[1]}),
        verdict=failed[0].verdict if failed else "unclear",
        failed=failed,
        issues=sorted(issues, key=lambda each: -abs((each.after.rate or 0) - (each.before.rate or 0))),
        agreement=agreement_of(db, agent),
    )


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
