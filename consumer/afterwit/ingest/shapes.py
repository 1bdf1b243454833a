"""Tells what a piece of a file was meant to be, when it is not a valid event."""

from typing import Any

from afterwit.contracts import events
from afterwit.ingest.messages.parts import field, objects
from afterwit.ingest.messages.reading import holds_content
from afterwit.ingest.otlp.json_form import LOG_KEYS, SPAN_KEYS

_OPERATIONS = frozenset(
    {events.REQUEST, events.REPLY, events.CALL_STARTED, events.CALL_COMPLETED, events.CALL_FAILED}
    | {events.GATE_BLOCKED, events.CHECK_FAILED, events.LESSONS_RECALLED}
)
_LOG_FIELDS = frozenset({"level", "levelname", "log.level", "severity", "logger", "msg", "message"})
_UNREAD = "which afterwit does not read"
# Known by these keys, in the object itself or in the first item of one of its lists.
_OTHER_FORMATS = {
    ("resourceMetrics",): "OTLP metrics; export traces and logs",
    ("traceId", "localEndpoint"): f"Zipkin spans, {_UNREAD}; export OTLP",
    ("info", "data"): "an MLflow trace without its spans",
    ("eval", "plan"): "an Inspect log without its samples",
    ("trace_id", "span_id", "attributes"): f"spans in a form {_UNREAD}; export OTLP",
    (
        "object",
        "span_data",
    ): f"the OpenAI Agents SDK's own spans, {_UNREAD}; instrument it with OpenInference",
    ("mapping", "current_node"): f"a ChatGPT export, {_UNREAD}",
    ("kind", "parts"): f"pydantic-ai's own messages, {_UNREAD}; export its spans as OTLP",
    ("from", "value"): f"ShareGPT messages, {_UNREAD}; give each a `role` and a `content`",
    ("observations", "htmlPath"): "a Langfuse trace without its observations; fetch it by its id",
}


def otlp_request(document: dict[str, Any]) -> dict[str, Any] | None:
    """The object itself, or the one that Tempo's and Jaeger's APIs wrap."""
    for candidate in objects([document, document.get("trace"), document.get("result")]):
        batches = objects(candidate.get("batches"))
        if candidate.keys() & {*SPAN_KEYS, *LOG_KEYS} - {"batches"} or any(
            "resource" in each for each in batches
        ):
            return candidate
    return None


def other_format(document: dict[str, Any]) -> str | None:
    """Names a trace in a format that is known, and not read."""
    if document.get("schemaType") == "ModelInvocationLog":
        return f"Bedrock's invocation log, {_UNREAD}; save each run's last `input.inputBodyJson`"
    if "operation" in document or "event" in document:
        return None
    lists = (
        value
        for value in (*document.values(), field(document.get("data"), "spans"))
        if isinstance(value, list)
    )
    for candidate in (document, *(each for items in lists for each in objects(items[:1]))):
        for keys, what in _OTHER_FORMATS.items():
            if all(key in candidate for key in keys):
                return what
    return None


def described(document: dict[str, Any]) -> str:
    if is_log_entry(document):
        return "an application's log"
    return f"JSON objects with the keys {', '.join(name[:30] for name in list(document)[:6]) or '(none)'}"


def is_log_entry(document: dict[str, Any]) -> bool:
    """A log may have a `role` or count its `messages`, and still be no part of a transcript."""
    return bool(document.keys() & _LOG_FIELDS) and not isinstance(document.get("messages"), list)


def may_be_message(document: dict[str, Any]) -> bool:
    """Whether an object among a conversation's messages is more than bookkeeping, or a logger's line."""
    return holds_content(document) and document.keys().isdisjoint(_LOG_FIELDS - {"message"})


def claims_to_be_event(document: dict[str, Any]) -> bool:
    """Structured logs carry a `trace_id` or an `event` too, but also a level or a message."""
    fields = {name.lower().replace("_", ""): value for name, value in document.items()}
    operation = fields.get("operation", fields.get("event"))
    if str(operation).lower() in _OPERATIONS or ("traceid" in fields and operation is not None):
        return True
    return ("traceid" in fields or "operation" in fields) and not fields.keys() & _LOG_FIELDS


def wrapped_events(document: dict[str, Any]) -> list[Any]:
    """The events of an export such as `{"events": [...]}`. The wrapper may hold their `trace_id`."""
    shared = {"trace_id": document["trace_id"]} if "trace_id" in document else {}
    for value in document.values():
        if value and isinstance(value, list) and isinstance(value[0], dict):
            first = shared | value[0]
            if "trace_id" in first and first.keys() & {"operation", "event"}:
                return [shared | item if isinstance(item, dict) else item for item in value]
    return []


def is_tail_of_object(line: bytes) -> bool:
    return line.endswith(b"}") and b'":' in line.partition(b"{")[0]
