"""Queries about lessons and their trials."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, case, func, or_, select

from afterwit.contracts.lessons import LessonFilter, Status
from afterwit.store import sql
from afterwit.store.rows import EvidenceRow, LessonRow, StateValue, SuccessesRow, TraceRow
from afterwit.store.tables import evidence, issues, lessons, state, successes, tallies, traces

_WITH_ISSUES = lessons.outerjoin(issues, issues.c.issue_id == lessons.c.lesson_id)
# Asked for equal ids, SQLite takes the key and reads each issue's whole row, not `issues_for_lessons`.
_BY_INDEX = lessons.outerjoin(issues, issues.c.issue_id.between(lessons.c.lesson_id, lessons.c.lesson_id))
_WORST_FIRST = issues.c.harm.desc().nulls_last(), issues.c.seen.desc().nulls_last(), lessons.c.lesson_id
_UNDECIDED = lessons.c.decision.is_(None)
_READY = lessons.c.fit & func.coalesce(issues.c.borne_out, True)
_STATUS = func.coalesce(lessons.c.decision, case((_READY, "ready"), else_="candidate"))
_SHELVES = {
    "queue": _UNDECIDED & (lessons.c.scope == "agent") & _READY,
    "active": lessons.c.decision == "active",
    "people": _UNDECIDED & lessons.c.scope.in_(("tool", "platform")),
    "candidates": _UNDECIDED & (lessons.c.scope == "agent") & ~_READY,
    "closed": lessons.c.decision.in_(("rejected", "retired")),
}
# The lesson of a merged issue gives way to that of the other, unless a person has decided on it.
_LISTED = or_(issues.c.merged_into.is_(None), ~_UNDECIDED, lessons.c.reviewed)
_ACTIVE = select(lessons).select_from(_WITH_ISSUES).where(_SHELVES["active"]).order_by(*_WORST_FIRST)
_ACTIVE_OF_AGENT = _ACTIVE.where(lessons.c.agent == bindparam("agent"))
_FIT_AND_UNDECIDED = (
    select(issues.c.turn_agent, *lessons.c["lesson_id", "subject", "text", "basis"])
    .select_from(_WITH_ISSUES)
    .where(_UNDECIDED, lessons.c.scope == "agent", lessons.c.fit)
)
_CHANGES = select(state.c.value).where(state.c.name == "lesson_changes")


def by_id(db: Connection, lesson_ids: Iterable[str]) -> dict[str, LessonRow]:
    found = sql.fetch_where(db, LessonRow, sql.selecting(lessons), lessons.c.lesson_id, lesson_ids)
    return {row.lesson_id: row for row in found}


def active(db: Connection, agent: str | None = None) -> list[LessonRow]:
    """The most harmful failure comes first."""
    return sql.fetch(db, LessonRow, _ACTIVE if agent is None else _ACTIVE_OF_AGENT, agent=agent)


def tried(db: Connection) -> list[LessonRow]:
    """Those that were ever approved."""
    decided = lessons.c.decision.in_(("active", "rejected", "retired"))
    return sql.fetch(db, LessonRow, select(lessons).where(decided, lessons.c.text_version.is_not(None)))


def fit_and_undecided(db: Connection, turn_agents: Iterable[str]) -> list[tuple[str, LessonRow]]:
    """Those whose failures occur in these agents' turns, each after its agent. A row has only its wording."""
    found = sql.tuples_where(db, _FIT_AND_UNDECIDED, issues.c.turn_agent, turn_agents)
    return [
        (agent, LessonRow(lesson_id=key, agent=agent, subject=subject, text=text, basis=basis))
        for agent, key, subject, text, basis in found
    ]


def ranked_ids(
    db: Connection,
    agent: str | None,
    shelf: str | None,
    status: str | None,
    only: LessonFilter | None,
    limit: int | None = None,
    offset: int = 0,
    also: str | None = None,
) -> list[str]:
    """The most harmful failure comes first. The lesson `also` is in its place, whatever its shelf."""
    query = _listed(db, agent, only, lessons.c.lesson_id)
    if shelf:
        query = query.where(_SHELVES[shelf] | (lessons.c.lesson_id == also) if also else _SHELVES[shelf])
    if status:
        query = query.where(status == _STATUS)
    return list(db.scalars(query.order_by(*_WORST_FIRST).limit(limit).offset(offset)))


def count_by_status(
    db: Connection, agent: str | None = None, only: LessonFilter | None = None
) -> Sequence[tuple[Status, str, int]]:
    """Numbers of lessons, each after a status and a scope, which several may share."""
    query = _listed(db, agent, only, _STATUS, lessons.c.scope, func.count())
    return db.execute(query.group_by(*lessons.c["decision", "scope", "fit"], issues.c.borne_out)).all()


def agents(db: Connection) -> list[str]:
    return sorted(db.scalars(select(lessons.c.agent).distinct()))


def add(db: Connection, new: Sequence[LessonRow]) -> None:
    sql.insert(db, lessons, new)


def revise(db: Connection, changed: Sequence[LessonRow]) -> None:
    """Saves them under a new revision, by which a stale decision is known."""
    for lesson in changed:
        lesson.revision += 1
    sql.put(db, lessons, changed)
    if changed:
        sql.put(db, state, [StateValue("lesson_changes", 1)], adding=True)


def count_changes(db: Connection) -> object:
    """Differs after any call of `revise`, as every decision makes."""
    return db.scalar(_CHANGES)


def save(db: Connection, changed: Sequence[LessonRow], *columns: str) -> None:
    """For what is no new revision, such as more evidence for the same text."""
    sql.update(db, lessons, changed, columns)


def successes_of(db: Connection, keys: set[tuple[str, str]]) -> list[SuccessesRow]:
    """Each key is an agent and a tool."""
    query = select(successes).where(sql.among(db, successes.c.agent, list({agent for agent, _ in keys})))
    found = sql.fetch_where(db, SuccessesRow, query, successes.c.tool, {tool for _, tool in keys})
    return [row for row in found if (row.agent, row.tool) in keys]


def successes_of_agents(db: Connection, agents: Iterable[str]) -> list[SuccessesRow]:
    return sql.fetch_where(db, SuccessesRow, sql.selecting(successes), successes.c.agent, agents)


def put_successes(db: Connection, changed: Sequence[SuccessesRow]) -> None:
    sql.put(db, successes, changed)


def evidence_of(db: Connection, lesson_ids: Iterable[str]) -> list[EvidenceRow]:
    return sql.fetch_where(db, EvidenceRow, sql.selecting(evidence), evidence.c.lesson_id, lesson_ids)


def evidence_on_text(db: Connection, agent: str, text_version: str) -> list[EvidenceRow]:
    """From any of the agent's lessons that ever had this text."""
    query = select(evidence).join(lessons, lessons.c.lesson_id == evidence.c.lesson_id)
    own = lessons.c.agent == agent, evidence.c.text_version == text_version
    return sql.fetch(db, EvidenceRow, query.where(*own))


def add_to_evidence(db: Connection, changes: Sequence[EvidenceRow]) -> None:
    sql.put(db, evidence, changes, adding=True)


def trace_counts(db: Connection, digests: Iterable[int]) -> dict[int, str]:
    return dict(sql.tuples_where(db, sql.selecting(*traces.c["trace", "counts"]), traces.c.trace, digests))


def put_trace_counts(db: Connection, changed: Sequence[TraceRow]) -> None:
    sql.put(db, traces, changed)


def _listed(db: Connection, agent: str | None, only: LessonFilter | None, *columns: Any) -> Any:
    query = (
        select(*columns)
        .select_from(_BY_INDEX if db.dialect.name == "sqlite" else _WITH_ISSUES)
        .where(_LISTED)
    )
    if only and (only.since or only.until):
        in_period = tallies.c.hour >= only.hours.start, tallies.c.hour < only.hours.stop
        seen = lessons.c.lesson_id.in_(select(tallies.c.issue_id).where(*in_period))
        query = query.where(seen | issues.c.issue_id.is_(None))
    if only and only.search.strip():
        words = lessons.c.agent + " " + lessons.c.subject + " " + lessons.c.text
        # SQLite's `lower` knows only ASCII, so other letters are also looked for as they were typed.
        as_typed = words.contains(only.search.strip(), autoescape=True)
        query = query.where(sql.has_words(db, func.lower(words), lessons.c.lesson_id, only.search) | as_typed)
    return query if agent is None else query.where(lessons.c.agent == agent)
