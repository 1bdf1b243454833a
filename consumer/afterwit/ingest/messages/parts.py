"""The few kinds of part that every message is read as, and tolerant access to its fields."""

from typing import Any, Final, NamedTuple

from afterwit.ingest.clipping import clip_text
from afterwit.text.values import as_text

UNKNOWN_LINE: Final = "afterwit.unknown_line"


class Said(NamedTuple):
    by_user: bool
    text: str


class Instructed(NamedTuple):
    """A system prompt."""

    text: str


class Requested(NamedTuple):
    call_id: str | None
    tool: str | None
    arguments: Any
    needs_approval: bool = False


class Returned(NamedTuple):
    call_id: str | None
    tool: str | None
    result: Any
    failed: bool = False


class Decided(NamedTuple):
    """A person's answer to a request for approval."""

    call_id: str | None
    approved: bool
    reason: str


class NotUnderstood(NamedTuple):
    """`what` names it in a few words, such as `a block of the kind x`."""

    what: str
    content: Any


Part = Said | Instructed | Requested | Returned | Decided | NotUnderstood


def call(call_id: Any, tool: Any, arguments: Any) -> dict[str, Any]:
    """A message, for the formats that are mapped onto messages."""
    return {"role": "assistant", "tool_calls": [{"id": call_id, "name": tool, "arguments": arguments}]}


def answer(call_id: Any, result: Any, failed: bool = False) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": result, "is_error": failed}


def unknown_line(entry: Any, kind: Any = None) -> dict[str, Any]:
    """A message that no reader understands, so that it is kept as context."""
    return {"role": UNKNOWN_LINE, "content": entry, "name": kind}


def not_understood(noun: str, name: Any, content: Any) -> NotUnderstood:
    return NotUnderstood(f"{noun} {clip_text(as_text(name), 80)}".strip(), content)


def field(document: Any, *names: str) -> Any:
    """The value of the first of these fields that has one."""
    if isinstance(document, dict):
        for name in names:
            if (value := document.get(name)) is not None:
                return value
    return None


def text_field(document: Any, *names: str) -> str | None:
    """The first of these fields that is not empty, as text."""
    for name in names if isinstance(document, dict) else ():
        if value := document.get(name):
            return value if type(value) is str else as_text(value)
    return None


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects of a list, or a lone object as a list."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def type_of(document: dict[str, Any]) -> str:
    kind = document.get("type") or document.get("$type")
    return kind if isinstance(kind, str) else ""
