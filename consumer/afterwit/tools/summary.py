"""Ranks the kinds of failure in a stream of reflections."""

import heapq
from typing import Final, Literal

from pydantic import BaseModel, Field

from afterwit.contracts.reflection import Category, Finding, ProposedChange, Reflection
from afterwit.critique.rules import propose
from afterwit.mining.findings import failures_behind, findings_of

MOST_KINDS: Final = 5000


class KindExample(BaseModel):
    trace_id: str
    reflection_id: str
    error: str = Field(description="The error, or for a signal what it means.")


class FailureKind(BaseModel):
    """The findings of one signature and one agent."""

    schema_version: Literal[1] = 1
    signature: str
    title: str
    agent: str
    tool: str | None
    signal: str | None = Field(description="The signal's name, if this is no failed call or check.")
    category: Category
    pattern: str
    transient: bool
    turns: int = 0
    failures: int = Field(0, description="How often it happened; a turn may hold several.")
    recovered: int = Field(0, description="The turns in which the agent got past it each time.")
    example: KindExample
    proposed_change: ProposedChange
    source: Literal["model", "rules"] = "rules"


class Summary:
    """Past `most_kinds`, the rarest half is forgotten; a kind that returns then counts from nothing."""

    def __init__(self, most_kinds: int = MOST_KINDS) -> None:
        self.turns = 0
        self.forgotten_kinds = 0
        self._most_kinds = most_kinds
        self._kinds: dict[tuple[str, str], FailureKind] = {}

    def add(self, reflection: Reflection) -> None:
        self.turns += 1
        for finding in findings_of(reflection):
            key = finding.agent, finding.signature
            kind = self._kinds.get(key) or self._kinds.setdefault(key, _new_kind(finding, reflection))
            kind.turns += 1
            kind.failures += len(failures_behind(reflection, finding)) or 1
            kind.recovered += finding.recovered
            by_model = reflection.source in ("model", "reused") and reflection.signature == kind.signature
            is_advice = by_model and reflection.verdict != "passed"
            if is_advice and reflection.proposed_change and kind.source == "rules":
                kind.proposed_change, kind.source = reflection.proposed_change, "model"
        if len(self._kinds) > self._most_kinds:
            kept = heapq.nsmallest(self._most_kinds // 2, self._kinds.values(), key=_rank)
            self.forgotten_kinds += len(self._kinds) - len(kept)
            self._kinds = {(kind.agent, kind.signature): kind for kind in kept}

    def ranked(self) -> list[FailureKind]:
        """Most turns first; among equals, the least often recovered."""
        return sorted(self._kinds.values(), key=_rank)


def _rank(kind: FailureKind) -> tuple[int, int, str, str]:
    return -kind.turns, kind.recovered, kind.agent, kind.signature


def _new_kind(finding: Finding, reflection: Reflection) -> FailureKind:
    critique = propose(reflection, finding.signature)
    failures = failures_behind(reflection, finding)
    signals = (signal for signal in reflection.signals if signal.signature == finding.signature)
    return FailureKind(
        **finding.model_dump(include={"signature", "title", "agent", "tool", "category", "transient"}),
        signal=None if failures else finding.name or finding.kind,
        pattern=next((origin.pattern for origin in failures or signals), None) or "",
        example=KindExample(
            trace_id=reflection.telemetry_ref.trace_id,
            reflection_id=reflection.reflection_id,
            error=failures[-1].error if failures else critique.rationale,
        ),
        proposed_change=critique.proposed_change,
    )
