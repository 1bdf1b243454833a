"""OpenTelemetry traces, read in two stages: each span alone to a span event, then a trace to turns."""

from afterwit.formats.otlp.records import span_records
from afterwit.formats.otlp.turns import turns_from_spans

__all__ = ["span_records", "turns_from_spans"]
