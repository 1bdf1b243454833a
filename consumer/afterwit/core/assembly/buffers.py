"""The records of one open turn, or of one trace's spans."""

from array import array
from collections.abc import Callable
from typing import Final

import msgspec

from afterwit.contracts.events import REQUEST
from afterwit.core.assembly.trimming import trim
from afterwit.core.assembly.window import Arrival, Ended, Key
from afterwit.core.events import Envelope, Event, read_envelope
from afterwit.errors import Unreadable

# What Python spends beyond the payload, so that the byte limits also hold for tiny events and turns.
EVENT_OVERHEAD: Final = 80
TURN_OVERHEAD: Final = 600

_INHERITED_EVENTS: Final = 2000
_REMEMBERED_OF_CUT_TURN: Final = 100_000


class Buffer:
    __slots__ = (
        "ends_at",
        "first_offset",
        "has_request",
        "key",
        "last_offset",
        "last_seen",
        "marker",
        "marker_offset",
        "opened",
        "previous",
        "records",
        "restored",
        "size",
        "steps",
        "trace_id",
        "trimmed",
        "turn_id",
        "window_start",
    )

    def __init__(
        self,
        key: Key,
        envelope: Envelope,
        offset: int,
        time: float,
        window_start: int,
        previous: Ended | None,
    ) -> None:
        self.key = key
        self.trace_id = envelope.trace_id
        self.turn_id = envelope.turn_id
        self.first_offset = self.last_offset = self.marker_offset = offset
        self.opened = self.last_seen = time
        self.window_start = window_start
        self.previous = previous
        """The last turn with this key, if it is still in the repeat window."""
        self.records: list[bytes] = []
        self.steps: list[int | None] = []
        self.size = TURN_OVERHEAD
        self.has_request = False
        self.marker: Envelope | None = None
        self.ends_at: float | None = None
        """Set while it waits out a grace period."""
        self.restored = False
        """Whether a checkpoint named it."""
        self.trimmed = b""
        """Fingerprints of the records from before it was cut."""

    def admits(self, envelope: Envelope, record: bytes, idle: bool) -> Arrival | None:
        """None if the event belongs here; `NEW` if it ends this turn and begins another."""
        step = envelope.step
        if self.previous is not None and self._repeats_previous(self.previous, envelope, record):
            return Arrival.REPEAT
        if self.restored:
            return None
        if self.marker is not None:
            # Waiting for stragglers: whatever would have been late or a repeat joins in.
            return Arrival.NEW if self.summary().classify(envelope, record) is Arrival.NEW else None
        if envelope.operation != REQUEST:
            return None
        if self.has_request:
            restarts = step is not None and step in self.steps and record not in self.records
            return Arrival.NEW if restarts or idle else None
        if self.previous is not None and not self._follows_request(self.previous, step):
            return Arrival.NEW
        return None

    def _repeats_previous(self, previous: Ended, envelope: Envelope, record: bytes) -> bool:
        # A second turn whose steps start again may well have some equal events, so a step alone
        # marks a repeat only where this turn has no room for it.
        step, first = envelope.step, self.steps[0] if self.steps else None
        no_room = step is not None and first is not None and (step in self.steps or step < first)
        return (envelope.timestamp is not None or no_room) and previous.holds(record)

    def _follows_request(self, previous: Ended, request_step: int | None) -> bool:
        """Whether the events so far overtook this request, or are stragglers of the turn before."""
        first = min((step for step in self.steps if step is not None), default=None)
        if first is None or request_step is None:
            return False
        last = previous.last_step
        return request_step < first and (last is None or not request_step <= last < first)

    def misses_steps(self) -> bool:
        steps = set(self.steps)
        steps.discard(None)
        if not steps or self.trimmed or self.marker is None or self.marker.step is None:
            return False
        first: int = min(steps)  # type: ignore[type-var,assignment]
        expected = (
            1 if self.previous is None or self.previous.last_step is None else self.previous.last_step + 1
        )
        return first > max(1, expected) or len(steps) <= self.marker.step - first

    @property
    def is_whole(self) -> bool:
        return self.marker is not None

    @property
    def is_stragglers(self) -> bool:
        """Events that followed a marker, and never became a turn with a request or an end of its own."""
        previous = self.previous
        if previous is None or self.has_request:
            return False
        if self.marker is None:
            return True
        # Only the marker again: unstamped, or written anew.
        again = (
            self.marker.step == previous.last_step if self.marker.step else previous.holds(self.records[0])
        )
        return len(self.records) == 1 and previous.events > 1 and again

    def drop_repeats(self) -> int:
        """Keeps the first of equal records that carry a step or a timestamp."""
        if len(set(self.records)) == len(self.records):
            return 0
        seen: set[bytes] = set()
        kept = []
        for record in self.records:
            if record in seen:
                envelope, _ = read_envelope(record)
                if envelope.step is not None or envelope.timestamp is not None:
                    continue
            seen.add(record)
            kept.append(record)
        dropped = len(self.records) - len(kept)
        self._hold(kept)
        return dropped

    def cut_to(self, size: int, events: int, is_failure: Callable[[Event], bool]) -> None:
        self.trimmed = (self.trimmed + self._fingerprints())[-8 * _REMEMBERED_OF_CUT_TURN :]
        self._hold(trim(self.trace_id, self.records, size, events, is_failure))

    def _hold(self, records: list[bytes]) -> None:
        self.records = records
        self.steps = [read_envelope(record)[0].step for record in records]
        self.size = TURN_OVERHEAD + sum(map(len, records)) + EVENT_OVERHEAD * len(records)

    def _fingerprints(self) -> bytes:
        return array("q", map(hash, self.records)).tobytes()

    def summary(self) -> Ended:
        fingerprints = self.trimmed + self._fingerprints()
        if self.previous is not None:
            fingerprints = self.previous.fingerprints[-8 * _INHERITED_EVENTS :] + fingerprints
        end_time = self.marker.timestamp if self.marker else None
        ended = Ended(fingerprints, len(self.records), end_time, self.has_request, self.marker is not None)
        if steps := {step for step in self.steps if step is not None}:
            ended.first_step, ended.last_step = min(steps), max(steps)
            if len(steps) <= ended.last_step - ended.first_step and not self.trimmed:
                ended.steps = frozenset(steps)
        return ended


class SpanLinks(msgspec.Struct, gc=False):
    span_id: str
    parent_span_id: str | None = None
    root: bool = False


_decode_links = msgspec.json.Decoder(SpanLinks).decode


def read_links(record: bytes) -> SpanLinks:
    try:
        return _decode_links(record)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable("not_an_event", f"not a span event: {error}") from None


class SpanBuffer(Buffer):
    """Its `marker` is the latest root span. It may hold several turns, or none."""

    __slots__ = ("parents",)

    def __init__(
        self,
        key: Key,
        envelope: Envelope,
        offset: int,
        time: float,
        window_start: int,
        previous: Ended | None,
    ) -> None:
        super().__init__(key, envelope, offset, time, window_start, previous)
        self.parents: dict[str, str | None] = {}

    def _awaited(self) -> frozenset[str]:
        return frozenset(filter(None, self.parents.values())).difference(self.parents)

    @property
    def is_whole(self) -> bool:
        """A span whose parent is yet to come belongs to a run that is still going."""
        return self.marker is not None and (bool(self.trimmed) or not self._awaited())

    @property
    def is_stragglers(self) -> bool:
        return False

    def judged_runs(self) -> set[str]:
        """The spans here that enclose ones which were published earlier, after an idle timeout."""
        judged: set[str] = set()
        span: str | None
        for span in (self.previous and self.previous.awaited_spans) or ():
            while span is not None and span not in judged:
                judged.add(span)
                span = self.parents.get(span)
        return judged

    def cut_to(self, size: int, events: int, is_failure: Callable[[Event], bool]) -> None:
        super().cut_to(size, events, is_failure)
        self.parents.clear()

    def _fingerprints(self) -> bytes:
        return array("q", map(hash, self.parents)).tobytes()

    def summary(self) -> Ended:
        ended = super().summary()
        inherited = self.judged_runs() - self.parents.keys()
        ended.awaited_spans = (self._awaited() | inherited) or None
        return ended
