"""Reads partitions from given offsets, outside any group."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from afterwit.kafka.batches import Batch
from afterwit.kafka.cursor import Cursor
from afterwit.kafka.deadlines import attempt
from afterwit.kafka.fetcher import Fetcher

_FRESH_SECONDS: Final = 2.0
_MANY_RECORDS: Final = 100
_FREE_TURNS: Final = 8


class Reader:
    def __init__(self, fetcher: Fetcher, offsets: Mapping[int, int]) -> None:
        self._fetcher = fetcher
        self._news = asyncio.Event()
        self._cursors = {partition: Cursor(offset, self._news.set) for partition, offset in offsets.items()}
        for partition, cursor in self._cursors.items():
            fetcher.add(partition, cursor)

    def close(self) -> None:
        for partition in list(self._cursors):
            self.leave(partition)

    def leave(self, partition: int) -> None:
        """Stops reading one partition."""
        self._fetcher.remove(partition, self._cursors.pop(partition))

    async def poll(self, timeout: float) -> list[Batch]:
        """One batch for each partition, empty or not."""
        if not any(cursor.has_unread for cursor in self._cursors.values()):
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._news.wait()
        self._news.clear()
        now, batches = time.monotonic(), []
        had_unread = any(cursor.has_unread for cursor in self._cursors.values())
        async with attempt(f"read {self._fetcher.topic}", None):
            for partition, cursor in self._cursors.items():
                records, lost = cursor.take()
                end = cursor.end if now - cursor.answered_at < _FRESH_SECONDS else None
                batches.append(Batch(partition, records, cursor.position, end, lost))
        if had_unread:
            # Two turns of the loop send the next fetch, which the broker prepares while the caller works.
            self._fetcher.fetch_soon()
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        if sum(len(batch.records) for batch in batches) >= _MANY_RECORDS:
            await self._give_way()
        return batches

    async def _give_way(self) -> None:
        """Lets heartbeats and commits through between one partition's batch and the next's.

        Each needs several turns of the loop. If every turn held a batch of every partition, a process that
        is catching up would lose its membership, and start again.
        """
        async with self._fetcher.handing_over:
            for _ in range(_FREE_TURNS):
                await asyncio.sleep(0)
