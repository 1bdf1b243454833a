import pytest

from afterwit.learning.lessons.assignment import is_withheld

TRACES = [f"turn-{number}" for number in range(10_000)]


def withheld(lesson_id, share):
    return {trace for trace in TRACES if is_withheld(trace, lesson_id, share)}


def test_shares_of_zero_and_one_are_exact():
    assert withheld("a", 0) == set()
    assert withheld("a", 1) == set(TRACES)


def test_each_lesson_is_withheld_from_its_share_independently_of_others():
    assert len(withheld("a", 0.3)) == pytest.approx(3000, abs=150)
    assert len(withheld("a", 0.3) & withheld("b", 0.3)) == pytest.approx(900, abs=100)


def test_a_trace_id_that_is_not_valid_unicode_gets_an_answer():
    assert is_withheld("\ud800", "a", 1)
