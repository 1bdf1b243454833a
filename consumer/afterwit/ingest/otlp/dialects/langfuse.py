"""Langfuse's SDKs. Its exports are mapped onto the same attributes."""

from typing import Any, Final

from afterwit.contracts.spans import Role
from afterwit.ingest.otlp.dialects.reading import Reading, model_call, traced_function
from afterwit.ingest.otlp.raw import NO_DETAIL, RawSpan, as_dict

MARKS: Final = ("langfuse.",)

_ROLES: Final[dict[str, Role]] = {
    "agent": "agent",
    "tool": "tool",
    "retriever": "tool",
    **dict.fromkeys(("event", "embedding", "evaluator", "guardrail"), "other"),
}


def read(span: RawSpan) -> Reading:
    def get(name: str) -> Any:
        return span.get(f"langfuse.observation.{name}")

    kind = str(get("type") or "").lower()
    shared = Reading(
        session_id=span.get("session.id", "langfuse.session.id"),
        agent_version=span.get("langfuse.version", "langfuse.release"),
        error=(get("status_message") or NO_DETAIL) if str(get("level")).upper() == "ERROR" else None,
    )
    if not kind:
        return shared
    if kind == "generation":
        costs = Reading(model=get("model.name"), cost_usd=as_dict(get("cost_details")).get("total"))
        return model_call(get("input"), get("output"), get("usage_details")) | costs | shared
    # For LangGraph, Langfuse calls any node an agent if its name holds that word.
    is_node = kind == "agent" and (
        get("metadata.langgraph_node") or "langgraph_node" in as_dict(get("metadata"))
    )
    reading = traced_function(span, "step" if is_node else _ROLES.get(kind), get("input"), get("output"))
    return reading | shared | (Reading(via="retrieval") if kind == "retriever" else Reading())
