import json

import pytest

from afterwit.learning.learn import learn
from afterwit.learning.report import describe_basis, period_reports, release_report
from tests.support.audits import REFUNDS, USELESS_REPLY, audited_release, cause
from tests.support.in_process import call
from tests.support.reflections import DAY, START, failure, late_feedback, reflection, release


def report(store, *words):
    return call("report", "--db", store.path, *words)


def test_fewer_tool_errors_with_more_failed_turns_is_worse(store):
    learn(store, [*release("1", 300, 150, at=0), *audited_release("1", 300, 0.05, at=900, seconds=1)])
    learn(store, [*release("2", 300, 0, at=DAY), *audited_release("2", 300, 0.4, at=DAY + 900, seconds=1)])
    found = json.loads(report(store, "--agent", "support", "--releases", "1", "2", "--json").stdout)
    assert found["verdict"] == "worse"
    assert [(each["after"]["examined_by"], each["verdict"]) for each in found["failed"]] == [
        ("audit", "worse"),
        ("mining", "better"),
    ]
    assert sorted(each["change"] for each in found["issues"]) == ["rose", "stopped"]


@pytest.mark.parametrize(("failing", "verdict"), [(18, "unclear"), (4, "better"), (45, "worse")])
def test_a_difference_within_noise_is_unclear(store, failing, verdict):
    learn(store, release("1", 100, 22, at=0) + release("2", 100, failing, at=DAY))
    assert release_report(store, None, "1", "2").verdict == verdict


def test_a_release_is_no_better_for_bad_turns_that_got_no_verdict(store):
    learn(store, audited_release("1", 100, 0.3, at=0, chance=lambda _: 1))
    learn(store, audited_release("2", 70, 0, at=DAY, chance=lambda _: 1))
    learn(store, [reflection(n, agent_version="2", **USELESS_REPLY) for n in range(30)])
    compared = release_report(store, None, "1", "2")
    assert (compared.verdict, compared.issues[0].change) == ("unclear", "steady")
    assert release_report(store, None, "2", "1").verdict == "unclear"
    assert "30 more got no clear verdict" in report(store, "--releases", "1", "2").stdout


def test_releases_are_compared_by_the_first_examiner_that_both_have(store):
    learn(store, [*audited_release("1", 100, 0.5, at=0), *release("2", 100, 0, at=DAY)])
    compared = release_report(store, "support", "1", "2")
    assert (compared.verdict, [each.change for each in compared.issues]) == ("unclear", ["unexamined"])
    learn(
        store,
        [late_feedback(f"{name}-{n}", name == "1-0") for name in ("1-0", f"2-{DAY}") for n in range(20)],
    )
    compared = release_report(store, "support", "1", "2")
    assert (compared.verdict, compared.failed[0].after.examined_by) == ("worse", "feedback")


@pytest.mark.parametrize(("given", "verdict", "basis"), [(2, "worse", "mining"), (20, "unclear", "feedback")])
def test_a_little_feedback_does_not_hide_what_all_turns_show(store, given, verdict, basis):
    learn(store, [*release("1", 200, 2, at=0), *release("2", 200, 100, at=DAY)])
    learn(store, [late_feedback(f"{name}-{n}", True) for name in ("1-0", f"2-{DAY}") for n in range(given)])
    compared = release_report(store, "support", "1", "2")
    assert (compared.verdict, compared.failed[0].after.examined_by) == (verdict, basis)
    assert describe_basis(compared).startswith("Too few turns have feedback") == (basis == "mining")


def test_audits_do_not_show_that_a_cause_has_stopped_if_it_was_only_found_with_feedback(store):
    learn(store, audited_release("1", 100, 0.4, at=0, chance=lambda _: 1))
    learn(store, audited_release("2", 100, 0, at=DAY, chance=lambda _: 1))
    assert [each.change for each in release_report(store, None, "1", "2").issues] == ["stopped"]
    learn(store, [late_feedback(f"1-0-{n}", False) for n in range(100)])
    changes = {each.title: each.change for each in release_report(store, None, "1", "2").issues}
    assert changes[REFUNDS] == "unexamined"


def test_the_week_says_for_each_agent_what_began_rose_and_stopped(store):
    rates = {"began": (0, 10), "rose": (5, 40), "stopped": (30, 0), "fell": (50, 10), "steady": (10, 12)}
    for tool, (before, after) in rates.items():
        learn(
            store,
            release(tool, 100, before, at=DAY, tool=tool) + release(tool, 100, after, at=10 * DAY, tool=tool),
        )
    learn(
        store, [reflection("long ago", failure("gone"), at=-10 * DAY), reflection("no time", agent="depot")]
    )
    depot, support = period_reports(store)
    assert (depot.after.turns, support.before.turns, support.after.turns) == (1, 500, 500)
    assert {each.title.split()[0]: each.change for each in support.issues} == {name: name for name in rates}
    [longer] = period_reports(store, "support", since=START)
    assert (longer.before.turns, longer.after.turns) == (1, 1000)


def test_trace_text_stays_text_in_the_markdown(store):
    learn(store, [reflection(1, **cause("![x](http://a.example) `|` @all"), agent="a|b\n# c")])
    printed = report(store).stdout
    assert "| `![x](http://a.example) '\\|' @all` |" in printed
    assert printed.startswith("# `a|b # c`: ")


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (("--agent", "suport"), "no turn of 'suport'; it has support"),
        (("--releases", "1", "3"), "no turn of release '3'; it has 1"),
        (("--since", "yesterday"), "--since takes a past time"),
    ],
)
def test_what_is_not_there_is_refused(store, words, problem):
    learn(store, release("1", 5, 1, at=0))
    result = report(store, *words)
    assert (result.returncode, problem in result.stderr) == (2, True)
