"""Counts what a sample of the input holds. What it shows of the records is redacted."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Final, Literal

from afterwit.contracts.events import FEEDBACK, REPLY, REQUEST, SPAN, epoch_seconds
from afterwit.contracts.reflection import TelemetryRef
from afterwit.errors import Unreadable
from afterwit.ingest.gaps import Gap
from afterwit.ingest.otlp import turns_from_spans
from afterwit.ingest.otlp.records import MAX_REQUEST_BYTES
from afterwit.runtime.bridge import rekey
from afterwit.settings.assembly import AssemblySettings
from afterwit.text.redaction import Redactor
from afterwit.turns.assembly.clock import MAX_SKEW
from afterwit.turns.assembly.spans import read_links
from afterwit.turns.events import OWN_OPERATIONS, Envelope, read_envelope, read_event
from afterwit.turns.records import Record
from afterwit.turns.turn import Turn

Trait = Literal[
    "otlp", "unreadable", "own", "no_key", "other_key", "future", "ancient", "backwards", "bad_time"
]

_YEAR_2001: Final = 1e9


@dataclass(slots=True)
class SeenTurn:
    partition: int
    last_seen: float = 0.0
    last_operation: str = ""
    has_marker: bool = False
    kind: str | None = None


class Survey:
    def __init__(
        self,
        settings: AssemblySettings,
        redactor: Redactor,
        partitions: int,
        now: float,
        keeps_events: bool = False,
    ) -> None:
        self.settings = settings
        self.partitions = partitions
        self.now = now
        self.records = 0
        self.counts: Counter[Trait] = Counter()
        self.examples: dict[Trait, str] = {}
        self.operations: Counter[str] = Counter()
        self.turns: dict[tuple[str, str | None], SeenTurn] = {}
        self.partitions_of: defaultdict[str, set[int]] = defaultdict(set)
        self.unfinished: set[int] = set()
        """Partitions that were not read to their end, so that a marker may lie beyond the sample."""
        self._spans: defaultdict[str, list[bytes]] = defaultdict(list)
        self._events: defaultdict[tuple[str, str | None], list[bytes]] = defaultdict(list)
        self._keeps_events = keeps_events
        self._redactor = redactor
        self._latest: dict[int, float] = {}

    def quote(self, text: str) -> str:
        return f'"{self._redactor.clip(text, 60)}"'

    def add(self, partition: int, record: Record) -> None:
        self.records += 1
        place, value = f"partition {partition} offset {record.offset}", record.value or b""
        self._check_record_time(partition, record.timestamp / 1000, place)
        try:
            if len(value) > self.settings.max_record_bytes:
                raise Unreadable("too_large", f"{len(value):,} bytes is more than --max-record-bytes")
            envelope, event = read_envelope(value)
            is_marker = read_links(event).root if envelope.operation == SPAN else envelope.operation == REPLY
        except Unreadable as problem:
            if _is_otlp(value):
                self._note("otlp", place)
            else:
                self._note("unreadable", f"{place}: {self._redactor.clip(problem.detail, 160)}")
            return
        if envelope.operation in OWN_OPERATIONS:
            self._note("own", place)
            return
        self._check_event(envelope, record.key, place)
        operation = self.quote(envelope.operation)
        self.operations[operation] += 1
        self.partitions_of[envelope.trace_id].add(partition)
        if envelope.operation == SPAN:
            self._spans[envelope.trace_id].append(event)
        if envelope.operation == FEEDBACK:
            return
        if self._keeps_events and envelope.operation != SPAN:
            self._events[envelope.trace_id, envelope.turn_id].append(event)
        turn = self.turns.setdefault((envelope.trace_id, envelope.turn_id), SeenTurn(partition))
        turn.last_seen, turn.last_operation = max(turn.last_seen, record.timestamp / 1000), operation
        turn.has_marker |= is_marker
        turn.kind = turn.kind or (read_event(event).kind or "")[:20]

    def gaps(self) -> Counter[Gap]:
        """What cannot be read of the traces that have ended, with how many traces have each gap."""
        counts: Counter[Gap] = Counter()
        for trace_id, records in self._spans.items():
            turn = self.turns.get((trace_id, None))
            if turn and (turn.has_marker or turn.last_seen < self.now - self.settings.idle_timeout):
                gaps: set[Gap] = set()
                turns_from_spans(records, gaps)
                counts.update(gap._replace(source=self.quote(gap.source)) for gap in gaps)
        return counts

    def whole_turns(self) -> Iterator[Turn]:
        """Those whose start and end are both in the sample."""
        events = (
            Turn.from_records(TelemetryRef(trace_id=trace_id), turn_id, records)
            for (trace_id, turn_id), records in self._events.items()
        )
        spans = (
            Turn.from_documents(each)
            for records in self._spans.values()
            for each in turns_from_spans(records)
        )
        for turn in chain(events, spans):
            bounds = [each.operation for each in turn.events if each.operation in (REQUEST, REPLY)]
            if bounds == [REQUEST, REPLY] and not turn.is_system:
                yield turn

    def _check_event(self, envelope: Envelope, key: bytes | None, place: str) -> None:
        if key is None:
            self._note("no_key", place)
        elif key != envelope.trace_id.encode():
            self._note("other_key", f"{place} has the key {self.quote(key.decode(errors='replace'))}")
        if envelope.timestamp is not None:
            seconds = epoch_seconds(envelope.timestamp)
            if seconds is None or seconds > self.now + MAX_SKEW:
                self._note("bad_time", f"{place} has {self.quote(str(envelope.timestamp))}")

    def _check_record_time(self, partition: int, seconds: float, place: str) -> None:
        latest = self._latest.get(partition, -math.inf)
        if seconds > self.now + MAX_SKEW:
            self._note("future", place)
        elif seconds < _YEAR_2001:
            self._note("ancient", place)
        elif seconds < latest - self.settings.idle_timeout:
            self._note("backwards", place)
        else:
            self._latest[partition] = max(latest, seconds)

    def _note(self, trait: Trait, example: str) -> None:
        self.counts[trait] += 1
        self.examples.setdefault(trait, example)


def _is_otlp(value: bytes) -> bool:
    """Whether the bridge reads as spans what is no event."""
    try:
        return any(
            event != value and read_envelope(event)[0].operation == SPAN
            for _, event in rekey(value, MAX_REQUEST_BYTES)
        )
    except Unreadable:
        return False
