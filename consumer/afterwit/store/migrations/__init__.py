"""Brings a database to the latest version of the schema. Alembic's revisions are the versions' numbers."""

import time
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, func, inspect, select

from afterwit.errors import Stop
from afterwit.store import issues
from afterwit.store.tables import metadata

LATEST = 3
# Before this version, a lesson could quote a user or an error.
_FIRST_SAFE_WORDING = 3
_FIRST_SEARCH = 3
# "awit", in a file's header: keeps a mistyped --db from adding tables to another program's database.
APPLICATION_ID = 0x61776974

# Alembic's table, under a name that no other program's migrations use.
VERSION_TABLE = Table("afterwit_version", MetaData(), Column("version_num", String(32), primary_key=True))
_VERSION = select(VERSION_TABLE)


def schema_apart(db: Connection) -> str | None:
    """The schema that keeps a store on PostgreSQL apart from another program's tables, if it needs one."""
    stored = inspect(db)
    if _is_sqlite(db) or stored.has_table(VERSION_TABLE.name):
        return None
    usual = stored.default_schema_name
    # Not just `afterwit`: for a user of that name it would come first, and hide the other program's tables.
    apart = "afterwit_store" if usual in (None, "public") else f"afterwit_store_{usual}"
    return apart if stored.get_table_names(usual) or stored.has_table(VERSION_TABLE.name, apart) else None


def version_of(db: Connection, name: str) -> int:
    """0 for an empty database. Refuses one that is not a store, or that a later release wrote."""
    stored = inspect(db)
    application = db.exec_driver_sql("PRAGMA application_id").scalar() if _is_sqlite(db) else 0
    if application == APPLICATION_ID or stored.has_table(VERSION_TABLE.name):
        return refuse_newer(db, name)
    schema = None if _is_sqlite(db) else db.scalar(select(func.current_schema()))
    if application or stored.get_table_names(schema):
        raise Stop(f"{name} is another program's database, not a store of lessons")
    return 0


def refuse_newer(db: Connection, name: str) -> int:
    """Each transaction asks, since a later release may migrate the store while this one runs."""
    stored = db.exec_driver_sql("PRAGMA user_version") if _is_sqlite(db) else db.execute(_VERSION)
    if (version := int(stored.scalar_one())) > LATEST:
        raise Stop(
            f"{name} has schema version {version}, and this afterwit knows only up to {LATEST}: "
            "upgrade afterwit"
        )
    return version


def upgrade(db: Connection, name: str) -> None:
    """Runs inside the caller's write transaction, so that a store is upgraded wholly or not at all."""
    if version := version_of(db, name):
        # Importing it takes longer than most commands do.
        from alembic import command, config

        setup = config.Config(attributes={"connection": db})
        setup.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(setup, "head")
        if version < _FIRST_SAFE_WORDING:
            _reword_lessons(db)
        if version < _FIRST_SEARCH:
            _index_turns(db)
    else:
        metadata.create_all(db, checkfirst=False)
        VERSION_TABLE.create(db)
        db.execute(VERSION_TABLE.insert().values(version_num=str(LATEST)))
    if _is_sqlite(db):
        # Where the first release looks.
        db.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
        db.exec_driver_sql(f"PRAGMA user_version = {LATEST}")


def _reword_lessons(db: Connection) -> None:
    """It takes today's rules and tables, so it follows every migration. No reader sees the old texts."""
    from afterwit.learning.lessons.wording.rewording import reword_undecided

    reword_undecided(db, issues.all_ids(db), time.time(), keep_safe=True)


def _index_turns(db: Connection) -> None:
    from afterwit.learning.turns.searching import index_stored_turns

    index_stored_turns(db)


def _is_sqlite(db: Connection) -> bool:
    return db.dialect.name == "sqlite"
