"""How likely it is that a turn failed its user: a logistic model of its signals."""

import math
from typing import Final

from afterwit.contracts.reflection import Signal

HIGH_PRIORITY: Final = 0.5

BIAS: Final = -2.2
WEIGHTS: Final = {
    "unrecovered_failure": 2.3,
    "loop": 2.3,
    "cycle": 1.0,
    "run_error": 3.5,
    "incomplete": 1.5,
    "false_success": 1.0,
    "admits_defeat": 1.5,
    "postmortem": 2.3,
    "escalated": 2.3,
    "ceiling": 1.5,
}


def priority_of(signals: list[Signal]) -> float:
    return round(1 / (1 + math.exp(-BIAS - sum(signal.weight for signal in signals))), 4)
