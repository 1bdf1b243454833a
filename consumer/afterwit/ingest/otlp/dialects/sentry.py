"""Sentry's SDKs, which have names of their own for the content that the GenAI conventions record."""

from typing import Final

from afterwit.ingest.otlp.dialects.reading import Reading
from afterwit.ingest.otlp.raw import RawSpan, as_list

MARKS: Final = (
    *("gen_ai.request.messages", "gen_ai.response.text", "gen_ai.response.tool_calls"),
    *("gen_ai.tool.input", "gen_ai.tool.output"),
)


def read(span: RawSpan) -> Reading:
    sent, text, calls, given, result = map(span.get, MARKS)
    texts = as_list(text)
    response = {"role": "assistant", "content": texts or text, "tool_calls": as_list(calls)}
    is_whole = all(isinstance(each, dict) and "role" in each for each in texts)
    return Reading(
        messages=as_list(sent) or None,
        # Sentry keeps only the newest messages of a long input.
        omits_earlier=sent,
        responses=texts if texts and is_whole and not calls else [response] if text or calls else None,
        tools=span.get("gen_ai.request.available_tools"),
        input=given,
        output=result,
    )
