"""What the critique stage says of a turn, and the reflection that is built from it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Final

from afterwit.contracts.critique import Critique
from afterwit.contracts.reflection import (
    VIOLATION,
    Audit,
    Reason,
    Reflection,
    Signal,
    Source,
    TelemetryRef,
    Usage,
)
from afterwit.critique.rules import propose
from afterwit.mining import MinedTurn
from afterwit.mining.feedback import UNEXPLAINED, as_reported
from afterwit.mining.findings import work_out_findings
from afterwit.mining.priority import priority_of
from afterwit.mining.violations import PolicyResults


@dataclass(frozen=True, slots=True)
class Judgment:
    """A critique, who wrote it, and why the model did not."""

    source: Source
    reason: Reason | None
    critique: Critique | None = None
    signature: str | None = None
    """The failure or signal that it is about, if not the mined turn's own."""
    reused_from: str | None = None
    usage: Usage | None = None
    cause: Signal | None = None
    """A failure that only the model saw."""
    audit: Audit | None = None


CLEAN: Final = Judgment("none", "clean")


def reflection_of(mined: MinedTurn, judgment: Judgment = CLEAN) -> Reflection:
    time, signals, excerpt = mined.turn.time, mined.signals, mined.excerpt
    if judgment.cause:
        explained = {"signature": None}
        signals = [
            each.model_copy(update=explained) if each.signature == UNEXPLAINED else each for each in signals
        ]
        signals.append(judgment.cause)
        if excerpt is None and mined.make_excerpt:
            excerpt = mined.make_excerpt(signals)
    fields = _CLEAN_FIELDS.copy()
    fields.update(zip(_MINED_NAMES, _mined_values(mined), strict=True))
    fields["timestamp"] = None if time is None else datetime.fromtimestamp(time, UTC)
    fields["telemetry_ref"] = mined.turn.ref
    fields["events"] = len(mined.turn.events) + (mined.cut.events if mined.cut else 0)
    if judgment is not CLEAN or mined.unread:
        fields |= judged_fields(judgment, mined.unread)
        fields |= {"signals": signals, "excerpt": excerpt, "usage": judgment.usage, "audit": judgment.audit}
        fields["signature"] = judgment.signature or mined.signature
    # Each part has been validated already, so the whole is put together as `pickle` would do it.
    reflection = Reflection.__new__(Reflection)
    reflection.__setstate__(_NO_EXTRAS | {"__dict__": fields, "__pydantic_fields_set__": _STATED.copy()})
    if judgment.cause or reflection.signature != mined.signature:
        reflection.findings = work_out_findings(reflection)
    if reflection.verdict == "passed" and not reflection.findings:
        reflection.has_proposal, reflection.proposed_change, reflection.impact_assessment = False, None, None
    if mined.policies:
        add_policies(reflection, mined.policies)
    return reflection


def add_policies(reflection: Reflection, policies: PolicyResults) -> None:
    """They take the place of any that it has."""
    reflection.policies_checked, reflection.policies_unchecked = policies.checked, policies.unchecked
    reflection.policy_versions = policies.versions
    former = {each.signature for each in reflection.findings if each.kind == VIOLATION}
    if not (policies.violations or former):
        return
    signals = [*(each for each in reflection.signals if each.name != VIOLATION), *policies.signals]
    signature = None if reflection.signature in former else reflection.signature
    if reflection.feedback:
        signals, signature = as_reported(reflection.feedback, signals, reflection.failure_path, signature)
    chief = next((each.signature for each in policies.violations), None)
    reflection.signals, reflection.signature = signals, signature or chief
    reflection.priority = priority_of(sum(signal.weight for signal in signals))
    reflection.findings = policies.violations
    reflection.findings = work_out_findings(reflection)
    if reflection.source == "none" or (reflection.source == "rules" and signature in (None, chief)):
        reason = "no_model" if reflection.source == "none" else reflection.reason
        judgment = Judgment("rules", reason, propose(reflection)) if reflection.signature else CLEAN
        for name, value in judged_fields(judgment, reflection.unread).items():
            setattr(reflection, name, value)


def judged_fields(judgment: Judgment, unread: str | None = None) -> dict[str, Any]:
    """The fields of a reflection that say who judged it, and how. An unread turn is never clean."""
    critique = judgment.critique
    return {
        "source": judgment.source,
        "reason": None if unread and judgment.reason == "clean" else judgment.reason,
        "reused_from": judgment.reused_from,
        "verdict": critique and critique.verdict,
        "failure_mode": judgment.cause and judgment.cause.name,
        "has_proposal": critique is not None,
        "rationale": critique and critique.rationale,
        "impact_assessment": critique and critique.impact_assessment,
        "evidence": critique and critique.evidence,
        "proposed_change": critique and critique.proposed_change,
    }


_MINED_NAMES: Final = [name for name in MinedTurn.__struct_fields__ if name in Reflection.model_fields]
_mined_values: Final = attrgetter(*_MINED_NAMES)
_CLEAN_FIELDS: Final = vars(
    Reflection(
        reflection_id="", outcome="replied", telemetry_ref=TelemetryRef(trace_id=""), **judged_fields(CLEAN)
    )
)
_STATED: Final = {
    *_MINED_NAMES,
    *judged_fields(CLEAN),
    "timestamp",
    "telemetry_ref",
    "events",
    "usage",
    "audit",
}
_NO_EXTRAS: Final = {"__pydantic_extra__": None, "__pydantic_private__": None}
