"""Joins the spans that tell of one thing, and supplies the run around spans that have none."""

from afterwit.ingest.otlp.endings import best_error
from afterwit.ingest.otlp.span_event import SpanEvent, new_span_event

Spans = dict[str, SpanEvent]

_EXCHANGED = ("request", "results", "text", "requested")
_CONTENT = (
    *("text", "requested", "served", "results", "history", "instructions", "declared_tools", "finish_reason"),
    *("model", "input_tokens", "output_tokens", "cost_usd", "earlier", "unread", "unread_text"),
)


def joined(spans: Spans) -> Spans:
    """Changes the spans that it is given."""
    if any(span.via for span in spans.values()):
        _join_logs(spans)
        _join_mcp_calls(spans)
        _drop_bystanders(spans)
    return _with_run(spans)


def fill_in(span: SpanEvent, other: SpanEvent) -> None:
    """Gives a model's span what only another record of the same call holds."""
    if other.request and not span.request:
        span.request, span.request_is_inferred = other.request, True
    for name in _CONTENT:
        if not getattr(span, name):
            setattr(span, name, getattr(other, name))
    span.hidden = not (span.text or span.requested)
    span.wants_tools |= other.wants_tools


def _join_logs(spans: Spans) -> None:
    """A span's logs may come in several requests. The latest knows best what was new in its input."""
    logs = sorted((span for span in spans.values() if span.via == "log"), key=lambda log: -log.start_ns)
    for log in logs:
        span = spans.get(log.parent_span_id or "")
        if span is None:
            log.role = "other"
        elif span.role == "other":
            # Nothing but the log records this model call.
            log.via, log.request_is_inferred = None, True
        else:
            del spans[log.span_id]
            if span.role == "model":
                known = {result.call_id for result in span.results}
                span.results = [each for each in log.results if each.call_id not in known] + span.results
                fill_in(span, log)


def _ancestors(span: SpanEvent, spans: Spans) -> list[SpanEvent]:
    """The nearest first, and no more than a real trace has, since parents may form a cycle."""
    found: list[SpanEvent] = []
    while len(found) < 50 and (parent := spans.get(span.parent_span_id or "")):
        found.append(span := parent)
    return found


def _join_mcp_calls(spans: Spans) -> None:
    """A framework's tool, the MCP client and the MCP server each record the same call."""
    calls = sorted((each for each in spans.values() if each.via == "mcp"), key=lambda each: -each.start_ns)
    succeeded_under: set[str | None] = set()
    for span in calls:
        was_retried = span.parent_span_id in succeeded_under
        if span.error is None:
            succeeded_under.add(span.parent_span_id)
        caller = next((each for each in _ancestors(span, spans) if each.role != "other"), None)
        if caller is None or caller.role != "tool":
            continue
        span.role = "other"
        is_same = (caller.tool or "").endswith(span.tool or "") or caller.result is None
        if span.error and (caller.error or (is_same and not was_retried)):
            caller.error = best_error(caller.error or span.error, span.error, caller.result, span.result)
        if is_same and caller.result is None and span.result is not None:
            caller.result, caller.hidden = span.result, False


def _drop_bystanders(spans: Spans) -> None:
    """Retrievals are calls only once one has failed outside a tool. A function around a run is no run."""
    retrievals = [span for span in spans.values() if span.via == "retrieval"]
    own = [span for span in retrievals if all(each.role != "tool" for each in _ancestors(span, spans))]
    counted = {span.span_id for span in own} if any(span.error for span in own) else set()
    for span in retrievals:
        span.role = "tool" if span.span_id in counted else "other"
    if any(span.via == "function" for span in spans.values()):
        for run in [span for span in spans.values() if span.role in ("agent", "workflow")]:
            for around in _ancestors(run, spans):
                if around.via == "function" and around.source != run.source:
                    around.role = "other"


def _with_run(spans: Spans) -> Spans:
    """Where nothing encloses a trace's model calls and tools, one span is made to."""
    work = sorted((span for span in spans.values() if span.role != "other"), key=lambda span: span.start_ns)
    parents = {span.parent_span_id for span in spans.values()}
    calls = [
        span
        for span in work
        if span.role in ("model", "tool") or (span.via == "function" and span.span_id not in parents)
    ]
    loose = [span for span in calls if span.parent_span_id is None]
    if not loose or len(calls) < len(work):
        return spans
    first, last = loose[0], loose[-1]
    if len(loose) == 1:
        if any(exchange.requested for exchange in last.history):
            loose = _unfolded(last)
        elif last.requested or last.wants_tools or last.hidden or not last.declared_tools:
            return spans
    run = new_span_event(
        trace_id=first.trace_id,
        span_id=f"{first.span_id[:64]}-run",
        root=True,
        start_ns=loose[0].start_ns,
        end_ns=max(span.end_ns for span in loose),
    )
    for span in loose:
        span.parent_span_id, span.root = run.span_id, False
        if span.via == "function":
            span.agent = None  # It was taken for a run, and named as one.
    return spans | {span.span_id: span for span in (run, *loose)}


def _unfolded(last: SpanEvent) -> list[SpanEvent]:
    """A model call, and the earlier ones that its input tells of."""
    *earlier, latest = last.history
    last.results = latest.results
    same = {
        name: getattr(last, name) for name in ("trace_id", "role", "source", "service", "agent", "session_id")
    }
    starts = range(max(0, last.start_ns - 2 * len(earlier)), 2**64, 2)
    calls = [
        new_span_event(
            **same,
            **{name: getattr(exchange, name) for name in _EXCHANGED},
            span_id=f"{last.span_id[:64]}-{start}",
            start_ns=start,
            end_ns=start + 1,
        )
        for start, exchange in zip(starts, earlier, strict=False)
    ]
    last.start_ns = starts[len(earlier)]
    (calls or [last])[0].earlier = last.earlier
    return [*calls, last]
