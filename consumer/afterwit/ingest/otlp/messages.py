"""Reads the messages that went into a span and came out of it."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, Final

import msgspec

from afterwit.ingest.history import CUT, HISTORY_ROOM, MOST_MESSAGES, NewestMessages
from afterwit.ingest.messages.blocks import ABOUT_TOOLS, plain_result, read_block, unwrapped
from afterwit.ingest.messages.bodies import finish_reason_of
from afterwit.ingest.messages.parts import Instructed, NotUnderstood, Requested, Returned, Said
from afterwit.ingest.messages.reading import opened, parts_of, role_of
from afterwit.ingest.otlp.raw import as_dict, as_list, event_text, is_placeholder, json_text
from afterwit.ingest.otlp.span_event import CallResult, Exchange, RequestedCall
from afterwit.text.values import unpacked
from afterwit.turns.events import is_shallow

# In these roles smolagents tells its model again what its spans hold.
_RETOLD: Final = ("tool-call", "tool-response")
_BLOCK_KEYS: Final = frozenset({"type", "text", "json", "toolUse", "toolResult", "reasoningContent"})
_BASE64_AS_ZEROS: Final = bytes(0 if chr(c).isalnum() or c in b"+/-_" else c for c in range(128)) + b"x" * 128
_REASONING: Final = (b'"reasoning', b'"thinking"', b'"thought"')


class Message(msgspec.Struct, gc=False):
    role: str
    text: str = ""
    calls: list[RequestedCall] = []
    results: list[CallResult] = []
    finish_reason: str | None = None
    not_understood: NotUnderstood | None = None


def _decoded(document: Any) -> dict[str, Any]:
    """Attributes hold lists as JSON text, and a placeholder where content is left out."""
    message = dict(opened(document)) if isinstance(document, dict) else {"content": document}
    for name in ("content", "parts"):
        if isinstance(content := message.get(name), str):
            message[name] = None if is_placeholder(content) else _blocks_in_text(content) or content
    if "tool_calls" in message:
        message["tool_calls"] = unpacked(message["tool_calls"])
    if "id" in message and role_of(message) == "tool":
        message.setdefault("tool_call_id", message["id"])
    return message


def read_message(document: Any, default_role: str) -> Message:
    document = _decoded(document)
    role = role_of(document)
    message = Message(role or default_role)
    if default_role == "assistant":  # Only a response's matters.
        message.finish_reason = event_text(finish_reason_of(document))
    texts = []
    for part in parts_of(document, default_role):
        if isinstance(part, (Said, Instructed)):
            texts.append("" if is_placeholder(part.text) else event_text(part.text))
        elif isinstance(part, Requested):
            tool, arguments = event_text(part.tool) or "unknown", _visible(part.arguments)
            message.calls.append(
                RequestedCall(tool=tool, call_id=event_text(part.call_id), arguments=json_text(arguments))
            )
            message.role = role or "assistant"
        elif isinstance(part, Returned):
            result = result_text(unwrapped(as_dict(part.result) or _visible(part.result)))
            tool = None if part.call_id else event_text(part.tool)  # type: ignore[assignment]
            message.results.append(
                CallResult(call_id=event_text(part.call_id), tool=tool, result=result, failed=part.failed)
            )
        elif isinstance(part, NotUnderstood) and document.get("role") not in _RETOLD:
            message.not_understood = message.not_understood or part
    message.text = "\n".join(filter(None, texts))
    return message


def joined(responses: Sequence[Any] | None) -> Message:
    """One response, though some APIs give each of its calls as a message."""
    if not responses:
        return Message("assistant")
    messages = [read_message(document, "assistant") for document in responses]
    if len(messages) == 1:
        return messages[0]
    return Message(
        "assistant",
        "\n".join(message.text for message in messages if message.text),
        [call for message in messages for call in message.calls],
        [result for message in messages for result in message.results],
        messages[-1].finish_reason,
        not_understood_in(messages),
    )


def not_understood_in(messages: list[Message]) -> NotUnderstood | None:
    return next((message.not_understood for message in messages if message.not_understood), None)


def since_last_response(sent: Sequence[Any]) -> list[Message]:
    """What is new in a model's input. Earlier spans hold the rest."""
    messages = []
    for document in reversed(sent):
        if (
            _states_role(document, "assistant")
            or (message := read_message(document, "user")).role == "assistant"
        ):
            break
        messages.append(message)
    return messages[::-1]


def _states_role(document: Any, role: str) -> bool:
    """Saves reading a message of which only the role matters."""
    return isinstance(document, dict) and opened(document).get("role") == role


def request_in(messages: list[Message]) -> str | None:
    return next((each.text for each in reversed(messages) if each.role == "user" and each.text), None)


def before_request(sent: Sequence[Any], received: list[Message], is_whole: bool) -> str | None:
    """The conversation before the user's newest message, as JSON. None if that is not known."""
    last = received[-1] if received else Message("assistant")
    ends_in_request = last.role == "user" and last.text and not last.results
    if is_whole and ends_in_request and (short := _as_it_came(sent)):
        return short
    documents = islice(reversed(sent), MOST_MESSAGES)
    parts = (part for document in documents for part in reversed(parts_of(_decoded(document), "user")))
    for part in parts:
        if isinstance(part, Said) and part.by_user:
            break
    earlier = NewestMessages(cut=not is_whole or len(sent) > MOST_MESSAGES)
    earlier.add_earlier(parts)
    history = earlier.as_history()
    return None if history == [CUT] else json_text(history)


def _as_it_came(sent: Sequence[Any]) -> str | None:
    """All but the last message, if they fit. A history may be in any format, and few are ever read."""
    if len(sent) > MOST_MESSAGES:
        return None
    earlier = []
    for message in map(_decoded, islice(sent, len(sent) - 1)):
        if (role := role_of(message)) is None:
            return None
        if role != "system":
            earlier.append(message)
    try:
        written = msgspec.json.encode(earlier)
    except (UnicodeEncodeError, RecursionError):
        return None
    if len(written) > HISTORY_ROOM or _holds_media_or_reasoning(written):
        return None
    # In its event it lies one level deeper.
    return written.decode() if is_shallow(b"[%b]" % written) else None


def _holds_media_or_reasoning(written: bytes) -> bool:
    """Redaction reads only so much of an event for its secrets, and these would crowd out what was said."""
    return bytes(500) in written.translate(_BASE64_AS_ZEROS) or any(map(written.__contains__, _REASONING))


def instructions_in(sent: Sequence[Any]) -> str:
    """The system messages that open a model's input."""
    texts = []
    for document in sent:
        if _states_role(document, "user") or (message := read_message(document, "user")).role != "system":
            break
        texts.append(message.text)
    return "\n".join(texts)


def exchanges(sent: Sequence[Any]) -> list[Exchange]:
    """The earlier model calls of the turn, as far as this one's input shows them."""
    found: list[Exchange] = []
    for message in (read_message(document, "user") for document in sent):
        if message.role == "user" and message.text and not message.results:
            found = [Exchange(request=message.text)]
        elif message.role != "system":
            spoke = found and (found[-1].requested or found[-1].text)
            if not found or (message.results and spoke and message.role != "assistant"):
                found.append(Exchange())
            found[-1].results += message.results
            found[-1].requested += message.calls
            if message.role == "assistant":
                found[-1].text = message.text or found[-1].text
    return found


def result_text(content: Any) -> str | None:
    """A result as the model read it: the text inside content blocks, or else the value itself."""
    blocks = _blocks(content)
    plain = blocks and plain_result(blocks)
    return json_text(content if plain is blocks else plain)


def _visible(value: Any) -> Any:
    return None if is_placeholder(value) else value


def _blocks_in_text(text: str) -> list[dict[str, Any]]:
    """A reply may be a JSON list of the application's own objects, which is text like any other."""
    if not (blocks := _blocks(text)):
        return []
    found = (part for block in blocks for part in read_block(block))
    is_own = all(isinstance(part, NotUnderstood) and not ABOUT_TOOLS.search(part.what) for part in found)
    return [] if is_own and any(read_block(blocks[0])) else blocks


def _blocks(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, dict) or (isinstance(content, str) and not content.lstrip().startswith("[")):
        return []  # Saves parsing an object.
    items = as_list(content)
    return items if all(isinstance(item, dict) and item.keys() & _BLOCK_KEYS for item in items) else []
