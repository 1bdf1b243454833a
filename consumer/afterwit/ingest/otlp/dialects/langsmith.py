"""LangSmith's runs, as its OpenTelemetry exporter writes them. Its exports are mapped onto the same."""

from typing import Final

from afterwit.contracts.spans import Role
from afterwit.ingest.otlp.dialects.reading import Reading, model_call, traced_function
from afterwit.ingest.otlp.raw import RawSpan
from afterwit.text.values import unpacked

MARKS: Final = ("langsmith.",)

_ROLES: Final[dict[str, Role]] = {
    **dict.fromkeys(("tool", "retriever"), "tool"),
    **dict.fromkeys(("embedding", "prompt", "parser"), "other"),
}


def read(span: RawSpan) -> Reading:
    kind = str(span.get("langsmith.span.kind") or "").lower()
    given, returned = span.get("gen_ai.prompt"), unpacked(span.get("gen_ai.completion"))
    shared = Reading(
        session_id=span.get(
            *(f"langsmith.metadata.{name}_id" for name in ("thread", "session", "conversation"))
        ),
        agent_version=span.get("langsmith.metadata.revision_id"),
    )
    if not kind:
        return shared
    if kind in ("llm", "chat_model"):
        return model_call(given, returned) | shared
    # LangSmith stores only objects, so any other value is under one key.
    if isinstance(returned, dict) and returned.keys() == {"output"}:
        returned = returned["output"]
    reading = traced_function(span, _ROLES.get(kind), given, returned) | shared
    return reading | (Reading(via="retrieval") if kind == "retriever" else Reading())
