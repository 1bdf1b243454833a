"""Queries about issues, their aliases and their examples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, exists, func, or_, select

from afterwit.contracts.issues import IssueQuery
from afterwit.store import sql
from afterwit.store.rows import Alias, ExampleRow, IssueRow
from afterwit.store.tables import aliases, examples, history, issues, lessons

_UNMERGED = issues.c.merged_into.is_(None)
_RESOLVED = issues.c.state.in_(("resolved", "regressed"))
_ORDERS: dict[str, tuple[Any, ...]] = {
    "harm": (issues.c.closed, issues.c.harm.desc(), issues.c.seen.desc()),
    "seen": (issues.c.seen.desc(),),
    "reported": (issues.c.reported.desc(), issues.c.harm.desc()),
    "cost": (issues.c.cost.desc(), issues.c.tokens.desc()),
    "last_seen": (issues.c.last_seen.desc().nulls_last(),),
    "first_seen": (issues.c.first_seen.desc().nulls_last(),),
}


def by_id(db: Connection, issue_ids: Iterable[str]) -> dict[str, IssueRow]:
    found = sql.fetch_where(db, IssueRow, select(issues), issues.c.issue_id, issue_ids)
    return {row.issue_id: row for row in found}


def add(db: Connection, new: Sequence[IssueRow]) -> None:
    sql.insert(db, issues, new)


def save(db: Connection, changed: Sequence[IssueRow], *columns: str) -> None:
    sql.update(db, issues, changed, columns)


def set_scope(db: Connection, issue_id: str, scope: str) -> None:
    sql.set_where(db, issues.c.issue_id, [issue_id], scope=scope)


def matching(db: Connection, query: IssueQuery, paged: bool = True) -> tuple[list[str], int]:
    """The ids of a page of issues, in order, and how many issues match."""
    place = func.instr if db.dialect.name == "sqlite" else func.strpos
    found = select(issues.c.issue_id).where(_UNMERGED)
    for name in "agent", "state", "scope":
        if (value := getattr(query, name)) is not None:
            # Not the bare column, for which SQLite would take an index that lacks the other columns.
            found = found.where(func.coalesce(issues.c[name], "") == value)
    if query.release is not None:
        found = found.where(place(issues.c.releases, f"\n{query.release}\n") > 0)
    for word in query.search.casefold().split():
        found = found.where(or_(place(issues.c.words, word) > 0, issues.c.issue_id == word))
    ordered = found.order_by(*_ORDERS[query.sort], issues.c.issue_id)
    ids = list(db.scalars(ordered.limit(query.limit).offset(query.offset) if paged else ordered))
    if not paged:
        return ids, len(ids)
    is_last = len(ids) < query.limit and (ids or not query.offset)
    return ids, query.offset + len(ids) if is_last else sql.count(db, found)


def count_by_state(db: Connection) -> dict[str, int]:
    """Counts all and takes off the few that are merged, so that an index alone answers."""
    found = Counter(dict(db.execute(select(issues.c.state, func.count()).group_by(issues.c.state)).all()))
    return dict(found - Counter(db.scalars(select(issues.c.state).where(~_UNMERGED))))


def agents(db: Connection) -> list[str]:
    return sorted(db.scalars(select(issues.c.agent).where(_UNMERGED).distinct()))


def all_ids(db: Connection) -> list[str]:
    return list(db.scalars(select(issues.c.issue_id)))


def changing_with_time(db: Connection, new_since: float) -> list[str]:
    """The issues whose state can change with no turn of their own."""
    aged = (issues.c.state == "new") & (issues.c.first_seen < new_since)
    return [each for where in (aged, issues.c.state == "escalating") for each in _ids(db, where)]


def resolved(db: Connection) -> list[IssueRow]:
    """Also those that have regressed."""
    return sql.fetch(db, IssueRow, select(issues).where(_RESOLVED, _UNMERGED))


def fixes_in_doubt(db: Connection, with_new_turns: Iterable[str], reordered: Iterable[str]) -> list[str]:
    """The resolved issues whose state may change when these agents take turns, or their releases move."""
    has_recurred = issues.c.recurred | (issues.c.state == "regressed")
    return [
        key
        for agents, where in ((with_new_turns, has_recurred), (reordered, issues.c.resolved_in.is_not(None)))
        for (key,) in sql.tuples_where(
            db, select(issues.c.issue_id).where(_RESOLVED, where), issues.c.turn_agent, agents
        )
    ]


def of_agent(
    db: Connection, agent: str | None, kinds: list[str] | None, tool: str | None, limit: int
) -> list[IssueRow]:
    """The most seen first. None stands for any."""
    query = select(issues).where(_UNMERGED, *([issues.c.kind.in_(kinds)] if kinds else []))
    for column, value in (issues.c.turn_agent, agent), (issues.c.tool, tool):
        query = query if value is None else query.where(column == value)
    return sql.fetch(db, IssueRow, query.order_by(issues.c.seen.desc(), issues.c.issue_id).limit(limit))


def merges(db: Connection) -> Sequence[tuple[str, str, str]]:
    """Each merged issue, its kind, and the one that it was merged into."""
    return db.execute(select(*issues.c["issue_id", "kind", "merged_into"]).where(~_UNMERGED)).all()


def named_by(db: Connection, ids: set[str]) -> dict[str, str]:
    """Those of the ids that are an issue's own or an alias, each with the issue that it names."""
    own = sql.present(db, issues.c.issue_id, ids)
    others = sql.tuples_where(db, select(aliases.c.alias, aliases.c.issue_id), aliases.c.alias, ids - own)
    return dict(others) | {key: key for key in own}


def add_aliases(db: Connection, new: Sequence[Alias]) -> None:
    sql.insert(db, aliases, new)


def remove_undecided(db: Connection, issue_ids: Iterable[str]) -> list[int]:
    """Removes those on which, and on whose lesson, no person has decided. Returns their examples."""
    touched = or_(lessons.c.decision.is_not(None), lessons.c.reviewed)
    decided = exists().where(lessons.c.lesson_id == issues.c.issue_id, touched)
    removed = sql.present(db, issues.c.issue_id, issue_ids, issues.c.revision == 0, ~decided)
    former_examples = [row.digest for row in examples_of(db, removed)]
    for key in (
        issues.c.issue_id,
        aliases.c.issue_id,
        examples.c.issue_id,
        lessons.c.lesson_id,
        history.c.item_id,
    ):
        sql.delete_where(db, key, removed)
    return former_examples


def examples_of(db: Connection, issue_ids: Iterable[str]) -> list[ExampleRow]:
    """The one learned last comes first."""
    query = select(examples).order_by(examples.c.number.desc())
    return sql.fetch_where(db, ExampleRow, query, examples.c.issue_id, issue_ids)


def replace_examples(db: Connection, dropped: Sequence[ExampleRow], new: Sequence[ExampleRow]) -> None:
    sql.delete(db, examples, dropped)
    sql.put(db, examples, new)


def _ids(db: Connection, condition: Any) -> Iterable[str]:
    return db.scalars(select(issues.c.issue_id).where(condition))
