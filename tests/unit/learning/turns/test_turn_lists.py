import pytest

from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.learn import learn
from afterwit.learning.turns.catalog import (
    latest_turns,
    turns_by_agent,
    turns_learned,
    turns_worth_a_look,
)
from tests.support.reflections import DAY, LESSON, failure, late_feedback, reflection

QUOTED = {"excerpt": {"request": "Where is it?"}}


def test_the_latest_turns_are_filtered_and_paged_with_their_feedback(store):
    before = turns_learned(store)
    learn(store, [reflection(number, *[failure()] * (number % 2), **QUOTED) for number in range(4)])
    learn(store, [reflection(4, agent="billing", **QUOTED), reflection(5), late_feedback(2, False)])

    def listed(agent=None, issue_ids=(), only_failed=False, limit=9, offset=0):
        turns, total = latest_turns(store, agent, list(issue_ids), only_failed, limit, offset)
        return [int(turn.reflection_id[2:]) for turn in turns], total

    assert listed(limit=2, offset=1) == ([3, 2], 5)
    assert listed("billing") == ([4], 1)
    assert listed(issue_ids=[LESSON]) == ([3, 1], 2)
    assert listed(only_failed=True) == ([2], 1)
    assert not latest_turns(store, None, [], True, 9, 0)[0][0].feedback.passed
    assert turns_by_agent(store) == {"billing": 1, "support": 5}
    assert (issue_detail(store, LESSON).overall.turns, turns_learned(store) - before) == (5, 6)
    learn(store, [late_feedback(1, False), late_feedback(2, True)])
    assert listed(only_failed=True) == ([1], 1)


@pytest.mark.parametrize("at_once", [True, False])
def test_a_turn_that_has_left_the_window_is_not_listed_though_it_is_an_example(store, at_once):
    turns = [reflection(number, failure(), at=number * 40 * DAY, **QUOTED) for number in (0, 1)]
    for batch in [turns] if at_once else zip(turns):
        learn(store, batch)
    for found, total in latest_turns(store, None, [], False, 9, 0), turns_worth_a_look(store):
        assert ([turn.reflection_id for turn in found], total) == (["r-1"], 1)
