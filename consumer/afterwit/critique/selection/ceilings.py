"""Ceilings on calls, tokens and spend for each UTC hour and day, and the hourly allowances."""

from collections import defaultdict
from dataclasses import dataclass

from afterwit.contracts.state import Meter, SpendState
from afterwit.settings.critique import CeilingSettings

MAX_PROCESSES = 10_000
OPTIONAL_SHARE = 0.8

_Totals = defaultdict[Meter, float]


@dataclass(frozen=True, slots=True)
class Reservation:
    """The most that one request can use, charged to the hour and day in which it began."""

    tokens: int
    spend: float
    periods: tuple[_Totals, _Totals]


class Ceilings:
    """Counts this process exactly, and the others as far as their records have told."""

    def __init__(self, settings: CeilingSettings, process: str) -> None:
        stated: dict[tuple[Meter, str], float | None] = {
            ("calls", "hour"): settings.max_calls_per_hour,
            ("calls", "day"): settings.max_calls_per_day,
            ("tokens", "hour"): settings.max_tokens_per_hour,
            ("tokens", "day"): settings.max_tokens_per_day,
            ("spend", "hour"): settings.max_spend_per_hour,
            ("spend", "day"): settings.max_spend_per_day,
        }
        self._limits = {ceiling: limit for ceiling, limit in stated.items() if limit is not None}
        self._process = process
        self._hour = 0
        self._own: dict[str, _Totals] = {"hour": defaultdict(float), "day": defaultdict(float)}
        self._others: dict[str, SpendState] = {}
        self._others_totals: dict[str, _Totals] | None = None
        self._revision = self._saved_revision = 0

    @property
    def limits_spend(self) -> bool:
        return any(meter == "spend" for meter, _ in self._limits)

    def used(self, now: float) -> dict[str, float]:
        """The share of each ceiling that is spent, by names such as `calls_per_day`."""
        self._advance(now)
        return {
            f"{meter}_per_{period}": self._total(meter, period) / limit if limit else 1.0
            for (meter, period), limit in self._limits.items()
        }

    def has_spare(self, now: float) -> bool:
        """Whether optional calls may go on. The last of each ceiling is for signatures with no critique."""
        return max(self.used(now).values()) < OPTIONAL_SHARE

    def in_the_way(self, tokens: int, spend: float, now: float) -> str | None:
        """The ceiling that one more request of this size would pass, if any."""
        self._advance(now)
        wanted = {"calls": 1, "tokens": tokens, "spend": spend}
        for (meter, period), limit in self._limits.items():
            if self._total(meter, period) + wanted[meter] > limit:
                return f"{meter}_per_{period}"
        return None

    def reserve(self, tokens: int, spend: float, now: float) -> Reservation:
        """Charges a request before it is made, so that requests in flight cannot pass a ceiling together."""
        self._advance(now)
        reservation = Reservation(tokens, spend, (self._own["hour"], self._own["day"]))
        self._charge(reservation.periods, {"calls": 1, "tokens": tokens, "spend": spend})
        return reservation

    def settle(self, reservation: Reservation, tokens: int, spend: float) -> None:
        """Replaces the reserved amounts with those used."""
        self._charge(
            reservation.periods, {"tokens": tokens - reservation.tokens, "spend": spend - reservation.spend}
        )

    def take(self, allowance: Meter, limit: float, now: float) -> bool:
        """Takes one from an hourly allowance, unless `limit` are taken already."""
        self._advance(now)
        if self._total(allowance, "hour") >= limit:
            return False
        self._charge((self._own["hour"],), {allowance: 1})
        return True

    def take_state(self) -> list[SpendState]:
        if self._revision == self._saved_revision:
            return []
        self._saved_revision = self._revision
        hourly, daily = dict(self._own["hour"]), dict(self._own["day"])
        return [
            SpendState(id=self._process, revision=self._revision, hour=self._hour, hourly=hourly, daily=daily)
        ]

    def load_state(self, record: SpendState, now: float) -> None:
        self._advance(now)
        if record.id == self._process or record.hour // 24 < self._hour // 24:
            return
        known = self._others.get(record.id)
        if known.revision < record.revision if known else len(self._others) < MAX_PROCESSES:
            self._others[record.id] = record
            self._others_totals = None

    def _charge(self, periods: tuple[_Totals, ...], amounts: dict[Meter, float]) -> None:
        for totals in periods:
            for meter, amount in amounts.items():
                totals[meter] = max(0.0, totals[meter] + amount)
        self._revision += 1

    def _advance(self, now: float) -> None:
        """A clock that steps back refills nothing."""
        hour = int(now // 3600)
        if hour <= self._hour:
            return
        if hour // 24 > self._hour // 24:
            self._own["day"] = defaultdict(float)
            self._others = {
                process: record for process, record in self._others.items() if record.hour // 24 >= hour // 24
            }
        self._own["hour"] = defaultdict(float)
        self._others_totals = None
        self._hour = hour

    def _total(self, meter: Meter, period: str) -> float:
        if self._others_totals is None:
            self._others_totals = self._sum_others()
        return self._own[period][meter] + self._others_totals[period][meter]

    def _sum_others(self) -> dict[str, _Totals]:
        totals: dict[str, _Totals] = {"hour": defaultdict(float), "day": defaultdict(float)}
        for record in self._others.values():
            for period, hours, amounts in (("hour", 1, record.hourly), ("day", 24, record.daily)):
                if record.hour // hours == self._hour // hours:
                    for meter, amount in amounts.items():
                        totals[period][meter] += amount
        return totals
