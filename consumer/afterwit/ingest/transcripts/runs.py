"""Turns one saved run into the events of one turn."""

import hashlib
import re
from typing import Any, Final

from afterwit.contracts.events import FEEDBACK, MAX_ID_LENGTH, REPLY, read_number
from afterwit.errors import Unreadable
from afterwit.ingest.messages import bodies, cline
from afterwit.ingest.messages.blocks import with_error
from afterwit.ingest.messages.conversation import Conversation
from afterwit.ingest.messages.parts import NotUnderstood, field, not_understood, objects, text_field
from afterwit.ingest.messages.reading import is_message, opened, role_of
from afterwit.ingest.numbering import Document, numbered_events, with_added_fields
from afterwit.ingest.otlp.evaluations import feedback_of
from afterwit.ingest.transcripts import atif, benchmarks, openhands, swe_agent
from afterwit.text.values import as_text, canonical, unpacked

# The Responses API keeps one conversation in several lists. The other names each hold all of it.
_JOINED_LISTS: Final = ("items", "input", "output")
_WHOLE_LISTS: Final = ("contents", "history", "conversation", "trajectory", "traj", "events")
_COPIED_FIELDS: Final = ("session_id", "turn_id", "kind", "timestamp")
_HOLDS_CALLS: Final = re.compile(r"(?i)(?:(?:tool|function)_?(?:call|use|result)|step|action|observation)s$")
# Each gives the runs of a document in its format, and None for any other.
_FORMATS: Final = (atif.runs, swe_agent.runs, openhands.runs, benchmarks.inspect_runs, benchmarks.tau2_runs)


def runs_in(document: Document) -> list[Document]:
    """The runs that an object holds, in any format. Raises `Unreadable`."""
    if "operation" in document or "event" in document:
        return []
    mapped = next(filter(None, (runs(document) for runs in _FORMATS)), None)
    return mapped or ([document] if is_transcript(document) else [])


def is_transcript(document: object) -> bool:
    """A list of messages, or an object that holds one and is no event."""
    if isinstance(document, list):
        return bool(document) and is_message(document[0])
    if not isinstance(document, dict) or "operation" in document or "event" in document:
        return False
    if "messages" in document and ("id" in document or "agent" in document):
        return True  # Even if it is broken, so that the reason gets reported.
    lists = (_list(document, name) for name in ("messages", *_JOINED_LISTS, *_WHOLE_LISTS))
    return any(map(is_transcript, (*lists, _saved_messages(document))))


def transcript_events(document: Any, fallback_id: str | None = None) -> list[Document]:
    """A run with no id of its own and no `fallback_id` is named by its content."""
    run = document if isinstance(document, dict) else {"messages": document}
    messages = _messages(run)
    conversation = Conversation()
    readable = list(cline.as_messages(messages)) if cline.claims(messages) else messages
    for number, message in enumerate(readable + _response(run, messages), 1):
        if not isinstance(message, dict):
            raise Unreadable("not_a_transcript", f"message {number} is not an object")
        conversation.add(message)
    for part in () if conversation.has_calls else _calls_beside(run):
        conversation.note_unread(part)
    error, _ = with_error(run, None)
    conversation.end(run.get("ended_with") or {"error": error}, bodies.finish_reason_of(run))
    if not conversation.events:
        raise Unreadable("not_a_transcript", "no message is from a user, an agent or a tool")

    events = conversation.with_unread()
    instructions = bodies.instructions_in(run) or bodies.instructions_of("\n".join(conversation.instructions))
    setup = {
        "instructions": instructions,
        "tools": bodies.declared_tools(bodies.tools_in(run)),
        "agent_version": text_field(run, "agent_version"),
        "user_id": _user(run),
        "unread": run.get("unread"),
        "history": run.get("history") if "messages" in run else None,
    }
    events[0] = with_added_fields(events[0], setup)
    if not conversation.has_usage and (tokens := bodies.tokens_in(field(run, "usage", "usageMetadata"))):
        # After the last call, since a total says nothing of what each call cost.
        _before_reply(events, bodies.usage_event(run, tokens))
    if feedback := _feedback(run):
        _before_reply(events, feedback)
    for evaluation in filter(None, map(feedback_of, objects(run.get("evaluations")))):
        _before_reply(events, evaluation)

    envelope = {name: run[name] for name in _COPIED_FIELDS if run.get(name) is not None}
    envelope["trace_id"] = _trace_id(run, fallback_id, messages)
    if run.get("agent"):
        envelope["agent"] = as_text(run["agent"])
    return numbered_events(envelope, events)


def _calls_beside(run: Document) -> list[NotUnderstood]:
    """Lists that may hold the calls which the messages lack."""
    named = (name for name, value in run.items() if isinstance(value, list) and value)
    return [not_understood("the field", name, run[name]) for name in named if _HOLDS_CALLS.search(name)]


def _user(run: Document) -> str | None:
    """A request body names the user as its provider does."""
    names = ("user_id", "userId", "safety_identifier", "user")
    stated = (field(holder, name) for holder in (run, run.get("metadata")) for name in names)
    return next((str(each) for each in stated if type(each) in (str, int) and each != ""), None)


def _before_reply(events: list[Document], event: Document) -> None:
    events.insert(max(1, len(events) - (events[-1]["operation"] == REPLY)), event)


def _feedback(run: Document) -> Document | None:
    """A reward has no scale, so one outside 0 to 1 counts as the nearer end."""
    stated = {name: run[name] for name in ("passed", "score") if run.get(name) not in (None, "")}
    if "score" not in stated and (reward := run.get("reward")) not in (None, ""):
        number = read_number(reward)
        stated["score"] = reward if number is None else min(1.0, max(0.0, number))
    if "passed" in stated and not 0 <= (read_number(stated.get("score", 0)) or 0) <= 1:
        del stated["score"]
    details = {name: run[name] for name in ("by", "comment") if run.get(name)}
    return {"operation": FEEDBACK, **stated, **details} if stated else None


def _list(run: Any, name: str) -> list[Any]:
    value = field(run, name)
    items = value if isinstance(value, list) else []
    if name == "contents":  # Gemini takes a message with no role to be the user's.
        return [{"role": "user"} | each if field(each, "parts") else each for each in items]
    return items


def _saved_messages(run: Document) -> list[Any]:
    """In LangGraph's saved state or checkpoint, or in Agent Framework's saved thread."""
    return _list(field(run, "values", "channel_values", "chat_message_store_state"), "messages")


def _messages(run: Document) -> list[Any]:
    if "messages" in run:
        if not isinstance(messages := unpacked(run["messages"]), list):
            raise Unreadable("not_a_transcript", "`messages` is not a list")
        return messages
    if not any(is_transcript(_list(run, name)) for name in _JOINED_LISTS):
        lists = (*(_list(run, name) for name in _WHOLE_LISTS), _saved_messages(run))
        return next(filter(is_transcript, lists), [])
    request = [{"role": "user", "content": run["input"]}] if isinstance(run.get("input"), str) else []
    return request + [message for name in _JOINED_LISTS for message in _list(run, name)]


def _response(run: Document, messages: list[Any]) -> list[Any]:
    """The model's answer, where a request is saved with it and does not end in one."""
    body = run.get("response") or run
    is_answered = field(body, "choices", "candidates") or field(field(body, "output"), "message")
    ends_in_one = any(role_of(opened(last)) == "assistant" for last in objects(messages[-1:]))
    return objects(bodies.responses_in(body)) if is_answered and not ends_in_one else []


def _trace_id(run: Document, fallback_id: str | None, messages: list[Any]) -> str:
    stated = next((run[name] for name in ("id", "trace_id") if run.get(name) not in (None, "")), None)
    trace_id = as_text(stated) or fallback_id or f"run-{hashlib.sha256(canonical(messages)).hexdigest()[:16]}"
    if len(trace_id) > MAX_ID_LENGTH:
        raise Unreadable("not_a_transcript", f"the run's id is longer than {MAX_ID_LENGTH} characters")
    return trace_id
