"""Shapes that the formats' documentation allows, beyond the usual run."""

import json

import pytest

from afterwit.ingest.transcripts import transcript_events
from tests.support.conversation import reflect

ASKED = {"role": "user", "content": "Where is it?"}
CALL = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "get", "arguments": "{}"}}]}
STEP = {"source": "agent", "tool_calls": [{"tool_call_id": "a", "function_name": "get"}]}
FLAG = {"extra": {"tool_result_is_error": True}}


def answered(*parts):
    return {"messages": [ASKED, {"role": "assistant", "parts": [*parts, {"text": "Sorry."}]}]}


def told(*results):
    pairs = ((CALL, {"role": "tool", "tool_call_id": "a", "content": each}) for each in results)
    return {"messages": [ASKED, *(message for pair in pairs for message in pair)]}


def trajectory(step, result):
    observed = STEP | step | {"observation": {"results": [{"content": "gone"} | result]}}
    return {"schema_version": "ATIF-v1.6", "steps": [{"source": "user", "message": "Go."}, observed]}


@pytest.fixture
def mined(tmp_path):
    def mine(run):
        (path := tmp_path / "run.json").write_text(json.dumps(run))
        return json.loads(reflect(path)[1].stdout)

    return mine


@pytest.mark.parametrize(
    "run",
    [
        trajectory(FLAG, {}),
        trajectory({}, FLAG),
        answered(
            {"executableCode": {"code": "get()"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "gone"}},
        ),
        answered(
            {"functionCall": {"name": "get"}},
            {"functionResponse": {"name": "get", "response": {"name": "get", "content": {"error": "gone"}}}},
        ),
        answered({"type": "tool-tool_call", "toolCallId": "a", "state": "output-error", "errorText": "gone"}),
        told(["Error: gone"]),
        {"messages": [ASKED, CALL | {"tool_calls": [{"name": "get", "result": "Error: gone"}]}]},
    ],
)
def test_the_failure_is_found(run, mined):
    [failure] = mined(run)["failure_path"]
    assert "gone" in failure["error"]


@pytest.mark.parametrize(
    "response",
    [
        {"output": {"message": {"role": "assistant", "content": [{"text": "Here."}]}}},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Here."}]}}]},
        {"choices": [{"message": {"role": "assistant", "content": "Here."}}]},
    ],
)
def test_a_response_that_is_saved_beside_its_request_is_the_reply(response):
    last = transcript_events(told("shipped") | response)[-1]
    assert (last["operation"], last["text"]) == ("reply_ready", "Here.")


@pytest.mark.parametrize("result", ["None (trace 5f3a9c1{})", "None, checked at 2026-01-01T00:00:0{}Z"])
def test_a_changing_id_or_time_hides_no_loop(result, mined):
    assert len(mined(told(*map(result.format, range(4))))["loops"]) == 1


def test_a_system_step_answers_only_calls_that_have_no_result(mined):
    later = {"source": "system", "observation": {"results": [{"content": "Error: gone"}]}}
    run = trajectory({}, {})
    assert mined(run | {"steps": [*run["steps"], later]})["failures"] == 0
    (failure,) = mined(run | {"steps": [run["steps"][0], STEP, later]})["failure_path"]
    assert (failure["tool"], failure["error"]) == ("get", "Error: gone")


def test_a_message_to_gemini_with_no_role_is_the_users():
    contents = [{"parts": [{"text": "Where is it?"}]}, {"role": "model", "parts": [{"text": "Here."}]}]
    assert [(event["operation"], event["text"]) for event in transcript_events({"contents": contents})] == [
        ("request_received", "Where is it?"),
        ("reply_ready", "Here."),
    ]
