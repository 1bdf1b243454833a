"""Queries about each agent's turns: how many there were, what examined them, and in which release."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, case, func, literal_column, select

from afterwit.store import sql, tables
from afterwit.store.counts import by_period, is_dated
from afterwit.store.rows import Counts, OfTurn, ReleaseRow, Traffic, TurnRow
from afterwit.store.sql import total
from afterwit.store.tables import issues, occurrences, traffic, turns

ALL = "all"
NO_VERDICT = "no verdict"
"""The model was asked, but refused, could not tell or gave a reply of no use."""
FAILED_IN_TROUBLE = "failed in trouble"
"""A model or feedback failed them, and mining found trouble, behind which a silent fault may go unseen."""
EXAMINED = "examined"

# A turn whose clock is further ahead than a day is filed as having no time.
_HOURS_AHEAD = 25
# From the hour's end backward, since a busy hour has very many turns.
_LAST_IN_HOUR = (
    select(turns.c.time)
    .where(turns.c.listed_at >= bindparam("start"), turns.c.listed_at < bindparam("start") + 3600)
    .where(turns.c.agent == bindparam("agent"), is_dated(turns))
    .order_by(turns.c.listed_at.desc())
    .limit(1)
)


class TrafficChanges:
    """Sums turns by agent, subset, release and hour."""

    def __init__(self) -> None:
        self._changes: dict[tuple[object, ...], Traffic] = {}
        self._policies: Counter[tuple[str, str, str, bool, int]] = Counter()

    def add(self, turn: TurnRow, sign: int = 1) -> None:
        """A `sign` of -1 takes it off again."""
        for subset in subsets_of(turn):
            self.cell(subset, turn.agent, turn.version, turn.dated, turn.hour).add(turn, sign)
        if turn.policies:
            self._policies[turn.policies, turn.agent, turn.version, turn.dated, turn.hour] += sign

    def cell(self, subset: str, agent: str, version: str, dated: bool, hour: int) -> Traffic:
        if (key := (subset, agent, version, dated, hour)) not in self._changes:
            self._changes[key] = Traffic(subset=subset, agent=agent, version=version, dated=dated, hour=hour)
        return self._changes[key]

    def save(self, db: Connection) -> None:
        # Most turns have the same results, so those are summed before they are taken apart.
        groups = _merged_policies(db) if self._policies else []
        for (policies, agent, version, dated, hour), count in self._policies.items():
            merged = (examined_by(group) for group in groups if was_examined_by(policies, group))
            for subset in (*_policy_subsets(policies), *merged):
                self.cell(subset, agent, version, dated, hour).turns += count
        sql.put(db, traffic, list(self._changes.values()), adding=True)
        lessened = {row.hour for row in self._changes.values() if row.turns <= 0}
        sql.delete_where(
            db, traffic.c.hour, lessened, traffic.c.dated.in_((False, True)), traffic.c.turns <= 0
        )


def subsets_of(turn: TurnRow) -> Iterator[str]:
    """Besides all turns: those that each examiner calls failed, and how verdict and feedback compare."""
    yield ALL
    if turn.troubled:
        yield failed_by("mining")
    if turn.verdict == "failed":
        yield failed_by("audit")
    if turn.passed is False:
        yield failed_by("feedback")
    if turn.verdict == "unclear":
        yield NO_VERDICT
    if turn.troubled and (turn.verdict == "failed" or turn.passed is False):
        yield FAILED_IN_TROUBLE
    if turn.passed is not None and turn.verdict in ("passed", "failed"):
        yield judged_and_reported(turn.verdict == "passed", turn.passed, turn.saw_feedback)


def _policy_subsets(policies: str) -> Iterator[str]:
    """Only their `turns` are counted."""
    for entry in policies.split():
        yield f"policy:{entry}"
        if entry.endswith(f":{EXAMINED}"):
            yield examined_by(entry.partition(":")[0])


def _merged_policies(db: Connection) -> list[str]:
    merged = select(issues.c.examiner).where(issues.c.examiner.like("policy:%,%"))
    return [each.removeprefix("policy:") for each in db.scalars(merged.distinct())]


def count_merged_policies(db: Connection, group: str) -> None:
    """Counts afresh the turns that any of them examined. Their own counts may overlap."""
    db.execute(traffic.delete().where(traffic.c.subset == examined_by(group)))
    place = turns.c["agent", "version", "dated", "hour"]
    query = select(turns.c.policies, *place, func.count()).where(turns.c.policies != "")
    changes = TrafficChanges()
    for policies, *cell, count in db.execute(query.group_by(turns.c.policies, *place)).all():
        if was_examined_by(policies, group):
            changes.cell(examined_by(group), *cell).turns += count
    changes.save(db)


def examined_by(policy: str) -> str:
    """A policy is named by its signature here. Merged ones have commas between theirs."""
    return f"examined by {policy}"


def was_examined_by(policies: str | None, policy: str) -> bool:
    entries = ((policies or "").partition(f"{each}:")[2] for each in policy.split(","))
    return any(entry.partition(" ")[0].endswith(f":{EXAMINED}") for entry in entries)


def of_policy(db: Connection, agent: str, policy: str) -> list[tuple[str, str, int, int]]:
    """How many turns had each version of it and each result, in each hour."""
    by = traffic.c["subset", "hour"]
    own = traffic.c.agent == agent, traffic.c.subset.startswith(f"policy:{policy}:", autoescape=True)
    rows: Sequence[Any] = db.execute(select(*by, total(traffic.c.turns)).where(*own).group_by(*by)).all()
    return [(subset.split(":")[2], subset.split(":")[3], hour, count) for subset, hour, count in rows]


def last_with_an_error(db: Connection, agent: str, policy: str, hour: int, version: str) -> str | None:
    """The outline of such a turn in that hour."""
    in_hour = turns.c.dated.in_((False, True)), turns.c.hour == hour, turns.c.agent == agent
    failed = turns.c.policies.contains(f"{policy}:{version}:error", autoescape=True), turns.c.outline != ""
    outline: str | None = db.scalar(select(turns.c.outline).where(*in_hour, *failed).limit(1))
    return outline


def failed_by(examiner: str) -> str:
    return f"failed by {examiner}"


def judged_and_reported(verdict_passed: bool, feedback_passed: bool, saw_feedback: bool) -> str:
    return f"verdict {verdict_passed:d} feedback {feedback_passed:d} seen {saw_feedback:d}"


def of_agents(
    db: Connection, agents: Iterable[str], subset: str, first_hour: int = 0, hours: int = 1
) -> defaultdict[str, list[Counts]]:
    return by_period(db, traffic.c.agent, agents, first_hour, hours, traffic.c.subset == subset)


def hours_since(
    db: Connection, agents: Iterable[str], column: str, first_hour: int, policy: str | None = None
) -> dict[str, dict[int, int]]:
    """A column's sum in each dated hour from that one on. The hour before it holds all the earlier ones."""
    at = case((traffic.c.hour >= first_hour, traffic.c.hour), else_=first_hour - 1).label("at")
    subset, column = (examined_by(policy), "turns") if policy else (ALL, column)
    query = select(traffic.c.agent, at, total(traffic.c[column])).where(
        traffic.c.subset == subset, is_dated(traffic)
    )
    found: dict[str, dict[int, int]] = {}
    query = query.group_by(traffic.c.agent, literal_column("at"))
    for agent, hour, count in sql.tuples_where(db, query, traffic.c.agent, agents):
        found.setdefault(agent, {})[hour] = count
    return found


def turns_by_agent(db: Connection) -> dict[str, int]:
    query = select(traffic.c.agent, total(traffic.c.turns)).where(traffic.c.subset == ALL)
    return dict(db.execute(query.group_by(traffic.c.agent).order_by(traffic.c.agent)).all())


def last_times(db: Connection, agents: Iterable[str]) -> dict[str, float]:
    """Of each one's newest turn that has a time. Of an erased turn, only the hour is known."""
    hours = select(traffic.c.agent, func.max(traffic.c.hour)).group_by(traffic.c.agent)
    hours = hours.where(traffic.c.subset == ALL, is_dated(traffic), traffic.c.turns > 0)
    return {
        agent: db.scalar(_LAST_IN_HOUR, {"agent": agent, "start": hour * 3600}) or hour * 3600
        for agent, hour in sql.tuples_where(db, hours, traffic.c.agent, agents)
    }


def turns_by_subset(db: Connection, agent: str, subsets: list[str]) -> dict[str, int]:
    query = select(traffic.c.subset, total(traffic.c.turns)).where(traffic.c.agent == agent)
    return dict(sql.tuples_where(db, query.group_by(traffic.c.subset), traffic.c.subset, subsets))


def earlier_in_later_hours(
    db: Connection, agents: list[str], issue_ids: list[str] | None, time: float, last_turn: int
) -> Iterator[tuple[TurnRow, int]]:
    """The turns in the hour of `time` or a later one that still came before it, and how many are alike.

    They ran earlier in that hour, or had been learned by then, as `last_turn` had. `issue_ids` leaves only
    those with one of these issues. Each row has only what is counted.
    """
    table, number = (occurrences, occurrences.c.turn) if issue_ids else (turns, turns.c.number)
    own = occurrences.c.issue_id.in_(issue_ids) if issue_ids else turns.c.agent.in_(agents)
    hour, dated, was_learned = int(time // 3600), table.c.dated, number <= last_turn
    names = ["version", "dated", "hour", "unread", "weight", "passed"]
    names += [] if issue_ids else ["verdict", "troubled", "policies"]
    alike = [table.c[name] for name in names]
    for slots in (
        (dated, table.c.hour == hour, was_learned | (table.c.time <= time)),
        (dated, table.c.hour.between(hour + 1, hour + _HOURS_AHEAD), was_learned),
        (~dated, table.c.hour >= hour, was_learned),
    ):
        query = select(*alike, func.count(number.distinct())).where(own, *slots).group_by(*alike)
        for *values, count in db.execute(query).all():
            yield TurnRow(number=0, digest=0, **dict(zip(names, values, strict=True))), count


def troubled_with(db: Connection, issue_ids: list[str]) -> Iterator[tuple[OfTurn, int]]:
    """The turns that have one of these issues and also show trouble, by what examined them."""
    alike = turns.c["unread", "weight", "passed"]
    having = turns.c.number.in_(select(occurrences.c.turn).where(occurrences.c.issue_id.in_(issue_ids)))
    query = select(*alike, func.count()).where(having, turns.c.troubled).group_by(*alike)
    rows: Sequence[Any] = db.execute(query).all()
    for unread, weight, passed, count in rows:
        yield OfTurn(unread=unread, weight=weight, passed=passed), count


def releases(
    db: Connection, agents: Collection[str], versions: Iterable[str] | None = None
) -> list[ReleaseRow]:
    query = select(tables.releases)
    if versions is not None:
        query = query.where(sql.among(db, tables.releases.c.version, list(versions)))
    return sql.fetch_where(db, ReleaseRow, query, tables.releases.c.agent, agents)


def save_releases(db: Connection, changed: Sequence[ReleaseRow]) -> None:
    """A new one has no number yet."""
    sql.put(db, tables.releases, [row for row in changed if row.number])
    sql.append(db, tables.releases, [row for row in changed if not row.number])
