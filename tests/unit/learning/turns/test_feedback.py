from itertools import permutations

import pytest

from afterwit.contracts.turns import TurnQuery
from afterwit.learning.issues.catalog import all_issues
from afterwit.learning.learn import give_feedback, learn, settle_critique
from afterwit.learning.lessons.effect import TraceSums
from afterwit.learning.lessons.review import approve, retire
from afterwit.learning.lessons.trials import evidence_of
from afterwit.learning.turns.catalog import turn_detail, turn_page
from afterwit.learning.turns.feedback import awaiting_critique, count_unjoined, reported_turns
from afterwit.mining.feedback import UNEXPLAINED
from afterwit.store import lessons as lesson_rows
from tests.support.reflections import LESSON, activate, critique, failure, late_feedback, reflection

TRACE = {"telemetry_ref": {"trace_id": "turn-1"}}


def counted(store):
    return [(issue.signature, issue.seen, issue.reported) for issue in all_issues(store)]


def verdicts(store):
    return {turn.reflection_id: given.passed for turn, given in reported_turns(store)}


def evidence(store, measure):
    with store.reading() as db:
        found = evidence_of(db, [lesson_rows.by_id(db, [LESSON])[LESSON]])
    return list(found[LESSON].get((measure, True), TraceSums())[:4])


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_the_newest_feedback_counts_in_whatever_order_it_is_read(store, order):
    turn = reflection(1, at=0, excerpt={"request": "Cancel it."})
    records = turn, late_feedback(1, True, "ada", at=10), late_feedback(1, False, "ada", at=20)
    for number in order:
        learn(store, [records[number]])
    assert learn(store, records).feedback == {"repeated": 2}
    assert (counted(store), count_unjoined(store)) == ([(UNEXPLAINED, 1, 1)], 0)
    detail = turn_detail(store, "r-1")
    assert (detail.reflection.excerpt.request, detail.awaits_critique, len(detail.feedback)) == (
        "Cancel it.",
        True,
        2,
    )
    assert turn_page(store, TurnQuery(show="worth_a_look")).total == 0


def test_one_failure_outweighs_anothers_pass_until_it_is_taken_back(store):
    learn(store, [reflection(1), late_feedback(1, False, "ada"), late_feedback(1, True, "bo")])
    assert counted(store) == [(UNEXPLAINED, 1, 1)]
    learn(store, [late_feedback(1, True, "ada")])
    assert (counted(store), awaiting_critique(store, 9)) == ([], [])


def test_feedback_changes_the_harm_of_a_failure_and_not_its_count(store):
    learn(store, [reflection(1, failure())])
    harms = []
    for passed in False, True:
        learn(store, [late_feedback(1, passed)])
        assert counted(store) == [("sig-lookup", 1, not passed)]
        harms.append(next(all_issues(store)).harm)
    assert harms[1] < 0.1 < 0.9 < harms[0]
    assert awaiting_critique(store, 9) == []


def test_feedback_is_about_the_turn_it_names_or_else_the_last_one_when_it_was_given(store):
    learn(store, [reflection("a", turn_id="a", at=0, **TRACE), late_feedback(1, False, at=50)])
    learn(store, [reflection(name, at=at, **TRACE) for name, at in (("b", 10), ("c", 99), ("d", 100))])
    assert verdicts(store) == {"r-b": False}
    learn(store, [late_feedback(1, True, turn_id="a"), late_feedback(1, True)])
    assert give_feedback(store, late_feedback(1, False, "page"), "r-c") == "joined"
    assert verdicts(store) == {"r-a": True, "r-b": False, "r-c": False, "r-d": True}
    assert counted(store) == [(UNEXPLAINED, 2, 2)]


def test_an_unknown_trace_is_counted_and_stops_nothing(store):
    learned = learn(
        store, [late_feedback("absent", False), reflection(1, failure()), late_feedback(1, False)]
    )
    assert (learned.feedback, count_unjoined(store)) == ({"unknown_trace": 1, "joined": 1}, 1)


def test_a_late_critique_replaces_the_rules_judgment_and_the_turn_counts_once(store):
    ref = {"trace_id": "turn-1", "topic": "events", "partition": 0, "first_offset": 4, "last_offset": 9}
    learn(
        store,
        [
            reflection(1, telemetry_ref=ref, agent_version="1"),
            late_feedback(1, False, comment="Wrong order."),
        ],
    )
    [(waiting, given)] = awaiting_critique(store, 9)
    assert (waiting.telemetry_ref.last_offset, given.comment) == (9, "Wrong order.")
    signals = [{"name": "broke_rule", "tool": "refund", "signature": "rule"}]
    judged = reflection(
        1,
        agent_version="1",
        signals=signals,
        signature="rule",
        feedback=given,
        has_proposal=True,
        **critique("Ask before refund."),
    )
    for _ in range(2):
        settle_critique(store, "r-1", judged)
    [issue] = all_issues(store)
    assert (issue.signature, issue.proposal, issue.model_dump()["versions"]) == (
        "rule",
        "Ask before refund.",
        {"1": {"turns": 1, "seen": 1}},
    )
    learn(store, [reflection(1), late_feedback(1, False, "bo")])
    assert (counted(store), awaiting_critique(store, 9)) == ([("rule", 1, 1)], [])


def test_a_turn_with_only_a_weak_signal_looked_clean_too_and_a_judged_one_did_not(store):
    weak = {"signals": [{"name": "lacks_means", "signature": "means"}], "signature": "means"}
    learn(store, [reflection(1, **weak), reflection(2, failure(), **critique())])
    learn(store, [late_feedback(1, False), late_feedback(2, False)])
    assert [turn.reflection_id for turn, _ in awaiting_critique(store, 9)] == ["r-1"]


def test_a_turn_that_cannot_be_critiqued_stays_counted_and_waits_no_longer(store):
    learn(store, [reflection(1), late_feedback(1, False)])
    settle_critique(store, "r-1", None)
    learn(store, [late_feedback(1, False, "bo")])
    assert (counted(store), awaiting_critique(store, 9)) == ([(UNEXPLAINED, 1, 1)], [])


def test_a_trial_sums_by_trace_takes_late_feedback_and_keeps_each_texts_evidence(store):
    activate(store)
    shown = {"lessons": {"shown": [LESSON]}}
    learn(store, [reflection("a", failure(), **TRACE, **shown), reflection(2, **shown)])
    learn(store, [reflection("b", **TRACE, **shown), late_feedback(2, False), late_feedback(1, True)])
    expected = {"own": [2, 3, 1, 5], "overall": [2, 3, 2, 5], "reported": [2, 2, 1, 2]}
    assert {measure: evidence(store, measure) for measure in expected} == expected
    text = retire(store, LESSON, "ada").text
    approve(store, LESSON, "ada", force=True)
    assert evidence(store, "own") == expected["own"]
    approve(store, LESSON, "ada", "Ask before lookup.")
    assert evidence(store, "own") == [0] * 4
    approve(store, LESSON, "ada", text)
    assert evidence(store, "own") == expected["own"]
