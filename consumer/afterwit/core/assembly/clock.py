"""The time by which a partition's turns expire."""

from collections import deque
from typing import Final

SAMPLE_EVERY: Final = 16
MAX_SKEW: Final = 60.0
"""A record stamped further than this into the future is taken to have no time."""


class Clock:
    """Follows record time through a backlog, so that reading fast or late cuts no turn short.

    It moves to a time only when three samples in a row have reached it, so a few bad timestamps
    cannot expire anything. Wall time counts only while there is nothing left to read.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.highest = 0.0
        self._samples = deque([0.0] * 3, maxlen=3)

    def sample(self, record_time: float) -> None:
        self._samples.append(record_time)
        self.now = max(self.now, min(self._samples))

    def wait(self, seconds: float) -> None:
        """Adds time spent at the partition's end.

        Never a jump to the wall clock, which would expire the turns of a producer whose clock is behind.
        """
        self.now = max(self.now + seconds, self.highest)
