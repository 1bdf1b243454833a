import json

import pytest

from afterwit.agent import PolicyGuard, Tracer
from tests.support.policies import TEXT, policy

MESSAGES = [
    {"role": "user", "content": "Refund order 7."},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "a", "name": "get_order", "input": {"id": 7}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": '{"total": 50}'}]},
]


def test_it_refuses_with_the_policy_s_text(policy_file):
    guard = PolicyGuard(
        policy_file(policy(agent="shop*"), policy("false", name="b", agent="other")), agent="shop"
    )
    assert guard.check("issue_refund", '{"id": 7, "amount": 50}', messages=MESSAGES)
    assert guard.check("get_order", {"id": 7})
    for messages, amount in (MESSAGES, 51), ([], 1):
        refusal = guard.check("issue_refund", {"id": 7, "amount": amount}, messages=messages)
        assert (refusal.approved, refusal.feedback) == (False, TEXT)


@pytest.mark.parametrize(
    ("arguments", "messages", "cause"),
    [
        ({"id": 7}, MESSAGES, '"amount"'),
        ({}, None, "give `messages`"),
        ({}, [{"cut": True}], "cannot be read whole"),
    ],
)
def test_it_refuses_what_it_cannot_evaluate(policy_file, arguments, messages, cause):
    refusal = PolicyGuard(policy_file(policy())).check("issue_refund", arguments, messages=messages)
    assert not refusal
    assert refusal.feedback.startswith(TEXT)
    assert cause in refusal.feedback


def test_it_sees_a_long_argument_whole(policy_file):
    guard = PolicyGuard(policy_file(policy('!args.sql.contains("DROP")', ["*"])))
    assert not guard.check("run", {"sql": "x " * 100_000 + "DROP" + " x" * 100_000})


def test_inside_a_turn_it_needs_no_messages_and_traces_its_refusal(policy_file, tmp_path):
    guard = PolicyGuard(policy_file(policy(agent="shop")))
    with Tracer("shop", file=tmp_path / "t") as tracer:
        with tracer.turn("Yes", session_id="s", history=MESSAGES):
            with tracer.call("get_order", {"id": 8}) as call:
                call.result = {"total": 9}
            asked = (7, 50), (8, 9), (8, 10)
            answers = [
                bool(guard.check("issue_refund", {"id": order, "amount": amount})) for order, amount in asked
            ]
        assert answers == [True, True, False]
    events = map(json.loads, (tmp_path / "t").read_text().splitlines())
    (blocked,) = (each for each in events if each["operation"] == "gate_blocked")
    assert (blocked["tool"], blocked["arguments"], blocked["reason"]) == (
        "issue_refund",
        {"id": 8, "amount": 10},
        TEXT,
    )


def test_it_says_at_load_what_it_cannot_guard(policy_file, caplog):
    guard = PolicyGuard(
        policy_file(policy("result.ok", name="after"), policy(), policy("true", None, "ending"))
    )
    assert guard.unguarded == ["after", "ending"]
    assert "cannot guard: after, ending" in caplog.text
    assert guard.check("issue_refund", {"id": 7, "amount": 5}, MESSAGES)
    with pytest.raises(ValueError, match="policy refund"):
        PolicyGuard(policy_file(policy("1 +")))
