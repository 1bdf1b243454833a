"""DSPy under OpenInference."""

from typing import Any, Final

from afterwit.ingest.messages.parts import field, objects
from afterwit.ingest.otlp.dialects.reading import Reading
from afterwit.ingest.otlp.raw import RawSpan, as_dict
from afterwit.mining.calls.purposes import FINAL_ANSWER

MARKS: Final = ("openinference.instrumentation.dspy.",)

_ENDING_TOOLS: Final = ("submit", "finish")
_WORKINGS: Final = ("history", "trajectory", "reasoning", "termination_reason")


def read(span: RawSpan) -> Reading:
    kind, output = span.get("openinference.span.kind"), as_dict(span.get("output.value"))
    if kind == "TOOL":
        return Reading(tool=_tool(span.name.removesuffix(".__call__").removesuffix(".acall")))
    # The model's own span holds only Python's print of its objects. The step around it has the calls.
    if calls := objects(field(output.get("tool_calls"), "tool_calls")):
        named = [call | {"name": _tool(call.get("name"))} for call in calls]
        return Reading(role="model", responses=[{"role": "assistant", "tool_calls": named}])
    # A module returns its answer among its workings.
    answers = [value for name, value in output.items() if name not in _WORKINGS]
    steps = objects(field(output.get("history"), "messages"))
    results = (
        field(field(step.get("tool_calls"), "tool_call_results"), "tool_call_results") for step in steps
    )
    return Reading(
        role="workflow" if span.root and kind == "CHAIN" else None,
        output=answers[0] if len(answers) == 1 else None,
        finish_reason="limit_steps" if output.get("termination_reason") == "forced_submit" else None,
        refusals=[
            {"role": "tool", "content": result.get("value"), **result}
            for listed in results
            for result in objects(listed)
            if result.get("is_error")
        ],
    )


def _tool(name: Any) -> Any:
    return FINAL_ANSWER if name in _ENDING_TOOLS else name
