"""Reads issues from the store, a page at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter

from msgspec.structs import asdict

from afterwit.contracts.issues import (
    Issue,
    IssueChange,
    IssueDetail,
    IssuePage,
    IssueQuery,
    ReleaseCount,
    ReleaseRate,
)
from afterwit.contracts.lessons import TrendPoint
from afterwit.learning.examiners import AUDIT
from afterwit.learning.history import find_id
from afterwit.learning.issues.causes import agreement_of
from afterwit.learning.issues.filing import Merges
from afterwit.learning.issues.fixes import FixEvidence
from afterwit.learning.rates import Measure, measures_of
from afterwit.learning.releases import releases_of
from afterwit.learning.turns.examples import best_examples, example_of
from afterwit.learning.window import HOUR, moment_of
from afterwit.store import counts
from afterwit.store import history as history_rows
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import Counts, IssueRow
from afterwit.store.state import StoreState

TREND_PERIODS = 24
LATEST_RELEASES = 100


def issue_page(store: Store, query: IssueQuery | None = None) -> IssuePage:
    query = query or IssueQuery()
    with store.reading() as db:
        ids, total = issue_rows.matching(db, query)
        return IssuePage(issues=_issues(db, ids), total=total, limit=query.limit, offset=query.offset)


def all_issues(store: Store, query: IssueQuery | None = None) -> Iterator[Issue]:
    """Every match, whatever the query's page. A slow reader holds no transaction open."""
    with store.reading() as db:
        ids, _ = issue_rows.matching(db, query or IssueQuery(), paged=False)
    for start in range(0, len(ids), 500):
        with store.reading() as db:
            some = _issues(db, ids[start : start + 500])
        yield from some


def issue_detail(store: Store, issue_id: str, trace_url: str | None = None) -> IssueDetail:
    """The id of a merged issue leads to the one that it was merged into."""
    with store.reading() as db:
        row = find(db, issue_id)
        merges, releases = Merges(db), releases_of(db, [row.turn_agent])[row.turn_agent]
        members, (issue,) = merges.members(row.issue_id), _issues(db, [row.issue_id])
        measure = measures_of(db, [row])[row.issue_id]
        by_release = measure.split(attrgetter("version"))
        history = history_rows.of(db, "issue", members)
        return IssueDetail(
            **dict(issue),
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
            if "cause" in (row.kind, *merges.kinds_in(row.issue_id))
            else None,
            examples=[
                example_of(each, trace_url) for each in best_examples(issue_rows.examples_of(db, members))
            ],
            hours=hours_of(db, issue.issue_id),
            merged=members[1:],
            history=[IssueChange(**asdict(each), by=each.who) for each in history],
            can_undo=any(each.undo for each in history),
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


def _issues(db: Transaction, ids: Sequence[str]) -> list[Issue]:
    found, lessons = issue_rows.by_id(db, ids), lesson_rows.by_id(db, ids)
    last_hour = int(StoreState(db)["newest_turn"] // HOUR)
    hours = max(1, math.ceil((last_hour - (counts.earliest_hour(db) or last_hour) + 1) / TREND_PERIODS))
    first_hour = last_hour + 1 - hours * TREND_PERIODS
    measures = measures_of(db, list(found.values()), first_hour, hours)
    agents = {row.turn_agent for row in found.values()}
    releases = {agent: each.in_order() for agent, each in releases_of(db, agents).items()}

    def issue(row: IssueRow) -> Issue:
        key, measure = row.issue_id, measures[row.issue_id]
        trend, unknown = _trend(measure, first_hour, hours)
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
            trend_hours=hours,
        )

    return [issue(found[key]) for key in ids if key in found]


def _by_release(cells: Sequence[Counts]) -> Counter[str]:
    turns: Counter[str] = Counter()
    for cell in cells:
        turns[cell.version] += cell.turns
    return turns


def _trend(measure: Measure, first_hour: int, hours: int) -> tuple[list[int], list[int]]:
    """The turns with the issue in each period, and the periods of which nothing is known."""

    def period_of(cell: Counts) -> int:
        # A turn's clock may be a little ahead.
        return min((cell.hour - first_hour) // hours, TREND_PERIODS - 1) if cell.dated else -1

    seen: defaultdict[int, float] = defaultdict(float)
    examined: Counter[int] = Counter()
    for cell, estimate in zip(measure.seen, measure.estimates(), strict=True):
        seen[period_of(cell)] += estimate
    for cell in measure.turns:
        examined[period_of(cell)] += measure.examiner.examined_in(cell)
    periods = range(TREND_PERIODS)
    return [round(seen[at]) for at in periods], [
        at for at in periods if examined.get(at) == 0 and not seen[at]
    ]


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
