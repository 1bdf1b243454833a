"""Follows a run's messages, and writes the events of its turn."""

import re
from collections import deque
from typing import Any, Final

from afterwit.contracts import events as operations
from afterwit.ingest.clipping import clip_text, without_media
from afterwit.ingest.messages import bodies
from afterwit.ingest.messages.parts import (
    Decided,
    Instructed,
    NotUnderstood,
    Requested,
    Returned,
    Said,
    field,
    text_field,
)
from afterwit.ingest.messages.reading import opened, parts_of, role_of
from afterwit.mining.calls.purposes import FINAL_ANSWER, Purpose, purpose_of
from afterwit.mining.calls.results import error_in, message_of
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.text.values import as_text

_MOST_UNREAD: Final = 50
_LONGEST_UNREAD: Final = 4_000
_IN_PLAIN_TEXT: Final = NotUnderstood("calls that are written as plain text", None)
_ASKED_IN_TEXT: Final = re.compile(r"<tool_call|<function[=_]|<invoke ")
TOLD_IN_TEXT: Final = re.compile(
    r"\s*(?:(?:Observation|OBSERVATION):|EXECUTION RESULT of"
    r"|<(?:tool|function)_res|<returncode>|<observation>)"
)


def unread_event(part: NotUnderstood) -> dict[str, Any]:
    text = clip_text(as_text(without_media(part.content)), _LONGEST_UNREAD)
    return {"operation": operations.UNREAD_CONTENT, "unread": part.what, "text": text}


class Conversation:
    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self.instructions: list[str] = []
        self.not_understood: list[tuple[int, NotUnderstood]] = []
        """Each with the number of events before it."""
        self.has_calls = False
        self._has_results = False
        self._usage: tuple[str | None, dict[str, Any]] | None = None
        self._finish_reason: str | None = None
        self._role: dict[str, str] = {}
        self._unanswered: dict[str | None, deque[Requested]] = {}
        self._awaiting_approval: set[str | None] = set()
        # Since the agent last called a tool:
        self._results: list[Returned] = []
        self._reply: dict[str, Any] | None = None

    def add(self, document: dict[str, Any]) -> None:
        if document.get("operation") == operations.EVENTS_CUT:
            self.events.append(document)
            return
        message = opened(document)
        if message.get("role") == "assistant" and (role := message.get("agent") or message.get("name")):
            self._role = {"agent": as_text(role)}
        self._note_usage(message)
        if role_of(message) == "assistant":
            self._finish_reason = bodies.finish_reason_of(message)
        for part in parts_of(message):
            if isinstance(part, Said):
                self._say(part)
            elif isinstance(part, Requested):
                self._request(part)
            elif isinstance(part, Returned):
                self._return(part)
            elif isinstance(part, Decided):
                self._decide(part)
            elif isinstance(part, Instructed):
                self.instructions.append(part.text)
            else:
                self.note_unread(part)

    def note_unread(self, part: NotUnderstood) -> None:
        if len(self.not_understood) < _MOST_UNREAD:
            self.not_understood.append((len(self.events), part))

    def with_unread(self) -> list[dict[str, Any]]:
        """The events, with what was not understood. That never opens a turn, or follows its reply."""
        events = list(self.events)
        last = len(events) - (events[-1]["operation"] == operations.REPLY)
        for position, part in reversed(self.not_understood):
            events.insert(max(1, min(position, last)), unread_event(part))
        return events

    def end(self, ended_with: Any, finish_reason: str | None) -> None:
        """`ended_with` is a log's own word: `{"paused": true}` or `{"error": …}`.

        Words of the user after the last reply, such as thanks, do not reopen the turn.
        """
        if self._reply and self.has_calls and not self._has_results:
            self.note_unread(NotUnderstood("the results of its calls", None))
        errors = [error for result in self._results if (error := _error_of(result))]
        if error := field(ended_with, "error"):
            self._emit(operations.REPLY, ok=False, fatal_error=error)
        elif self._awaiting_approval or field(ended_with, "paused"):
            self._emit(operations.REPLY, paused=True, text=self._reply and self._reply["text"])
        elif self._reply is not None:
            if self._reply is self.events[-1]:
                self.events.pop()
            broken = bodies.broken_reply(finish_reason or self._finish_reason)
            self._emit(
                operations.REPLY, text=self._reply["text"], ok=False if broken else None, fatal_error=broken
            )
        elif errors:
            self._emit(operations.REPLY, ok=False, fatal_error=errors[-1])
        elif any(
            purpose_of((result.tool or "")[:LONGEST_NAME]) is Purpose.TO_PERSON for result in self._results
        ):
            self._emit(operations.REPLY, paused=True)

    def _note_usage(self, message: dict[str, Any]) -> None:
        """A response that is saved a block at a time repeats its id and its usage."""
        tokens = bodies.tokens_in(
            field(message, "usage", "usage_metadata", "usageMetadata") or field(message.get("meta"), "usage")
        )
        if not (tokens and self.events):
            return
        event, response_id = self._role | bodies.usage_event(message, tokens), text_field(message, "id")
        if response_id and self._usage and self._usage[0] == response_id:
            self._usage[1].update(event)
        else:
            self._usage = response_id, event
            self.events.append(event)

    @property
    def has_usage(self) -> bool:
        return self._usage is not None

    def _emit(self, operation: str, **fields: Any) -> None:
        stated = {name: value for name, value in fields.items() if value is not None}
        self.events.append({"operation": operation, **self._role, **stated})

    def _say(self, said: Said) -> None:
        if said.by_user:
            if self._reply is not None and TOLD_IN_TEXT.match(said.text):
                self.note_unread(_IN_PLAIN_TEXT)
            self._emit(operations.USER_MESSAGE if self.events else operations.REQUEST, text=said.text)
        else:
            self._emit(operations.AGENT_MESSAGE, text=said.text)
            self._reply = self.events[-1]

    def _request(self, call: Requested) -> None:
        self._unanswered.setdefault(call.call_id, deque()).append(call)
        if call.tool == FINAL_ANSWER:
            answer = call.arguments.get("answer") if isinstance(call.arguments, dict) else None
            self._say(Said(False, as_text(call.arguments if answer is None else answer)))
            return
        self._results, self._reply, self.has_calls = [], None, True
        if call.needs_approval:
            self._awaiting_approval.add(call.call_id)
        self._emit(operations.CALL_STARTED, tool=call.tool, call_id=call.call_id, arguments=call.arguments)

    def _return(self, result: Returned) -> None:
        if self._reply and not self.has_calls and _ASKED_IN_TEXT.search(self._reply["text"]):
            self.note_unread(_IN_PLAIN_TEXT)
        self._has_results = True
        self._awaiting_approval.discard(result.call_id)
        result = (
            result._replace(tool=self._answered(result.call_id) or result.tool) if result.call_id else result
        )
        if result.tool == FINAL_ANSWER:
            return
        self._results.append(result)
        self._reply = None
        if result.failed:
            self._emit(operations.CALL_FAILED, tool=result.tool, call_id=result.call_id, error=result.result)
        else:
            self._emit(
                operations.CALL_COMPLETED, tool=result.tool, call_id=result.call_id, result=result.result
            )

    def _decide(self, decision: Decided) -> None:
        self._has_results = True
        self._awaiting_approval.discard(decision.call_id)
        if not decision.approved:
            tool, reason = self._answered(decision.call_id), decision.reason or "approval was refused"
            self._results.append(Returned(decision.call_id, tool, reason, failed=True))
            self._emit(operations.GATE_BLOCKED, tool=tool, call_id=decision.call_id, reason=reason)

    def _answered(self, call_id: str | None) -> str | None:
        """The tool of the oldest unanswered call with this id."""
        calls = self._unanswered.get(call_id)
        return calls.popleft().tool if calls else None


def _error_of(result: Returned) -> str | None:
    return (message_of(result.result) or "the last call failed") if result.failed else error_in(result.result)
