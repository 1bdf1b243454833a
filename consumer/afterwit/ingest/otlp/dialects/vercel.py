"""The Vercel AI SDK's own telemetry."""

from typing import Final

from afterwit.ingest.otlp.dialects.reading import Reading, model_call
from afterwit.ingest.otlp.raw import RawSpan, as_list

MARKS: Final = ("ai.",)

_RUNS: Final = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def read(span: RawSpan) -> Reading:
    operation = str(span.get("ai.operationId") or span.name)
    text = span.get("ai.response.text", "ai.response.object", "ai.result.text")
    shared = Reading(
        agent=span.get("ai.telemetry.functionId"),
        session_id=span.get("ai.telemetry.metadata.sessionId"),
        finish_reason=span.get("ai.response.finishReason"),
    )
    if operation.startswith("ai.toolCall"):
        return shared | Reading(
            role="tool",
            tool=span.get("ai.toolCall.name"),
            call_id=span.get("ai.toolCall.id"),
            input=span.get("ai.toolCall.args", "ai.toolCall.input"),
            output=span.get("ai.toolCall.result", "ai.toolCall.output"),
        )
    if operation in _RUNS:
        return model_call(span.get("ai.prompt"), None) | shared | Reading(role="agent", output=text)
    if not operation.endswith((".doGenerate", ".doStream")):
        return Reading(likely_role="other" if operation.startswith("ai.") else None)
    calls = as_list(span.get("ai.response.toolCalls", "ai.result.toolCalls"))
    return shared | Reading(
        role="model",
        messages=as_list(span.get("ai.prompt.messages")) or None,
        responses=[{"role": "assistant", "content": text, "tool_calls": calls}],
        tools=span.get("ai.prompt.tools"),
        model=span.get("ai.response.model", "ai.model.id"),
        input_tokens=span.get("ai.usage.inputTokens", "ai.usage.promptTokens"),
        output_tokens=span.get("ai.usage.outputTokens", "ai.usage.completionTokens"),
    )
