import pytest

from afterwit.contracts.lessons import Trial
from afterwit.learning.lessons.effect import TraceSums, compare, effect_of, verdict_of
from tests.support.trials import SimulatedTrial


def group(traces, failed, length=1):
    """Of traces of one length, whose turns all end alike."""
    squares = failed * length**2
    return TraceSums(traces, traces * length, failed * length, traces * length**2, squares, squares)


@pytest.mark.parametrize(
    "case",
    [
        SimulatedTrial(lengths=(10,)),
        SimulatedTrial(lengths=(*[1] * 50, 10, 100), success=(0.5, 0.5)),
        SimulatedTrial(own=(0.005, 0.005), other=0.2, withhold=0.1),
    ],
)
def test_at_most_5_percent_of_useless_lessons_are_ever_called_helpful_or_harmful(case):
    called = [bool({"helps", "harms"} & set(case.judge(seed, every=300)[1])) for seed in range(100)]
    assert sum(called) <= 5


def test_ten_like_turns_are_worth_one():
    single, tenfold = (compare(group(700, 14, length), group(300, 30, length)) for length in (1, 10))
    assert tenfold.interval == pytest.approx(single.interval)


def test_one_very_long_trace_decides_nothing():
    shown = TraceSums(*map(sum, zip(group(100, 0), group(1, 1, length=5000), strict=True)))
    assert compare(shown, group(100, 0)).interval is None


RARER, SAME, COMMONER = (compare(group(1000, failed), group(1000, 300)) for failed in (100, 300, 500))


@pytest.mark.parametrize(
    ("own", "reported", "effect", "words"),
    [
        (RARER, None, "helps", "success is not measured"),
        (RARER, SAME, "helps", "success does not clearly differ"),
        (RARER, COMMONER, "harms", "fewer turns succeed with it. With it, its own failure is rarer."),
        (COMMONER, RARER, "helps", "more turns succeed with it. With it, its own failure is more common."),
    ],
)
def test_a_clear_difference_in_success_decides_and_the_verdict_says_so(own, reported, effect, words):
    trial = Trial(own=own, overall=SAME, reported=reported)
    assert effect_of(trial, 0.25) == effect
    assert words in verdict_of(trial)
