"""OpenHands' events: the `action`s and `observation`s of version 0, and the `kind`s of its SDK."""

from collections.abc import Iterator
from typing import Any, Final

from afterwit.errors import Unreadable
from afterwit.ingest.messages.blocks import plain_result
from afterwit.ingest.messages.bodies import count
from afterwit.ingest.messages.parts import answer, call, field, objects, text_field, unknown_line
from afterwit.ingest.messages.reading import holds_content
from afterwit.ingest.numbering import Document
from afterwit.text.values import as_text

_SOURCES: Final = ("user", "agent", "environment")
_QUIET_ACTIONS: Final = ("null", "recall", "change_agent_state", "condensation", "condensation_request")
_QUIET_OBSERVATIONS: Final = ("null", "recall", "condense")
_QUIET_KINDS: Final = ("Condensation", "ConversationStateUpdate", "Token", "LLMCompletionLog", "Hook")
_NOT_ARGUMENTS: Final = ("thought", "confirmation_state", "security_risk", "hidden", "impl_source", "kind")
_PAUSED: Final = ("paused", "stopped", "awaiting_user_confirmation")


def is_event(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    keys = document.keys()
    if document.get("source") in _SOURCES and keys >= {"id", "timestamp", "kind"}:
        return True
    is_sourced = ("source" in keys or "message" in keys) and "level" not in keys
    return is_sourced and (keys >= {"action", "args"} or keys >= {"observation", "content"})


def runs(document: Document) -> list[Document] | None:
    listed = field(document, "messages", "history", "events", "trajectory", "items")
    if not (isinstance(listed, list) and listed and any(map(is_event, objects(listed[0])))):
        return None
    if len(listed) == 1:
        raise Unreadable("unsupported", "this is one event of OpenHands; join a run's events in one file")
    # Older evaluations save pairs of an action and its observation.
    events = [event for each in listed for event in objects(each)]
    run = {
        "id": field(document, "id", "conversation_id"),
        "agent": document.get("agent") or "openhands",
        "timestamp": events[0].get("timestamp"),
        "ended_with": {"error": document.get("error")},
    }
    reader = _Reader(run)
    messages = [message for event in events for message in reader.read(event)]
    return [{name: document.get(name) for name in ("passed", "score")} | run | {"messages": messages}]


class _Reader:
    def __init__(self, run: Document) -> None:
        self._run = run
        self._stated_end = run["ended_with"]
        self._open: dict[str, Document] = {}

    def read(self, event: Document) -> Iterator[Document]:
        if "kind" in event:
            yield from self._sdk_event(event, str(event["kind"]))
        elif "observation" in event:
            yield from self._observation(event, event["observation"], event.get("extras"))
        elif event.get("action") is None:
            yield event
        elif event.get("source") not in (*_SOURCES, None):
            yield unknown_line(event, event["source"])
        elif event["action"] not in _QUIET_ACTIONS:
            yield from self._action(event, event["action"], event.get("args"))

    def _action(self, event: Document, kind: Any, given: Any) -> Iterator[Document]:
        if kind == "system":
            self._run["tools"] = field(given, "tools")
            yield {"role": "system", "content": field(given, "content")}
        elif kind in ("message", "finish", "reject"):
            text = text_field(given, "content", "final_thought", "thought") or event.get("message")
            yield self._said(event.get("source"), text)
        elif event.get("source") == "agent":
            about = event.get("tool_call_metadata")
            self._open[as_text(event.get("id"))] = event
            response = field(about, "model_response")
            spent = {name: field(response, name) for name in ("id", "usage", "model")}
            yield self._said("agent", field(given, "thought")) | spent
            yield call(as_text(event.get("id")), field(about, "function_name") or kind, _arguments(given))

    def _observation(self, event: Document, kind: Any, extras: Any) -> Iterator[Document]:
        cause, text = as_text(event.get("cause")), event.get("content")
        if kind == "agent_state_changed":
            if (state := field(extras, "agent_state")) == "error":
                self._run["ended_with"] = {"error": text_field(extras, "reason") or "the agent stopped"}
            elif state in _PAUSED and self._open:
                self._run["ended_with"] = {"paused": True}
        elif kind not in _QUIET_OBSERVATIONS:
            cause = cause or next(reversed(self._open), "")
            failed = kind in ("error", "user_rejected") or field(extras, "error") is True
            if self._open.pop(cause, None) or failed:
                error = failed and field(extras, "last_browser_action_error")
                yield answer(cause, error or _with_exit_code(text, extras), failed)

    def _sdk_event(self, event: Document, kind: str) -> Iterator[Document]:
        call_id = event.get("tool_call_id")
        if kind == "MessageEvent":
            yield self._said(event.get("source"), field(event.get("llm_message"), "content"))
        elif kind == "SystemPromptEvent":
            yield {"role": "system", "content": event.get("system_prompt")}
        elif event.get("tool_name") == "finish":
            if kind == "ActionEvent":
                yield self._said("agent", field(event.get("action"), "message"))
        elif kind == "ActionEvent":
            given = _arguments(event.get("action")) or field(event.get("tool_call"), "arguments")
            yield self._said("agent", event.get("thought"))
            yield call(call_id, event.get("tool_name"), given)
        elif kind == "ObservationEvent":
            seen = event.get("observation")
            text = plain_result(field(seen, "content", "output"))
            yield answer(call_id, _with_exit_code(text, seen), field(seen, "is_error", "error") is True)
        elif kind in ("AgentErrorEvent", "UserRejectObservation"):
            yield answer(call_id, field(event, "error", "rejection_reason"), failed=True)
        elif kind == "ConversationErrorEvent":
            self._run["ended_with"] = {"error": text_field(event, "detail", "code")}
        elif kind == "PauseEvent":
            self._run["ended_with"] = {"paused": True}
        elif not kind.startswith(_QUIET_KINDS) and holds_content(event):
            yield unknown_line(event, kind)

    def _said(self, source: Any, content: Any) -> Document:
        if source == "agent":  # It went on, after any error or pause.
            self._run["ended_with"] = self._stated_end
        return {"role": "assistant" if source == "agent" else "user", "content": content}


def _arguments(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return {name: value for name, value in given.items() if name not in _NOT_ARGUMENTS and value is not None}


def _with_exit_code(text: Any, about: Any) -> Any:
    """-1 is a command that still runs, such as a server."""
    code = count(field(field(about, "metadata"), "exit_code") or field(about, "exit_code"))
    return f"Exit code {code}\n{as_text(text)}" if code else text
