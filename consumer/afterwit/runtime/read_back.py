"""Reads a published turn's events again, by the offsets in its reflection."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Final, NamedTuple

from afterwit.contracts.reflection import Reflection
from afterwit.errors import Unreadable
from afterwit.ingest.buffered import turns_of
from afterwit.kafka import Cluster
from afterwit.kafka.scanning import scan
from afterwit.settings.assembly import AssemblySettings, TurnSizeSettings
from afterwit.turns.assembly import Assembler
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.events import Event, read_envelope
from afterwit.turns.records import Record
from afterwit.turns.turn import Turn

# The offsets already say where the turn ends, so no timeout may end it sooner.
_NO_TIMEOUTS: Final = dict.fromkeys(("idle_timeout", "max_turn_age", "reorder_grace", "span_grace"), 1e12)
# Passing over this many records takes less time than a new reader does.
_NEAR: Final = 5000


class _Wanted(NamedTuple):
    at: int
    reflection: Reflection
    offsets: range


async def read_back(
    broker: Cluster,
    reflection: Reflection,
    default_topic: str,
    sizes: TurnSizeSettings,
    is_failure: Callable[[Event], bool],
) -> tuple[Turn | None, str | None]:
    """The turn, or what is left of it, and why events are missing if any are."""
    return (await read_all_back(broker, [reflection], default_topic, sizes, is_failure))[0]


async def read_all_back(
    broker: Cluster,
    reflections: Sequence[Reflection],
    default_topic: str,
    sizes: TurnSizeSettings,
    is_failure: Callable[[Event], bool],
) -> list[tuple[Turn | None, str | None]]:
    """As `read_back`. Turns that lie near each other are read in one pass."""
    limits = {name: getattr(sizes, name) for name in TurnSizeSettings.model_fields}
    settings = AssemblySettings(**limits, **_NO_TIMEOUTS)
    found: list[tuple[Turn | None, str | None]] = []
    places: defaultdict[tuple[str, int], list[_Wanted]] = defaultdict(list)
    for at, reflection in enumerate(reflections):
        ref = reflection.telemetry_ref
        found.append((None, "It was made from a file, and names no offsets."))
        if not (ref.partition is None or ref.first_offset is None or ref.last_offset is None):
            offsets = range(ref.first_offset, ref.last_offset + 1)
            places[ref.topic or default_topic, ref.partition].append(_Wanted(at, reflection, offsets))
    for (topic, partition), wanted in places.items():
        if await broker.find_partitions(topic) is None:
            for each in wanted:
                found[each.at] = None, f"Topic {topic} no longer exists."
            continue
        present = (await broker.bounds(topic)).get(partition, range(0))
        for span, near in _stretches(wanted):
            assemblers = {
                each.at: Assembler(
                    settings,
                    is_failure,
                    Checkpoint.at(max(each.offsets.start, present.start)),
                    always_wait=True,
                )
                for each in near
            }
            offsets = range(max(span.start, present.start), min(span.stop, present.stop))
            await _feed(scan(broker, topic, {partition: offsets}), near, assemblers)
            for each in near:
                found[each.at] = _assembled(each, assemblers[each.at], topic, partition, present)
    return found


def _stretches(wanted: list[_Wanted]) -> list[tuple[range, list[_Wanted]]]:
    stretches: list[tuple[range, list[_Wanted]]] = []
    for each in sorted(wanted, key=lambda each: each.offsets.start):
        if stretches and each.offsets.start <= stretches[-1][0].stop + _NEAR:
            span, near = stretches.pop()
            stretches.append((range(span.start, max(span.stop, each.offsets.stop)), [*near, each]))
        else:
            stretches.append((each.offsets, [each]))
    return stretches


async def _feed(
    records: AsyncIterator[Record], wanted: list[_Wanted], assemblers: dict[int, Assembler]
) -> None:
    by_trace = defaultdict(list)
    for each in wanted:
        by_trace[each.reflection.telemetry_ref.trace_id].append(each)
    async for record in records:
        try:
            envelope, _ = read_envelope(record.value or b"")
        except Unreadable:
            continue
        for each in by_trace.get(envelope.trace_id, ()):
            if record.offset in each.offsets:
                assemblers[each.at].add([record], time.time())


def _assembled(
    wanted: _Wanted, assembler: Assembler, topic: str, partition: int, present: range
) -> tuple[Turn | None, str | None]:
    _, reflection, offsets = wanted
    assembler.end_all()
    # Without its first events a turn has another id, and then its `turn_id` must do.
    turn = max(
        (turn for buffer in assembler.ended for turn in turns_of(buffer, topic, partition)[0]),
        key=lambda turn: (turn.reflection_id == reflection.reflection_id, turn.turn_id == reflection.turn_id),
        default=None,
    )
    place = f"{topic} partition {partition}, offsets {offsets.start} to {offsets.stop - 1}"
    if present.start > offsets.start:
        return turn, f"Retention has removed {'the first of ' if turn else ''}its events ({place})."
    return (
        turn,
        None if turn else f"Its events are no longer at {place}: the topic was compacted or recreated.",
    )
