"""Writes records, alone or in a transaction with a group's offset."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Final

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.structs import OffsetAndMetadata
from confluent_kafka import murmur2

from afterwit.kafka.batches import Outgoing
from afterwit.kafka.deadlines import attempt
from afterwit.kafka.internals import Client, drop_producer, start_producer
from afterwit.settings.kafka import KafkaSettings

REQUEST_OVERHEAD: Final = 4096
_BATCH_BYTES: Final = 256 << 10
_REQUEST_BYTES: Final = 1_000_000
_RECORD_FRAME, _BATCH_FRAME = 16, 128


def transaction_timeout(settings: KafkaSettings) -> float:
    """A dead process's transaction holds back read_committed readers until it is fenced, or this long."""
    return 2 * settings.request_deadline


class Writer:
    """After any error, drop it and make another."""

    def __init__(self, settings: KafkaSettings, transactional_id: str | None, message_limit: int) -> None:
        self._transactional_id = transactional_id
        self._attempt = partial(attempt, seconds=settings.request_deadline)
        self._request_bytes = (
            min(_REQUEST_BYTES, settings.max_request_bytes or _REQUEST_BYTES) - REQUEST_OVERHEAD
        )
        self._producer = AIOKafkaProducer(
            request_timeout_ms=int(settings.request_timeout * 1000),
            enable_idempotence=True,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(transaction_timeout(settings) * 1000),
            max_batch_size=min(_BATCH_BYTES, message_limit // 2, self._request_bytes // 2),
        )

    async def start(self, client: Client) -> None:
        name = self._transactional_id
        transactions = f"start transactions as {name} (--delivery at-least-once needs none)"
        async with self._attempt(transactions if name else "start a producer"):
            await start_producer(self._producer, client)

    async def close(self) -> None:
        await drop_producer(self._producer)

    async def send(self, topic: str, records: Iterable[Outgoing]) -> None:
        """Partitions by key as Java clients do, and returns when every record is acknowledged."""
        async with self._attempt(f"write to {topic}"):
            count = len(await self._producer.partitions_for(topic))
        by_partition: dict[int, list[Outgoing]] = defaultdict(list)
        partition, previous_key, size = 0, None, 0
        for record in records:
            key, value = record
            if key != previous_key:
                previous_key, partition = key, murmur2(key, count)
            # All that is sent at once may go in one request. The first record of a partition begins a batch.
            weight = len(key) + len(value) + (_RECORD_FRAME if partition in by_partition else _BATCH_FRAME)
            if by_partition and size + weight > self._request_bytes:
                await self._send_at_once(topic, by_partition)
                by_partition, size = defaultdict(list), 0
            by_partition[partition].append(record)
            size += weight
        await self._send_at_once(topic, by_partition)

    async def _send_at_once(self, topic: str, by_partition: dict[int, list[Outgoing]]) -> None:
        async with self._attempt(f"write to {topic}"):
            # aiokafka would commit a transaction although one of its sends failed.
            results = await asyncio.gather(
                *(self._send_in_order(topic, *share) for share in by_partition.items()),
                return_exceptions=True,
            )
            for result in results:
                if isinstance(result, BaseException):
                    raise result

    async def append(self, topic: str, partition: int, records: list[Outgoing]) -> int:
        """Writes to one partition, and returns the first offset of the last batch."""
        async with self._attempt(f"write to {topic}"):
            return await self._send_in_order(topic, partition, records)

    async def _send_in_order(self, topic: str, partition: int, records: list[Outgoing]) -> int:
        batch = self._producer.create_batch()
        for key, value in records:
            if batch.append(timestamp=None, key=key, value=value) is None:
                await (await self._producer.send_batch(batch, topic, partition=partition))
                batch = self._producer.create_batch()
                batch.append(timestamp=None, key=key, value=value)
        written = await (await self._producer.send_batch(batch, topic, partition=partition))
        return int(written.offset)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """On an error nothing is aborted here: the next writer's fence does that."""
        async with self._attempt("begin a transaction"):
            await self._producer.begin_transaction()
        yield
        async with self._attempt("commit a transaction"):
            await self._producer.commit_transaction()

    async def send_offset(self, group: str, topic: str, partition: int, offset: int, metadata: str) -> None:
        async with self._attempt(f"commit the offset of group {group} on {topic}"):
            offsets = {TopicPartition(topic, partition): OffsetAndMetadata(offset, metadata)}
            await self._producer.send_offsets_to_transaction(offsets, group)
