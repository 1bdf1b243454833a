"""What must look at a turn before it can show an issue. A turn that nothing examined is unknown, not good."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from afterwit.contracts.reflection import VIOLATION
from afterwit.store.rows import Counts, OfTurn, TurnRow
from afterwit.store.traffic import was_examined_by


class Examiner(NamedTuple):
    name: str
    column: str
    """The field of `Counts` that counts the turns which it examined."""
    applies_to: Callable[[OfTurn], bool]
    turns: str
    """What people call those turns."""
    missing: str
    """What they are told when there are none."""
    policy: str | None = None
    """For a policy, its signature. For merged ones, all of theirs with commas between."""

    def has_examined(self, turn: OfTurn) -> bool:
        return not turn.unread and self.applies_to(turn)

    def examined_in(self, counts: Counts) -> int:
        return int(getattr(counts, self.column))


MINING = Examiner("mining", "mined", lambda _: True, "turns", "could be read whole")
AUDIT = Examiner("audit", "audited", lambda turn: turn.weight > 0, "audited turns", "was audited by a model")
FEEDBACK = Examiner(
    "feedback", "with_feedback", lambda turn: turn.passed is not None, "turns with feedback", "has feedback"
)


class _Examiners(dict[str, Examiner]):
    """Each policy is an examiner too, named `policy:SIGNATURE`."""

    def __missing__(self, name: str) -> Examiner:
        signature = name.partition(":")[2]

        def applies_to(turn: OfTurn) -> bool:
            return isinstance(turn, TurnRow) and was_examined_by(turn.policies, signature)

        return Examiner(name, "mined", applies_to, "checked turns", "was checked by the policy", signature)


EXAMINERS = _Examiners({each.name: each for each in (FEEDBACK, AUDIT, MINING)})
"""By name. The one whose word on a turn counts most comes first."""


def examiner_for(findings: Sequence[tuple[str, str]], only_feedback_found_it: bool = False) -> Examiner:
    """For an issue, by the kind and signature of its findings and then of those that were merged into it."""
    kinds = [kind for kind, _ in findings]
    if "cause" in kinds:
        return FEEDBACK if only_feedback_found_it else AUDIT
    if "feedback" in kinds:
        return FEEDBACK
    policies = ",".join(sorted({signature for kind, signature in findings if kind == VIOLATION}))
    return EXAMINERS[f"policy:{policies}"] if kinds[0] == VIOLATION else MINING
