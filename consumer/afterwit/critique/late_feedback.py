"""Reads a published reflection in the light of feedback that came later."""

from afterwit.contracts.feedback import Feedback
from afterwit.contracts.reflection import Reflection
from afterwit.critique.judgment import CLEAN, Judgment, judged_fields
from afterwit.critique.rules import propose
from afterwit.mining import has_failed
from afterwit.mining.feedback import as_reported
from afterwit.mining.findings import work_out_findings
from afterwit.mining.priority import priority_of


def with_feedback(reflection: Reflection, feedback: Feedback) -> Reflection:
    """The reflection as it would be, with no further model call, had `feedback` come within its turn."""
    signals, signature = as_reported(
        feedback, reflection.signals, reflection.failure_path, reflection.signature
    )
    priority = priority_of(sum(signal.weight for signal in signals))
    informed = reflection.model_copy(
        update={"feedback": feedback, "signals": signals, "signature": signature, "priority": priority}
    )
    informed.findings = work_out_findings(informed)
    if has_failed(informed) and signature == reflection.signature and reflection.has_proposal:
        return informed
    judgment = Judgment("rules", "no_model", propose(informed)) if has_failed(informed) else CLEAN
    # The verdict stays, so that it can be held against the feedback.
    return informed.model_copy(
        update=judged_fields(judgment, reflection.unread) | {"verdict": reflection.verdict}
    )
