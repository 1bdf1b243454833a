"""The end user, the conversation before a turn, and tools' annotations, from each kind of input."""

import json

import pytest

from afterwit.ingest.files import read_file
from afterwit.ingest.history import CUT, history_of, read_history
from afterwit.ingest.otlp import span_records, turns_from_spans
from afterwit.ingest.transcripts import transcript_events
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn
from tests.support.mining import MINER
from tests.support.spans import Trace, asks, says

BEFORE = [
    {"role": "user", "content": "Where is A-1?"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "find", "input": {"id": 1}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "shipped"}]},
    {"role": "assistant", "content": "It has shipped."},
]
TOLD = [
    ("user_message", None, "Where is A-1?"),
    ("tool_call_started", "find", {"id": 1}),
    ("tool_call_completed", "find", "shipped"),
    ("agent_message", None, "It has shipped."),
]


def told(history):
    return [
        (each.operation, each.tool, each.text or each.arguments or each.result) for each in history.events
    ]


def turn_of(trace):
    (events,) = turns_from_spans([record for _, record in span_records(trace.protobuf())])
    return Turn.from_documents(events)


def answered(given, attributes=()):
    trace = Trace()
    server = trace.span(None, 0, 100, attributes)
    run = trace.agent(server, 1, 90)
    trace.model(run, 2, 10, asks(("b", "cancel", {})), given)
    trace.tool(run, 11, 20, "cancel", "b", {}, "done")
    trace.model(run, 21, 30, says("Cancelled."))
    return turn_of(trace)


def test_a_history_is_read_as_events_and_says_whether_it_is_whole():
    assert (told(read_history(BEFORE)), read_history(BEFORE).cut) == (TOLD, False)
    assert (told(read_history([CUT, *BEFORE])), read_history([CUT, *BEFORE]).cut) == (TOLD, True)
    assert read_history([]) == ([], False)
    assert read_history("we spoke before") == ([], True)


def test_spans_give_the_first_model_calls_input_and_the_id_stays():
    asked = says("Cancel it.", "user")
    later, first = answered([*says("Be brief.", "system"), *BEFORE, *asked]), answered(asked)
    assert (told(history_of(later)), history_of(later).cut) == (TOLD, False)
    assert history_of(first) == ([], False)
    assert history_of(answered(None)) is None
    assert later.reflection_id == first.reflection_id


@pytest.mark.parametrize(
    "beside",
    [
        {"signature": "x" * 70_000},
        {"note": json.loads("[" * 300 + "]" * 300)},
        {"note": "half a character: \ud83d"},
    ],
    ids=["large", "deep", "broken"],
)
def test_what_a_message_holds_beside_its_content_does_not_change_the_history(beside):
    turn = answered([BEFORE[0] | beside, *BEFORE[1:], *says("Cancel it.", "user")])
    assert (told(history_of(turn)), history_of(turn).cut) == (TOLD, False)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBO/w0+" * 7_000}},
        {"type": "reasoning", "content": "Let me think. " * 4_000},
    ],
    ids=["image", "reasoning"],
)
def test_media_and_reasoning_in_a_history_hide_no_secret_from_redaction(block):
    earlier = [{"role": "assistant", "content": [block]}, *says("api_key=zz9plural", "user"), *says("Noted.")]
    turn = answered([BEFORE[0], *earlier, *says("Read this: " + "word " * 3_000, "user")])
    redactor = Redactor().knowing(event.record for event in turn.events)
    assert redactor.text("zz9plural was refused") == "[REDACTED] was refused"


def test_a_secret_from_an_earlier_turn_goes_from_an_error_that_echoes_it():
    trace = Trace()
    run = trace.agent(None, 1, 90)
    given = [*says("api_key=zz9plural", "user"), *says("Noted."), *says("Log in.", "user")]
    trace.model(run, 2, 10, asks(("b", "login", {})), given)
    trace.tool(run, 11, 20, "login", "b", {}, error="zz9plural was refused")
    assert [each.error for each in MINER.mine(turn_of(trace)).failure_path] == ["[REDACTED] was refused"]


def test_a_conversation_that_the_provider_keeps_is_not_taken_for_a_first_turn():
    trace = Trace()
    attributes = {
        "llm.invocation_parameters": {"previous_response_id": "resp_1"},
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Yes.",
    }
    trace.inferred(trace.agent(None, 0, 9), 1, 2, "LLM", attributes)
    assert history_of(turn_of(trace)) is None


@pytest.mark.parametrize("key", ["user.id", "enduser.id", "langfuse.user.id", "ai.telemetry.metadata.userId"])
def test_any_span_of_the_trace_may_name_the_user(key):
    turn = answered(None, {key: "u-7"})
    assert turn.events[0].user_id == "u-7"
    assert turn.reflection_id == answered(None).reflection_id


def test_a_run_states_its_user_its_history_and_its_tools_annotations():
    run = {"id": "t", "messages": BEFORE}
    tools = [{"name": "find", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]
    turn = Turn.from_documents(transcript_events(run | {"user_id": 7, "history": BEFORE, "tools": tools}))
    assert (turn.events[0].user_id, told(history_of(turn))) == ("7", TOLD)
    assert turn.declared_tools[0].annotations == {"readOnlyHint": True}
    assert turn.reflection_id == Turn.from_documents(transcript_events(run)).reflection_id


def histories_in_log(tmp_path, messages, first_parent):
    path = tmp_path / "session.jsonl"
    entries = (
        {"type": each["role"], "sessionId": "s", "uuid": f"u{n}", "message": each}
        | {"parentUuid": f"u{n - 1}" if n else first_parent}
        for n, each in enumerate(messages)
    )
    path.write_text("\n".join(map(json.dumps, entries)))
    events = (json.loads(record.value) for record in read_file(str(path)))
    return [event.get("history") for event in events if event["operation"] == "request_received"]


def test_a_log_gives_each_request_those_before_it(tmp_path):
    first, second = histories_in_log(tmp_path, BEFORE * 2, None)
    assert (first, told(read_history(second)), read_history(second).cut) == ([], TOLD, False)
    first, second = histories_in_log(tmp_path, BEFORE * 2, "in-another-file")
    assert (first, read_history(second).cut) == (None, True)


def test_a_long_conversation_keeps_its_newest_messages_within_a_bound(tmp_path):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": f"{n} " + "word " * 400} for n in range(200)]
    last = histories_in_log(tmp_path, messages, None)[-1]
    assert len(json.dumps(last)) < 70_000
    assert read_history(last).cut
    assert read_history(last).events[-1].text.startswith("197 ")
