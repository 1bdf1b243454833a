"""Reads event records. Plain ones take msgspec's fast path; `TraceEvent` normalises the rest."""

from collections.abc import Callable
from typing import Annotated, Any, Final

import msgspec
from pydantic import ValidationError

from afterwit.contracts.dead_letter import DEAD_LETTER
from afterwit.contracts.events import MAX_ID_LENGTH, TraceEvent
from afterwit.contracts.feedback import FEEDBACK_RECORDED
from afterwit.contracts.reflection import REFLECTION_CREATED
from afterwit.errors import Unreadable
from afterwit.text.values import read_json, valid_unicode

MAX_DEPTH: Final = 200
OWN_OPERATIONS: Final = frozenset({REFLECTION_CREATED, FEEDBACK_RECORDED, DEAD_LETTER})

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
_Step = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class Envelope(msgspec.Struct, gc=False):
    """What assembly needs of an event; the rest stays unparsed until the turn ends."""

    trace_id: _Id
    operation: str
    step: _Step | None = None
    timestamp: float | str | None = None
    turn_id: _Id | None = None
    tool_name: None = None  # Any value fails the fast path, so that the alias gets normalised.


class Event(msgspec.Struct, gc=False):
    """A `TraceEvent`, as mining reads it. `fields` has those that only a prompt or an id needs."""

    operation: str
    step: int | None = None
    timestamp: float | str | None = None
    agent: str | None = None
    session_id: str | None = None
    kind: str | None = None
    text: str | None = None
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    result: Any = None
    latency_ms: float | None = None
    success: bool | None = None
    status: str | None = None
    error: Any = None
    reason: str | None = None
    check: str | None = None
    by: str | None = None
    shown: list[str] | None = None
    withheld: list[str] | None = None
    ok: bool | None = None
    fatal_error: Any = None
    paused: bool | None = None
    agent_version: Any = None
    user_id: Any = None
    unread: Any = None
    input_tokens: Any = None
    output_tokens: Any = None
    cost_usd: Any = None
    passed: Any = None
    score: Any = None
    raw_score: Any = None
    comment: Any = None
    not_in_id: Any = None
    record: Any = None  # The bytes that it was read from.

    def fields(self) -> dict[str, Any]:
        """Every field of the event, unknown ones too. Not redacted."""
        return _decode_fields(self.record)

    def some_fields(self, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
        """Skips the others unparsed. A request's instructions, tools and history are most of its bytes."""
        try:
            unparsed = _decode_unparsed(self.record).items()
            return {name: msgspec.json.decode(raw) for name, raw in unparsed if is_wanted(name)}
        except _DECODE_ERRORS:
            return {name: value for name, value in self.fields().items() if is_wanted(name)}


# The values that `TraceEvent` would leave as they are, where its types alone do not say so.
_NORMAL_VALUES: Final[dict[str, Any]] = {
    "trace_id": _Id,
    "operation": Annotated[str, msgspec.Meta(pattern=r"\A[a-z_.]+\Z")],
    "step": _Step | None,
    "timestamp": float | Annotated[str, msgspec.Meta(min_length=1)] | None,
    "turn_id": _Id | None,
    "latency_ms": Annotated[float, msgspec.Meta(ge=0, le=1e300)] | None,
}
# An event that needs no normalising. It is written as `TraceEvent` would write it, in a fifth of the time.
_Normal: Final = msgspec.defstruct(
    "Normal",
    [
        (name, _NORMAL_VALUES.get(name, field.annotation), msgspec.NODEFAULT if field.is_required() else None)
        for name, field in TraceEvent.model_fields.items()
    ],
    omit_defaults=True,
    forbid_unknown_fields=True,
)

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NO_MARK = bytes(set(range(256)) - set(b'"[]{}'))
_NO_MARK_OR_ESCAPE = _NO_MARK.translate(None, rb"\/bfnrtu")
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_envelope = msgspec.json.Decoder(Envelope).decode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_unparsed = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def read_envelope(record: bytes) -> tuple[Envelope, bytes]:
    """Returns the envelope and the record in normal form, or raises `Unreadable`."""
    try:
        envelope = _decode_envelope(record)
        if envelope.operation.islower() and (len(record) < 2 * MAX_DEPTH or is_shallow(record)):
            return envelope, record
    except _DECODE_ERRORS:
        pass
    record = normalise(record)
    return _decode_envelope(record), record


def plain_envelopes(records: list[bytes], most_bytes: int) -> list[Envelope] | None:
    """As `read_envelope`, without a call for each. None unless all are in normal form and within the size."""
    long = [record for record in records if len(record) >= 2 * MAX_DEPTH]
    if max(map(len, long or records), default=0) > most_bytes:
        return None
    try:
        envelopes = list(map(_decode_envelope, records))
    except _DECODE_ERRORS:
        return None
    is_lower = all(map(str.islower, {envelope.operation for envelope in envelopes}))
    return envelopes if is_lower and all(map(is_shallow, long)) else None


def is_shallow(record: bytes) -> bool:
    """Whether this JSON nests no deeper than `MAX_DEPTH`."""
    # Few brackets rule out deep nesting. `replace` counts them four times as fast as `count`.
    if len(record) - len(record.replace(b"{", b"").replace(b"[", b"")) <= MAX_DEPTH:
        return True
    unescaped = record.translate(None, _NO_MARK_OR_ESCAPE).replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_AS_SQUARE, _NO_MARK).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])  # Those outside strings.
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # The innermost level.
        if not brackets:
            return True
    return False


def read_event(record: bytes) -> Event:
    """Parses a record that `read_envelope` returned."""
    try:
        event = _decode_event(record)
    except _DECODE_ERRORS:
        event = _decode_event(normalise(record))
    event.record = record
    return event


def read_events(records: list[bytes]) -> list[Event]:
    """As `read_event`, without a call for each."""
    try:
        events = list(map(_decode_event, records))
    except _DECODE_ERRORS:
        return list(map(read_event, records))
    for event, record in zip(events, records, strict=True):
        event.record = record
    return events


def canonical(record: bytes) -> bytes:
    """The same for equal events, whatever their spacing or the order of their keys."""
    return _encode_sorted(_decode_fields(record))


def _decode_fields(record: bytes) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = msgspec.json.decode(record)
    except _DECODE_ERRORS:
        fields = msgspec.json.decode(normalise(record))
    return fields


def normalise(record: bytes) -> bytes:
    """Rewrites aliases, upper-case operations, numbers as strings and broken Unicode."""
    if not record.strip():
        raise Unreadable("empty", "the record has no value")
    return encode_event(read_json(record))


def encode_event(document: object) -> bytes:
    """Validates a parsed event and returns its record in normal form, or raises `Unreadable`."""
    if not isinstance(document, dict):
        raise Unreadable("not_an_event", f"an event is a JSON object, not {type(document).__name__}")
    if str(document.get("operation")) in OWN_OPERATIONS:
        document = {"trace_id": "afterwit", "operation": document["operation"]}
    try:
        if is_shallow(record := _in_normal_form(document)):
            return record
    except RecursionError:
        pass
    raise Unreadable("too_deep", f"nested deeper than {MAX_DEPTH} levels")


def _in_normal_form(document: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(msgspec.convert(document, _Normal))
    except (ValueError, TypeError):
        pass
    try:
        return _validated(document)
    except (ValidationError, UnicodeEncodeError):
        document = valid_unicode(document)
    try:
        return _validated(document)
    except ValidationError as error:
        problems = (f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise Unreadable("not_an_event", "; ".join(problems)) from None


def with_envelope(document: object) -> tuple[Envelope, bytes]:
    """As `read_envelope`, for a parsed event."""
    record = encode_event(document)
    return _decode_envelope(record), record


def _validated(document: dict[str, Any]) -> bytes:
    event = TraceEvent.model_validate(document)
    fields = vars(event) | (event.model_extra or {})  # Far quicker than iterating over the model.
    return msgspec.json.encode(
        {name: value for name, value in fields.items() if value is not None and name != "tool_name"}
    )
