"""The logs of coding agents and the result files of benchmarks, in their several forms."""

import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.ingest.files import read_file
from afterwit.ingest.history import read_history
from afterwit.ingest.transcripts import sessions
from tests.support.conversation import ANSWER, ASKED, events_in, reflect, save
from tests.support.damaging import with_one_field_replaced

ERROR = "make: no rule for docs"
# The command, its exit code and its output. The second try works.
RUNS = [("make docs", 2, ERROR), ("make docs", 0, "built")]
STEPS = [(f"c{number}", *run) for number, run in enumerate(RUNS)]
SURROUNDINGS = {"type": "text", "text": "<environment_details>\n# Mode\n</environment_details>"}


def each_step(make):
    return [made for step in STEPS for made in make(*step)]


def text(words):
    return {"type": "text", "text": words}


def cline(asks, answers, completes):
    def step(id_, command, code, output):
        how = f"failed with exit code {code}." if code else "executed."
        blocks = answers(
            id_, f"[execute_command for '{command}'] Result:", f"Command {how}\nOutput:\n{output}"
        )
        yield {"role": "assistant", "content": [asks(id_, command)]}
        yield {"role": "user", "content": [*blocks, SURROUNDINGS]}

    task = {"role": "user", "content": [text(f"<task>\n{ASKED}\n</task>"), SURROUNDINGS]}
    return [task, *each_step(step), {"role": "assistant", "content": [completes]}]


def tool_use(id_, command):
    return {"type": "tool_use", "id": id_, "name": "execute_command", "input": {"command": command}}


COMPLETES = {"type": "tool_use", "id": "z", "name": "attempt_completion", "input": {"result": ANSWER}}


def gemini_message(id_, command, code, output):
    response = {"functionResponse": {"name": "shell", "response": {"output": f"{output}\nExit Code: {code}"}}}
    asked = {"id": id_, "name": "shell", "args": {"command": command}}
    line = {"id": id_, "type": "gemini", "content": "", "tokens": {"input": 9, "output": 1, "thoughts": 4}}
    return [line, line | {"toolCalls": [asked | {"status": "success", "result": [response]}]}]


GEMINI_HEADER = {"sessionId": "s", "projectHash": "p"}
GEMINI = [
    {"id": "u", "type": "user", "content": [{"text": ASKED}]},
    {"id": "i", "type": "info", "content": "An update is available."},
    *each_step(gemini_message),
    {"id": "z", "type": "gemini", "content": ANSWER},
]


def opencode_parts(id_, command, code, output):
    state = {
        "status": "completed",
        "input": {"command": command},
        "output": output,
        "metadata": {"exit": code},
    }
    tokens = {"input": 2, "output": 1, "reasoning": 4, "cache": {"read": 6, "write": 1}}
    yield {"type": "tool", "tool": "bash", "callID": id_, "state": state}
    yield {"type": "step-finish", "reason": "tool-calls", "tokens": tokens}


OPENCODE = [*each_step(opencode_parts), text(ANSWER)]
OPENCODE_MESSAGES = [
    {"info": {"id": "m1", "sessionID": "s", "role": "user"}, "parts": [text(ASKED)]},
    {"info": {"id": "m2", "sessionID": "s", "role": "assistant"}, "parts": OPENCODE},
]


def codex_items(id_, command, code, output):
    item = {"id": id_, "type": "command_execution", "command": command}
    yield {"type": "item.started", "item": item}
    yield {"type": "item.completed", "item": item | {"exit_code": code, "aggregated_output": output}}


def openhands_events(id_, command, code, output):
    yield {"id": id_, "source": "agent", "message": "", "action": "run", "args": {"command": command}}
    seen = {"observation": "run", "content": output, "extras": {"metadata": {"exit_code": code or -1}}}
    yield {"id": f"{id_}o", "cause": id_, "source": "agent", "message": "", **seen}


OPENHANDS = [
    {"id": 0, "source": "user", "message": ASKED, "action": "message", "args": {"content": ASKED}},
    {"id": 1, "source": "user", "action": "recall", "args": {"query": ASKED}},
    *each_step(openhands_events),
    {"id": 9, "source": "agent", "action": "finish", "args": {"final_thought": ANSWER}},
]


def sdk(kind, source="agent", **fields):
    return {"id": "e", "timestamp": "2026-01-01T00:00:00", "kind": kind, "source": source, **fields}


def sdk_events(id_, command, code, output):
    names = {"tool_name": "terminal", "tool_call_id": id_}
    yield sdk("ActionEvent", **names, action={"command": command, "kind": "TerminalAction"})
    yield sdk("ObservationEvent", **names, observation={"content": [text(output)], "exit_code": code})


def mini_messages(_, command, code, output):
    yield {"role": "assistant", "content": f"I will build.\n```bash\n{command}\n```"}
    yield {"role": "user", "content": f"<returncode>{code}</returncode>\n<output>\n{output}</output>"}


def inspect_messages(id_, command, code, output):
    asked = {"id": id_, "function": "bash", "arguments": {"cmd": command}}
    told = {"content": "", "error": {"message": "attachment://1"}} if code else {"content": output}
    return [{"role": "assistant", "tool_calls": [asked]}, {"role": "tool", "tool_call_id": id_, **told}]


def tau2_messages(id_, command, code, output):
    yield {"role": "user", "tool_calls": [{"id": "own", "name": "restart_phone", "requestor": "user"}]}
    yield {"role": "tool", "id": "own", "requestor": "user", "content": "Error: flat battery", "error": True}
    yield {"role": "assistant", "tool_calls": [{"id": id_, "name": "build", "arguments": {"what": command}}]}
    yield {"role": "tool", "id": id_, "requestor": "assistant", "content": output, "error": bool(code)}


def framework_messages(id_, command, code, output):
    asked = {"type": "function_call", "call_id": id_, "name": "build", "arguments": {"what": command}}
    told = {"type": "function_result", "call_id": id_, "exception" if code else "result": output}
    yield {"role": {"type": "role", "value": "assistant"}, "type": "message", "contents": [asked]}
    yield {"role": "tool", "contents": [told]}


def haystack_messages(id_, command, code, output):
    asked = {"id": id_, "tool_name": "build", "arguments": {"what": command}}
    told = {"result": output, "origin": asked, "error": bool(code)}
    yield {"role": "assistant", "content": [{"tool_call": asked}]}
    yield {"role": "tool", "content": [{"tool_call_result": told}]}


def chat(make):
    return [{"role": "user", "content": ASKED}, *each_step(make), {"role": "assistant", "content": ANSWER}]


SAMPLE = {"id": 1, "epoch": 1, "target": "", "messages": chat(inspect_messages), "attachments": {"1": ERROR}}
SIMULATION = {"id": "s", "reward_info": {"reward": 1}, "messages": chat(tau2_messages)}
CRASH = f"starting\nTraceback (most recent call last):\n  File x\nOSError: {ERROR}"
FORMATS = {
    "cline": cline(tool_use, lambda _, heading, said: [text(f"{heading}\n{said}")], COMPLETES),
    "cline in xml": cline(
        lambda _, command: text(f"So.\n<execute_command>\n<command>{command}</command>\n</execute_command>"),
        lambda _, heading, said: [text(heading), text(said)],
        text(f"<attempt_completion>\n<result>\n{ANSWER}\n</result>\n</attempt_completion>"),
    ),
    "cline with result blocks": cline(
        tool_use,
        lambda id_, heading, said: [
            {"type": "tool_result", "tool_use_id": id_, "content": f"{heading}\n{said}"}
        ],
        COMPLETES,
    ),
    "gemini lines": [GEMINI_HEADER, *GEMINI, {"$set": {"messages": GEMINI}}],
    "gemini object": [GEMINI_HEADER | {"messages": GEMINI}],
    "gemini stream": [
        {"type": "init", "session_id": "s", "model": "m"},
        {"type": "message", "role": "user", "content": ASKED},
        *each_step(
            lambda id_, command, code, output: [
                {
                    "type": "tool_use",
                    "tool_id": id_,
                    "tool_name": "shell",
                    "parameters": {"command": command},
                },
                {
                    "type": "tool_result",
                    "tool_id": id_,
                    "status": "error" if code else "success",
                    "output": output,
                },
            ]
        ),
        *({"type": "message", "role": "assistant", "content": each, "delta": True} for each in ANSWER),
        {"type": "result", "status": "success"},
    ],
    "opencode run": [{"type": "x", "sessionID": "s", "part": part} for part in OPENCODE],
    "opencode export": [{"info": {"id": "s"}, "messages": OPENCODE_MESSAGES}],
    "opencode api": OPENCODE_MESSAGES,
    "codex exec": [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "turn.started"},
        {"type": "error", "message": "Reconnecting... 1/5"},
        *each_step(codex_items),
        {"type": "item.completed", "item": {"id": "z", "type": "agent_message", "text": ANSWER}},
        {
            "type": "turn.completed",
            "usage": {"input_tokens": 18, "cached_input_tokens": 9, "output_tokens": 10},
        },
    ],
    "openhands events": OPENHANDS,
    "openhands evaluation": [{"instance_id": "x", "history": OPENHANDS, "error": None}],
    "openhands sdk": [
        sdk("MessageEvent", "user", llm_message={"content": [text(ASKED)]}),
        *each_step(sdk_events),
        sdk("ActionEvent", tool_name="finish", action={"message": ANSWER}),
    ],
    "swe-agent": [
        {
            "history": [{"role": "user", "content": "A demo.", "is_demo": True}, *chat(mini_messages)],
            "trajectory": [
                *({"action": "make docs", "observation": seen} for seen in (CRASH, "built")),
                {"action": "submit\n", "observation": ANSWER},
            ],
            "info": {"exit_status": "submitted", "submission": ANSWER},
        }
    ],
    "mini-swe-agent": [
        {
            "trajectory_format": "mini-swe-agent-1.1",
            "messages": [
                *chat(mini_messages)[:-1],
                {"role": "assistant", "content": "```bash\necho COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\n```"},
                {"role": "exit", "content": ANSWER},
            ],
            "info": {"exit_status": "Submitted", "submission": ANSWER},
        }
    ],
    "inspect": [{"eval": {"task": "docs"}, "samples": [SAMPLE]}],
    "inspect sample": [SAMPLE],
    "tau2": [{"simulations": [SIMULATION]}],
    "agent framework": chat(framework_messages),
    "haystack": chat(haystack_messages),
    "older haystack": [
        {f"_{key}": value for key, value in message.items()} for message in chat(haystack_messages)
    ],
}


@pytest.fixture
def mined(tmp_path):
    return lambda documents: reflect(save(tmp_path / "saved", documents))[0]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_failure_its_recovery_and_the_reply(name, tmp_path):
    [reflection], done = reflect(save(tmp_path / "saved", FORMATS[name]))
    assert (done.returncode, done.stderr.splitlines()[:-1], reflection["unread"]) == (0, [], None)
    [failure] = reflection["failure_path"]
    assert (ERROR in failure["error"], failure["recovered"], reflection["tool_calls"]) == (True, True, 2)
    assert (reflection["outcome"], reflection["excerpt"]["reply"]) == ("replied", ANSWER)


@pytest.mark.parametrize("name", ["gemini lines", "opencode run", "codex exec"])
def test_tokens_are_counted_once_with_the_cache_and_reasoning(name, mined):
    spent = mined(FORMATS[name])[0]["spent"]
    assert (spent["input_tokens"], spent["output_tokens"]) == (18, 10)


@pytest.mark.parametrize(
    "documents",
    [
        [*FORMATS["codex exec"][:-1], {"type": "turn.failed", "error": {"message": "gone"}}],
        [
            *FORMATS["opencode run"],
            {"type": "error", "sessionID": "s", "error": {"data": {"message": "gone"}}},
        ],
        [*GEMINI[2:], {"id": "e", "type": "error", "content": "[API Error: gone]"}],
        [
            *OPENHANDS[:-1],
            OPENHANDS[3] | {"observation": "agent_state_changed", "extras": {"agent_state": "error"}},
        ],
        [FORMATS["swe-agent"][0] | {"info": {"exit_status": "submitted (exit_cost)"}}],
        [SAMPLE | {"limit": {"type": "message", "limit": 6}}],
        [SIMULATION | {"termination_reason": "max_steps"}],
        [{"type": "result", "subtype": "error_during_execution", "num_turns": 0, "session_id": "s"}],
    ],
)
def test_a_run_that_its_log_says_broke_off_is_an_error(documents, mined):
    assert [each["outcome"] for each in mined(documents)] == ["error"]


def test_a_benchmarks_verdict_is_feedback(mined):
    samples = [SAMPLE | {"id": grade, "scores": {"match": {"value": grade}}} for grade in "CI"]
    turns = mined([{"eval": {"task": "docs"}, "samples": samples}, SIMULATION])
    assert [each["feedback"]["passed"] for each in turns] == [True, False, True]


def test_inspects_archive_gives_the_same_turn_as_its_json(mined, tmp_path):
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("samples/1_epoch_1.json", json.dumps(SAMPLE))
        archive.writestr("header.json", json.dumps({"eval": {"task": "docs"}}))
    assert reflect(tmp_path)[0] == mined(FORMATS["inspect"])


def test_clines_messages_are_read_in_a_history_too():
    results = [event.result for event in read_history(FORMATS["cline in xml"]).events if event.result]
    assert results == [f"Exit code 2\n{ERROR}", "Command executed.\nOutput:\nbuilt"]


def claude(number, role, content):
    return {
        "type": role,
        "sessionId": "s",
        "uuid": f"u{number}",
        "message": {"role": role, "content": content},
    }


def claude_calls(*results):
    yield claude(0, "user", ASKED)
    for number, result in enumerate(results):
        asked = {
            "type": "tool_use",
            "id": f"t{number}",
            "name": "Bash",
            "input": {"command": f"job {number}"},
        }
        yield claude(1, "assistant", [asked])
        yield claude(2, "user", [{"type": "tool_result", "tool_use_id": f"t{number}", **result}])
    yield claude(3, "assistant", [text(ANSWER)])


def test_what_comes_to_claude_code_in_mid_turn_begins_no_turn(tmp_path):
    notice = "<task-notification><task-id>b7</task-id><status>failed</status><summary>died</summary>"
    *lines, reply = claude_calls({"content": "Command running in background with ID: b7"})
    queued = [
        {"type": "attachment", "sessionId": "s", "attachment": {"type": "queued_command", "prompt": prompt}}
        for prompt in ("Hurry.", notice)
    ]
    [reflection], _ = reflect(path := save(tmp_path / "session", [*lines, *queued, reply]))
    assert ([each["error"] for each in reflection["failure_path"]], reflection["tool_calls"]) == (["died"], 1)
    assert "Hurry." in [event.get("text") for event in events_in(path)]


FAILS = {"content": ERROR, "is_error": True}


def test_images_do_not_count_toward_the_size_of_a_request(mined, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_DOCUMENT_BYTES", 100_000)
    screenshot = {"content": [{"type": "image", "source": {"type": "base64", "data": "QUJD" * 5_000}}]}
    [reflection] = mined(claude_calls(*[screenshot] * 20, FAILS))
    assert [reflection[name] for name in ("tool_calls", "failures", "cut", "unread")] == [21, 1, None, None]


def test_a_request_that_is_too_large_keeps_its_start_and_its_end(mined, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_DOCUMENT_BYTES", 100_000)
    [reflection] = mined(claude_calls(FAILS, *[{"content": "word " * 400}] * 200, FAILS))
    assert (reflection["outcome"], len(reflection["failure_path"])) == ("replied", 2)
    assert (reflection["tool_calls"], reflection["cut"]["events"] > 100) == (202, True)
    assert "too large" in reflection["unread"]


def rollout(stamp, sessions, turn_ids):
    entries = [("session_meta", session) for session in sessions]
    for turn in turn_ids:
        entries.append(("event_msg", {"type": "task_started", "turn_id": turn}))
        entries += [("response_item", {"role": role, "content": turn}) for role in ("user", "assistant")]
    return [{"timestamp": stamp, "type": kind, "payload": payload} for kind, payload in entries]


@pytest.mark.parametrize("order", [1, -1])
def test_a_codex_fork_does_not_count_its_parents_turns_again(order, tmp_path):
    parent = save(tmp_path / "a", rollout(1, [{"id": "p"}], ["t1"]))
    fork = save(tmp_path / "b", rollout(2, [{"id": "f", "forked_from_id": "p"}, {"id": "p"}], ["t1", "t2"]))
    assert sorted(each["excerpt"]["request"] for each in reflect(*[parent, fork][::order])[0]) == ["t1", "t2"]


def test_a_codex_fork_alone_has_its_parents_turns_as_history(tmp_path):
    old, forked, new = (f"019a0000-000{moment}-7000-8000-000000000000" for moment in (1, 2, 3))
    lines = rollout(2, [{"id": forked, "forked_from_id": "p"}, {"id": "p"}], [old, new])
    request, _ = events_in(save(tmp_path / "fork", lines))
    assert (request["trace_id"], request["text"], request["history"][0]["content"]) == (forked, new, old)


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "saved"


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(FORMATS)),
    st.sampled_from([None, 7, 1e400, True, "", "x", "\ud83d", [], [7], [{}], {}, {"a": []}]),
    st.data(),
)
def test_a_field_of_any_shape_raises_in_no_reader(damaged, name, value, data):
    documents = with_one_field_replaced(FORMATS[name], value, data)
    assert all(found.line >= 1 for found in read_file(str(save(damaged, documents))))
