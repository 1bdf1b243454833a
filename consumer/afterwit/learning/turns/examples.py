"""Chooses the turns that are kept whole: a few examples of each issue, and those most worth a look."""

from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import quote as url_quoted

from msgspec.structs import asdict

from afterwit.contracts.issues import IssueExample
from afterwit.contracts.reflection import Reflection
from afterwit.learning.issues.filing import Sighting
from afterwit.learning.stored_text import json_of, quote
from afterwit.learning.window import moment_of
from afterwit.store import issues as issue_rows
from afterwit.store import turns
from afterwit.store.database import Transaction
from afterwit.store.rows import ExampleRow, RecordRow, TurnRow
from afterwit.text.plain import storable

EXAMPLES_KEPT = 5
TURNS_WORTH_A_LOOK = 2000


class ExampleKeeper:
    def __init__(self, db: Transaction) -> None:
        self._db = db
        self._added: defaultdict[str, dict[int, tuple[TurnRow, Sighting] | None]] = defaultdict(dict)
        self._offered: dict[int, tuple[TurnRow, Reflection]] = {}
        self._released: set[int] = set()

    def offer(self, turn: TurnRow, reflection: Reflection) -> None:
        """A turn is worth a look only if there is something to see."""
        if reflection.excerpt:
            self._offered[turn.digest] = turn, reflection

    def add(self, turn: TurnRow, sighting: Sighting) -> None:
        self._added[sighting.issue_id][turn.digest] = turn, sighting

    def withdraw(self, turn: TurnRow, issue_id: str) -> None:
        self._added[issue_id][turn.digest] = None

    def release(self, digests: Iterable[int]) -> None:
        """These records may have lost their last use."""
        self._released.update(digests)

    def records_of(self, reported: Iterable[TurnRow]) -> dict[int, Reflection]:
        """The whole records at hand of turns whose feedback has changed. It notes their new rows."""
        found, others = {}, []
        for turn in reported:
            if turn.digest in self._offered:
                found[turn.digest] = self._offered[turn.digest][1]
                self.offer(turn, found[turn.digest])
            else:
                others.append(turn.digest)
        stored = turns.records_of(self._db, others)
        return found | {digest: Reflection.model_validate_json(text) for digest, text in stored.items()}

    def save(self, first_hour: int) -> None:
        """`first_hour` starts the window, which a long batch's first turns have left already."""
        examples = self._save_examples()
        lowest = turns.lowest_rank(self._db, TURNS_WORTH_A_LOOK) if self._offered else 0
        ranks = {
            digest: rank
            for digest, (turn, reflection) in self._offered.items()
            if (rank := reflection.priority if turn.passed is None else -1) > lowest
        }
        records = []
        for digest, (turn, reflection) in ({key: self._offered[key] for key in ranks} | examples).items():
            if has_left := turn.dated and turn.hour < first_hour:
                self._released.add(digest)
            records.append(
                RecordRow(
                    digest=digest,
                    dated=turn.dated,
                    hour=turn.hour,
                    rank=None if has_left else ranks.get(digest),
                    turn=None if has_left else turn.number,
                    agent=turn.agent,
                    passed=self._offered.get(digest, (turn,))[0].passed,
                    reflection=json_of(reflection),
                )
            )
        turns.put_records(self._db, records)

    def drop_unused_records(self) -> None:
        if self._offered or self._released:
            turns.drop_records(self._db, TURNS_WORTH_A_LOOK, self._released)

    def _save_examples(self) -> dict[int, tuple[TurnRow, Reflection]]:
        """Returns the turns of the new ones."""
        stored: defaultdict[str, list[ExampleRow]] = defaultdict(list)
        for row in issue_rows.examples_of(self._db, self._added):
            stored[row.issue_id].append(row)
        dropped, new, whole = [], [], {}
        for issue_id, added in self._added.items():
            choice = [row for row in stored[issue_id] if row.digest not in added]
            choice += [_undescribed(*each) for each in added.values() if each]
            kept = {row.digest: row for row in best_examples(choice)}
            dropped += [row for row in stored[issue_id] if row.digest not in kept]
            for digest, row in kept.items():
                if example := added.get(digest):
                    new.append(_described(row, example[1]))
                    whole[digest] = example[0], example[1].reflection
        issue_rows.replace_examples(self._db, dropped, new)
        self.release(row.digest for row in dropped)
        return whole


def best_examples(examples: Iterable[ExampleRow]) -> list[ExampleRow]:
    """The latest, and then the latest with an excerpt, which only some records carry. The latest first."""
    latest = sorted({row.digest: row for row in examples}.values(), key=_age)
    others = sorted(latest[1:], key=lambda row: not row.has_excerpt)[: EXAMPLES_KEPT - 1]
    return latest[:1] + sorted(others, key=_age)


def example_of(row: ExampleRow, trace_url: str | None = None) -> IssueExample:
    fields = asdict(row) | {"timestamp": moment_of(row.timestamp)}
    return IssueExample(**fields, agent_version=row.version, trace_url=trace_link(trace_url, row.trace_id))


def trace_link(template: str | None, trace_id: str) -> str | None:
    return template and template.replace("{trace_id}", url_quoted(trace_id, safe=""))


def _age(example: ExampleRow) -> tuple[float, int]:
    return -(example.timestamp or 0), -example.number


def _undescribed(turn: TurnRow, sighting: Sighting) -> ExampleRow:
    """Enough to choose by. Redacting the texts of those that are not chosen would take longer."""
    return ExampleRow(
        issue_id=sighting.issue_id,
        digest=turn.digest,
        number=turn.number,
        timestamp=turn.time,
        version=turn.version or None,
        has_excerpt=bool(sighting.reflection.excerpt),
    )


def _described(example: ExampleRow, sighting: Sighting) -> ExampleRow:
    reflection = sighting.reflection
    example.reflection_id = storable(reflection.reflection_id)
    example.trace_id = storable(reflection.telemetry_ref.trace_id)
    example.error = quote(sighting.error)
    example.rationale = quote(reflection.rationale) if sighting.is_judged and reflection.rationale else None
    return example
