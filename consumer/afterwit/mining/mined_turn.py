"""What mining hands to every later stage, and the one definition of a failed turn."""

from collections.abc import Callable

import msgspec

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.feedback import Feedback
from afterwit.contracts.reflection import (
    VIOLATION,
    Corrections,
    Cut,
    Failure,
    Finding,
    Loop,
    Outcome,
    RecalledLessons,
    Reflection,
    Signal,
    Spent,
)
from afterwit.contracts.repair import Forms
from afterwit.mining.calls.activity import Call
from afterwit.mining.violations import PolicyResults
from afterwit.text.redaction import People
from afterwit.turns.turn import Turn


class MinedTurn(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A turn with its paired calls, which are not redacted, and the facts that its reflection will state."""

    turn: Turn
    calls: list[Call]
    failed_calls: list[Call]
    """Failed checks too. It has them all, where `failure_path` is bounded."""
    people: People
    """For `Redactor.knowing`, which then numbers them as the reflection does."""
    policies: PolicyResults | None = None
    make_excerpt: Callable[[list[Signal]], Excerpt] | None = None
    """For a finding that comes after mining. None if excerpts are off."""

    # From here on, each field is the reflection's of the same name: redacted and bounded.
    reflection_id: str
    agent: str
    agent_version: str | None
    outcome: Outcome
    turn_id: str | None
    session_id: str | None
    user_digest: str | None
    session_digest: str | None
    findings: list[Finding]
    unread: str | None
    tool_calls: int
    failures: int
    priority: float
    signals: list[Signal]
    failure_path: list[Failure]
    loops: list[Loop]
    worked: dict[str, Forms]
    lessons: RecalledLessons
    corrections: Corrections | None
    cut: Cut | None
    feedback: Feedback | None
    spent: Spent | None
    excerpt: Excerpt | None
    redaction: str | None
    ranker: str | None
    signature: str | None


Facts = MinedTurn | Reflection


def shows_trouble(facts: Facts) -> bool:
    """Whether the trace itself holds a failure or a loop, or ends badly."""
    return bool(facts.failures or facts.loops) or facts.outcome in ("error", "incomplete")


def was_reported_failed(facts: Facts) -> bool:
    return facts.feedback is not None and not facts.feedback.passed


def breaks_a_policy(facts: Facts) -> bool:
    """Only a reflection says so: the judgment of a mined turn does not depend on policies."""
    return any(finding.kind == VIOLATION for finding in facts.findings)


def has_failed(facts: Facts) -> bool:
    """Whether it shows trouble, breaks a policy, or failed by its feedback or else by the model's verdict."""
    if shows_trouble(facts) or (facts.findings and breaks_a_policy(facts)):
        return True
    if facts.feedback:
        return not facts.feedback.passed
    return isinstance(facts, Reflection) and facts.verdict == "failed"
