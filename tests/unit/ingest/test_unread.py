"""Whatever no reader understood is kept, reported, and leaves its turn unexamined. Noise does not."""

import json

import pytest

from tests.support.conversation import CHAT, events_in, reflect, save
from tests.support.spans import Trace, asks, says

ASKED, REPLY = CHAT[1], CHAT[-1]
CLAUDE = [{"type": each["role"], "sessionId": "s", "uuid": "u", "message": each} for each in (ASKED, REPLY)]


def between(*middle):
    return [ASKED, *middle, REPLY]


@pytest.mark.parametrize(
    ("documents", "named"),
    [
        (between({"role": "assistant", "content": [{"type": "acme_step", "did": "kept"}]}), "acme_step"),
        (between({"role": "assistant", "content": [{"acme_step": {"did": "kept"}}]}), "acme_step"),
        (between({"role": "bot\x1b[2J", "content": "kept"}), "the role bot"),
        (between({"role": "assistant", "items": [{"did": "kept"}]}), "a message"),
        (between({"role": "assistant", "content": "So.", "tool_uses": [{"did": "kept"}]}), "tool_uses"),
        (between({"type": "acme_step", "output": "kept"}), "acme_step"),
        ([{"messages": between({"type": "acme_step", "output": "kept"})}], "acme_step"),
        ([{"messages": between(), "steps": [{"did": "kept"}]}], "steps"),
        ([CLAUDE[0], {"type": "acme_step", "sessionId": "s", "result": "kept"}, CLAUDE[1]], "acme_step"),
        (between(REPLY, {"role": "user", "content": "<tool_response>kept</tool_response>"}), "plain text"),
        (between({"role": "assistant", "blocks": [{"did": "kept"}], "additional_kwargs": {}}), "a message"),
        (between({"role": "assistant", "content": "<tool_call>kept</tool_call>"}, CHAT[3]), "plain text"),
        (between(CHAT[2], {"role": "user", "content": "kept"}), "results"),
    ],
)
def test_what_a_transcript_holds_in_no_known_form(documents, named, tmp_path):
    [reflection], done = reflect(path := save(tmp_path / "run", documents))
    assert named in reflection["unread"]
    assert (reflection["reason"], reflection["outcome"]) != ("clean", "replied")
    assert (done.returncode, named in done.stderr, "\x1b" in done.stderr) == (0, True, False)
    assert any("kept" in event.get("text", "") for event in events_in(path))


def test_a_broken_line_leaves_its_conversation_unexamined(tmp_path):
    (path := tmp_path / "session").write_text(
        '{}\n{{"type": "user", "mess\n{}'.format(*map(json.dumps, CLAUDE))
    )
    [reflection], done = reflect(path)
    assert (reflection["unread"], done.returncode) == ("a line", 2)


@pytest.mark.parametrize(
    "documents",
    [
        between({"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}]}),
        between(
            {
                "role": "user",
                "content": [{"type": "image_url"}, {"inlineData": {"data": "x"}}, {"cachePoint": 1}],
            }
        ),
        between({"role": "assistant", "content": None, "provider_specific_fields": {"a": 1}}),
        between({"role": "assistant", "reasoning_content": "So."}),
        between({"type": "reasoning", "summary": [{"text": "So."}]}),
        between({"level": "info", "message": "saved"}, {"record_type": "state"}),
        [CLAUDE[0], {"type": "new-title", "sessionId": "s", "title": "Orders"}, CLAUDE[1]],
        [CLAUDE[0], {"type": "progress", "sessionId": "s", "data": {"output": "50%"}}, CLAUDE[1]],
    ],
)
def test_noise_is_no_loss(documents, tmp_path):
    [reflection], done = reflect(save(tmp_path / "run", documents))
    assert (reflection["unread"], "warning" in done.stderr) == (None, False)


def traced(tmp_path, answer, tool_attributes):
    trace = Trace()
    run = trace.agent(None, 0, 99)
    trace.model(run, 1, 2, asks(("a", "find", {})), says("Find it.", "user"))
    trace.span(
        run, 3, 4, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find", **tool_attributes}
    )
    trace.model(run, 5, 6, answer)
    (path := tmp_path / "trace.pb").write_bytes(trace.protobuf())
    [reflection], done = reflect(path)
    return reflection, done.stderr


FOUND = {"gen_ai.tool.call.result": "here"}


def test_what_a_span_holds_in_no_known_form(tmp_path):
    plain, _ = traced(tmp_path, says("Here."), FOUND)
    block, warned = traced(tmp_path, [{"role": "assistant", "parts": [{"type": "acme_step"}]}], FOUND)
    result, _ = traced(tmp_path, says("Here."), {"acme.tool.output": "Error: gone"})
    assert [each["unread"] for each in (plain, block, result)] == [
        None,
        "a block of the kind acme_step",
        "the attribute acme.tool.output",
    ]
    assert "could not be read" in warned
    assert plain["reflection_id"] == block["reflection_id"]


def test_a_reply_that_is_a_json_list_is_text(tmp_path):
    reflection, _ = traced(tmp_path, [{"role": "assistant", "content": '[{"type": "flight"}]'}], FOUND)
    assert (reflection["unread"], reflection["excerpt"]["reply"]) == (None, '[{"type": "flight"}]')


def test_a_last_call_with_no_answer_is_no_reply(tmp_path):
    assert traced(tmp_path, None, FOUND)[0]["outcome"] == "error"


@pytest.mark.parametrize("rest", ['"operation": "tool_call_fail', '"operation": "x", "step": "first"}'])
def test_a_broken_event_leaves_only_its_own_turn_unexamined(rest, tmp_path):
    lines = [
        json.dumps({"trace_id": trace, "operation": operation})
        for operation in ("request_received", "reply_ready")
        for trace in "ab"
    ]
    lines.insert(2, '{"trace_id": "a", ' + rest)
    (path := tmp_path / "events").write_text("\n".join(lines))
    assert [each["unread"] for each in reflect(path)[0]] == ["a line", None]


def test_a_span_that_is_left_out_leaves_its_turn_unexamined(tmp_path):
    trace = Trace()
    trace.tool(trace.agent(None, 0, 9), 1, 2, "find", error="gone").span_id = b""
    (path := tmp_path / "trace.pb").write_bytes(trace.protobuf())
    assert reflect(path)[0][0]["unread"] == "a span with no valid id or time"
