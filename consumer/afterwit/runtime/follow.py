"""Learns from the topics of reflections and feedback. The store holds the offsets, so no group is needed."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence

from afterwit.errors import Retry, Stop, Unreadable
from afterwit.ingest.reflections import read_published_record
from afterwit.kafka import Batch, Cluster
from afterwit.learning.learn import BATCH_SIZE, Learned, learn
from afterwit.learning.metrics import LearnMetrics
from afterwit.store.database import Store, StoreError
from afterwit.turns.records import Record

_POLL_SECONDS = 0.5
# A transaction costs as much as a hundred turns do, so a learner that has caught up lets some gather.
_GATHER_SECONDS = 0.25
_RETRY_SECONDS = 2
_CHECK_SECONDS = 5

log = logging.getLogger(__name__)


class Follower:
    """Learns from one topic."""

    def __init__(self, store: Store, cluster: Cluster, topic: str, metrics: LearnMetrics) -> None:
        self._store = store
        self._cluster = cluster
        self._topic = topic
        self._metrics = metrics
        self._positions: dict[int, int] = {}
        self._stored: dict[int, int] = {}
        """The least that the store must have, or it has lost what was learned."""
        self._ends: dict[int, int] = {}
        self.turns: Counter[str] = Counter()
        self.problem: str | None = "starting"

    @property
    def lag(self) -> int:
        return sum(max(0, end - self._positions[each]) for each, end in self._ends.items())

    async def run(self, drain: bool = False) -> None:
        """Until it is cancelled, which is safe at any point, or with `drain` to the topic's present end."""
        if drain:
            await self._cluster.partitions(self._topic)
        while True:
            try:
                if await self._read(drain):
                    return
            except Retry as problem:
                if str(problem) != self.problem:
                    log.warning("%s; trying again", problem)
                self.problem = str(problem)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _read(self, drain: bool) -> bool:
        """True once drained; False if the topic or the store has changed, and needs a new reader."""
        if await self._cluster.find_partitions(self._topic) is None:
            raise Retry(f"topic {self._topic} does not exist yet; `afterwit run` creates it")
        # Now, not at the first record, which for feedback may come days later.
        if "Read" in await self._cluster.denied_operations(self._topic):
            raise Stop(f"the broker denies Read on topic {self._topic}; allow it")
        bounds = await self._cluster.bounds(self._topic)
        stored = self._stored = await asyncio.to_thread(self._store.positions, self._topic)
        self._positions = {
            each: self._start(each, stored.get(each), present) for each, present in bounds.items()
        }
        self._ends = {each: present.stop for each, present in bounds.items()}
        log.info("learning from %s", self._topic, extra={"positions": self._positions})
        try:
            async with self._cluster.reader(self._topic, self._positions) as reader:
                self.problem = None
                checked = time.monotonic()
                while not (drain and all(self._positions[each] >= bounds[each].stop for each in bounds)):
                    await self._take(batches := await reader.poll(_POLL_SECONDS))
                    if not drain and _is_a_trickle(batches):
                        await asyncio.sleep(_GATHER_SECONDS)
                    if time.monotonic() - checked > _CHECK_SECONDS:
                        checked = time.monotonic()
                        if await self._topic_changed() or await self._store_went_back():
                            return False
        except Stop as error:
            if isinstance(error, StoreError) or not await self._topic_changed():
                raise
            return False
        return True

    def _start(self, partition: int, stored: int | None, present: range) -> int:
        if stored is not None and stored > present.stop:
            log.warning(
                "%s partition %d ends before the stored offset %d, so it was recreated; reading all of it",
                self._topic,
                partition,
                stored,
            )
            return present.start
        if stored is not None and stored < present.start:
            self._report_lost(partition, range(stored, present.start))
        return max(stored or 0, present.start)

    async def _topic_changed(self) -> bool:
        if await self._cluster.find_partitions(self._topic) != sorted(self._positions):
            return True
        bounds = await self._cluster.bounds(self._topic)
        return any(position > bounds[each].stop for each, position in self._positions.items())

    async def _store_went_back(self) -> bool:
        """Each batch checks this too, but no batch may come."""
        stored = await asyncio.to_thread(self._store.positions, self._topic)
        if went_back := any(stored.get(each, 0) < position for each, position in self._stored.items()):
            log.warning("the store has gone back to earlier offsets of %s; learning from there", self._topic)
        return went_back

    async def _take(self, batches: list[Batch]) -> None:
        for batch in batches:
            if batch.lost:
                self._report_lost(batch.partition, batch.lost)
        records = [(batch.partition, record) for batch in batches for record in batch.records]
        for start in range(0, len(records) or 1, BATCH_SIZE):
            some = records[start : start + BATCH_SIZE]
            reached = {partition: record.offset + 1 for partition, record in some}
            if start + BATCH_SIZE >= len(records):
                moved = (each for each in batches if each.position != self._positions[each.partition])
                reached |= {each.partition: each.position for each in moved}
            if reached:
                await self._commit(some, reached)
        self._ends |= {each.partition: each.end for each in batches if each.end is not None}

    async def _commit(self, records: Sequence[tuple[int, Record]], reached: dict[int, int]) -> None:
        """Each record comes after its partition, and `reached` has the next offsets."""
        learned = await asyncio.to_thread(self._learn, records, reached)
        self._positions |= reached
        self._stored |= reached
        self.turns += learned.turns + Counter(feedback=learned.feedback.total(), expired=learned.expired)
        for result, count in learned.feedback.items():
            self._metrics.feedback.labels(result).inc(count)
        for result, count in learned.turns.items():
            self._metrics.turns.labels(result).inc(count)

    def _learn(self, records: Sequence[tuple[int, Record]], reached: dict[int, int]) -> Learned:
        reflections, problems = [], []
        for partition, record in records:
            try:
                reflections.append(read_published_record(record.value))
            except Unreadable as problem:
                problems.append((partition, record.offset, problem))
                self._metrics.unreadable.labels(problem.cause).inc()
        # One line for each cause: a wrong topic would otherwise log every record.
        for cause, (partition, offset, first) in {each[2].cause: each for each in reversed(problems)}.items():
            log.warning(
                "skipped %s partition %d offset %d: %s",
                self._topic,
                partition,
                offset,
                first.detail,
                extra={"cause": cause, "records": sum(each.cause == cause for *_, each in problems)},
            )
        expected = {(self._topic, each): self._stored.get(each, 0) for each in self._positions}
        positions = {(self._topic, each): position for each, position in reached.items()}
        return learn(self._store, reflections, positions, expected)

    def _report_lost(self, partition: int, lost: range) -> None:
        self._metrics.lost.inc(len(lost))
        log.error(
            "retention removed offsets %d to %d of %s partition %d before they were learned",
            lost.start,
            lost.stop - 1,
            self._topic,
            partition,
        )


def _is_a_trickle(batches: list[Batch]) -> bool:
    has_more = any(each.end is not None and each.position < each.end for each in batches)
    return not has_more and 0 < sum(len(each.records) for each in batches) < BATCH_SIZE
