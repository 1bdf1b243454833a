"""Sums occurrences by issue, hour and release. A turn counts once, however many merged issues it has."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from afterwit.learning.issues.filing import Merges
from afterwit.store import counts
from afterwit.store.database import Transaction
from afterwit.store.rows import Row

_KEY = "issue_id", "dated", "hour", "version"


class TallyChanges:
    def __init__(self, merges: Merges) -> None:
        self._merges = merges
        self._changes: defaultdict[tuple[object, ...], Row] = defaultdict(
            lambda: dict.fromkeys(counts.SUMMED, 0)
        )

    def add(self, occurrences: Iterable[Row], sign: int = 1) -> None:
        """Takes the occurrences of one turn. A `sign` of -1 takes them off again."""
        counted = set()
        for each in sorted(occurrences, key=itemgetter("harm", "issue_id"), reverse=True):
            head = self._merges.head(each["issue_id"])
            change = self._changes[head, each["dated"], each["hour"], each["version"]]
            change["tokens"] += sign * each["tokens"]
            change["cost"] += sign * each["cost"]
            if head not in counted:
                counted.add(head)
                change["seen"] += sign
                change["transient"] += sign * each["transient"]
                change["reported"] += sign * (each["passed"] is False)
                change["harm"] += sign * each["harm"]

    def save(self, db: Transaction) -> set[str]:
        """Returns the issues that changed."""
        changes = [dict(zip(_KEY, key, strict=True)) | sums for key, sums in self._changes.items()]
        counts.add_to_tallies(db, changes)
        return {str(change["issue_id"]) for change in changes}


def tally_afresh(db: Transaction, merges: Merges, head: str) -> list[float]:
    """After issues were merged or parted. Returns the times of the first and last turn, if any has one."""
    members, changes = merges.members(head), TallyChanges(merges)
    span: list[float] = []
    for _, group in groupby(counts.all_occurrences(db, members), itemgetter("turn")):
        changes.add(of_turn := list(group))
        if (time := of_turn[0]["time"]) is not None:
            span = [min([time, *span]), max([time, *span])]
    counts.remove_tallies(db, members)
    changes.save(db)
    return span
