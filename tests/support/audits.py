"""Simulated audits by a faultless model: as counts, which are quick to judge, and as turns for a store."""

import random
from typing import NamedTuple

import numpy as np

from afterwit.learning.examiners import AUDIT
from afterwit.learning.rates import Measure
from afterwit.store.rows import Counts
from tests.support.reflections import reflection

REFUNDS = "Refunds more than the order's total"
USELESS_REPLY = {
    "source": "rules",
    "reason": "invalid_output",
    "usage": {"model": "scripted", "prompt_version": "1", "calls": 2, "input_tokens": 900},
}


def chance_of(age):
    """What `critique.selection.audits` gives, on average, for a release's turn of this age."""
    audits = 20 * (1 + 2.4 * np.maximum(0, age - 20) / 20) ** (1 / 2.4)
    return np.maximum(0.008, (audits / 20) ** -1.4 / (1 + np.maximum(0, age - 2600) / 600))


def cause(title=REFUNDS, tool="refund", mode="broke_rule"):
    """The fields of a reflection in which the model found it."""
    signal = {"name": mode, "tool": tool, "pattern": title, "signature": title}
    return {
        "signals": [signal],
        "signature": title,
        "verdict": "failed",
        "failure_mode": mode,
        "source": "model",
    }


def audited_release(version, turns, rate, at, seed=0, chance=chance_of, seconds=60, **named):
    """Only the audited turns show the fault that a share of all turns has."""
    draw = random.Random(f"{version}-{seed}").random
    for number in range(turns):
        has_fault, drawn_with, fields = draw() < rate, float(chance(number)), {}
        if draw() < drawn_with:
            fields = {"audit": {"chance": drawn_with}} | (
                cause(**named) if has_fault else {"verdict": "passed"}
            )
        yield reflection(
            f"{version}-{at}-{number}", at=at + number * seconds, agent_version=version, **fields
        )


class SimulatedAudit(NamedTuple):
    """Traffic swings ninefold each day. At the peak, audits are dropped and the fault is `swing` commoner."""

    rate: float
    swing: float = 0
    shed: float = 0.8
    turns: int = 3000
    hours: int = 72

    def run(self, seed):
        """The estimate, and the share of all turns that really had the fault."""
        draw = np.random.default_rng(seed)
        load = np.sin((np.arange(self.hours) + draw.integers(24)) * np.pi / 12)
        hour = np.sort(draw.choice(self.hours, self.turns, p=(share := 1.25 + load) / share.sum()))
        has_fault = draw.random(self.turns) < self.rate * (1 + self.swing * load[hour])
        chance = chance_of(np.arange(self.turns))
        audited = draw.random(self.turns) < chance * (1 - self.shed * (load[hour] > 0.3))

        def counts(turns, examined):
            sums = (
                np.bincount(hour, each) for each in (turns, examined, examined / chance, examined / chance**2)
            )
            return [
                Counts(
                    dated=True,
                    hour=at,
                    turns=int(count),
                    audited=int(read),
                    weight=weight,
                    weight_squared=squares,
                )
                for at, (count, read, weight, squares) in enumerate(zip(*sums, strict=True))
                if count
            ]

        found = audited & has_fault
        return Measure(
            AUDIT, counts(np.ones(self.turns), audited), counts(found, found)
        ).sample(), has_fault.mean()

    def coverage(self, runs):
        """How often the interval holds the true rate."""
        results = ((sample.published().interval, truth) for sample, truth in map(self.run, range(runs)))
        return sum(low <= truth <= high for (low, high), truth in results) / runs
