"""Membership of the consumer group. It decides who owns a partition, and fetches nothing.

Partitions are read outside the group, so that a rebalance never disturbs a position or a pause,
and a slow model never delays a rebalance.
"""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from aiokafka.structs import OffsetAndMetadata

from afterwit.errors import Retry
from afterwit.kafka.deadlines import attempt, closed_quietly


class Membership:
    def __init__(self, options: dict[str, Any], group: str, topic: str, session_timeout: float) -> None:
        self.heartbeat_interval = min(1.0, session_timeout / 3)
        self.settled = asyncio.Event()
        """Clear while the group rebalances."""
        self._group = group
        self._topic = topic
        self._consumer: Any = None
        self._options = options | {
            "group_id": group,
            "enable_auto_commit": False,
            "session_timeout_ms": int(session_timeout * 1000),
            "heartbeat_interval_ms": int(self.heartbeat_interval * 1000),
            "rebalance_timeout_ms": int(session_timeout * 1000),
            # A join is held until every member is back or has timed out.
            "request_timeout_ms": int(session_timeout * 1000) + options["request_timeout_ms"],
        }

    async def keep(self, on_assigned: Callable[[set[int]], None]) -> None:
        """Stays in the group until it is cancelled, or raises."""
        consumer = self._consumer = AIOKafkaConsumer(**self._options)

        def assigned(partitions: Iterable[TopicPartition]) -> None:
            consumer.pause(*partitions)
            on_assigned({partition.partition for partition in partitions})
            self.settled.set()

        consumer.subscribe([self._topic], listener=_Listener(self.settled.clear, assigned))
        try:
            async with attempt(f"join group {self._group}", None):
                await consumer.start()
                while True:
                    await consumer.getmany(timeout_ms=1000)
        finally:
            self.settled.clear()
            await closed_quietly(consumer.stop())

    async def commit(self, partition: int, offset: int, metadata: str) -> None:
        """Commits outside a transaction, waiting out a rebalance."""
        owned = TopicPartition(self._topic, partition)
        async with attempt(f"commit the offset of group {self._group} on {self._topic}"):
            while True:
                await self.settled.wait()
                try:
                    await self._consumer.commit({owned: OffsetAndMetadata(offset, metadata)})
                    return
                except CommitFailedError:
                    await asyncio.sleep(0.2)
                except IllegalStateError:
                    raise Retry(f"partition {partition} has moved to another process") from None


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Synchronous, because aiokafka sends no heartbeats while a listener runs."""

    def __init__(
        self, revoked: Callable[[], None], assigned: Callable[[Iterable[TopicPartition]], None]
    ) -> None:
        self._revoked = revoked
        self._assigned = assigned

    def on_partitions_revoked(self, revoked: object) -> None:
        self._revoked()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._assigned(assigned)
