import json

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.contracts.spans import MAX_SPAN_BYTES
from afterwit.errors import Unreadable
from afterwit.ingest.otlp import span_records, turns_from_spans
from afterwit.turns.events import read_envelope
from tests.support.spans import Trace, asks, retried, says


def events_of(trace):
    return [json.loads(record) for _, record in span_records(trace.protobuf())]


def test_protobuf_and_each_spelling_of_json_give_the_same_bytes():
    trace = retried()
    expected = span_records(trace.protobuf())
    snake_case = json_format.MessageToJson(trace.request, preserving_proto_field_name=True).encode()
    assert len(expected) == 6
    for payload in (trace.json(), b"\xef\xbb\xbf\n" + trace.json(), snake_case):
        assert span_records(payload) == expected


def test_a_span_event_is_a_versioned_event_keyed_by_its_trace():
    trace_id, record = span_records(retried(0xAB).json())[2]
    event = json.loads(record)
    assert read_envelope(record)[0].trace_id == trace_id == "0" * 30 + "ab"
    assert (event["operation"], event["schema_version"], event["error"]) == ("otel_span", 1, "timed out")
    assert event["timestamp"] == 1_800_000_000.02


def test_root_marks_each_span_that_has_no_local_parent():
    trace = Trace()
    trace.span(None, 0, 1)
    trace.span(99, 0, 1, flags=0x300)
    trace.span(99, 0, 1, kind="SPAN_KIND_SERVER")
    trace.span(99, 0, 1, kind="SPAN_KIND_CONSUMER")
    trace.span(99, 0, 1, flags=0x100)
    assert [event.get("root", False) for event in events_of(trace)] == [True] * 4 + [False]


def test_a_model_span_keeps_nothing_from_before_the_last_response():
    trace = Trace()
    told = [{"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "new"}]}]
    trace.model(9, 0, 1, says("Done"), says("old " * 10_000, "user") + asks(("a", "f", {})) + told)
    [event] = events_of(trace)
    assert event["results"] == [{"call_id": "a", "result": "new"}]
    assert "old" not in json.dumps(event)


def test_a_huge_span_stays_under_the_limit():
    trace = Trace()
    trace.tool(None, 0, 1, "t" * 10**6, "i" * 10**6, "\x01 " * 10**6, "\x02 " * 10**6, error="é " * 10**6)
    trace.model(None, 0, 1, asks(*[(f"{n}" * 300, "t " * 300, "\x01 " * 500) for n in range(1_200)]))
    assert [len(record) < MAX_SPAN_BYTES for _, record in span_records(trace.protobuf())] == [True, True]


def test_clipping_keeps_error_flags_whole_words_and_differences():
    trace = Trace()
    trace.tool(None, 0, 1, "t", result={"content": "word " * 50_000, "isError": True})
    trace.tool(None, 0, 1, "t", result="password " * 50_000 + "1")
    trace.tool(None, 0, 1, "t", result="password " * 50_000 + "2")
    flagged, one, two = (event["result"] for event in events_of(trace))
    assert json.loads(flagged)["isError"] is True
    assert one != two
    assert set(one.partition("…")[0].split()) == {"password"}


@pytest.mark.parametrize(
    "payload",
    [
        b"hello",
        b'{"trace_id": "t"}',
        b'{"resourceSpans": "private"}',
        b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"startTimeUnixNano": "private"}]}]}]}',
        b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "private"}]}]}]}',
        retried().protobuf()[:-5],
        retried().json()[:-5],
    ],
    ids=range(7),
)
def test_other_payloads_are_refused_without_being_quoted(payload):
    with pytest.raises(Unreadable) as raised:
        span_records(payload)
    assert raised.value.cause == "not_otlp"
    assert "private" not in raised.value.detail


def test_an_empty_request_has_no_spans():
    assert span_records(b"") == span_records(b"{}") == []


def test_half_a_surrogate_pair_costs_one_character():
    payload = retried().json().replace(b"timed out", b"timed out \\ud83d")
    assert json.loads(span_records(payload)[2][1])["error"] == "timed out ?"


def test_a_span_without_an_id_does_not_cost_its_neighbours():
    trace = retried()
    trace.span(None, 0, 1).span_id = b""
    assert len([event for event in events_of(trace) if "unread" not in event]) == 6


FIELDS = ["role", "parts", "content", "type", "tool_calls", "kwargs", "messages", "toolUse", "name", "output"]
WORDS = ["tool_call", "tool", "assistant", "tool_call_response", "text", "\ud83d", "[REDACTED]"]
ODD_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=4),
    max_leaves=10,
)
READ = [
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "input.value",
    "output.value",
    "metadata",
    "events",
]


@settings(max_examples=150)
@given(ODD_JSON, st.sampled_from(READ))
def test_attributes_of_any_shape_still_give_a_turn(value, name):
    trace = Trace()
    attributes = {name: json.dumps(value)}
    run = trace.inferred(None, 0, 9, "AGENT", attributes)
    for kind in ("LLM", "TOOL"):
        trace.inferred(
            run, 1, 2, kind, attributes, events=[("gen_ai.choice", {"message": json.dumps(value)})]
        )
    assert len(turns_from_spans([record for _, record in span_records(trace.protobuf())])) == 1
