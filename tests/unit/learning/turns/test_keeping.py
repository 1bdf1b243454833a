import time

import pytest

from afterwit.contracts.turns import TurnQuery
from afterwit.learning.history import NotFound
from afterwit.learning.issues.catalog import all_issues, issue_detail
from afterwit.learning.learn import give_feedback, learn
from afterwit.learning.lessons.catalog import lesson_detail
from afterwit.learning.turns import records
from afterwit.learning.turns.catalog import turn_detail, turn_page, turns_by_agent
from afterwit.store.database import Store, StoreError
from tests.support.reflections import DAY, LESSON, activate, failure, late_feedback, reflection, release


def wait(store, days):
    store.now = lambda: time.time() + days * DAY


def test_a_turn_of_any_age_counts_in_rates_and_trends(store):
    learn(store, release("1", 10, 4, at=50 * DAY))
    learn(store, release("2", 10, 1, at=100 * DAY))
    learn(store, release("0", 10, 2, at=-900 * DAY))
    issue = issue_detail(store, LESSON)
    assert (issue.seen, issue.overall.turns, sum(issue.trend)) == (7, 30, 7)
    assert [each.rate for each in issue.releases] == [0.2, 0.4, 0.1]


def test_a_turn_leaves_a_window_after_it_was_learned_and_only_for_a_new_one(store):
    learn(store, [*release("1", 10, 4, at=0), reflection("undated", failure("other"))])
    wait(store, 20)
    learn(store, release("1", 5, 1, at=100))
    wait(store, 31)
    give_feedback(store, late_feedback("undated", False))
    assert turns_by_agent(store) == {"support": 16}
    assert learn(store, [reflection("new")]).expired == 11
    [issue] = all_issues(store)
    assert (issue.seen, issue.overall.turns, turn_page(store, TurnQuery()).total) == (1, 6, 6)
    assert turn_page(store, TurnQuery(search="invalid")).total == 1
    assert turn_detail(store, "r-1-0-0").reflection.failures == 1  # An example outlives the window.
    with pytest.raises(NotFound):
        turn_detail(store, "r-undated")


def test_a_turn_that_left_the_window_counts_in_no_trial_twice(store):
    activate(store)
    shown = reflection(1, at=0, lessons={"shown": [LESSON]})
    learn(store, [shown])
    wait(store, 31)
    learn(store, [reflection("new"), shown])
    assert (turns_by_agent(store), lesson_detail(store, LESSON).trial.own.shown.turns) == ({"support": 2}, 1)


def test_a_turn_that_was_marked_or_audited_keeps_all_that_it_had(store, monkeypatch):
    monkeypatch.setattr(records, "TURNS_WORTH_A_LOOK", 25)
    learn(store, [reflection(n, excerpt={"request": f"Order {n}"}) for n in range(20)])
    learn(store, [reflection("audited", audit={"chance": 1}, verdict="passed", rationale="Fine.")])
    for number in range(20):
        give_feedback(store, late_feedback(number, False, "ada", at=1))
    give_feedback(store, late_feedback(19, True, "ada", at=2))
    learn(store, [reflection(f"urgent-{n}", excerpt={"request": "?"}, priority=0.9) for n in range(30)])
    assert [turn_detail(store, f"r-{n}").request for n in range(20)] == [f"Order {n}" for n in range(20)]
    assert turn_detail(store, "r-audited").reflection.rationale == "Fine."


@pytest.mark.parametrize("events", [(2, 6), (None, None)], ids=["today", "of an earlier release"])
@pytest.mark.parametrize("at_once", [False, True])
def test_a_turn_that_has_grown_replaces_itself_and_keeps_its_feedback(store, events, at_once):
    loop = {"loops": [{"tool": "search", "count": 3}]}
    short = reflection(1, outcome="incomplete", events=events[0], excerpt={"request": "Hi"}, at=0, **loop)
    quoted = {"excerpt": {"request": "Hi", "reply": "Sorry"}}
    long = reflection(1, failure(), events=events[1], tool_calls=2, agent_version="2", at=0, **quoted)
    given = [short, late_feedback(1, False), long, short, long]
    for batch in [given] if at_once else zip(given):
        learn(store, batch)
    [issue] = all_issues(store)
    assert (issue.tool, issue.seen, issue.reported, turns_by_agent(store)) == ("lookup", 1, 1, {"support": 1})
    assert issue.model_dump()["versions"] == {"2": {"turns": 1, "seen": 1}}
    assert turn_detail(store, "r-1").reflection.excerpt.reply == "Sorry"


@pytest.mark.parametrize("moment", ["9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00+14:00", 0])
def test_a_turn_with_a_wrong_clock_counts_and_has_no_time(store, moment):
    learn(store, [reflection(1, failure(), timestamp=moment)])
    assert [turn.timestamp for turn in turn_page(store, TurnQuery()).turns] == [None]
    assert issue_detail(store, LESSON).seen == 1


@pytest.mark.parametrize("is_replaced", [False, True])
def test_nothing_is_saved_to_a_file_that_was_deleted(tmp_path, is_replaced):
    with Store(path := tmp_path / "gone.db") as store:
        learn(store, [reflection(1)])
        path.unlink()
        if is_replaced:
            path.touch()
        with pytest.raises(StoreError, match="was deleted"):
            give_feedback(store, late_feedback(1, False))
