"""The store's tables: their keys and indexes. Their columns are the fields of the classes in `rows`.

The newest migration adds whatever a store lacks of these. Once that is released, a change needs a new one.
"""

from types import NoneType
from typing import Any, get_args

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    event,
)

from afterwit.store import rows

metadata = MetaData()

# SQLite stores a table by its key only if the key's type is spelled INTEGER.
_TYPES: dict[Any, Any] = {bool: Boolean, int: BigInteger().with_variant(Integer, "sqlite"), float: Double}


def _table(name: str, row: type[rows.Row], *key: str, **types: Any) -> Table:
    """`types` overrules a column's type: a key in no order is a BigInteger, lest each row split a page."""
    types |= {"hour": Integer}
    columns = []
    for field in msgspec.structs.fields(row):
        kinds = get_args(field.type) or (field.type,)
        kind = types.get(field.name) or _TYPES.get(kinds[0], Text)
        columns.append(Column(field.name, kind, nullable=NoneType in kinds, autoincrement=False))
    table = Table(
        name, metadata, *columns, PrimaryKeyConstraint(*key), sqlite_with_rowid=not key[1:], info={"row": row}
    )
    if issubclass(row, rows.InSlot):
        Index(f"{name}_by_slot", *table.c["dated", "hour"])
    if issubclass(row, rows.Expiring):
        Index(f"{name}_by_age", table.c.learned)
    return table


def _partial(name: str, where: Any, *columns: Any) -> None:
    index = Index(name, *columns, sqlite_where=where)

    @event.listens_for(index, "before_create")
    def for_postgresql(*_: object, **__: object) -> None:
        """Not sooner, since naming the option loads that dialect."""
        index.dialect_options["postgresql"]["where"] = where


def _only_on(dialect: str, name: str, *columns: Any) -> None:
    """SQLite needs what lists filter and sort by, so that it skips the texts. PostgreSQL needs the order."""
    Index(name, *columns).ddl_if(dialect=dialect)


state = _table("state", rows.StateValue, "name")
offsets = _table("offsets", rows.Offset, "topic", "partition", partition=Integer)

turns = _table("turns", rows.TurnRow, "number")
Index("turns_by_digest", turns.c.digest, unique=True)
Index("turns_by_trace", turns.c.trace)
_partial("turns_awaiting", turns.c.awaiting, turns.c.number)
_partial("turns_by_user", turns.c.user.is_not(None), turns.c.user)
_partial("turns_by_session", turns.c.session.is_not(None), *turns.c["session", "listed_at"])
Index("turns_for_lists", *turns.c["listed_at", "number", "agent", "version", "passed"])

records = _table("records", rows.RecordRow, "digest", digest=BigInteger)
Index("records_by_turn", records.c.turn)
_partial("records_by_rank", records.c.rank.is_not(None), records.c.rank)
_partial("records_wanted", records.c.wanted.is_not(None), *records.c["wanted", "kept", "turn"])

transcripts = _table("transcripts", rows.TranscriptRow, "digest", digest=BigInteger)
passages = _table("passages", rows.PassageRow, "digest", digest=BigInteger)
tombstones = _table("tombstones", rows.Tombstone, "digest", "kind")

words = _table("words", rows.WordsRow, "turn")


@event.listens_for(words, "after_create")
def _index_words(_: Table, db: Connection, **__: object) -> None:
    if db.dialect.name == "sqlite":
        db.exec_driver_sql(
            "CREATE VIRTUAL TABLE words_index USING fts5(words, content=words, content_rowid=turn, "
            "tokenize='porter ascii', detail=none, columnsize=0)"
        )
    else:
        # Stored, since for a common word the planner reads the table, and would parse each row again.
        db.exec_driver_sql(
            "ALTER TABLE words ADD stems tsvector GENERATED ALWAYS AS (strip(to_tsvector('english', words))) "
            "STORED; CREATE INDEX words_index ON words USING gin (stems)"
        )


feedback = _table("feedback", rows.FeedbackRow, "digest", digest=BigInteger)
Index("feedback_by_trace", feedback.c.trace)
Index("feedback_by_number", feedback.c.number)

traffic = _table("traffic", rows.Traffic, "subset", "agent", "version", "dated", "hour")
releases = _table("releases", rows.ReleaseRow, "agent", "version")

issues = _table("issues", rows.IssueRow, "issue_id")
Index("issues_by_kind", *issues.c["turn_agent", "kind"])
Index("issues_by_state", *issues.c["state", "first_seen"])
_partial("issues_merged", issues.c.merged_into.is_not(None), issues.c.merged_into)
_WORST_FIRST = issues.c.closed, issues.c.harm.desc(), issues.c.seen.desc(), issues.c.issue_id
_only_on("postgresql", "issues_in_order", *_WORST_FIRST)
_only_on(
    "sqlite",
    "issues_for_lists",
    issues.c.merged_into,
    *_WORST_FIRST,
    *issues.c["state", "agent", "scope", "words", "releases"],
    *issues.c["reported", "cost", "tokens", "first_seen", "last_seen"],
)
_only_on("sqlite", "issues_for_lessons", *issues.c["issue_id", "borne_out", "merged_into", "harm", "seen"])

aliases = _table("aliases", rows.Alias, "alias")
Index("aliases_by_issue", aliases.c.issue_id)

occurrences = _table("occurrences", rows.Occurrence, "turn", "issue_id")
Index("occurrences_by_issue", *occurrences.c["issue_id", "turn"])

tallies = _table("tallies", rows.Tally, "issue_id", "version", "dated", "hour")

examples = _table("examples", rows.ExampleRow, "issue_id", "digest")
Index("examples_by_digest", examples.c.digest)

lessons = _table("lessons", rows.LessonRow, "lesson_id")
_only_on("postgresql", "lessons_by_decision", lessons.c.decision)
_only_on(
    "sqlite", "lessons_for_shelves", *lessons.c["decision", "scope", "fit", "lesson_id", "agent", "reviewed"]
)

successes = _table("successes", rows.SuccessesRow, "agent", "tool")

history = _table("history", rows.ChangeRow, "number")
Index("history_by_item", history.c.item_id)

evidence = _table("evidence", rows.EvidenceRow, "lesson_id", "text_version", "shown", "measure")
traces = _table("traces", rows.TraceRow, "trace", trace=BigInteger)

outbox = _table("outbox", rows.NoticeRow, "notice_id")
Index("outbox_by_number", outbox.c.number)

sign_outs = _table("sign_outs", rows.SignOut, "digest", digest=BigInteger)
