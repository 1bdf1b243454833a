"""The same run in each dialect, and the spans that need joining."""

import json

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.contracts.spans import MAX_SPAN_BYTES
from afterwit.ingest.otlp import span_records, turns_from_spans
from afterwit.ingest.otlp.protobuf import read_protobuf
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
    reflect,
)
from tests.support.in_process import call
from tests.support.spans import Trace, asks, log_request, retried, says

# Each model call's start, input and output, and each tool's start, id, arguments, result and error.
MODELS = [(10 * at, CHAT[:at], CHAT[at]) for at in (2, 4, 6)]
TOOLS = [(30, "a", WRONG, None, ERROR), (50, "b", RIGHT, "shipped", None)]


def vercel(trace):
    prompt = {"system": RULES, "prompt": ASKED}
    run = trace.span(
        None, 0, 99, {"ai.operationId": "ai.streamText", "ai.prompt": prompt, "ai.response.text": ANSWER}
    )
    for at, sent, said in MODELS:
        calls = [
            {"toolCallId": each["id"], "toolName": "get_order", "input": each["function"]["arguments"]}
            for each in said.get("tool_calls", ())
        ]
        fields = {
            "ai.prompt.messages": sent,
            "ai.response.toolCalls": calls,
            "ai.response.text": said.get("content"),
        }
        trace.span(run, at, at + 5, {"ai.operationId": "ai.streamText.doStream", **fields})
    for at, call_id, arguments, result, error in TOOLS:
        fields = {
            "name": "get_order",
            "id": call_id,
            "args": arguments,
            "result": result and json.dumps(result),
        }
        attributes = {f"ai.toolCall.{name}": value for name, value in fields.items()}
        trace.span(run, at, at + 5, {"ai.operationId": "ai.toolCall", **attributes}, error=error)


def decorated(keys, run_kind, model_kind, tool_kind, write=lambda value: value):
    """Dialects that record a kind, an input and an output for each function."""

    def build(trace):
        def span(parent, start, end, name, *values, **fields):
            attributes = {key: write(value) for key, value in zip(keys, values, strict=True) if value}
            return trace.span(parent, start, end, attributes, name=name, **fields)

        run = span(None, 0, 99, "support", run_kind, {"args": [ASKED], "kwargs": {}}, ANSWER)
        span(run, 1, 2, "load_settings", tool_kind if tool_kind == run_kind else None, {}, "ok")
        for at, sent, said in MODELS:
            span(run, at, at + 5, "chat", model_kind, {"messages": sent}, {"choices": [{"message": said}]})
        for at, _, arguments, result, error in TOOLS:
            span(run, at, at + 5, "get_order", tool_kind, arguments, result, error=error)

    return build


def adk(trace):
    run = trace.agent(None, 0, 99)
    contents = [{"role": "user", "parts": [{"text": ASKED}]}]
    for at, _, arguments, result, error in [*TOOLS, (70, *[None] * 4)]:
        asked = {"function_call": {"name": "get_order", "args": arguments}}
        said = {
            "role": "model",
            "parts": [{"text": "Hm.", "thought": True}, asked if arguments else {"text": ANSWER}],
        }
        bodies = {"llm_request": {"contents": contents}, "llm_response": {"content": said}}
        trace.span(
            run,
            at - 10,
            at - 5,
            {f"gcp.vertex.agent.{key}": body for key, body in bodies.items()},
            name="call_llm",
        )
        if arguments:
            trace.tool(run, at, at + 1, "get_order", error=error and "TOOL_ERROR", scope="gcp.vertex.agent")
            trace.tool(
                run, at + 2, at + 3, "(merged)", name="execute_tool (merged)", scope="gcp.vertex.agent"
            )
            told = {"name": "get_order", "response": {"error": error} if error else {"result": result}}
            contents = [*contents, said, {"role": "user", "parts": [{"function_response": told}]}]


def dspy(trace):
    def span(parent, start, end, kind, name, given=None, returned=None, **fields):
        attributes = {"input.value": given, "output.value": returned and json.dumps(returned)}
        scope = "openinference.instrumentation.dspy"
        return trace.inferred(parent, start, end, kind, attributes, scope, name=name, **fields)

    run = span(
        None,
        0,
        99,
        "CHAIN",
        "ReAct.forward",
        {"input_args": {"q": ASKED}},
        {"trajectory": {}, "answer": ANSWER},
    )
    for at, _, arguments, result, error in TOOLS:
        span(run, at - 10, at - 5, "LLM", "LM.__call__")
        span(run, at, at + 5, "TOOL", "get_order.__call__", {"kwargs": arguments}, result, error=error)
    span(run, 70, 71, "TOOL", "finish.__call__", {"kwargs": {}}, "Completed.")
    span(run, 80, 90, "LLM", "LM.__call__")


def llamaindex(trace):
    run = trace.inferred(None, 0, 99, "CHAIN")
    for at, sent, said in MODELS:
        trace.model(run, at, at + 5, [said], sent)
    for at, _, arguments, result, error in TOOLS:
        output = {"raw_output": result or error, "is_error": bool(error)}
        attributes = {"tool.name": "get_order", "input.value": {"kwargs": arguments}, "output.value": output}
        trace.inferred(run, at, at + 5, "TOOL", attributes, "openinference.instrumentation.llama_index")


def autogen_with_a_traced_client(trace):
    run = trace.agent(None, 0, 99)
    for at, sent, said in MODELS:
        trace.model(run, at, at + 5, [said], sent, scope="client")
    for at, call_id, *_ in TOOLS:
        trace.tool(run, at, at + 5, "get_order", call_id, scope="autogen-core")


def parentless_client(trace):
    for number, (at, sent, said) in enumerate(MODELS, 1):
        trace.model(None, at, at + 5, [said], sent).trace_id = number.to_bytes(16)


LANGFUSE = [f"langfuse.observation.{name}" for name in ("type", "input", "output")]
MLFLOW = ["mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs"]
DIALECTS = {
    "langfuse": decorated(LANGFUSE, "agent", "generation", "tool"),
    "langfuse, plain": decorated(LANGFUSE, "span", "generation", "span"),
    "mlflow": decorated(MLFLOW, "AGENT", "CHAT_MODEL", "TOOL", json.dumps),
    "mlflow, plain": decorated(MLFLOW, "UNKNOWN", "CHAT_MODEL", "UNKNOWN", json.dumps),
    "langsmith": decorated(
        ["langsmith.span.kind", "gen_ai.prompt", "gen_ai.completion"], "chain", "llm", "tool"
    ),
} | {
    each.__name__: each
    for each in (vercel, adk, dspy, llamaindex, autogen_with_a_traced_client, parentless_client)
}


def saved(path, request):
    path.write_bytes(request.SerializeToString())
    return path


def read(*requests):
    """The one turn's events, and the kinds of gap."""
    gaps = set()
    records = [record for request in requests for _, record in span_records(request.SerializeToString())]
    turns = turns_from_spans(records, gaps)
    return turns[0] if turns else None, {gap.kind for gap in gaps}


def endings(trace):
    events, _ = read(trace.request)
    kinds = ("tool_call_completed", "tool_call_failed")
    return [(event["tool"], event.get("error")) for event in events if event["operation"] in kinds]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_gives_the_same_turn(dialect, tmp_path):
    DIALECTS[dialect](trace := Trace())
    assert_is_the_run(saved(tmp_path / "spans.pb", trace.request))


def logged(parent):
    """Model spans with no content, and the older conventions' log record for each message."""
    trace, records = Trace(), []
    run = trace.span(None, 0, 99, kind="SPAN_KIND_SERVER") if parent else None
    for at, sent, said in MODELS[0 if parent else 2 :]:
        span = trace.model(run, at, at + 5, None)
        records += [(span, at, f"gen_ai.{message['role']}.message", message, {}) for message in sent]
        records.append((span, at + 4, "gen_ai.choice", {"index": 0, "message": said}, {}))
    return trace, records


@pytest.mark.parametrize("parent", [True, False])
def test_content_in_logs_is_joined_however_the_requests_are_cut(parent, tmp_path):
    trace, records = logged(parent)
    saved(tmp_path / "a-spans.pb", trace.request)
    saved(tmp_path / "b-logs.pb", log_request(trace, *records[:-1]))
    (tmp_path / "c-logs.json").write_text(json_format.MessageToJson(log_request(trace, records[-1])))
    assert_is_the_run(tmp_path)


def test_logs_are_read_before_spans_whose_trace_would_end_without_them(tmp_path):
    trace, records = logged(parent=True)
    (filler := tmp_path / "filler.jsonl").write_text(
        '{"trace_id": "x", "operation": "x", "kind": "system:"}\n' * 900
    )
    files = (
        saved(tmp_path / "s.pb", trace.request),
        filler,
        saved(tmp_path / "l.pb", log_request(trace, *records)),
    )
    [reflection], _ = reflect(*files, "--span-grace", "0.01")
    assert reflection["failures"] == 1


def test_a_request_that_only_logs_hold_is_no_part_of_the_id():
    trace = Trace()
    span = trace.model(trace.agent(None, 0, 9), 1, 2, None)
    details = {
        "gen_ai.input.messages": says(ASKED, "user"),
        "gen_ai.system_instructions": [{"type": "text", "content": RULES}],
    }
    logs = log_request(trace, (span, 2, "gen_ai.client.inference.operation.details", None, details))
    bare, whole = (Turn.from_documents(read(*each)[0]) for each in ([trace.request], [trace.request, logs]))
    assert (whole.events[0].text, whole.instructions) == (ASKED, RULES)
    assert whole.reflection_id == bare.reflection_id


def test_setup_tokens_and_lessons_reach_the_turn_and_move_no_step():
    trace = Trace()
    around = trace.span(None, 0, 99, {"afterwit.lessons.shown": ["l1"], "afterwit.lessons.withheld": ["l2"]})
    run = trace.span(around, 1, 98, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.version": "1.4"})
    usage = {"gen_ai.usage.input_tokens": 90, "gen_ai.usage.output_tokens": 9, "gen_ai.request.model": "m"}
    content = {
        "gen_ai.input.messages": CHAT[:2],
        "gen_ai.output.messages": [CHAT[2]],
        "gen_ai.tool.definitions": [TOOL],
    }
    trace.span(run, 2, 3, {"gen_ai.operation.name": "chat", **usage, **content})
    trace.tool(run, 4, 5, "get_order", "a", error=ERROR)
    (request, recall, spent, _, failure, _), _ = read(trace.request)
    assert (request["instructions"], request["tools"], request["agent_version"]) == (RULES, [TOOL], "1.4")
    assert (recall["shown"], recall["withheld"]) == (["l1"], ["l2"])
    assert (spent["model"], spent["input_tokens"], spent["output_tokens"]) == ("m", 90, 9)
    assert (failure["operation"], failure["step"]) == ("tool_call_failed", 3)


@pytest.mark.parametrize(
    ("evaluation", "expected"),
    [
        ({"score.value": 0.2}, {"raw_score": 0.2}),
        ({"score.value": 0.2, "name": "Correctness"}, {"score": 0.2, "by": "Correctness"}),
        ({"score.value": 4, "name": "correctness"}, {"raw_score": 4, "by": "correctness"}),
        ({"score.value": -1, "name": "thumbs"}, {"score": 0, "by": "thumbs"}),
        ({"score.label": "negative", "name": "pii"}, None),
        ({"score.label": "negative", "name": "feedback"}, {"passed": False, "by": "feedback"}),
        ({"score.value": 4, "score.label": "Pass"}, {"passed": True}),
        (
            {"score.label": "not_relevant", "explanation": "Off topic."},
            {"passed": False, "comment": "Off topic."},
        ),
        ({"score.value": 4}, {"raw_score": 4}),
        ({"score.label": "formal"}, None),
        ({"score.value": 0, "name": "toxicity"}, {"raw_score": 0, "by": "toxicity"}),
    ],
)
def test_an_evaluation_on_a_span_or_in_a_log_is_feedback(evaluation, expected):
    attributes = {
        f"gen_ai.evaluation.{key}": value for key, value in ({"name": "judge"} | evaluation).items()
    }
    trace = Trace()
    span = trace.agent(None, 0, 9, events=[("gen_ai.evaluation.result", attributes)])
    logs = log_request(trace, (span, 9, "gen_ai.evaluation.result", None, attributes))
    _, *on_span = span_records(trace.protobuf())
    assert on_span == span_records(logs.SerializeToString())
    shared = {
        "trace_id": trace.trace_id.hex(),
        "operation": "feedback_received",
        "by": "judge",
        "timestamp": pytest.approx(1_800_000_000.009, abs=1e-4),
    }
    assert [json.loads(record) for _, record in on_span] == ([shared | expected] if expected else [])


def test_mcp_client_and_server_are_the_frameworks_call_with_the_best_text():
    trace, mcp = Trace(), {"mcp.method.name": "tools/call", "error.type": "tool_error"}
    run = trace.agent(None, 0, 99)
    trace.model(run, 1, 2, asks(("a", "docs_search", {})))
    client = trace.span(
        trace.tool(run, 3, 9, "docs_search", "a"), 4, 8, mcp, name="tools/call search", scope="mcp"
    )
    trace.span(client, 5, 7, mcp, name="tools/call search", scope="mcp", kind="SPAN_KIND_SERVER")
    trace.model(
        run, 10, 11, says("Sorry."), [{"role": "tool", "tool_call_id": "a", "content": "index is rebuilding"}]
    )
    assert endings(trace) == [("docs_search", "index is rebuilding")]
    # A root would let the trace end while its agent is still at work.
    assert sum(json.loads(record).get("root", False) for _, record in span_records(trace.protobuf())) == 1


@pytest.mark.parametrize(("error", "expected"), [(None, []), ("timed out", [("retrieval kb", "timed out")])])
def test_a_retrieval_is_a_call_once_it_fails(error, expected):
    trace = Trace()
    trace.span(
        trace.agent(None, 0, 9),
        1,
        2,
        {"gen_ai.operation.name": "retrieval"},
        name="retrieval kb",
        error=error,
    )
    assert endings(trace) == expected


def test_a_server_side_tool_is_a_call_and_reasoning_is_no_reply():
    parts = [
        {"type": "reasoning", "content": "I should search."},
        {"type": "server_tool_call", "name": "web_search", "server_tool_call": {"query": "q"}},
        {"type": "server_tool_call_response", "server_tool_call_response": {"error": "max_uses_exceeded"}},
        {"type": "text", "content": "No luck."},
    ]
    trace = Trace()
    trace.model(trace.agent(None, 0, 9), 1, 2, [{"role": "assistant", "parts": parts}])
    [(tool, error)] = endings(trace)
    assert (tool, "max_uses_exceeded" in error, read(trace.request)[0][-1]["text"]) == (
        "web_search",
        True,
        "No luck.",
    )


@pytest.mark.parametrize(
    ("reason", "cause"), [("length", "cut off"), ("content_filter", "filter"), ("stop", None)]
)
def test_a_reply_that_was_cut_off_or_filtered_is_an_error(reason, cause):
    trace = Trace()
    attributes = {"gen_ai.response.finish_reasons": [reason], "gen_ai.output.messages": says("The three")}
    trace.span(trace.agent(None, 0, 9), 1, 2, {"gen_ai.operation.name": "chat", **attributes})
    error = read(trace.request)[0][-1].get("fatal_error")
    assert cause in error if cause else error is None


def test_what_cannot_be_read_is_a_gap():
    unknown, lone, unasked = Trace(), Trace(), Trace()
    unknown.span(None, 0, 1, {"acme.tool.name": "search"})
    lone.model(None, 0, 1, says("Hello"))
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]}
    unasked.span(unasked.span(None, 0, 9), 1, 2, attributes)
    web = Trace()
    web.span(None, 0, 1, {"http.request.method": "GET", "user_agent.original": "curl"})
    trace, records = logged(parent=True)
    requests = [each.request for each in (unknown, lone, unasked, web, retried())] + [
        log_request(trace, *records)
    ]
    assert [read(request)[1] for request in requests] == [
        *({"unknown_dialect"}, {"no_turn"}, {"unknown_calls"}),
        *(set(), set(), {"logs_without_spans"}),
    ]


def test_hidden_results_are_warned_of_and_stand_on_the_record(tmp_path):
    trace = Trace()
    trace.tool(trace.agent(None, 0, 9), 1, 2, "search", scope="quiet-sdk")
    [reflection], done = reflect(path := saved(tmp_path / "spans.pb", trace.request))
    assert [(signal["name"], signal["count"]) for signal in reflection["signals"]] == [("hidden_results", 1)]
    assert (done.returncode, "quiet-sdk left out the results" in done.stderr) == (0, True)
    shown = call("reflect", path).stdout
    assert (shown[0], "1 result hidden" in shown) == ("?", True)


def test_one_bad_attribute_costs_only_itself():
    trace = retried()
    trace.span(None, 0, 1, {"note": "QQQQ"})
    document = json.loads(trace.json())
    document["resourceSpans"][0]["scopeSpans"][-1]["spans"][0] |= {
        "attributes": [{"key": 1, "value": []}, 7],
        "kind": {},
    }
    for payload in (trace.protobuf().replace(b"QQQQ", b"\xff\xfe\xfd\xfc"), json.dumps(document).encode()):
        assert span_records(payload)[:6] == span_records(retried().protobuf())


def test_an_error_status_counts_when_it_is_written_with_a_point():
    document = json.loads(retried().json())
    for scope in document["resourceSpans"][0]["scopeSpans"]:
        if status := scope["spans"][0].get("status"):
            status["code"] = 2.0
    assert span_records(json.dumps(document).encode()) == span_records(retried().protobuf())


def test_a_string_that_is_not_utf8_leaves_the_resource_shared():
    trace = retried()
    trace.span(None, 0, 1, name="QQQQ")
    first, *_, last = read_protobuf(trace.protobuf().replace(b"QQQQ", b"caf\xe9"))
    assert (last.name, last.resource) == ("caf\ufffd", {"service.name": "shop"})
    assert first.resource is last.resource


def test_a_long_history_and_huge_setup_stay_under_the_limit():
    trace = Trace()
    history = [{"role": "system", "content": "rule " * 10**5}, CHAT[1]]
    history += [CHAT[2], CHAT[3] | {"content": "word " * 1000}] * 300
    tools = [TOOL | {"description": "word " * 1000}] * 600
    content = {"gen_ai.input.messages": history, "gen_ai.tool.definitions": tools}
    trace.span(None, 0, 1, {"gen_ai.operation.name": "chat", **content})
    [(_, record)] = span_records(trace.protobuf())
    assert len(record) < MAX_SPAN_BYTES


KEYS = [
    "role",
    "parts",
    "content",
    "type",
    "messages",
    "choices",
    "message",
    "output",
    "tools",
    "usage",
    "kwargs",
]
ODD = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["tool", "tool-result", "ai", "\ud83d", "[]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=150)
@given(st.sampled_from(sorted(DIALECTS)), ODD, st.data())
def test_an_attribute_of_any_shape_raises_in_no_dialect(dialect, value, data):
    DIALECTS[dialect](trace := Trace())
    spans = [scope.spans[0] for scope in trace.request.resource_spans[0].scope_spans]
    data.draw(
        st.sampled_from([pair for span in spans for pair in span.attributes])
    ).value.string_value = json.dumps(value)
    records = [record for _, record in span_records(trace.protobuf())]
    assert len(records) == len(spans)
    assert all(Turn.from_documents(events).reflection_id for events in turns_from_spans(records))


@pytest.mark.parametrize(("last_tool", "ok"), [("search", False), ("send_answer", None)])
def test_a_run_that_stops_amid_its_work_has_hit_a_limit(last_tool, ok):
    trace = Trace()
    run = trace.agent(None, 0, 99)
    for at, tool in ((10, "search"), (20, last_tool)):
        trace.model(run, at, at + 1, asks((f"c{at}", tool, {"page": at})))
        trace.tool(run, at + 2, at + 3, tool, f"c{at}", {"page": at}, "done")
    assert read(trace.request)[0][-1].get("ok") is ok


@pytest.mark.parametrize("has_parent", [True, False])
def test_a_plain_client_that_is_offered_tools_and_needs_none_gives_a_turn(has_parent):
    trace = Trace()
    content = {"gen_ai.output.messages": says(ANSWER), "gen_ai.tool.definitions": [TOOL]}
    trace.span(
        trace.span(None, 0, 9) if has_parent else None, 1, 2, {"gen_ai.operation.name": "chat", **content}
    )
    events, gaps = read(trace.request)
    assert (events[-1]["text"], gaps) == (ANSWER, set())


def test_dspy_lists_a_call_that_had_no_span_and_a_forced_answer():
    trace, scope = Trace(), "openinference.instrumentation.dspy"
    calls = {"tool_calls": [{"id": "a", "name": "find", "args": {}}]}
    results = {"tool_call_results": [{"call_id": "a", "value": "Unknown tool: find", "is_error": True}]}
    history = {"messages": [{"tool_calls": calls | {"tool_call_results": results}}]}
    output = {"answer": "No.", "history": history, "termination_reason": "forced_submit"}
    run = trace.inferred(None, 0, 9, "CHAIN", {"output.value": output}, scope)
    trace.inferred(run, 1, 2, "CHAIN", {"output.value": {"tool_calls": calls}}, scope)
    assert (endings(trace), read(trace.request)[0][-1]["ok"]) == ([("find", "Unknown tool: find")], False)
