"""One source partition of the bridge.

A root span ends its trace in `run`, and the trace's other spans may be in any source partition. So root spans
are held back until every partition has passed their time. The checkpoint's position says how far all else
has been passed on, and its offset how far the root spans have.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from afterwit.contracts.dead_letter import DeadLetter
from afterwit.contracts.events import SPAN
from afterwit.errors import Unreadable
from afterwit.kafka import Outgoing, Reader
from afterwit.runtime.ledger import Claim, shielded
from afterwit.runtime.metrics import Metrics
from afterwit.runtime.publishing import RECORD_OVERHEAD, dead_letter, encode_dead_letter
from afterwit.runtime.source_progress import SourceProgress
from afterwit.runtime.topics import count_dead_letters
from afterwit.runtime.workers import Workers
from afterwit.settings.consumer import BridgeSettings
from afterwit.text.redaction import Redactor
from afterwit.turns.assembly.spans import read_links
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.events import read_envelope
from afterwit.turns.records import Record

ROOT_DELAY: Final = 2.0
"""Spans that reach the source up to this many seconds after their root are still passed on before it."""
_MOST_HELD_BYTES: Final = 32 << 20
_ROOT: Final = b'"root"'


class _Roots(NamedTuple):
    """The root spans of one source record."""

    offset: int
    time: float
    events: list[Outgoing]


@dataclass
class BridgeWorker:
    settings: BridgeSettings
    redactor: Redactor
    metrics: Metrics
    rekey: Callable[[bytes], list[Outgoing]]
    progress: SourceProgress
    workers: Workers
    claim: Claim
    _unread: deque[Record] = field(default_factory=deque)
    _fetched_to: int = 0
    _is_live: bool = False
    _held: deque[_Roots] = field(default_factory=deque)
    _held_bytes: int = 0

    async def work(self) -> None:
        self._fetched_to = self.claim.checkpoint.offset
        offsets = {self.claim.partition: self._fetched_to}
        async with self.claim.ledger.cluster.reader(self.settings.source, offsets, shared=True) as reader:
            while not self.workers.stopping.is_set():
                if not self._is_full():
                    await self._read(reader)
                elif not self._may_release():
                    await asyncio.sleep(self.workers.pause)
                await shielded(self._pass_on())

    def _is_full(self) -> bool:
        return self._held_bytes * self.workers.count >= _MOST_HELD_BYTES

    async def _read(self, reader: Reader) -> None:
        size, due = sum(map(_size_of, self._unread)), time.monotonic() + self.settings.commit_interval
        while time.monotonic() < due and size < self.claim.ledger.budget.commit_bytes:
            busy = self._unread or self._held
            (batch,) = await reader.poll(max(0.01, due - time.monotonic()) if busy else self.workers.pause)
            self.workers.report(batch, self._fetched_to)
            self._fetched_to, self._is_live = batch.position, batch.caught_up
            self._unread += batch.records
            size += sum(map(_size_of, batch.records))

    def _may_release(self) -> bool:
        # The partition that is furthest behind cannot wait for itself.
        is_last = self._is_full() and self.progress.time >= self.claim.checkpoint.time
        return bool(self._held) and (is_last or self._held[0].time + ROOT_DELAY <= self.progress.time)

    async def _pass_on(self) -> None:
        before, now = self.claim.checkpoint, time.time()
        room, read_until = self.claim.ledger.budget.commit_bytes, before.time
        events: list[Outgoing] = []
        letters: list[DeadLetter] = []
        while room > 0 and self._may_release():
            roots = self._held.popleft().events
            events += roots
            room -= _weight_of(roots)
            self._held_bytes -= _weight_of(roots)
        while room > 0 and self._unread and not self._is_full():
            record = self._unread.popleft()
            room -= _size_of(record)
            others, rejected = self._sort(record, now)
            if record.offset >= before.position:
                events += others
                letters += rejected
                read_until = min(now, record.timestamp / 1000)
        if self._held:
            self.progress.wanted.set()
        self.metrics.held_seconds.labels(self.claim.partition).set(
            max(0.0, now - max(self._held[0].time, self.progress.time)) if self._held else 0
        )
        done = self._unread[0].offset if self._unread else self._fetched_to
        first, position = self._held[0].offset if self._held else done, max(done, before.position)
        checkpoint = Checkpoint(
            position, first, first, {first: None} if first < position else {}, time=read_until
        )
        if events or checkpoint != before:
            letter_topic = self.settings.dead_letter_topic(self.settings.source)
            records = [(self.settings.topic, events), (letter_topic, list(map(encode_dead_letter, letters)))]
            await self.claim.commit(records, checkpoint)
            self.metrics.bridged_events.inc(len(events))
            count_dead_letters(self.metrics, letters)

    def _sort(self, record: Record, now: float) -> tuple[list[Outgoing], list[DeadLetter]]:
        """Holds the record's root spans, and returns the rest."""
        try:
            events = self.rekey(record.value or b"")
        except Unreadable as problem:
            return [], [
                dead_letter(self.settings.source, self.claim.partition, record, problem, self.redactor)
            ]
        others: list[Outgoing] = []
        roots: list[Outgoing] = []
        for event in events:
            (roots if _is_root(event[1]) else others).append(event)
        if roots:
            # At the partition's end this process knows the time better than a producer's clock does.
            seen_at = now if self._is_live else min(now, record.timestamp / 1000)
            self._held.append(_Roots(record.offset, seen_at, roots))
            self._held_bytes += _weight_of(roots)
        return others, []


def _is_root(event: bytes) -> bool:
    try:
        return _ROOT in event and read_envelope(event)[0].operation == SPAN and read_links(event).root
    except Unreadable:
        return False


def _size_of(record: Record) -> int:
    return len(record.value or b"") + RECORD_OVERHEAD


def _weight_of(events: list[Outgoing]) -> int:
    return sum(len(value) + RECORD_OVERHEAD for _, value in events)
