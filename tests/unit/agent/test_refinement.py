import asyncio
import itertools
import math
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.agent import Budget, Verdict, charge, refine, refine_sync, run_sync
from afterwit.agent.budget import MAX_FREE_TRIES


class Script:
    """Drafts 1, 2, 3… and answers with the scores given, the last one for ever. Feedback always changes."""

    def __init__(self, *scores, cost=0.0):
        self.scores, self.cost, self.feedback = scores, cost, []

    async def draft(self, feedback):
        self.feedback.append(feedback)
        return len(self.feedback)

    async def check(self, output):
        return Verdict(self.scores[min(output, len(self.scores)) - 1], f"fix {output}", self.cost)

    def run(self, budget=None, **options):
        return refine(self.draft, self.check, budget=budget or Budget(tries=6), **options)


async def test_each_feedback_reaches_the_next_draft_until_one_passes():
    script = Script(0.2, 0.5, 0.8, cost=0.25)
    result = await script.run(Budget(tries=6, hops=200, spend_usd=5.0), threshold=0.8)
    assert script.feedback == [None, "fix 1", "fix 2"]
    assert (result.output, result.score, result.passed, result.revisions) == (3, 0.8, True, 2)
    assert (result.stopped_by, result.warning) == ("passed", None)
    assert [attempt.score for attempt in result.history] == [0.2, 0.5, 0.8]
    assert (result.usage.tries, result.usage.hops, result.usage.cost_usd) == (3, 6, 0.75)


@pytest.mark.parametrize(
    ("budget", "stopped_by", "drafts"),
    [(Budget(tries=3), "tries", 3), (Budget(hops=5), "hops", 3), (Budget(spend_usd=1.0), "spend", 10)],
)
async def test_a_ceiling_stops_the_loop_with_the_best_draft(budget, stopped_by, drafts):
    events = []
    result = await Script(0.1, 0.7, 0.3, cost=0.1).run(budget, on_event=events.append)
    assert (result.stopped_by, result.revisions, result.output, result.score) == (
        stopped_by,
        drafts - 1,
        2,
        0.7,
    )
    assert (events[-1]["operation"], events[-1]["which"]) == ("reflection.ceiling_exceeded", stopped_by)


@pytest.mark.parametrize(
    "ceilings",
    [{}, {"tries": 0}, {"hops": -1}, {"tries": math.inf}, {"spend_usd": math.inf}, {"spend_usd": math.nan}],
)
def test_a_budget_without_a_real_ceiling_is_refused(ceilings):
    with pytest.raises(ValueError, match=r"ceiling|must be"):
        Budget(**ceilings)


async def test_a_loop_without_a_budget_is_refused():
    with pytest.raises(TypeError, match="ceiling"):
        await refine(Script().draft, Script().check, budget=None)


@pytest.mark.parametrize("cost", [0.0, None, math.nan, -1.0, 1e-300])
async def test_a_spend_ceiling_that_nothing_reaches_still_ends(cost):
    result = await Script(0.1, cost=cost).run(Budget(spend_usd=1))
    assert (result.stopped_by, result.usage.tries) == ("tries", MAX_FREE_TRIES)
    assert "next to no cost" in result.warning


@pytest.mark.parametrize(("paid", "stopped_by", "tries"), [(1, "tries", 26), (99, "spend", 64)])
def test_tries_that_cost_nothing_end_the_loop_also_after_some_that_did(paid, stopped_by, tries):
    numbers = itertools.count(1)

    def draft(_):
        if (number := next(numbers)) > 200:
            pytest.fail("the loop ran on")
        charge(1 / 64 if number <= paid else None)
        raise ConnectionError(f"request {number} failed")

    result = refine_sync(draft, Verdict, budget=Budget(spend_usd=1))
    assert (result.stopped_by, result.usage.tries) == (stopped_by, tries)


@pytest.mark.parametrize(
    ("verdicts", "stopped_by", "drafts"),
    [
        ([(0.3, "a"), (0.3, "a"), (1, "")], "stalled", 2),
        ([(0.3, "a"), (0.2, "a"), (1, "")], "stalled", 2),
        ([(0.1, "a"), (0.2, "a"), (0.3, "a"), (1, "")], "passed", 4),
        ([(0.3, "a"), (0.3, "b"), (0.3, "a"), (1, "")], "passed", 4),
    ],
)
def test_only_the_same_failure_with_no_gain_stalls(verdicts, stopped_by, drafts):
    answers = iter(verdicts)
    result = refine_sync(str, lambda _: Verdict(*next(answers)), budget=Budget(tries=9))
    assert (result.stopped_by, len(result.history)) == (stopped_by, drafts)


@pytest.mark.parametrize(("best", "far"), [(0.2, True), (0.75, False)])
async def test_stopping_without_a_pass_warns_and_says_if_no_score_came_near(caplog, best, far):
    result = await Script(best).run()
    assert caplog.messages == [result.warning]
    assert ("No score came near" in result.warning) == far


@pytest.mark.parametrize(
    "answer", [Verdict(math.nan), Verdict(math.inf), Verdict(1, judged=False), True, None]
)
def test_a_check_that_gives_no_score_never_passes_even_at_threshold_zero(answer):
    result = refine_sync(lambda _: "draft", lambda _: answer, 0, budget=Budget(tries=2))
    assert (result.passed, result.output, result.score) == (False, "draft", 0)


def test_a_draft_that_raises_is_tried_again_with_the_same_feedback():
    given = []

    def draft(feedback):
        given.append(feedback)
        if len(given) == 2:
            raise ConnectionError("reset")
        return len(given)

    result = refine_sync(draft, lambda n: Verdict(n / 3, "shorter"), budget=Budget(tries=5))
    assert (given, result.passed) == ([None, "shorter", "shorter"], True)
    assert isinstance(result.history[1].error, ConnectionError)


def test_when_every_draft_raises_the_warning_names_the_error():
    result = refine_sync(lambda _: 1 / 0, Verdict, budget=Budget(tries=5))
    assert (result.output, result.stopped_by) == (None, "stalled")
    assert "ZeroDivisionError" in result.warning


async def test_cancellation_passes_through():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(refine(lambda _: asyncio.sleep(60), Verdict, budget=Budget(tries=9)), 0.01)


def test_checks_run_in_order_until_one_fails():
    numbers, costly = itertools.count(), []

    def critic(number):
        costly.append(number)
        return Verdict(0.9)

    result = refine_sync(lambda _: next(numbers), [Verdict, critic], budget=Budget(tries=3))
    assert (costly, result.score, result.usage.hops, result.history[-1].check) == ([1], 0.9, 5, "critic")


def test_of_equal_scores_the_draft_that_passed_more_checks_is_the_best():
    drafts = iter(["not JSON", "{}", "nor this"])
    checks = [lambda draft: Verdict(draft == "{}", "no JSON"), lambda _: Verdict(0, "a test failed")]
    assert refine_sync(lambda _: next(drafts), checks, budget=Budget(tries=3)).output == "{}"


async def test_the_next_draft_gets_the_diagnosis_and_the_output_and_the_last_gets_none():
    script = Script(0.1)
    result = await script.run(Budget(tries=2), diagnose=lambda output: f"why {output[-1]}")
    assert script.feedback[1] == "Diagnosis:\nwhy 1\n\nThe check's output:\nfix 1"
    assert ([attempt.diagnosis for attempt in result.history], result.usage.hops) == (["why 1", None], 5)


async def test_a_diagnosis_that_raises_leaves_the_feedback():
    script = Script(0.1, 1)
    assert (await script.run(diagnose=lambda _: 1 / 0)).passed
    assert script.feedback == [None, "fix 1"]


@pytest.mark.parametrize(
    ("score", "confidence", "escalated"),
    [(0.5, None, True), (0.5, 0.4, False), (0.85, 0.9, True), (0.85, None, False)],
)
async def test_a_result_below_confidence_is_escalated(tracer, traced, score, confidence, escalated):
    handed = []
    with tracer.turn():
        result = await Script(score).run(escalate=handed.append, confidence=confidence)
    assert (result.escalated, handed) == (escalated, [result] * escalated)
    assert [event["score"] for event in traced("reflection.escalated")] == [score] * escalated


async def test_hooks_that_raise_do_not_cost_the_result():
    result = await Script(0.5).run(escalate=lambda _: 1 / 0, on_event=lambda _: 1 / 0)
    assert (result.output, result.escalated) == (1, False)


async def test_the_miner_sums_the_corrections_and_sees_only_the_final_rejection(tracer, mined):
    with tracer.turn("Write it"):
        await Script(0.2, 0.9).run()
        await Script(0.3, 0.4).run(Budget(tries=2), escalate=print)
    reflection = mined()
    corrections = reflection.corrections
    assert corrections.scores == [0.2, 0.9, 0.3, 0.4]
    assert (corrections.revisions, corrections.escalations, corrections.ceilings) == (2, 1, ["tries"])
    assert [(failure.call, failure.error) for failure in reflection.failure_path] == [(None, "fix 2")]


def test_what_a_check_does_is_not_reflected_on(tracer, traced, mined):
    failing = tracer.tool(lambda: "Error: timed out", name="judge")

    def check(_):
        failing()
        return Verdict(1)

    def check_by_an_agent(_):
        with tracer.turn("Judge this", agent="critic"):
            return check(_)

    with tracer.turn("Write it"):
        refine_sync(str, check, budget=Budget(tries=1))
    assert (mined().tool_calls, mined().failures) == (0, 0)
    refine_sync(str, check_by_an_agent, budget=Budget(tries=1))
    assert {event["kind"] for event in traced() if event["agent"] == "critic"} == {"system:critic"}


async def test_concurrent_inner_loops_share_the_outer_hops():
    inner = [Script(0.1) for _ in range(3)]

    async def draft(_):
        return await asyncio.gather(*(script.run(Budget(tries=50)) for script in inner))

    result = await refine(draft, lambda _: Verdict(1), budget=Budget(hops=12))
    assert (result.stopped_by, result.usage.hops) == ("hops", 12)
    assert sum(each.usage.hops for each in result.output) == 11


def test_sync_drafts_run_in_the_calling_thread_and_may_start_a_loop():
    async def check(_):
        await asyncio.sleep(0)
        charge(0.5, input_tokens=7)
        return Verdict(1)

    result = refine_sync(
        lambda _: asyncio.run(asyncio.sleep(0, threading.get_ident())), check, budget=Budget(1)
    )
    assert (result.output, result.usage.cost_usd, result.usage.input_tokens) == (
        threading.get_ident(),
        0.5,
        7,
    )


async def test_run_sync_works_under_a_running_loop_and_refuses_to_deadlock():
    async def nested():
        return run_sync(asyncio.sleep(0))

    assert run_sync(asyncio.sleep(0, "done")) == "done"
    with pytest.raises(RuntimeError, match="use await"):
        run_sync(nested())


ODD = st.sampled_from([math.nan, math.inf, -math.inf, -1.0])
STEPS = st.tuples(
    st.sampled_from(["answer"] * 4 + ["raise", "nest"]),
    st.floats(0, 1) | ODD,
    st.sampled_from([0.0, 0.0, 0.125, 0.5]) | ODD,
    st.sampled_from("abc"),
)
BUDGETS = (
    st.tuples(st.none() | st.integers(1, 6), st.none() | st.integers(1, 25), st.none() | st.floats(0.1, 3))
    .filter(any)
    .map(lambda ceilings: Budget(*ceilings))
)


@settings(max_examples=400)
@given(st.lists(STEPS, min_size=1, max_size=30), BUDGETS, BUDGETS, st.booleans(), st.booleans())
def test_no_sequence_starts_a_call_past_a_ceiling_or_loses_the_best_draft(
    steps, outer, inner, sync, diagnose
):
    script, ledgers, breaches = itertools.cycle(steps), [], []

    def begin(drafting=False):
        """Keeps its own books. It records breaches, since the loop would swallow an assertion."""
        ledgers[-1]["tries"] += drafting
        for ledger in ledgers:
            ledger["hops"] += 1
            budget = ledger["budget"]
            if (
                ledger["tries"] > (budget.tries or math.inf)
                or ledger["hops"] > (budget.hops or math.inf)
                or (budget.spend_usd and ledger["spent"] >= budget.spend_usd)
            ):
                breaches.append(dict(ledger))
        action, score, cost, feedback = next(script)
        if action == "nest" and len(ledgers) < 2:
            loop(inner, sync=True)
        if action == "raise":
            raise RuntimeError(feedback)
        for ledger in ledgers:
            ledger["spent"] += cost if cost >= 0 else 0
        return score, cost, feedback

    def loop(budget, sync):
        scores = {}

        def draft(_):
            charge(begin(drafting=True)[1])
            scores[output := object()] = -math.inf
            return output

        def check(output):
            score, cost, feedback = begin()
            scores[output] = score if math.isfinite(score) else -math.inf
            return Verdict(score, feedback, cost)

        ledgers.append({"budget": budget, "tries": 0, "hops": 0, "spent": 0.0})
        options = {"budget": budget, "diagnose": (lambda _: charge(begin()[1])) if diagnose else None}
        result = (
            refine_sync(draft, check, **options) if sync else asyncio.run(refine(draft, check, **options))
        )
        ledger = ledgers.pop()
        best = max(scores.values(), default=-math.inf)
        expected = (max(scores, key=scores.get, default=None), best >= 0.8, ledger["hops"], ledger["spent"])
        if (result.output, result.passed, result.usage.hops, result.usage.cost_usd) != expected:
            breaches.append(result)

    loop(outer, sync)
    assert breaches == []
