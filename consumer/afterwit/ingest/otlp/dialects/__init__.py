"""What a span's attributes mean. Each instrumentation has one module here, listed below."""

from afterwit.ingest.otlp.dialects import (
    adk,
    dspy,
    genai,
    langfuse,
    langsmith,
    llamaindex,
    mcp,
    mlflow,
    openinference,
    sentry,
    traceloop,
    vercel,
)
from afterwit.ingest.otlp.dialects.reading import Dialect, Reading
from afterwit.ingest.otlp.raw import RawSpan, by_keys, event_text, unquoted

# A span often speaks several dialects. For each fact, the first that states it is believed.
FRAMEWORKS: tuple[Dialect, ...] = (mcp, adk, dspy, llamaindex, vercel, langfuse, langsmith, mlflow, sentry)
CONVENTIONS: tuple[Dialect, ...] = (genai, traceloop, openinference)
# The end user is often named on a span that no dialect reads, such as a web server's.
_USER_KEYS = (
    *("user.id", "enduser.id", "langfuse.user.id", "traceloop.association.properties.user_id"),
    *("ai.telemetry.metadata.userId", "ai.telemetry.metadata.user_id", "langsmith.metadata.user_id"),
    *("mlflow.trace.user", "gen_ai.user.id", "gen_ai.request.user", "gen_ai.user", "llm.user"),
    "enduser.pseudo.id",
)


def user_of(span: RawSpan) -> str | None:
    is_named = not span.attributes.keys().isdisjoint(_USER_KEYS)
    return event_text(unquoted(span.get(*_USER_KEYS))) if is_named else None


def read_span(span: RawSpan) -> Reading:
    conventions, frameworks = _spoken(tuple(span.attributes), span.scope)
    shared, own = _read(span, conventions), _read(span, frameworks)
    reading = shared | own
    # The conventions have a schema for messages, where a framework dumps its own objects.
    if "messages" in shared:
        reading["messages"] = shared["messages"]
    if "responses" in shared:
        reading["responses"] = shared["responses"]
    # Any function may be traced as one, so a role from the conventions says more.
    if own.get("via") == "function" and shared.get("role") not in (None, "step"):
        reading = own | shared
    reading["follows_conventions"] = "messages" in shared
    return reading


@by_keys
def _spoken(keys: tuple[str, ...], scope: str) -> list[list[Dialect]]:
    """The conventions and the frameworks that may say something of such a span, the most believed last."""
    marks = {key.partition(".")[0] for key in keys} | {scope}
    return [
        [dialect for dialect in reversed(dialects) if not marks.isdisjoint(dialect.MARKS)]
        for dialects in (CONVENTIONS, FRAMEWORKS)
    ]


def _read(span: RawSpan, dialects: list[Dialect]) -> Reading:
    return {  # type: ignore[return-value]
        name: value for each in dialects for name, value in each.read(span).items() if value is not None
    }
