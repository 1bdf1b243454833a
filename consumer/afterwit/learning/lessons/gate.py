"""The tests that a lesson must pass to be ready for review."""

import re
from itertools import pairwise

from afterwit.contracts.lessons import Basis, GateTest
from afterwit.contracts.reflection import VIOLATION, Scope
from afterwit.mining.advice import FOR_SIGNALS

MAX_TEXT = 800
CONTRADICTED = "But many calls work without this, so the tool has changed or only some calls need it."

_WHO_CAN_ACT = {
    "agent": "The agent can act on it.",
    "tool": "Only the tool's author can fix it, so it never goes into a prompt.",
    "platform": "Only the operators can fix it, so it never goes into a prompt.",
}
# Three calendar days span more than 24 hours, wherever midnight falls in an outage.
LASTING_DAYS = 3
_IN_A_WORD = "abcdefghijklmnopqrstuvwxyz0123456789"
_SEPARATORS = re.compile(r"[\W_]+")
_AS_SPACES = bytes(byte if chr(byte) in _IN_A_WORD else ord(" ") for byte in range(256))


def actionable(scope: Scope) -> GateTest:
    return GateTest(name="actionable", passed=scope == "agent", detail=_WHO_CAN_ACT[scope])


def grounded(text: str, subject: str, basis: Basis | None = None) -> GateTest:
    passed = names(text, subject)
    if basis and basis.excused:
        passed, detail = (
            False,
            f"A model judged that {basis.excused} of its turns passed, and too few are left.",
        )
    elif basis and is_contradicted(basis):
        passed, detail = False, f"{_agreement(basis)}. {CONTRADICTED}"
    elif basis and basis.kind == "none":
        passed, detail = False, "The turns agree on no rule that holds, so a person must word it."
    elif subject == VIOLATION:
        passed, detail = True, "It rests on a policy that an operator wrote."
    elif subject in FOR_SIGNALS:  # A signal's name would mean nothing to an agent.
        passed, detail = True, "It is about the whole turn, and has no tool to name."
    elif subject:
        detail = f"Its text {'names' if passed else 'does not name'} {subject}."
    else:
        detail = "It rests on no tool, check or signal."
    if passed and basis:
        detail = evidence_for(basis)
    return GateTest(name="grounded", passed=passed, detail=detail)


def borne_out(seen: int, transient: int, days: int, min_turns: int) -> GateTest:
    """It recurs, and no outage explains it. Of `seen` turns, `transient` may have met one."""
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


def is_contradicted(basis: Basis) -> bool:
    """Whether it is a repair that turns agree on, but that calls which worked go against."""
    return basis.kind == "none" and bool(basis.edits)


def _agreement(basis: Basis) -> str:
    endings = ", ".join(f"{count} {ending}" for ending, count in sorted(basis.endings.items()))
    return f"{basis.agreeing} of {basis.repaired} turns that repaired it agree ({endings})"


def evidence_for(basis: Basis) -> str:
    """What a reviewer should know of where a text came from."""
    if basis.kind == "repair":
        return f"{_agreement(basis)}."
    return "No turns agree on a repair, so it rests on what the error shows in most of them."


def is_fit(scope: Scope, text: str, subject: str, basis: Basis | None = None) -> bool:
    """The store keeps this with a lesson, which is ready while it is fit and its issue is borne out."""
    return actionable(scope).passed and grounded(text, subject, basis).passed


def names(text: str, subject: str) -> bool:
    """Whether `subject` stands in `text` as whole words, however they are joined or capitalised."""
    words = _words(subject)
    around = f" {_words(text)} ".split(words) if words else []
    return any(
        before[-1:] not in _IN_A_WORD and after[:1] not in _IN_A_WORD for before, after in pairwise(around)
    )


def _words(text: str) -> str:
    if text.isascii():  # The same, ten times as fast.
        return b" ".join(text.lower().encode().translate(_AS_SPACES).split()).decode()
    return _SEPARATORS.sub(" ", text.casefold()).strip()
