"""Gives a failure that only the model saw a signature, so that it can recur.

It rests on the failure mode and the tool, leaving out a tool that the turn neither called nor was given. The
mined signature stands if the turn ended badly, looped or left a failure unrecovered, unless the turn was also
reported as failed.
"""

from afterwit.contracts.critique import Critique
from afterwit.contracts.reflection import Signal
from afterwit.mining import MinedTurn, shows_trouble
from afterwit.mining.signatures.recipe import signature_of


def cause_of(mined: MinedTurn, critique: Critique) -> Signal | None:
    """The signal for a `failed` verdict, unless what mining found is the cause or the user disagrees."""
    if critique.verdict != "failed" or (mined.feedback and mined.feedback.passed):
        return None
    if shows_trouble(mined):
        got_past = mined.outcome == "replied" and not mined.loops
        got_past = got_past and all(failure.recovered for failure in mined.failure_path)
        if not (critique.failure_mode and (got_past or mined.feedback)):
            return None
    mode = critique.failure_mode or "other"
    step = critique.evidence[-1] if critique.evidence else None
    return Signal(name=mode, tool=critique.tool, step=step, signature=signature_of(mode, critique.tool or ""))
