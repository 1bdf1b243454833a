"""What must look at a turn before it can show an issue. A turn that nothing examined is unknown, not good."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from afterwit.store.rows import Counts, OfTurn


class Examiner(NamedTuple):
    name: str
    column: str
    """The field of `Counts` that counts the turns which it examined."""
    applies_to: Callable[[OfTurn], bool]
    turns: str
    """What people call those turns."""
    missing: str
    """What they are told when there are none."""

    def has_examined(self, turn: OfTurn) -> bool:
        return not turn.unread and self.applies_to(turn)

    def examined_in(self, counts: Counts) -> int:
        return int(getattr(counts, self.column))


MINING = Examiner("mining", "mined", lambda _: True, "turns", "could be read whole")
AUDIT = Examiner("audit", "audited", lambda turn: turn.weight > 0, "audited turns", "was audited by a model")
FEEDBACK = Examiner(
    "feedback", "with_feedback", lambda turn: turn.passed is not None, "turns with feedback", "has feedback"
)
EXAMINERS = {each.name: each for each in (FEEDBACK, AUDIT, MINING)}
"""By name. The one whose word on a turn counts most comes first."""


def examiner_for(kinds: Collection[str], only_feedback_found_it: bool = False) -> Examiner:
    """For an issue, by the kinds of its findings and of those that were merged into it."""
    if "cause" in kinds:
        return FEEDBACK if only_feedback_found_it else AUDIT
    return FEEDBACK if "feedback" in kinds else MINING
