"""The records of one open turn, and which further events belong to it."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from typing import Final, Literal, NamedTuple

import msgspec

from afterwit.contracts.events import EVENTS_CUT, FEEDBACK, REPLY, REQUEST
from afterwit.turns.assembly.trimming import pair_calls, trim
from afterwit.turns.assembly.window import MOST_FINGERPRINTS, Arrival, EndedTurn, Key
from afterwit.turns.events import Envelope, Event, canonical, read_envelope, read_event, read_events
from afterwit.turns.turn import in_order

# What Python spends beyond the payload, so that the byte limits also hold for tiny events and turns.
EVENT_OVERHEAD: Final = 80
TURN_OVERHEAD: Final = 600

_INHERITED_EVENTS: Final = 2000
_WAITS_FOR_A_PERSON: Final = re.compile(
    "agent_message|gate_blocked|escalated|approval|confirm|wait|pause|interrupt"
)
_FEEDBACK: Final = FEEDBACK.encode()
_opening: Final = attrgetter("step", "operation", "call_id")


class GivenFeedback(NamedTuple):
    """A `feedback_received` event, and where it went."""

    offset: int
    time: float
    value: bytes
    place: Literal["in_turn", "outside", "handed_back"]
    """It is `handed_back` if the events that it had joined made no turn for it."""


class Buffer:
    """One turn's records so far. Its `marker` is the `reply_ready` event, once that has come."""

    __slots__ = (
        "_at_marker",
        "_awaited_events",
        "born",
        "ends_at",
        "first_offset",
        "gap_ended",
        "has_request",
        "key",
        "last_offset",
        "last_seen",
        "marker",
        "marker_offset",
        "offsets",
        "opened",
        "previous",
        "records",
        "restored",
        "size",
        "steps",
        "trace_id",
        "trimmed",
        "turn_id",
        "waiting_at",
        "window_start",
    )

    def __init__(
        self,
        key: Key,
        envelope: Envelope,
        offset: int,
        time: float,
        window_start: int,
        previous: EndedTurn | None,
    ) -> None:
        self.key = key
        self.trace_id = envelope.trace_id
        self.turn_id = envelope.turn_id
        self.first_offset = self.last_offset = self.marker_offset = offset
        self.opened = self.last_seen = time
        self.born = 0.0
        """The clock's `age` when it opened."""
        self.window_start = window_start
        self.previous = previous
        """The last turn with this key, if it is still in the repeat window."""
        self.records: list[bytes] = []
        self.offsets: dict[int, int] = {}
        """By each record's hash. Kept only after a `previous` turn, when the records may prove to be late."""
        self.steps: list[int | None] = []
        self.size = TURN_OVERHEAD
        self.has_request = False
        self.marker: Envelope | None = None
        self.ends_at: float | None = None
        """Set while it waits out a grace period."""
        self.waiting_at: int | None = None
        """Its last offset when it was last found to be waiting."""
        self.gap_ended: float | None = None
        """For one that began soon after offsets were lost, when that gap ended. Infinite if it was open."""
        self.restored = False
        """Whether a checkpoint named it."""
        self.trimmed = b""
        """Fingerprints of the records from before it was cut."""
        self._at_marker: EndedTurn | None = None
        self._awaited_events = 0

    def admits(self, envelope: Envelope, record: bytes, idle: bool) -> Arrival | None:
        """None if the event belongs here; `NEW` if it ends this turn and begins another."""
        step = envelope.step
        if self.previous is not None and self._repeats_previous(self.previous, envelope, record):
            return Arrival.REPEAT
        if self.restored:
            return None
        if self.marker is not None:
            # Waiting for stragglers: whatever would have been late or a repeat joins in.
            so_far = self._at_marker = self._at_marker or self.summary()
            so_far.has_request = self.has_request
            return Arrival.NEW if so_far.classify(envelope, record) is Arrival.NEW else None
        if envelope.operation != REQUEST:
            return None
        taken = step is not None and step in self.steps
        if self.has_request:
            again = (idle or taken) and not (self._has_equal(record, step) and _is_stamped(record))
            return Arrival.NEW if again else None
        if taken and step != self.steps[-1]:
            return Arrival.NEW
        if self.previous is not None and not self._follows_request(self.previous, step):
            return Arrival.NEW
        return None

    def _has_equal(self, record: bytes, step: int | None) -> bool:
        others = (other for other, at in zip(self.records, self.steps, strict=True) if at == step)
        return canonical(record) in map(canonical, others)

    def _repeats_previous(self, previous: EndedTurn, envelope: Envelope, record: bytes) -> bool:
        step, first, latest = envelope.step, self.steps[0], self.steps[-1]
        if (step is None and envelope.timestamp is None) or not previous.holds(record):
            return False
        if (
            envelope.timestamp is not None
            or step is None
            or first is None
            or first > (previous.last_step or 0)
        ):
            return True
        # A second turn whose steps start again may well have some equal events. There, one is a repeat
        # only if it is not the next in line.
        if step == latest:
            return envelope.operation in (REQUEST, REPLY)
        skips_ahead = previous.steps is None and latest is not None and step > latest + 1
        return skips_ahead or step < first or step in self.steps

    def _follows_request(self, previous: EndedTurn, request_step: int | None) -> bool:
        """Whether the events so far overtook this request, or are stragglers of the turn before."""
        first = min((step for step in self.steps if step is not None), default=None)
        if first is None or request_step is None:
            return False
        last = previous.last_step
        return request_step < first and (last is None or not request_step <= last < first)

    def _is_orderly(self) -> bool:
        """Steps 1, 2, 3… in that order, as in nearly every turn: nothing is missing, and nothing repeated."""
        steps = self.steps
        return steps[-1] == len(steps) and steps == list(range(1, len(steps) + 1))

    def misses_steps(self) -> bool:
        if self.trimmed or self.marker is None or self.marker.step is None:
            return False
        if len(self.steps) < self._awaited_events:
            return True
        if self.marker.step <= len(self.steps) and self._is_orderly():
            return False
        steps = {step for step in self.steps if step is not None}
        first, before = min(steps), self.previous.last_step if self.previous else None
        missing = max(self.marker.step - first + 1 - len(steps), int(first > max(1, (before or 0) + 1)))
        self._awaited_events = len(self.steps) + missing
        return missing > 0

    @property
    def is_resent(self) -> bool:
        """The turn before, spelled another way: it would get the same id."""
        if self.previous is None or self.previous.opening != hash(canonical(self.records[0])):
            return False
        return _is_stamped(self.records[0])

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
        return again and previous.events > 1 and len(self.records) - len(self.feedback()) == 1

    def is_waiting(self) -> bool:
        """Whether its silence has a visible cause: a call with no result yet, or a question to a person."""
        if self.marker is not None or self.is_stragglers:
            return False
        events = [
            event for event in in_order(list(map(read_event, self.records))) if event.operation != FEEDBACK
        ]
        last = events[-1]
        return bool(last.paused or _WAITS_FOR_A_PERSON.search(last.operation) or pair_calls(events)[1])

    def mark_loss(self) -> bool:
        """Adds an `events_cut` event if some of its events never came, so that it cannot pass as clean."""
        if lost := self._lost_at_start():
            unread = "the turn's start"
        elif self.gap_ended == math.inf:
            lost, unread = 1, "events that retention removed"
        else:
            return False
        cut = {"trace_id": self.trace_id, "operation": EVENTS_CUT, "events": lost, "unread": unread}
        self.records.append(msgspec.json.encode(cut))
        return True

    def _lost_at_start(self) -> int:
        """The least number of events. With no steps to go by, only a gap makes a missing request suspect."""
        if self.has_request:
            return 0
        first = min((step for step in self.steps if step is not None), default=None)
        if first is None:
            return int(self.gap_ended is not None and self.previous is None)
        # A trace's steps either go on from turn to turn, or start again.
        before = (self.previous and self.previous.last_step) or 0
        skipped = first - 1 - (before if before < first else 0)
        unnumbered = next(index for index, step in enumerate(self.steps) if step is not None)
        return max(0, skipped - unnumbered)

    def offset_of(self, record: bytes) -> int:
        return self.offsets.get(hash(record), self.first_offset)

    def feedback(self) -> list[GivenFeedback]:
        """Its feedback, as it is handed back if no turn takes it."""
        likely = (record for record in self.records if _FEEDBACK in record)
        found = (record for record in likely if read_envelope(record)[0].operation == FEEDBACK)
        return [GivenFeedback(self.last_offset, self.last_seen, record, "handed_back") for record in found]

    def drop_repeats(self) -> int:
        """Keeps the first of equal events that carry a step or a timestamp."""
        if self._is_orderly():
            return 0
        count = len(self.records)
        shares_steps = len(set(self.steps)) < count - max(0, self.steps.count(None) - 1)
        if not shares_steps and len(set(self.records)) == count:
            return 0
        # Comparing whole events takes long, so only those are compared that begin alike.
        openings = list(map(_opening, read_events(self.records)))
        alike = Counter(openings)
        seen: set[bytes] = set()
        kept = []
        for record, opening in zip(self.records, openings, strict=True):
            identity = canonical(record) if alike[opening] > 1 else record
            if identity not in seen or not _is_stamped(record):
                seen.add(identity)
                kept.append(record)
        if len(kept) < count:
            self._hold(kept)
        return count - len(kept)

    def cut_to(self, size: int, events: int, is_failure: Callable[[Event], bool]) -> None:
        self.trimmed = (self.trimmed + self._fingerprints())[-8 * MOST_FINGERPRINTS :]
        self._hold(trim(self.trace_id, self.records, size, events, is_failure))

    def _hold(self, records: list[bytes]) -> None:
        self.records = records
        self.offsets = {key: self.offsets[key] for key in map(hash, records) if key in self.offsets}
        self._awaited_events = 0
        self.steps = [read_envelope(record)[0].step for record in records]
        self.size = TURN_OVERHEAD + sum(map(len, records)) + EVENT_OVERHEAD * len(records)

    def _fingerprints(self) -> bytes:
        return array("q", map(hash, self.records)).tobytes()

    def summary(self) -> EndedTurn:
        fingerprints = self.trimmed + self._fingerprints()
        if self.previous is not None:
            fingerprints = bytes(self.previous.fingerprints[-8 * _INHERITED_EVENTS :]) + fingerprints
        end_time = self.marker.timestamp if self.marker else None
        opening = hash(canonical(self.records[0]))
        ended = EndedTurn(
            fingerprints, opening, len(self.records), end_time, self.has_request, self.marker is not None
        )
        if self._is_orderly():
            ended.first_step, ended.last_step = 1, len(self.steps)
        elif steps := {step for step in self.steps if step is not None}:
            ended.first_step, ended.last_step = min(steps), max(steps)
            if len(steps) <= ended.last_step - ended.first_step and not self.trimmed:
                ended.steps = frozenset(steps)
        return ended


def _is_stamped(record: bytes) -> bool:
    envelope, _ = read_envelope(record)
    return envelope.step is not None or envelope.timestamp is not None
