import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterwit.contracts.events import TraceEvent, epoch_seconds
from afterwit.contracts.reflection import TelemetryRef
from afterwit.errors import Unreadable
from afterwit.turns.events import MAX_DEPTH, Event, encode_event, read_envelope, read_event
from afterwit.turns.turn import Turn

PLAIN = {
    "trace_id": "7",
    "step": 1,
    "operation": "tool_call_started",
    "tool": "search",
    "timestamp": 1700000000.5,
}


def turn_of(*documents):
    records = [read_envelope(json.dumps(document).encode())[1] for document in documents]
    return Turn.from_records(TelemetryRef(trace_id="7"), None, records)


def test_the_fast_event_has_the_contracts_fields():
    read_elsewhere = {
        "trace_id",
        "turn_id",
        "instructions",
        "history",
        "tools",
        "model",
        "text_versions",
    }
    assert {*Event.__struct_fields__, *read_elsewhere} - {"record"} == set(TraceEvent.model_fields)


def test_the_id_recipe_is_that_of_version_1():
    assert turn_of(PLAIN).reflection_id == "2176afef111984690d008cda4d073354"


@pytest.mark.parametrize(
    "spelling",
    [
        {"operation": "TOOL_CALL_STARTED"},
        {"operation": ..., "event": "tool_call_started"},
        {"tool": ..., "tool_name": "search"},
        {"trace_id": 7, "step": "1"},
        {"timestamp": 1700000000500},
        {"timestamp": "1700000000500000000"},
        {"timestamp": "2023-11-14T23:13:20.500+01:00"},
        {"agent": None, "turn_id": ""},
    ],
)
def test_other_spellings_give_the_same_event_and_id(spelling):
    turn = turn_of({name: value for name, value in (PLAIN | spelling).items() if value is not ...})
    (event,) = turn.events
    assert (event.operation, event.tool, event.step, turn.time) == (
        "tool_call_started",
        "search",
        1,
        1700000000.5,
    )
    assert turn.reflection_id == turn_of(PLAIN).reflection_id


@pytest.mark.parametrize(
    "tail",
    [
        rb'"text":"cut \ud83d"',
        b'"text":"cut \xff"',
        b'"text":"cut ","x":NaN',
        b'"text":"cut ","result":' + b"9" * 5000,
    ],
)
def test_broken_unicode_and_odd_numbers_do_not_lose_the_event(tail):
    _, record = read_envelope(b'{"trace_id":"a","operation":"reply_ready",' + tail + b"}")
    assert read_event(record).text.startswith("cut ")


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"step": "first"}, "step"), ({"trace_id": ""}, "trace_id"), ({"operation": None}, "operation")],
)
def test_an_unreadable_event_names_its_field(change, cause):
    with pytest.raises(Unreadable, match=cause):
        turn_of(PLAIN | change)


@pytest.mark.parametrize("timestamp", ["yesterday", "01/02/2024", "", -1, 1e40, float("nan")])
def test_an_unreadable_time_is_no_time(timestamp):
    assert epoch_seconds(timestamp) is None


def test_events_without_a_step_stay_behind_the_one_that_they_followed():
    turn = turn_of(
        *(
            {"trace_id": "7", "operation": name, "step": step}
            for name, step in zip("cdab", (2, None, 1, None), strict=True)
        )
    )
    assert [event.operation for event in turn.events] == list("abcd")


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from([*TraceEvent.model_fields, "event", "tool_name", "record"]), values))
def test_whatever_passes_as_an_envelope_can_be_read_whole_later(fields):
    try:
        turn = turn_of(PLAIN | fields)
    except Unreadable:
        return
    assert len(turn.reflection_id) == 32


@given(
    st.dictionaries(
        st.sampled_from(list(TraceEvent.model_fields)),
        st.sampled_from(
            [None, "", "a", " B", "1", 0, 7, -1, 1.5, float("nan"), True, [], ["a"], [1], {"a": 1}]
        ),
        max_size=3,
    )
)
def test_an_event_is_written_alike_whether_or_not_it_needs_normalising(fields):
    def written(document):
        try:
            return encode_event(document)
        except Unreadable as error:
            return error.detail

    document = {"trace_id": "7", "operation": "note"} | fields
    # Only the contract's model takes an unknown field, and it leaves out one with no value.
    assert written(document) == written(document | {"unknown": None})


@pytest.mark.parametrize("text", ["", "]" * 500, "[" * 500, '"]' * 500, "\\", '\\"]' * 500])
def test_brackets_in_a_text_neither_hide_nor_feign_nesting(text):
    def nested(levels):
        value = []
        for _ in range(levels - 2):
            value = [text, value, {}]
        return json.dumps({"trace_id": "7", "operation": "note", "result": value}).encode()

    assert read_envelope(nested(MAX_DEPTH))[1] == nested(MAX_DEPTH)
    with pytest.raises(Unreadable, match="nested deeper"):
        read_envelope(nested(MAX_DEPTH + 1))


@pytest.mark.parametrize("history", ['[{"role": "user"}]', '"half a pair: \\ud83d"', "1e999"])
def test_fields_that_the_id_leaves_out_do_not_change_it(history):
    def turn(more):
        record = f'{{"trace_id": "t", "operation": "request_received", "tools": ["a"]{more}}}'.encode()
        return Turn.from_records(TelemetryRef(trace_id="t"), None, [read_envelope(record)[1]])

    grown = turn(f', "history": {history}, "not_in_id": ["history"]')
    assert grown.reflection_id == turn("").reflection_id != turn(', "history": []').reflection_id
    assert grown.history == grown.events[0].fields().get("history")
    assert [tool.name for tool in grown.declared_tools] == ["a"]
