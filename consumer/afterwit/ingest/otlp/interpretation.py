"""Makes a span event of what the dialects find in one span."""

import re
from functools import lru_cache
from typing import Any, Final

from afterwit.contracts.events import read_number
from afterwit.contracts.spans import Role
from afterwit.ingest.messages import bodies
from afterwit.ingest.messages.conversation import unread_event
from afterwit.ingest.messages.parts import NotUnderstood, not_understood
from afterwit.ingest.otlp import messages
from afterwit.ingest.otlp.code import called_functions
from afterwit.ingest.otlp.dialects import read_span, user_of
from afterwit.ingest.otlp.dialects.reading import Reading
from afterwit.ingest.otlp.endings import ended_plainly, ending, error_text
from afterwit.ingest.otlp.raw import (
    NO_DETAIL,
    RawSpan,
    as_dict,
    as_list,
    event_text,
    first,
    is_placeholder,
    unquoted,
)
from afterwit.ingest.otlp.span_event import SpanEvent, new_span_event
from afterwit.text.values import as_text, unpacked

# LangGraph and LangChain end a run that is out of steps with one of these in the model's place.
_OUT_OF_STEPS: Final = re.compile(
    r"Sorry, need more steps to process|(?:Model|Tool) call limits? (?:exceeded|reached)"
    r"|Agent stopped due to (?:max iterations|iteration limit)"
)
# Agents that call tools in plain text are told the results in the user's name.
_OBSERVATION: Final = re.compile(r"\s*(?:Observation:|Call id:|<system-reminder>|<tool_res|<returncode>)")
_NAMES_OUTPUT: Final = re.compile(
    r"(?i)[._](?:output|result|response|completion|return)s?(?:[._](?:value|text|content|body|messages))?$"
)
_LESSON_KEYS: Final = tuple(f"afterwit.lessons.{kind}" for kind in ("shown", "withheld", "text_versions"))
_LONGEST_REMEMBERED: Final = 200_000
_NOTHING: Final[tuple[Any, ...]] = (None, "", "null", "None", {}, [])
_AGENT_WORDS: Final = re.compile(
    r"(?i)(?<![a-z])(?:llm|gen_?ai|prompts?|completions?|(?<!user.)agent|tool)(?![a-z])"
)


def interpret(span: RawSpan) -> SpanEvent:
    reading = read_span(span)
    role = _role(span, reading)
    event = skeleton(span, reading.get("error"))
    if not span.attributes.keys().isdisjoint(_LESSON_KEYS):
        event.shown, event.withheld, event.text_versions = (_lessons(span.get(key)) for key in _LESSON_KEYS)
    if user := user_of(span):
        event.user_id = user
    if "user.full_name" in span.attributes:
        event.user_name = event_text(unquoted(span.get("user.full_name")))
    if role is None and _AGENT_WORDS.search(" ".join(span.attributes)):
        event.source, event.not_understood = span.scope, True
    if role in (None, "other"):
        return event
    event.role, event.via = role or "other", reading.get("via")
    if event.via == "function" and role != "step":
        event.via = None
    # An MCP server is entered from an agent's trace, which goes on after it.
    event.root &= event.via != "mcp" or span.parent_span_id is None
    event.source = span.scope
    service = span.resource.get("service.name")
    event.service = service if isinstance(service, str) else None
    event.service_version = event_text(span.resource.get("service.version"))
    for name in ("agent", "agent_version", "session_id"):
        if name in reading:
            setattr(event, name, event_text(reading.get(name)))
    if role == "model":
        _read_model(span, reading, event)
    if role == "tool" or event.via == "function":
        _read_tool(span, reading, event)
    if role in ("agent", "workflow") or (role == "step" and event.via == "function" and span.root):
        _read_run(reading, event)
    return event


def skeleton(span: RawSpan, stated_error: Any = None) -> SpanEvent:
    """The span's place in its trace, and how it ended."""
    end_ns = max(span.start_ns, span.end_ns)
    event = new_span_event(
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_span_id=span.parent_span_id,
        root=span.root,
        timestamp=end_ns / 1e9 or None,
        start_ns=span.start_ns,
        end_ns=end_ns,
    )
    if stated_error is not None or not ended_plainly(span):
        stated = event_text(stated_error)
        event.ending = ending(span, stated)
        event.error = None if event.ending else error_text(span, stated)
    return event


def _lessons(stated: Any) -> list[str]:
    return [str(each) for each in as_list(stated)] or (
        [stated] if isinstance(stated, str) and stated.replace(":", "").isalnum() else []
    )


def _role(span: RawSpan, reading: Reading) -> Role | None:
    """None if no dialect knows the span."""
    role = reading.get("role")
    if "tool" in reading and role in (None, "agent"):
        return "tool"
    if role == "tool" and "tool" not in reading and span.name.startswith("handoff"):
        return "handoff"
    return role or reading.get("likely_role")


def _read_model(span: RawSpan, reading: Reading, event: SpanEvent) -> None:
    sent = reading.get("messages") or []
    received = messages.since_last_response(sent)
    event.request = messages.request_in(received)
    event.request_is_inferred = bool(event.request) and not reading["follows_conventions"]
    event.results = [
        result for message in received for result in message.results if result.call_id or result.tool
    ]
    response = messages.joined(reading.get("responses"))
    event.text = response.text or None
    event.requested, event.served = response.calls, response.results
    _note_unread(event, response.not_understood or messages.not_understood_in(received))
    event.code_calls = called_functions(response.text) if "smolagents" in span.scope else []
    event.hidden = not (event.text or event.requested)
    if event.hidden and not event.unread and not reading.get("responses"):
        _note_unread(event, _unknown_output(span))
    event.finish_reason = _finish_reason(reading) or response.finish_reason
    event.wants_tools = "tool" in (event.finish_reason or "").lower()
    event.model = event_text(reading.get("model"))
    event.input_tokens = bodies.count(reading.get("input_tokens"))
    event.output_tokens = bodies.count(reading.get("output_tokens"))
    event.cost_usd = read_number(reading.get("cost_usd"))
    # With no span around it, the call that ends a turn is the only record of all of it.
    if (span.parent_span_id is None or span.is_log) and not event.requested and event.results:
        event.history = messages.exchanges(sent)
    # Only a call that may open a turn carries the conversation, or each would repeat it.
    if event.history or (event.request and not _OBSERVATION.match(event.request)):
        is_whole = not reading.get("omits_earlier")
        is_first = is_whole and len(received) == len(sent) == 1 + (received[0].role == "system")
        event.earlier = "[]" if is_first else messages.before_request(sent, received, is_whole)
    if event.history or not event.results:
        _read_setup(reading, event)


def _note_unread(event: SpanEvent, part: NotUnderstood | None) -> None:
    if part:
        event.unread, event.unread_text = event_text(part.what), event_text(unread_event(part)["text"])


def _unknown_output(span: RawSpan) -> NotUnderstood | None:
    """An attribute that seems to hold the output which no dialect found."""
    for name, value in span.attributes.items():
        is_content = read_number(value) is None and not is_placeholder(value)
        if is_content and _NAMES_OUTPUT.search(name) and unpacked(value) not in _NOTHING:
            return not_understood("the attribute", name, value)
    return None


def _finish_reason(reading: Reading) -> str | None:
    if (stated := reading.get("finish_reason")) is None:
        return None
    return event_text(next(iter(listed), None) if isinstance(listed := unpacked(stated), list) else stated)


def _read_setup(reading: Reading, event: SpanEvent) -> None:
    stated = reading.get("instructions") or messages.instructions_in(reading.get("messages") or [])
    event.instructions = event_text(bodies.instructions_of(stated))
    event.declared_tools = _declared_tools(reading.get("tools"))


def _declared_tools(given: Any) -> str | None:
    """An agent declares the same tools in every turn, so the last few lists are remembered."""
    written = as_text(given)
    return (_tools_in if len(written) < _LONGEST_REMEMBERED else _tools_in.__wrapped__)(written)


@lru_cache(maxsize=32)
def _tools_in(written: str) -> str | None:
    return event_text(bodies.declared_tools(unpacked(written)) or None)


def _read_tool(span: RawSpan, reading: Reading, event: SpanEvent) -> None:
    event.tool = event_text(reading.get("tool")) or span.name.removeprefix("execute_tool ") or "unknown"
    stated = reading.get("input")
    wrapper = _as_wrapper(stated, "input_str", "kwargs")
    event.arguments = event_text(_arguments(wrapper, stated))
    event.call_id = event_text(
        reading.get("call_id")
        or first(wrapper.get("kwargs") if "input_str" in wrapper else None, "tool_call_id")
    )
    _read_result(reading, event)
    # Where input is recorded, a result would have been too. A placeholder shows that it was left out.
    if event.result is None:
        holders = (span.attributes, *(body for _, body in span.events))
        event.hidden = stated is None or any(
            is_placeholder(value) for each in holders for value in each.values()
        )
        if event.role == "tool":
            _note_unread(event, _unknown_output(span))
    if event.error == NO_DETAIL and event.result:
        event.error = event.result


def _as_wrapper(value: Any, *marks: str) -> dict[str, Any]:
    """Most arguments and results name no wrapper's field, and need no parsing."""
    return as_dict(value) if not isinstance(value, str) or any(map(value.__contains__, marks)) else {}


def _arguments(wrapper: dict[str, Any], stated: Any) -> Any:
    """Takes off the wrappers that record how a function was called, and differ from call to call."""
    if "input_str" in wrapper:
        return first(wrapper, "inputs", "input_str")
    positional = wrapper.get("args", [] if len(wrapper) == 1 else None)
    if isinstance(positional, list) and isinstance(wrapper.get("kwargs"), dict):
        return {"args": positional, **wrapper["kwargs"]} if positional else wrapper["kwargs"]
    return stated


def _read_result(reading: Reading, event: SpanEvent) -> None:
    result = unquoted(reading.get("output"))
    wrapper = _as_wrapper(result, "kwargs", "tool_call_id", "__parent__")
    if wrapper.keys() == {"output", "kwargs"}:
        result = wrapper["output"]
        wrapper = as_dict(result)
    inner = wrapper and (as_dict(first(wrapper, "kwargs", "data")) or wrapper)
    if "tool_call_id" in inner and "content" in inner:
        result = inner["content"]
        event.call_id = event.call_id or event_text(inner["tool_call_id"])
        if inner.get("status") == "error":
            event.error = event.error or NO_DETAIL
    elif wrapper.get("graph") == "__parent__" and wrapper.get("goto") and event.role == "tool":
        event.role = "handoff"
    elif result is None:
        said = messages.joined(reading.get("responses"))
        result = said.results[0].result if said.results else said.text or None
    event.result = messages.result_text(result)


def _read_run(reading: Reading, event: SpanEvent) -> None:
    event.tools = [str(name) for name in reading.get("callable_tools") or ()]
    # OpenInference gives a graph the first message of its history, which may be an earlier turn's.
    sent = [] if event.role == "workflow" else reading.get("messages") or []
    task = reading.get("task")
    event.request = messages.request_in(messages.since_last_response(sent))
    event.request_is_inferred = bool(event.request) and not reading["follows_conventions"]
    event.request = event.request or (event_text(task) if isinstance(task, str) else None)
    if not event.request and (given := _only_text(unpacked(reading.get("input")))):
        event.request, event.request_is_inferred = event_text(given), True
    response = messages.joined(reading.get("responses"))
    event.text = (response.text if "responses" in reading else _reply(reading.get("output"))) or None
    event.finish_reason = _finish_reason(reading) or response.finish_reason
    _note_unread(event, response.not_understood)
    event.served = messages.joined(reading.get("refusals")).results
    _read_setup(reading, event)
    if event.ending is None and event.finish_reason == "interrupt":
        event.ending, event.error = "paused", None
    elif event.ending is None and (event.finish_reason or "").startswith(("limit_", "max_")):
        event.ending, event.error = "limit", None
    elif event.text and _OUT_OF_STEPS.match(str(as_dict(event.text).get("output", event.text))):
        event.ending = event.ending or "limit"


def _only_text(given: Any) -> str | None:
    """The argument of a function that was given a single text."""
    while isinstance(given, dict | list):
        inner = [each for each in (given.values() if isinstance(given, dict) else given) if each]
        given = inner[0] if len(inner) == 1 else None
    return unquoted(given) if isinstance(given, str) else None


def _reply(value: Any) -> str | None:
    state = as_dict(value)
    if "kwargs" in state and "outputs" in state:
        value = state["outputs"]
        state = as_dict(value)
    if history := as_list(state.get("messages")):
        last = messages.read_message(history[-1], "user")
        return last.text if last.role == "assistant" and not last.calls else None
    if isinstance(state.get("content"), dict) and "parts" in state["content"]:
        return messages.read_message(state, "assistant").text
    return event_text(unquoted(value))
