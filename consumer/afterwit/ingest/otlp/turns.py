"""The second stage: a trace's span events become the ordinary events of its turns."""

import re
from itertools import islice, takewhile
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from pydantic import ValidationError

from afterwit.contracts import events
from afterwit.ingest.gaps import Gap
from afterwit.ingest.numbering import numbered_events, with_added_fields
from afterwit.ingest.otlp.blind_spots import find_gaps, unread_in
from afterwit.ingest.otlp.calls import SpanCall, find_calls, without_doubles
from afterwit.ingest.otlp.joining import joined
from afterwit.ingest.otlp.outcome import reply_fields
from afterwit.ingest.otlp.raw import as_dict
from afterwit.ingest.otlp.span_event import SpanEvent, read_span_event
from afterwit.ingest.otlp.tree import Node, Run, find_runs
from afterwit.mining.calls.purposes import FINAL_ANSWER, Purpose, purpose_of, purpose_of_transfer
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.text.values import unpacked
from afterwit.turns.events import MAX_DEPTH

Document = dict[str, Any]
# An event's place: its time, then the order in which calls were asked for, then start before result.
_Placed = tuple[tuple[int, int, int], Document]

_MOST_RECALLS = 1_000
_MOST_UNREAD = 50
_MOST_NAMES = 10
# Frameworks take a structured reply as a call of one of these.
_REPLY_TOOLS = frozenset({FINAL_ANSWER, "final_result"})


def turns_from_spans(records: list[bytes], gaps: set[Gap] | None = None) -> list[list[Document]]:
    """Takes one trace's span events, in any order and with repeats. Adds to `gaps` what it could not read."""
    spans: dict[str, SpanEvent] = {}
    cuts: list[Document] = []
    # Sorted, so that the same span wins whichever of two with one id came first.
    for record in sorted(records):
        try:
            span = read_span_event(record)
            spans[span.span_id] = span
        except ValidationError:
            document = as_dict(record.decode(errors="replace"))
            if document.get("operation") == events.EVENTS_CUT:
                cuts.append(_cut(document))
    spans = joined(spans)
    runs = [_ReadRun.of(run) for run in find_runs(spans)]
    if gaps is not None:
        gaps.update(find_gaps(spans, [call for run in runs for call in run.calls], bool(runs)))
    recalls = [span for span in spans.values() if span.shown or span.withheld][:_MOST_RECALLS]
    # Nothing says whose spans were cut; the largest run is the likeliest.
    largest = max(runs, key=lambda run: len(run.nodes), default=None)
    users = [span for span in spans.values() if span.user_id][:_MOST_RECALLS]
    names = sorted({span.user_name for span in spans.values() if span.user_name})[:_MOST_NAMES]
    strangers = [
        span for span in spans.values() if span.role == "other" and (span.unread or span.not_understood)
    ][:_MOST_RECALLS]
    turns = []
    for run in runs:
        own = [node.span for node in run.nodes]
        near = _overlapping(run, strangers) + [span for span in strangers if span.unread and not span.end_ns]
        unread = list(islice(unread_in(own + near, run.calls), _MOST_UNREAD))
        if gaps is not None:
            gaps.update(Gap("unknown_content", span.source) for span, _ in unread if span.unread)
        # A lost start may have been any run's.
        its_cuts = [cut for cut in cuts if run is largest or "unread" in cut]
        its_recalls = recalls if len(runs) == 1 else _overlapping(run, recalls)
        user = {"user_id": _user(run, users), "user_names": names}
        turns.append(_turn(run, its_cuts, its_recalls, user, unread))
        run.run.unlink()
    return turns


class _ReadRun(NamedTuple):
    run: Run
    nodes: list[Node]
    calls: list[SpanCall]

    @classmethod
    def of(cls, run: Run) -> "_ReadRun":
        nodes = without_doubles(run.nodes())
        return cls(run, nodes, find_calls(nodes))


def _user(run: _ReadRun, naming: list[SpanEvent]) -> str | None:
    """One trace may serve several users, so the run's own spans come first."""
    if len({span.user_id for span in naming}) > 1:
        naming = [node.span for node in run.nodes] + _overlapping(run, naming)
    return next((span.user_id for span in naming if span.user_id), None)


def _overlapping(run: _ReadRun, spans: list[SpanEvent]) -> list[SpanEvent]:
    """Those inside a run, and the application's around it."""
    if not spans:
        return []
    start, end = run.nodes[0].span.start_ns, max(node.span.end_ns for node in run.nodes)
    return [span for span in spans if span.start_ns <= end and start <= span.end_ns]


def _cut(document: Document) -> Document:
    counts = {name: document.get(name) for name in ("events", "calls", "failures")}
    cut = {"operation": events.EVENTS_CUT} | {name: n if type(n) is int else 0 for name, n in counts.items()}
    return cut | ({"unread": document["unread"]} if document.get("unread") else {})


def _turn(
    read: _ReadRun,
    cuts: list[Document],
    recalls: list[SpanEvent],
    user: Document,
    unread: list[tuple[SpanEvent, str]],
) -> list[Document]:
    run, nodes, calls = read
    models = [node for node in nodes if node.span.role == "model"]
    agents = set(map(_plain, {node.agent for node in nodes if node.agent}))
    answers = [call for call in calls if call.tool in _REPLY_TOOLS]
    counted = [call for call in calls if call.tool not in _REPLY_TOOLS and not _hands_over(call, agents)]

    first = nodes[0].span
    speaker = next((node for node in nodes if node.span.role in ("model", "tool")), nodes[0])
    agent = speaker.agent or nodes[0].agent or _service(first)
    reply = reply_fields(run, models, counted, answers, complete=not cuts)
    placed = [event for number, call in enumerate(counted) for event in _call_events(number, call)]
    placed += [event for node in models if (event := _model_event(node, reply))]
    placed += [event for node in models if (event := _usage_event(node))]
    placed += [_unread_event(span, what) for span, what in unread]
    documents = [
        _request_event(nodes, models, agent, user),
        *(_recall_events(recalls) if recalls else ()),
        *_with_cuts(placed, cuts),
    ]
    if run.top and reply is not None:
        documents.append(_event(events.REPLY, run.top.end_ns, models[-1].agent if models else None, **reply))

    shared = {"trace_id": first.trace_id, "turn_id": run.turn_id}
    if agent:
        shared["agent"] = agent
    if session_id := next((node.span.session_id for node in nodes if node.span.session_id), None):
        shared["session_id"] = session_id
    return numbered_events(shared, documents)


def _request_event(nodes: list[Node], models: list[Node], agent: str | None, user: Document) -> Document:
    first = nodes[0].span
    opening = [first, *(node.span for node in models[:1])]
    stated = next((span.request for span in opening if span.request and not span.request_is_inferred), None)
    # A sub-agent has instructions of its own, so only the first speaker's spans count.
    own = [node.span for node in nodes if node.agent in (None, agent) or node is nodes[0]]
    added = {
        "text": None if stated else _stated([first, *(node.span for node in models)], "request"),
        "instructions": _stated(own, "instructions"),
        "tools": unpacked(_stated([node.span for node in models[:1]] + own, "declared_tools")),
        "agent_version": _stated(own, "agent_version") or _stated(own, "service_version"),
        **user,
        "history": _history([node.span for node in models]),
    }
    return with_added_fields(_event(events.REQUEST, first.start_ns, agent, text=stated, kind="user"), added)


def _history(models: list[SpanEvent]) -> Any:
    """A guardrail or a router may be given the request alone, before the agent's own first call."""
    opening = takewhile(lambda span: span.earlier and span.request == models[0].request, models)
    return unpacked(max((span.earlier or "" for span in opening), key=len, default=None))


def _stated(spans: list[SpanEvent], name: str) -> Any:
    return next(filter(None, map(attrgetter(name), spans)), None)


def _recall_events(recalls: list[SpanEvent]) -> list[Document]:
    lists = {
        name: sorted({each for span in recalls for each in getattr(span, name)})
        for name in ("shown", "withheld", "text_versions")
    }
    return [_event(events.LESSONS_RECALLED, 0, None, **lists)]


def _unread_event(span: SpanEvent, what: str) -> _Placed:
    event = _event(events.UNREAD_CONTENT, span.end_ns, None, unread=what, text=span.unread_text)
    return (span.start_ns, 1, -1), event


def _usage_event(node: Node) -> _Placed | None:
    span = node.span
    if span.input_tokens is None and span.output_tokens is None and span.cost_usd is None:
        return None
    tokens = {"input_tokens": span.input_tokens, "output_tokens": span.output_tokens}
    event = _event(
        events.MODEL_CALL, span.end_ns, node.agent, model=span.model, **tokens, cost_usd=span.cost_usd
    )
    return (span.start_ns, 1, -2), event


def _service(span: SpanEvent) -> str | None:
    return None if (span.service or "").startswith("unknown_service") else span.service


def _hands_over(call: SpanCall, agents: set[str]) -> bool:
    """`transfer_to_billing` does if `billing` is an agent here, whatever its arguments."""
    purpose = purpose_of(call.tool[:LONGEST_NAME])
    if purpose is Purpose.TRANSFER:
        if _plain(call.tool).partition("_to_")[2] in agents:
            return True
        purpose = purpose_of_transfer(call.arguments)
    return call.handoff or purpose is Purpose.CONTROL


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name).lower()


def _with_cuts(placed: list[_Placed], cuts: list[Document]) -> list[Document]:
    """What was cut most likely lay in the longest silence."""
    placed = sorted(placed, key=itemgetter(0))
    documents = [document for _, document in placed]
    if not cuts:
        return documents
    times = [place[0] for place, _ in placed]
    gap = max(range(1, len(times)), key=lambda index: times[index] - times[index - 1], default=0)
    return [*documents[:gap], *cuts, *documents[gap:]]


def _call_events(number: int, call: SpanCall) -> list[_Placed]:
    asked_ns = call.origin.span.start_ns
    # Ids in spans repeat or are missing, and these alone pair a result with its call.
    names = {"tool": call.tool, "call_id": f"call-{number + 1}"}
    began_ns = call.ran.start_ns if call.ran else call.origin.span.end_ns
    started = _event(events.CALL_STARTED, began_ns, call.agent, **names, arguments=_arguments(call))
    placed = [((asked_ns, 1, number), started)]
    fields: Document
    if (span := call.ran) and span.ending != "paused":
        ended_ns = span.end_ns
        fields = {"latency_ms": max(0, span.end_ns - span.start_ns) / 1e6}
        fields["status"] = events.RESULT_HIDDEN if call.is_hidden else None
    elif call.told and not span:
        ended_ns, fields = call.told_ns, {}
    else:
        return placed
    if (error := call.error) is None:
        ended = _event(events.CALL_COMPLETED, ended_ns, call.agent, **names, **fields, result=call.result)
    else:
        ended = _event(events.CALL_FAILED, ended_ns, call.agent, **names, **fields, error=error)
    # Under a coarse clock a result ties with the next response, which it precedes, or with its own.
    return [*placed, ((ended_ns, 0, number) if ended_ns > asked_ns else (asked_ns, 2, number), ended)]


def _arguments(call: SpanCall) -> Any:
    text = call.arguments
    return unpacked(text) if text and text.count("{") + text.count("[") < MAX_DEPTH else text


def _model_event(node: Node, reply: Document | None) -> _Placed | None:
    span = node.span
    place = (span.start_ns, 1, -1)
    if span.error is not None:
        return place, _event("model_call_failed", span.end_ns, node.agent, text=span.error)
    if span.text and span.text.strip() != ((reply or {}).get("text") or "").strip():
        return place, _event(events.AGENT_MESSAGE, span.end_ns, node.agent, text=span.text)
    return None


def _event(operation: str, time_ns: int, agent: str | None, **fields: Any) -> Document:
    document: Document = {"operation": operation}
    if time_ns:
        document["timestamp"] = time_ns / 1e9
    if agent is not None:
        document["agent"] = agent
    for name, value in fields.items():
        if value is not None:
            document[name] = value
    return document
