"""Failures that hold no failed call, over HTTP against a scripted server."""

import pytest

from afterwit.learning.issues.catalog import all_issues, issue_detail
from afterwit.learning.issues.decisions import resolve
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import list_lessons
from afterwit.mining.feedback import UNEXPLAINED
from tests.support.judging import TIMEOUT, events, mined, turn, verdicts
from tests.support.judging_fixtures import bench_fixture, model_fixture  # noqa: F401
from tests.support.mining import call
from tests.support.scripted_model import Reply, critique, error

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
    ("reply", "later", "verdict", "signature"),
    [
        (critique(), DOWN, None, UNEXPLAINED),
        (broke_rule(verdict="unclear"), DOWN, "unclear", UNEXPLAINED),
        (broke_rule(verdict="passed"), [], "passed", None),
        (broke_rule(), UP, "failed", None),
    ],
)
async def test_no_other_verdict_makes_a_signature(model, bench, reply, later, verdict, signature):
    model.default = reply
    reflection = await bench(critique="all").one(then=REFUND + later)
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


async def test_a_fix_has_not_worked_while_the_provider_rejects_the_faulty_turns(model, bench, store):
    async def release(name, on_a_fault):
        good = critique(verdict="passed")
        model.default = lambda request: on_a_fault if "zebra" in str(request) else good
        turns = (turn(text="zebra" if n % 3 == 0 else "horse", release=name) for n in range(45))
        learn(store, await bench(critique="all").in_order(turns))

    await release("1", broke_rule(cause="Refunds too much"))
    (issue,) = all_issues(store)
    resolve(store, issue.issue_id, "ada", "2")
    await release("2", error(400))
    fix = issue_detail(store, issue.issue_id).fix
    assert (fix.verdict, fix.after.examined, fix.after.unjudged) == ("needs_more_turns", 30, 15)


async def test_only_the_start_of_an_outage_is_put_down_to_its_turns(model, bench):
    model.default, judging = error(503), bench(critique="all", model_attempts=1)
    reflections = await judging.in_order(turn() for _ in range(8))
    judging.now += 60
    assert not (await judging.one()).usage.unanswered
    assert sum(bool(each.usage and each.usage.unanswered) for each in reflections) == 4


@pytest.mark.parametrize(
    ("setup", "author"),
    [
        ({}, "rules"),
        ({"text": "Yes", "history": [{"role": "user", "content": "About my biopsy"}]}, "rules"),
        ({"instructions": "You book\nbiopsy visits."}, "model"),
        ({"tools": [{"name": "bookBiopsy"}]}, "model"),
    ],
)
async def test_a_lesson_keeps_no_word_that_only_a_user_said(model, bench, store, setup, author):
    model.default = broke_rule(cause="Refunds unasked", what="Ask first before you call refund for a biopsy.")
    request, *rest = events(text="refund my biopsy", then=REFUND)
    learn(store, await bench(critique="all").in_order([mined([request | setup, *rest])]))
    (lesson,) = list_lessons(store)
    assert (lesson.author, "biopsy" in lesson.text) == (author, author == "model")


async def test_a_new_title_keeps_no_word_that_only_a_user_said(model, bench):
    model.default = broke_rule(cause="Cancels a biopsy appointment unasked")
    request, *rest = events(text="move my biopsy appointment", then=REFUND)
    told = mined([request | {"instructions": "You manage appointments."}, *rest])
    (reflection,) = await bench(critique="all").in_order([told])
    assert reflection.findings[0].title == "Cancels a … appointment unasked"
