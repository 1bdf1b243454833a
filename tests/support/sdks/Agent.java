import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.StatusCode;
import io.opentelemetry.context.Context;
import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;

/** One turn with a failed call. Only the environment says where its spans go. */
public class Agent {
  public static void main(String[] arguments) {
    try (var sdk = AutoConfiguredOpenTelemetrySdk.initialize().getOpenTelemetrySdk()) {
      var tracer = sdk.getTracer("shop");
      Span run =
          tracer.spanBuilder("run").setAttribute("gen_ai.operation.name", "invoke_agent").startSpan();
      tracer
          .spanBuilder("call")
          .setParent(Context.current().with(run))
          .setAttribute("gen_ai.operation.name", "execute_tool")
          .setAttribute("gen_ai.tool.name", "search")
          .startSpan()
          .setStatus(StatusCode.ERROR, "timed out")
          .end();
      run.end();
    }
  }
}
