"""Keeps the spans that `view --listen` has accepted on disk, until their turns are in the store.

They are not redacted, since a secret may be known as one only from a span that is yet to come. So they stay
out of the store, and with that out of its log, replicas and backups. They lie in a private folder, in a
SQLite file for each process, and are overwritten as soon as their turn is learned.
"""

import fcntl
import math
import os
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Final

from afterwit.errors import Retry, Stop
from afterwit.store.database import Store
from afterwit.store.location import Location
from afterwit.store.state import StoreState

_FILE: Final = "spans-v1.db"
_MOST_BYTES: Final = 2 << 30
_MOST_ENDED: Final = 100_000
_SET_UP: Final = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA secure_delete = ON;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA max_page_count = {_MOST_BYTES // 4096};
BEGIN;
CREATE TABLE IF NOT EXISTS waiting (number INTEGER PRIMARY KEY, trace_id, time, record, outline);
CREATE INDEX IF NOT EXISTS waiting_by_trace ON waiting (trace_id);
CREATE TABLE IF NOT EXISTS ended (time, outline);
COMMIT;
"""


class Spool:
    """Each record has a number. Once it is learned only its outline stays, by which a repeat is known."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, records: Iterable[tuple[int, str, bytes, bytes | None]]) -> None:
        """Takes each one's number, trace, value and outline. They are on disk when it returns."""
        try:
            with self._db:
                self._db.executemany(f"INSERT INTO waiting VALUES (?, ?, {time.time()}, ?, ?)", records)
        except sqlite3.Error as error:
            raise Retry(f"cannot keep the spans on disk: {error}") from None

    def settle(self, ends: Iterable[tuple[str, int]]) -> bool:
        """Erases each of these traces' records below that number.

        False if another process is reading the log, which then keeps them until the next call.
        """
        theirs = "FROM waiting WHERE trace_id = ? AND number < ?"
        with self._db as db:
            for end in ends:
                db.execute(
                    f"INSERT INTO ended SELECT ?, outline {theirs} AND outline NOTNULL", (time.time(), *end)
                )
                db.execute(f"DELETE {theirs}", end)
            db.execute("DELETE FROM ended WHERE rowid <= (SELECT max(rowid) FROM ended) - ?", (_MOST_ENDED,))
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def outlines(self) -> list[bytes]:
        return [outline for (outline,) in self._db.execute("SELECT outline FROM ended ORDER BY rowid")]

    def waiting(self) -> Iterator[tuple[int, str, bytes]]:
        """Their numbers begin after as many as there are `outlines`."""
        return self._db.execute("SELECT number, trace_id, record FROM waiting ORDER BY number")

    def silent_since(self, moment: float) -> set[str]:
        query = "SELECT trace_id FROM waiting GROUP BY trace_id HAVING max(time) < ?"
        return {trace_id for (trace_id,) in self._db.execute(query, (moment,))}


def spool_folder(store: Store) -> Path | None:
    """Where this machine keeps the store's open traces. None if `view --listen` never used the store."""
    with store.reading() as db:
        spool_id = int(StoreState(db)["spool_id"])
    if not spool_id:
        return None
    if file := Location(store.path).file:
        return Path(f"{file.resolve()}-incoming")
    return Path(
        os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", f"afterwit/{spool_id}-incoming"
    )


@contextmanager
def spooling(store: Store, outline_seconds: float) -> Iterator[Spool]:
    """A spool of this process's own, which takes over those of the processes that have ended."""
    with store.writing() as transaction:
        state = StoreState(transaction)
        # A new store with an old one's name has not seen that one's turns.
        outlines_since = time.time() - outline_seconds if state["spool_id"] else math.inf
        state["spool_id"] = state["spool_id"] or 1 + secrets.randbits(48)
    folder = spool_folder(store)
    assert folder
    with ExitStack() as stack:
        with _named_errors(folder, OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(_named_errors(folder, sqlite3.Error))
            with _locked(folder, wait=True):
                own = Path(tempfile.mkdtemp(dir=folder))
                stack.enter_context(_locked(own))
                db = stack.enter_context(_connected(own))
                _take_over(db, [each for each in folder.iterdir() if _is_orphan(each)], outlines_since)
        yield Spool(db)


def erase_spooled(store: Store, is_unwanted: Callable[[bytes], bool]) -> int:
    """Erases each trace that has such a record, also under a running `view`. Returns how many."""
    folder, erased = spool_folder(store), 0
    for file in folder.glob(f"*/{_FILE}") if folder else ():
        with _connected(file.parent) as db:
            spool = Spool(db)
            traces = {trace_id for _, trace_id, record in spool.waiting() if is_unwanted(record)}
            if not spool.settle((trace_id, 2**62) for trace_id in traces):
                raise Stop(f"another program is in the middle of reading {file}; try again")
            erased += len(traces)
    return erased


def _take_over(db: sqlite3.Connection, orphans: list[Path], outlines_since: float) -> None:
    with ExitStack() as stack, db:
        others = [stack.enter_context(_connected(orphan)) for orphan in orphans]
        for other in others:
            recent = other.execute("SELECT * FROM ended WHERE time >= ? ORDER BY rowid", (outlines_since,))
            db.executemany("INSERT INTO ended VALUES (?, ?)", recent)
        (first,) = db.execute("SELECT count(*) FROM ended").fetchone()
        rows = (row for other in others for row in other.execute("SELECT * FROM waiting ORDER BY number"))
        numbered = ((number, *row[1:]) for number, row in enumerate(rows, first))
        db.executemany("INSERT INTO waiting VALUES (?, ?, ?, ?, ?)", numbered)
    for orphan in orphans:
        shutil.rmtree(orphan)


def _is_orphan(folder: Path) -> bool:
    with suppress(BlockingIOError), _locked(folder):
        return (folder / _FILE).exists()
    return False


@contextmanager
def _named_errors(folder: Path, kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise Stop(f"cannot keep open traces in {folder}: {error}") from None


@contextmanager
def _connected(folder: Path) -> Iterator[sqlite3.Connection]:
    (folder / _FILE).touch(mode=0o600)
    with closing(sqlite3.connect(folder / _FILE)) as db:
        db.executescript(_SET_UP)
        yield db


@contextmanager
def _locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """The system frees it when its process dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
