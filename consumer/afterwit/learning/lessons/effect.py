"""Does a lesson help? A confidence sequence for the difference between two rates of failed turns.

Lessons are withheld by trace, so a rate's variance is estimated from whole traces, whose turns may be alike.
The interval is Robbins's normal mixture boundary: it is meant to hold at all sample sizes at once,
so acting on it the moment it excludes zero costs no validity.
"""

import math
from typing import NamedTuple

from afterwit.contracts.lessons import Comparison, Effect, Group, Trial

# 5% in all, shared by the three comparisons of a trial.
ALPHA = 0.05 / 3
# The normal approximation is not trusted with fewer traces.
MIN_GROUP = 30
# The mixture's variance, in squared standard deviations: tightest for effects such as 10% to 6%.
_MIXTURE = 0.02


class TraceSums(NamedTuple):
    """Sums over the traces of one group. A trace has some `turns`, of which some `failed`."""

    traces: int = 0
    turns: int = 0
    failed: int = 0
    turns_squared: int = 0
    failed_squared: int = 0
    turns_by_failed: int = 0

    @classmethod
    def of_trace(cls, turns: int, failed: int) -> "TraceSums":
        return cls(int(turns > 0), turns, failed, turns * turns, failed * failed, turns * failed)

    @property
    def size(self) -> float:
        """How many traces of equal length these are worth (Kish): fewer, if a few long ones dominate."""
        return self.turns**2 / self.turns_squared if self.turns else 0

    @property
    def variance(self) -> float:
        """Of a trace's rate. A failed and a clean trace are added, lest no failures yet read as certainty."""
        length = self.turns_squared / self.turns
        rate = (self.failed + length) / (self.turns + 2 * length)
        spread = self.failed_squared - 2 * rate * self.turns_by_failed + rate**2 * self.turns_squared
        return (spread + length**2 * (rate**2 + (1 - rate) ** 2)) / (self.turns_squared + 2 * length**2)


def compare(shown: TraceSums, withheld: TraceSums) -> Comparison:
    return Comparison(shown=_group(shown), withheld=_group(withheld), interval=_interval(shown, withheld))


def effect_of(trial: Trial, min_benefit: float) -> Effect:
    """A clear difference in success decides. Else, harm on either rate outweighs help on the other."""
    signs = [_sign(trial.reported)] if _sign(trial.reported) else [_sign(trial.own), _sign(trial.overall)]
    if any(signs):
        return "harms" if 1 in signs else "helps"
    if trial.own.interval is None:
        return "unknown"
    # Relative to the rate, or a lesson that ended a rare failure could never count as a benefit.
    greatest_benefit = -trial.own.interval[0]
    return "no_effect" if greatest_benefit < min_benefit * (trial.own.withheld.rate or 0) else "unknown"


def deciding_measure(trial: Trial, has_own_failure: bool) -> str:
    """The name of the comparison that `effect_of` goes by."""
    if _sign(trial.reported):
        return "reported"
    own, overall = _sign(trial.own), _sign(trial.overall)
    return "overall" if not has_own_failure or (overall and own != 1 and own != overall) else "own"


def verdict_of(trial: Trial) -> str:
    """Which differences are clear, in words, and what is known of success."""
    if not any(each.shown.turns or each.withheld.turns for each in (trial.overall, trial.reported) if each):
        return (
            "No turn has counted toward its trial yet. An agent's turns must say which lessons they recalled."
        )
    rates = ("its own failure", trial.own), ("failure of any kind", trial.overall)
    clear = [
        f"{name} is {'rarer' if _sign(each) < 0 else 'more common'}" for name, each in rates if _sign(each)
    ]
    failures = f"With it, {' and '.join(clear)}." if clear else "Failures do not clearly differ."
    if trial.reported is None:
        return f"{failures} No turn has feedback, so success is not measured."
    if sign := _sign(trial.reported):
        return f"By feedback, {'more' if sign < 0 else 'fewer'} turns succeed with it. {failures}"
    return f"{failures} By feedback, success does not clearly differ."


def rates_of(trial: Trial, has_own_failure: bool = True) -> list[str]:
    """A line for each comparison."""
    lines = [f"Success, by feedback: {describe(trial.reported, successes=True)}"] if trial.reported else []
    lines += [f"Its own failure: {describe(trial.own)}"] if has_own_failure else []
    return [*lines, f"Any failure: {describe(trial.overall)}"]


def describe(comparison: Comparison, successes: bool = False) -> str:
    """In failed turns or, with `successes`, in the others."""

    def rate(group: Group) -> str:
        count = group.turns - group.failed if successes else group.failed
        share = f"{count / group.turns:.1%} " if group.turns else ""
        traces = f" turns in {group.traces:,} traces" if group.traces != group.turns else ""
        return f"{share}({count:,} of {group.turns:,}{traces})"

    rates = f"shown {rate(comparison.shown)}, withheld {rate(comparison.withheld)}"
    if comparison.interval is None:
        return f"{rates}; each group needs {MIN_GROUP} traces, or more if their lengths differ"
    low, high = sorted(-bound if successes else bound for bound in comparison.interval)
    return f"{rates}; difference {low * 100:+.1f} to {high * 100:+.1f} points"


def _sign(comparison: Comparison | None) -> int:
    """1 if shown turns clearly fail more often, -1 if less often, and else 0."""
    low, high = (comparison and comparison.interval) or (0, 0)
    return (low > 0) - (high < 0)


def _group(sums: TraceSums) -> Group:
    rate = sums.failed / sums.turns if sums.turns else None
    return Group(turns=sums.turns, failed=sums.failed, rate=rate, traces=sums.traces)


def _interval(shown: TraceSums, withheld: TraceSums) -> tuple[float, float] | None:
    if min(shown.size, withheld.size) < MIN_GROUP:
        return None
    size = 1 / (1 / shown.size + 1 / withheld.size)
    # With rare failures and unequal groups, each estimate is too small on one side: take the larger.
    pooled = TraceSums(*map(sum, zip(shown, withheld, strict=True))).variance / size
    apart = shown.variance / shown.size + withheld.variance / withheld.size
    information = size * _MIXTURE
    boundary = (1 + 1 / information) * (math.log1p(information) - 2 * math.log(ALPHA))
    radius = math.sqrt(max(pooled, apart) * boundary)
    difference = shown.failed / shown.turns - withheld.failed / withheld.turns
    return max(-1, difference - radius), min(1, difference + radius)
