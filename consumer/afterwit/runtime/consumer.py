"""`afterwit run`: reads each owned partition, and commits its reflections with its checkpoint."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Final

from afterwit.errors import Stop
from afterwit.kafka import Batch, Cluster
from afterwit.runtime.ledger import Claim, shielded
from afterwit.runtime.lost_checkpoint import rebuild_checkpoint
from afterwit.runtime.publishing import encode_dead_letter, encode_feedback, encode_reflection
from afterwit.runtime.shared_state import SharedState
from afterwit.runtime.stream import Pipeline, Stream
from afterwit.runtime.topics import (
    count_dead_letters,
    prepare_group,
    prepare_output,
    starts_through_elections,
)
from afterwit.runtime.workers import Workers
from afterwit.settings.consumer import RunSettings
from afterwit.turns.checkpoint import Checkpoint

log = logging.getLogger(__name__)

_QUIET_COMMIT_SECONDS: Final = 2.0
_QUIET_COMMITS_A_SECOND: Final = 20
_LONGEST_REST: Final = 2.0
_COMMITS_AT_ONCE: Final = 32
_MOST_UNCOMMITTED: Final = 5000
_LONGEST_WAIT: Final = 1.0
"""A longer gap between two polls means that this process stood still, not that the partition did."""


@starts_through_elections
async def consume(settings: RunSettings, pipeline: Pipeline, stopping: asyncio.Event) -> None:
    if settings.feedback_topic in (settings.topic, settings.output):
        raise Stop("--feedback-output must name a topic of its own, not the input or the output")
    async with Cluster(settings) as cluster:
        ledger, limit = await prepare_group(
            cluster, settings, settings.topic, settings.output, settings.state_topic_name
        )
        ledger.rebuild = partial(rebuild_checkpoint, cluster, settings, pipeline)
        partitions = await cluster.partitions(settings.output)
        feedback_limit = await prepare_output(cluster, settings.feedback_topic, len(partitions))
        ledger.smallest_message_limit = min(ledger.smallest_message_limit, feedback_limit)
        state = SharedState(cluster, settings.state_topic_name, pipeline.judge)
        has_state = await state.open()
        pipeline.metrics.state_uncompacted.set_function(lambda: state.is_uncompacted)
        pipeline.backlog.sheds = not settings.drain and pipeline.settings.critique == "adaptive"

        commits = _Commits()

        async def work(workers: Workers, claim: Claim) -> None:
            async with Stream(pipeline, claim.checkpoint, settings.topic, claim.partition) as stream:
                await _PartitionWorker(settings, pipeline, workers, claim, stream, limit, commits).work()

        log.info(
            "consuming",
            extra={"topic": settings.topic, "output": settings.output, "group": settings.group}
            | {
                "delivery": settings.delivery,
                "model": pipeline.settings.model or "none; rules write the proposals",
            },
        )
        await Workers(ledger, pipeline.metrics, work, stopping).run(*([state.share] if has_state else []))
        if has_state:
            await state.save()


@dataclass
class _Commits:
    """What a process's partitions share while they commit."""

    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_COMMITS_AT_ONCE))
    waiting: dict[object, int] = field(default_factory=dict)
    """The records that each worker has yet to get committed."""

    @property
    def is_full(self) -> bool:
        return sum(self.waiting.values()) >= _MOST_UNCOMMITTED


@dataclass(eq=False)
class _PartitionWorker:
    """It reads on while it waits for a slot, so that each commit takes all that is ready by then."""

    settings: RunSettings
    pipeline: Pipeline
    workers: Workers
    claim: Claim
    stream: Stream
    message_limit: int
    commits: _Commits
    committed_at: float = 0.0
    polled_at: float = 0.0
    in_commit: int = 0
    is_done: bool = False
    may_commit: asyncio.Event = field(default_factory=asyncio.Event)

    async def work(self) -> None:
        tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._keep_committing())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self.commits.waiting.pop(self, None)

    async def _read(self) -> None:
        stream, start, cluster = self.stream, self.claim.checkpoint, self.claim.ledger.cluster
        if self.claim.joins_midway:
            stream.assembler.note_gap()
        offsets = {self.claim.partition: start.read_from}
        async with cluster.reader(self.settings.topic, offsets, shared=True) as reader:
            self.polled_at = time.monotonic()
            while not self.workers.stopping.is_set():
                if stream.must_wait or self.commits.is_full:
                    await stream.progress(self.workers.pause)
                    self.polled_at = time.monotonic()
                else:
                    self._take((await reader.poll(self._pause()))[0], start)
                self._note_output()
        deadline = time.monotonic() + self.settings.shutdown_timeout
        while stream.is_judging and time.monotonic() < deadline:
            await stream.progress(0.1)
            self._note_output()
        self.is_done = True
        self.may_commit.set()

    def _pause(self) -> float:
        if self.stream.is_judging or self.stream.assembler.open_turns:
            return self.workers.pause
        return max(self.workers.pause, min(_LONGEST_REST, self.workers.count / 100))  # Nothing can time out.

    def _take(self, batch: Batch, start: Checkpoint) -> None:
        stream = self.stream
        self.workers.report(batch, start.offset)
        before, self.polled_at = self.polled_at, time.monotonic()
        waited = min(self.polled_at - before, _LONGEST_WAIT) if batch.caught_up else None
        # Losing only the repeat window, which lies before the offset, costs no turn anything.
        if batch.lost and (batch.lost.stop > start.offset or start.read_from == 0):
            stream.assembler.note_gap()
        stream.feed(batch.records, batch.position, time.time(), waited)
        # Where records still come, their timestamps are the present, however far behind their clock is.
        is_silent = batch.position <= self.workers.ends_at_start.get(batch.partition, 0)
        if self.settings.drain and batch.caught_up and is_silent:
            stream.expire_as_of(time.time())
        self._report_lost_turns()

    def _report_lost_turns(self) -> None:
        if lost := self.stream.assembler.lost_turns:
            self.stream.assembler.lost_turns = 0
            log.error(
                "turns that were open have lost their first events to retention, and get no whole reflection",
                extra={"partition": self.claim.partition, "turns": lost},
            )

    def _note_output(self) -> None:
        self.commits.waiting[self] = self.in_commit + self.stream.ready
        interval = self.settings.commit_interval
        if not self.settings.drain:
            interval = max(interval, _QUIET_COMMIT_SECONDS, self.workers.count / _QUIET_COMMITS_A_SECOND)
        if self.stream.ready or time.monotonic() - self.committed_at >= interval:
            self.may_commit.set()

    async def _keep_committing(self) -> None:
        while not self.is_done:
            await self.may_commit.wait()
            while (early := self.committed_at + self.settings.commit_interval - time.monotonic()) > 0:
                if self.is_done or self.commits.is_full:
                    break
                await asyncio.sleep(min(0.25, early))
            async with self.commits.slots:
                self.may_commit.clear()
                await shielded(self._commit())
        if self.claim.spilled_at:
            self.claim.spilled_at = -math.inf  # So that it is written once more.
        await shielded(self._commit())

    async def _commit(self) -> None:
        settings, metrics = self.settings, self.pipeline.metrics
        output, checkpoint = self.stream.take()
        self.committed_at, self.in_commit = time.monotonic(), len(output)
        if output or not self.claim.is_stored(checkpoint):
            records = [
                (
                    settings.output,
                    [encode_reflection(each, self.message_limit) for each in output.reflections],
                ),
                (settings.feedback_topic, [encode_feedback(record) for _, record in output.feedback]),
                (
                    settings.dead_letter_topic(settings.topic),
                    list(map(encode_dead_letter, output.dead_letters)),
                ),
            ]
            await self.claim.commit(records, checkpoint)
        self.in_commit, self.commits.waiting[self] = 0, self.stream.ready
        output.counts["feedback_recorded"] += len(output.feedback)
        metrics.count_assembly(output.counts)
        metrics.count_published(output.reflections)
        count_dead_letters(metrics, output.dead_letters)
        now = time.time()
        for end_time in output.end_times:
            metrics.publish_seconds.observe(max(0.0, now - end_time))
