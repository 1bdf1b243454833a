"""Version 3: what examined each turn, one history, and lessons without copies of their issues' columns.

`_conform` gives a store the tables, columns and indexes of `store.tables`, so a new one needs no line here
unless it must be filled. Before a version 4 changes those, copy what this adds into this file.
"""

from typing import Any, get_args

import msgspec
from alembic import op
from sqlalchemy import Column, Connection, inspect, literal, select, text

from afterwit.contracts.reflection import FailureMode
from afterwit.mining.feedback import UNEXPLAINED
from afterwit.mining.signatures.recipe import signature_of
from afterwit.store import counts, sql
from afterwit.store.rows import IssueRow, TurnRow
from afterwit.store.tables import issues, metadata, turns
from afterwit.text.plain import plain_line

revision = "3"
down_revision = "2"

_AT_ONCE = 5000

_BEFORE = (
    "ALTER TABLE turns RENAME COLUMN word TO late_feedback",
    "ALTER TABLE tallies RENAME COLUMN seen TO turns",
    "ALTER TABLE issues RENAME COLUMN first_recipe TO claims_earlier",
    "UPDATE turns SET trace = 0, agent = '', outline = '', failed = false WHERE outline IS NULL",
    "DROP INDEX IF EXISTS lessons_for_lists",
    "DROP INDEX IF EXISTS lessons_in_order",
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
    "UPDATE tallies SET mined = turns",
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
    _count_traffic(db)
    _name_kinds(db)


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
    traffic, last = counts.TrafficChanges(), 0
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
            issue.claims_earlier = bool(issue.revision) or issue.issue_id in decided
        elif issue.signature == UNEXPLAINED:
            issue.kind = "feedback"
        elif issue.tool is None or issue.category == "loop":
            issue.kind = "loop" if issue.category == "loop" else "signal"
    sql.update(db, issues, found, ("kind", "failure_mode", "claims_earlier"))
