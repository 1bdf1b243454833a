import json
import random

import pytest

from afterwit.ingest.otlp import span_records, turns_from_spans
from tests.support.captures import mine_records
from tests.support.spans import Trace, asks, retried, says

SMOLAGENTS = "openinference.instrumentation.smolagents"
LANGCHAIN = "openinference.instrumentation.langchain"


def records_of(trace):
    return [record for _, record in span_records(trace.protobuf())]


def summary(trace):
    """Each turn as (calls, failures with their recovery, outcome)."""
    return [
        (
            turn["tool_calls"],
            [f"{failure['tool']}: {failure['recovery']}" for failure in turn["failure_path"]],
            turn["outcome"],
        )
        for turn in mine_records(span_records(trace.protobuf()))
    ]


def raises(name):
    return {"error": "stopped", "events": [("exception", {"exception.type": name})]}


def test_a_run_becomes_numbered_events():
    [events] = turns_from_spans(records_of(retried()))
    assert [(event["step"], event["operation"]) for event in events] == [
        (1, "request_received"),
        (2, "tool_call_started"),
        (3, "tool_call_failed"),
        (4, "tool_call_started"),
        (5, "tool_call_completed"),
        (6, "reply_ready"),
    ]
    assert {(event["turn_id"], event["agent"]) for event in events} == {("0" * 15 + "1", "support")}
    assert (events[0]["text"], events[-1]["text"]) == ("Refunds?", "Within 30 days.")
    assert (events[1]["arguments"], events[4]["result"], events[4]["latency_ms"]) == (
        {"q": "refunds"},
        "30 days",
        9,
    )


def test_order_repeats_and_malformed_records_change_nothing():
    records = records_of(retried())
    junk = [b"", b"\xff", b"[]", b"[" * 5_000, b'{"operation":"otel_span","trace_id":"t","span_id":{}}']
    for seed in range(10):
        mixed = records * 2 + junk
        random.Random(seed).shuffle(mixed)
        assert turns_from_spans(mixed) == turns_from_spans(records)


def test_a_turn_keeps_its_id_when_its_run_span_is_missing():
    records = records_of(retried())
    [whole], [headless] = turns_from_spans(records), turns_from_spans(records[1:])
    assert headless[0]["turn_id"] == whole[0]["turn_id"]
    assert "reply_ready" not in [event["operation"] for event in headless]


def test_a_cut_is_passed_on():
    cut = {"operation": "events_cut", "trace_id": "t", "events": 9, "calls": 0, "failures": 0}
    [events] = turns_from_spans([*records_of(retried()), json.dumps(cut).encode()])
    assert [event["events"] for event in events[1:-1] if event["operation"] == "events_cut"] == [9]


def test_deep_trees_and_cycles_of_parents_are_read():
    trace = Trace()
    parent = run = trace.agent(None, 0, 100, output=says("Done"))
    for _ in range(3_000):
        parent = trace.inferred(parent, 1, 90, "CHAIN")
    trace.tool(parent, 2, 3, "search", error="timed out")
    run.parent_span_id = parent.span_id
    assert summary(trace) == [(1, ["search: gave up"], "replied")]


@pytest.mark.parametrize("response", [asks(("a", "search", {}), ("b", "get", {})), "[REDACTED]"])
def test_calls_of_one_response_are_parallel_though_they_ran_in_turn(response):
    trace = Trace()
    run = trace.agent(None, 0, 100)
    trace.model(run, 1, 10, response)
    trace.tool(run, 11, 20, "search", error="timed out")
    trace.tool(run, 21, 30, "get", result="found")
    trace.model(run, 31, 40, says("Done"))
    assert summary(trace) == [(2, ["search: gave up"], "replied")]


def test_a_coarse_clock_does_not_make_a_retry_parallel():
    trace = Trace()
    run = trace.agent(None, 0, 9)
    for time in (0, 2):
        trace.model(run, time, time + 1, asks(("same", "search", {})))
        trace.tool(run, time + 1, time + 2, "search", "same", error="timed out")
    trace.model(run, 4, 5, says("Sorry"))
    assert summary(trace) == [(2, ["search: retry", "search: gave up"], "replied")]


def test_a_refused_call_is_found_in_what_the_model_was_told():
    trace = Trace()
    run = trace.agent(None, 0, 100)
    trace.model(run, 1, 10, asks(("a", "serch", {})))
    told = [{"role": "tool", "tool_call_id": "a", "content": "Unknown tool name: 'serch'"}]
    trace.model(run, 11, 20, asks(("b", "search", {})), told)
    trace.tool(run, 21, 30, "search", "b", result="found")
    trace.model(run, 31, 40, says("Done"))
    assert summary(trace) == [(2, ["serch: other"], "replied")]


def test_an_unknown_tool_that_ends_the_run_is_a_failure():
    trace = Trace()
    run = trace.inferred(None, 0, 100, "AGENT")
    step = trace.inferred(run, 1, 20, "CHAIN", error="Tool not found: {'tool_name': 'serch'}")
    trace.model(step, 2, 10, asks(("a", "serch", {})))
    assert summary(trace) == [(1, ["serch: gave up"], "error")]


@pytest.mark.parametrize(
    "span", [None, {"arguments": {}}, raises("langgraph.errors.GraphInterrupt"), raises("ApprovalRequired")]
)
def test_a_call_that_awaits_approval_pauses_the_turn(span):
    trace = Trace()
    run = trace.agent(None, 0, 100)
    trace.model(run, 1, 10, asks(("a", "cancel", {})))
    if span:
        trace.tool(run, 11, 20, "cancel", "a", **span)
    assert summary(trace) == [(1, [], "paused")]


@pytest.mark.parametrize(
    ("run_fields", "tool_fields", "outcome"),
    [
        ({}, {"result": "found"}, "replied"),
        ({}, {"error": "timed out"}, "error"),
        ({"error": "UsageLimitExceeded"}, {"result": "found"}, "error"),
        ({"output": says("", finish_reason="limit_turns")}, {"result": "found"}, "error"),
        ({"output": says("Sorry, need more steps to process this request.")}, {"result": "found"}, "error"),
    ],
)
def test_a_run_that_ends_at_a_call_is_judged_by_the_call_and_its_limits(run_fields, tool_fields, outcome):
    trace = Trace()
    run = trace.agent(trace.agent(None, 0, 100, "workflow"), 1, 99, **run_fields)
    trace.model(run, 2, 10, asks(("a", "search", {})))
    trace.tool(run, 11, 20, "search", "a", **tool_fields)
    assert [turn[2] for turn in summary(trace)] == [outcome]


def test_a_handoff_is_no_call_and_failures_belong_to_who_took_over():
    trace = Trace()
    graph = trace.agent(None, 0, 100, "graph")
    support = trace.agent(graph, 1, 30, **raises("ParentCommand"))
    trace.model(support, 2, 10, asks(("a", "transfer_to_billing", {"order": 7})))
    trace.tool(support, 11, 20, "transfer_to_billing", "a", result="ok")
    billing = trace.agent(graph, 31, 99, "billing", says("Sorry"))
    trace.tool(billing, 32, 40, "transfer_to_savings", arguments={"amount": 5}, error="declined")
    [turn] = mine_records(span_records(trace.protobuf()))
    assert (turn["agent"], turn["tool_calls"], turn["outcome"]) == ("support", 1, "replied")
    assert [failure["agent"] for failure in turn["failure_path"]] == ["billing"]


def test_a_sub_agent_that_crashes_fails_its_call_and_not_the_turn():
    trace = Trace()
    run = trace.agent(None, 0, 100)
    call = trace.tool(run, 1, 50, "researcher", error="model is down")
    helper = trace.agent(call, 2, 49, "researcher", error="model is down")
    trace.tool(helper, 3, 9, "search", result="found")
    trace.model(run, 51, 60, says("Sorry"))
    assert summary(trace) == [(2, ["researcher: gave up"], "replied")]


@pytest.mark.parametrize("nested", [True, False])
def test_two_instrumentations_count_once(nested):
    trace = Trace()
    server = trace.span(99, 0, 200, kind="SPAN_KIND_SERVER")
    run = trace.agent(server, 0, 100)
    twin = trace.inferred(run if nested else server, 1, 99, "CHAIN", scope=LANGCHAIN)
    for parent, scope in ((run, "app"), (twin, LANGCHAIN)):
        trace.model(parent, 2, 10, asks(("a", "search", {})), scope=scope)
        trace.tool(parent, 11, 20, "search", error="timed out", scope=scope)
        trace.model(parent, 21, 30, says("Sorry"), scope=scope)
    trace.model(server, 3, 9, asks(("a", "search", {})), scope="client library")
    assert summary(trace) == [(1, ["search: gave up"], "replied")]


def test_runs_that_share_a_trace_are_separate_turns_even_if_concurrent():
    trace = Trace()
    session = trace.span(None, 0, 200)
    first, second = (
        trace.agent(session, 1, 100, output=says("No")),
        trace.agent(session, 2, 90, output=says("Yes")),
    )
    trace.tool(first, 10, 20, "search", error="timed out")
    trace.tool(second, 30, 40, "search", result="found")
    assert summary(trace) == [(1, ["search: gave up"], "replied"), (1, [], "replied")]


def test_a_run_under_the_missing_span_of_a_crashed_one_is_its_own_turn():
    trace = Trace()
    step = trace.inferred(99, 0, 10, "CHAIN", error="AgentGenerationError: 500")
    trace.model(step, 1, 9, None, error="500")
    trace.agent(99, 20, 30, output=says("Hello"))
    assert summary(trace) == [(0, [], "incomplete"), (0, [], "replied")]


def test_a_span_whose_parent_was_lost_joins_the_run_around_it():
    trace = retried()
    trace.tool(99, 45, 46, "get", error="not found")
    assert summary(trace) == [(3, ["search: retry", "get: gave up"], "replied")]


def test_spans_without_an_agent_make_a_turn_only_if_tools_take_part():
    trace = Trace()
    trace.span(None, 0, 1, {"gen_ai.operation.name": "create_agent"})
    request = trace.span(None, 2, 100)
    trace.model(request, 30, 40, says("Done"))
    assert summary(trace) == []
    trace.tool(request, 10, 20, "search", error="timed out")
    assert summary(trace) == [(1, ["search: gave up"], "replied")]


def code_step(trace, run, start, code, error=None):
    step = trace.inferred(run, start, start + 9, "CHAIN", error=error, scope=SMOLAGENTS)
    response = {"llm.output_messages.0.message.content": f"<code>\n{code}\n</code>"}
    trace.inferred(step, start + 1, start + 2, "LLM", response, scope=SMOLAGENTS)
    return step


def code_run(trace, parent=None, start=0, end=100, name="support"):
    attributes = {"smolagents.tools_names": ["search", "get"], "output.value": "Done"}
    return trace.inferred(parent, start, end, "AGENT", attributes, name=f"{name}.run", scope=SMOLAGENTS)


@pytest.mark.parametrize(
    ("code", "error", "expected"),
    [
        ("serch()", "Forbidden function evaluation: 'serch' is not allowed", (1, ["serch: gave up"])),
        ("1 / 0", "ZeroDivisionError", (1, ["python_interpreter: gave up"])),
        ("print(search())\nprint(get())", None, (2, ["search: gave up"])),
    ],
)
def test_code_that_fails_is_read_for_what_it_asked(code, error, expected):
    trace = Trace()
    step = code_step(trace, code_run(trace), 1, code, f"AgentExecutionError: {error}")
    if error is None:
        trace.inferred(step, 4, 5, "TOOL", {"tool.name": "search"}, error="timed out", scope=SMOLAGENTS)
    assert summary(trace) == [(*expected, "replied")]


def test_a_managed_agent_is_a_call_and_a_forced_answer_is_a_limit():
    trace = Trace()
    run = code_run(trace)
    code_run(trace, code_step(trace, run, 1, "researcher('x')"), 4, 8, "researcher")
    assert summary(trace) == [(1, [], "replied")]
    trace.inferred(run, 50, 60, "LLM", scope=SMOLAGENTS)
    assert summary(trace) == [(1, [], "error")]


CALL = {"id": "a", "function": {"name": "search", "arguments": '{"q": 1}'}}
OPENINFERENCE_CALL = "llm.output_messages.0.message.tool_calls.0.tool_call"


@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        ({"gen_ai.completion": [{"role": "assistant", "tool_calls": [CALL]}]}, []),
        ({f"gen_ai.completion.0.tool_calls.0.{key}": value for key, value in CALL["function"].items()}, []),
        ({f"{OPENINFERENCE_CALL}.function.{key}": value for key, value in CALL["function"].items()}, []),
        ({"events": [{"event.name": "gen_ai.choice", "message": {"tool_calls": [CALL]}}]}, []),
        ({}, [("gen_ai.choice", {"message": [{"toolUse": {"name": "search", "input": {"q": 1}}}]})]),
        ({}, [("details", {"gen_ai.output.messages": asks(("a", "search", {"q": 1}))})]),
    ],
)
def test_each_spelling_of_a_response_gives_its_call(attributes, events):
    trace = Trace()
    trace.span(trace.agent(None, 0, 9), 1, 2, {"llm.request.type": "chat", **attributes}, events=events)
    [[_, started, _]] = turns_from_spans(records_of(trace))
    assert (started["tool"], started["arguments"]) == ("search", {"q": 1})


@pytest.mark.parametrize(("hidden", "loops"), [(False, [{"tool": "poll", "count": 3}]), (True, [])])
def test_loops_show_through_wrappers_and_never_in_placeholders(hidden, loops):
    trace = Trace()
    run = trace.agent(None, 0, 100, output=says("Still waiting"))
    for n in range(3):
        arguments = {"input_str": "", "inputs": {"job": 1}, "kwargs": {"tool_call_id": n}}
        result = {"output": {"kwargs": {"content": "pending", "tool_call_id": n}}, "kwargs": {}}
        values = ("__REDACTED__", "__REDACTED__") if hidden else (arguments, result)
        trace.tool(run, 10 * n + 1, 10 * n + 2, "poll", None, *values)
    assert mine_records(span_records(trace.protobuf()))[0]["loops"] == loops


def test_a_name_that_only_a_span_s_attribute_gives_is_masked_and_changes_no_id():
    def reflection(attributes):
        trace = Trace()
        run = trace.agent(trace.span(None, 0, 99, attributes), 1, 90, output=says("Sorry, Nora."))
        trace.tool(run, 2, 3, "book", error="no seat for Nora Quill")
        (mined,) = mine_records(span_records(trace.protobuf()))
        return mined

    named, unnamed = reflection({"user.full_name": "Nora Quill"}), reflection({})
    assert ("Nora" in json.dumps(named), "Nora" in json.dumps(unnamed)) == (False, True)
    assert named["reflection_id"] == unnamed["reflection_id"]
