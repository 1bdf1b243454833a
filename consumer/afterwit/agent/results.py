"""What checks and `refine` return."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Generic, Literal, TypeVar

from afterwit.agent.budget import Ceiling, Usage

T = TypeVar("T")
StoppedBy = Literal["passed", "stalled"] | Ceiling


@dataclass(frozen=True)
class Verdict:
    """A check's answer. A score that is NaN or infinite means that it could not judge, and never passes."""

    score: float
    feedback: str = ""
    cost_usd: float | None = 0.0
    """`None` is an unknown price. Leave out what `charge` or a nested loop has counted."""
    _: KW_ONLY
    input_tokens: int = 0
    output_tokens: int = 0
    scores: Mapping[str, float] = field(default_factory=dict, hash=False)
    """By criterion."""
    signature: str | None = None
    """What makes two failures the same, if not their feedback."""
    judged: bool = True
    """False if the check could not judge the draft. Such a verdict never passes."""

    def __post_init__(self) -> None:
        score = float(self.score)
        object.__setattr__(self, "judged", self.judged and math.isfinite(score))
        object.__setattr__(self, "score", score if self.judged else 0.0)
        object.__setattr__(self, "feedback", "" if self.feedback is None else str(self.feedback))
        object.__setattr__(self, "cost_usd", None if self.cost_usd is None else float(self.cost_usd))


@dataclass(frozen=True, kw_only=True)
class Attempt(Generic[T]):
    """One try of a `refine` loop."""

    output: T | None = None
    """None if the draft raised."""
    verdict: Verdict | None = None
    """Of the check that failed, else the lowest. None if the draft raised, or a ceiling came first."""
    check: str | None = None
    """The name of that check."""
    diagnosis: str | None = None
    error: Exception | None = None
    """What the draft, a check or the diagnosis raised."""

    @property
    def score(self) -> float | None:
        return self.verdict.score if self.verdict and self.verdict.judged else None


@dataclass(frozen=True, kw_only=True)
class Result(Generic[T]):
    """How a `refine` loop ended."""

    output: T | None
    """The best draft. None only if no draft was made."""
    score: float
    """Its score, or 0 if no check judged it."""
    stopped_by: StoppedBy
    history: tuple[Attempt[T], ...]
    usage: Usage
    warning: str | None = None
    """What was logged, if the loop stopped without a pass."""
    escalated: bool = False

    @property
    def passed(self) -> bool:
        return self.stopped_by == "passed"

    @property
    def revisions(self) -> int:
        """Drafts less one."""
        return max(0, len(self.history) - 1)
