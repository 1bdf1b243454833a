"""What a detector is: a rule, with the weight, the title and the advice of what it finds."""

import math
from collections.abc import Iterable
from typing import ClassVar, Final, NamedTuple

import msgspec

from afterwit.contracts.reflection import Category, Corrections, Failure, Scope
from afterwit.mining.calls.activity import Activity, Call
from afterwit.mining.calls.recovery import Setback
from afterwit.mining.calls.repeats import Repeats
from afterwit.text.redaction import Redactor

_MOST_COUNTED: Final = 7


class Advice(NamedTuple):
    """What the rules say of a kind of failure. `{tool}` is what failed, and `{error}` its pattern or nothing.

    Advice whose scope is `agent` can end up in a prompt, so its `what` and `how` read as instructions.
    """

    category: Category
    scope: Scope
    rationale: str
    what: str
    why: str
    how: str
    impact: str
    title: str = ""


class Evidence(msgspec.Struct, gc=False):
    """What is known of a turn before any detector runs. Only `failures` and `corrections` are redacted."""

    activity: Activity
    calls: list[Call]
    setbacks: list[Setback]
    failures: list[Failure]
    repeats: Repeats | None
    corrections: Corrections | None
    bad_outcome: str | None
    reply: str
    phrases: list[int]
    """Each `replies.Phrase` that the reply holds."""
    redactor: Redactor


class Hit(msgspec.Struct, gc=False):
    """What a detector found. It points at a call, at the turn's end, or at nothing."""

    count: int = 1
    call: Call | None = None
    at_end: bool = False
    pattern: str | None = None
    signature: str | None = None
    """By default, a digest of the detector's name and the call's tool."""
    earlier_signature: str | None = None


class Detector:
    """Every subclass in this package runs. Each hit becomes a signal, and the first adds to the priority."""

    name: ClassVar[str]
    needs: ClassVar[str]
    """The field of `Evidence` without which there is nothing to look at."""
    weight: ClassVar[float]
    """In log-odds."""
    least_weight: ClassVar[float | None] = None
    """Set where `weight` was fitted. A fit never goes lower: a rare signal matters all the same."""
    advice: ClassVar[Advice | None] = None
    """With advice, a hit is a finding. Without, it only bears on the priority."""
    kind: ClassVar[str] = "signal"
    is_suspicion: ClassVar[bool] = False
    """Common in good turns too, so a finding only where the priority is high and nothing else is found."""
    precedence: ClassVar[int] = 0
    """Where no call failed, the highest is the turn's chief finding."""

    def find(self, seen: Evidence) -> Iterable[Hit]:
        raise NotImplementedError

    def strength(self, count: int) -> float:
        """What multiplies the weight: 1 for the first, and one more for each doubling, up to 3."""
        return math.log2(1 + min(count, _MOST_COUNTED))
