"""Decides, for one partition, which turn each record belongs to and when each turn has ended."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import repeat

from afterwit.contracts.dead_letter import LATE
from afterwit.contracts.events import FEEDBACK, REPLY, REQUEST, SPAN
from afterwit.errors import Unreadable
from afterwit.settings.assembly import AssemblySettings
from afterwit.turns.assembly.buffers import EVENT_OVERHEAD, Buffer, GivenFeedback
from afterwit.turns.assembly.clock import MAX_SKEW, SAMPLE_EVERY, Clock
from afterwit.turns.assembly.feedback import FeedbackIndex
from afterwit.turns.assembly.spans import SpanBuffer, read_links
from afterwit.turns.assembly.timeouts import Timeouts
from afterwit.turns.assembly.window import Arrival, Key, RepeatWindow
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.events import OWN_OPERATIONS, Envelope, Event, plain_envelopes, read_envelope
from afterwit.turns.records import PlainRecord, Record

_NEEDS_A_LOOK = frozenset({REQUEST, REPLY, SPAN, FEEDBACK, *OWN_OPERATIONS})
_CAME_LATE = "it came after its turn had ended"


def _read_within(most_bytes: int, value: bytes) -> tuple[Envelope, bytes]:
    if len(value) > most_bytes:
        raise Unreadable("too_large", f"{len(value)} bytes; --max-record-bytes is {most_bytes}")
    return read_envelope(value)


class Assembler:
    """Starts from a checkpoint, and must be fed from its `read_from`.

    Below the checkpoint's position it is restoring: it assembles as usual, to refill the repeat
    window, but gives out only the turns that the checkpoint lists as unpublished.
    """

    def __init__(
        self,
        settings: AssemblySettings,
        is_failure: Callable[[Event], bool],
        checkpoint: Checkpoint,
        *,
        always_wait: bool = False,
    ) -> None:
        """`always_wait` is for files: every turn waits out the reorder grace, and once the input has been
        seen out of order, a turn that misses steps waits up to the idle timeout.
        """
        self.position = checkpoint.read_from
        self.ended: list[Buffer] = []
        """For the caller to take, and to `release` once their reflections are on their way out."""
        self.unreadable: list[tuple[Record, Unreadable]] = []
        """The records that become dead letters, late ones too."""
        self.feedback: list[GivenFeedback] = []
        self.counts: Counter[str] = Counter()
        self.lost_turns = 0
        self._settings = settings
        self._is_failure = is_failure
        self._always_wait = always_wait
        self._restoring = checkpoint if checkpoint.read_from < checkpoint.position else None
        self._clock = Clock(settings.idle_timeout)
        self._window = RepeatWindow(self.position, settings.repeat_window, settings.repeat_window_records)
        self._open: dict[Key, Buffer] = {}
        self._feedback_index = FeedbackIndex()
        self._timeouts = Timeouts(settings, self._clock, self._open)
        self._unpublished: dict[int, Buffer] = {}
        self._after_gap: float | None = None
        """The time of the first record after a gap; infinite until that has come."""
        self._until_sample = 1
        self._batches_behind = math.inf
        self._saw_disorder = False
        self._added_bytes = self._removed_bytes = 0

    @property
    def restoring(self) -> bool:
        return self._restoring is not None

    @property
    def open_turns(self) -> int:
        return len(self._open)

    @property
    def open_bytes(self) -> int:
        return self._added_bytes - self._removed_bytes

    def buffers(self) -> list[Buffer]:
        return list(self._open.values())

    def add(self, records: Sequence[Record], now: float) -> None:
        """The hot loop: most events only join their turn, and take no call."""
        settings, clock, open_buffers = self._settings, self._clock, self._open
        max_record, max_bytes = int(settings.max_record_bytes), int(settings.max_turn_bytes)
        max_events = settings.max_turn_events
        events = added_bytes = 0
        restoring, until_sample, offset = self._restoring, self._until_sample, self.position - 1
        time, highest, seen = clock.latest, clock.highest, max(clock.highest, clock.now)
        self._batches_behind += 1
        values = [record.value or b"" for record in records]
        envelopes = plain_envelopes(values, max_record) or repeat(None)
        for record, value, envelope in zip(records, values, envelopes, strict=False):
            offset = record.offset
            if restoring is not None and offset >= restoring.position:
                self._finish_restoring()
                restoring, events = None, 0
            time = record.timestamp / 1000
            if time > highest:
                if time > now:
                    time = (highest or now) if time > now + MAX_SKEW else now
                highest = clock.highest = time
                seen = time if time > clock.now else clock.now
            until_sample -= 1
            if not until_sample:
                until_sample = SAMPLE_EVERY
                self._note_jump(clock.sample(time))
                self._expire(offset)
                highest, seen = clock.highest, max(clock.highest, clock.now)
            try:
                if envelope is None:
                    envelope, value = _read_within(max_record, value)
                key = envelope.trace_id if envelope.turn_id is None else (envelope.trace_id, envelope.turn_id)
                buffer = open_buffers.get(key)
                plain = not (
                    buffer is None
                    or envelope.operation in _NEEDS_A_LOOK
                    or buffer.previous is not None
                    or buffer.marker is not None
                    or restoring is not None
                )
                if not plain:
                    buffer = self._place(key, buffer, envelope, value, offset, max(time, clock.now))
            except Unreadable as problem:
                if restoring is None:
                    self.unreadable.append((record, problem))
                    if problem.cause == LATE:
                        self.counts[LATE] += 1
                        events += 1
                continue
            events += 1
            if buffer is None:
                continue
            buffer.records.append(value)
            buffer.steps.append(envelope.step)
            buffer.last_offset = offset
            buffer.last_seen = seen
            size = len(value) + EVENT_OVERHEAD
            buffer.size += size
            added_bytes += size
            if buffer.size > max_bytes or len(buffer.records) > max_events:
                self._hold_to_limits(buffer)
            if not plain:
                if buffer.previous is not None:
                    buffer.offsets[hash(value)] = offset
                self._check_end(buffer, offset, envelope)
        self.position, self._until_sample, clock.latest = offset + 1, until_sample, time
        self._added_bytes += added_bytes
        if restoring is None:
            self.counts["events"] += events

    def skip_to(self, position: int) -> None:
        """Passes offsets that hold no record for us, such as transaction markers."""
        self.position = max(self.position, position)
        if self._restoring is not None and self.position >= self._restoring.position:
            self._finish_restoring()

    def note_gap(self) -> None:
        """Reports that what came before the next record is lost or elsewhere, so turns may lack events."""
        self._after_gap = math.inf
        for buffer in self._open.values():
            buffer.gap_ended = math.inf

    def wait(self, seconds: float) -> None:
        """Reports time that passed with nothing left to read."""
        self._clock.wait(seconds)
        self._note_jump(self._clock.move_to(self._clock.latest))
        self._timeouts.discount(self._clock.move_to(self._clock.highest))
        self._batches_behind = 0
        self._expire(self.position)

    def expire_as_of(self, now: float) -> None:
        """Trusts the wall clock, for a run that is about to end and so cannot wait."""
        self._clock.move_to(now)
        self._expire(self.position)

    def end_all(self, which: Callable[[Buffer], bool] | None = None) -> None:
        """For input that has no more to come."""
        for buffer in filter(which, self.buffers()):
            self._end(buffer)

    def release(self, buffer: Buffer) -> None:
        del self._unpublished[buffer.first_offset]

    def reject_as_late(self, buffer: Buffer, records: list[bytes]) -> None:
        """For records that turn out to belong to an earlier turn only once their buffer has ended."""
        self.counts[LATE] += len(records)
        for value in records:
            record = PlainRecord(buffer.offset_of(value), 0, value, buffer.trace_id.encode())
            self.unreadable.append((record, Unreadable(LATE, _CAME_LATE)))

    def unpublished(self) -> list[Buffer]:
        """The turns that are open, or have ended and are not yet released; the oldest first."""
        return list(self._unpublished.values())

    def checkpoint(self) -> Checkpoint:
        """Valid together with the records of every released turn, and all dead letters and feedback."""
        if self._restoring is not None:
            return self._restoring
        unpublished: dict[int, int | None] = {}
        read_from, settled = self._window.start, self.position
        for first, buffer in self._unpublished.items():
            is_open = self._open.get(buffer.key) is buffer
            unpublished[first] = None if is_open else buffer.last_offset
            if not is_open or buffer.ends_at is not None:
                settled = min(settled, buffer.marker_offset)
        if unpublished:
            read_from = min(read_from, next(iter(self._unpublished.values())).window_start)
        return Checkpoint(self.position, read_from, settled, unpublished)

    def cut(self, buffer: Buffer, size: int) -> None:
        before = buffer.size
        self.counts["repeat"] += buffer.drop_repeats()
        buffer.cut_to(size, self._settings.max_turn_events // 2, self._is_failure)
        self._removed_bytes += before - buffer.size

    def evict(self, buffer: Buffer) -> None:
        if not buffer.restored:
            self.counts["evicted"] += 1
            self._end(buffer)

    def _hold_to_limits(self, buffer: Buffer) -> None:
        before = buffer.size
        self.counts["repeat"] += buffer.drop_repeats()
        self._removed_bytes += before - buffer.size
        # Repeats alone are no reason to cut, if dropping them has made real room.
        if buffer.size > before * 0.9:
            self.cut(buffer, self._settings.max_turn_bytes // 2)

    def _place(
        self, key: Key, buffer: Buffer | None, envelope: Envelope, value: bytes, offset: int, time: float
    ) -> Buffer | None:
        """The buffer that the event belongs in, or None if it is dropped. A late one is `Unreadable`."""
        if envelope.operation in OWN_OPERATIONS:
            self.counts["own"] += 1
            return None
        if envelope.operation == SPAN:
            return self._place_span(envelope, value, offset, time)
        if envelope.operation == FEEDBACK:
            return self._place_feedback(buffer, envelope, value, offset, time)
        arrival: Arrival | None = Arrival.NEW
        if not self._is_listed(offset):
            if buffer is not None:
                arrival = buffer.admits(
                    envelope, value, time - buffer.last_seen > self._settings.idle_timeout
                )
            elif (previous := self._window.get(key)) is not None:
                arrival = previous.classify(envelope, value)
                if arrival is Arrival.LATE:
                    previous.add_straggler(envelope, value)
                    self._window.put(key, previous)
        if arrival is Arrival.NEW:
            buffer = self._begin(Buffer, key, envelope, offset, time)
        elif arrival is Arrival.REPEAT:
            self.counts["repeat"] += 1
            return None
        elif arrival is not None or buffer is None:
            raise Unreadable(LATE, _CAME_LATE)
        if envelope.operation == REQUEST:
            buffer.has_request = True
        elif envelope.operation == REPLY and buffer.marker is None:
            buffer.marker, buffer.marker_offset = envelope, offset
        return buffer

    def _place_span(self, envelope: Envelope, value: bytes, offset: int, time: float) -> Buffer | None:
        links = read_links(value)
        key = (envelope.trace_id, None)
        buffer = self._open.get(key)
        listed = self._is_listed(offset)
        previous = self._window.get(key) if buffer is None else buffer.previous
        if not listed:
            if (isinstance(buffer, SpanBuffer) and links.span_id in buffer.parents) or (
                previous is not None and previous.holds(links.span_id)
            ):
                self.counts["repeat"] += 1
                return None
            if (
                previous is not None
                and not links.root
                and previous.seconds_since_end(envelope.timestamp) <= 0
            ):
                raise Unreadable(LATE, _CAME_LATE)
        if listed or buffer is None:
            buffer = self._begin(SpanBuffer, key, envelope, offset, time)
        assert isinstance(buffer, SpanBuffer)
        buffer.parents[links.span_id] = None if links.root else links.parent_span_id
        if links.root:
            buffer.marker, buffer.marker_offset = envelope, offset
        return buffer

    def _place_feedback(
        self, buffer: Buffer | None, envelope: Envelope, value: bytes, offset: int, time: float
    ) -> Buffer | None:
        """It joins its turn if that is open, and never begins one."""
        if self._feedback_index.is_repeat(envelope, value, offset, self._window.start):
            self.counts["repeat"] += 1
            return None
        if buffer is None and envelope.turn_id is None:
            buffer = self._feedback_index.last_turn(envelope.trace_id)
        buffer = buffer or self._open.get((envelope.trace_id, None))
        if self._restoring is None:
            self.feedback.append(GivenFeedback(offset, time, value, "in_turn" if buffer else "outside"))
        return buffer

    def _is_listed(self, offset: int) -> bool:
        return self._restoring is not None and offset in self._restoring.unpublished

    def _begin(self, kind: type[Buffer], key: Key, envelope: Envelope, offset: int, time: float) -> Buffer:
        if (earlier := self._open.get(key)) is not None:
            self._end(earlier)
        previous = self._window.get(key)
        buffer = self._open[key] = kind(key, envelope, offset, time, self._window.start, previous)
        if self._after_gap is not None:
            self._after_gap = min(self._after_gap, time)
            if time <= self._after_gap + self._settings.longest_wait:
                buffer.gap_ended = self._after_gap
        buffer.born, buffer.restored = self._clock.age, self._is_listed(offset)
        if self._restoring is None or buffer.restored:
            self._unpublished[offset] = buffer
        self._feedback_index.turn_began(buffer, envelope)
        self._added_bytes += buffer.size
        self._timeouts.watch(buffer)
        return buffer

    def _check_end(self, buffer: Buffer, offset: int, envelope: Envelope) -> None:
        if buffer.restored and self._restoring and self._restoring.unpublished[buffer.first_offset] == offset:
            self._end(buffer)
        elif buffer.marker is None:
            return
        elif isinstance(buffer, SpanBuffer):
            self._timeouts.start_grace(buffer, self._settings.span_grace)
        elif self._always_wait or buffer.restored or buffer.misses_steps():
            self._saw_disorder |= offset > buffer.marker_offset and envelope.operation != FEEDBACK
            self._timeouts.start_grace(buffer, self._settings.reorder_grace)
        else:
            self._end(buffer)

    def _note_jump(self, jump: float) -> None:
        """At the partition's end no time passes unseen, so a jump only shows that two clocks differ."""
        if self._batches_behind <= 1:
            self._timeouts.discount(jump)

    def _expire(self, offset: int) -> None:
        self._window.advance(offset, self._clock.now)
        for buffer in self._timeouts.due(self._always_wait and self._saw_disorder):
            self._end(buffer)

    def _end(self, buffer: Buffer) -> None:
        del self._open[buffer.key]
        self._feedback_index.turn_ended(buffer)
        if buffer.ends_at is not None:
            self._timeouts.leave_grace(buffer)
        self._removed_bytes += buffer.size
        if repeats := buffer.drop_repeats():
            self.counts["repeat"] += repeats
        ours = self._restoring is None or buffer.restored
        if buffer.previous is not None and not buffer.restored and (buffer.is_resent or buffer.is_stragglers):
            if ours:
                self._hand_back(buffer)
            return
        self._window.put(buffer.key, buffer.summary())
        if ours:
            if buffer.previous is not None:
                self.counts["reused_id"] += 1
            if buffer.mark_loss():
                self.counts["lost_events"] += 1
            self.ended.append(buffer)

    def _hand_back(self, buffer: Buffer) -> None:
        """For a buffer that makes no turn of its own."""
        feedback = buffer.feedback()
        if buffer.is_resent:
            self.counts["repeat"] += len(buffer.records)
        else:
            given = {each.value for each in feedback}
            self.reject_as_late(buffer, [record for record in buffer.records if record not in given])
        self.feedback += feedback
        self.release(buffer)

    def _finish_restoring(self) -> None:
        assert self._restoring is not None
        listed = self._restoring.unpublished
        for buffer in self.buffers():
            if not buffer.restored or listed[buffer.first_offset] is not None:
                self._end(buffer)
            buffer.restored = False
        self.lost_turns = sum(first not in self._unpublished for first in listed)
        self._restoring = None
        self.counts.clear()
