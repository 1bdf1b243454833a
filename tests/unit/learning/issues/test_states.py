import time

import pytest

from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.issues.decisions import ignore, resolve
from afterwit.learning.issues.states import set_rules
from afterwit.learning.learn import learn
from afterwit.settings.lessons import LearningRules
from tests.support.reflections import DAY, LESSON, START, failure, reflection, release

HOUR = 3600


def issue(store):
    return issue_detail(store, LESSON)


def test_an_issue_is_new_for_seven_days_of_turn_time_also_with_no_turn_of_its_own(store):
    learn(store, [reflection(1, failure(), at=0), reflection(2, at=6 * DAY)])
    assert issue(store).state == "new"
    learn(store, [reflection(3, at=8 * DAY)])
    assert issue(store).state == "ongoing"


def test_a_rising_rate_escalates_until_it_settles_and_rising_traffic_does_not(store):
    learn(store, release(None, 200, 4, at=0) + release(None, 600, 12, at=9 * DAY))
    assert issue(store).state == "ongoing"
    learn(store, release(None, 60, 30, at=11 * DAY))
    assert issue(store).state == "escalating"
    learn(store, [reflection("calm", at=13 * DAY)])
    assert issue(store).state == "ongoing"


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_an_old_file_has_each_escalation_that_the_live_stream_had(store, batch_size):
    turns = release(None, 200, 4, at=0)
    # The first burst is diluted within its hour, and the second has two waves.
    turns += release(None, 14, 14, at=2 * DAY) + release(None, 400, 0, at=2 * DAY + 60)
    turns += release(None, 15, 15, at=5 * DAY) + release(None, 15, 15, at=5 * DAY + 9 * HOUR)
    turns += release(None, 5, 0, at=9 * DAY)
    for start in range(0, len(turns), batch_size):
        learn(store, turns[start : start + batch_size])
    ended = issue(store)
    assert ended.state == "ongoing"
    assert [each.action for each in ended.history] == ["opened", "escalating", "escalating"]


def test_earlier_releases_do_not_reopen_it_but_that_release_or_a_later_one_does(store):
    learn(store, release("1.9", 100, 20, at=0))
    resolve(store, LESSON, "ada", "1.10")
    learn(store, release("1.10", 10, 0, at=HOUR) + release("1.9", 50, 10, at=2 * HOUR))
    learn(store, [reflection("no release", failure(), at=2 * HOUR)])
    assert (issue(store).state, issue(store).fix.verdict) == ("resolved", "needs_more_turns")
    learn(store, release("1.10", 90, 0, at=3 * HOUR))
    assert (issue(store).state, issue(store).fix.verdict) == ("resolved", "worked")
    learn(store, release("nightly", 50, 10, at=4 * HOUR))
    regressed = issue(store)
    assert (regressed.state, regressed.fix.verdict) == ("regressed", "did_not_work")
    assert "worked in 1.10, but the issue came back" in regressed.fix.detail
    assert [(name, each.turns, each.seen) for name, each in regressed.versions.items()] == [
        ("1.9", 150, 30),
        ("1.10", 100, 0),
        ("nightly", 50, 10),
    ]
    assert regressed.releases[0].interval == pytest.approx((0.144, 0.271), abs=0.001)
    assert [each.action for each in regressed.history] == ["opened", "resolved", "regressed"]


def test_releases_are_ordered_by_turn_time_whichever_is_learned_first(store):
    learn(store, release("b", 5, 0, at=DAY) + release("c", 5, 1, at=2 * DAY))
    assert resolve(store, LESSON, "ada", "b").state == "regressed"
    learn(store, release("c", 5, 0, at=0))
    assert (list(issue(store).versions), issue(store).state) == (["c", "b"], "resolved")


def test_a_release_that_was_skipped_still_lets_the_next_one_regress(store):
    learn(store, release("1", 5, 1, at=0))
    resolve(store, LESSON, "ada", "2")
    learn(store, release("3", 5, 1, at=DAY))
    assert issue(store).state == "regressed"


@pytest.mark.parametrize(
    ("named", "failing", "state"),
    [("1.5", "1.4.1", "resolved"), ("1.5", "1.10", "regressed"), ("v1.4", "1.4", "regressed")],
)
def test_until_the_named_release_is_seen_numbers_tell_a_hotfix_from_a_later_one(store, named, failing, state):
    learn(store, release("1.4", 5, 1, at=0))
    resolve(store, LESSON, "ada", named)
    learn(store, release(failing, 5, 1, at=DAY))
    assert issue(store).state == state


@pytest.mark.parametrize("version", [None, "1.5"])
def test_with_no_versions_time_decides(store, version):
    learn(store, release(None, 100, 30, at=100))
    store.now = lambda: START + 250
    resolve(store, LESSON, "ada", version)
    store.now = lambda: START + 3 * DAY
    learn(
        store,
        [
            reflection("came late", failure(), at=50),
            *release(None, 60, 0, at=300),
            *release(None, 40, 0, at=DAY),
        ],
    )
    fix = issue(store).fix
    assert (issue(store).state, fix.verdict, fix.before.seen, fix.after.turns) == (
        "resolved",
        "worked",
        31,
        100,
    )
    learn(store, release(None, 20, 6, at=2 * DAY))
    assert issue(store).state == "regressed"
    assert resolve(store, LESSON, "ada", version).state == "resolved"


def test_a_turn_with_no_time_regresses_it_unless_it_was_learned_before(store):
    learn(store, [reflection(1, failure())])
    resolve(store, LESSON, "ada")
    learn(store, [reflection(1, failure())])
    assert issue(store).state == "resolved"
    learn(store, [reflection(2, failure())])
    assert issue(store).state == "regressed"


def test_a_resolved_issue_and_its_verdict_outlast_the_window(store):
    set_rules(store, LearningRules(window_days=1))
    learn(store, release("1", 100, 30, at=0))
    resolve(store, LESSON, "ada", "2")
    store.now = lambda: time.time() + 5 * DAY
    learn(store, release("2", 100, 0, at=5 * DAY))
    assert (issue(store).seen, issue(store).state, issue(store).fix.verdict) == (0, "resolved", "worked")


def test_an_ignored_issue_is_counted_and_stays_ignored(store):
    learn(store, release(None, 100, 2, at=0))
    ignore(store, LESSON, "ada")
    learn(store, release(None, 50, 50, at=2 * DAY))
    assert (issue(store).state, issue(store).seen) == ("ignored", 52)
