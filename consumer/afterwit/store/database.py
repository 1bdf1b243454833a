"""The store that `learn`, `serve` and the other commands share: opening it, and its transactions."""

import logging
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

from sqlalchemy import Connection, Engine, func, inspect, select
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.schema import CreateSchema
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from afterwit.errors import Retry, Stop
from afterwit.store import migrations, search, state
from afterwit.store.location import BUSY_SECONDS, MOST_LOG_BYTES, Location

T = TypeVar("T")
Transaction = Connection
"""What `reading` and `writing` give, and every query takes."""

# How long a service waits for its database when it starts.
START_SECONDS = 15
_READERS_SECONDS = 5

# A failure to connect has no code, so only its words tell one that waiting will not cure.
_REFUSED = re.compile(r"authentication|password|does not exist|pg_hba|permission denied|invalid |certificate")
# The writers' lock, which a frozen process loses after a while.
_TAKE_TURN = (
    f"SET LOCAL lock_timeout = '{BUSY_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout = '120s';"
    f"SELECT pg_advisory_xact_lock({migrations.APPLICATION_ID}, hashtext(current_schema()))"
)

log = logging.getLogger(__name__)


class StoreError(Stop):
    """The database is damaged, full or read-only, or refuses this user."""


class StoreUnavailable(StoreError, Retry):
    """The database cannot be reached, or stays locked. That may pass."""


class Store:
    """Any thread or process may use it. Writers take turns, and readers never wait for them.

    `path` is a SQLite file, or one of libpq's forms; `name` is the same without any password.
    """

    def __init__(
        self, path: Path | str, *, create: bool = True, now: Callable[[], float] = time.time
    ) -> None:
        location = Location(path)
        self.path, self.name, self.now = path, str(location), now
        self._file = location.file and location.file.absolute()
        self._is_file = location.file is not None
        self._opened: os.stat_result | None = None
        self._write_lock = threading.Lock()
        self._log_left = 0
        self._enter_schema = ""
        absent = NoStore(f"there is no store at {self.name}: check --db, or run `afterwit learn` first")
        with ExitStack() as opened, self._named_errors():
            if location.file and not location.file.exists():
                if not create:
                    raise absent
                location.file.parent.mkdir(parents=True, exist_ok=True)
            self._engine: Engine = location.engine()
            opened.callback(self.close)
            with self._transaction(writing=False) as db:
                apart = migrations.schema_apart(db)
            if apart:
                self._keep_apart(apart, create)
            with self._transaction(writing=False) as db:
                version = migrations.version_of(db, self.name)
            if not (version or create or self._is_file):
                raise absent
            if version < migrations.LATEST:
                with self._transaction(writing=True) as db:
                    migrations.upgrade(db, self.name)
            if self._is_file:
                # This statement does not wait for a lock as others do.
                patiently(self._use_write_ahead_log, BUSY_SECONDS)
            self._opened = self._file.stat() if self._file else None
            opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._write_lock:
            self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view."""
        with self._transaction(writing=False) as db:
            migrations.refuse_newer(db, self.name)
            yield db

    @contextmanager
    def glancing(self) -> Iterator[Connection]:
        """For one query that is asked very often: a transaction around it would take most of the time."""
        if self._enter_schema:
            with self._transaction(writing=False) as db:
                yield db
            return
        with self._named_errors(), self._engine.connect() as db:
            yield db if self._is_file else db.execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which an exception undoes."""
        with self._write_lock:
            with self._transaction(writing=True) as db:
                migrations.refuse_newer(db, self.name)
                yield db
            if self._file:
                # The transaction stands, and the next one will meet whatever is wrong.
                with suppress(StoreError):
                    self._bound_log(Path(f"{self._file.resolve()}-wal"))

    def overwrite_deleted(self) -> bool:
        """Leaves nothing that was deleted in a SQLite file or its log. On PostgreSQL it cannot."""
        if not self._is_file:
            return False
        with self.writing() as db:
            search.rebuild_index(db)
        with self._write_lock, self._named_errors(), self._engine.connect() as db:
            # The copy that it makes is as large as the store.
            db.exec_driver_sql("PRAGMA temp_store = FILE")
            db.exec_driver_sql("VACUUM")
            db.exec_driver_sql("PRAGMA temp_store = MEMORY")
            if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise StoreUnavailable(f"another program is in the middle of reading {self.name}")
        return True

    def positions(self, topic: str) -> dict[int, int]:
        """The next offset to learn, for each partition that has been read."""
        with self.reading() as db:
            return state.positions(db, topic)

    def forget_positions(self, topic: str) -> None:
        with self.writing() as db:
            state.forget_positions(db, topic)

    def _keep_apart(self, schema: str, create: bool) -> None:
        if create:
            with self._transaction(writing=True) as db:
                if not inspect(db).has_schema(schema):
                    if not db.scalar(select(func.has_database_privilege(func.current_database(), "CREATE"))):
                        raise Stop(
                            f"{self.name} holds another program's tables, so the store needs a schema of its "
                            f"own: have the owner run CREATE SCHEMA {schema} AUTHORIZATION with this user"
                        )
                    db.execute(CreateSchema(schema))
        # For each transaction, since a pooler would pass a session's setting on to the other program.
        quoted = self._engine.dialect.identifier_preparer.quote_identifier(schema)
        self._enter_schema = f"SET LOCAL search_path = {quoted};"

    def _refuse_deleted(self) -> None:
        """SQLite would go on writing to a file that nobody can open again."""
        if self._file and self._opened:
            with suppress(OSError):
                if os.path.samestat(self._opened, self._file.stat()):
                    return
            raise StoreError(f"the store {self.name} was deleted, moved or replaced while it was open")

    def _bound_log(self, file: Path) -> None:
        """SQLite reuses its log only at a moment when nobody reads it, which a busy page never leaves.

        So the writer waits for the reads that are under way. New ones go on meanwhile.
        """
        with self._named_errors():
            if (size := file.stat().st_size) <= MOST_LOG_BYTES:
                self._log_left = 0
            if size <= MOST_LOG_BYTES + self._log_left:
                return
            with self._engine.connect() as db:
                db.exec_driver_sql(f"PRAGMA busy_timeout = {_READERS_SECONDS * 1000:.0f}")
                try:
                    is_held = db.exec_driver_sql("PRAGMA wal_checkpoint(RESTART)").scalar()
                finally:
                    db.exec_driver_sql(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
        # A read that never ends must not hold up every write.
        self._log_left = size if is_held else 0
        if is_held:
            log.warning("%s has grown to %d MB, since a program keeps a read open", file, size // 10**6)

    def _use_write_ahead_log(self) -> None:
        with self._named_errors(), self._engine.connect() as db:
            db.exec_driver_sql("PRAGMA journal_mode = WAL").all()

    @contextmanager
    def _transaction(self, writing: bool) -> Iterator[Connection]:
        self._refuse_deleted()
        with self._named_errors(), self._engine.begin() as db:
            if self._is_file:
                db.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            else:
                begin = _TAKE_TURN if writing else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
                db.exec_driver_sql(self._enter_schema + begin)
            yield db

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            kind = StoreUnavailable if _may_pass(error) else StoreError
            raise kind(f"cannot use the store {self.name}: {str(cause).partition(chr(10))[0]}") from None


class NoStore(Stop):
    """Nothing has been learned into this database yet."""


def patiently(work: Callable[[], T], seconds: float) -> T:
    """Does `work` again while the store is unavailable, for at most `seconds`."""

    def say_so(attempt: RetryCallState) -> None:
        if attempt.attempt_number == 2 and attempt.outcome:
            log.warning("%s; trying again", attempt.outcome.exception())

    return Retrying(
        retry=retry_if_exception_type(StoreUnavailable),
        stop=stop_after_delay(seconds),
        wait=wait_exponential(0.05, max=2),
        before_sleep=say_so,
        reraise=True,
    )(work)


def _may_pass(error: Exception) -> bool:
    if not isinstance(error, DBAPIError):
        return isinstance(error, PoolTimeout)
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    if code := getattr(error.orig, "sqlstate", None):
        # 25006 is a primary that has become a replica.
        return error.connection_invalidated or code == "25006" or isinstance(error, OperationalError)
    return isinstance(error, OperationalError) and not _REFUSED.search(str(error.orig))
