"""Reads issues from the store, a page at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec.structs import asdict, replace

from afterwit.contracts.issues import (
    Fix,
    Issue,
    IssueChange,
    IssueDetail,
    IssuePage,
    IssueQuery,
    ReleaseCount,
    ReleaseRate,
)
from afterwit.contracts.lessons import TrendPoint
from afterwit.learning.history import find_id
from afterwit.learning.issues.filing import Merges
from afterwit.learning.issues.states import releases_with_the_fix
from afterwit.learning.rates import fix_of, rate_of
from afterwit.learning.turns.examples import best_examples, example_of
from afterwit.learning.window import HOUR, moment_of
from afterwit.store import counts
from afterwit.store import history as history_rows
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import IssueRow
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
        members, (issue,) = Merges(db).members(row.issue_id), _issues(db, [row.issue_id])
        first_seen = counts.releases_of(db, [row.turn_agent])[row.turn_agent]
        history = history_rows.of(db, "issue", members)
        return IssueDetail(
            **dict(issue),
            releases=[
                ReleaseRate(
                    **dict(rate_of(**dict(count))), version=name, first_seen=_moment(first_seen[name])
                )
                for name, count in issue.versions.items()
            ],
            fix=_fix(db, row, members) if row.decision == "resolved" else None,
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
        releases = counts.releases_of(db, issue_rows.agents(db))
    return {agent: list(each)[-LATEST_RELEASES:] for agent, each in releases.items()}


def find(db: Transaction, issue_id: str) -> IssueRow:
    """Takes an id, or the start of only one. A merged issue leads to the one that it counts toward."""
    head = Merges(db).head(find_id(db, "issue", issue_id))
    return issue_rows.by_id(db, [head])[head]


def hours_of(db: Transaction, issue_id: str) -> list[TrendPoint]:
    return [
        TrendPoint(hour=_moment(hour * HOUR), seen=seen) for hour, seen in counts.seen_by_hour(db, issue_id)
    ]


def counts_before_the_fix(db: Transaction, issue: IssueRow, members: Sequence[str]) -> tuple[int, int]:
    """The agent's turns in the window that ran without a resolved issue's fix, and those with the issue."""
    before = _fix(db, replace(issue, turns_before=0), members).before
    return before.turns, before.seen


def _issues(db: Transaction, ids: Sequence[str]) -> list[Issue]:
    found, lessons = issue_rows.by_id(db, ids), lesson_rows.by_id(db, ids)
    last_hour = int(StoreState(db)["newest_turn"] // HOUR)
    hours = max(1, math.ceil((last_hour - (counts.earliest_hour(db) or last_hour) + 1) / TREND_PERIODS))
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    trends: defaultdict[str, list[int]] = defaultdict(lambda: [0] * TREND_PERIODS)
    for key, version, period, count in counts.seen_by_period(
        db, ids, last_hour + 1 - hours * TREND_PERIODS, hours
    ):
        seen[key][version] += count
        if period is not None:
            # A turn's clock may be a little ahead.
            trends[key][min(period, TREND_PERIODS - 1)] += count
    agents = {row.turn_agent for row in found.values()}
    traffic = counts.turns_by_release(db, agents)
    releases = {
        agent: [version for version in versions if (agent, version) in traffic][-LATEST_RELEASES:]
        for agent, versions in counts.releases_of(db, agents).items()
    }

    def issue(row: IssueRow) -> Issue:
        key, agent = row.issue_id, row.turn_agent
        return Issue(
            **asdict(row)
            | {"harm": round(row.harm, 3)}
            | {"first_seen": moment_of(row.first_seen), "last_seen": moment_of(row.last_seen)},
            wasted_tokens=row.tokens,
            wasted_cost_usd=round(row.cost, 6),
            lesson_id=key if key in lessons and lessons[key].scope == "agent" else None,
            versions={
                name: ReleaseCount(turns=traffic[agent, name], seen=seen[key][name])
                for name in releases[agent]
            },
            trend=trends[key],
            trend_hours=hours,
        )

    return [issue(found[key]) for key in ids if key in found]


def _fix(db: Transaction, issue: IssueRow, members: Sequence[str]) -> Fix:
    agent = issue.turn_agent
    traffic = {version: count for (_, version), count in counts.turns_by_release(db, [agent]).items()}
    seen = Counter[str]()
    for row in counts.sums(db, members[:1]):
        seen[row.version] += row.turns
    fixed = releases_with_the_fix(issue, counts.releases_of(db, [agent])[agent])
    releases = {version: rate_of(traffic.get(version, 0), seen.get(version, 0)) for version in fixed or ()}
    if fixed is None:
        after = rate_of(*counts.after(db, agent, members, issue.resolved_at or 0))
    else:
        after = rate_of(
            sum(each.turns for each in releases.values()), sum(each.seen for each in releases.values())
        )
    before = sum(traffic.values()) - after.turns, sum(seen.values()) - after.seen
    # The turns from before the fix leave the window in time.
    if before[0] < (issue.turns_before or 0):
        before = issue.turns_before or 0, issue.seen_before or 0
    return fix_of(rate_of(*before), after, releases)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
