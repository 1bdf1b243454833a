"""Ceilings, and the meters that nested loops share."""

import math
import threading
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Final, Literal

Ceiling = Literal["tries", "hops", "spend"]

# A ceiling on spend alone would never end a loop whose tries report no cost.
MAX_FREE_TRIES: Final = 25
_FREE_SHARE: Final = 1e-6
_ROUNDING: Final = 1e-9


@dataclass(frozen=True)
class Budget:
    """The ceilings of a `refine` loop. Give at least one; no call starts once one is reached."""

    tries: int | None = None
    """Drafts."""
    hops: int | None = None
    """Drafts, checks and diagnoses, with those of nested loops."""
    spend_usd: float | None = None
    """Reported cost, with that of nested loops. The call that reaches it may overshoot."""

    def __post_init__(self) -> None:
        if self.tries is None and self.hops is None and self.spend_usd is None:
            raise ValueError("a Budget needs a ceiling: give tries, hops or spend_usd")
        for name, count in (("tries", self.tries), ("hops", self.hops)):
            if count is not None and (type(count) is not int or count < 1):
                raise ValueError(f"{name} must be a whole number from 1, not {count!r}")
        if self.spend_usd is not None and not 0 < self.spend_usd < math.inf:
            raise ValueError(f"spend_usd must be finite and above 0, not {self.spend_usd!r}")


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a `refine` loop took. All but `tries` include nested loops."""

    tries: int = 0
    hops: int = 0
    cost_usd: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    unpriced: int = 0
    """Calls whose cost is unknown, and so missing from `cost_usd`."""


class Meter:
    """Counts one loop's usage, and passes it on to the loops around it."""

    def __init__(self, budget: Budget, outer: "Meter | None") -> None:
        self.usage = Usage()
        self._budget = budget
        self._paid_tries = 0
        self._cost_before_try = 0.0
        self._chain: list[Meter] = [self, *(outer._chain if outer else ())]
        self._lock: threading.RLock = outer._lock if outer else threading.RLock()

    def reached(self, *, drafting: bool) -> Ceiling | None:
        """The ceiling that forbids the next call, if any."""
        if drafting and self._out_of_tries():
            return "tries"
        for meter in self._chain:
            budget, usage = meter._budget, meter.usage
            if budget.spend_usd is not None and usage.cost_usd >= budget.spend_usd * (1 - _ROUNDING):
                return "spend"
            if budget.hops is not None and usage.hops >= budget.hops:
                return "hops"
        return None

    def take_hop(self, *, drafting: bool) -> Ceiling | None:
        """Counts a call that is about to start, or returns the ceiling that forbids it."""
        with self._lock:
            if ceiling := self.reached(drafting=drafting):
                return ceiling
            if drafting:
                self._paid_tries += self._try_was_paid()
                self._cost_before_try = self.usage.cost_usd
                self.usage = replace(self.usage, tries=self.usage.tries + 1)
            for meter in self._chain:
                meter.usage = replace(meter.usage, hops=meter.usage.hops + 1)
        return None

    def charge(self, cost_usd: float | None, input_tokens: int, output_tokens: int) -> None:
        cost = math.nan if cost_usd is None else float(cost_usd)
        priced = cost >= 0  # Not NaN, which would switch the ceiling off, and no refund.
        with self._lock:
            for meter in self._chain:
                meter.usage = replace(
                    meter.usage,
                    cost_usd=meter.usage.cost_usd + (cost if priced else 0.0),
                    input_tokens=meter.usage.input_tokens + max(0, input_tokens),
                    output_tokens=meter.usage.output_tokens + max(0, output_tokens),
                    unpriced=meter.usage.unpriced + (not priced),
                )

    def _out_of_tries(self) -> bool:
        budget, tries = self._budget, self.usage.tries
        if budget.tries is not None:
            return tries >= budget.tries
        return budget.hops is None and tries - self._paid_tries - self._try_was_paid() >= MAX_FREE_TRIES

    def _try_was_paid(self) -> bool:
        return self.usage.cost_usd - self._cost_before_try > (self._budget.spend_usd or 0) * _FREE_SHARE


current_meter: ContextVar[Meter | None] = ContextVar("afterwit_meter", default=None)


def charge(cost_usd: float | None, *, input_tokens: int = 0, output_tokens: int = 0) -> None:
    """Counts what a draft spent against the `refine` loops around it. `None` is an unknown price."""
    if meter := current_meter.get():
        meter.charge(cost_usd, input_tokens, output_tokens)
