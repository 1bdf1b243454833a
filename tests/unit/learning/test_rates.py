from datetime import timedelta

import pytest

from afterwit.learning.issues.catalog import all_issues, issue_detail
from afterwit.learning.issues.causes import known_causes
from afterwit.learning.issues.decisions import merge, resolve
from afterwit.learning.issues.filing import issue_id_of
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.learning.lessons.review import approve
from tests.support.audits import REFUNDS, SimulatedAudit, audited_release, cause
from tests.support.in_process import call
from tests.support.reflections import DAY, LESSON, critique, failure, late_feedback, reflection, release

CAUSE = issue_id_of("support", REFUNDS)
AUDITED = {"audit": {"chance": 1}}


@pytest.mark.parametrize(
    "case", [SimulatedAudit(0.3, 0.6), SimulatedAudit(0.05, 0.6)], ids=["common", "rare"]
)
def test_the_interval_holds_the_true_rate_while_traffic_swings_and_audits_are_dropped(case):
    assert case.coverage(400) >= 0.93


def test_an_audit_stands_for_the_turns_of_its_chance_and_a_picked_turn_only_for_itself(store):
    dense = [reflection(n, at=n, agent_version="1", **AUDITED | cause()) for n in range(10)]
    thin = [
        reflection(n, at=n, agent_version="1", audit={"chance": 0.1}, verdict="passed") for n in range(10, 19)
    ]
    picked = [reflection(n, at=n, agent_version="1", **cause()) for n in range(19, 24)]
    unclear = [reflection(n, at=n, agent_version="1", **AUDITED, verdict="unclear") for n in range(24, 30)]
    learn(
        store,
        [*dense, *thin, *picked, *unclear, *(reflection(n, at=n, agent_version="1") for n in range(30, 100))],
    )
    [rate] = issue_detail(store, CAUSE).releases
    assert (rate.turns, rate.seen, rate.examined, rate.rate) == (100, 15, 19, pytest.approx(0.1))
    learn(store, [late_feedback(0, True)])
    assert issue_detail(store, CAUSE).releases[0].rate == pytest.approx(0.09)


def test_a_turn_that_could_not_be_read_is_in_no_rate(store):
    unread = {"unread": "a block of an unknown kind", "agent_version": "1"}
    learn(
        store, [*release("1", 10, 5, at=0), reflection("a", failure(), **unread), reflection("b", **unread)]
    )
    [rate] = issue_detail(store, LESSON).releases
    assert (rate.turns, rate.seen, rate.examined, rate.rate) == (12, 6, 10, 0.5)


def test_a_silent_fault_ranks_by_its_estimate_and_thinning_audits_are_no_trend(store):
    learn(store, [*audited_release("1", 2000, 0.3, at=0, seconds=10), *release("1", 200, 200, at=1)])
    silent, loud = all_issues(store)
    assert (silent.title, silent.seen < loud.seen) == (REFUNDS, True)
    assert 400 < sum(silent.trend) < 900
    assert sum(silent.trend[-3:]) > sum(silent.trend) / 4
    learn(store, release("1", 10, 0, at=DAY))
    assert issue_detail(store, CAUSE).trend_unknown[-1] == 23


@pytest.mark.parametrize(("rate", "state"), [(0.2, "new"), (0.9, "escalating")])
def test_the_dense_audit_of_a_new_release_is_no_escalation_but_a_higher_rate_is(store, rate, state):
    learn(store, [*audited_release("1", 2000, 0.2, at=0), *audited_release("2", 100, rate, at=4 * DAY)])
    assert issue_detail(store, CAUSE).state == state


def test_a_causes_trial_and_its_quiet_turns_count_only_audited_turns(store):
    learn(
        store, [reflection(n, at=n, **AUDITED | cause() | critique("Check before refund.")) for n in range(3)]
    )
    approve(store, CAUSE, "ada")
    withheld = {"lessons": {"withheld": [CAUSE]}, "at": timedelta(days=8).total_seconds()}
    learn(store, [reflection(f"unread-{n}", **withheld) for n in range(400)])
    learn(store, [reflection(f"audited-{n}", **withheld, **AUDITED, verdict="passed") for n in range(299)])
    lesson = lesson_detail(store, CAUSE)
    assert (lesson.trial.own.withheld.turns, lesson.retire_because) == (299, None)
    learn(store, [reflection("last", **withheld, **AUDITED, verdict="passed")])
    assert "has gone" in lesson_detail(store, CAUSE).retire_because


def test_a_turn_that_passed_makes_no_lesson_or_proposal(store):
    passed = critique("Thank the user before lookup.") | {"verdict": "passed"}
    learn(store, [reflection(1, **passed), reflection(2, failure(recovered=True), **passed)])
    assert [lesson.author for lesson in list_lessons(store)] == ["rules"]
    assert "Thank" not in issue_detail(store, LESSON).proposal


def test_a_cause_has_its_commonest_tool_and_merged_causes_are_known_as_one(store):
    tools = "credit", "refund", None, "refund"
    learn(store, [reflection(n, **cause(tool=tool)) for n, tool in enumerate(tools)])
    others = "Refunds too much", "Skips the lookup", "Is rude"
    learn(store, [*(reflection(title, **cause(title)) for title in others), reflection("mined", failure())])
    merge(store, issue_id_of("support", others[0]), CAUSE, "ada")
    merge(store, issue_id_of("support", others[1]), LESSON, "ada")
    assert issue_detail(store, CAUSE).tool == "refund"
    assert known_causes(store) == [
        ("support", REFUNDS, 5),
        ("support", others[1], 2),
        ("support", others[2], 1),
    ]


def test_verdicts_are_compared_with_feedback_and_those_that_saw_it_are_told_apart(store):
    learn(store, [reflection(0, **AUDITED | cause(), feedback={"passed": False})])
    learn(
        store, [reflection(n, **AUDITED | (cause() if n < 3 else {"verdict": "passed"})) for n in range(1, 6)]
    )
    learn(store, [late_feedback(n, passed) for n, passed in ((1, False), (2, True), (3, False), (4, False))])
    learn(store, [late_feedback(4, True)])
    assert dict(issue_detail(store, CAUSE).agreement) == {
        "turns": 5,
        "agreed": 3,
        "missed": 1,
        "blind": 4,
        "blind_agreed": 2,
    }
    assert "agrees with feedback in 3 of 5 turns" in call("issues", "show", CAUSE, "--db", store.path).stdout


@pytest.mark.parametrize("batches", [1, 2])
def test_a_role_that_serves_two_agents_has_its_rate_in_the_turns_of_both(store, batches):
    def turns(agent, failing, name="before"):
        failures = ([failure(agent="helper")] * (n < failing) for n in range(60))
        return [reflection(f"{name}-{agent}-{n}", *each, agent=agent) for n, each in enumerate(failures)]

    shop, bank, issue_id = turns("shop", 10), turns("bank", 20), issue_id_of("helper", "sig-lookup")
    for batch in [shop + bank] if batches == 1 else [shop, bank]:
        learn(store, batch)
    resolve(store, issue_id, "ada")
    learn(store, turns("bank", 0, "after"))
    fix = issue_detail(store, issue_id).fix
    assert (fix.before.rate, fix.before.turns, fix.after.turns) == (0.25, 120, 60)


def test_a_shared_role_does_not_escalate_because_its_second_agent_gets_busy(store):
    for agent, at in ("shop", 0), ("bank", 3 * DAY):
        failures = ([failure(agent="helper")] * (n % 5 == 0) for n in range(200))
        learn(
            store,
            [reflection(f"{agent}{n}", *each, agent=agent, at=at + n) for n, each in enumerate(failures)],
        )
    assert next(all_issues(store)).state == "new"
