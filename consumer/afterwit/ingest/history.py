"""The conversation before a turn: kept within a bound, and read back as events. It is only ever context."""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Final, NamedTuple

from afterwit.contracts import events as operations
from afterwit.errors import Unreadable
from afterwit.ingest.clipping import clip_text
from afterwit.ingest.messages import cline
from afterwit.ingest.messages.conversation import TOLD_IN_TEXT, Conversation
from afterwit.ingest.messages.parts import NotUnderstood, Part, Requested, Returned, Said
from afterwit.ingest.messages.reading import parts_of
from afterwit.text.values import as_text, parsed
from afterwit.turns.events import Event, encode_event, read_event
from afterwit.turns.turn import Turn

CUT: Final = {"cut": True}
"""Opens a history of which something was left out."""
MOST_MESSAGES: Final = 300
HISTORY_ROOM: Final = 64_000

_LONGEST_TEXT: Final = 16_000
_MESSAGE_COST: Final = 80
_MOST_READ: Final = 2_000


class History(NamedTuple):
    """`events` are `user_message`, `agent_message` and the events of calls, oldest first and not redacted.

    It is `cut` if any of the conversation was left out, shortened or not understood.
    """

    events: list[Event]
    cut: bool


def history_of(turn: Turn) -> History | None:
    """None if the turn does not say what came before it."""
    messages = turn.history
    return None if messages is None else read_history(messages)


def read_history(messages: Any) -> History:
    """Takes a list of messages in any format, or its JSON."""
    messages = parsed(messages) if isinstance(messages, str) else messages
    if not isinstance(messages, list):
        return History([], cut=True)
    readable = [each for each in messages[-_MOST_READ:] if isinstance(each, dict) and each != CUT]
    conversation = Conversation()
    for message in cline.as_messages(readable) if cline.claims(readable) else readable:
        conversation.add(message)
    events, cut = [], len(readable) < len(messages) or bool(conversation.not_understood)
    for document in conversation.events:
        if document["operation"] == operations.REQUEST:
            document["operation"] = operations.USER_MESSAGE
        try:
            if document["operation"] != operations.MODEL_CALL:
                events.append(read_event(encode_event({"trace_id": "history", **document})))
        except Unreadable:
            cut = True
    return History(events, cut)


def exchanges_in(messages: Any) -> list[Any]:
    """A history in parts that each begin with a request, or in one part if it cannot be read piecemeal."""
    if not isinstance(messages, list) or len(messages) > _MOST_READ or cline.claims(messages):
        return [messages]
    starts = [place for place, message in enumerate(messages) if place and _is_request(message)]
    return [messages[start:end] for start, end in pairwise([0, *starts, len(messages)])]


def _is_request(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "user":
        return False
    parts = parts_of(message)
    return len(parts) == 1 and isinstance(parts[0], Said) and not TOLD_IN_TEXT.match(parts[0].text)


class NewestMessages:
    """The end of a conversation. Its size is bounded, so each turn's history costs the same."""

    def __init__(self, cut: bool = False) -> None:
        self._cut = cut
        self._kept: deque[tuple[dict[str, Any], int]] = deque()
        self._size = 0

    def add(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self._cut |= isinstance(part, NotUnderstood)
            if isinstance(part, (Said, Requested, Returned)):
                self._kept.append(self._sized_message(part))
                self._size += self._kept[-1][1]
            while self._size > HISTORY_ROOM or len(self._kept) > MOST_MESSAGES:
                self._size -= self._kept.popleft()[1]
                self._cut = True

    def add_earlier(self, newest_first: Iterable[Part]) -> None:
        """Takes no more of the parts than there is room for."""
        for part in newest_first:
            self._cut |= isinstance(part, NotUnderstood)
            if isinstance(part, (Said, Requested, Returned)):
                message, size = self._sized_message(part)
                if self._size + size > HISTORY_ROOM or len(self._kept) == MOST_MESSAGES:
                    self._cut = True
                    return
                self._kept.appendleft((message, size))
                self._size += size

    def as_history(self) -> list[dict[str, Any]]:
        return [CUT] * self._cut + [message for message, _ in self._kept]

    def _sized_message(self, part: Said | Requested | Returned) -> tuple[dict[str, Any], int]:
        text = as_text(part.text if isinstance(part, Said) else part[2])
        self._cut |= len(text) > _LONGEST_TEXT
        text = clip_text(text, _LONGEST_TEXT)
        message: dict[str, Any]
        if isinstance(part, Said):
            message = {"role": "user" if part.by_user else "assistant", "content": text}
        else:
            call_id, tool = (name and name[:200] for name in (part.call_id, part.tool))
            if isinstance(part, Requested):
                call = {"id": call_id, "name": tool, "arguments": None if part.arguments is None else text}
                message = {"role": "assistant", "tool_calls": [call]}
            else:
                message = {"role": "tool", "tool_call_id": call_id, "name": tool, "content": text}
                message["is_error"] = part.failed
        return message, len(text) + _MESSAGE_COST
