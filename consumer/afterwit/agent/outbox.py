"""A bounded buffer between the agent and a sink, emptied by a thread of its own."""

import atexit
import itertools
import logging
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, Protocol

from afterwit.errors import Retry

KeyedEvent = tuple[str, bytes]

THREAD_NAME: Final = "afterwit-tracer"

_BATCH: Final = 2000
_BATCH_BYTES: Final = 2_000_000
_LINGER: Final = 0.02
_FIRST_PAUSE: Final = 0.1
_LONGEST_PAUSE: Final = 5.0

log = logging.getLogger(__name__)


class Sink(Protocol):
    def write(self, records: list[KeyedEvent]) -> int:
        """Returns how many it refused. `Retry` asks for the same records again; other errors drop them."""

    def close(self) -> None:
        """Called by the thread that wrote."""

    def forget(self) -> None:
        """Called in a forked child, which must leave its parent's connections alone."""


class Outbox:
    def __init__(self, sink: Sink, max_events: int, max_bytes: int, exit_timeout: float) -> None:
        self._sink = sink
        self._max_events = max_events
        self._max_bytes = max_bytes
        self._exit_timeout = exit_timeout
        self._closed = self._is_stalled = False
        self._reset()
        _open_outboxes.add(self)
        _replace_on_sigterm(signal.SIG_DFL, _flush_and_die)
        self._start()  # Now, since Python starts no thread once it is exiting.

    @property
    def pending(self) -> int:
        return len(self._records)

    def put(self, key: str, values: list[bytes]) -> bool:
        """Takes all of them, or returns False if there is no room. Never waits."""
        size = sum(map(len, values))
        with self._lock:
            waiting = len(self._records)
            if (
                waiting + len(values) > self._max_events
                or self._bytes + size > self._max_bytes
                or self._closed
            ):
                return False
            if not self._accepted:
                self._before_first_record()
            self._records += [(key, value) for value in values]
            self._bytes += size
            self._accepted += len(values)
            if not waiting:
                self._changed.notify_all()
        return True

    def count_drop(self) -> None:
        with self._lock:
            self.dropped += 1

    def flush(self, timeout: float) -> bool:
        with self._lock:
            goal, refused = self._accepted, self._refused
            self._hurry.set()
            timeout = min(timeout, threading.TIMEOUT_MAX)
            settled = self._changed.wait_for(lambda: self._accepted - len(self._records) >= goal, timeout)
            return settled and self._refused == refused

    def flush_in_a_worker(self) -> None:
        """A daemon of multiprocessing, such as a pool's worker, may be killed as soon as its task returns.

        After one wait in vain it waits no more until the sink has taken something.
        """
        process = sys.modules.get("multiprocessing.process")
        if process and process.current_process().daemon and not self._is_stalled:
            self._is_stalled = not self.flush(self._exit_timeout) and bool(self._records)
            if self._is_stalled:
                log.warning("%d trace events wait, and are lost if this worker is ended", self.pending)

    def close(self, timeout: float | None = None) -> bool:
        timeout = min(self._exit_timeout if timeout is None else timeout, threading.TIMEOUT_MAX)
        deadline = time.monotonic() + timeout
        flushed = self.flush(timeout)
        with self._lock:
            if self._closed:
                return flushed
            self._closed = True
            self._settle(len(self._records), refused=len(self._records))
            self._hurry.set()
        _open_outboxes.discard(self)
        if not _open_outboxes:
            _replace_on_sigterm(_flush_and_die, signal.SIG_DFL)
        if self._thread:
            self._thread.join(max(0.0, deadline - time.monotonic()))
        if self.dropped:
            log.warning("The tracer closed, having dropped %d events", self.dropped)
        return flushed

    def after_fork(self) -> None:
        """What was buffered is the parent's to send."""
        self._sink.forget()
        self._reset()

    def _reset(self) -> None:
        self.dropped = 0
        self._is_stalled = False
        self._records: deque[KeyedEvent] = deque()
        self._bytes = self._accepted = self._refused = 0
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._hurry = threading.Event()
        self._thread: threading.Thread | None = None

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._deliver, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def _before_first_record(self) -> None:
        if self._thread is None:  # A forked child.
            self._start()
            _replace_on_sigterm(signal.SIG_DFL, _flush_and_die)
        # Children of multiprocessing leave without running `atexit`.
        if (util := sys.modules.get("multiprocessing.util")) and util.process.parent_process():
            util.Finalize(None, self.close, exitpriority=0)

    def _deliver(self) -> None:
        pause, reported_drops = 0.0, False
        while batch := self._next_batch(pause):
            try:
                refused = self._sink.write(batch)
            except Retry as error:
                if not pause:
                    log.warning("Trace events are not getting through, and wait in the buffer: %s", error)
                pause = min(_LONGEST_PAUSE, max(_FIRST_PAUSE, pause * 2))
            except Exception as error:
                log.error("%d trace events were refused, and are dropped: %s", len(batch), error)
                self._settle(len(batch), refused=len(batch))
            else:
                if pause:
                    log.info("Trace events are getting through again")
                pause = 0.0
                self._settle(len(batch), refused)
            if self.dropped and not reported_drops:
                reported_drops = True
                log.warning("The tracer is dropping events; `Tracer.dropped` counts them")
        self._sink.close()

    def _next_batch(self, pause: float) -> list[KeyedEvent]:
        """Empty once closed. Records stay in the buffer, and count against it, until they are settled."""
        with self._lock:
            self._changed.wait_for(lambda: self._records or self._closed)
        if pause or (len(self._records) < _BATCH and self._bytes < _BATCH_BYTES):
            self._hurry.wait(pause or _LINGER)
        with self._lock:
            self._hurry.clear()
            batch = list(itertools.islice(self._records, _BATCH))
        sizes = itertools.accumulate(len(value) for _, value in batch)
        return batch[: 1 + sum(size < _BATCH_BYTES for size in sizes)]

    def _settle(self, count: int, refused: int) -> None:
        with self._lock:
            count = min(count, len(self._records))  # `close` may have given up on them.
            for _ in range(count):
                self._bytes -= len(self._records.popleft()[1])
            self.dropped += min(refused, count)
            self._refused += min(refused, count)
            self._is_stalled = False
            self._changed.notify_all()


_open_outboxes: set[Outbox] = set()


def _drain_all(drain: Callable[[Outbox, float], bool]) -> None:
    """The outboxes drain side by side, so their deadlines do not add up."""
    began = time.monotonic()
    for outbox in list(_open_outboxes):
        drain(outbox, max(0.0, began + outbox._exit_timeout - time.monotonic()))


def _flush_and_die(*_: object) -> None:
    """SIGTERM's default action, which skips `atexit`, after a flush. A second SIGTERM does not wait."""
    # A program's own handler may call the one that it replaced, and then means to end in its own way.
    if _replace_on_sigterm(_flush_and_die, signal.SIG_DFL):
        _drain_all(Outbox.flush)
        signal.raise_signal(signal.SIGTERM)


def _replace_on_sigterm(present: object, handler: Any) -> bool:
    """Never replaces another handler than `present`. Only the main thread can."""
    with suppress(ValueError):
        if signal.getsignal(signal.SIGTERM) is present:
            signal.signal(signal.SIGTERM, handler)
            return True
    return False


def _after_fork() -> None:
    _replace_on_sigterm(_flush_and_die, signal.SIG_DFL)
    for outbox in _open_outboxes:
        outbox.after_fork()


atexit.register(_drain_all, Outbox.close)
os.register_at_fork(after_in_child=_after_fork)
