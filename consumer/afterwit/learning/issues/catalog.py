"""Reads issues from the store, a page at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter

from msgspec.structs import asdict, replace

from afterwit.contracts.issues import (
    Issue,
    IssueChange,
    IssueDetail,
    IssuePage,
    IssueQuery,
    PolicyDetail,
    ReleaseCount,
    ReleaseRate,
)
from afterwit.contracts.lessons import TrendPoint
from afterwit.learning.examiners import AUDIT
from afterwit.learning.history import find_id, last_standing
from afterwit.learning.issues.causes import agreement_of
from afterwit.learning.issues.examples import best_examples, example_of
from afterwit.learning.issues.fixes import FixEvidence
from afterwit.learning.issues.merges import Merges
from afterwit.learning.rates import ALL_TIME, Measure, clear_change, measures_of
from afterwit.learning.releases import releases_of
from afterwit.learning.window import HOUR, moment_of
from afterwit.store import counts, traffic
from afterwit.store import history as history_rows
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import ChangeRow, Counts, IssueRow, Tally
from afterwit.store.state import StoreState

TREND_PERIODS = 24
LATEST_RELEASES = 100

_RECENT_HOURS = 72


def issue_page(store: Store, query: IssueQuery | None = None) -> IssuePage:
    query = query or IssueQuery()
    with store.reading() as db:
        ids, total = issue_rows.matching(db, query, _recent_hour(db, query), Merges(db).head)
        return IssuePage(issues=_issues(db, ids, query), total=total, limit=query.limit, offset=query.offset)


def all_issues(store: Store, query: IssueQuery | None = None) -> Iterator[Issue]:
    """Every match, whatever the query's page. A slow reader holds no transaction open."""
    query = query or IssueQuery()
    with store.reading() as db:
        ids, _ = issue_rows.matching(db, query, _recent_hour(db, query), Merges(db).head, paged=False)
    for start in range(0, len(ids), 500):
        with store.reading() as db:
            some = _issues(db, ids[start : start + 500], query)
        yield from some


def turns_covered(store: Store, query: IssueQuery) -> dict[str, int]:
    """Each agent's turns in the query's period and release. An agent with none is left out."""
    with store.reading() as db:
        turns = {
            name: count for name, count in traffic.turns_by_agent(db).items() if query.agent in (None, name)
        }
        if query.leaves_turns_out:
            cells = traffic.of_agents(db, turns, traffic.ALL, query.hours.start, len(query.hours) or 1)
            turns = {name: sum(each.turns for each in cells[name] if _covers(query, each)) for name in turns}
    return {name: count for name, count in turns.items() if count}


def issue_detail(store: Store, issue_id: str, trace_url: str | None = None) -> IssueDetail:
    """The id of a merged issue leads to the one that it was merged into."""
    with store.reading() as db:
        row = find(db, issue_id)
        merges, releases = Merges(db), releases_of(db, [row.turn_agent])[row.turn_agent]
        members, (issue,) = merges.members(row.issue_id), _issues(db, [row.issue_id], IssueQuery())
        measure = measures_of(db, [row])[row.issue_id]
        by_release = measure.split(attrgetter("version"))
        history = history_rows.of(db, "issue", members)
        merged, undoes = issue_rows.by_id(db, members[1:]), last_standing(history)
        return IssueDetail(
            **dict(issue),
            kind=row.kind,
            policy_detail=_policy_detail(db, row) if row.policy else None,
            releases=[
                ReleaseRate(
                    **dict(by_release[name].sample().published()),
                    version=name,
                    first_seen=_moment(releases.first_seen[name]),
                )
                for name in issue.versions
            ],
            fix=FixEvidence(db, row, measure, releases, merges).verdict()
            if row.decision == "resolved"
            else None,
            agreement=agreement_of(db, row.turn_agent)
            if "cause" in (row.kind, *(kind for kind, _ in merges.findings_in(row.issue_id)))
            else None,
            examples=[
                example_of(each, trace_url) for each in best_examples(issue_rows.examples_of(db, members))
            ],
            hours=hours_of(db, issue.issue_id),
            merged=members[1:],
            merged_titles=[merged[key].title for key in members[1:]],
            history=list(map(_change, history)),
            can_undo=bool(undoes),
            undoes=_change(undoes) if undoes else None,
        )


def issue_counts(store: Store) -> dict[str, int]:
    """How many issues are in each state."""
    with store.reading() as db:
        return issue_rows.count_by_state(db)


def agents_and_releases(store: Store) -> dict[str, list[str]]:
    """Each agent that has an issue, with its latest releases in order."""
    with store.reading() as db:
        releases = releases_of(db, issue_rows.agents(db))
    return {agent: each.in_order()[-LATEST_RELEASES:] for agent, each in releases.items()}


def find(db: Transaction, issue_id: str) -> IssueRow:
    """Takes an id, or the start of only one. A merged issue leads to the one that it counts toward."""
    head = Merges(db).head(find_id(db, "issue", issue_id))
    return issue_rows.by_id(db, [head])[head]


def hours_of(db: Transaction, issue_id: str) -> list[TrendPoint]:
    points: dict[int, TrendPoint] = {}
    for measure in measures_of(db, list(issue_rows.by_id(db, [issue_id]).values())).values():
        for cell, estimate in zip(measure.seen, measure.estimates(), strict=True):
            if cell.dated:
                point = points.setdefault(cell.hour, TrendPoint(hour=_moment(cell.hour * HOUR), seen=0))
                point.seen += cell.turns
                point.estimated = (point.estimated or 0) + estimate if measure.examiner is AUDIT else None
    return [points[hour] for hour in sorted(points)]


def _policy_detail(db: Transaction, row: IssueRow) -> PolicyDetail:
    # It loads mining, which takes longer than showing any other issue does.
    from afterwit.learning.issues.policies import policy_detail

    return policy_detail(db, row)


def _change(row: ChangeRow) -> IssueChange:
    return IssueChange(**asdict(row), by=row.who)


def _last_hour(db: Transaction, query: IssueQuery) -> int:
    return min(int(StoreState(db)["newest_turn"] // HOUR), query.hours.stop - 1)


def _recent_hour(db: Transaction, query: IssueQuery) -> int:
    return _last_hour(db, query) + 1 - _RECENT_HOURS


def _covers(query: IssueQuery, cell: Counts) -> bool:
    return cell.hour in query.hours and query.release in (None, cell.version)


def _issues(db: Transaction, ids: Sequence[str], query: IssueQuery) -> list[Issue]:
    found, lessons = issue_rows.by_id(db, ids), lesson_rows.by_id(db, ids)
    rows, last_hour, recent_hour = list(found.values()), _last_hour(db, query), _recent_hour(db, query)
    earliest = max(counts.earliest_hour(db) or last_hour, query.hours.start)
    hours = max(1, math.ceil((last_hour - earliest + 1) / TREND_PERIODS))
    first_hour = last_hour + 1 - hours * TREND_PERIODS
    if query.since or query.until:
        # By the hour, so that no sum lies across an end of the period.
        measures = recent = measures_of(db, rows, query.hours.start)
    else:
        measures = measures_of(db, rows, first_hour, hours)
        recent = measures_of(db, rows, recent_hour, ALL_TIME)
    if query.leaves_turns_out:
        covers = partial(_covers, query)
        measures, recent = ({key: each[key].where(covers) for key in each} for each in (measures, recent))
        sums = issue_rows.sums_within(db, query, found)
        found = {key: _narrowed(row, sums.get(key, Tally(issue_id=key))) for key, row in found.items()}
    agents = {row.turn_agent for row in rows}
    releases = {agent: each.in_order() for agent, each in releases_of(db, agents).items()}

    def issue(row: IssueRow) -> Issue:
        key, measure = row.issue_id, measures[row.issue_id]
        trend, unknown, silent = _trend(measure, first_hour, hours)
        turns, seen = _by_release(measure.turns), _by_release(measure.seen)
        versions = [name for name in releases[row.turn_agent] if name in turns][-LATEST_RELEASES:]
        return Issue(
            **asdict(row)
            | {"harm": round(row.harm, 3)}
            | {"first_seen": moment_of(row.first_seen), "last_seen": moment_of(row.last_seen)},
            overall=measure.sample().published(),
            wasted_tokens=row.tokens,
            wasted_cost_usd=round(row.cost, 6),
            lesson_id=key if key in lessons and lessons[key].scope == "agent" else None,
            versions={name: ReleaseCount(turns=turns[name], seen=seen[name]) for name in versions},
            trend=trend,
            trend_unknown=unknown,
            trend_silent=silent,
            trend_hours=hours,
            lately=_lately(recent[key], recent_hour) if row.last_seen else None,
        )

    return [issue(found[key]) for key in ids if key in found]


def _narrowed(row: IssueRow, sums: Tally) -> IssueRow:
    harm = row.harm * sums.turns / max(1, row.seen) if row.examiner == AUDIT.name else sums.harm
    return replace(
        row, seen=sums.turns, reported=sums.reported, tokens=sums.tokens, cost=sums.cost, harm=harm
    )


def _lately(measure: Measure, recent_hour: int) -> str:
    before = measure.where(lambda cell: cell.dated and cell.hour < recent_hour).sample()
    now = measure.where(lambda cell: not cell.dated or cell.hour >= recent_hour).sample()
    if now.seen:
        news = f"{now.seen:,} turn{'s' * (now.seen != 1)} in the last three days"
        if change := clear_change(before, now):
            news += f", {'up' if change > 0 else 'down'} from {before.rate:.1%} to {now.rate:.1%}"
        return news
    if now.examined:
        return "not seen in the last three days"
    why = "no turn was examined for it" if now.turns else "its agent had no turn"
    return f"unknown: {why} in the last three days"


def _by_release(cells: Sequence[Counts]) -> Counter[str]:
    turns: Counter[str] = Counter()
    for cell in cells:
        turns[cell.version] += cell.turns
    return turns


def _trend(measure: Measure, first_hour: int, hours: int) -> tuple[list[int], list[int], list[int]]:
    """The turns with the issue in each period, the periods with no examined turn, and those with no turn."""

    def period_of(cell: Counts) -> int:
        # A turn's clock may be a little ahead.
        return min((cell.hour - first_hour) // hours, TREND_PERIODS - 1) if cell.dated else -1

    seen: defaultdict[int, float] = defaultdict(float)
    examined: Counter[int] = Counter()
    for cell, estimate in zip(measure.seen, measure.estimates(), strict=True):
        seen[period_of(cell)] += estimate
    for cell in measure.turns:
        examined[period_of(cell)] += measure.examiner.examined_in(cell)
    quiet = [at for at in range(TREND_PERIODS) if not seen[at]]
    return (
        [round(seen[at]) for at in range(TREND_PERIODS)],
        [at for at in quiet if examined.get(at) == 0],
        [at for at in quiet if at not in examined],
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
