"""The spans of one trace, until its root and every parent have come."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import msgspec

from afterwit.contracts.events import SPAN
from afterwit.errors import Unreadable
from afterwit.turns.assembly.buffers import Buffer, GivenFeedback
from afterwit.turns.assembly.window import EndedTurn, Key
from afterwit.turns.events import Envelope, Event, read_envelope


class SpanLinks(msgspec.Struct, gc=False):
    span_id: str
    parent_span_id: str | None = None
    root: bool = False


class _SpanState(msgspec.Struct, gc=False):
    start_ns: float = 0
    end_ns: float = 0
    ending: str | None = None
    wants_tools: bool = False
    requested: list[msgspec.Raw] = []


_decode_links = msgspec.json.Decoder(SpanLinks).decode


def read_links(record: bytes) -> SpanLinks:
    try:
        return _decode_links(record)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable("not_an_event", f"not a span event: {error}") from None


def outline_of(record: bytes) -> bytes | None:
    """A span's ids and time, which is all that assembly needs of it. None for any other event."""
    envelope, _ = read_envelope(record)
    if envelope.operation != SPAN:
        return None
    place = {"trace_id": envelope.trace_id, "operation": SPAN, "timestamp": envelope.timestamp}
    return msgspec.json.encode(place | msgspec.structs.asdict(read_links(record)))


class SpanBuffer(Buffer):
    """One trace's spans, which may hold several turns or none. Its `marker` is the latest root span."""

    __slots__ = ("parents",)

    def __init__(
        self,
        key: Key,
        envelope: Envelope,
        offset: int,
        time: float,
        window_start: int,
        previous: EndedTurn | None,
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

    def is_waiting(self) -> bool:
        """A span is exported when it ends, so a running tool shows only as the request for it."""
        spans = self._spans()
        ended = max((span.end_ns for span in spans), default=0)
        return any(
            span.ending == "paused" or span.wants_tools or span.requested
            for span in spans
            if span.end_ns == ended
        )

    def _lost_at_start(self) -> int:
        if self.gap_ended is None:
            return 0
        return int(any(0 < span.start_ns / 1e9 < self.gap_ended for span in self._spans()))

    def _spans(self) -> list[_SpanState]:
        spans = []
        for record in self.records:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                spans.append(msgspec.json.decode(record, type=_SpanState))
        return spans

    def judged_runs(self) -> set[str]:
        """Parents that were published earlier, and the spans here that enclose what was."""
        if self.previous is None:
            return set()
        judged = set(filter(self.previous.holds, self._awaited()))
        span: str | None
        for span in self.previous.awaited_spans or ():
            while span is not None and span not in judged:
                judged.add(span)
                span = self.parents.get(span)
        return judged

    def records_outside(self, runs: set[str | None]) -> list[bytes]:
        """The spans that lie under none of these spans."""
        children = defaultdict(list)
        for span, parent in self.parents.items():
            children[parent].append(span)
        inside = list(filter(None, runs))
        for span in inside:
            inside += children.pop(span, ())
        kept = set(inside)
        spans = (record for record in self.records if read_envelope(record)[0].operation == SPAN)
        return [record for record in spans if read_links(record).span_id not in kept]

    def feedback(self) -> list[GivenFeedback]:
        return [] if self._holds_only_spans() else super().feedback()

    def drop_repeats(self) -> int:
        return 0 if self._holds_only_spans() else super().drop_repeats()

    def _holds_only_spans(self) -> bool:
        """And each of them once, so no record needs reading."""
        return len(self.records) == len(self.parents)

    def cut_to(self, size: int, events: int, is_failure: Callable[[Event], bool]) -> None:
        super().cut_to(size, events, is_failure)
        self.parents.clear()

    def _fingerprints(self) -> bytes:
        return array("q", map(hash, self.parents)).tobytes()

    def summary(self) -> EndedTurn:
        ended = super().summary()
        inherited = self.judged_runs() - self.parents.keys()
        ended.awaited_spans = (self._awaited() | inherited) or None
        return ended
