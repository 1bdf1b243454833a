"""The signs of trouble in a turn. To add one, subclass `Detector` in the module of its kind."""

from functools import lru_cache
from typing import Final

from afterwit.contracts.reflection import Signal
from afterwit.mining.bounds import Names
from afterwit.mining.detectors import calls, corrections, endings, failures, loops, replies
from afterwit.mining.detectors.detector import Detector, Evidence, Hit
from afterwit.mining.signatures.recipe import signature_of
from afterwit.turns.turn import Turn

DETECTORS: Final = {
    detector.name: detector()
    for module in (failures, loops, endings, replies, corrections, calls)
    for detector in Detector.__subclasses__()
    if detector.__module__ == module.__name__
}
SUSPICIONS: Final = frozenset(name for name, detector in DETECTORS.items() if detector.is_suspicion)

_NEEDS: Final = [(detector.needs, detector) for detector in DETECTORS.values()]


def detect(turn: Turn, seen: Evidence, name: Names) -> list[Signal]:
    signals = []
    for needs, detector in _NEEDS:
        if getattr(seen, needs):
            weight = detector.weight
            for hit in detector.find(seen):
                signals.append(_signal(detector, hit, weight, turn, seen, name))
                weight = 0.0
    return signals


def chief_signature(signals: list[Signal], is_suspect: bool) -> str | None:
    """That of the strongest signal that has one. In a suspect turn with none, the suspicions get theirs."""
    signed = [signal for signal in signals if signal.signature]
    if not signed and is_suspect:
        signed = [signal for signal in signals if signal.name in SUSPICIONS]
        for signal in signed:
            signal.signature = signature_of(signal.name, signal.tool or "")
    if not signed:
        return None
    return max(signed, key=lambda signal: (DETECTORS[signal.name].precedence, signal.weight)).signature


def _signal(detector: Detector, hit: Hit, weight: float, turn: Turn, seen: Evidence, name: Names) -> Signal:
    if not (hit.call or hit.at_end or detector.advice or detector.is_suspicion):
        return _shared_signal(detector, hit.count, weight)
    signal, activity = _bare_signal(detector, hit.count, weight), seen.activity
    if call := hit.call:
        signal.tool, signal.step = name(call.tool), turn.step_of(call.start)
        if call.request.agent and call.request.agent != activity.agent:
            signal.agent = name(call.request.agent)
    if hit.at_end:
        signal.step = turn.step_of(activity.reply_index if activity.reply else len(turn.events) - 1)
    if detector.advice and not detector.is_suspicion:
        signal.pattern, signal.earlier_signature = hit.pattern, hit.earlier_signature
        signal.signature = hit.signature or signature_of(detector.name, signal.tool or "")
    return signal


def _bare_signal(detector: Detector, count: int, weight: float) -> Signal:
    return Signal(name=detector.name, count=count, weight=round(weight * detector.strength(count), 3))


# A signal that only counts holds nothing of its turn, and is never changed.
_shared_signal: Final = lru_cache(maxsize=1024)(_bare_signal)
