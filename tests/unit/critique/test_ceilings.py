from hypothesis import given
from hypothesis import strategies as st

from afterwit.critique.selection.ceilings import Ceilings
from afterwit.settings.critique import CeilingSettings

HOUR, DAY = 3600, 86400
MIDNIGHT = 20_000 * DAY


def budget(process="one", **ceilings):
    return Ceilings(CeilingSettings(**ceilings), process)


def test_ten_thousand_calls_a_day_are_the_default():
    spent = budget()
    for _ in range(10_000):
        assert spent.in_the_way(1, 1, MIDNIGHT) is None
        spent.reserve(1, 1, MIDNIGHT)
    assert spent.in_the_way(1, 1, MIDNIGHT + DAY - 1) == "calls_per_day"
    assert spent.in_the_way(1, 1, MIDNIGHT + DAY) is None


def test_a_ceiling_of_zero_allows_nothing():
    spent = budget(max_calls_per_hour=0)
    assert (spent.in_the_way(0, 0, MIDNIGHT), spent.has_spare(MIDNIGHT)) == ("calls_per_hour", False)


def test_settling_returns_what_was_not_used():
    spent = budget(max_tokens_per_hour=100)
    reservation = spent.reserve(80, 0, MIDNIGHT)
    assert spent.in_the_way(80, 0, MIDNIGHT) == "tokens_per_hour"
    spent.settle(reservation, 20, 0)
    assert spent.in_the_way(80, 0, MIDNIGHT) is None


def test_a_request_that_spans_two_hours_is_charged_to_the_first():
    spent = budget(max_tokens_per_hour=100, max_tokens_per_day=100)
    reservation = spent.reserve(80, 0, MIDNIGHT + HOUR - 1)
    spent.reserve(50, 0, MIDNIGHT + HOUR)
    spent.settle(reservation, 10, 0)
    used = spent.used(MIDNIGHT + HOUR)
    assert (used["tokens_per_hour"], used["tokens_per_day"]) == (0.5, 0.6)


def test_a_clock_that_steps_back_refills_nothing():
    spent = budget(max_calls_per_hour=1)
    spent.reserve(0, 0, MIDNIGHT)
    assert spent.in_the_way(0, 0, MIDNIGHT - 1) == spent.in_the_way(0, 0, MIDNIGHT) == "calls_per_hour"


@given(st.permutations(range(4)))
def test_another_process_counts_by_its_latest_memory_in_any_order(order):
    other, spent = budget("other"), budget(max_spend_per_hour=10, max_spend_per_day=10)
    records = []
    for _ in range(4):
        other.reserve(0, 1, MIDNIGHT)
        records += other.take_state()
    for index in order:
        spent.load_state(records[index], MIDNIGHT)
    shares = [spent.used(MIDNIGHT + later) for later in (0, HOUR, DAY)]
    assert [(used["spend_per_hour"], used["spend_per_day"]) for used in shares] == [
        (0.4, 0.4),
        (0, 0.4),
        (0, 0),
    ]


def test_an_allowance_is_shared_with_other_processes():
    other, spent = budget("other"), budget()
    assert other.take("allowance", 2, MIDNIGHT)
    spent.load_state(*other.take_state(), MIDNIGHT)
    assert [spent.take("allowance", 2, MIDNIGHT) for _ in range(2)] == [True, False]
