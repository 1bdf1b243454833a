"""Reads partitions from given offsets, outside any group."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from afterwit.adapters.kafka.deadlines import DEADLINE, attempt, closed_quietly
from afterwit.core.records import Record
from afterwit.errors import Retry, Stop

_MAX_RECORDS: Final = 4000
_FRESH_SECONDS: Final = 2.0
_SILENT_SECONDS: Final = 30.0


@dataclass(frozen=True, slots=True)
class Batch:
    partition: int
    records: Sequence[Record]
    position: int
    """The next offset to read. It also passes transaction markers and aborted records."""
    end: int | None
    """The partition's end, if the broker told it within the last two seconds."""
    lost: range = range(0)
    """Offsets that were wanted, but that retention has removed."""

    @property
    def caught_up(self) -> bool:
        return self.end is not None and self.position >= self.end


class Reader:
    def __init__(
        self,
        options: dict[str, Any],
        topic: str,
        bounds: Callable[[str], Awaitable[dict[int, range]]],
        committed_only: bool,
    ) -> None:
        self._topic = topic
        self._bounds = bounds
        self._partitions: list[Any] = []
        self._unanswered_seconds = 0.0
        self._consumer = AIOKafkaConsumer(
            **options,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed" if committed_only else "read_uncommitted",
            fetch_max_bytes=8 << 20,
        )

    async def start(self, offsets: Mapping[TopicPartition, int]) -> None:
        async with attempt(f"read {self._topic}"):
            await self._consumer.start()
            self._partitions = list(offsets)
            self._consumer.assign(self._partitions)
            for partition, offset in offsets.items():
                self._consumer.seek(partition, offset)

    async def close(self) -> None:
        await closed_quietly(self._consumer.stop())

    def leave(self, partition: int) -> None:
        """Stops reading one partition."""
        left = TopicPartition(self._topic, partition)
        self._consumer.pause(left)
        self._partitions.remove(left)

    async def poll(self, timeout: float) -> list[Batch]:
        """One batch for each partition, empty or not."""
        lost: dict[int, range] = {}
        async with attempt(f"read {self._topic}", timeout + DEADLINE):
            try:
                fetched = await self._consumer.getmany(timeout_ms=timeout * 1000, max_records=_MAX_RECORDS)
            except OffsetOutOfRangeError as error:
                fetched, lost = {}, await self._skip_removed(error.args[0])
            batches = [
                Batch(
                    partition.partition,
                    fetched.get(partition, ()),
                    await self._consumer.position(partition),
                    self._fresh_end(partition),
                    lost.get(partition.partition, range(0)),
                )
                for partition in self._partitions
            ]
        # aiokafka retries fetches for ever, and says nothing.
        answered = not batches or any(batch.records or batch.end is not None for batch in batches)
        self._unanswered_seconds = 0.0 if answered else self._unanswered_seconds + timeout
        if self._unanswered_seconds > _SILENT_SECONDS:
            raise Retry(f"could not read {self._topic}: no broker has answered for {_SILENT_SECONDS:.0f} s")
        return batches

    def _fresh_end(self, partition: TopicPartition) -> int | None:
        answered_ms = self._consumer.last_poll_timestamp(partition)
        if answered_ms is None or time.time() - answered_ms / 1000 > _FRESH_SECONDS:
            return None
        end: int = self._consumer.highwater(partition)
        return end

    async def _skip_removed(self, wanted: Mapping[TopicPartition, int]) -> dict[int, range]:
        bounds = await self._bounds(self._topic)
        lost = {}
        for partition, offset in wanted.items():
            present = bounds[partition.partition]
            if offset < present.start:
                lost[partition.partition] = range(offset, present.start)
                self._consumer.seek(partition, present.start)
            elif offset > present.stop:
                raise Stop(
                    f"offset {offset} is past the end ({present.stop}) of {self._topic} partition "
                    f"{partition.partition}: the topic was recreated or truncated. Reset the stored offsets"
                )
        return lost
