"""Reads and mines several ended turns together, one step of each at a time.

The code of one step fits in the processor's caches, and that of all of them does not. So this takes less
CPU than one turn after another.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Final

import msgspec

from afterwit.ingest.buffered import turns_of
from afterwit.ingest.gaps import Gap
from afterwit.mining import MinedTurn, Miner
from afterwit.turns.assembly import Buffer, GivenFeedback, SpanBuffer
from afterwit.turns.turn import Turn

_MOST_TURNS: Final = 64
_MOST_BYTES: Final = 1 << 18


class Reading(msgspec.Struct):
    """What a buffer holds. After an `error`, it has what was read until then."""

    late: list[bytes] = []
    """Spans of a turn that is published already."""
    feedback: list[GivenFeedback] = []
    """That among spans which none of their turns takes."""
    gaps: set[Gap] = set()
    mined: list[MinedTurn] = []
    system_turns: int = 0
    error: Exception | None = None


@dataclass
class TurnReader:
    """Reading publishes nothing and changes no buffer, so it may run ahead of judging."""

    miner: Miner
    topic: str | None
    partition: int
    select: Callable[[Buffer, Turn], bool] | None

    def read_some(self, buffers: Iterable[Buffer]) -> list[Reading]:
        """One for each of the first few buffers. Policies can be slow, so with them it takes only one."""
        most = 1 if self.miner.check_policies else _MOST_TURNS
        readings, jobs, size = [], [], 0
        for buffer in buffers:
            readings.append(reading := Reading())
            jobs.append(self._steps(buffer, reading))
            if len(jobs) == most or (size := size + buffer.size) >= _MOST_BYTES:
                break
        for _ in zip_longest(*jobs):
            pass
        return readings

    def _steps(self, buffer: Buffer, reading: Reading) -> Iterator[None]:
        try:
            turns, left_out = turns_of(buffer, self.topic, self.partition, reading.gaps)
            if left_out and isinstance(buffer, SpanBuffer):
                reading.late = buffer.records_outside({turn.turn_id for turn in turns})
            if isinstance(buffer, SpanBuffer) and (feedback := buffer.feedback()):
                taken = {event.record for turn in turns for event in turn.events}
                reading.feedback = [given for given in feedback if given.value not in taken]
            yield
            for turn in turns:
                if self.select is not None and not self.select(buffer, turn):
                    continue
                if turn.is_system:
                    reading.system_turns += 1
                else:
                    reading.mined.append((yield from self.miner.mine_in_steps(turn)))
        except Exception as error:
            reading.error = error
