"""How likely it is that a turn failed its user: a logistic model of its signals.

`python -m tests.benchmarks.transcripts --fit` prints `BIAS` and the detectors' weights.
"""

import math
from functools import lru_cache
from typing import Final

HIGH_PRIORITY: Final = 0.35
BIAS: Final = -2.01


@lru_cache(maxsize=1024)
def priority_of(total_weight: float) -> float:
    return round(1 / (1 + math.exp(-BIAS - total_weight)), 4)
