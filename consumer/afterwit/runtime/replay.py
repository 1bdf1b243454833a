"""Reflects again on a range of the input topic, outside any group.

A turn belongs to the range in which it begins, so adjacent ranges share out whole turns.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Final

from afterwit.contracts.dead_letter import LATE
from afterwit.critique.judgment import Judgment
from afterwit.errors import Stop, Unreadable
from afterwit.ingest.reflections import read_record
from afterwit.kafka import Cluster
from afterwit.kafka.scanning import scan
from afterwit.mining import MinedTurn
from afterwit.runtime.ranges import Bound, Time
from afterwit.runtime.stream import Output, Pipeline, Stream
from afterwit.turns.assembly import Buffer
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.turn import Turn

_MOST_IDS: Final = 2_000_000


async def resolve_range(cluster: Cluster, topic: str, start: Bound, stop: Bound) -> dict[int, range]:
    """The offsets asked for, which may reach back past retention. Named partitions leave out the others."""
    present = await cluster.bounds(topic)

    async def offsets_of(flag: str, bound: Bound) -> dict[int, int]:
        if isinstance(bound, Time):
            return await cluster.offsets_at(topic, bound.seconds)
        if isinstance(bound, str):
            return {p: each.start if bound == "earliest" else each.stop for p, each in present.items()}
        if unknown := sorted(bound.keys() - present.keys()):
            raise Stop(f"{flag} names partition {unknown[0]}, but {topic} has partitions 0 to {max(present)}")
        return bound

    starts, stops = await offsets_of("--from", start), await offsets_of("--to", stop)
    shared = sorted(starts.keys() & stops.keys())
    if not shared:
        raise Stop("--from and --to name no partition in common")
    backwards = isinstance(start, Time) and isinstance(stop, Time) and start.seconds > stop.seconds
    if backwards or all(starts[partition] > stops[partition] for partition in shared):
        raise Stop("--from lies after --to")
    return {p: range(starts[p], min(stops[p], present[p].stop)) for p in shared}


async def ids_with_reason(cluster: Cluster, topic: str, reasons: Collection[str]) -> set[str]:
    """The reflections whose latest record in `topic` has one of these reasons."""
    ids: set[str] = set()
    async for record in scan(cluster, topic):
        try:
            judged = read_record(record.value)
        except Unreadable:
            continue
        if judged.reason in reasons:
            ids.add(judged.reflection_id)
        else:
            ids.discard(judged.reflection_id)
        if len(ids) > _MOST_IDS:
            raise Stop(f"more than {_MOST_IDS:,} reflections have that reason; replay without --only-reason")
    return ids


@dataclass
class Replay:
    cluster: Cluster
    pipeline: Pipeline
    topic: str
    only_ids: set[str] | None = None
    judge: Callable[[MinedTurn], Judgment] | None = None
    edges: Counter[str] = field(default_factory=Counter)
    """Turns that `began_before`, `ended_after`, are `still_open` or `headless`; and `lost` offsets."""
    place: str = ""

    async def outputs(self, ranges: dict[int, range]) -> AsyncIterator[Output]:
        bounds = await self.cluster.bounds(self.topic)
        for partition, asked in ranges.items():
            present = bounds[partition]
            self.edges["lost"] += max(0, min(present.start, asked.stop) - asked.start)
            if wanted := range(max(asked.start, present.start), asked.stop):
                async for output in self._partition(partition, wanted, present):
                    output.dead_letters = [
                        letter
                        for letter in output.dead_letters
                        if letter.offset in wanted and letter.cause != LATE
                    ]
                    output.feedback = [
                        pair for pair in output.feedback if pair[0] in wanted and self.only_ids is None
                    ]
                    yield output

    async def _partition(self, partition: int, wanted: range, present: range) -> AsyncIterator[Output]:
        start = await self._look_back(partition, wanted.start, present)
        still_open: set[int] = set()

        def select(buffer: Buffer, turn: Turn) -> bool:
            edge = _edge(buffer, turn, wanted, present, still_open)
            chosen = buffer.first_offset in wanted and edge in (None, "ended_after")
            if edge:
                self.edges[edge] += 1
            return chosen and (self.only_ids is None or turn.reflection_id in self.only_ids)

        stream = Stream(
            self.pipeline, Checkpoint.at(start), self.topic, partition, select=select, judge=self.judge
        )
        assembler = stream.assembler
        async with stream, self.cluster.reader(self.topic, {partition: start}) as reader:
            while assembler.position < present.stop and (
                assembler.position < wanted.stop
                or any(each.first_offset < wanted.stop for each in assembler.buffers())
            ):
                if stream.must_wait:
                    await stream.progress(1)
                else:
                    (batch,) = await reader.poll(0.1)
                    self.edges["lost"] += max(0, batch.lost.stop - max(batch.lost.start, wanted.start))
                    stream.feed(batch.records, batch.position, time.time())
                    done = min(max(0, batch.position - wanted.start), len(wanted))
                    self.place = f"partition {partition}, {done:,} of {len(wanted):,} offsets"
                yield stream.take_output()
            settings = self.pipeline.settings
            for each in assembler.buffers():
                patience = settings.longest_wait if each.is_waiting() else settings.idle_timeout
                if not each.is_whole and each.last_seen > time.time() - patience:
                    still_open.add(each.first_offset)
            assembler.end_all()
            async for _ in stream.finishing():
                yield stream.take_output()

    async def _look_back(self, partition: int, offset: int, present: range) -> int:
        """Far enough to meet every turn that is open at `offset`, and to recognise repeats."""
        settings = self.pipeline.settings
        start = offset - settings.repeat_window_records
        if start > present.start:
            async with aclosing(
                scan(self.cluster, self.topic, {partition: range(offset, present.stop)})
            ) as records:
                async for record in records:
                    then = record.timestamp / 1000 - settings.longest_wait
                    start = min(start, (await self.cluster.offsets_at(self.topic, then))[partition])
                    break
        return max(start, present.start)


def _edge(buffer: Buffer, turn: Turn, wanted: range, present: range, still_open: set[int]) -> str | None:
    if buffer.first_offset < wanted.start:
        return "began_before" if buffer.last_offset >= wanted.start else None
    if buffer.first_offset >= wanted.stop:
        return None
    if buffer.first_offset in still_open:
        return "still_open"
    if present.start > 0 and buffer.previous is None and not buffer.has_request and turn.step_of(0) > 1:
        return "headless"
    return "ended_after" if buffer.last_offset >= wanted.stop else None
