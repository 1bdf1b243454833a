"""Reflects on events as a receiver hands them over, with no broker."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Final

from afterwit.errors import Retry
from afterwit.ingest.otlp.records import Keyed
from afterwit.runtime.stream import Output, Pipeline, Stream
from afterwit.store.spool import Spool
from afterwit.turns.assembly.spans import outline_of
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.records import PlainRecord

_TICK_SECONDS: Final = 0.2
_MOST_WAITING: Final = 2000


class LiveEvents:
    """With a spool, it goes on where the last process stopped. Enter `stream` to use it."""

    def __init__(self, pipeline: Pipeline, spool: Spool | None) -> None:
        self._settings = pipeline.settings
        self._spool = spool
        self._spooled: dict[str, int] = {}
        """For each trace, the position of its first record in the spool."""
        # The outlines are read as if their turns were published: that refills the repeat window.
        outlines = spool.outlines() if spool else []
        self.stream = Stream(pipeline, replace(Checkpoint.at(len(outlines)), read_from=0))
        self._position = 0
        self._feed(outlines)
        for position, trace_id, record in spool.waiting() if spool else ():
            self._spooled.setdefault(trace_id, position)
            self._feed([record])

    @property
    def spooled_traces(self) -> int:
        return len(self._spooled)

    async def deliver(self, events: list[Keyed]) -> None:
        if self.stream.must_wait or self.stream.ready >= _MOST_WAITING:
            raise Retry("too many turns are waiting")
        if self._spool:
            numbered = list(enumerate(events, self._position))
            self._spool.add((at, trace_id, event, outline_of(event)) for at, (trace_id, event) in numbered)
            for position, (trace_id, _) in numbered:
                self._spooled.setdefault(trace_id, position)
        self._feed([event for _, event in events])

    async def outputs(self, stopping: asyncio.Event) -> AsyncIterator[Output]:
        """Each must be stored before the next is asked for, because its records then leave the spool."""
        while not stopping.is_set():
            if self.stream.must_wait:
                await self.stream.progress(_TICK_SECONDS)
            else:
                await asyncio.sleep(_TICK_SECONDS)
                self.stream.feed([], self._position, time.time(), _TICK_SECONDS)
            async for output in self._take():
                yield output

    async def last_outputs(self) -> AsyncIterator[Output]:
        """Ends the traces that are whole, or long overdue. The others stay in the spool."""
        assert self._spool
        overdue = self._spool.silent_since(time.time() - self._settings.longest_wait)
        self.stream.assembler.end_all(lambda buffer: buffer.is_whole or buffer.trace_id in overdue)
        async for _ in self.stream.finishing():
            async for output in self._take():
                yield output

    def _feed(self, values: list[bytes]) -> None:
        now = time.time()
        records = [PlainRecord(at, int(now * 1000), value) for at, value in enumerate(values, self._position)]
        self._position += len(records)
        self.stream.feed(records, self._position, now)

    async def _take(self) -> AsyncIterator[Output]:
        (output, _), position = self.stream.take(), self._position
        needed = {each.trace_id: each.first_offset for each in reversed(self.stream.assembler.unpublished())}
        ends = {trace_id: needed.get(trace_id, position) for trace_id in self._spooled}
        done = {trace_id: end for trace_id, end in ends.items() if self._spooled[trace_id] < end}
        # Now, since more of these traces may come while the output is stored.
        self._spooled = {trace_id: end for trace_id, end in ends.items() if end < position}
        yield output
        if self._spool and done:
            self._spool.settle(done.items())
