"""Reads `feedback_received` events."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Final

from afterwit.contracts.events import read_flag, read_number
from afterwit.contracts.feedback import PASSING_SCORE, Feedback
from afterwit.errors import Unreadable
from afterwit.text.redaction import MARK, Redactor
from afterwit.text.values import as_text
from afterwit.turns.events import Event

BAD_FEEDBACK_CAUSES: Final = ("bad_score", "bad_passed", "no_verdict")
_LONGEST_NAME: Final = 200
_LONGEST_COMMENT: Final = 1000


Scales = Mapping[str, tuple[float, float]]
"""The worst and the best value of each score that the user has declared, by its name in lower case."""


class UnknownScale(Unreadable):
    """Another tool's score, of which nobody has said what is good. That is no fault of the event."""

    def __init__(self, name: str) -> None:
        super().__init__("no_verdict", "feedback: raw_score needs a scale, given with --score")
        self.name = name


def read_feedback(event: Event, redactor: Redactor, scales: Scales | None = None) -> Feedback:
    """Raises `Unreadable`, with one of `BAD_FEEDBACK_CAUSES`."""
    score = _score(event, (scales or {}).get((event.by or "").strip().lower()))
    if event.passed not in (None, ""):
        if (passed := read_flag(event.passed)) is None:
            raise Unreadable("bad_passed", "feedback: passed must be true or false")
    elif score is None:
        if event.raw_score is not None:
            raise UnknownScale(redactor.clip(event.by or "unnamed", _LONGEST_NAME))
        raise Unreadable("no_verdict", "feedback needs passed, or a score from 0 to 1")
    else:
        passed = score >= PASSING_SCORE
    by = redactor.clip(event.by, _LONGEST_NAME) if event.by else None
    if by and event.by and MARK in by:
        # Two people who sign with their addresses must stay two.
        by += "#" + hashlib.sha256(event.by.encode()).hexdigest()[:6]
    comment = redactor.clip(as_text(event.comment), _LONGEST_COMMENT) or None
    return Feedback(passed=passed, score=score, by=by, comment=comment)


def _score(event: Event, scale: tuple[float, float] | None) -> float | None:
    """From 0, the worst, to 1."""
    stated = event.raw_score if scale and event.score is None else event.score
    if stated in (None, ""):
        return None
    worst, best = scale if scale and event.passed is None else (0, 1)
    number = read_number(stated)
    if number is None or not min(worst, best) <= number <= max(worst, best):
        raise Unreadable("bad_score", f"feedback: score must be a number from {worst:g} to {best:g}")
    return abs((number - worst) / (best - worst))


def deciding_feedback(oldest_first: Iterable[Feedback]) -> Feedback | None:
    """The newest word of each `by` counts, and among those a failure outweighs a pass."""
    newest: dict[str | None, Feedback] = {}
    for feedback in oldest_first:
        newest.pop(feedback.by, None)
        newest[feedback.by] = feedback
    return min(reversed(newest.values()), key=lambda feedback: feedback.passed, default=None)
