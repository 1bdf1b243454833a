"""Google's Agent Development Kit, with its own instrumentation or with OpenInference's."""

from typing import Any, Final

from afterwit.ingest.messages.blocks import unwrapped
from afterwit.ingest.otlp.dialects.reading import Reading, model_call
from afterwit.ingest.otlp.raw import RawSpan, as_dict
from afterwit.text.values import unpacked

MARKS: Final = ("gcp.", "openinference.instrumentation.google_adk.")


def read(span: RawSpan) -> Reading:
    def get(name: str) -> Any:
        """With content capture off, ADK writes an empty object."""
        return unpacked(span.get(f"gcp.vertex.agent.{name}")) or None

    if span.name.startswith("execute_tool (merged"):
        return Reading(role="other")  # It repeats the results of parallel calls.
    if span.name.startswith("execute_tool"):
        result = get("tool_response")
        if result is None and (event := as_dict(span.get("output.value"))).keys() >= {"name", "response"}:
            result = event["response"]
        return Reading(role="tool", input=get("tool_call_args"), output=unwrapped(result))
    if span.name == "call_llm":
        return model_call(get("llm_request"), get("llm_response"))
    return Reading(likely_role="other" if span.name.startswith(("invocation", "send_data")) else None)
