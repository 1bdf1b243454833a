"""Copies a whole store into an empty one, as from SQLite to PostgreSQL."""

from sqlalchemy import select

from afterwit.errors import Stop
from afterwit.store import search, sql
from afterwit.store.database import Store
from afterwit.store.tables import metadata, state


class NotEmpty(Stop):
    """Copying would mix two stores."""


def copy_store(source: Store, target: Store) -> dict[str, int]:
    """One view of `source`, in one transaction of `target`. Returns the rows of each table."""
    copied = dict.fromkeys(metadata.tables, 0)
    with source.reading() as reading, target.writing() as writing:
        # A `learn` that has only started has set nothing but the state.
        if any(
            writing.execute(select(table).limit(1)).first()
            for table in metadata.tables.values()
            if table is not state
        ):
            raise NotEmpty(f"{target.name} already holds a store, and a copy needs an empty database")
        writing.execute(state.delete())
        for name, table in metadata.tables.items():
            for some in (
                reading.execute(select(table).execution_options(yield_per=2000)).mappings().partitions()
            ):
                fields = ({str(key): _without_nul(row[key]) for key in row} for row in some)
                sql.insert(writing, table, [table.info["row"](**each) for each in fields])
                copied[name] += len(some)
        search.rebuild_index(writing)
    return copied


def _without_nul(value: object) -> object:
    """The first release could store a character that PostgreSQL refuses."""
    return value.replace("\0", "?") if isinstance(value, str) else value
