"""What feedback changes in a turn's signals, and in what its judgment is about."""

from contextlib import suppress
from typing import Final, get_args

from afterwit.contracts.events import FEEDBACK
from afterwit.contracts.feedback import Feedback
from afterwit.contracts.reflection import VIOLATION, Failure, FailureMode, Signal
from afterwit.errors import Unreadable
from afterwit.mining.calls.activity import Activity
from afterwit.mining.detectors import SUSPICIONS
from afterwit.mining.signatures.recipe import signature_of
from afterwit.text.redaction import Redactor
from afterwit.turns.feedback import Scales, deciding_feedback, read_feedback

REPORTED_FAILURE: Final = "reported_failure"
REPORTED_SUCCESS: Final = "reported_success"
UNEXPLAINED: Final = signature_of(REPORTED_FAILURE, "")
"""The signature of a turn that was reported as failed, while nothing says why."""

# In log-odds. They outweigh all other signals, which still order the turns that were reported alike.
_FAILURE_WEIGHT: Final = 5.0
_SUCCESS_WEIGHT: Final = -2.0
_KEPT_IN_A_SUCCESS: Final = 0.1
_GUESSES: Final = SUSPICIONS.union(get_args(FailureMode))


def feedback_in(activity: Activity, redactor: Redactor, scales: Scales) -> Feedback | None:
    """Feedback that cannot be read is passed over here; the stream counts it."""
    given = []
    if events := [event for event in activity.notes if event.operation == FEEDBACK]:
        redactor = activity.inform(redactor)
    for event in events:
        with suppress(Unreadable):
            given.append(read_feedback(event, redactor, scales))
    return deciding_feedback(given) if given else None


def as_reported(
    feedback: Feedback, signals: list[Signal], failures: list[Failure], signature: str | None
) -> tuple[list[Signal], str | None]:
    """The turn's signals and its signature, in the light of `feedback` and of no earlier feedback."""
    signals = [signal for signal in signals if signal.name not in (REPORTED_FAILURE, REPORTED_SUCCESS)]
    total = sum(signal.weight for signal in signals)
    broken = next((signal.signature for signal in signals if signal.name == VIOLATION), None)
    if signature == UNEXPLAINED:
        signature = failures[-1].signature if failures else None
    if feedback.passed:
        # A guess that feedback has answered is no kind of failure.
        answered = {signal.signature for signal in signals if signal.name in _GUESSES} - {None}
        signals = [
            signal.model_copy(update={"signature": None}) if signal.signature in answered else signal
            for signal in signals
        ]
        weight = _SUCCESS_WEIGHT - (1 - _KEPT_IN_A_SUCCESS) * total
        signals.append(Signal(name=REPORTED_SUCCESS, weight=round(weight, 3)))
        return signals, broken if signature in answered else signature
    # A failure that the agent got past does not explain why the turn failed.
    explained = any(signal.signature == signature for signal in signals if signal.signature) or not all(
        failure.recovered for failure in failures
    )
    own = None if explained or broken else UNEXPLAINED
    signals.append(Signal(name=REPORTED_FAILURE, weight=_FAILURE_WEIGHT - min(total, 0), signature=own))
    return signals, signature if explained else broken or own
