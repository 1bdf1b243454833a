"""Simulated trials of a lesson: as sums, which are quick to judge, and as the same turns for a store."""

from typing import NamedTuple

import numpy as np

from afterwit.contracts.lessons import Trial
from afterwit.learning.lessons.effect import TraceSums, compare, effect_of
from tests.support.reflections import LESSON, failure, reflection


class SimulatedTrial(NamedTuple):
    """Each pair of rates is with the lesson, and then without it. All turns of a trace end alike."""

    own: tuple[float, float] = (0.1, 0.1)
    other: float = 0
    success: tuple[float, float] | None = None
    withhold: float = 0.3
    lengths: tuple[int, ...] = (1,)
    """Each trace's number of turns is drawn from these."""
    turns: int = 9000

    def judge(self, seed, every=100):
        """The trial as it ends, and each effect that it was given on the way. It ends early if it harms."""
        trace, withheld, own, other, reported = self._draw(seed)
        everywhere = np.ones_like(own)
        measures = (
            (everywhere, own),
            (everywhere, own | other | reported),
            (everywhere * bool(self.success), reported),
        )
        # What each turn adds to the square of its trace's length.
        place = np.arange(self.turns) - np.searchsorted(trace, trace)
        square, effects = 2 * place + 1, []

        def looks(counted, failed):
            steps = np.array([place == 0, everywhere, failed, square, square * failed, square * failed])
            sums = (steps * counted).cumsum(axis=1)[:, every - 1 :: every]
            return map(TraceSums._make, sums.T.tolist())

        comparisons = (
            map(compare, looks(counted & ~withheld, failed), looks(counted & withheld, failed))
            for counted, failed in measures
        )
        for first, second, third in zip(*comparisons, strict=True):
            trial = Trial(own=first, overall=second, reported=third if self.success else None)
            effects.append(effect_of(trial, 0.25))
            if effects[-1] == "harms":
                break
        return trial, effects

    def reflections(self, seed):
        columns = (each.tolist() for each in self._draw(seed))
        for number, (trace, withheld, own, other, reported) in enumerate(zip(*columns, strict=True)):
            yield reflection(
                f"{seed}-{number}",
                *[failure()] * own,
                *[failure("other")] * other,
                telemetry_ref={"trace_id": f"{seed}-{trace}"},
                lessons={"withheld" if withheld else "shown": [LESSON]},
                feedback=self.success and {"passed": not reported},
            )

    def _draw(self, seed):
        """For each turn: its trace, whether that is withheld, and whether it fails in each of three ways."""
        chance = np.random.default_rng(seed)
        trace = np.repeat(np.arange(self.turns), chance.choice(self.lengths, self.turns))[: self.turns]
        draws = chance.random((4, self.turns))[:, trace]
        withheld = draws[0] < self.withhold
        own, success = (np.where(withheld, *pair[::-1]) for pair in (self.own, self.success or (1, 1)))
        return trace, withheld, draws[1] < own, draws[2] < self.other, draws[3] >= success
