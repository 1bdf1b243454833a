"""The first stage: each span, by itself, becomes one bounded record.

So the bridge needs no state. A model span keeps its response and what is new in its input. A long text is cut
between words, and a JSON object keeps its short fields. Spans of other libraries keep only their ids, times
and error.
"""

import logging
import re
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from afterwit.contracts.events import MAX_ID_LENGTH
from afterwit.contracts.spans import MAX_SPAN_BYTES
from afterwit.errors import Unreadable
from afterwit.ingest.clipping import LONGEST_TEXT, clip_text
from afterwit.ingest.history import CUT
from afterwit.ingest.otlp.evaluations import feedback_in
from afterwit.ingest.otlp.interpretation import interpret, skeleton
from afterwit.ingest.otlp.json_form import read_json_request
from afterwit.ingest.otlp.logs import spans_of_logs
from afterwit.ingest.otlp.raw import RawLog, RawSpan, as_dict, event_text
from afterwit.ingest.otlp.span_event import Exchange, SpanEvent, new_span_event
from afterwit.text.values import NotJson, read_json, valid_unicode

_log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 64 << 20

_NAME_LENGTH = 256
_LIST_LENGTH = 1_000
# What a model was told usually repeats a tool span's result.
_TOLD_LENGTH = 4_000
_NAMES = (
    *("service", "agent", "agent_version", "service_version", "session_id", "user_id", "user_name"),
    *("tool", "call_id", "model", "finish_reason"),
)
_names_of = attrgetter(*_NAMES)
_lists_of_names = attrgetter("tools", "code_calls", "shown", "withheld", "text_versions")
_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{\s*+[\"}]")

Keyed = tuple[str, bytes]


class OtlpRequest(NamedTuple):
    """Its events, each with its trace's id, and how many spans or logs had no ids to place them by."""

    records: list[Keyed]
    rejected: int


def read_request(payload: bytes) -> OtlpRequest:
    """Reads an export request of traces or of logs, as protobuf or JSON. Raises `Unreadable`."""
    entries: list[Any] = _decode(payload)
    holds_logs = bool(entries) and isinstance(entries[0], RawLog)
    spans: list[RawSpan] = list(spans_of_logs(entries)) if holds_logs else entries
    placed = [span for span in spans if _has_ids(span)]
    if spans and not placed and not holds_logs:
        raise Unreadable("not_otlp", "not OTLP traces or logs: no span has valid ids and times")
    if rejected := len(spans) - len(placed):
        _log.warning("left out spans or GenAI logs that have no valid id or time", extra={"spans": rejected})
    lost = {span.trace_id for span in spans if rejected and span.attributes and not _has_ids(span)}
    lost &= {span.trace_id for span in placed}
    return OtlpRequest([*map(_loss, sorted(lost)), *records_of(placed)], rejected)


def _loss(trace_id: str) -> Keyed:
    """Tells a trace's turns that they are not whole."""
    event = new_span_event(trace_id=trace_id, span_id="lost", unread="a span with no valid id or time")
    return trace_id, _bounded(event)


def span_records(payload: bytes) -> list[Keyed]:
    return read_request(payload).records


def is_log_request(payload: bytes) -> bool:
    return any(isinstance(entry, RawLog) for entry in _decode(payload)[:1])


def records_of(spans: Iterable[RawSpan]) -> list[Keyed]:
    """A span event for each span, and after them the feedback that their evaluations give."""
    records, feedback = [], []
    for span in spans:
        if span.attributes or not span.is_log:
            records.append((span.trace_id, _record(span)))
        for event in feedback_in(span):
            feedback.append((span.trace_id, msgspec.json.encode(event)))
    return records + feedback


def _decode(payload: bytes) -> list[RawSpan] | list[RawLog]:
    problem = None
    if _OPENS_AS_JSON.match(payload):
        try:
            return read_json_request(read_whole_json(payload))
        except NotJson as error:
            problem = Unreadable("not_otlp", f"not OTLP traces or logs: the request is {error}")
    from afterwit.ingest.otlp.protobuf import read_protobuf  # Only those who read it pay for the import.

    try:
        # Protobuf opens with a line feed, and the lengths after it can spell `{` and `"`.
        return read_protobuf(payload)
    except Unreadable as error:
        raise problem or error from None


def read_whole_json(data: bytes) -> Any:
    """JSON in which no text holds half a character."""
    document = read_json(data)
    try:
        return valid_unicode(document) if b"\\ud" in data or b"\\uD" in data else document
    except RecursionError:
        raise NotJson("too_deep", "nested too deeply") from None


def _has_ids(span: RawSpan) -> bool:
    lengths = (len(span.trace_id), len(span.span_id))
    return lengths in ((32, 16), (16, 16)) and len(span.parent_span_id or "") <= MAX_ID_LENGTH


def _record(span: RawSpan) -> bytes:
    try:
        event = interpret(span)
        if span.is_log:
            event.via = "log"
        return _bounded(event)
    except (RecursionError, ValueError):
        # Attributes that are nested too deeply, or hold broken Unicode, cost only their own span.
        span.events, span.attributes = [], {}
        event = skeleton(span)
        event.source, event.unread = span.scope, "a span's attributes"
        return _bounded(event)


def _bounded(event: SpanEvent) -> bytes:
    _clip_names(event)
    if len(record := msgspec.json.encode(event)) <= _TOLD_LENGTH:
        return record
    text_length, list_length = LONGEST_TEXT, _LIST_LENGTH
    while True:
        _shrink(event, text_length, list_length)
        record = msgspec.json.encode(event)
        if len(record) < MAX_SPAN_BYTES:
            return record
        if text_length > _NAME_LENGTH:
            text_length //= 2
        else:
            list_length //= 2


def _clip_names(event: SpanEvent) -> None:
    event.source = event.source[:_NAME_LENGTH]
    if len("".join(filter(None, _names_of(event)))) > _NAME_LENGTH:
        for name, value in zip(_NAMES, _names_of(event), strict=True):
            setattr(event, name, value and clip_text(value, _NAME_LENGTH))
    for names in filter(None, _lists_of_names(event)):
        names[:] = [clip_text(event_text(name) or "", _NAME_LENGTH) for name in names[:_LIST_LENGTH]]
    calls: list[Any] = [*event.requested, *event.results, *event.served]
    for exchange in event.history:
        calls += (*exchange.requested, *exchange.results)
    for call in calls:
        call.tool = call.tool and clip_text(call.tool, _NAME_LENGTH)
        call.call_id = call.call_id and clip_text(call.call_id, _NAME_LENGTH)


def _shrink(event: SpanEvent, text_length: int, list_length: int) -> None:
    for name in ("error", "instructions", "unread_text", "arguments", "result"):
        if (value := getattr(event, name)) and len(value) > text_length:
            setattr(event, name, _clip(value, text_length))
    if len(event.declared_tools or "") > 3 * text_length:
        event.declared_tools = None
    if len(event.earlier or "") > 3 * text_length:
        event.earlier = event_text([CUT])
    for names in (*_lists_of_names(event), event.served):
        del names[list_length:]
    del event.history[1 : max(1, len(event.history) - list_length)]
    exchanges: list[SpanEvent | Exchange] = [event, *event.history]
    for exchange in exchanges:
        del exchange.requested[list_length:], exchange.results[list_length:]
        for name in ("request", "text"):
            if (value := getattr(exchange, name)) and len(value) > text_length:
                setattr(exchange, name, _clip(value, text_length))
        for call in exchange.requested:
            call.arguments = call.arguments and _clip(call.arguments, text_length)
        for told in (*exchange.results, *getattr(exchange, "served", ())):
            told.result = told.result and _clip(told.result, min(text_length, _TOLD_LENGTH))


def _clip(text: str, limit: int) -> str:
    """An object stays JSON and keeps its short fields: one of them may be its error flag."""
    if len(text) <= limit:
        return text
    fields = as_dict(text)
    share = limit // (2 * len(fields) + 1)
    if fields and share >= _NAME_LENGTH:
        for name, value in fields.items():
            if len(written := event_text(value) or "") > share:
                fields[name] = clip_text(written, share)
        if len(short := event_text(fields) or "") <= limit:
            return short
    return clip_text(text, limit)
