"""One turn with a failed call. `opentelemetry-instrument` sets up where its spans go."""

from opentelemetry import trace

tracer = trace.get_tracer("shop")
call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
with (
    tracer.start_as_current_span("run", attributes={"gen_ai.operation.name": "invoke_agent"}),
    tracer.start_as_current_span("call", attributes=call) as span,
):
    span.set_status(trace.StatusCode.ERROR, "timed out")
