"""Reads one message as its parts."""

import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.ingest.messages.blocks import (
    answered_id,
    is_flagged,
    plain_result,
    read_block,
    requested,
    result_inside,
    tool_of,
    vercel_invocation,
    with_error,
)
from afterwit.ingest.messages.parts import (
    UNKNOWN_LINE,
    Decided,
    Instructed,
    Part,
    Requested,
    Returned,
    Said,
    field,
    not_understood,
    objects,
    text_field,
    type_of,
)
from afterwit.text.values import as_text

_ROLES: Final = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_OTHER_ITEMS: Final = (
    "message",
    "reasoning",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)
_SILENT_ITEMS: Final = ("reasoning", "mcp_list_tools", "item_reference", "compaction", "ghost_snapshot")
_CONTENT_KEYS: Final = ("parts", "content", "contents", "refusal")
_CALL_KEYS: Final = (
    *("tool_calls", "toolCalls", "function_call", "toolInvocations", "invalid_tool_calls"),
    "additional_kwargs",
)
_OTHER_CONTENT_KEYS: Final = ("text", "blocks", "items", "body")
_USUAL_KEYS: Final = {
    *_CONTENT_KEYS,
    *_CALL_KEYS,
    "role",
    "type",
    "id",
    "name",
    "tool_call_id",
    "finish_reason",
    "tools",
}
_HOLDS_ACTIONS: Final = re.compile(
    r"(?i)(?:(?:tool|function)_?(?:call|use|result|response|output|invocation|execution)|action|observation)s?"
)
_HOLDS_CONTENT: Final = re.compile(
    r"(?i)(?:message|content|text|tool|call|result|response|output|error|command|payload|data|item|part"
    r"|action|observation|body|value|block|step|argument|event)s?$"
)
# Tools that the provider runs: the item is both the call and its result.
_HOSTED_CALLS: Final = (
    "mcp_call",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
)


def is_message(document: object) -> bool:
    if not isinstance(document, dict) or "operation" in document or "event" in document:
        return False
    message, kind = opened(document), type_of(document)
    return (
        isinstance(message.get("role"), str)
        or (role_of(message) is not None and "content" in message)
        or kind in _OTHER_ITEMS
        or kind.endswith(("_call", "_call_output", "_call_result"))
    )


def opened(document: dict[str, Any]) -> dict[str, Any]:
    """The message inside LangChain's two envelopes, or inside an event of Google's ADK."""
    if (
        type(document.get("role")) is str
        and "_role" not in document
        and type(document.get("content")) is not dict
    ):
        return document
    inner = field(document, "kwargs", "data")
    if isinstance(inner, dict) and "content" in inner and "role" not in document:
        path = document.get("id")
        return {"type": path[-1] if isinstance(path, list) and path else document.get("type"), **inner}
    if "_role" in document:  # Haystack's older spelling.
        return {name.lstrip("_"): value for name, value in document.items()}
    if isinstance(role := document.get("role"), dict):  # Agent Framework's older one.
        return document | {"role": role.get("value")}
    content = document.get("content")
    return (
        {**document, "content": None, **content}
        if isinstance(content, dict) and "parts" in content
        else document
    )


def role_of(message: dict[str, Any]) -> str | None:
    """`user`, `assistant`, `tool` or `system`. LangChain gives a type in its place, such as `AIMessage`."""
    name = str(message.get("role") or type_of(message))
    return _ROLES.get(name) or _ROLES.get(name.strip().lower().removesuffix("chunk").removesuffix("message"))


def parts_of(document: dict[str, Any], default_role: str | None = None) -> list[Part]:
    if document.get("role") == UNKNOWN_LINE:
        name = document.get("name")
        return [not_understood("a line of the kind" if name else "a line", name, document.get("content"))]
    message = opened(document)
    role = role_of(message)
    if role is None and message.get("role") is None:
        if (items := list(_item(message))) or type_of(message).startswith(_SILENT_ITEMS):
            return items
        role = default_role
    content = message.get("parts") or message.get("content") or message.get("contents")
    parts = _content(content or message.get("refusal"), role)
    if role == "system":
        return [Instructed(part.text) for part in parts if isinstance(part, Said)]
    if role == "tool" and not any(isinstance(part, (Returned, Requested)) for part in parts):
        result = plain_result(field(message, *_CONTENT_KEYS, "result", "output", "text"))
        parts = [Returned(answered_id(message), tool_of(message), *with_error(message, result))]
        return parts if result is not None else parts + _unread_fields(message, [])
    if role is None:
        noun = "the role" if message.get("role") else "a message of the kind"
        name = message.get("role") or type_of(message) or "none"
        parts = [not_understood(noun, name, each.text) if isinstance(each, Said) else each for each in parts]
    if any(map(message.get, _CALL_KEYS)):
        # LangChain and others repeat, in a list of their own, the calls that the content holds.
        in_content = {part.call_id for part in parts if isinstance(part, Requested)}
        listed = [part for part in _listed_calls(message) if part[0] not in in_content]
        # Vercel's older UI message holds a whole turn, and its text is what the agent said last.
        is_over = message.get("toolInvocations") and listed and isinstance(listed[-1], Returned)
        parts = listed + parts if is_over else parts + listed
    if message.keys() <= _USUAL_KEYS:
        return parts
    return parts + _unread_fields(message, parts)


def holds_content(document: dict[str, Any]) -> bool:
    """Whether an object of an unknown kind may tell what was said or done, and is not just bookkeeping."""
    return any(
        value
        and isinstance(value, str | list | dict)
        and _HOLDS_CONTENT.search(name)
        and not name.startswith(("reasoning", "thinking"))
        for name, value in document.items()
    )


def _unread_fields(message: dict[str, Any], parts: list[Part]) -> list[Part]:
    """Content that is kept under other keys than any known format's."""
    others = {name: value for name, value in message.items() if name not in _USUAL_KEYS and value}
    if not others:
        return []
    has_calls = any(isinstance(part, Requested) for part in parts)
    is_elsewhere = message.keys().isdisjoint(_CONTENT_KEYS) or not others.keys().isdisjoint(
        _OTHER_CONTENT_KEYS
    )
    if not parts and is_elsewhere and holds_content(others):
        name = type_of(message) or message.get("role") or next(iter(others))
        return [not_understood("a message of the kind", name, message)]
    return [
        not_understood("the field", name, value)
        for name, value in others.items()
        if isinstance(value, list | dict) and not has_calls and _HOLDS_ACTIONS.fullmatch(name)
    ]


def _listed_calls(message: dict[str, Any]) -> Iterator[Part]:
    for holder in (message, message.get("additional_kwargs")):
        calls = objects(field(holder, "tool_calls", "toolCalls")) + objects(field(holder, "function_call"))
        invalid = objects(field(holder, "invalid_tool_calls"))
        asked_for = list(map(requested, calls))
        yield from asked_for
        for call, asked in zip(calls, asked_for, strict=True):
            yield from result_inside(call, asked)
        for call in invalid:
            yield (asked := requested(call))
            yield Returned(asked.call_id, asked.tool, call.get("error") or "invalid arguments", failed=True)
        if calls or invalid:
            break
    for invocation in objects(message.get("toolInvocations")):
        yield from vercel_invocation(invocation)


def _content(content: Any, role: str | None) -> list[Part]:
    by_user = role != "assistant"
    if content is None or isinstance(content, str):
        return [Said(by_user, content)] if content and not content.isspace() else []
    earlier: list[Part] = []
    texts: list[str] = []
    parts: list[Part] = []
    for block in content if isinstance(content, list) else [content]:
        for found in read_block(block) if isinstance(block, dict) else [as_text(block)]:
            if not isinstance(found, str):
                parts.append(found)
                continue
            # Text after a result that the provider fetched is the answer to it.
            if parts and isinstance(parts[-1], Returned) and not by_user:
                earlier += _in_order(texts, parts, by_user)
                texts, parts = [], []
            texts.append(found)
    return earlier + _in_order(texts, parts, by_user) if texts else earlier + parts


def _in_order(texts: list[str], parts: list[Part], by_user: bool) -> list[Part]:
    """The agent speaks before its calls, and the user after their results."""
    text = "\n".join(filter(None, texts))
    said: list[Part] = [Said(by_user, text)] if text.strip() else []
    return parts + said if by_user else said + parts


def _item(item: dict[str, Any]) -> Iterator[Part]:
    """An item of OpenAI's Responses API that is no message."""
    kind = type_of(item)
    if kind == "mcp_approval_request":
        yield requested(item)._replace(needs_approval=True)
    elif kind == "mcp_approval_response":
        request = text_field(item, "approval_request_id")
        yield Decided(request, item.get("approve") is not False, as_text(item.get("reason")))
    elif kind.endswith(("_call_output", "_call_result", "_search_output")):
        yield Returned(
            requested(item).call_id, None, plain_result(field(item, "output", "tools")), is_flagged(item)
        )
    elif kind.endswith("_call"):
        call = requested(item)
        tool = call.tool or kind.removesuffix("_call")
        approved = text_field(item, "approval_request_id")
        if not approved:
            yield call._replace(tool=tool)
        if kind in _HOSTED_CALLS:
            result = item.get("error") or item.get("output") or item.get("results") or item.get("outputs")
            failed = bool(item.get("error")) or is_flagged(item)
            yield Returned(approved or call.call_id, tool, plain_result(result), failed)
