import json
import sys
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from afterwit.contracts.feedback import Feedback
from afterwit.critique.judgment import reflection_of
from afterwit.critique.late_feedback import with_feedback
from afterwit.errors import Stop
from afterwit.mining import Miner, has_failed
from afterwit.policies import checking, expressions
from afterwit.policies.loading import load_policies
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn
from tests.support.policies import TEXT, policy, refund
from tests.support.turns import call, numbered, reply, request

HISTORY = [
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "tool_calls": [{"id": "a", "name": "get_order", "arguments": '{"id": 7}'}]},
    {"role": "tool", "tool_call_id": "a", "content": '{"total": 50}'},
    {"role": "assistant", "tool_calls": [{"id": "b", "name": "get_order", "arguments": '{"id": 8}'}]},
    {"role": "tool", "tool_call_id": "b", "content": "Error: no such order"},
    {"role": "assistant", "content": "Shall I?"},
]


@pytest.fixture
def reflect(policy_file):
    def run(events, *policies):
        miner = Miner(MiningSettings(), Redactor())
        miner.check_policies = partial(
            checking.check_turn, load_policies(policy_file(*policies or [policy()]))
        )
        return reflection_of(miner.mine(Turn.from_documents(events)))

    return run


@pytest.fixture
def outcome(reflect):
    def run(events, require, tools=("t",), **shared):
        reflection = reflect(numbered("x", *events, **shared), policy(require, tools))
        if reflection.policies_unchecked:
            assert not reflection.policies_checked
            return reflection.policies_unchecked[0].reason
        assert reflection.policies_checked == ["refund"]
        return not any(each.policy for each in reflection.findings)

    return run


def said(text, by="agent"):
    return {"operation": f"{by}_message", "text": text}


def test_a_violation_is_a_finding_and_fails_its_turn(reflect):
    broken, kept = reflect(refund("a", 51)), reflect(refund("a", 50))
    (finding,) = broken.findings
    assert (finding.kind, finding.policy, finding.title) == ("violation", "refund", TEXT)
    assert (finding.agent, finding.tool, finding.step) == ("shop", "issue_refund", 4)
    assert (broken.signature, broken.proposed_change.what) == (finding.signature, TEXT)
    assert broken.excerpt.calls[-1].arguments == {"id": 7, "amount": 51}
    assert (has_failed(broken), has_failed(kept), kept.reason) == (True, False, "clean")


@pytest.mark.parametrize("passed", [True, False])
def test_feedback_neither_hides_a_violation_nor_adds_an_unexplained_failure(reflect, passed):
    *events, last = refund("a", 51)
    within = reflect(
        [*events, last | {"operation": "feedback_received", "passed": passed}, last | {"step": 9}]
    )
    later = with_feedback(reflect(refund("a", 51)), Feedback(passed=passed))
    assert [each.kind for each in within.findings] == ["violation"]
    assert (within.findings, within.priority, within.signature) == (
        later.findings,
        later.priority,
        later.signature,
    )


def test_calls_holds_the_earlier_ones_that_worked_with_the_history_first(outcome):
    events = [
        request() | {"history": HISTORY},
        *call("a", result="305.5"),
        *call("b", "boom"),
        *call("c", result="Error: no"),
        *call("transfer_to_billing_agent"),
        *call("t"),
        *call("later"),
        reply(),
    ]
    tools = 'calls.map(c, c.tool) == ["get_order", "a", "transfer_to_billing_agent"]'
    assert outcome(
        events, f"{tools} && calls[0].result.total == 50 && calls[0].args.id == 7 && calls[1].result == 305.5"
    )
    assert outcome(events, "size(calls) == 5", tools=None)
    assert outcome(events, "false", tools=["transfer_*"]) is False


def test_parallel_calls_count_in_the_order_of_their_requests(outcome):
    (first, first_end), (second, second_end) = call("t", n=0), call("t", n=1)
    one, two = {"call_id": "1"}, {"call_id": "2"}
    events = [request(), first | one, second | two, second_end | two, first_end | one, reply()]
    assert outcome(events, "size(calls) == args.n") is True


@pytest.mark.parametrize(
    "attempt", [call("t", "boom", n=1), call("t", result="Error: no", n=1), call("t", n=1)[:1]]
)
def test_a_call_that_failed_or_never_ended_is_checked_with_no_result(outcome, attempt):
    assert outcome([request(), *attempt, reply()], "result == null") is True
    assert outcome([request(), *attempt, reply()], "args.n == 2") is False


def test_each_side_s_latest_message(outcome):
    first = [
        request("Yes") | {"history": HISTORY},
        *call("t"),
        said("Done?"),
        said("No", "user"),
        reply("Bye"),
    ]
    assert outcome(first, 'user == "Yes" && said == "Shall I?"') is True
    assert outcome(first, 'user == "No" && said == "Done?" && reply == "Bye"', tools=None) is True
    assert outcome([*call("t"), reply()], 'user == "" && said == ""') is True
    thanked = [request("Hi"), said("Bye"), said("Thanks", "user"), reply("Bye")]
    assert outcome(thanked, 'user == "Hi" && said == ""', tools=None) is True


@pytest.mark.parametrize("tools", [["t"], ["never_called"]])
@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ([request() | {"session_id": "s"}], "no_history"),
        ([request() | {"history": [{"cut": True}, *HISTORY]}], "cut"),
        ([request(), {"operation": "events_cut", "events": 3}], "cut"),
        ([request() | {"session_id": "s", "history": []}], True),
    ],
)
def test_only_a_policy_that_looks_back_needs_the_whole_past(outcome, start, reason, tools):
    events = [*start, *call("t", calls=1, said=[1]), reply()]
    assert outcome(events, "size(calls) >= 0", tools) == reason
    assert outcome(events, 'said != "x"', tools) == reason
    assert (
        outcome(events, 'args.calls == 1 && args.said.all(calls, calls > 0) && user != "said"', tools) is True
    )


def test_an_earlier_result_that_is_hidden_decides_nothing(outcome):
    started, ended = call("sign_in", result=None)
    events = [request(), started, ended | {"status": "hidden"}, *call("t"), reply()]
    assert outcome(events, 'calls.exists(c, c.result == "ok")') == "error"
    assert outcome(events, 'calls.all(c, c.result != "denied")') == "error"
    assert outcome(events, 'calls.exists(c, c.tool == "sign_in")') is True
    assert outcome(events, 'calls.exists(c, c.tool == "pay" && c.result == "ok")') is False


@pytest.mark.parametrize("written", [dict, json.dumps])
def test_a_huge_integer_fails_only_the_policy_that_does_sums_with_it(outcome, written):
    balance = call("balance", result=written({"wei": 10**30, "coins": 2}))
    events = [request(), *balance, *call("t", wei=10**30 + 1), reply()]
    assert outcome(events, "calls[0].result.coins == 2 && calls[0].result.wei != args.wei") is True
    assert outcome(events, "double(args.wei) < 1e20") is False
    assert outcome(events, "args.wei < 5") == "error"


def test_what_the_trace_lacks_is_not_examined(outcome):
    started, ended = call("t", result=None)
    assert outcome([request(), started, ended | {"status": "hidden"}, reply()], "result == null") == "hidden"
    assert outcome([request()], 'reply != ""', tools=None) == "no_reply"
    assert outcome([request() | {"unread": "a block"}, reply()], "true") == "unread"


@pytest.mark.parametrize(
    "require", ["args.absent > 1", "args.n <= 600", "args.n", "args.m.all(a, args.m.all(b, true))"]
)
def test_an_error_is_no_violation_and_no_pass(outcome, require):
    assert outcome([request(), *call("t", n="500", m=[0] * 200), reply()], require) == "error"


def test_values_are_checked_before_redaction_and_reported_after(reflect):
    events = numbered("x", request(), *call("t", to="jo@example.com"), reply())
    reflection = reflect(
        events,
        policy('!args.to.endsWith("@example.com")', ["t"]),
        policy('{"a": true}[args.to]', ["t"], "other"),
    )
    assert [each.policy for each in reflection.findings] == ["refund"]
    assert "Key not found" in reflection.policies_unchecked[0].error
    assert "jo@example.com" not in reflection.model_dump_json()


@pytest.mark.parametrize("text", ["a\0DROP", "a\ud800DROP", "a\\u0000DROP"])
def test_no_character_hides_the_rest_of_a_string(outcome, text):
    events = [request(text), *call("t", result=json.dumps({"q": text}), q=text), reply()]
    seen = f'[user, args.q, result.q, calls[0].args.q].all(s, s.endsWith("DROP") && size(s) == {len(text)})'
    assert outcome([*events[:1], *call("a", q=text), *events[1:]], seen) is True


def test_a_policy_binds_its_agent_or_a_role(reflect):
    events = refund("a", 51)
    assert reflect(events, policy(agent="sho?")).findings
    assert not reflect(events, policy(agent="other")).policy_versions
    events[3]["agent"] = "cashier"
    assert [each.agent for each in reflect(events, policy(agent="cashier")).findings] == ["cashier"]


def test_a_costly_policy_runs_out_of_time_alone(reflect, monkeypatch):
    # Each look at this clock takes 5 ms, so a pause of the machine decides nothing.
    monkeypatch.setattr(checking, "time", SimpleNamespace(thread_time=count(1, 0.005).__next__))
    events = numbered("x", request(), *(each for n in range(2000) for each in call("t", n=n)), reply())
    reflection = reflect(
        events, policy("calls.all(c, c.tool.matches(c.tool))", ["t"]), policy("true", None, "cheap")
    )
    assert reflection.policies_checked == ["cheap"]
    assert "took over" in reflection.policies_unchecked[0].error


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (policy("args.a <", name="b"), ":7: policy b: require: line 1, column 9: Syntax error"),
        (
            policy("true &&\n amount > 1", name="b"),
            ":7: policy b: require: line 2, column 2: undeclared reference",
        ),
        (policy("size(calls)", name="b"), "policy b: require: it gives a value of type int"),
        (policy('reply == ""', name="b"), "policy b: require: `reply` is only for"),
        (policy('true || user.matches("(a")', name="b"), 'policy b: require: "(a" is no regular'),
        (policy("matches(string(args.a), r'a(?=\\d)')", name="b"), "r'a(?=\\d)' is no regular"),
        (policy("args.a", None, "b"), "policy b: require: `args` is only for"),
        (policy(), ":7: policy refund: an earlier policy has this id"),
        (policy(name="b", tool=["x"]), ":7: policy b: tool: there is no such field"),
        (policy(name="b", text=None), ":7: policy b: text: it is missing"),
        (policy(name="b", tools="x"), ":7: policy b: tools: Input should be a valid list"),
        (policy(name="b") + "agent = shop\n", ":7: policy b: not TOML: Invalid value (at line 12"),
    ],
)
def test_a_broken_file_names_the_policy_and_the_place(policy_file, second, message):
    with pytest.raises(Stop) as raised:
        load_policies(policy_file(policy(), second))
    assert message in str(raised.value)


def test_the_format_s_version_may_be_left_out(policy_file):
    assert len(load_policies(policy_file("\ufeffversion = 1", policy().replace("\n", "\r\n")))) == 1
    assert load_policies(policy_file("policy = []")) == []
    for text, message in ("version = 2\nnew = 1", "only version 1"), ("", "holds no"):
        with pytest.raises(Stop, match=message):
            load_policies(policy_file(text))


def test_without_the_extra_it_says_what_to_install(policy_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    expressions._library.cache_clear()
    with pytest.raises(Stop, match=r"pip install 'afterwit\[policies\]'"):
        load_policies(policy_file(policy()))


@pytest.mark.parametrize(
    "require",
    [
        'user.contains("(") && user.matches("\\\\(") // .matches("(")',
        'user.matches("(" + tool + ")") && user in ["(", \'.matches("(")\']',
        "matches('(', r'''it's\\(''')",
    ],
)
def test_only_a_whole_pattern_is_read_as_one(policy_file, require):
    assert len(load_policies(policy_file(policy(require)))) == 1
