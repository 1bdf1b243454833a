"""How often an issue occurs, with an interval, and whether a fix has changed that."""

import math

from afterwit.contracts.issues import Fix, FixVerdict, Rate

_Z_95 = 1.96


def rate_of(turns: int, seen: int, z: float = _Z_95) -> Rate:
    """With Wilson's interval, which holds also when nothing was seen."""
    # The first release counted an issue's turns, but not the agent's.
    turns = max(turns, seen)
    if not turns:
        return Rate(turns=0, seen=0, rate=None, interval=(0, 1))
    middle = (seen + z * z / 2) / (turns + z * z)
    radius = z * math.sqrt(seen * (turns - seen) / turns + z * z / 4) / (turns + z * z)
    return Rate(
        turns=turns, seen=seen, rate=seen / turns, interval=(max(0, middle - radius), min(1, middle + radius))
    )


def fix_of(before: Rate, after: Rate, releases_after: dict[str, Rate]) -> Fix:
    """A fix worked if it surely removed half of the issue, and did not if half surely remains."""
    half = (before.rate or 0) / 2
    releases = list(releases_after.items())

    def remains(rate: Rate) -> bool:
        return rate.seen > 0 and rate.interval[0] > half

    def is_gone(rate: Rate) -> bool:
        return rate.interval[1] < min(half, before.interval[0])

    def fix(verdict: FixVerdict, words: str, rate: Rate = after, when: str = "after") -> Fix:
        detail = f"{words}: {describe(before)} before, and {describe(rate)} {when}."
        return Fix(verdict=verdict, detail=detail, before=before, after=after)

    for name, rate in releases:
        if remains(rate):
            came_back = f"The fix worked in {releases[0][0]}, but the issue came back"
            words = came_back if is_gone(releases[0][1]) else "The fix did not work"
            return fix("did_not_work", words, rate, f"in {name}")
    if remains(after):
        return fix("did_not_work", "The fix did not work")
    return (
        fix("worked", "The fix worked" + ", though not in every turn" * (after.seen > 0))
        if is_gone(after)
        else fix("needs_more_turns", "The fix needs more turns to tell")
    )


def describe(rate: Rate) -> str:
    return "no turns" if rate.rate is None else f"{rate.rate:.1%} ({rate.seen:,} of {rate.turns:,} turns)"
