"""Works a checkpoint out again from the reflections that were published, if the state topic has lost it."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

import msgspec

from afterwit.errors import Retry
from afterwit.kafka import Cluster
from afterwit.kafka.scanning import scan
from afterwit.runtime.stream import Pipeline
from afterwit.settings.consumer import RunSettings
from afterwit.turns.assembly import Assembler, Buffer, limit_open_turns
from afterwit.turns.checkpoint import Checkpoint


class _Place(msgspec.Struct):
    trace_id: str
    topic: str
    partition: int
    first_offset: int
    last_offset: int


class _Published(msgspec.Struct):
    telemetry_ref: _Place


async def rebuild_checkpoint(
    broker: Cluster, settings: RunSettings, pipeline: Pipeline, partition: int, offset: int
) -> Checkpoint:
    """No turn is lost or repeated. Dead letters and feedback since the last reflection's turn may repeat."""
    firsts, position = await _published(broker, settings, partition, offset)
    assembler = Assembler(pipeline.settings, pipeline.miner.is_failure, Checkpoint.at(offset))
    unpublished: dict[int, int | None] = {}

    def note(buffer: Buffer, last: int | None) -> None:
        turns = firsts.get(buffer.trace_id, {})
        is_rest = any(first < offset and buffer.first_offset <= end for first, end in turns.items())
        if buffer.first_offset not in turns and not is_rest:
            unpublished[buffer.first_offset] = last

    async for record in scan(broker, settings.topic, {partition: range(offset, position)}):
        assembler.add([record], time.time())
        limit_open_turns([assembler], pipeline.settings.max_open_bytes)
        for buffer in assembler.ended:
            note(buffer, buffer.last_offset)
            assembler.release(buffer)
        assembler.ended, assembler.unreadable, assembler.feedback = [], [], []
    for buffer in assembler.buffers():
        note(buffer, None)
    return Checkpoint(position, offset, offset, dict(sorted(unpublished.items())))


async def _published(
    broker: Cluster, settings: RunSettings, partition: int, offset: int
) -> tuple[dict[str, dict[int, int]], int]:
    """For each trace, its turns' first and last offsets, if they end from `offset` on; and where all end."""
    written = await broker.ends(settings.output, committed_only=False)
    await asyncio.sleep(1)
    if any(end < written[each] for each, end in (await broker.ends(settings.output)).items()):
        raise Retry(f"an open transaction hides reflections in {settings.output}")
    firsts: dict[str, dict[int, int]] = defaultdict(dict)
    position = offset
    async for record in scan(broker, settings.output):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            place = msgspec.json.decode(record.value or b"", type=_Published).telemetry_ref
            if (place.topic, place.partition) == (settings.topic, partition) and place.last_offset >= offset:
                firsts[place.trace_id][place.first_offset] = place.last_offset
                position = max(position, place.last_offset + 1)
    return firsts, position
