"""Decodes OTLP requests from JSON, one span at a time, so that a bad one costs only itself."""

import base64
import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.contracts.events import read_number
from afterwit.errors import Unreadable
from afterwit.ingest.messages.parts import field, objects
from afterwit.ingest.otlp.raw import STATUS_ERROR, RawLog, RawSpan, is_root

# Grafana Tempo exports spans under `batches`, and with the names of OTLP before 1.0.
SPAN_KEYS: Final = ("resourceSpans", "resource_spans", "batches")
LOG_KEYS: Final = ("resourceLogs", "resource_logs")
SCOPE_KEYS: Final = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
ENTRY_KEYS: Final = ("spans", "logRecords", "log_records")
_KINDS: Final = {"SPAN_KIND_SERVER": 2, "SPAN_KIND_CONSUMER": 5}
_HEX: Final = re.compile(r"[0-9a-fA-F]{1,32}")


def read_json_request(document: dict[str, Any]) -> list[RawSpan] | list[RawLog]:
    resources = field(document, *SPAN_KEYS, *LOG_KEYS)
    if document and not isinstance(resources, list):
        raise Unreadable("not_otlp", "not OTLP traces or logs: the JSON has no list of resourceSpans")
    try:
        if document.keys() & LOG_KEYS:
            return [_log(*found) for found in _entries(resources)]
        return [_span(*found) for found in _entries(resources)]
    except RecursionError:
        raise Unreadable("too_deep", "an OTLP attribute is nested too deeply") from None


def _entries(resources: Any) -> Iterator[tuple[dict[str, Any], str, dict[str, Any]]]:
    """Each span or log record, with its scope's name and its resource's attributes."""
    for resource in objects(resources):
        about = _attributes(resource.get("resource"))
        for scope in objects(field(resource, *SCOPE_KEYS)):
            name = str(field(field(scope, "scope", "instrumentationLibrary"), "name") or "")
            yield from ((entry, name, about) for entry in objects(field(scope, *ENTRY_KEYS)))


def _span(span: dict[str, Any], scope: str, resource: dict[str, Any]) -> RawSpan:
    parent = _id(field(span, "parentSpanId", "parent_span_id"), 16)
    parent_id = parent if parent.strip("0") else None
    status, kind = span.get("status"), span.get("kind")
    start, end = (
        field(span, "startTimeUnixNano", "start_time_unix_nano"),
        field(span, "endTimeUnixNano", "end_time_unix_nano"),
    )
    # A span whose time is no number cannot be placed, any more than one with no id.
    is_timed = all(time is None or read_number(time) is not None for time in (start, end))
    return RawSpan(
        trace_id=_id(field(span, "traceId", "trace_id"), 32),
        span_id=_id(field(span, "spanId", "span_id"), 16) if is_timed else "",
        parent_span_id=parent_id,
        root=is_root(parent_id, _KINDS.get(str(kind)) or _integer(kind), _integer(span.get("flags"))),
        name=str(span.get("name") or ""),
        start_ns=_integer(start),
        end_ns=_integer(end),
        failed=field(status, "code") in (STATUS_ERROR, str(STATUS_ERROR), "STATUS_CODE_ERROR"),
        status_message=str(field(status, "message") or ""),
        scope=scope,
        resource=resource,
        attributes=_attributes(span),
        events=[(str(event.get("name") or ""), _attributes(event)) for event in objects(span.get("events"))],
    )


def _log(record: dict[str, Any], scope: str, _: object) -> RawLog:
    return RawLog(
        trace_id=_id(field(record, "traceId", "trace_id"), 32),
        span_id=_id(field(record, "spanId", "span_id"), 16),
        time_ns=_integer(field(record, "timeUnixNano", "time_unix_nano"))
        or _integer(field(record, "observedTimeUnixNano", "observed_time_unix_nano")),
        name=str(field(record, "eventName", "event_name") or ""),
        scope=scope,
        attributes=_attributes(record),
        body=_value(record.get("body")),
    )


def _id(value: Any, digits: int) -> str:
    """OTLP/JSON writes ids in hex, where protobuf's own JSON has base64. Both are found in files."""
    text = str(value or "")
    if _HEX.fullmatch(text):
        return text.lower() if len(text) == 16 else text.lower().zfill(digits)
    try:
        return base64.urlsafe_b64decode(text + "==").hex()
    except ValueError:
        return ""


def _integer(value: Any) -> int:
    exact = isinstance(value, int) or (isinstance(value, str) and len(value) < 30 and value.isdecimal())
    number = int(value) if exact else int(read_number(value) or 0)
    return number if 0 <= number < 2**64 else 0


def _attributes(holder: Any, key: str = "attributes") -> dict[str, Any]:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(field(holder, key))}


def _value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_value(item) for item in objects(field(inner, "values"))]
    if kind.startswith("kvlist"):
        return _attributes(inner, "values")
    if kind.startswith("int") and isinstance(inner, str):
        return -_integer(inner[1:]) if inner.startswith("-") else _integer(inner)
    if kind.startswith("bytes"):
        try:
            return base64.urlsafe_b64decode(f"{inner}==").decode(errors="replace")
        except ValueError:
            return None
    return inner
