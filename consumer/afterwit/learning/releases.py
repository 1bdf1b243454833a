"""The order of an agent's releases: numbered ones by number, and others by when they began."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import median_high

from afterwit.store import traffic
from afterwit.store.database import Transaction
from afterwit.store.rows import LONGEST_NAME, IssueRow, ReleaseRow, TurnRow
from afterwit.text.plain import plain_line

# A release began at the median time of this many of its earliest turns, so that an odd clock cannot move it.
_EARLIEST_KEPT = 9
# 7, v1.10, support-2.3.1 or 1.5-rc1. A commit's hash may be all digits, but is longer than a lone number.
_NUMBERED = re.compile(
    r"(?P<series>(?:\D*[-_/@ ])?)[vV]?"
    r"(?:(?P<dotted>\d{1,12}(?:\.\d{1,12})+)(?P<suffix>[-+.]?[A-Za-z].*|[-+].*)?|(?P<lone>\d{1,6}))"
)


class Releases:
    """Those of one agent."""

    def __init__(self, rows: Sequence[ReleaseRow]) -> None:
        self.first_seen = {row.version: row.first_seen for row in rows}
        self._began = {row.version: (median_high(_earliest_of(row)), row.number) for row in rows}

    def in_order(self) -> list[str]:
        """By time, but the numbered ones of a series take their places in the order of their numbers."""
        by_time = sorted(self._began, key=self._began.__getitem__)
        numbered = {version: number for version in by_time if (number := _number_of(version))}
        series = defaultdict(list)
        for version in sorted(numbered, key=numbered.__getitem__):
            series[numbered[version][0]].append(version)
        return [series[numbered[each][0]].pop(0) if each in numbered else each for each in by_time]

    def has_seen(self, version: str) -> bool:
        """Under this name, or one that means the same, as 1.5.0 does v1.5."""
        number = _number_of(version)
        return version in self._began or (number is not None and number in map(_number_of, self._began))

    def with_the_fix(self, issue: IssueRow) -> list[str] | None:
        """The release that it was resolved in, and the later ones. None where time decides instead."""
        if not (issue.resolved_in and self._began):
            return None
        # That release may be yet to come, skipped or mistyped. It then counts as begun at the decision.
        began = self._began.get(issue.resolved_in, (issue.resolved_at or 0, 0))
        fixed = _number_of(issue.resolved_in)

        def has_it(version: str) -> bool:
            own = _number_of(version)
            if fixed and own and own[0] == fixed[0] and (own[1] != fixed[1] or own[2] == fixed[2]):
                return own[1] >= fixed[1]
            return self._began[version] >= began

        return list(filter(has_it, self.in_order()))


@lru_cache(maxsize=256)
def release_name(version: str) -> str:
    return plain_line(version[:LONGEST_NAME])


def releases_of(db: Transaction, agents: Iterable[str]) -> dict[str, Releases]:
    found: dict[str, list[ReleaseRow]] = {agent: [] for agent in agents}
    for row in traffic.releases(db, found):
        found[row.agent].append(row)
    return {agent: Releases(rows) for agent, rows in found.items()}


def note_releases(db: Transaction, turns: Iterable[TurnRow], now: float) -> set[str]:
    """Keeps the earliest times of each release. Returns the agents whose releases may have a new order."""
    times = defaultdict(list)
    for turn in turns:
        if turn.version:
            times[turn.agent, turn.version].append(now if turn.time is None else turn.time)
    agents, versions = {agent for agent, _ in times}, {version for _, version in times}
    stored = {(row.agent, row.version): row for row in traffic.releases(db, agents, versions)}
    changed = []
    for (agent, version), new in times.items():
        row = stored.get((agent, version))
        known = _earliest_of(row) if row else []
        if (earliest := sorted(known + new)[:_EARLIEST_KEPT]) != known:
            row = row or ReleaseRow(agent=agent, version=version, first_seen=0)
            row.first_seen, row.earliest = earliest[0], json.dumps(earliest)
            changed.append(row)
    traffic.save_releases(db, changed)
    return {row.agent for row in changed}


def _earliest_of(row: ReleaseRow) -> list[float]:
    """Version 2 kept only the first."""
    return json.loads(row.earliest) if row.earliest else [row.first_seen] * _EARLIEST_KEPT


@lru_cache(maxsize=4096)
def _number_of(version: str) -> tuple[str, tuple[int, ...], str] | None:
    """Its series, its numbers without trailing zeros, and what follows them."""
    if not (found := _NUMBERED.fullmatch(version)):
        return None
    numbers = re.sub(r"(\.0+)+$", "", found["dotted"] or found["lone"])
    return found["series"].casefold(), tuple(map(int, numbers.split("."))), found["suffix"] or ""
