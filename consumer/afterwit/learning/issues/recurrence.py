"""Whether an issue is borne out: it recurs, and no passing outage explains it."""

from afterwit.contracts.lessons import GateTest

# Three calendar days span more than 24 hours, wherever midnight falls in an outage.
LASTING_DAYS = 3


def borne_out(seen: int, transient: int, days: int, min_turns: int) -> GateTest:
    """Of the `seen` turns, `transient` had a failure that an outage could explain."""
    needed_days = min(LASTING_DAYS, min_turns) if seen - transient < min_turns else 0
    if seen < min_turns:
        detail = f"Seen in {seen} of the {min_turns} turns needed."
    elif needed_days and not days:
        detail = "It may be a passing outage: its turns have no `timestamp` to show that it lasts."
    elif days < needed_days:
        detail = f"It may be a passing outage: seen on {days} of the {needed_days} days needed."
    else:
        detail = f"Seen in {seen:,} turn{'s' * (seen != 1)}" + (
            f" on {days} days." if needed_days > 1 else "."
        )
    return GateTest(name="borne_out", passed=seen >= min_turns and days >= needed_days, detail=detail)
