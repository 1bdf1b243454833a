"""What a span's attributes mean. Each instrumentation has one module here, listed below."""

from functools import lru_cache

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
from afterwit.ingest.otlp.raw import ByKey, RawSpan, event_text, unquoted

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
    names = [span.scope, *span.attributes]
    for name, attributes in span.events:
        names += (name, *attributes)
    conventions, frameworks = _spoken(frozenset(map(_speakers.__getitem__, names)))
    shared = _read(span, conventions)
    shared["follows_conventions"] = "messages" in shared
    if not frameworks:
        return shared
    own = _read(span, frameworks)
    reading = shared | own
    # The conventions have a schema for messages, where a framework dumps its own objects.
    if "messages" in shared:
        reading["messages"] = shared["messages"]
    if "responses" in shared:
        reading["responses"] = shared["responses"]
    # Any function may be traced as one, so a role from the conventions says more.
    if own.get("via") == "function" and shared.get("role") not in (None, "step"):
        reading = own | shared
    return reading


def _dialects_marked_by(name: str) -> frozenset[Dialect]:
    start = f"{name[:100]}."  # No mark is longer, and a long name is not remembered.
    return frozenset(each for each in (*FRAMEWORKS, *CONVENTIONS) if start.startswith(each.MARKS))


_speakers = ByKey(_dialects_marked_by)


@lru_cache(maxsize=256)
def _spoken(marked: frozenset[frozenset[Dialect]]) -> list[list[Dialect]]:
    """The conventions and the frameworks that may say something of such a span, the most believed last."""
    spoken = frozenset().union(*marked)
    return [[each for each in reversed(dialects) if each in spoken] for dialects in (CONVENTIONS, FRAMEWORKS)]


def _read(span: RawSpan, dialects: list[Dialect]) -> Reading:
    reading: Reading = {}
    for each in dialects:
        for name, value in each.read(span).items():
            if value is not None:
                reading[name] = value  # type: ignore[literal-required]
    return reading
