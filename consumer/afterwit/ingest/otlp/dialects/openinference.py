"""OpenInference, which instruments the OpenAI Agents SDK, LangGraph, smolagents, CrewAI and others."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from afterwit.contracts.spans import Role
from afterwit.ingest.messages.bodies import responses_in
from afterwit.ingest.otlp.dialects.reading import Reading, kept_by_provider
from afterwit.ingest.otlp.raw import RawSpan, as_dict, as_list, first, items_of, lists_in
from afterwit.text.values import unpacked

MARKS: Final = ("openinference.", "llm.", "tool.", "input.", "output.", "agent.", "metadata.", "session.")

_ROLES: Final[dict[str, Role]] = {
    "agent": "agent",
    "chain": "step",
    "llm": "model",
    "tool": "tool",
    "retriever": "tool",
}


def read(span: RawSpan) -> Reading:
    metadata = as_dict(span.get("metadata"))
    kind = str(span.get("openinference.span.kind") or "").lower()
    role = _role(span, kind, metadata)
    given = span.get("input.value")
    task = unpacked(given) if role in ("agent", "workflow") or not kind else None
    run_name = span.name.removesuffix(".run") if role == "agent" and span.name.endswith(".run") else None
    return Reading(
        role=role,
        likely_role="other" if kind else None,
        via="retrieval" if kind == "retriever" else None,
        agent=first(metadata, "lc_agent_name") or span.get("agent.name") or run_name,
        session_id=span.get("session.id"),
        tool=span.get("tool.name"),
        call_id=span.get("tool.id", "tool_call.id") or first(metadata, "lc_tool_call_id"),
        callable_tools=as_list(span.get("smolagents.tools_names")),
        input=given,
        output=span.get("output.value"),
        task=first(task, "task", "input", "question", "query") if isinstance(task, dict) else task,
        messages=flattened_messages(span, "llm.input_messages."),
        omits_earlier=_omits_earlier(span) if role == "model" else None,
        responses=flattened_messages(span, "llm.output_messages.")
        or (_body(span) if role == "model" else None),
        tools=[tool.get("tool.json_schema") for tool in span.numbered("llm.tools.")] or None,
        model=span.get("llm.model_name"),
        input_tokens=span.get("llm.token_count.prompt"),
        output_tokens=span.get("llm.token_count.completion"),
        cost_usd=span.get("llm.cost.total"),
        finish_reason=span.get("llm.finish_reason"),
    )


def _body(span: RawSpan) -> list[Any] | None:
    """A span that was written by hand may hold only the provider's response."""
    body = as_dict(span.get("output.value"))
    return responses_in(body) if body.keys() & {"role", "choices", "candidates"} else None


def _omits_earlier(span: RawSpan) -> Any:
    parameters = str(span.get("llm.invocation_parameters"))
    is_named = "previous_" in parameters or "conversation" in parameters
    return kept_by_provider(unpacked(parameters)) if is_named else None


def _role(span: RawSpan, kind: str, metadata: dict[str, Any]) -> Role | None:
    role = _ROLES.get(kind)
    # OpenInference calls any LangChain span an agent if its name holds that word.
    is_langchain = span.scope == "openinference.instrumentation.langchain"
    if is_langchain and (role == "step" or (role == "agent" and span.get("tool.name") is None)):
        return "step" if "langgraph_node" in metadata else "workflow"
    return role


def flattened_messages(span: RawSpan, prefix: str) -> Sequence[Any] | None:
    """Messages whose every field is an attribute of its own."""
    return _Messages(items) if (items := span.numbered(prefix)) else None


class _Messages(Sequence[Any]):
    """Each is put together only when it is asked for: of a long conversation, few are."""

    def __init__(self, items: list[dict[str, Any]]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return _message(self._items[index])

    def __iter__(self) -> Iterator[Any]:
        return map(_message, self._items)

    def __reversed__(self) -> Iterator[Any]:
        return map(_message, reversed(self._items))


def _message(item: dict[str, Any]) -> dict[str, Any]:
    message = {key.removeprefix("message."): value for key, value in item.items()}
    if "." not in "".join(message):
        return message
    lists = lists_in(message)
    read = tuple(lists.keys() & {"tool_calls.", "contents."})
    message = {key: value for key, value in message.items() if not key.startswith(read)}
    message["tool_calls"] = [
        {key.rpartition(".")[2]: value for key, value in call.items()}
        for call in items_of(lists, "tool_calls.")
    ]
    if parts := items_of(lists, "contents."):
        said = (part for part in parts if part.get("message_content.type") not in ("reasoning", "thinking"))
        message["content"] = [{"text": first(part, "message_content.text")} for part in said]
    return message
