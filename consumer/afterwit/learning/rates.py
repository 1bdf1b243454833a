"""How often something happens, from the turns that were examined for it.

An audit stands for 1/chance turns. Audits are dropped under load, which depends on the hour, so the weights
in each stretch of hours are scaled to the turns that it really had. Intervals are Wilson's, on the number of
equal draws that the weighted ones are worth.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeVar

import msgspec

from afterwit.contracts.issues import Rate
from afterwit.learning.examiners import AUDIT, EXAMINERS, FEEDBACK, MINING, Examiner
from afterwit.store import counts, traffic
from afterwit.store.database import Transaction
from afterwit.store.rows import Counts, IssueRow

Key = TypeVar("Key")

# As a period's hours.
ALL_TIME = 10**9
Z_95, Z_99 = 1.96, 2.58

_place = attrgetter("version", "dated", "hour")
_SUMMED = {*Counts.__struct_fields__} - {"version", "dated", "hour"}


class Sample(msgspec.Struct, frozen=True):
    """Of some `turns`, `seen` are known to have it. Of those that were `examined`, `found` have it."""

    examiner: str
    turns: int
    seen: int
    examined: int = 0
    found: int = 0
    rate: float | None = None
    size: float = 0
    """How many equal draws the examined turns are worth."""
    unjudged: int = 0
    """The further turns that were sent to the model and got no clear verdict."""
    masked: int = 0
    """The examined turns whose failure was put down to trouble that mining found, which may hide it."""

    @classmethod
    def of_counts(cls, examined: int, found: int) -> "Sample":
        return cls(
            MINING.name, examined, found, examined, found, found / examined if examined else None, examined
        )

    @property
    def share(self) -> float:
        """Of the examined turns, each counted once."""
        return self.found / self.examined if self.examined else 0

    def unmasked(self) -> "Sample":
        """With the masked turns as unjudged."""
        masked = min(self.masked, self.examined - self.found)
        return msgspec.structs.replace(self, examined=self.examined - masked, unjudged=self.unjudged + masked)

    def bounds(self, z: float = Z_95) -> tuple[float, float]:
        """Of `share`. Tests of a change use these, so that a young release's dense audits count fully."""
        return wilson(self.share, self.examined, z)

    def published(self) -> Rate:
        fields = msgspec.structs.asdict(self)
        return Rate(
            **fields, examined_by=self.examiner.partition(":")[0], interval=wilson(self.rate or 0, self.size)
        )


class Measure(NamedTuple):
    """An agent's turns, and those of them that have something, by release and time."""

    examiner: Examiner
    turns: Sequence[Counts]
    seen: Sequence[Counts]
    unjudged: Sequence[Counts] = ()

    def where(self, keep: Callable[[Counts], bool]) -> "Measure":
        return Measure(self.examiner, *(list(filter(keep, cells)) for cells in self[1:]))

    def split(self, key: Callable[[Counts], Key]) -> "dict[Key, Measure]":
        parts: dict[Key, tuple[list[Counts], ...]] = {}
        for side, cells in enumerate(self[1:]):
            for cell in cells:
                parts.setdefault(key(cell), ([], [], []))[side].append(cell)
        return {name: Measure(self.examiner, *part) for name, part in parts.items()}

    def sample(self) -> Sample:
        seen, found = sum(each.turns for each in self.seen), sum(map(self.examiner.examined_in, self.seen))
        # Version 1 counted an issue's turns, but not the agent's.
        turns = max(seen, sum(each.turns for each in self.turns))
        examined = max(found, sum(map(self.examiner.examined_in, self.turns)))
        unjudged = sum(each.turns for each in self.unjudged)
        if not examined:
            return Sample(self.examiner.name, turns, seen, unjudged=unjudged)
        rate, size = self._weighted() if self.examiner is AUDIT else (found / examined, examined)
        return Sample(self.examiner.name, turns, seen, examined, found, rate, size, unjudged)

    def estimates(self) -> list[float]:
        """How many turns each of `seen` stands for. Only audits are a random sample."""
        scales = self._scales() if self.examiner is AUDIT else {}
        return [
            each.weight * scales[_place(each)] if _place(each) in scales else each.turns for each in self.seen
        ]

    def _weighted(self) -> tuple[float, float]:
        scales = self._scales()

        def sums(cells: Sequence[Counts]) -> tuple[float, float]:
            scaled = [(scales.get(_place(each), 0), each) for each in cells if each.audited]
            return sum(k * each.weight for k, each in scaled), sum(
                k * k * each.weight_squared for k, each in scaled
            )

        (whole, squares), (found, found_squares) = sums(self.turns), sums(self.seen)
        if not whole:  # A role's issue, in the audited turns of another agent than its first.
            return 0, 0
        rate = min(1, found / whole)
        # Where it lies in the heavier draws, the rate varies more than the weights alone would say.
        spread = found_squares * (1 - rate) ** 2 + (squares - found_squares) * rate**2
        return rate, whole**2 / (
            max(squares, spread / (rate * (1 - rate))) if 1e-9 < rate < 1 - 1e-9 else squares
        )

    def _scales(self) -> dict[object, float]:
        """A release with no audit has none."""
        scales: dict[object, float] = {}
        for _, cells in groupby(sorted(self.turns, key=_place), attrgetter("version")):
            for stretch in _stretches(cells):
                scale = sum(each.turns for each in stretch) / sum(each.weight for each in stretch)
                scales |= dict.fromkeys(map(_place, stretch), scale)
        return scales


def measures_of(
    db: Transaction, issues: Sequence[IssueRow], first_hour: int = 0, hours: int = 1
) -> dict[str, Measure]:
    """By issue. Time is cut into periods of `hours` from `first_hour` on, but audits always by the hour."""
    measures = {}
    for is_audit, periods in (False, (first_hour, hours)), (True, (0, 1)):
        some = [issue for issue in issues if (issue.examiner == AUDIT.name) == is_audit]
        if not some:
            continue
        agents = {agent for issue in some for agent in issue.turn_agents}
        turns = traffic.of_agents(db, agents, traffic.ALL, *periods)
        unjudged = traffic.of_agents(db, agents if is_audit else (), traffic.NO_VERDICT)
        seen = counts.of_issues(db, (issue.issue_id for issue in some), *periods)
        for issue in some:
            examiner, cells = EXAMINERS[issue.examiner], pooled(issue, turns)
            if examiner.policy:
                examined = traffic.of_agents(
                    db, issue.turn_agents, traffic.examined_by(examiner.policy), *periods
                )
                cells = _examined_only(cells, pooled(issue, examined))
            measures[issue.issue_id] = Measure(examiner, cells, seen[issue.issue_id], pooled(issue, unjudged))
    return measures


def pooled(issue: IssueRow, by_agent: Mapping[str, Sequence[Counts]]) -> Sequence[Counts]:
    """The turns of all the agents that the issue occurs in, with one cell for each release and time."""
    if not issue.other_agents:
        return by_agent[issue.turn_agent]
    cells = sorted((cell for agent in issue.turn_agents for cell in by_agent[agent]), key=_place)
    sums = []
    for _, group in groupby(cells, _place):
        alike = list(group)
        totals = {name: sum(getattr(each, name) for each in alike) for name in _SUMMED}
        sums.append(msgspec.structs.replace(alike[0], **totals))
    return sums


def _examined_only(cells: Sequence[Counts], examined: Sequence[Counts]) -> list[Counts]:
    """Makes `mined` the turns that one policy examined, as it is in the tallies of that policy's issue."""
    merged = {_place(each): msgspec.structs.replace(each, mined=0) for each in cells}
    for each in examined:
        merged.setdefault(
            _place(each), Counts(version=each.version, dated=each.dated, hour=each.hour)
        ).mined = each.turns
    return list(merged.values())


def wilson(rate: float, size: float, z: float = Z_95) -> tuple[float, float]:
    """It holds also when nothing was seen."""
    middle = (rate * size + z * z / 2) / (size + z * z)
    radius = z * math.sqrt(size * rate * (1 - rate) + z * z / 4) / (size + z * z)
    return max(0, middle - radius) if rate else 0, min(1, middle + radius)


def clear_change(before: Sample, after: Sample, z: float = Z_95) -> int:
    """1 for a rise and -1 for a fall that chance does not explain, by Newcombe's interval; else 0."""
    if before.rate is None or after.rate is None:
        return 0
    sign = 1 if after.share > before.share else -1
    lower, higher = (before, after)[::sign]
    noise = math.hypot(lower.bounds(z)[1] - lower.share, higher.share - higher.bounds(z)[0])
    # The weighted rates must bear it out: the young turns of a release may be unlike the rest.
    is_clear = higher.share - lower.share > noise and sign * (after.rate - before.rate) > noise / 2
    return sign if is_clear and not may_be_hidden(higher, lower) else 0


def may_be_hidden(higher: Sample, lower: Sample) -> bool:
    """Whether the turns with no verdict could hold half the difference. Bad turns are harder to write up."""
    usual, own = (each.unjudged / max(1, each.examined + each.unjudged) for each in (higher, lower))
    return own - usual > max(0, higher.share * (1 - usual) - lower.share * (1 - own)) / 2


def describe(rate: Rate) -> str:
    examiner = EXAMINERS[rate.examined_by]
    if rate.rate is None and rate.unjudged:
        return (
            f"unknown (the model was sent {rate.unjudged:,} of {rate.turns:,} turns, with no clear verdict)"
        )
    if rate.rate is None:
        return f"unknown (none of {rate.turns:,} turns {examiner.missing})" if rate.turns else "no turns"
    counted = f"{rate.found:,} of {rate.examined:,}"
    if examiner is FEEDBACK:
        return f"{rate.rate:.1%} of the turns with feedback ({counted})"
    if rate.examined_by == "policy" and rate.examined < rate.turns:
        missed = f"{rate.turns - rate.examined:,} more were not"
        return f"{rate.rate:.1%} of the turns that the policy examined ({counted}; {missed})"
    about = "about " * (examiner is AUDIT and 0 < rate.found <= rate.examined < rate.turns)
    unread = f"; {rate.turns - rate.examined:,} more could not be read" * (
        examiner is MINING and rate.examined < rate.turns
    )
    unjudged = f"; {rate.unjudged:,} more got no clear verdict" * bool(rate.unjudged)
    return f"{about}{rate.rate:.1%} ({counted} {examiner.turns}{unread}{unjudged})"


def _stretches(cells: Iterable[Counts]) -> list[list[Counts]]:
    """Each hour that has an audit, with the hours before it that have none. The last takes the rest too."""
    stretches: list[list[Counts]] = []
    waiting: list[Counts] = []
    for cell in cells:
        waiting.append(cell)
        if cell.audited:
            stretches.append(waiting)
            waiting = []
    return [*stretches[:-1], stretches[-1] + waiting] if stretches else []
