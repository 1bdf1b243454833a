"""A turn that has ended: its events in order, and its identity."""

import hashlib
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from afterwit.contracts.events import REQUEST, epoch_seconds
from afterwit.contracts.reflection import TelemetryRef
from afterwit.text.values import parsed
from afterwit.turns.events import Event, encode_event, read_envelope, read_events

_canonical = msgspec.json.Encoder(order="sorted").encode
_step = attrgetter("step")


class DeclaredTool(NamedTuple):
    """A tool that the agent was given."""

    name: str
    description: Any
    parameters: Any
    annotations: dict[str, Any] | None = None
    """MCP's `readOnlyHint` and the like, as they were spelled."""


class Turn(msgspec.Struct, frozen=True, gc=False):
    """Its events are not redacted. It is incomplete if none of them is `reply_ready`."""

    ref: TelemetryRef
    turn_id: str | None
    events: list[Event]
    record_time: float | None = None

    @classmethod
    def from_records(
        cls, ref: TelemetryRef, turn_id: str | None, records: list[bytes], record_time: float | None = None
    ) -> "Turn":
        return cls(ref, turn_id, in_order(read_events(records)), record_time)

    @classmethod
    def from_documents(cls, documents: Iterable[dict[str, Any]]) -> "Turn":
        """Builds a turn from one turn's parsed events, of which there must be at least one."""
        records = [encode_event(document) for document in documents]
        envelope, _ = read_envelope(records[0])
        return cls.from_records(TelemetryRef(trace_id=envelope.trace_id), envelope.turn_id, records)

    @property
    def is_system(self) -> bool:
        """The first `kind` that the turn states decides."""
        for event in self.events:
            if event.kind:
                return event.kind.startswith("system:")
        return False

    @property
    def time(self) -> float | None:
        stated = epoch_seconds(self.events[0].timestamp)
        return self.record_time if stated is None else stated

    @property
    def reflection_id(self) -> str:
        """Stored ids depend on this recipe: it must not change."""
        first = self.events[0]
        # Lets a converter add fields to a first event whose id is stored already.
        added = first.not_in_id if isinstance(first.not_in_id, list) else []
        given = (first.some_fields(lambda name: name not in added) if added else first.fields()).items()
        fields = {name: value for name, value in given if value is not None and name not in _LOOSELY_TYPED}
        fields.pop("not_in_id", None)
        if "timestamp" not in added:
            seconds = epoch_seconds(first.timestamp)
            fields["timestamp"] = None if seconds is None else round(seconds * 1000)
        text = None if "text" in added else first.text
        identity = [self.ref.trace_id, self.turn_id, fields, first.agent, text, first.call_id]
        return hashlib.sha256(_canonical(identity)).hexdigest()[:32]

    @property
    def instructions(self) -> Any:
        return self._of_request("instructions")

    @property
    def history(self) -> Any:
        """As it was given. `ingest.history` reads it."""
        return self._of_request("history")

    @property
    def declared_tools(self) -> list[DeclaredTool]:
        """Also reads a list of names, and the shapes in which OpenAI and Anthropic take tools."""
        given, tools = self._of_request("tools"), []
        given = parsed(given) if isinstance(given, str) else given
        for entry in given if isinstance(given, list) else ():
            tool = entry.get("function", entry) if isinstance(entry, dict) else {"name": entry}
            if isinstance(tool, dict) and isinstance(tool.get("name"), str):
                parameters = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
                hints = tool.get("annotations") or (isinstance(entry, dict) and entry.get("annotations"))
                annotations = hints if isinstance(hints, dict) else None
                tools.append(DeclaredTool(tool["name"], tool.get("description"), parameters, annotations))
        return tools

    def _of_request(self, name: str) -> Any:
        """A conversation that the agent opens has no request, and states these on its first event."""
        request = next((event for event in self.events if event.operation == REQUEST), self.events[0])
        return request.some_fields(name.__eq__).get(name)

    def step_of(self, index: int) -> int:
        """The number by which failures, prompts and evidence name the event at `index`."""
        step = self.events[index].step
        return index + 1 if step is None else step


# Fields that normalising may rewrite; a turn's id must not depend on whether that happened.
_LOOSELY_TYPED = frozenset(
    {"agent", "session_id", "kind", "text", "call_id", "latency_ms", "success", "status", "reason"}
    | {"check", "by", "shown", "withheld", "ok", "paused", "event"}
)


def in_order(events: list[Event]) -> list[Event]:
    """Sorts by step. An event with no step stays behind the one that it followed.

    A turn with no steps at all is sorted by time, if every event has one.
    """
    try:
        return sorted(events, key=_step)
    except TypeError:
        steps = [event.step for event in events]
    stated = [step for step in steps if step is not None]
    keys: list[float] = []
    if stated:
        previous = min(stated) - 1
        for step in steps:
            previous = previous if step is None else step
            keys.append(previous)
    else:
        for event in events:
            seconds = epoch_seconds(event.timestamp)
            if seconds is None:
                return events
            keys.append(seconds)
    return [events[index] for index in sorted(range(len(events)), key=keys.__getitem__)]
