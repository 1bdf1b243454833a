"""Runs one worker for each partition that the group gives this process."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Final

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential, wait_random

from afterwit.errors import Retry
from afterwit.kafka import Batch
from afterwit.runtime.ledger import Claim, Ledger
from afterwit.runtime.metrics import Metrics
from afterwit.runtime.monitoring import monitoring

log = logging.getLogger(__name__)

Worker = Callable[["Workers", Claim], Awaitable[None]]
Chore = Callable[[], Coroutine[Any, Any, None]]

_LAST_COMMIT_SECONDS: Final = 5.0
_LONGEST_PAUSE: Final = 0.8


class Workers:
    """A worker returns once `stopping` is set. If it raises `Retry`, it starts again from the checkpoint."""

    def __init__(self, ledger: Ledger, metrics: Metrics, worker: Worker, stopping: asyncio.Event) -> None:
        self.stopping = stopping
        self.ends_at_start: dict[int, int] = {}
        self._ledger = ledger
        self._metrics = metrics
        self._worker = worker
        self._workers: dict[int, asyncio.Task[None]] = {}
        self._positions: dict[int, int] = {}
        self._claims: dict[int, Claim] = {}
        self._read_to: dict[int, int] = {}
        self._broker_answers = True
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    async def run(self, *chores: Chore) -> None:
        """Runs until `stopping` is set, or the topic is drained; `chores` run beside the workers."""
        ledger, settings = self._ledger, self._ledger.settings
        self.ends_at_start = ends = await ledger.cluster.ends(ledger.topic)
        async with monitoring(
            settings.metrics_host, settings.metrics_port, self._metrics.registry, self.not_ready
        ):
            for chore in (lambda: ledger.membership.keep(self._assign), self._watch_lag, *chores):
                self._start(chore)
            if settings.drain:
                self._start(lambda: self._stop_when_drained(ends))
            try:
                await self.stopping.wait()
                if self._failure is None and self._workers:
                    await asyncio.wait(
                        self._workers.values(), timeout=settings.shutdown_timeout + _LAST_COMMIT_SECONDS
                    )
            finally:
                self.stopping.set()
                for task in self._tasks:
                    task.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._failure is not None:
            raise self._failure

    @property
    def count(self) -> int:
        return max(1, len(self._workers))

    @property
    def pause(self) -> float:
        """How long an idle worker waits for records. Together they wake at most 250 times a second."""
        return min(_LONGEST_PAUSE, max(min(0.1, self._ledger.settings.commit_interval), self.count / 250))

    def not_ready(self) -> str | None:
        if self.stopping.is_set():
            return "stopping"
        if not self._broker_answers:
            return "the broker does not answer"
        if not self._ledger.membership.settled.is_set():
            return "joining the group"
        if waiting := sorted(self._workers.keys() - self._claims.keys()):
            return f"not yet working on partitions {waiting}"
        return None

    def report(self, batch: Batch, needed_from: int) -> None:
        """Notes a worker's progress, and any offsets from `needed_from` on that it will never see."""
        self._positions[batch.partition] = batch.position
        if batch.end is not None:
            self._read_to[batch.partition] = batch.position
        if lost := range(max(batch.lost.start, needed_from), batch.lost.stop):
            self._metrics.lost_offsets.inc(len(lost))
            log.error(
                "offsets were lost to retention before they were judged; keep them longer, or add processes",
                extra={
                    "partition": batch.partition,
                    "first_offset": lost.start,
                    "last_offset": lost.stop - 1,
                },
            )

    def _assign(self, partitions: set[int]) -> None:
        """A partition that stays keeps its worker. If another process held it meanwhile, that is fenced."""
        if self.stopping.is_set():
            return
        for partition in self._workers.keys() - partitions:
            self._workers.pop(partition).cancel()
            self._positions.pop(partition, None)
            self._read_to.pop(partition, None)
            for gauge in (self._metrics.lag, self._metrics.held_back, self._metrics.held_seconds):
                with suppress(KeyError):
                    gauge.remove(str(partition))
        for partition in sorted(partitions - self._workers.keys()):
            self._workers[partition] = self._start(lambda partition=partition: self._work(partition))  # type: ignore[misc]
        self._metrics.partitions.set(len(partitions))
        log.info("assigned", extra={"topic": self._ledger.topic, "partitions": sorted(partitions)})

    async def _work(self, partition: int) -> None:
        # A process that has lost the partition must hear of it before it fences the new owner.
        await self._ledger.membership.settled.wait()
        if self.stopping.is_set():
            return
        async with self._ledger.claim(partition) as claim:
            self._metrics.restores.inc()
            self._positions[partition] = claim.checkpoint.position
            self._claims[partition] = claim
            try:
                await self._worker(self, claim)
            finally:
                # The partition may have left and come back while this worker wound down.
                if self._claims.get(partition) is claim:
                    del self._claims[partition]

    def _start(self, chore: Chore) -> asyncio.Task[None]:
        def note(state: RetryCallState) -> None:
            self._metrics.broker_errors.inc()
            log.warning("%s; starting again", state.outcome and state.outcome.exception())

        async def keep_trying() -> None:
            first_wait = 1.5 * self._ledger.membership.heartbeat_interval
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type(Retry),
                wait=wait_exponential(first_wait, max=5) + wait_random(0, first_wait),
                before_sleep=note,
            ):
                with attempt:
                    await chore()

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception() is not None:
                self._failure = self._failure or task.exception()
                self.stopping.set()

        task = asyncio.create_task(keep_trying())
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    async def _watch_lag(self) -> None:
        """Asks the broker, because a paused or failing worker does not learn where its partition ends."""
        cluster, topic = self._ledger.cluster, self._ledger.topic
        readable: dict[int, int] = {}
        while True:
            try:
                ends = await cluster.ends(topic, committed_only=False)
                before, readable = readable, await cluster.ends(topic)
            except Retry as error:
                self._broker_answers = False
                raise Retry(await cluster.why_unreachable() or str(error)) from None
            self._broker_answers = True
            for partition, position in self._positions.items():
                end, stable = ends.get(partition, 0), readable.get(partition, 0)
                self._metrics.lag.labels(partition).set(max(0, end - position))
                is_stuck = before.get(partition) == stable
                self._metrics.held_back.labels(partition).set(max(0, end - stable) if is_stuck else 0)
            await asyncio.sleep(2)

    async def _stop_when_drained(self, ends: dict[int, int]) -> None:
        def is_done(partition: int) -> bool:
            """It must have been read even if nothing is new: turns may have timed out since the last run."""
            claim, end = self._claims.get(partition), ends.get(partition, 0)
            return (
                claim is not None and min(claim.checkpoint.settled, self._read_to.get(partition, -1)) >= end
            )

        async def is_drained() -> bool:
            if not (self._ledger.membership.settled.is_set() and all(map(is_done, self._workers))):
                return False
            elsewhere = {partition: end for partition, end in ends.items() if partition not in self._workers}
            return not elsewhere or await self._ledger.has_settled(elsewhere)

        while not await is_drained():  # noqa: ASYNC110
            await asyncio.sleep(0.25)
        log.info("drained")
        self.stopping.set()
