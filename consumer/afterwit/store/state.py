"""Queries about the store as a whole: its rules, its clock, its offsets and its size."""

from collections.abc import Mapping

from sqlalchemy import Connection, func, select, text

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


def set_positions(db: Connection, reached: Mapping[tuple[str, int], int]) -> None:
    sql.put(db, offsets, [Offset(topic, number, at) for (topic, number), at in reached.items()])


def forget_positions(db: Connection, topic: str) -> None:
    sql.delete_where(db, offsets.c.topic, [topic])


def size_in_bytes(db: Connection) -> int:
    if db.dialect.name == "sqlite":
        return int(db.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")))
    return sum(db.execute(select(*map(func.pg_total_relation_size, metadata.tables))).one())
