"""Stores a partition's checkpoint in Kafka, together with the records that it accounts for."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Final

from afterwit.errors import Retry, Stop
from afterwit.kafka import Cluster, Committed, Membership, MetadataTooLarge, Outgoing, Writer
from afterwit.runtime.commit_budget import CommitBudget
from afterwit.runtime.shared_state import ensure_state_topic
from afterwit.settings.consumer import GroupSettings
from afterwit.turns.checkpoint import (
    LEAST_METADATA_LIMIT,
    METADATA_LIMIT,
    Checkpoint,
    Spilled,
    decode,
    encode,
)

log = logging.getLogger(__name__)

_POLLS_FOR_A_SPILL: Final = 200
_SPILL_AGAIN_SECONDS: Final = 10.0


class CheckpointGone(Stop):
    """The state topic no longer holds a checkpoint that was too large for its offset's metadata."""


async def shielded(commit: Coroutine[Any, Any, None]) -> None:
    """Lets a commit finish if its partition is taken away meanwhile, so that a success is still counted."""
    task = asyncio.create_task(commit)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        try:
            await asyncio.wait([task], timeout=1)
        finally:  # Also on a second cancellation, or the commit would outlive its writer.
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        raise


@dataclass
class Ledger:
    """Where one group's progress through one topic is read and committed."""

    cluster: Cluster
    membership: Membership
    settings: GroupSettings
    topic: str
    smallest_message_limit: int
    state_topic: str | None = None
    rebuild: Callable[[int, int], Awaitable[Checkpoint]] | None = None
    """Gives a partition's checkpoint from its offset, if the state topic has lost it."""
    metadata_limit: int = METADATA_LIMIT
    budget: CommitBudget = field(default_factory=CommitBudget)

    @asynccontextmanager
    async def claim(self, partition: int) -> AsyncIterator["Claim"]:
        """Fences the partition's last owner, and only then reads how far it got."""
        settings = self.settings
        name = f"{settings.group}.{self.topic}.{partition}" if settings.delivery == "exactly-once" else None
        async with self.cluster.writer(name, self.smallest_message_limit, shared=True) as writer:
            yield await self._resume(writer, partition)
        if name and settings.drain:
            # A commit is acknowledged a moment before readers can see it. A fence waits for that.
            async with self.cluster.writer(name, shared=True):
                pass

    async def _resume(self, writer: Writer, partition: int) -> "Claim":
        settings = self.settings
        stable = settings.delivery == "exactly-once"
        found = await self.cluster.committed(settings.group, self.topic, [partition], stable)
        committed = found.get(partition)
        if committed and committed.metadata:
            spilled_at = time.monotonic() if ":spilled:" in committed.metadata else None
            try:
                return Claim(
                    self, writer, partition, await self.read_checkpoint(partition, committed), spilled_at
                )
            except CheckpointGone as gone:
                return await self._rebuilt(writer, partition, committed.offset, gone)
        bounds = await self.cluster.bounds(self.topic)
        is_added = await self._is_added_later(partition)
        if committed:
            log.warning(
                "the group's offset has no checkpoint, as after a reset; turns open there are cut short",
                extra={"partition": partition, "offset": committed.offset},
            )
            start = Checkpoint.at(committed.offset)
        elif settings.start_from == "latest" and not is_added:
            start = Checkpoint.at(bounds[partition].stop)
        else:
            # From 0, so that the reader reports what retention has taken of the first turns.
            start = replace(Checkpoint.at(bounds[partition].start), read_from=0)
        claim = Claim(self, writer, partition, replace(start, started_with=0 if is_added else len(bounds)))
        claim.joins_midway = is_added or start.read_from > 0
        # At once: a crash before the first commit must not move `latest` or `earliest` on.
        await claim.commit([], claim.checkpoint)
        return claim

    async def _rebuilt(self, writer: Writer, partition: int, offset: int, gone: CheckpointGone) -> "Claim":
        if self.rebuild is None:
            raise gone
        log.warning("%s; working it out again from the published reflections", gone)
        try:
            claim = Claim(self, writer, partition, await self.rebuild(partition, offset))
        except Stop as error:
            raise Stop(f"{gone}. To work it out again, `run` must read its output, but {error}") from None
        await claim.commit([], claim.checkpoint)
        return claim

    async def _is_added_later(self, partition: int) -> bool:
        """Whether the group was at work before the topic had this partition."""
        first = (await self.checkpoints([0])).get(0)
        return first is not None and first.started_with <= partition

    async def checkpoints(self, partitions: Iterable[int]) -> dict[int, Checkpoint]:
        committed = await self.cluster.committed(self.settings.group, self.topic, partitions)
        found = {}
        for partition, stored in committed.items():
            if stored.metadata:
                with suppress(CheckpointGone):  # Its owner is about to work it out again.
                    found[partition] = await self.read_checkpoint(partition, stored)
        return found

    async def has_settled(self, ends: Mapping[int, int]) -> bool:
        """Whether the group has published all that ended before `ends`."""
        stored = await self.checkpoints(ends)
        return all(
            partition in stored and stored[partition].settled >= end for partition, end in ends.items()
        )

    def spill_key(self, partition: int) -> bytes:
        return f"checkpoint:{self.settings.group}:{self.topic}:{partition}".encode()

    async def read_checkpoint(self, partition: int, committed: Committed) -> Checkpoint:
        try:
            stored = decode(committed.metadata)
            if isinstance(stored, Spilled):
                stored = decode(await self._read_spill(partition, stored))
            assert isinstance(stored, Checkpoint)
            return stored
        except Stop as error:
            raise type(error)(
                f"group {self.settings.group} cannot resume {self.topic} partition {partition}: {error}"
            ) from None

    async def _read_spill(self, partition: int, place: Spilled) -> str:
        """Without transactions, compaction may have left only a later one, which is as good."""
        topic, key = str(self.state_topic), self.spill_key(partition)
        gone = CheckpointGone(f"its checkpoint is no longer in topic {topic}")
        if await self.cluster.find_partitions(topic) is None:
            raise gone
        if place.offset >= (await self.cluster.ends(topic, committed_only=False)).get(place.partition, 0):
            raise gone
        # Uncommitted too: another process's open transaction must not hide a record known to be committed.
        async with self.cluster.reader(
            topic, {place.partition: place.offset}, committed_only=False
        ) as reader:
            for _ in range(_POLLS_FOR_A_SPILL):
                (batch,) = await reader.poll(0.2)
                for record in batch.records:
                    if record.key == key and record.value:
                        if record.offset != place.offset and self.settings.delivery == "exactly-once":
                            raise gone
                        return record.value.decode(errors="replace")
                if batch.caught_up:
                    raise gone
        raise Retry(f"could not read the checkpoint in {topic}")


@dataclass
class Claim:
    """The right to commit one partition, until the next claim on it."""

    ledger: Ledger
    writer: Writer
    partition: int
    checkpoint: Checkpoint
    spilled_at: float | None = None
    """When the checkpoint went to the state topic, if it did."""
    joins_midway: bool = False
    """Whether turns may have begun before the first offset that is read, or in another partition."""

    def is_stored(self, checkpoint: Checkpoint) -> bool:
        """One in the state topic counts only for a while, in case that topic is deleted."""
        is_fresh = self.spilled_at is None or time.monotonic() - self.spilled_at < _SPILL_AGAIN_SECONDS
        return is_fresh and checkpoint == self.checkpoint

    async def commit(self, records: list[tuple[str, list[Outgoing]]], checkpoint: Checkpoint) -> None:
        """With exactly-once delivery, all of it happens or none. Otherwise the records go first."""
        ledger, writer = self.ledger, self.writer
        checkpoint = replace(checkpoint, started_with=self.checkpoint.started_with)
        transactional = ledger.settings.delivery == "exactly-once"
        size = sum(len(value) for _, outgoing in records for _, value in outgoing)
        async with ledger.budget.spend(size), writer.transaction() if transactional else nullcontext():
            for topic, outgoing in records:
                if outgoing:
                    await writer.send(topic, outgoing)
            await self._store(checkpoint, transactional)
        self.checkpoint = checkpoint

    async def _store(self, checkpoint: Checkpoint, transactional: bool) -> None:
        ledger, metadata, self.spilled_at = self.ledger, encode(checkpoint), None
        if len(metadata) > ledger.metadata_limit:
            metadata, self.spilled_at = encode(await self._spill(metadata)), time.monotonic()
        try:
            if transactional:
                await self.writer.send_offset(
                    ledger.settings.group, ledger.topic, self.partition, checkpoint.offset, metadata
                )
            else:
                await ledger.membership.commit(self.partition, checkpoint.offset, metadata)
        except MetadataTooLarge as error:
            if len(metadata) <= LEAST_METADATA_LIMIT:
                raise Stop(f"{error}; afterwit needs {LEAST_METADATA_LIMIT} or more") from None
            ledger.metadata_limit = max(LEAST_METADATA_LIMIT, min(ledger.metadata_limit, len(metadata) // 4))
            raise

    async def _spill(self, text: str) -> Spilled:
        topic = str(self.ledger.state_topic)
        try:
            partitions = await ensure_state_topic(self.ledger.cluster, topic)
        except Stop as error:
            raise Stop(
                f"so many turns are open that their checkpoint needs topic {topic}, but {error}"
            ) from None
        record = (self.ledger.spill_key(self.partition), text.encode())
        return Spilled(partitions[-1], await self.writer.append(topic, partitions[-1], [record]))
