"""Shares the judge's state through the state topic, so that no restart or rebalance pays twice."""

import asyncio
import logging
import time
from typing import Final

from afterwit.critique.judge import Judge
from afterwit.errors import Retry, Stop
from afterwit.kafka import Batch, Cluster, Outgoing

log = logging.getLogger(__name__)

STATE_TOPIC_CONFIG: Final = {
    "cleanup.policy": "compact,delete",
    "retention.ms": str(90 * 24 * 3600 * 1000),
    "segment.ms": str(3600 * 1000),
    "segment.bytes": str(64 << 20),
}
_STATE_PARTITIONS: Final = 2
"""The judge's state in the first and checkpoints in the last, so that reading one skips the other."""
_PARTITION: Final = 0
_PREFIX: Final = b"memory:"
_MOST_UNSAVED: Final = 10_000
_CHECK_SECONDS: Final = 2.0
_REOPEN_SECONDS: Final = 300.0


class SharedState:
    """Best effort: a record that is lost costs one more model call, never a wrong record."""

    def __init__(self, cluster: Cluster, topic: str, judge: Judge) -> None:
        self.is_uncompacted = False
        self._cluster = cluster
        self._topic = topic
        self._judge = judge
        self._position = 0
        self._unsaved: list[Outgoing] = []

    async def open(self) -> bool:
        """Creates the topic if it is missing, and loads it. False, with a warning, if it cannot be used."""
        try:
            await ensure_state_topic(self._cluster, self._topic)
            policy = (await self._cluster.topic_config(self._topic)).get("cleanup.policy", "compact")
            await self._load()
        except Stop as error:
            log.warning(
                "%s. Without it, critiques and ceilings are not shared or kept, "
                "and about 2,000 open turns on a partition stop `run`",
                error,
            )
            return False
        self.is_uncompacted = "compact" not in policy
        if self.is_uncompacted:
            log.warning("the state topic %s is not compacted; set cleanup.policy=compact,delete", self._topic)
        return True

    async def _load(self) -> None:
        present = (await self._cluster.bounds(self._topic))[_PARTITION]
        self._position = present.start
        async with self._cluster.reader(
            self._topic, {_PARTITION: self._position}, committed_only=False
        ) as reader:
            while self._position < present.stop:
                self._learn(*await reader.poll(0.2))

    async def share(self) -> None:
        """Until it is cancelled. It makes the topic again if that is deleted."""
        while True:
            try:
                await self._share()
            except Stop as error:
                log.warning("%s; its critiques and spend are lost", error)
            await asyncio.sleep(0.5)
            while not await self.open():  # noqa: ASYNC110
                await asyncio.sleep(_REOPEN_SECONDS)

    async def _share(self) -> None:
        async with (
            self._cluster.reader(self._topic, {_PARTITION: self._position}, committed_only=False) as reader,
            self._cluster.writer() as writer,
        ):
            checked_at = 0.0
            while True:
                if time.monotonic() - checked_at > _CHECK_SECONDS:
                    checked_at = time.monotonic()
                    if await self._cluster.find_partitions(self._topic) is None:
                        raise Stop(f"the state topic {self._topic} was deleted")
                try:
                    self._learn(*await reader.poll(0.25))
                except Stop:
                    raise Stop(
                        f"the state topic {self._topic} was recreated, or may no longer be read"
                    ) from None
                if self._collect():
                    await writer.append(self._topic, _PARTITION, self._unsaved)
                    self._unsaved = []

    async def save(self) -> None:
        """For the last ones, at exit."""
        if not self._collect():
            return
        try:
            async with asyncio.timeout(3), self._cluster.writer() as writer:
                await writer.append(self._topic, _PARTITION, self._unsaved)
        except (Retry, Stop, TimeoutError) as error:
            log.warning("the latest critiques were not saved for reuse: %s", error)

    def _collect(self) -> bool:
        self._unsaved += [(_PREFIX + key.encode(), value) for key, value in self._judge.take_state()]
        del self._unsaved[:-_MOST_UNSAVED]
        return bool(self._unsaved)

    def _learn(self, batch: Batch) -> None:
        for record in batch.records:
            if record.key and record.value and record.key.startswith(_PREFIX):
                self._judge.load_state(record.value)
        self._position = batch.position


async def ensure_state_topic(cluster: Cluster, topic: str) -> list[int]:
    """Creates it if it is missing, and returns its partitions. Raises `Stop` if it cannot be used."""
    await cluster.ensure_topic(topic, _STATE_PARTITIONS, STATE_TOPIC_CONFIG)
    if "Read" in await cluster.denied_operations(topic):
        raise Stop(f"the broker denies Read on topic {topic}")
    return await cluster.partitions(topic)
