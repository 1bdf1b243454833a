import pytest

from afterwit.contracts import Feedback
from afterwit.critique.late_feedback import with_feedback
from afterwit.errors import Unreadable
from afterwit.mining import has_failed
from afterwit.mining.feedback import UNEXPLAINED
from afterwit.text.redaction import Redactor
from afterwit.turns.feedback import read_feedback
from tests.support.judging import Bench
from tests.support.mining import MINER, call, failed_call, mine, reply, turn_of

ASKED = {"operation": "request_received", "text": "Refund my order."}
RECOVERED = [*failed_call("search"), *call("search")]


def said(**fields):
    return {"operation": "feedback_received", **fields}


def judged(*parts):
    return Bench().at_once(MINER.mine(turn_of(ASKED, *parts)))


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ({"passed": False}, False),
        ({"passed": "TRUE"}, True),
        ({"score": 0}, False),
        ({"score": "0.49"}, False),
        ({"score": 0.5}, True),
        ({"score": 0.9, "passed": False}, False),
    ],
)
def test_passed_or_a_score_decides(given, passed):
    assert mine(ASKED, said(**given), reply()).feedback.passed is passed


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"score": 4}, "bad_score"),
        ({"score": "NaN"}, "bad_score"),
        ({"score": [1]}, "bad_score"),
        ({"passed": "maybe"}, "bad_passed"),
        ({"comment": "hm"}, "no_verdict"),
    ],
)
def test_bad_feedback_names_its_cause_and_costs_the_turn_nothing(given, cause):
    turn = turn_of(ASKED, said(**given), reply())
    with pytest.raises(Unreadable) as raised:
        read_feedback(turn.events[1], Redactor())
    assert (raised.value.cause, MINER.mine(turn).feedback) == (cause, None)


def test_the_newest_word_of_each_person_counts_even_if_their_names_are_redacted():
    down, up = said(passed=False, by="ann@example.com", comment="password=hunter22"), said(passed=True)
    overruled = mine(ASKED, down, up | {"by": "ann@example.com"}, reply())
    disputed = mine(ASKED, down, up | {"by": "bob@example.com"}, reply())
    assert (overruled.feedback.passed, disputed.feedback.passed) == (True, False)
    assert not any(secret in disputed.model_dump_json() for secret in ("ann@", "hunter22"))


@pytest.mark.parametrize("calls", [call("search"), RECOVERED])
def test_a_reported_failure_is_never_clean_and_is_not_blamed_on_a_recovered_error(calls):
    reflection = judged(calls, said(passed=False), reply())
    assert (reflection.source, reflection.signature) == ("rules", UNEXPLAINED)
    assert reflection.priority > 0.9
    assert has_failed(reflection)


def test_an_unrecovered_failure_explains_a_reported_one():
    reflection = judged(failed_call("search"), said(passed=False), reply())
    assert reflection.signature == reflection.failure_path[0].signature
    assert not any(signal.signature for signal in reflection.signals)


def test_a_turn_reported_as_passed_ranks_below_any_other_and_is_suspected_of_nothing():
    unable = reply("Sorry, I do not have access to that.")
    assert mine(ASKED, unable).signature
    assert mine(ASKED, said(passed=True), unable).signature is None
    assert mine(ASKED, failed_call("pay"), said(passed=True), unable).priority < mine(ASKED, reply()).priority


@pytest.mark.parametrize("calls", [call("search"), RECOVERED, failed_call("search")])
@pytest.mark.parametrize("passed", [False, True])
def test_late_feedback_gives_what_it_would_have_within_the_turn_whatever_came_before(calls, passed):
    late = with_feedback(judged(calls, reply()), Feedback(passed=not passed))
    late, within = with_feedback(late, Feedback(passed=passed)), judged(calls, reply(), said(passed=passed))
    assert late.model_dump(exclude={"excerpt", "events"}) == within.model_dump(exclude={"excerpt", "events"})
