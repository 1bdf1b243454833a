"""OpenTelemetry's GenAI conventions, old and current, with what pydantic-ai and Strands add."""

from typing import Any, Final

from afterwit.contracts.spans import Role
from afterwit.ingest.otlp.dialects.reading import Reading
from afterwit.ingest.otlp.raw import RawSpan, as_dict, as_list, first
from afterwit.text.values import unpacked

MARKS: Final = ("gen_ai.", "pydantic_ai.", "all_messages_events.", "agent_name.", "events.")

ROLES: Final[dict[str, Role]] = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "invoke_swarm", "invoke_graph"), "agent"),
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content"), "model"),
    **dict.fromkeys(("execute_task", "execute_event_loop_cycle"), "step"),
    **dict.fromkeys(("execute_tool", "retrieval"), "tool"),
}
_MESSAGE_EVENTS: Final = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def read(span: RawSpan) -> Reading:
    operation = span.get("gen_ai.operation.name")
    told, chosen = _messages_in_events(span) if span.events or "events" in span.attributes else ([], [])
    # LangSmith keeps any function's input and output under the old names.
    old = () if "langsmith.span.kind" in span.attributes else ("gen_ai.prompt", "gen_ai.completion")
    reading = Reading(
        role=ROLES.get(str(operation)),
        likely_role=_likely_role(span, operation),
        agent=span.get("gen_ai.agent.name", "agent_name"),
        agent_version=span.get("gen_ai.agent.version"),
        session_id=span.get("session.id", "gen_ai.conversation.id"),
        tool=span.get("gen_ai.tool.name"),
        call_id=span.get("gen_ai.tool.call.id"),
        input=span.get("gen_ai.tool.call.arguments", "tool_arguments"),
        output=span.get("gen_ai.tool.call.result", "tool_response", "final_result"),
        messages=_stated(span, "gen_ai.input.messages", *old[:1]) or told or None,
        omits_earlier=span.get("gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id"),
        responses=_stated(span, "gen_ai.output.messages", *old[1:]) or chosen or None,
        instructions=_stated(span, "gen_ai.system_instructions", "system_prompt") or None,
        tools=_stated(span, "gen_ai.tool.definitions", "gen_ai.agent.tools") or None,
        model=span.get("gen_ai.response.model", "gen_ai.request.model"),
        input_tokens=span.get("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        output_tokens=span.get("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        cost_usd=span.get("gen_ai.usage.cost", "operation.cost"),
        finish_reason=span.get("gen_ai.response.finish_reasons"),
    )
    if operation == "retrieval":
        source = span.get("gen_ai.data_source.id")
        return reading | Reading(
            via="retrieval",
            tool=f"retrieval {source}" if source else span.name or "retrieval",
            input=span.get("gen_ai.retrieval.query.text"),
            output=span.get("gen_ai.retrieval.documents"),
        )
    if operation == "execute_tool" and reading["input"] is None:
        reading["input"] = next((first(each, "content") for each in told if each["role"] == "tool"), None)
    return reading


def _likely_role(span: RawSpan, operation: Any) -> Role | None:
    if operation is not None:
        return "other"  # Such as create_agent or embeddings.
    if span.get("pydantic_ai.all_messages", "all_messages_events") is not None:
        return "agent"
    return None if span.get("gen_ai.request.model") is None else "model"


def _stated(span: RawSpan, *keys: str) -> list[Any]:
    """A list as one JSON value, on the span or on an event of it."""
    value = span.get(*keys)
    value = value and unpacked(value)
    for _, attributes in span.events:
        value = value or unpacked(first(attributes, *keys))
    return (value if isinstance(value, list) else [value]) if value else []


def _messages_in_events(span: RawSpan) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The input and the output. Older conventions give each message an event; pydantic-ai lists them."""
    listed = [(str(first(event, "event.name")), as_dict(event)) for event in as_list(span.get("events"))]
    events = listed or [
        (name, as_dict(first(body, "gen_ai.event.content", "event.body")) or body)
        for name, body in span.events
    ]
    told = [{"role": _MESSAGE_EVENTS[name], **body} for name, body in events if name in _MESSAGE_EVENTS]
    return told, [_chosen(body) for name, body in events if name == "gen_ai.choice" and not body.get("index")]


def _chosen(choice: dict[str, Any]) -> dict[str, Any]:
    stated = first(choice, "message", "content")
    message = unpacked(stated)
    is_whole = isinstance(message, dict) and message.keys() & {"role", "content", "tool_calls", "parts"}
    return {**choice, **(message if is_whole else {"content": stated})}
