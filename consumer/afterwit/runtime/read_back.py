"""Reads a published turn's events again, by the offsets in its reflection."""

import time
from collections.abc import Callable
from typing import Final

from afterwit.contracts.reflection import Reflection
from afterwit.errors import Unreadable
from afterwit.ingest.buffered import turns_of
from afterwit.kafka import Cluster
from afterwit.kafka.scanning import scan
from afterwit.settings.assembly import AssemblySettings, TurnSizeSettings
from afterwit.turns.assembly import Assembler
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.events import Event, read_envelope
from afterwit.turns.turn import Turn

# The offsets already say where the turn ends, so no timeout may end it sooner.
_NO_TIMEOUTS: Final = dict.fromkeys(("idle_timeout", "max_turn_age", "reorder_grace", "span_grace"), 1e12)


async def read_back(
    broker: Cluster,
    reflection: Reflection,
    default_topic: str,
    sizes: TurnSizeSettings,
    is_failure: Callable[[Event], bool],
) -> tuple[Turn | None, str | None]:
    """The turn, or what is left of it, and why events are missing if any are."""
    ref = reflection.telemetry_ref
    if ref.partition is None or ref.first_offset is None or ref.last_offset is None:
        return None, "It was made from a file, and names no offsets."
    topic = ref.topic or default_topic
    if await broker.find_partitions(topic) is None:
        return None, f"Topic {topic} no longer exists."
    present = (await broker.bounds(topic)).get(ref.partition, range(0))
    offsets = range(max(ref.first_offset, present.start), min(ref.last_offset + 1, present.stop))
    limits = {name: getattr(sizes, name) for name in TurnSizeSettings.model_fields}
    settings = AssemblySettings(**limits, **_NO_TIMEOUTS)
    assembler = Assembler(settings, is_failure, Checkpoint.at(offsets.start), always_wait=True)
    async for record in scan(broker, topic, {ref.partition: offsets}):
        try:
            envelope, _ = read_envelope(record.value or b"")
        except Unreadable:
            continue
        if envelope.trace_id == ref.trace_id:
            assembler.add([record], time.time())
    assembler.end_all()
    # Without its first events a turn has another id, and then its `turn_id` must do.
    turn = max(
        (turn for buffer in assembler.ended for turn in turns_of(buffer, topic, ref.partition)[0]),
        key=lambda turn: (turn.reflection_id == reflection.reflection_id, turn.turn_id == reflection.turn_id),
        default=None,
    )
    place = f"{topic} partition {ref.partition}, offsets {ref.first_offset} to {ref.last_offset}"
    if present.start > ref.first_offset:
        return turn, f"Retention has removed {'the first of ' if turn else ''}its events ({place})."
    return (
        turn,
        None if turn else f"Its events are no longer at {place}: the topic was compacted or recreated.",
    )
