"""Does a lesson help? A confidence sequence for the difference between two rates.

The interval is Robbins's normal mixture boundary: it is meant to hold at all sample sizes at once,
so acting on it the moment it excludes zero costs no validity. It depends on the counts alone.
"""

import math

from afterwit.contracts.lessons import Comparison, Effect, Group, Trial

# 5% in all, shared by the two comparisons of a trial.
ALPHA = 0.025
# The normal approximation is not trusted with less.
MIN_GROUP = 30
# The mixture's variance, in squared standard deviations: tightest for effects such as 10% to 6%.
_MIXTURE = 0.02


def group(turns: int, failed: int) -> Group:
    return Group(turns=turns, failed=failed, rate=failed / turns if turns else None)


def compare(shown: Group, withheld: Group) -> Comparison:
    return Comparison(shown=shown, withheld=withheld, interval=_interval(shown, withheld))


def effect_of(trial: Trial, min_benefit: float) -> Effect:
    """Harm on either measure outweighs help on the other."""
    own, overall = trial.own.interval, trial.overall.interval
    if own is None or overall is None:
        return "unknown"
    if own[0] > 0 or overall[0] > 0:
        return "harms"
    if own[1] < 0 or overall[1] < 0:
        return "helps"
    # Relative to the rate, or a lesson that ended a rare failure could never count as a benefit.
    greatest_benefit = -own[0]
    return "no_effect" if greatest_benefit < min_benefit * (trial.own.withheld.rate or 0) else "unknown"


def describe(comparison: Comparison) -> str:
    def rate(counted: Group) -> str:
        share = "" if counted.rate is None else f"{counted.rate:.1%} "
        return f"{share}({counted.failed:,} of {counted.turns:,})"

    rates = f"shown {rate(comparison.shown)}, withheld {rate(comparison.withheld)}"
    if comparison.interval is None:
        return f"{rates}; each group needs {MIN_GROUP} turns"
    low, high = comparison.interval
    return f"{rates}; difference {low * 100:+.1f} to {high * 100:+.1f} points"


def _interval(shown: Group, withheld: Group) -> tuple[float, float] | None:
    if min(shown.turns, withheld.turns) < MIN_GROUP:
        return None
    size = 1 / (1 / shown.turns + 1 / withheld.turns)
    # With rare failures and unequal groups, each estimate is too small on one side: take the larger.
    pooled = _variance(shown.turns + withheld.turns, shown.failed + withheld.failed) / size
    apart = sum(_variance(each.turns, each.failed) / each.turns for each in (shown, withheld))
    information = size * _MIXTURE
    boundary = (1 + 1 / information) * (math.log1p(information) - 2 * math.log(ALPHA))
    radius = math.sqrt(max(pooled, apart) * boundary)
    difference = shown.failed / shown.turns - withheld.failed / withheld.turns
    return max(-1, difference - radius), min(1, difference + radius)


def _variance(turns: int, failed: int) -> float:
    """Of one turn. One turn of each kind is added, so that no failures yet does not read as certainty."""
    rate = (failed + 1) / (turns + 2)
    return rate * (1 - rate)
