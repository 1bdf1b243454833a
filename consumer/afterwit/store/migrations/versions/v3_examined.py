"""Version 3: what examined each turn, one history, and lessons without copies of their issues' columns.

`_conform` gives a store the tables, columns and indexes of `store.tables`, so a new one needs no line here
unless it must be filled. Before a version 4 changes those, copy what this adds into this file.
"""

import json
import time
from typing import Any, get_args

import msgspec
from alembic import op
from sqlalchemy import Column, Connection, func, inspect, literal, select, text

from afterwit.contracts.reflection import FailureMode
from afterwit.mining.feedback import UNEXPLAINED
from afterwit.mining.signatures.recipe import signature_of
from afterwit.store import sql
from afterwit.store.rows import ChangeRow, IssueRow, TurnRow
from afterwit.store.tables import feedback, history, issues, metadata, traces, turns
from afterwit.store.traffic import TrafficChanges
from afterwit.text.plain import plain_line

revision = "3"
down_revision = "2"

_AT_ONCE = 5000

_BEFORE = (
    "ALTER TABLE turns RENAME COLUMN word TO late_feedback",
    "ALTER TABLE tallies RENAME COLUMN seen TO turns",
    "ALTER TABLE issues RENAME COLUMN first_recipe TO claims_earlier",
    "UPDATE turns SET trace = 0, agent = '', outline = '', failed = false WHERE outline IS NULL",
    "ALTER TABLE issues ADD COLUMN baseline TEXT",
    """UPDATE issues
    SET baseline = '{"turns_before":' || turns_before || ',"seen_before":' || seen_before || '}'""",
    "DROP INDEX IF EXISTS lessons_for_lists",
    "DROP INDEX IF EXISTS lessons_in_order",
    *(f"DROP INDEX {name}_by_slot" for name in ("records", "feedback", "traces")),
    "DROP INDEX records_by_turn",
    # It is counted again from the turns.
    "DROP TABLE traffic",
)
_AFTER = (
    """INSERT INTO history (number, about, item_id, at, who, action, detail, undo)
    SELECT number, 'issue', issue_id, at, who, action, detail, undo FROM issue_history""",
    """INSERT INTO history (number, about, item_id, at, who, action, detail, undo, text)
    SELECT number + (SELECT coalesce(max(number), 0) FROM issue_history), 'lesson', lesson_id, at, who,
        action, reason, undo, text FROM lesson_history""",
    "DROP TABLE issue_history",
    "DROP TABLE lesson_history",
    "UPDATE tallies SET mined = turns, with_feedback = reported",
    "UPDATE turns SET listed_at = coalesce(time, hour * 3600.0) WHERE outline != ''",
    """UPDATE records SET kept = true, rank = NULL
    WHERE turn IN (SELECT number FROM turns WHERE passed IS NOT NULL)""",
)


class _Outline(msgspec.Struct):
    """What version 2 kept of a turn only in its JSON."""

    outcome: str
    agent_version: str | None = None
    failures: int = 0
    loops: list[Any] = []
    verdict: str | None = None
    feedback: Any = None


def upgrade() -> None:
    db = op.get_bind()
    for statement in _BEFORE:
        db.exec_driver_sql(statement)
    _conform(db)
    for statement in _AFTER:
        db.exec_driver_sql(statement)
    # Version 2 did not keep when it learned a turn, so their window begins now.
    for table in turns, feedback, traces:
        db.execute(table.update().values(learned=time.time()))
    _count_traffic(db)
    _name_kinds(db)
    _carry_resolutions_over(db)


def _conform(db: Connection) -> None:
    stored = inspect(db)
    for name, table in metadata.tables.items():
        if not stored.has_table(name):
            table.create(db)
            continue
        columns = {column["name"] for column in stored.get_columns(name)}
        for field in msgspec.structs.fields(table.info["row"]):
            if field.name not in columns:
                new = table.c[field.name]
                default = None if new.nullable else literal(field.default)
                op.add_column(name, Column(new.name, new.type, nullable=new.nullable, server_default=default))
        for surplus in columns - set(table.c.keys()):
            op.drop_column(name, surplus)
        for index in table.indexes:
            index.create(db, checkfirst=True)


def _count_traffic(db: Connection) -> None:
    traffic, last = TrafficChanges(), 0
    query = select(turns).where(turns.c.outline != "").order_by(turns.c.number).limit(_AT_ONCE)
    while some := sql.fetch(db, TurnRow, query.where(turns.c.number > last)):
        for turn in some:
            outline = msgspec.json.decode(turn.outline, type=_Outline)
            turn.version = plain_line((outline.agent_version or "")[:200])
            turn.troubled = bool(outline.failures or outline.loops) or outline.outcome in (
                "error",
                "incomplete",
            )
            turn.verdict, turn.saw_feedback = outline.verdict, outline.feedback is not None
            traffic.add(turn)
        sql.update(db, turns, some, ("version", "troubled", "verdict", "saw_feedback"))
        last = some[-1].number
    traffic.save(db)


def _name_kinds(db: Connection) -> None:
    """Version 2 kept no kind. A cause is known by its signature, which was its failure mode and tool."""
    decided = set(db.scalars(text("SELECT lesson_id FROM lessons WHERE decision IS NOT NULL OR reviewed")))
    found = sql.fetch(db, IssueRow, select(issues))
    for issue in found:
        tools = "", issue.tool or ""
        modes = {signature_of(mode, tool): mode for mode in get_args(FailureMode) for tool in tools}
        if issue.signature in modes:
            issue.kind, issue.failure_mode = "cause", modes[issue.signature]
            issue.examiner = "feedback" if issue.reported == issue.seen > 0 else "audit"
            issue.claims_earlier = bool(issue.revision) or issue.issue_id in decided
        elif issue.signature == UNEXPLAINED:
            issue.kind = issue.examiner = "feedback"
        elif issue.tool is None or issue.category == "loop":
            issue.kind = "loop" if issue.category == "loop" else "signal"
    sql.update(db, issues, found, ("kind", "examiner", "failure_mode", "claims_earlier"))


def _carry_resolutions_over(db: Connection) -> None:
    """Also those that an undo would bring back. Version 2 took every turn for examined."""

    def baseline(old: dict[str, Any]) -> str | None:
        turns, seen = old.pop("turns_before", None), old.pop("seen_before", None)
        counts = {"turns": turns, "seen": seen, "examined": turns, "found": seen, "size": turns}
        return json.dumps(counts | {"examiner": "mining", "rate": seen / turns}) if turns else None

    changes = sql.fetch(
        db, ChangeRow, select(history).where(history.c.about == "issue").order_by(history.c.number)
    )
    for change in changes:
        if change.undo and "turns_before" in (undo := json.loads(change.undo)):
            undo["baseline"] = baseline(undo)
            change.undo = json.dumps(undo)
    sql.update(db, history, changes, ["undo"])
    resolved_at = {change.item_id: change.at for change in changes if change.action == "resolved"}
    resolved = sql.fetch_where(db, IssueRow, select(issues), issues.c.issue_id, resolved_at)
    for issue in resolved:
        issue.baseline = baseline(json.loads(issue.baseline or "{}"))
        # Of the turns with no time, it knew only in which hour each was learned, and whether any came after.
        earlier = [turns.c.hour < resolved_at[issue.issue_id] // 3600] if issue.recurred else []
        issue.resolved_after = db.scalar(select(func.max(turns.c.number)).where(~turns.c.dated, *earlier))
    sql.update(db, issues, resolved, ("baseline", "resolved_after"))
