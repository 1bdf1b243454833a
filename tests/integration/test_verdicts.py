"""Failures that hold no failed call, over HTTP against a scripted server."""

import pytest

from afterwit.mining.feedback import UNEXPLAINED
from tests.support.judging import TIMEOUT, turn, verdicts
from tests.support.judging_fixtures import bench_fixture, model_fixture  # noqa: F401
from tests.support.mining import call
from tests.support.scripted_model import Reply, critique

REFUND = call("refund", {"order": 7})
RETRIED = call("search", {"page": 0})
DOWN = [{"operation": "feedback_received", "passed": False}]
UP = [{"operation": "feedback_received", "passed": True}]


def broke_rule(**changes):
    return critique(**{"verdict": "failed", "failure_mode": "broke_rule", "tool": "refund"} | changes)


async def test_a_failed_verdict_recurs_by_its_mode_and_tool_whatever_its_wording(model, bench):
    others = [broke_rule(failure_mode="made_up"), broke_rule(tool="the refund policy")]
    model.script(
        broke_rule(), broke_rule(what="Read the policy.", tool="`Refund`", verdict="Failed"), *others
    )
    reflections = await bench(dense_turns=0, hourly_allowance=0).in_order(
        turn(then=REFUND + DOWN) for _ in range(4)
    )
    first, second, *_ = reflections
    assert verdicts(reflections) == [("model", None)] * 4
    assert first.signature == second.signature
    assert len({each.signature for each in reflections} - {UNEXPLAINED}) == 3
    assert (first.verdict, first.failure_mode, first.proposed_change.scope) == (
        "failed",
        "broke_rule",
        "agent",
    )
    assert [(each.name, each.tool) for each in first.signals if each.signature] == [("broke_rule", "refund")]


@pytest.mark.parametrize(
    ("reply", "events", "verdict", "signature"),
    [
        (critique(), DOWN, None, UNEXPLAINED),
        (broke_rule(verdict="unclear"), DOWN, "unclear", UNEXPLAINED),
        (broke_rule(verdict="passed"), [], "passed", None),
        (broke_rule(), UP, "failed", None),
    ],
)
async def test_no_other_verdict_makes_a_signature(model, bench, reply, events, verdict, signature):
    model.default = reply
    reflection = await bench(critique="all").one(then=REFUND + events)
    assert (reflection.verdict, reflection.failure_mode, reflection.signature) == (verdict, None, signature)


async def test_a_critique_of_a_broken_rule_is_not_reused_for_an_error_that_came_with_it(model, bench):
    model.script(broke_rule(), Reply())
    reflections = await bench(dense_turns=0, hourly_allowance=0).in_order(
        turn(TIMEOUT, then=RETRIED + REFUND) for _ in range(3)
    )
    assert [each.failure_mode for each in reflections] == ["broke_rule", None, None]
    assert reflections[2].reused_from == reflections[1].reflection_id


async def test_a_failed_call_that_is_the_cause_keeps_its_signature_and_is_reused_without_the_verdict(
    model, bench
):
    model.default = broke_rule()
    first, later = await bench(dense_turns=0, hourly_allowance=0).in_order([turn(TIMEOUT), turn(TIMEOUT)])
    assert (first.signature, first.verdict) == (first.failure_path[0].signature, "failed")
    assert (later.source, later.verdict, later.failure_mode) == ("reused", None, None)


async def test_a_reported_failure_is_asked_about_before_the_turns_that_were_waiting(model, bench):
    turns = [turn() for _ in range(9)] + [turn(text="the reported one", then=DOWN)]
    await bench(critique="all", concurrency=1).together(turns)
    assert "the reported one" in model.prompts[1]


async def test_past_a_ceiling_a_reported_failure_is_still_not_clean(bench):
    reflections = await bench(max_calls_per_day=1).in_order([turn(then=DOWN), turn(then=DOWN)])
    assert verdicts(reflections) == [("model", None), ("rules", "budget")]


async def test_no_call_goes_to_a_turn_that_passed_unless_a_failure_stood(bench):
    turns = [turn(then=UP), turn(TIMEOUT, then=RETRIED + UP), turn(TIMEOUT, then=UP)]
    assert verdicts(await bench(dense_turns=0, hourly_allowance=0).in_order(turns)) == [
        ("none", "clean"),
        ("rules", "sampled_out"),
        ("model", None),
    ]
