"""Traceloop's OpenLLMetry."""

from typing import Final

from afterwit.contracts.spans import Role
from afterwit.ingest.otlp.dialects import genai
from afterwit.ingest.otlp.dialects.openinference import flattened_messages
from afterwit.ingest.otlp.dialects.reading import Reading
from afterwit.ingest.otlp.raw import RawSpan

MARKS: Final = ("traceloop.", "gen_ai.prompt.", "gen_ai.completion.", "llm.request.")

_ROLES: Final[dict[str, Role]] = {
    "agent": "agent",
    "workflow": "workflow",
    "task": "step",
    "tool": "tool",
    "handoff": "handoff",
}
_PROPERTY: Final = "traceloop.association.properties."


def read(span: RawSpan) -> Reading:
    request_type = span.get("llm.request.type")
    role = genai.ROLES.get(str(request_type)) or _ROLES.get(str(span.get("traceloop.span.kind")).lower())
    name = span.get("traceloop.entity.name")
    has_messages = (
        span.get("gen_ai.prompt.0.role", "gen_ai.completion.0.role", "gen_ai.prompt.0.content") or role
    )
    return Reading(
        role=role or ("other" if request_type else None),
        agent=span.get(f"{_PROPERTY}lc_agent_name") or (name if role == "agent" else None),
        session_id=span.get(f"{_PROPERTY}session_id", f"{_PROPERTY}thread_id"),
        tool=name if role == "tool" else None,
        input=span.get("traceloop.entity.input"),
        output=span.get("traceloop.entity.output"),
        messages=flattened_messages(span, "gen_ai.prompt.") if has_messages else None,
        responses=flattened_messages(span, "gen_ai.completion.") if has_messages else None,
        tools=(span.numbered("llm.request.functions.") or None) if request_type else None,
    )
