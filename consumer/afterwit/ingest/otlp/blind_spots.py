"""Finds what in a trace looks like an agent's work, and could not be read as that."""

from collections.abc import Iterator

from afterwit.ingest.gaps import Gap
from afterwit.ingest.otlp.calls import UNNAMED, SpanCall
from afterwit.ingest.otlp.raw import NO_DETAIL
from afterwit.ingest.otlp.span_event import SpanEvent


def find_gaps(spans: dict[str, SpanEvent], calls: list[SpanCall], has_turn: bool) -> Iterator[Gap]:
    for call in calls:
        is_bare_code = call.error is not None and (call.error == NO_DETAIL or " " not in call.error)
        if call.ran and (call.is_hidden or (call.ran.hidden and is_bare_code)):
            yield Gap("hidden_results", call.ran.source)
        elif call.tool == UNNAMED:
            yield Gap("unknown_calls", call.origin.span.source)
    for span in spans.values():
        if span.via == "log":
            yield Gap("logs_without_spans", span.source)
        elif span.role == "other":
            if span.not_understood and not any(call.ran or call.told for call in calls):
                yield Gap("unknown_dialect", span.source)
        elif span.not_understood or (span.wants_tools and span.hidden and not calls):
            yield Gap("unknown_calls", span.source)
        elif not has_turn and span.role in ("model", "tool") and not _is_continued(span):
            yield Gap("no_turn", span.source)


def _is_continued(span: SpanEvent) -> bool:
    """A lone call that asks for tools is told again in the input of the call that ends its turn."""
    return span.parent_span_id is None and bool(span.requested)


def unread_in(spans: list[SpanEvent], calls: list[SpanCall]) -> Iterator[tuple[SpanEvent, str]]:
    """The spans of a turn that hold something unread, each with what it is."""
    # Another span may tell what this one hides.
    told = {call.ran.span_id for call in calls if call.ran and (call.result is not None or call.error)}
    knows_calls = any(call.ran or call.told for call in calls)
    for span in spans:
        if span.unread and span.span_id not in told:
            yield span, span.unread
        elif span.not_understood and (span.role != "other" or not knows_calls):
            yield span, f"spans of {span.source or 'an unnamed instrumentation'}"
