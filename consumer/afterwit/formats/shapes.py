"""Tells what a piece of a file was meant to be, when it is not a valid event."""

from typing import Any

from afterwit.contracts import events

_OPERATIONS = frozenset(
    {events.REQUEST, events.REPLY, events.CALL_STARTED, events.CALL_COMPLETED, events.CALL_FAILED}
    | {events.GATE_BLOCKED, events.CHECK_FAILED, events.LESSONS_RECALLED}
)
_LOG_FIELDS = frozenset({"level", "levelname", "log.level", "severity", "logger", "msg", "message"})
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ITEM_ENDINGS = ("_call", "_call_output", "reasoning")


def is_message(document: dict[str, Any]) -> bool:
    """A chat message or a Responses item."""
    if "trace_id" in document and "operation" in document:
        return False
    if document.get("role") in _ROLES:
        return bool(document.keys() & {"content", "tool_calls", "function_call"})
    return str(document.get("type")).endswith(_ITEM_ENDINGS) and not document.keys() & _LOG_FIELDS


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
    return line.endswith(b"}") and b'":' in line and line.count(b"}") > line.count(b"{")
