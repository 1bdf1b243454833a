"""Reads a reflection, and the events that it rests on, back from Kafka."""

import json
from collections import deque
from typing import Any, Final

from pydantic import BaseModel

from afterwit.contracts.reflection import Reflection
from afterwit.errors import Unreadable
from afterwit.ingest.numbering import TAKE_NO_STEP
from afterwit.ingest.reflections import read_record
from afterwit.kafka import Cluster
from afterwit.kafka.scanning import scan
from afterwit.mining import Miner
from afterwit.runtime.read_back import read_back
from afterwit.settings.assembly import TurnSizeSettings
from afterwit.settings.kafka import InputSettings
from afterwit.settings.mining import MiningSettings
from afterwit.settings.redaction import RedactionSettings
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn

MOST_MATCHES: Final = 100


class ExplainSettings(TurnSizeSettings, MiningSettings, RedactionSettings, InputSettings):
    """The settings of `run` that decide which events of a turn are kept, and what is hidden in them."""


class ShownEvent(BaseModel):
    """A redacted event, and whether the reflection cites it or counts it as a failure."""

    step: int
    cited: bool
    failed: bool
    event: dict[str, Any]


class Explanation(BaseModel):
    reflection: Reflection
    events: list[ShownEvent]
    note: str | None = None
    """Why events are missing, if any are."""


async def find_reflections(cluster: Cluster, topic: str, wanted: str) -> list[Reflection]:
    """The last ones whose own id, or whose trace's, is `wanted`."""
    found: deque[Reflection] = deque(maxlen=MOST_MATCHES)
    needle = json.dumps(wanted, ensure_ascii=False).encode(errors="replace")
    async for record in scan(cluster, topic):
        if record.value and needle in record.value:
            try:
                reflection = read_record(record.value)
            except Unreadable:
                continue
            if wanted in (reflection.reflection_id, reflection.telemetry_ref.trace_id):
                found.append(reflection)
    return list(found)


async def explain(cluster: Cluster, reflection: Reflection, settings: ExplainSettings) -> Explanation:
    """Reads the reflection's events again, by their offsets."""
    redactor = Redactor.of(settings)
    is_failure = Miner(settings, redactor).is_failure
    turn, note = await read_back(cluster, reflection, settings.topic, settings, is_failure)
    return Explanation(
        reflection=reflection, events=_shown(turn, reflection, redactor) if turn else [], note=note
    )


def _shown(turn: Turn, reflection: Reflection, redactor: Redactor) -> list[ShownEvent]:
    documents = [event.fields() for event in turn.events]
    redactor = redactor.knowing(event.record for event in turn.events)
    cited, failed = set(reflection.evidence or ()), {failure.step for failure in reflection.failure_path}
    return [
        ShownEvent(
            step=(step := turn.step_of(index)),
            cited=step in cited,
            failed=step in failed and document["operation"] not in TAKE_NO_STEP,
            event=redactor.value(document) | {"trace_id": turn.ref.trace_id},
        )
        for index, document in enumerate(documents)
    ]
