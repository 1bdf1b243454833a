"""Queries about what is counted of issues: their occurrences, and the tallies of those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Table, bindparam, case, distinct, func, literal_column, select

from afterwit.store import sql
from afterwit.store.rows import Counts, Occurrence, Tally
from afterwit.store.sql import total
from afterwit.store.tables import issues, occurrences, tallies

_OTHERS = occurrences.alias()
_BY_RELEASE = tallies.c["issue_id", "version", "dated"]
_SUMS = select(*_BY_RELEASE, *(total(each) for each in tallies.c if not each.primary_key)).group_by(
    *_BY_RELEASE
)


def add_occurrences(db: Connection, new: Sequence[Occurrence]) -> None:
    sql.insert(db, occurrences, new)


def occurrences_in(db: Connection, turn_numbers: Iterable[int]) -> list[Occurrence]:
    return sql.fetch_where(db, Occurrence, sql.selecting(occurrences), occurrences.c.turn, turn_numbers)


def remove_occurrences(db: Connection, turn_numbers: Iterable[int]) -> None:
    sql.delete_where(db, occurrences.c.turn, turn_numbers)


def latest_occurrences(
    db: Connection, issue_ids: list[str], limit: int
) -> Iterator[tuple[str, list[Occurrence]]]:
    """Of each issue that has any. The one learned last comes first."""
    if not issue_ids:
        return
    found = sql.stream(db, Occurrence, _latest(db.dialect.name), limit=limit, among=sql.as_one(db, issue_ids))
    for issue_id, group in groupby(found, attrgetter("issue_id")):
        yield issue_id, list(group)


@cache
def _latest(dialect: str) -> Any:
    own = select(_OTHERS.c.turn).where(_OTHERS.c.issue_id == issues.c.issue_id, _OTHERS.c.turn > 0)
    too_old = own.order_by(_OTHERS.c.turn.desc()).offset(bindparam("limit")).limit(1).scalar_subquery()
    bounds = select(issues.c.issue_id, func.coalesce(too_old, 0).label("turn"))
    each = sql.narrowed(dialect, bounds, issues.c.issue_id).cte().prefix_with("MATERIALIZED")
    query = select(occurrences).where(
        occurrences.c.issue_id == each.c.issue_id, occurrences.c.turn > each.c.turn
    )
    return query.order_by(each.c.issue_id, occurrences.c.turn.desc())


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
    return sql.fetch_where(db, Tally, _SUMS, tallies.c.issue_id, issue_ids)


def of_issues(
    db: Connection, issue_ids: Iterable[str], first_hour: int = 0, hours: int = 1
) -> defaultdict[str, list[Counts]]:
    return by_period(db, tallies.c.issue_id, issue_ids, first_hour, hours)


def by_period(
    db: Connection, key: Any, keys: Iterable[str], first_hour: int, hours: int, *where: Any
) -> defaultdict[str, list[Counts]]:
    """Sums the `Counts` of `key`'s table by release and by period of `hours`, each under its earliest hour.

    What lies before `first_hour` is one period. Undated turns stay in their hours.
    """
    table, hour = key.table, key.table.c.hour
    period = case((~table.c.dated, hour), (hour >= first_hour, (hour - first_hour) // hours), else_=-1)
    summed = [name for name in Counts.__struct_fields__ if not table.c[name].primary_key]
    by = key, table.c.version, table.c.dated
    query = select(period.label("period"), *by, func.min(hour), *(total(table.c[name]) for name in summed))
    query = query.where(*where).group_by(*by, literal_column("period"))
    found = defaultdict(list)
    for _, name, version, dated, first, *sums in sql.tuples_where(db, query, key, keys):
        found[name].append(
            Counts(version=version, dated=dated, hour=first, **dict(zip(summed, sums, strict=True)))
        )
    return found


def hours_since(
    db: Connection, issue_ids: Iterable[str], column: str, first_hour: int
) -> dict[str, dict[int, int]]:
    """For each issue, a column's sum in each dated hour from that one on."""
    by = tallies.c["issue_id", "hour"]
    query = select(*by, total(tallies.c[column])).where(is_dated(tallies), tallies.c.hour >= first_hour)
    found: dict[str, dict[int, int]] = {}
    for issue_id, hour, count in sql.tuples_where(db, query.group_by(*by), tallies.c.issue_id, issue_ids):
        found.setdefault(issue_id, {})[hour] = count
    return found


def commonest_tool(db: Connection, issue_ids: Sequence[str], limit: int) -> str | None:
    """In the latest turns that have one of the issues."""
    own = select(occurrences.c.tool).where(occurrences.c.issue_id.in_(issue_ids))
    tool = own.order_by(occurrences.c.turn.desc()).limit(limit).subquery().c.tool
    query = select(tool).where(tool.is_not(None)).group_by(tool).order_by(func.count().desc(), tool)
    commonest: str | None = db.scalar(query.limit(1))
    return commonest


def days_seen(db: Connection, issue_ids: Iterable[str]) -> dict[str, int]:
    query = select(tallies.c.issue_id, func.count(distinct(tallies.c.hour // 24)).label("days"))
    query = query.where(is_dated(tallies)).group_by(tallies.c.issue_id)
    return dict(sql.tuples_where(db, query, tallies.c.issue_id, issue_ids))


def earliest_hour(db: Connection) -> int | None:
    hour: int | None = db.scalar(select(func.min(tallies.c.hour)).where(tallies.c.dated))
    return hour


def is_dated(table: Table) -> Any:
    """In words for which SQLite does not take the index of slots, and read every issue's or agent's rows."""
    return table.c.dated.is_not(False)
