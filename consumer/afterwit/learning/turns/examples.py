"""Chooses the turns that are kept whole: a few examples of each issue, and those most worth a look."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote as url_quoted

from afterwit.contracts.issues import IssueExample
from afterwit.contracts.reflection import Reflection
from afterwit.learning.issues.findings import Finding
from afterwit.learning.stored_text import json_of, quote
from afterwit.learning.window import moment_of
from afterwit.store import issues as issue_rows
from afterwit.store import turns
from afterwit.store.database import Transaction
from afterwit.store.rows import Row
from afterwit.text.plain import storable

EXAMPLES_KEPT = 5
TURNS_WORTH_A_LOOK = 2000


class Sighting(NamedTuple):
    """A finding, with its turn and the issue that it was filed under."""

    issue_id: str
    reflection: Reflection
    finding: Finding


class ExampleKeeper:
    def __init__(self, db: Transaction) -> None:
        self._db = db
        self._added: defaultdict[str, dict[int, tuple[Row, Sighting, str] | None]] = defaultdict(dict)
        self._offered: dict[int, tuple[Row, Reflection]] = {}
        self._released: set[int] = set()

    def offer(self, turn: Row, reflection: Reflection) -> None:
        """A new turn is worth a look only if there is something to see."""
        if reflection.excerpt:
            self._offered[turn["digest"]] = turn, reflection

    def add(self, turn: Row, sighting: Sighting, version: str) -> None:
        self._added[sighting.issue_id][turn["digest"]] = turn, sighting, version

    def withdraw(self, turn: Row, issue_id: str) -> None:
        self._added[issue_id][turn["digest"]] = None

    def release(self, digests: Iterable[int]) -> None:
        """These records may have lost their last use."""
        self._released.update(digests)

    def whole(self, digests: set[int]) -> dict[int, Reflection]:
        """The records at hand of turns that are reported on, which are then worth a look no longer."""
        offered = {digest: self._offered[digest] for digest in digests & self._offered.keys()}
        for turn, _ in offered.values():
            turn["reported"] = True
        stored = turns.records_of(self._db, digests - offered.keys())
        return {digest: reflection for digest, (_, reflection) in offered.items()} | {
            digest: Reflection.model_validate_json(text) for digest, text in stored.items()
        }

    def save(self, first_hour: int) -> None:
        """`first_hour` starts the window, which a long batch's first turns have left already."""
        stored: defaultdict[str, list[Row]] = defaultdict(list)
        for row in issue_rows.examples_of(self._db, self._added):
            stored[row["issue_id"]].append(row)
        dropped, new = [], []
        whole: dict[int, tuple[Row, Reflection]] = {}
        for issue_id, added in self._added.items():
            choice = [row for row in stored[issue_id] if row["digest"] not in added]
            choice += [_brief(*each) for each in added.values() if each]
            kept = {row["digest"] for row in best_examples(choice)}
            dropped += [row for row in stored[issue_id] if row["digest"] not in kept]
            for digest in kept & added.keys():
                if example := added[digest]:
                    new.append(_example(*example))
                    whole[digest] = example[0], example[1].reflection
        issue_rows.replace_examples(self._db, dropped, new)
        self.release(row["digest"] for row in dropped)
        lowest = turns.lowest_rank(self._db, TURNS_WORTH_A_LOOK) if self._offered else 0
        ranks = {digest: rank for digest, each in self._offered.items() if (rank := _rank(*each)) > lowest}
        whole = {digest: self._offered[digest] for digest in ranks} | whole
        records = [_record(*each, ranks.get(digest)) for digest, each in whole.items()]
        for record in records:
            if record["dated"] and record["hour"] < first_hour:
                record |= {"rank": None, "turn": None}
                self._released.add(record["digest"])
        turns.put_records(self._db, records)

    def drop_unused_records(self) -> None:
        if self._offered or self._released:
            turns.drop_records(self._db, TURNS_WORTH_A_LOOK, self._released)


def best_examples(examples: list[Row]) -> list[Row]:
    """The latest, and then the latest with an excerpt, which only some records carry. The latest first."""
    latest = sorted(examples, key=_age)
    others = sorted(latest[1:], key=lambda row: not row["has_excerpt"])[: EXAMPLES_KEPT - 1]
    return latest[:1] + sorted(others, key=_age)


def _age(example: Row) -> tuple[float, int]:
    return -(example["timestamp"] or 0), -example["number"]


def example_of(row: Row, trace_url: str | None = None) -> IssueExample:
    link = trace_link(trace_url, row["trace_id"])
    return IssueExample(
        **row | {"timestamp": moment_of(row["timestamp"])}, agent_version=row["version"], trace_url=link
    )


def trace_link(template: str | None, trace_id: str) -> str | None:
    return template and template.replace("{trace_id}", url_quoted(trace_id, safe=""))


def _rank(turn: Row, reflection: Reflection) -> float:
    return -1 if reflection.feedback or turn.get("reported") else reflection.priority


def _brief(turn: Row, sighting: Sighting, _: str) -> Row:
    return {
        "digest": turn["digest"],
        "number": turn["number"],
        "timestamp": turn["time"],
        "has_excerpt": bool(sighting.reflection.excerpt),
    }


def _example(turn: Row, sighting: Sighting, version: str) -> Row:
    issue_id, reflection, finding = sighting
    return _brief(turn, sighting, version) | {
        "issue_id": issue_id,
        "reflection_id": storable(reflection.reflection_id),
        "trace_id": storable(reflection.telemetry_ref.trace_id),
        "version": version or None,
        "error": quote(finding.error),
        "rationale": quote(reflection.rationale) if finding.judged and reflection.rationale else None,
    }


def _record(turn: Row, reflection: Reflection, rank: float | None) -> Row:
    return {name: turn[name] for name in ("digest", "dated", "hour", "agent", "passed")} | {
        "turn": turn["number"],
        "rank": rank,
        "reflection": json_of(reflection),
    }
