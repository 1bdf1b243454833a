"""MLflow Tracing, whose every attribute is JSON, also a plain string."""

from typing import Any, Final

from afterwit.contracts.spans import Role
from afterwit.ingest.otlp.dialects.reading import Reading, model_call, traced_function
from afterwit.ingest.otlp.raw import RawSpan, as_dict, unquoted
from afterwit.text.values import unpacked

MARKS: Final = ("mlflow.",)

_ROLES: Final[dict[str, Role]] = {
    "AGENT": "agent",
    **dict.fromkeys(("TOOL", "RETRIEVER"), "tool"),
    **dict.fromkeys(("EMBEDDING", "PARSER", "RERANKER", "MEMORY", "GUARDRAIL", "EVALUATOR"), "other"),
}


def read(span: RawSpan) -> Reading:
    def get(name: str) -> Any:
        return unquoted(span.get(f"mlflow.{name}"))

    kind = str(get("spanType") or "").upper()
    if not kind:
        return Reading()
    given, returned = get("spanInputs"), get("spanOutputs")
    if kind in ("CHAT_MODEL", "LLM"):
        reading = model_call(given, returned, get("chat.tokenUsage"))
        return reading | Reading(
            tools=unpacked(get("chat.tools")) or reading["tools"],
            model=get("llm.model"),
            cost_usd=as_dict(get("llm.cost")).get("total_cost"),
        )
    reading = traced_function(span, _ROLES.get(kind), given, returned)
    reading["session_id"] = unquoted(span.get("session.id"))
    return reading | (Reading(via="retrieval") if kind == "RETRIEVER" else Reading())
