"""The three tests that make a candidate ready for review."""

import re

from afterwit.contracts.lessons import GateTest
from afterwit.contracts.reflection import Scope

# Three calendar days span more than 24 hours, wherever midnight falls in an outage.
LASTING_DAYS = 3

_WHO_CAN_ACT = {
    "agent": "The agent can act on it.",
    "tool": "Only the tool's author can fix it, so it never goes into a prompt.",
    "platform": "Only the operators can fix it, so it never goes into a prompt.",
}
_SEPARATORS = re.compile(r"[\W_]+")


def actionable(scope: Scope) -> GateTest:
    return GateTest(name="actionable", passed=scope == "agent", detail=_WHO_CAN_ACT[scope])


def grounded(text: str, subject: str) -> GateTest:
    passed = names(text, subject)
    if subject:
        detail = f"Its text {'names' if passed else 'does not name'} {subject}."
    else:
        detail = "It rests on no tool, check or signal."
    return GateTest(name="grounded", passed=passed, detail=detail)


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


def names(text: str, subject: str) -> bool:
    """Whether `subject` stands in `text` as whole words, however they are joined or capitalised."""
    words = _words(subject)
    return (
        bool(words) and re.search(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", _words(text)) is not None
    )


def _words(text: str) -> str:
    return _SEPARATORS.sub(" ", text.casefold()).strip()
