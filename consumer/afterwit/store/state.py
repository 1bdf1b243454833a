"""Queries about the store as a whole: its rules, its clock, its offsets and its size."""

from collections.abc import Mapping

from sqlalchemy import Connection, func, select, text

from afterwit.errors import Retry
from afterwit.settings.lessons import LearningRules
from afterwit.store import sql
from afterwit.store.rows import Offset, StateValue
from afterwit.store.tables import metadata, offsets, state

_ALL = select(state)


class StoreState:
    """The store's named numbers, as they were when this was made. One that was never set is 0."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._values: dict[str, float] = dict(db.execute(_ALL).all())
        self.rules = LearningRules.model_validate(
            {name: value for name, value in self._values.items() if name in LearningRules.model_fields}
        )

    def __getitem__(self, name: str) -> float:
        return self._values.get(name, 0)

    def __setitem__(self, name: str, value: float) -> None:
        if value != self._values.get(name):
            self._values[name] = value
            sql.put(self._db, state, [StateValue(name, float(value))])


def positions(db: Connection, topic: str) -> dict[int, int]:
    return {
        row.partition: row.position for row in db.execute(select(offsets).where(offsets.c.topic == topic))
    }


def advance_positions(
    db: Connection, reached: Mapping[tuple[str, int], int], expected: Mapping[tuple[str, int], int]
) -> None:
    """Raises `Retry` if the store is behind what its learner `expected`, as after a restore from a backup."""
    stored = {(row.topic, row.partition): row.position for row in db.execute(select(offsets))}
    for (topic, number), at in expected.items():
        if (found := stored.get((topic, number), 0)) < at:
            raise Retry(f"the store has gone back from offset {at} to {found} of {topic} partition {number}")
    # Another learner may be further on.
    passed = {
        place for place, at in stored.items() if at > max(expected.get(place, at), reached.get(place, 0))
    }
    sql.put(db, offsets, [Offset(*place, at) for place, at in reached.items() if place not in passed])


def forget_positions(db: Connection, topic: str) -> None:
    sql.delete_where(db, offsets.c.topic, [topic])


def size_in_bytes(db: Connection) -> int:
    if db.dialect.name == "sqlite":
        return int(db.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")))
    return sum(db.execute(select(*map(func.pg_total_relation_size, metadata.tables))).one())
