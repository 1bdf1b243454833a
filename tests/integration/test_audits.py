"""The audit and its causes, over HTTP against a scripted server."""

import json
import re

import pytest

from tests.support.judging import TIMEOUT, turn, verdicts
from tests.support.judging_fixtures import bench_fixture, model_fixture  # noqa: F401
from tests.support.scripted_model import CUT_OFF, Reply, critique, error

PASSED = critique(verdict="passed")
TITLE = "Refunds an order without checking its total"


def failed(cause=TITLE, **changes):
    return critique(**{"verdict": "failed", "failure_mode": "broke_rule", "cause": cause} | changes)


def causes_in(request):
    return re.findall(r'^\{"cause":"(.*)"\}$', request["messages"][-1]["content"], re.MULTILINE)


def named(reflection):
    return [finding.title for finding in reflection.findings if finding.kind == "cause"]


@pytest.mark.parametrize(
    ("mode", "chances"), [("adaptive", [1, 1]), ("all", [1, 1]), ("failures", [None, None])]
)
async def test_an_audit_is_one_call_whatever_mining_says_and_never_reuses(model, bench, mode, chances):
    model.default = critique(verdict="failed", failure_mode="none")
    *_, again, clean = await bench(critique=mode).together([turn(TIMEOUT), turn(TIMEOUT), turn()])
    assert [each.audit and each.audit.chance for each in (again, clean)] == chances
    assert (again.source, len(model.requests)) == ("model", 2 if mode == "failures" else 3)


@pytest.mark.parametrize("reply", [critique(), CUT_OFF, error(500)])
async def test_with_no_verdict_there_is_no_audit(model, bench, reply):
    model.default = reply
    judge = bench(model_attempts=1)
    assert (await judge.one()).audit is None
    assert judge.metric("audits_total", result="missed") == 1


async def test_a_turn_that_passed_needs_and_gets_no_proposal(model, bench):
    model.script(
        {"rationale": "The answer was right.", "verdict": "passed", "proposed_change": {"what": "none"}},
        PASSED,
    )
    for reflection in await bench().in_order([turn(), turn()]):
        assert (reflection.audit.chance, reflection.has_proposal, reflection.proposed_change) == (
            1,
            False,
            None,
        )
    assert len(model.requests) == 2


async def test_a_cause_is_one_signature_however_it_is_spelled_and_whatever_its_tool(model, bench):
    model.script(
        failed(), failed("refunds order, without checking its TOTAL.", tool="search", failure_mode="other")
    )
    first, second = await bench().in_order([turn(), turn(TIMEOUT, reply="Sorry.")])
    assert first.findings[0].signature == second.findings[0].signature == second.signature
    assert named(first) == named(second) == [TITLE]
    assert [finding.kind for finding in second.findings] == ["cause", "failure"]


async def test_a_failed_call_that_is_the_cause_gets_no_second_issue(model, bench):
    model.default = failed("Search times out", failure_mode="none")
    assert [finding.kind for finding in (await bench().one(TIMEOUT, reply="Sorry.")).findings] == ["failure"]


async def test_known_causes_reach_other_processes_but_not_other_agents(model, bench):
    model.default = failed()
    before, after = bench(), bench()
    await before.one()
    before.tell(after)
    await after.in_order([turn(), turn(agent="billing")])
    assert list(map(causes_in, model.requests)) == [[], [TITLE], []]
    assert {json.loads(value)["kind"] for _, value in after.judge.take_state()} >= {"audit", "cause"}


async def test_turns_that_are_read_side_by_side_do_not_name_one_fault_twice(model, bench):
    wordings = iter(
        [TITLE, "Skips the total before a refund", "Refunds too much", "Exceeds the order's total"]
    )
    model.default = lambda request: Reply(failed((causes_in(request) or [next(wordings)])[0]), delay=0.2)
    reflections = await bench().together(turn() for _ in range(4))
    assert len({title for each in reflections for title in named(each)}) == 1


async def test_a_turn_that_is_asked_about_again_for_its_title_keeps_its_verdict(model, bench):
    model.script(Reply(failed(), delay=0.3), Reply(failed("Refunds too much"), delay=0.6), PASSED)
    reflections = await bench().together([turn(), turn()])
    assert ([each.verdict for each in reflections], len(model.requests)) == (["failed"] * 2, 3)


async def test_a_known_cause_counts_beside_a_failed_call_whatever_the_mode(model, bench):
    model.script(failed(), failed(failure_mode="none"), failed("Lets search time out", failure_mode="none"))
    reflections = await bench().in_order([turn(), turn(TIMEOUT), turn(TIMEOUT)])
    assert list(map(named, reflections)) == [[TITLE], [TITLE], []]


async def test_feedback_decides_whether_a_named_cause_stands(model, bench):
    model.script(failed("Answers in a rude tone", verdict="unclear"), failed())
    rude, fine = await bench().in_order(
        turn(then=[{"operation": "feedback_received", "passed": passed, "comment": "Tone was rude"}])
        for passed in (False, True)
    )
    assert "Tone was rude" in model.prompts[0]
    assert ([each.title for each in rude.findings], fine.findings) == (["Answers in a rude tone"], [])


async def test_a_reported_failure_that_is_drawn_still_gets_the_last_of_a_ceiling_but_is_no_audit(
    model, bench
):
    model.default = PASSED
    reported = turn(then=[{"operation": "feedback_received", "passed": False}])
    judge = bench(max_calls_per_day=5, concurrency=1)
    await judge.in_order(turn() for _ in range(3))
    _, last = await judge.together([turn(), reported])
    assert (verdicts([last]), last.audit) == ([("model", None)], None)
