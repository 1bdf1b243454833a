"""Decodes OTLP requests from protobuf."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from afterwit.errors import Unreadable
from afterwit.ingest.otlp.raw import STATUS_ERROR, RawLog, RawSpan, is_root

T = TypeVar("T")


@cache
def _with_bytes_for_strings(name: str) -> Any:
    """Protobuf refuses a whole request for one string that is not UTF-8, unless it takes it for bytes."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2, logs_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in (inner for outer in file.message_type for inner in (outer, *outer.nested_type)):
            for field in message.field:
                field.type = field.TYPE_BYTES if field.type == field.TYPE_STRING else field.type
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def read_protobuf(payload: bytes) -> list[RawSpan] | list[RawLog]:
    """Protobuf does not name its message, but a span has ids where a log record has times."""
    # These are the export requests' twins on the wire, and need no gRPC service definitions.
    traces, spans = _read(trace_pb2.TracesData, payload, _spans)
    if not any(span.trace_id for span in spans):
        _, records = _read(logs_pb2.LogsData, payload, _logs)
        if any(record.time_ns or record.trace_id for record in records):
            return records
    if traces is None:
        raise Unreadable("not_otlp", "not OTLP traces or logs: the protobuf is of another kind, or cut off")
    if payload and not traces.resource_spans:
        raise Unreadable("not_otlp", "not OTLP traces or logs: it holds no resources")
    return spans


def _read(kind: Any, payload: bytes, entries_of: Callable[[Any], Iterator[T]]) -> tuple[Any, list[T]]:
    """The message, or None if it is not of this kind, and its entries."""
    with suppress(DecodeError, UnicodeDecodeError):
        message = kind.FromString(payload)
        return message, list(entries_of(message))
    with suppress(DecodeError):
        message = _with_bytes_for_strings(kind.DESCRIPTOR.full_name).FromString(payload)
        return message, list(_decoded(entries_of(message)))
    return None, []


def _decoded(entries: Iterator[Any]) -> Iterator[Any]:
    """Spans share their resource and scope, which must not be copied for each."""
    last: dict[str, tuple[Any, Any]] = {}
    for entry in entries:
        for name, value in msgspec.structs.asdict(entry).items():
            if name not in last or last[name][0] is not value:
                last[name] = value, _with_text(value)
            setattr(entry, name, last[name][1])
        yield entry


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(map(_with_text, value.items()))
    if isinstance(value, list | tuple):
        return type(value)(map(_with_text, value))
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def _spans(traces: Any) -> Iterator[RawSpan]:
    for resource in traces.resource_spans:
        about = _attributes(resource.resource.attributes)
        for scope in resource.scope_spans:
            source = scope.scope.name
            for span in scope.spans[:]:
                status = span.status
                parent = span.parent_span_id.hex() if any(span.parent_span_id) else None
                yield RawSpan(
                    trace_id=span.trace_id.hex(),
                    span_id=span.span_id.hex(),
                    parent_span_id=parent,
                    root=is_root(parent, span.kind, span.flags),
                    name=span.name,
                    start_ns=span.start_time_unix_nano,
                    end_ns=span.end_time_unix_nano,
                    failed=status.code == STATUS_ERROR,
                    status_message=status.message,
                    scope=source,
                    resource=about,
                    attributes=_attributes(span.attributes),
                    events=[(event.name, _attributes(event.attributes)) for event in span.events[:]],
                )


def _logs(logs: Any) -> Iterator[RawLog]:
    for resource in logs.resource_logs:
        for scope in resource.scope_logs:
            for record in scope.log_records:
                yield RawLog(
                    trace_id=record.trace_id.hex(),
                    span_id=record.span_id.hex(),
                    time_ns=record.time_unix_nano or record.observed_time_unix_nano,
                    name=record.event_name,
                    scope=scope.scope.name,
                    attributes=_attributes(record.attributes),
                    body=_value(record.body),
                )


def _attributes(pairs: Any) -> dict[str, Any]:
    # A long conversation's span has thousands, and a slice is quicker than iterating.
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs[:]}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    plain = getattr(value, kind) if kind else None
    return _with_text(plain) if isinstance(plain, bytes) else plain
