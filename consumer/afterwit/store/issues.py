"""Queries about issues, their aliases and their examples."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, case, exists, func, or_, select

from afterwit.contracts.issues import IssueQuery
from afterwit.store import sql
from afterwit.store.rows import Alias, ExampleRow, IssueRow, Tally
from afterwit.store.tables import aliases, examples, history, issues, lessons, tallies

_UNMERGED = issues.c.merged_into.is_(None)
_RESOLVED = issues.c.state.in_(("resolved", "regressed"))
_MERGES = select(*issues.c["issue_id", "kind", "signature", "merged_into"]).where(~_UNMERGED)
_LATEST_EXAMPLES = select(examples).order_by(examples.c.number.desc())
_SUMMED = "turns", "reported", "tokens", "cost", "harm"
# Against recent harm. It orders the issues that have none, and keeps a stray turn below a great one.
_EARLIER_HARM = 0.01
# With this many recent turns, an issue comes before any that has stopped.
_FEWEST_RECENT = 3


def by_id(db: Connection, issue_ids: Iterable[str]) -> dict[str, IssueRow]:
    found = sql.fetch_where(db, IssueRow, sql.selecting(issues), issues.c.issue_id, issue_ids)
    return {row.issue_id: row for row in found}


def add(db: Connection, new: Sequence[IssueRow]) -> None:
    sql.insert(db, issues, new)


def save(db: Connection, changed: Sequence[IssueRow], *columns: str) -> None:
    sql.update(db, issues, changed, columns)


def set_scope(db: Connection, issue_id: str, scope: str) -> None:
    sql.set_where(db, issues.c.issue_id, [issue_id], scope=scope)


def matching(
    db: Connection, query: IssueQuery, recent_hour: int, head: Callable[[str], str], paged: bool = True
) -> tuple[list[str], int]:
    """The ids of a page of issues, in order, and how many match. `head` follows an issue's merges."""
    found = select(issues.c.issue_id).where(_UNMERGED)
    for name in "agent", "state", "scope":
        if (value := getattr(query, name)) is not None:
            # Not the bare column, for which SQLite would take an index that lacks the other columns.
            found = found.where(func.coalesce(issues.c[name], "") == value)
    if query.search.strip():
        is_found = sql.has_words(db, issues.c.words, issues.c.issue_id, query.search)
        merged = list(map(head, _ids(db, ~_UNMERGED & is_found)))
        found = found.where(is_found | sql.among(db, issues.c.issue_id, merged) if merged else is_found)
    seen, own = issues.c.seen, issues.c
    if query.leaves_turns_out:
        own = (sums := _sums(query).subquery()).c
        found, seen = found.join(sums, own.issue_id == issues.c.issue_id), own.turns
    # By its share of the turns, since an audited issue's harm is more than that of its tallies.
    harm_a_turn = issues.c.harm / case((issues.c.seen > 0, issues.c.seen), else_=1)
    harm = harm_a_turn * seen if query.leaves_turns_out else issues.c.harm
    orders: dict[str, tuple[Any, ...]] = {
        "total_harm": (issues.c.closed, harm.desc(), seen.desc()),
        "seen": (seen.desc(),),
        "reported": (own.reported.desc(), harm.desc()),
        "cost": (own.cost.desc(), own.tokens.desc()),
        "last_seen": (issues.c.last_seen.desc().nulls_last(),),
        "first_seen": (issues.c.first_seen.desc().nulls_last(),),
    }
    ordered = found
    if query.sort == "harm":
        dated = tallies.c.dated.is_(True) & (tallies.c.hour >= recent_hour)
        recent = _sums(query, "turns").where(dated | tallies.c.dated.is_(False)).subquery()
        ordered = found.outerjoin(recent, recent.c.issue_id == issues.c.issue_id)
        lately = func.coalesce(recent.c.turns, 0)
        weight = harm_a_turn * lately + harm * _EARLIER_HARM
        urgency = case((issues.c.state == "escalating", 0), (lately >= _FEWEST_RECENT, 1), else_=2)
        orders["harm"] = issues.c.closed, urgency, weight.desc(), seen.desc()
    ordered = ordered.order_by(*orders[query.sort], issues.c.issue_id)
    ids = list(db.scalars(ordered.limit(query.limit).offset(query.offset) if paged else ordered))
    if not paged:
        return ids, len(ids)
    is_last = len(ids) < query.limit and (ids or not query.offset)
    return ids, query.offset + len(ids) if is_last else sql.count(db, found)


def sums_within(db: Connection, query: IssueQuery, issue_ids: Iterable[str]) -> dict[str, Tally]:
    """Over the query's period and release."""
    return {
        row.issue_id: row for row in sql.fetch_where(db, Tally, _sums(query), tallies.c.issue_id, issue_ids)
    }


def _sums(query: IssueQuery, *columns: str) -> Any:
    sums = select(tallies.c.issue_id, *(sql.total(tallies.c[name]) for name in columns or _SUMMED))
    if query.since or query.until:
        sums = sums.where(tallies.c.hour >= query.hours.start, tallies.c.hour < query.hours.stop)
    if query.release is not None:
        sums = sums.where(tallies.c.version == query.release)
    return sums.group_by(tallies.c.issue_id)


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


def most_changed(
    db: Connection, agent: str | None, first_hour: int, middle: int, limit: int
) -> list[IssueRow]:
    """Those whose turns differ most between the hours before `middle` and the rest."""
    change = func.sum(case((tallies.c.hour >= middle, tallies.c.turns), else_=-tallies.c.turns))
    query = select(tallies.c.issue_id).where(tallies.c.dated.is_(False) | (tallies.c.hour >= first_hour))
    if agent is not None:
        query = query.where(
            tallies.c.issue_id.in_(select(issues.c.issue_id).where(issues.c.turn_agent == agent))
        )
    query = query.group_by(tallies.c.issue_id).order_by(func.abs(change).desc(), tallies.c.issue_id)
    return [row for row in by_id(db, db.scalars(query.limit(limit))).values() if not row.merged_into]


def merges(db: Connection) -> Sequence[tuple[str, str, str, str]]:
    """Each merged issue, its kind and signature, and the one that it was merged into."""
    return db.execute(_MERGES).all()


def named_by(db: Connection, ids: set[str]) -> dict[str, str]:
    """Those of the ids that are an issue's own or an alias, each with the issue that it names."""
    own = sql.present(db, issues.c.issue_id, ids)
    others = sql.tuples_where(
        db, sql.selecting(aliases.c.alias, aliases.c.issue_id), aliases.c.alias, ids - own
    )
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
    return sql.fetch_where(db, ExampleRow, _LATEST_EXAMPLES, examples.c.issue_id, issue_ids)


def replace_examples(db: Connection, dropped: Sequence[ExampleRow], new: Sequence[ExampleRow]) -> None:
    sql.delete(db, examples, dropped)
    sql.put(db, examples, new)


def _ids(db: Connection, condition: Any) -> Iterable[str]:
    return db.scalars(select(issues.c.issue_id).where(condition))
