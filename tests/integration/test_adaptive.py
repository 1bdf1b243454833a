"""`--critique adaptive`, over HTTP against a scripted server."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from afterwit.critique.rules import propose
from tests.benchmarks import cost
from tests.support.in_process import call
from tests.support.judging import DENIED, NOON, TIMEOUT, events, turn, verdicts
from tests.support.judging_fixtures import bench_fixture, model_fixture  # noqa: F401
from tests.support.scripted_model import CUT_OFF, HANG, MODEL, Reply, critique, error

BY_MODEL = ("model", None)
REUSED = ("reused", "sampled_out")
CLEAN = ("none", "clean")


@pytest.fixture
def settled(bench):
    """Judges that draw no audits."""
    return lambda **settings: bench(**{"dense_turns": 0, "hourly_allowance": 0} | settings)


def asked(reflections):
    """The numbers, from 1, of the turns that the model critiqued."""
    return [number for number, each in enumerate(reflections, 1) if each.source == "model"]


async def test_repeats_go_at_a_falling_rate_and_the_rest_reuse_the_latest(settled):
    judge = settled()
    reflections = await judge.in_order(turn(TIMEOUT) for _ in range(1000))
    assert asked(reflections) == [1, 20, 200]
    last = reflections[-1]
    assert (verdicts([last]), last.reused_from) == ([REUSED], reflections[199].reflection_id)
    assert last.proposed_change == reflections[199].proposed_change
    assert (last.usage.model, last.usage.calls, last.usage.cost_usd) == (MODEL, 0, 0)
    assert judge.metric("model_calls_saved_total") == 997


async def test_a_critique_never_crosses_to_another_agent(settled):
    reflections = await settled().in_order(turn(TIMEOUT, agent=name) for name in "abab")
    assert [each.reused_from for each in reflections] == [None, None] + [
        each.reflection_id for each in reflections[:2]
    ]


async def test_each_signature_of_a_turn_ends_up_with_a_critique_of_its_own(model, settled):
    both = await settled().together(turn(TIMEOUT, DENIED) for _ in range(10))
    timeout, denied = (failure.signature for failure in both[0].failure_path)
    assert (asked(both), [each.signature for each in both[:3]]) == ([1, 2], [denied, timeout, denied])
    assert both[-1].reused_from == both[0].reflection_id
    subjects = [
        next(line for line in prompt.splitlines() if '"asked_about":' in line) for prompt in model.prompts
    ]
    assert sorted("billing" in line for line in subjects) == [False, True]


async def test_a_new_signature_behind_a_known_one_goes_to_the_model(settled):
    reflections = await settled().in_order([turn(DENIED), turn(TIMEOUT, DENIED), turn(TIMEOUT)])
    assert asked(reflections) == [1, 2]
    assert reflections[2].reused_from == reflections[1].reflection_id


async def test_a_reused_critique_holds_nothing_of_the_other_turn(model, settled):
    model.script(
        critique(
            rationale="At step 3 Priya asked about order A-77812. The search tool timed out.",
            what="Retry search with backoff when a query such as 'blue kayak' times out.",
            evidence=[1, 3],
        )
    )
    judge = settled()
    first = await judge.one(TIMEOUT, text="I am Priya, order A-77812", arguments={"q": "blue kayak"})
    later = await judge.one(TIMEOUT, TIMEOUT)
    by_rules = propose(later)
    assert "Priya" in first.rationale
    assert (later.rationale, later.evidence) == (by_rules.rationale, [3, 5])
    assert later.proposed_change.what == by_rules.proposed_change.what
    assert later.proposed_change.how == first.proposed_change.how
    stored = b"".join(value for _, value in judge.judge.take_state())
    assert not any(word in stored for word in (b"Priya", b"77812", b"kayak"))


async def test_turns_that_arrive_during_the_first_critique_wait_for_it(model, settled):
    model.default = Reply(delay=0.1)
    reflections = await settled().together(turn(TIMEOUT) for _ in range(100))
    assert (verdicts(reflections), len(model.requests)) == ([BY_MODEL] + [REUSED] * 99, 1)


async def test_waiting_turns_share_a_hang_and_the_next_turn_tries_again(model, settled):
    model.script(HANG)
    judge = settled(critique_deadline=1.5)
    reflections = await judge.together(turn(TIMEOUT) for _ in range(10))
    assert (set(verdicts(reflections)), len(model.requests)) == ({("rules", "model_error")}, 1)
    assert (await judge.one(TIMEOUT)).source == "model"


async def test_a_waiting_turn_takes_over_after_an_invalid_reply(model, settled):
    model.script(CUT_OFF, CUT_OFF)
    reflections = await settled().together(turn(TIMEOUT) for _ in range(5))
    assert verdicts(reflections) == [("rules", "invalid_output"), BY_MODEL] + [REUSED] * 3


async def test_a_signature_that_the_model_never_answers_is_tried_ever_less(model, settled):
    model.default = CUT_OFF
    reflections = await settled().in_order(turn(TIMEOUT) for _ in range(100))
    assert set(verdicts(reflections)) == {("rules", "invalid_output")}
    assert [number for number, each in enumerate(reflections, 1) if each.usage] == [1, 2, 4, 8, 16, 32, 64]


@pytest.mark.parametrize("in_flight", [False, True])
async def test_a_waiting_turn_takes_over_from_a_cancelled_one(model, settled, in_flight):
    judge = settled(concurrency=1)
    turns = [turn(TIMEOUT) for _ in range(4)]
    leader, waiter, *others = map(judge.judge.judge, turns)
    if in_flight:
        model.script(HANG)
        while not model.requests:
            await asyncio.sleep(0.01)
    waiter.cancel()
    leader.cancel()
    judgments = await asyncio.gather(*others)
    assert leader.cancelled()
    assert verdicts(judgments) == [BY_MODEL, REUSED]


async def test_a_fault_in_the_judge_costs_one_critique_and_logs_none_of_its_text(
    settled, monkeypatch, caplog
):
    def broken(*_):
        raise ValueError("text of the turn")

    monkeypatch.setattr("afterwit.critique.critic.read_critique", broken)
    reflections = await settled().together(turn(TIMEOUT) for _ in range(3))
    assert set(verdicts(reflections)) == {("rules", "model_error")}
    assert "ValueError" in caplog.text
    assert "text of the turn" not in caplog.text


async def test_a_second_look_that_fails_falls_back_on_the_stored_critique(model, bench):
    model.script(Reply(), error(500))
    reflections = await bench(model_attempts=1).in_order([turn(TIMEOUT), turn(TIMEOUT)])
    assert (verdicts(reflections), len(model.requests)) == ([BY_MODEL, REUSED], 2)


async def test_unique_agent_names_cannot_make_every_turn_a_call(model, bench):
    judge = bench(dense_turns=2, hourly_allowance=0)
    await judge.together(turn(agent=f"agent-{number}") for number in range(300))
    assert len(model.requests) == 20


def urgent(number=10):
    return replace(turn(trace_id=f"urgent-{number}"), priority=0.9)


async def test_suspect_turns_keep_to_the_hourly_allowance_and_are_no_audits(settled):
    judge = settled(hourly_allowance=4)
    reflections = await judge.together(urgent(number) for number in range(10))
    assert verdicts(reflections) == [BY_MODEL] * 4 + [CLEAN] * 6
    assert {each.audit for each in reflections} == {None}
    judge.now += 3600
    assert verdicts(await judge.together([urgent()])) == [BY_MODEL]


async def test_the_last_of_a_ceiling_is_kept_for_new_signatures(bench):
    judge = bench(max_calls_per_day=5)
    assert verdicts(await judge.in_order(turn() for _ in range(6))) == [BY_MODEL] * 4 + [CLEAN] * 2
    reflections = await judge.in_order([turn(TIMEOUT), turn(DENIED), turn(TIMEOUT)])
    assert verdicts(reflections) == [BY_MODEL, ("rules", "budget"), REUSED]


async def test_a_burst_of_samples_leaves_the_last_of_a_ceiling_to_new_signatures(bench):
    turns = [turn() for _ in range(15)] + [turn(TIMEOUT)]
    reflections = await bench(max_calls_per_day=5).together(turns)
    assert verdicts(reflections) == [BY_MODEL] * 4 + [CLEAN] * 11 + [BY_MODEL]


async def test_a_return_gets_one_fresh_look(settled):
    judge = settled()
    await judge.in_order(turn(TIMEOUT, time=NOON + 600 * number) for number in range(30))
    back = await judge.in_order(turn(TIMEOUT, time=NOON + 7 * 86400 + number) for number in range(5))
    assert asked(back) == [1]
    for change in ("new", "returned"):
        assert judge.metric("signature_alerts_total", change=change) == 1


async def test_what_is_said_of_a_turn_that_passed_is_not_reused_and_not_asked_again(model, settled):
    model.default = critique(verdict="passed", what="Keep doing what worked.")
    first, *later = await settled().in_order(turn(TIMEOUT) for _ in range(10))
    assert (first.verdict, len(model.requests)) == ("passed", 1)
    assert set(verdicts(later)) == {("rules", "sampled_out")}
    assert later[0].proposed_change == propose(later[0]).proposed_change


async def test_a_restart_pays_for_nothing_again(model, settled):
    before, after = settled(), settled()
    await before.in_order(turn(TIMEOUT) for _ in range(30))
    before.tell(after)
    assert verdicts(await after.in_order([turn(TIMEOUT), turn()])) == [REUSED, CLEAN]
    assert after.metric("signature_alerts_total", change="new") == 0
    assert before.judge.take_state() == []


def test_on_kafka_a_restarted_group_keeps_its_critiques_and_its_ceiling(kafka, model):
    topic, output, group = kafka.topic(partitions=1), kafka.name("reflections"), kafka.name("group")
    flags = ["--brokers", kafka.address, "--topic", topic, "--output", output, "--group", group]
    flags += [*model.flags, "--max-calls-per-day", 1, "--metrics-port", 0, "--drain"]
    for failures in ({"first": TIMEOUT}, {"same": TIMEOUT, "other": DENIED}):
        kafka.produce(topic, [each for name in failures for each in events(failures[name], trace_id=name)])
        result = call("run", *flags)
        assert result.returncode == 0, result.stderr
    found = {
        each["telemetry_ref"]["trace_id"]: (each["source"], each["reason"]) for each in kafka.read(output)
    }
    assert found == {"first": BY_MODEL, "same": REUSED, "other": ("rules", "budget")}
    assert len(model.requests) == 1


async def test_a_turn_read_again_after_a_crash_does_not_reuse_itself(settled):
    before, after = settled(), settled()
    await before.one(TIMEOUT, trace_id="uncommitted")
    before.tell(after)
    assert (await after.one(TIMEOUT, trace_id="uncommitted")).source == "model"


@pytest.mark.parametrize("change", [{"model": "openai/another"}, {"focus": "which layer broke"}])
async def test_a_critique_by_another_model_or_prompt_is_not_reused(settled, change):
    before, after = settled(), settled(**change)
    await before.one(TIMEOUT)
    before.tell(after)
    assert (await after.one(TIMEOUT)).source == "model"


async def test_a_ceiling_counts_what_other_processes_used_once_however_often_it_is_told(bench):
    one, other = (bench(critique="all", max_calls_per_day=5) for _ in range(2))
    await one.together(turn() for _ in range(3))
    for _, value in one.judge.take_state() * 3:
        one.judge.load_state(value)
        other.judge.load_state(value)
    assert len(asked(await other.together(turn() for _ in range(5)))) == 2
    assert one.metric("budget_used_ratio", ceiling="calls_per_day") == 0.6


async def test_state_records_of_an_unknown_version_are_ignored(settled, caplog):
    before, after = settled(), settled()
    await before.one(TIMEOUT)
    for _, value in before.judge.take_state():
        after.judge.load_state(json.dumps(json.loads(value) | {"schema_version": 2}).encode())
    assert (await after.one(TIMEOUT)).source == "model"
    assert caplog.text.count("state record is ignored") == 1


async def test_a_dry_run_counts_the_calls_of_a_real_one_and_makes_none(model, bench):
    def turns():
        kinds = [[], [TIMEOUT], [], [DENIED, TIMEOUT]]
        return [turn(*kinds[number % 4], trace_id=f"dry-{number}") for number in range(120)]

    dry = bench(price=(f"{MODEL}=1,1",)).judge
    usages = [dry.would_call(each) for each in turns()]
    assert model.requests == []
    assert all(usage.cost_usd > 0 for usage in usages if usage)
    assert [number for number, usage in enumerate(usages, 1) if usage] == asked(
        await bench().in_order(turns())
    )


async def test_the_bill_follows_the_kinds_of_failure():
    bill = await cost.measure(cost.fleet(5000, agents=1))
    assert bill.signatures == bill.critiqued_signatures == 40
    assert bill.calls <= 330
    assert bill.covered == bill.failing
