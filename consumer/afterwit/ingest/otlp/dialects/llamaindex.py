"""LlamaIndex under OpenInference."""

from typing import Final

from afterwit.ingest.messages.blocks import plain_result
from afterwit.ingest.otlp.dialects.reading import Reading
from afterwit.ingest.otlp.raw import RawSpan, as_dict, event_text, first

MARKS: Final = ("openinference.instrumentation.llama_index.",)


def read(span: RawSpan) -> Reading:
    """A tool's output is an object about the call, with the result inside."""
    output = as_dict(span.get("output.value"))
    if "raw_output" not in output:
        return Reading()
    result = first(output, "raw_output", "content") or plain_result(output.get("blocks"))
    return Reading(output=result, error=event_text(result) if output.get("is_error") is True else None)
