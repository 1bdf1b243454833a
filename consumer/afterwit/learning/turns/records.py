"""Chooses the turns of which more than an outline is kept.

These are each issue's examples, those most worth a look, those with feedback or an audit, and those that
come with their transcript.
"""

from collections.abc import Iterable, Mapping
from typing import Final

from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import Transcript
from afterwit.learning.stored_text import json_of
from afterwit.learning.turns.forgetting import without_forgotten_history
from afterwit.learning.turns.searching import words_of_outline, words_of_record, words_of_transcript
from afterwit.store import search, transcripts, turns
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import RecordRow, TurnRow
from afterwit.text.plain import storable

TURNS_WORTH_A_LOOK = 2000
_LONGEST_DIGEST: Final = 64


class RecordKeeper:
    def __init__(self, db: Transaction) -> None:
        self._db = db
        self._offered: dict[int, tuple[TurnRow, Reflection]] = {}
        self.transcripts: dict[int, Transcript] = {}
        self._words: dict[int, str] = {}
        self._released: set[int] = set()
        self._outdated: set[int] = set()

    def offer(self, turn: TurnRow, reflection: Reflection) -> None:
        """Takes every turn that is counted. A later offer replaces an earlier one."""
        self._offered[turn.digest] = turn, reflection

    def index(self, turn: TurnRow, counted: Reflection) -> None:
        if counted.failure_path or counted.findings or counted.feedback:
            self._add_words(turn, words_of_outline(counted))

    def outdate(self, digests: set[int]) -> None:
        """These turns have grown, so what is kept of them is replaced."""
        self._outdated |= digests
        transcripts.remove(self._db, digests)

    def release(self, digests: Iterable[int]) -> None:
        """These records may have lost their last use."""
        self._released.update(digests)

    def records_of(self, rows: Iterable[TurnRow]) -> dict[int, Reflection]:
        """The most that is at hand of each turn: its whole record, or else its outline."""
        outlines = {turn.digest: turn.outline for turn in rows}
        offered = {digest: self._offered[digest][1] for digest in outlines.keys() & self._offered.keys()}
        others = {digest: outlines[digest] for digest in outlines.keys() - offered.keys()}
        others |= turns.records_of(self._db, others)
        return offered | {digest: Reflection.model_validate_json(text) for digest, text in others.items()}

    def save(self, examples: set[int]) -> None:
        """`examples` are the turns that have just become one."""
        db, rows = self._db, []
        lowest = turns.lowest_rank(db, TURNS_WORTH_A_LOOK) if self._offered else 0
        needed = examples | turns.records_of(db, self._outdated).keys()
        for digest, (turn, reflection) in self._offered.items():
            # A turn is worth a look only if there is something to see.
            is_ranked = reflection.excerpt and turn.passed is None and reflection.priority > lowest
            kept = turn.passed is not None or reflection.audit is not None or digest in self.transcripts
            if not (kept or is_ranked or digest in needed):
                continue
            rank = reflection.priority if is_ranked else None
            rows.append(
                RecordRow(
                    digest=digest, rank=rank, turn=turn.number, kept=kept, reflection=json_of(reflection)
                )
            )
            if (kept or digest in needed) and reflection.telemetry_ref.first_offset is not None:
                rows[-1].wanted = reflection.redaction and storable(reflection.redaction, _LONGEST_DIGEST)
            self._add_words(turn, words_of_record(reflection, is_whole=digest in self.transcripts))
        whole = transcripts.present(db, (row.digest for row in rows if row.wanted))
        for row in rows:
            row.wanted = None if row.digest in whole else row.wanted
        turns.put_records(db, rows)
        _keep_transcripts(
            db, self.transcripts, [self._offered[each][0] for each in self.transcripts], self._words
        )

    def drop_unused(self) -> None:
        if self._offered or self._released:
            turns.drop_records(self._db, TURNS_WORTH_A_LOOK, self._released)

    def _add_words(self, turn: TurnRow, text: str) -> None:
        if text:
            self._words[turn.number] = f"{self._words.get(turn.number, '')} {text}"


def wanted_whole(store: Store, redaction: str, limit: int) -> list[Reflection]:
    """Turns whose transcript is to be read from Kafka, of those that have this `redaction`."""
    with store.reading() as db:
        return list(map(Reflection.model_validate_json, turns.wanted_whole(db, redaction, limit)))


def keep_whole(store: Store, found: Mapping[str, Transcript | None]) -> None:
    """Answers `wanted_whole`, by reflection id. A turn that has gone meanwhile is passed over."""
    by_digest = {turns.digest_of_turn(key): each for key, each in found.items()}
    with store.writing() as db:
        whole = {digest: each for digest in turns.records_of(db, by_digest) if (each := by_digest[digest])}
        _keep_transcripts(db, whole, turns.listed(db, "digest", whole), {})
        turns.give_up_on_whole(db, by_digest)


def _keep_transcripts(
    db: Transaction, whole: Mapping[int, Transcript], rows: list[TurnRow], other_words: Mapping[int, str]
) -> None:
    """`whole` is by the digests of `rows`. `other_words`, by turns' numbers, are indexed along with them."""
    sessions = {turn.digest: turn.session for turn in rows}
    transcripts.put(db, without_forgotten_history(db, {key: whole[key] for key in sessions}, sessions))
    words = {
        turn.number: f"{other_words.get(turn.number, '')} {words_of_transcript(whole[turn.digest])}"
        for turn in rows
    }
    search.add_words(db, {**other_words, **words})
