"""Queries about what is counted: occurrences, their tallies, and each agent's turns and releases."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Table, case, distinct, func, literal_column, select

from afterwit.store import sql
from afterwit.store.rows import Occurrence, ReleaseRow, Tally, Traffic, TurnRow
from afterwit.store.sql import total
from afterwit.store.tables import (
    feedback,
    issues,
    occurrences,
    records,
    releases,
    tallies,
    traces,
    traffic,
    turns,
)

ALL = "all"

_ALL_TURNS = traffic.c.subset == ALL
_OTHERS = occurrences.alias()


class TrafficChanges:
    """Sums turns by agent, subset, release and hour."""

    def __init__(self) -> None:
        self._changes: dict[tuple[object, ...], Traffic] = {}

    def add(self, turn: TurnRow, sign: int = 1) -> None:
        """A `sign` of -1 takes it off again."""
        for subset in subsets_of(turn):
            key = subset, turn.agent, turn.version, turn.dated, turn.hour
            if key not in self._changes:
                self._changes[key] = Traffic(
                    subset=subset, agent=turn.agent, version=turn.version, dated=turn.dated, hour=turn.hour
                )
            self._changes[key].add(turn, sign)

    def save(self, db: Connection) -> None:
        sql.put(db, traffic, list(self._changes.values()), adding=True)


def subsets_of(turn: TurnRow) -> Iterator[str]:
    """Besides all turns: those that each examiner calls failed, and how verdict and feedback compare."""
    yield ALL
    if turn.troubled:
        yield failed_by("mining")
    if turn.verdict == "failed":
        yield failed_by("audit")
    if turn.passed is False:
        yield failed_by("feedback")
    if turn.passed is not None and turn.verdict in ("passed", "failed"):
        yield judged_and_reported(turn.verdict == "passed", turn.passed, turn.saw_feedback)


def failed_by(examiner: str) -> str:
    return f"failed by {examiner}"


def judged_and_reported(verdict_passed: bool, feedback_passed: bool, saw_feedback: bool) -> str:
    return f"verdict {verdict_passed:d} feedback {feedback_passed:d} seen {saw_feedback:d}"


def add_occurrences(db: Connection, new: Sequence[Occurrence]) -> None:
    sql.insert(db, occurrences, new)


def occurrences_in(db: Connection, turn_numbers: Iterable[int]) -> list[Occurrence]:
    return sql.fetch_where(db, Occurrence, select(occurrences), occurrences.c.turn, turn_numbers)


def remove_occurrences(db: Connection, turn_numbers: Iterable[int]) -> None:
    sql.delete_where(db, occurrences.c.turn, turn_numbers)


def latest_occurrences(
    db: Connection, issue_ids: list[str], limit: int
) -> Iterator[tuple[str, list[Occurrence]]]:
    """Of each issue that has any. The one learned last comes first."""
    if not issue_ids:
        return
    own = select(_OTHERS.c.turn).where(_OTHERS.c.issue_id == issues.c.issue_id, _OTHERS.c.turn > 0)
    too_old = func.coalesce(own.order_by(_OTHERS.c.turn.desc()).offset(limit).limit(1).scalar_subquery(), 0)
    bounds = select(issues.c.issue_id, too_old.label("turn")).where(
        sql.among(db, issues.c.issue_id, issue_ids)
    )
    each = bounds.cte().prefix_with("MATERIALIZED")
    query = select(occurrences).where(
        occurrences.c.issue_id == each.c.issue_id, occurrences.c.turn > each.c.turn
    )
    found = sql.stream(db, Occurrence, query.order_by(each.c.issue_id, occurrences.c.turn.desc()))
    for issue_id, group in groupby(found, attrgetter("issue_id")):
        yield issue_id, list(group)


def all_occurrences(db: Connection, issue_ids: Sequence[str]) -> Iterator[Occurrence]:
    """Those of one turn come together."""
    query = select(occurrences).where(occurrences.c.issue_id.in_(issue_ids)).order_by(occurrences.c.turn)
    return sql.stream(db, Occurrence, query)


def add_to_tallies(db: Connection, changes: Sequence[Tally]) -> None:
    sql.put(db, tallies, changes, adding=True)
    lessened = {row.issue_id for row in changes if row.turns <= 0}
    sql.delete_where(db, tallies.c.issue_id, lessened, tallies.c.turns <= 0)


def remove_tallies(db: Connection, issue_ids: Iterable[str]) -> None:
    sql.delete_where(db, tallies.c.issue_id, issue_ids)


def sums(db: Connection, issue_ids: Iterable[str]) -> list[Tally]:
    """For each issue and release, the sums over its dated hours, and over its other ones."""
    by = tallies.c["issue_id", "version", "dated"]
    summed = (total(column) for column in tallies.c if not column.primary_key)
    return sql.fetch_where(db, Tally, select(*by, *summed).group_by(*by), tallies.c.issue_id, issue_ids)


def seen_since(db: Connection, issue_ids: Iterable[str], first_hour: int) -> dict[str, dict[int, int]]:
    """Each issue's turns in each hour from that one on."""
    return _by_hour(db, tallies.c.issue_id, issue_ids, tallies.c.turns, first_hour)


def turns_since(db: Connection, agents: set[str], first_hour: int) -> dict[str, tuple[int, dict[int, int]]]:
    """Each agent's dated turns in all, and in each hour from that one on."""
    hours = _by_hour(db, traffic.c.agent, agents, traffic.c.turns, first_hour, _ALL_TURNS)
    query = (
        select(traffic.c.agent, total(traffic.c.turns))
        .where(_ALL_TURNS, _dated(traffic))
        .group_by(traffic.c.agent)
    )
    found = sql.tuples_where(db, query, traffic.c.agent, agents)
    return {agent: (count, hours.get(agent, {})) for agent, count in found}


def days_seen(db: Connection, issue_ids: Iterable[str]) -> dict[str, int]:
    query = select(tallies.c.issue_id, func.count(distinct(tallies.c.hour // 24)).label("days"))
    query = query.where(_dated(tallies)).group_by(tallies.c.issue_id)
    return dict(sql.tuples_where(db, query, tallies.c.issue_id, issue_ids))


def seen_by_hour(db: Connection, issue_id: str) -> Sequence[tuple[int, int]]:
    query = select(tallies.c.hour, total(tallies.c.turns)).where(
        tallies.c.issue_id == issue_id, _dated(tallies)
    )
    return db.execute(query.group_by(tallies.c.hour).order_by(tallies.c.hour)).all()


def seen_by_period(
    db: Connection, issue_ids: Iterable[str], first_hour: int, hours: int
) -> Sequence[tuple[str, str, int | None, int]]:
    """For each issue and release, in periods of `hours` that count from 0. Undated turns have no period."""
    period = case((tallies.c.dated, (tallies.c.hour - first_hour) // hours)).label("period")
    query = select(tallies.c.issue_id, tallies.c.version, period, total(tallies.c.turns))
    query = query.group_by(tallies.c.issue_id, tallies.c.version, literal_column("period"))
    return sql.tuples_where(db, query, tallies.c.issue_id, issue_ids)


def earliest_hour(db: Connection) -> int | None:
    hour: int | None = db.scalar(select(func.min(tallies.c.hour)).where(tallies.c.dated))
    return hour


def turns_by_release(db: Connection, agents: Iterable[str]) -> dict[tuple[str, str], int]:
    query = select(traffic.c.agent, traffic.c.version, total(traffic.c.turns)).where(_ALL_TURNS)
    found = sql.tuples_where(db, query.group_by(traffic.c.agent, traffic.c.version), traffic.c.agent, agents)
    return {(agent, version): count for agent, version, count in found}


def turns_by_agent(db: Connection) -> dict[str, int]:
    query = select(traffic.c.agent, total(traffic.c.turns)).where(_ALL_TURNS).group_by(traffic.c.agent)
    return dict(db.execute(query.order_by(traffic.c.agent)).all())


def after(db: Connection, agent: str, issue_ids: Sequence[str], time: float) -> tuple[int, int]:
    """The agent's turns later than `time`, and how many of them had one of the issues."""
    hour = int(time // 3600)

    def in_that_hour(table: Table) -> tuple[Any, ...]:
        return table.c.dated, table.c.hour == hour, table.c.time > time

    def in_later_hours(table: Table) -> tuple[Any, ...]:
        return _dated(table), table.c.hour > hour

    counts = (
        select(func.count()).where(turns.c.agent == agent, *in_that_hour(turns)),
        select(total(traffic.c.turns)).where(_ALL_TURNS, traffic.c.agent == agent, *in_later_hours(traffic)),
        select(func.count(distinct(occurrences.c.turn))).where(
            occurrences.c.issue_id.in_(issue_ids), *in_that_hour(occurrences)
        ),
        select(total(tallies.c.turns)).where(tallies.c.issue_id.in_(issue_ids), *in_later_hours(tallies)),
    )
    turns_then, turns_later, seen_then, seen_later = (db.execute(each).scalar_one() for each in counts)
    return turns_then + turns_later, seen_then + seen_later


def releases_of(db: Connection, agents: Iterable[str]) -> dict[str, dict[str, float]]:
    """For each agent, when each of its releases was first seen, in that order."""
    query = select(releases).order_by(releases.c.first_seen, releases.c.number)
    found: dict[str, dict[str, float]] = {agent: {} for agent in agents}
    for row in sql.fetch_where(db, ReleaseRow, query, releases.c.agent, found):
        found[row.agent][row.version] = row.first_seen
    return found


def note_releases(db: Connection, times: Mapping[tuple[str, str], float]) -> set[str]:
    """Keeps the earliest time of each agent's release, and returns the agents whose releases changed."""
    query = select(releases).where(releases.c.agent.in_({agent for agent, _ in times}))
    found = sql.fetch_where(db, ReleaseRow, query, releases.c.version, {version for _, version in times})
    stored = {(row.agent, row.version): row.first_seen for row in found}
    changed = [
        ReleaseRow(agent=agent, version=version, first_seen=time)
        for (agent, version), time in times.items()
        if time < stored.get((agent, version), float("inf"))
    ]
    sql.update(db, releases, [row for row in changed if (row.agent, row.version) in stored], ["first_seen"])
    sql.append(db, releases, [row for row in changed if (row.agent, row.version) not in stored])
    return {row.agent for row in changed}


def forget_before(db: Connection, dated: bool, hour: int) -> tuple[set[str], list[int]]:
    """Forgets the earlier slots. Returns the issues that lost turns, and the records that lost theirs."""

    def earlier(table: Table) -> tuple[Any, ...]:
        return table.c.dated == dated, table.c.hour < hour

    for table in turns, occurrences, traffic, feedback, traces:
        db.execute(table.delete().where(*earlier(table)))
    lessened = set(db.scalars(tallies.delete().where(*earlier(tallies)).returning(tallies.c.issue_id)))
    unranking = records.update().where(*earlier(records), records.c.turn.is_not(None))
    unranking = unranking.values(rank=None, turn=None)
    return lessened, list(db.scalars(unranking.returning(records.c.digest)))


def _dated(table: Table) -> Any:
    """In words for which SQLite does not take the index of slots, and read every issue's or agent's rows."""
    return table.c.dated.is_not(False)


def _by_hour(
    db: Connection, key: Any, keys: Iterable[str], counted: Any, first_hour: int, *where: Any
) -> dict[str, dict[int, int]]:
    hour = key.table.c.hour
    query = (
        select(key, hour, total(counted))
        .where(_dated(key.table), hour >= first_hour, *where)
        .group_by(key, hour)
    )
    found: dict[str, dict[int, int]] = {}
    for name, at, count in sql.tuples_where(db, query, key, keys):
        found.setdefault(name, {})[at] = count
    return found
