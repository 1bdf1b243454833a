"""Keeps each issue's examples current as turns are counted."""

from collections import defaultdict
from collections.abc import Container

from afterwit.learning.issues.examples import best_examples
from afterwit.learning.issues.filing import Sighting
from afterwit.learning.stored_text import quote
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import ExampleRow, TurnRow
from afterwit.text.plain import storable


class ExampleKeeper:
    def __init__(self, db: Transaction) -> None:
        self._db = db
        self._added: defaultdict[str, dict[int, tuple[TurnRow, Sighting] | None]] = defaultdict(dict)

    def add(self, turn: TurnRow, sighting: Sighting) -> None:
        self._added[sighting.issue_id][turn.digest] = turn, sighting

    def withdraw(self, turn: TurnRow, issue_id: str) -> None:
        self._added[issue_id][turn.digest] = None

    def save(self, whole: Container[int]) -> tuple[set[int], set[int]]:
        """`whole` has the turns that come with a transcript. Returns the new examples and the former."""
        stored: defaultdict[str, list[ExampleRow]] = defaultdict(list)
        for row in issue_rows.examples_of(self._db, self._added):
            stored[row.issue_id].append(row)
        dropped, new = [], []
        for issue_id, added in self._added.items():
            choice = [row for row in stored[issue_id] if row.digest not in added]
            choice += [_undescribed(*each, digest in whole) for digest, each in added.items() if each]
            kept = {row.digest: row for row in best_examples(choice)}
            dropped += [row for row in stored[issue_id] if row.digest not in kept]
            new += [_described(row, each[1]) for digest, row in kept.items() if (each := added.get(digest))]
        issue_rows.replace_examples(self._db, dropped, new)
        return {row.digest for row in new}, {row.digest for row in dropped}


def _undescribed(turn: TurnRow, sighting: Sighting, is_whole: bool) -> ExampleRow:
    """Enough to choose by. Redacting the texts of those that are not chosen would take longer."""
    return ExampleRow(
        issue_id=sighting.issue_id,
        digest=turn.digest,
        number=turn.number,
        timestamp=turn.time,
        version=turn.version or None,
        has_excerpt=bool(sighting.reflection.excerpt),
        is_whole=is_whole,
    )


def _described(example: ExampleRow, sighting: Sighting) -> ExampleRow:
    reflection = sighting.reflection
    example.reflection_id = storable(reflection.reflection_id)
    example.trace_id = storable(reflection.telemetry_ref.trace_id)
    example.error = quote(sighting.error)
    example.rationale = quote(reflection.rationale) if sighting.is_judged and reflection.rationale else None
    return example
