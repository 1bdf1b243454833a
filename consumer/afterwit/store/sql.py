"""The few kinds of statement that the queries are made of, alike on both databases."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, Literal, TypeVar

import msgspec
from sqlalchemy import (
    ARRAY,
    JSON,
    ColumnElement,
    Connection,
    Result,
    Table,
    Text,
    and_,
    bindparam,
    column,
    func,
    select,
)
from sqlalchemy.dialects import sqlite

from afterwit.store.rows import ChangeRow, FeedbackRow, NoticeRow, ReleaseRow, Row

R = TypeVar("R", bound=Row)

_HEX = re.compile("[0-9a-f]+")
_Write = Literal["insert", "replace", "add", "update", "delete"]


def fetch(db: Connection, row: type[R], query: Any, **values: object) -> list[R]:
    result = db.execute(query, values)
    return list(_typed(row, result, result.all()))


def stream(db: Connection, row: type[R], query: Any, **values: object) -> Iterator[R]:
    """As `fetch`, for more rows than memory should hold."""
    result = db.execute(query, values, execution_options={"yield_per": 1000})
    return _typed(row, result, result)


@lru_cache(maxsize=256)
def selecting(*columns: Any) -> Any:
    """`select`, but the same object each time. Building a statement takes longer than running most do."""
    return select(*columns)


def fetch_where(db: Connection, row: type[R], query: Any, key: Any, values: Iterable[Any]) -> list[R]:
    """The rows of `query` whose `key` has one of the values."""
    result = _where(db, query, key, values)
    return list(_typed(row, result, result.all())) if result else []


def tuples_where(db: Connection, query: Any, key: Any, values: Iterable[Any]) -> Sequence[Any]:
    return result.all() if (result := _where(db, query, key, values)) else []


def present(db: Connection, key: Any, values: Iterable[Any], *conditions: Any) -> set[Any]:
    """Those of the values that some row has as its `key`."""
    query = select(key).where(*conditions) if conditions else selecting(key)
    return {value for (value,) in tuples_where(db, query, key, values)}


def among(db: Connection, key: ColumnElement[Any], values: list[Any]) -> ColumnElement[bool]:
    """IN with one parameter: one for each value is slow, and both databases limit their number."""
    return _among(db.dialect.name, key, None, as_one(db, values))


def has_words(db: Connection, text: Any, key: Any, search: str) -> ColumnElement[bool]:
    """Each word is in `text`, which is in lower case, or starts the id in `key`."""
    place = func.instr if db.dialect.name == "sqlite" else func.strpos
    return and_(
        *(
            (place(text, word) > 0) | (place(key, word) == 1)
            if _HEX.fullmatch(word)
            else place(text, word) > 0
            for word in search.casefold().split()
        )
    )


def count(db: Connection, query: Any) -> int:
    return int(db.scalar(query.with_only_columns(func.count(), maintain_column_froms=True)))


@lru_cache(maxsize=256)
def total(column: ColumnElement[Any], name: str | None = None) -> ColumnElement[Any]:
    """PostgreSQL's own sum of integers is a decimal."""
    return func.coalesce(func.sum(column), 0).cast(column.type).label(name or column.key)


def set_where(db: Connection, key: Any, values: Iterable[Any], /, **columns: object) -> None:
    _where(db, _setting(key.table, **columns), key, values)


def delete_where(db: Connection, key: Any, values: Iterable[Any], *conditions: Any) -> None:
    _where(db, _deleting(key.table, *conditions), key, values)


def insert(db: Connection, table: Table, rows: Sequence[Row]) -> None:
    _write(db, "insert", table, rows, table.c.keys())


def update(db: Connection, table: Table, rows: Sequence[Row], columns: Iterable[str]) -> None:
    _write(db, "update", table, rows, [*table.primary_key.columns.keys(), *columns])


def delete(db: Connection, table: Table, rows: Sequence[Row]) -> None:
    _write(db, "delete", table, rows, table.primary_key.columns.keys())


def put(db: Connection, table: Table, rows: Sequence[Row], adding: bool = False) -> None:
    """Inserts rows. One whose key is taken replaces the stored values or, with `adding`, is added to them."""
    _write(db, "add" if adding else "replace", table, rows, table.c.keys())


def next_number(db: Connection, table: Table) -> int:
    """Writers take turns, so no sequence is needed, and a copied store carries on where it was."""
    return int(db.scalar(_last_number(table)) or 0) + 1


def append(
    db: Connection, table: Table, rows: Sequence[ChangeRow | FeedbackRow | NoticeRow | ReleaseRow]
) -> None:
    if rows:
        for number, row in enumerate(rows, next_number(db, table)):
            row.number = number
        insert(db, table, rows)


def _where(db: Connection, statement: Any, key: Any, values: Iterable[Any]) -> Result[Any] | None:
    """None, at no cost, if there are no values."""
    if values := list(values):
        return db.execute(narrowed(db.dialect.name, statement, key), {"among": as_one(db, values)})
    return None


@lru_cache(maxsize=256)
def narrowed(dialect: str, statement: Any, key: Any) -> Any:
    """To the rows whose `key` is in the parameter `among`, which takes what `as_one` gives."""
    return statement.where(_among(dialect, key, "among", None))


def _among(dialect: str, key: ColumnElement[Any], name: str | None, value: Any) -> ColumnElement[bool]:
    if dialect == "sqlite":
        return key.in_(select(column("value")).select_from(func.json_each(bindparam(name, value, Text))))
    return key == func.any(bindparam(name, value, ARRAY(key.type)))


def as_one(db: Connection, values: list[Any]) -> Any:
    return _json(values) if db.dialect.name == "sqlite" else values


@lru_cache(maxsize=64, typed=True)
def _setting(table: Table, /, **columns: object) -> Any:
    return table.update().values(columns)


@lru_cache(maxsize=64)
def _deleting(table: Table, *conditions: Any) -> Any:
    return table.delete().where(*conditions)


@cache
def _last_number(table: Table) -> Any:
    return select(func.max(table.c.number))


def _typed(row: type[R], result: Result[Any], tuples: Iterable[Any]) -> Iterator[R]:
    # A row finds an interned name at once, and compares any other with each of its fields.
    names = [sys.intern(str(name)) for name in result.keys()]  # noqa: SIM118
    return (row(**dict(zip(names, values, strict=True))) for values in tuples)


def _write(db: Connection, kind: _Write, table: Table, rows: Sequence[Row], names: list[str]) -> None:
    """No two rows have the same key.

    Binding them one by one would take longer than storing them does. So SQLite's driver is given them as
    they are, and PostgreSQL as one JSON text.
    """
    if rows and db.dialect.name == "sqlite":
        statement, values_of = _for_sqlite(kind, table, tuple(names))
        db.exec_driver_sql(statement, list(map(values_of, rows)))
    elif rows:
        is_whole = len(names) == len(table.c)
        given = rows if is_whole else [{name: getattr(row, name) for name in names} for row in rows]
        db.execute(_for_postgresql(kind, table, tuple(names)), {"given": _json(given)})


@lru_cache(maxsize=256)
def _for_sqlite(kind: _Write, table: Table, names: tuple[str, ...]) -> tuple[str, Callable[[Row], Any]]:
    given: dict[str, Any] = {name: bindparam(f"given_{name}") for name in names}
    statement = _statement(kind, table, given, sqlite.insert(table).values(given).inline())
    compiled = statement.compile(dialect=sqlite.dialect())
    return str(compiled), attrgetter(*(name.removeprefix("given_") for name in compiled.positiontup))


@lru_cache(maxsize=256)
def _for_postgresql(kind: _Write, table: Table, names: tuple[str, ...]) -> Any:
    from sqlalchemy.dialects import postgresql

    records = func.json_to_recordset(bindparam("given", type_=Text).cast(JSON))
    given = records.table_valued(*(column(name, table.c[name].type) for name in names))
    given = given.render_derived(with_types=True)
    return _statement(kind, table, dict(given.c.items()), postgresql.insert(table).from_select(names, given))


def _statement(kind: _Write, table: Table, given: dict[str, Any], inserting: Any) -> Any:
    keys = table.primary_key.columns.keys()
    others = [name for name in given if name not in keys]
    if kind == "insert":
        return inserting
    if kind in ("replace", "add"):
        new = inserting.excluded
        values = {name: table.c[name] + new[name] if kind == "add" else new[name] for name in others}
        return inserting.on_conflict_do_update(index_elements=keys, set_=values)
    changing = table.delete() if kind == "delete" else table.update().values({n: given[n] for n in others})
    return changing.where(*(table.c[key] == given[key] for key in keys))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
