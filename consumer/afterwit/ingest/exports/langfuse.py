"""Langfuse's traces and observations, as its page, its API and its batch exports give them."""

from collections.abc import Iterator

from afterwit.contracts.events import read_number
from afterwit.ingest.exports.fields import evaluation, span_at
from afterwit.ingest.messages.parts import field, objects
from afterwit.ingest.numbering import Document
from afterwit.ingest.otlp.raw import RawSpan, as_dict

_PREFIX = "langfuse.observation."


def claims(document: Document) -> bool:
    observations = objects(document.get("observations")) or objects(
        field(document.get("trace"), "observations")
    )
    return any(map(_is_observation, (document, *observations[:1])))


def _is_observation(document: Document) -> bool:
    names = {name.replace("_", "").lower() for name in document}
    return (
        names >= {"id", "type", "starttime"}
        and "operation" not in names
        and bool(names & {"traceid", "level"})
    )


def spans_of(document: Document) -> Iterator[RawSpan]:
    if _is_observation(document):
        yield _span(document, {})
        return
    trace = document["trace"] if isinstance(document.get("trace"), dict) else document
    observations = objects(document.get("observations")) or objects(trace.get("observations"))
    spans = [_span(observation, trace) for observation in observations]
    known = {span.span_id for span in spans}
    tops = [span for span in spans if span.parent_span_id not in known]
    if len(tops) == 1 and tops[0].attributes[f"{_PREFIX}type"] in ("SPAN", "CHAIN", "AGENT"):
        (run,) = tops
    else:
        # In Langfuse's older SDKs the trace itself is the run.
        run = _span(trace | {"id": f"trace-{trace.get('id')}", "type": "AGENT"}, trace)
        run.start_ns = min((span.start_ns for span in spans), default=0)
        run.end_ns = max((max(span.start_ns, span.end_ns) for span in spans), default=0)
        for span in tops:
            span.parent_span_id, span.root = run.span_id, False
        spans.append(run)
    run.parent_span_id, run.root = None, True
    for score in objects(trace.get("scores")):
        is_category = field(score, "dataType", "data_type") == "CATEGORICAL"
        value, label = (
            None if is_category else score.get("value"),
            field(score, "stringValue", "string_value"),
        )
        run.events.append(evaluation(score.get("name"), value, label, score.get("comment")))
    yield from spans


def _span(observation: Document, trace: Document) -> RawSpan:
    costs = field(observation, "costDetails", "cost_details")
    total = read_number(field(costs, "total") or field(observation, "calculatedTotalCost", "totalCost"))
    attributes = {
        "type": str(observation.get("type")).upper(),
        "status_message": field(observation, "statusMessage", "status_message"),
        "model.name": field(observation, "model", "providedModelName", "provided_model_name"),
        "usage_details": field(observation, "usageDetails", "usage_details", "usage"),
        "cost_details": {"total": total},
    } | {name: observation.get(name) for name in ("input", "output", "level", "metadata")}
    shared = {
        "session.id": field(trace, "sessionId", "session_id")
        or field(observation, "sessionId", "session_id"),
        "user.id": field(trace, "userId", "user_id") or field(observation, "userId", "user_id"),
        "langfuse.version": field(trace, "version", "release"),
    }
    name = observation.get("name")
    # What came over OpenTelemetry in a convention that Langfuse did not know is a plain span.
    sent = as_dict(as_dict(observation.get("metadata")).get("attributes"))
    if attributes["type"] == "SPAN" and (
        tool := field(sent, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")
    ):
        attributes["type"], name = "TOOL", tool
        shared["gen_ai.tool.call.id"] = field(sent, "gen_ai.tool.call.id", "ai.toolCall.id")
    return span_at(
        field(observation, "traceId", "trace_id") or trace.get("id"),
        observation.get("id"),
        field(observation, "parentObservationId", "parent_observation_id"),
        name,
        field(observation, "startTime", "start_time"),
        field(observation, "endTime", "end_time"),
        scope="langfuse",
        attributes={_PREFIX + name: value for name, value in attributes.items()} | shared,
    )
