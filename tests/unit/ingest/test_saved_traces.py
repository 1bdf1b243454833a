"""The same run as each provider, coding agent and tracing tool saves it."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.ingest.files import read_file
from afterwit.ingest.transcripts import transcript_events
from afterwit.turns.turn import Turn
from tests.support.conversation import (
    ANSWER,
    ASKED,
    CHAT,
    ERROR,
    RIGHT,
    RULES,
    TOOL,
    WRONG,
    assert_is_the_run,
    events_in,
    reflect,
    save,
)
from tests.support.damaging import with_one_field_replaced
from tests.support.spans import Trace

CALLS = [("a", WRONG, ERROR, True), ("b", RIGHT, "shipped", False)]


def chat(asked, exchange, answer):
    return [asked, *(message for call in CALLS for message in exchange(*call)), answer]


def said(role, *blocks, key="content"):
    return {"role": role, key: list(blocks)}


GEMINI = chat(
    said("user", {"text": ASKED}, key="parts"),
    lambda _, given, text, bad: [
        said("model", {"functionCall": {"name": "get_order", "args": given}}, key="parts"),
        said(
            "user",
            {"functionResponse": {"name": "get_order", "response": {"error" if bad else "result": text}}},
            key="parts",
        ),
    ],
    said("model", {"text": "So.", "thought": True}, {"text": ANSWER}, key="parts"),
)
BEDROCK = chat(
    said("user", {"text": ASKED}),
    lambda id_, given, text, bad: [
        said("assistant", {"toolUse": {"toolUseId": id_, "name": "get_order", "input": given}}),
        said(
            "user",
            {
                "toolResult": {
                    "toolUseId": id_,
                    "content": [{"text": text}],
                    "status": "error" if bad else "success",
                }
            },
        ),
    ],
    said("assistant", {"reasoningContent": {"reasoningText": {"text": "So."}}}, {"text": ANSWER}),
)
VERCEL = chat(
    CHAT[1],
    lambda id_, given, text, bad: [
        said("assistant", {"type": "tool-call", "toolCallId": id_, "toolName": "get_order", "input": given}),
        said(
            "tool",
            {
                "type": "tool-result",
                "toolCallId": id_,
                "output": {"type": "error-text" if bad else "text", "value": text},
            },
        ),
    ],
    CHAT[-1],
)
VERCEL_UI = [
    said("user", {"type": "text", "text": ASKED}, key="parts"),
    said(
        "assistant",
        {"type": "step-start"},
        {
            "type": "tool-get_order",
            "toolCallId": "a",
            "state": "output-error",
            "input": WRONG,
            "errorText": ERROR,
        },
        {
            "type": "dynamic-tool",
            "toolName": "get_order",
            "toolCallId": "b",
            "state": "output-available",
            "input": RIGHT,
            "output": "shipped",
        },
        {"type": "text", "text": ANSWER},
        key="parts",
    ),
]
LANGCHAIN = chat(
    {"type": "human", "content": ASKED},
    lambda id_, given, text, bad: [
        {
            "type": "ai",
            "content": [{"type": "tool_use", "id": id_, "name": "get_order", "input": given}],
            "tool_calls": [{"type": "tool_call", "id": id_, "name": "get_order", "args": given}],
        },
        {
            "type": "tool",
            "content": text,
            "tool_call_id": id_,
            "id": "own",
            "status": "error" if bad else "success",
        },
    ],
    {"type": "AIMessageChunk", "content": ANSWER},
)
ATIF = chat(
    {"source": "user", "message": ASKED},
    lambda id_, given, text, bad: [
        {
            "source": "agent",
            "tool_calls": [{"tool_call_id": id_, "function_name": "get_order", "arguments": given}],
            "observation": {"results": [{"content": f"Error: {text}" if bad else text}]},
        }
    ],
    {"source": "agent", "message": [{"type": "text", "text": ANSWER}]},
)


def claude_line(number, kind, content, **fields):
    message = {
        "role": kind,
        "content": content,
        "id": f"m{number}",
        "usage": {"input_tokens": 5, "output_tokens": 1},
    }
    message = message if kind == "assistant" else {"role": kind, "content": content}
    return {
        "type": kind,
        "sessionId": "s",
        "uuid": f"u{number}",
        "version": "2.0",
        "message": message,
        **fields,
    }


CLAUDE_CODE = [
    {"type": "queue-operation", "operation": "enqueue", "sessionId": "s"},
    claude_line(0, "user", "<command-name>/clear</command-name>"),
    *chat(
        claude_line(1, "user", ASKED),
        lambda id_, given, text, bad: [
            claude_line(id_, "assistant", [{"type": "thinking", "thinking": "So."}]),
            claude_line(
                id_, "assistant", [{"type": "tool_use", "id": id_, "name": "get_order", "input": given}]
            ),
            claude_line(
                id_ * 2,
                "user",
                [{"type": "tool_result", "tool_use_id": id_, "content": text, "is_error": bad}],
            ),
            {"type": "progress", "sessionId": "s"},
        ],
        claude_line(2, "assistant", [{"type": "text", "text": ANSWER}]),
    ),
]


def codex_line(payload, kind="response_item"):
    return {"timestamp": "2026-11-03T14:00:00Z", "type": kind, "payload": payload}


CODEX = [
    codex_line({"id": "s", "cli_version": "0.9", "base_instructions": {"text": RULES}}, "session_meta"),
    codex_line(said("user", {"type": "input_text", "text": "<environment_context>sh</environment_context>"})),
    *chat(
        codex_line(said("user", {"type": "input_text", "text": ASKED})),
        lambda id_, given, text, bad: [
            codex_line(
                {"type": "function_call", "call_id": id_, "name": "get_order", "arguments": json.dumps(given)}
            ),
            codex_line(
                {
                    "type": "function_call_output",
                    "call_id": id_,
                    "output": f"Exit code: {2 * bad}\nOutput:\n{text}",
                }
            ),
            codex_line(
                {"type": "token_count", "info": {"id": id_, "last_token_usage": {"input_tokens": 5}}},
                "event_msg",
            ),
        ],
        codex_line(said("assistant", {"type": "output_text", "text": ANSWER})),
    ),
    codex_line({"type": "agent_message", "message": ANSWER}, "event_msg"),
]

# Each span's id, parent, second, kind, input, output and error.
SPANS = [
    *(
        (f"{at}" * 16, "1" * 16, at, "tool", given, None if bad else text, text if bad else None)
        for at, (_, given, text, bad) in zip((3, 5), CALLS, strict=True)
    ),
    *((f"{at}" * 16, "1" * 16, at, "llm", {"messages": CHAT[:at]}, CHAT[at], None) for at in (2, 4, 6)),
    ("1" * 16, None, 1, "agent", ASKED, ANSWER, None),
]
TRACE_ID = "a" * 32


def times(start, end, second, kind):
    return {
        start: f"2026-11-03T14:00:0{second}Z",
        end: f"2026-11-03T14:00:0{9 if kind == 'agent' else second}.5Z",
    }


LANGFUSE = [
    {
        "id": id_,
        "traceId": TRACE_ID,
        "parentObservationId": parent,
        "name": "get_order" if kind == "tool" else kind,
    }
    | {"type": {"llm": "GENERATION"}.get(kind, "SPAN"), "input": given, "output": returned}
    | {
        "level": "ERROR" if error else "DEFAULT",
        "statusMessage": error,
        **times("startTime", "endTime", at, kind),
    }
    for id_, parent, at, kind, given, returned, error in SPANS
]
PARENTLESS = [each | {"parentObservationId": None} for each in LANGFUSE[:-1]]
LANGSMITH = [
    {
        "id": id_,
        "trace_id": TRACE_ID,
        "parent_run_id": parent,
        "name": "get_order" if kind == "tool" else kind,
    }
    | {
        "run_type": {"agent": "chain"}.get(kind, kind),
        "inputs": given if parent else {"input": given},
        "error": error,
    }
    | {"outputs": {"output": returned}, **times("start_time", "end_time", at, kind)}
    for id_, parent, at, kind, given, returned, error in SPANS
]
PHOENIX_ROWS = [
    {
        "context.trace_id": TRACE_ID,
        "context.span_id": id_,
        "parent_id": parent,
        "span_kind": kind.upper(),
        "name": kind,
    }
    | {
        "status_code": "ERROR" if error else "OK",
        "status_message": error,
        **times("start_time", "end_time", at, kind),
    }
    | {"attributes.tool.name": "get_order" if kind == "tool" else None, "attributes.input": {"value": given}}
    | {
        "attributes.output.value": returned,
        "attributes.llm.output_messages": [{"message.content": ""}] if kind == "llm" else None,
    }
    for id_, parent, at, kind, given, returned, error in SPANS
]
JAEGER = [
    {"traceID": TRACE_ID, "spanID": id_, "operationName": kind, "startTime": (1_800_000_000 + at) * 10**6}
    | {
        "duration": 10**5 if parent else 10**7,
        "references": [{"refType": "CHILD_OF", "spanID": parent}] if parent else [],
    }
    | {"tags": [{"key": key, "value": value} for key, value in tags.items() if value]}
    for id_, parent, at, kind, given, returned, error in SPANS
    for tags in [
        {"openinference.span.kind": kind, "input.value": given, "output.value": returned}
        | {
            "tool.name": kind == "tool" and "get_order",
            "error": bool(error),
            "otel.status_description": error,
        }
    ]
]


def tempo():
    trace = Trace()
    run = trace.agent(None, 0, 99)
    for at in (2, 4, 6):
        trace.model(run, at, at + 1, [CHAT[at]], CHAT[:at])
    text = (
        trace.json()
        .decode()
        .replace("resourceSpans", "batches")
        .replace("scopeSpans", "instrumentationLibrarySpans")
    )
    return json.loads(text)


FORMATS = {
    "gemini": [{"contents": GEMINI}],
    "gemini history": GEMINI,
    "adk events": [{"author": "a", "content": each} for each in GEMINI],
    "bedrock": [{"messages": BEDROCK}],
    "vercel": VERCEL,
    "vercel ui": VERCEL_UI,
    "langchain state": [{"values": {"messages": LANGCHAIN}}],
    "langgraph checkpoint": [{"channel_values": {"messages": LANGCHAIN}}],
    "saved thread": [{"chat_message_store_state": {"messages": CHAT}}],
    "messages as text": [{"id": "a", "messages": json.dumps(CHAT)}],
    "request and response": [{"messages": CHAT[:-1], "response": {"choices": [{"message": CHAT[-1]}]}}],
    "langchain dict": [{"type": each["type"], "data": each} for each in LANGCHAIN],
    "langchain dumpd": [{"lc": 1, "type": "constructor", "id": ["x"], "kwargs": each} for each in LANGCHAIN],
    "atif": [{"schema_version": "ATIF-v1.6", "session_id": "s", "agent": {"name": "a"}, "steps": ATIF}],
    "claude code": CLAUDE_CODE,
    "codex": CODEX,
    "langfuse download": [{"trace": {"id": TRACE_ID}, "observations": LANGFUSE}],
    "langfuse, old sdk": [
        {"id": TRACE_ID, "name": "a", "input": ASKED, "output": ANSWER, "observations": PARENTLESS}
    ],
    "langfuse page": [{"data": LANGFUSE, "meta": {}}],
    "langfuse rows": PARENTLESS,
    "langsmith flat": LANGSMITH,
    "langsmith nested": [LANGSMITH[-1] | {"child_runs": LANGSMITH[:-1]}],
    "phoenix rows": PHOENIX_ROWS,
    "jaeger": [{"data": [{"traceID": TRACE_ID, "spans": JAEGER}]}],
    "tempo": [tempo()],
    "tempo v2": [{"trace": {"resourceSpans": tempo()["batches"]}}],
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_turn_however_it_is_saved(name, tmp_path):
    assert_is_the_run(clean := save(tmp_path / "clean", FORMATS[name]))
    edited = json.dumps(FORMATS[name], indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "edited").write_bytes(gzip.compress(edited.encode("utf-16")))
    assert assert_is_the_run(tmp_path / "edited")["reflection_id"] == reflect(clean)[0][0]["reflection_id"]


@pytest.mark.parametrize(
    ("error", "outcome"), [({"message": "overloaded"}, "error"), (None, "replied"), ("None", "replied")]
)
def test_an_error_beside_the_messages_ends_the_run(error, outcome, tmp_path):
    (reflection,), _ = reflect(save(tmp_path / "run", [{"messages": CHAT, "error": error}]))
    assert reflection["outcome"] == outcome


def test_the_text_of_an_older_vercel_message_follows_its_finished_calls(tmp_path):
    invocation = {"state": "result", "toolCallId": "a", "toolName": "get_order", "args": {}, "result": "ok"}
    messages = [CHAT[1], {"role": "assistant", "content": ANSWER, "toolInvocations": [invocation]}]
    (reflection,), _ = reflect(save(tmp_path / "run", [{"messages": messages}]))
    assert reflection["outcome"] == "replied"


def test_a_claude_code_session_has_a_turn_for_each_request_and_sub_agent(tmp_path):
    more = [
        claude_line(3, "user", "Cancel it."),
        claude_line(4, "user", "Look around.", isSidechain=True),
        claude_line(5, "assistant", [{"type": "text", "text": "Nothing."}], isSidechain=True),
        claude_line(6, "user", "[Request interrupted by user]"),
        claude_line(7, "user", "Try again."),
        claude_line(8, "assistant", [{"type": "text", "text": "API Error: 529"}], isApiErrorMessage=True),
    ]
    reflections, _ = reflect(save(tmp_path / "session.jsonl", CLAUDE_CODE + more))
    assert sorted((each["turn_id"], each["agent"], each["outcome"]) for each in reflections) == [
        ("u1", "claude-code", "replied"),
        ("u3", "claude-code", "paused"),
        ("u4", "claude-code-subagent", "replied"),
        ("u7", "claude-code", "error"),
    ]
    assert (reflections[0]["agent_version"], reflections[0]["spent"]["input_tokens"]) == ("2.0", 15)


def test_a_codex_rollout_has_a_turn_for_each_request(tmp_path):
    more = [
        codex_line(said("user", {"type": "input_text", "text": "Again."})),
        codex_line({"type": "turn_aborted"}, "event_msg"),
    ]
    first, second = reflect(path := save(tmp_path / "rollout.jsonl", CODEX + more))[0]
    assert (first["outcome"], second["outcome"], first["spent"]["wasted_tokens"]) == ("replied", "paused", 5)
    assert events_in(path)[0]["instructions"] == RULES


@pytest.mark.parametrize(
    "setup",
    [
        {"tools": [{"type": "function", "function": TOOL}], "instructions": RULES},
        {"tools": [{"functionDeclarations": [TOOL]}], "systemInstruction": {"parts": [{"text": RULES}]}},
        {"system": [{"text": RULES}], "toolConfig": {"tools": [{"toolSpec": TOOL}]}},
        {"tools": [TOOL], "messages": CHAT},
    ],
)
def test_instructions_and_tools_are_on_the_request_and_outside_its_id(setup):
    plain = {"id": "r", "messages": CHAT[1:]}
    before, after = (
        Turn.from_documents(transcript_events(run)) for run in (plain, plain | setup | {"agent_version": 2})
    )
    assert (after.instructions, after.events[0].fields()["tools"]) == (RULES, [TOOL])
    assert after.reflection_id == before.reflection_id


@pytest.mark.parametrize(
    ("stated", "passed"),
    [
        ({"passed": False}, False),
        ({"score": 0.7}, True),
        ({"reward": 0}, False),
        ({"reward": -3}, False),
        ({"passed": True, "score": 80}, True),
    ],
)
def test_a_runs_outcome_is_feedback_inside_its_turn(stated, passed, tmp_path):
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    messages = [each | usage if each["role"] == "assistant" else each for each in CHAT]
    reflection = assert_is_the_run(save(tmp_path / "run.json", [{"id": "r", "messages": messages, **stated}]))
    assert (reflection["feedback"]["passed"], reflection["failure_path"][0]["step"]) == (passed, 3)
    assert (reflection["spent"]["input_tokens"], reflection["spent"]["wasted_tokens"]) == (27, 10)


def test_the_scores_of_an_export_are_feedback(tmp_path):
    langfuse = {
        "trace": {"id": TRACE_ID, "scores": [{"name": "thumbs", "value": 0}]},
        "observations": LANGFUSE,
    }
    langsmith = [*LANGSMITH[:-1], LANGSMITH[-1] | {"feedback_stats": {"thumbs": {"n": 1, "avg": 0}}}]
    for documents in ([langfuse], langsmith):
        feedback = assert_is_the_run(save(tmp_path / "export.json", documents))["feedback"]
        assert (feedback["passed"], feedback["by"]) == (False, "thumbs")


def test_a_reply_that_stops_at_the_length_limit_is_an_error():
    assert (
        "cut off" in transcript_events([CHAT[1], CHAT[-1] | {"stop_reason": "max_tokens"}])[-1]["fatal_error"]
    )


@pytest.mark.parametrize(
    ("document", "name"),
    [
        ({"traceId": "a", "id": "b", "localEndpoint": {}}, "Zipkin"),
        ({"schemaType": "ModelInvocationLog", "operation": "Converse"}, "Bedrock's invocation log"),
        ({"start_time": {"0": 1}, "context.span_id": {"0": "a"}}, "data frame by columns"),
        ({"resourceMetrics": []}, "OTLP metrics"),
        ({"conversations": [{"from": "human", "value": "Hi"}]}, "ShareGPT"),
        ({"name": "app", "version": "1"}, "JSON objects with the keys name, version"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_for_what_it_seems_to_be(document, name, tmp_path):
    _, done = reflect(save(tmp_path / "file.json", [document]))
    assert (done.returncode, name in done.stderr) == (2, True)


def test_a_folder_is_read_without_what_is_hidden_or_no_trace(tmp_path):
    for name in ("deep", ".cache"):
        (tmp_path / name).mkdir()
        save(tmp_path / name / "run.jsonl", [{"id": name, "messages": CHAT}])
    (tmp_path / "notes.md").write_text("# Notes")
    save(tmp_path / "settings.json", [{"theme": "dark"}])
    reflections, done = reflect(tmp_path)
    assert [each["telemetry_ref"]["trace_id"] for each in reflections] == ["deep"]
    assert (done.returncode, "settings.json" in done.stderr, "notes.md" in done.stderr) == (0, True, False)


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "saved"


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(FORMATS)),
    st.sampled_from([None, 7, 1e400, "", "x", "\ud83d", [], [7], [{}], {}, {"a": []}]),
    st.data(),
)
def test_a_field_of_any_shape_raises_in_no_reader(damaged, name, value, data):
    documents = with_one_field_replaced(FORMATS[name], value, data)
    assert all(found.line >= 1 for found in read_file(str(save(damaged, documents))))


def test_an_export_with_an_ambiguous_time_is_refused_and_not_put_out_of_order(tmp_path):
    runs = [run | {"start_time": "03/11/2026 14:00"} for run in LANGSMITH]
    reflections, done = reflect(save(tmp_path / "runs.jsonl", runs))
    assert (reflections, done.returncode, "time is not ISO 8601" in done.stderr) == ([], 2, True)


def test_the_calls_of_a_speaker_with_an_unknown_role_still_count(tmp_path):
    messages = [each | {"role": "planner"} if "tool_calls" in each else each for each in CHAT]
    assert_is_the_run(save(tmp_path / "run.json", messages))
