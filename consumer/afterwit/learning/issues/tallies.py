"""Sums occurrences by issue, hour and release. A turn counts once, however many merged issues it has."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from afterwit.learning.issues.merges import Merges
from afterwit.store import counts
from afterwit.store.database import Transaction
from afterwit.store.rows import Occurrence, Tally, TurnRow


class TurnOutcome(NamedTuple):
    """A turn as it was counted, and its issues with those that they were merged into."""

    turn: TurnRow
    issue_ids: set[str]


class CountedTurn(NamedTuple):
    newest: float
    """The newest turn time that was known by then."""
    before: TurnOutcome | None
    """None for a turn that is counted for the first time."""
    after: TurnOutcome


class TallyChanges:
    def __init__(self, merges: Merges) -> None:
        self._merges = merges
        self._changes: dict[tuple[object, ...], Tally] = {}

    def add(self, occurrences: Iterable[Occurrence], sign: int = 1) -> None:
        """Takes the occurrences of one turn. A `sign` of -1 takes them off again."""
        counted = set()
        for each in sorted(occurrences, key=attrgetter("harm", "issue_id"), reverse=True):
            head = self._merges.head(each.issue_id)
            change = self._changes.setdefault(
                (head, each.dated, each.hour, each.version),
                Tally(issue_id=head, dated=each.dated, hour=each.hour, version=each.version),
            )
            change.tokens += sign * each.tokens
            change.cost += sign * each.cost
            if head not in counted:
                counted.add(head)
                change.add(each, sign)
                change.transient += sign * each.transient
                change.reported += sign * (each.passed is False)
                change.harm += sign * each.harm

    def save(self, db: Transaction) -> set[str]:
        """Returns the issues that changed."""
        counts.add_to_tallies(db, list(self._changes.values()))
        return {change.issue_id for change in self._changes.values()}


def tally_afresh(db: Transaction, merges: Merges, head: str) -> list[float]:
    """After issues were merged or parted. Returns the times of the first and last turn, if any has one."""
    members, changes = merges.members(head), TallyChanges(merges)
    span: list[float] = []
    for _, group in groupby(counts.all_occurrences(db, members), attrgetter("turn")):
        changes.add(of_turn := list(group))
        if (time := of_turn[0].time) is not None:
            span = [min([time, *span]), max([time, *span])]
    counts.remove_tallies(db, members)
    changes.save(db)
    return span
