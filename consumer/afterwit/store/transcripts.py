"""Queries about the turns that are kept whole. What comes before a turn is stored once for all of them."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
from pydantic_core import to_json
from sqlalchemy import Connection, select

from afterwit.contracts.turns import Step, Transcript
from afterwit.store import sql
from afterwit.store.rows import PassageRow, TranscriptRow, digest_of
from afterwit.store.tables import examples, passages, records, transcripts


def present(db: Connection, digests: Iterable[int]) -> set[int]:
    return sql.present(db, transcripts.c.digest, digests)


def put(db: Connection, new: Mapping[int, Transcript]) -> None:
    """By the turn's digest."""
    remove(db, new)
    rows, texts = [], Counter[str]()
    for digest, each in new.items():
        context = [_json(part) for part in (each.instructions, each.tools, *(each.history or ()))]
        texts.update(context)
        keys = _json(list(map(digest_of, context)))
        rows.append(TranscriptRow(digest, keys, each.history is not None, _json(each.steps)))
    sql.insert(db, transcripts, rows)
    added = {(key := digest_of(text)): PassageRow(key, 0, text) for text in texts}
    known = sql.present(db, passages.c.digest, added)
    sql.insert(db, passages, [row for key, row in added.items() if key not in known])
    _count_uses(db, {key: texts[row.text] for key, row in added.items()})
    sql.set_where(db, records.c.digest, new, wanted=None)
    sql.set_where(db, examples.c.digest, new, is_whole=True)


def remove(db: Connection, digests: Iterable[int]) -> None:
    found = dict(
        sql.tuples_where(
            db, sql.selecting(*transcripts.c["digest", "context"]), transcripts.c.digest, digests
        )
    )
    sql.delete_where(db, transcripts.c.digest, found)
    uses = Counter(key for context in found.values() for key in msgspec.json.decode(context))
    _count_uses(db, {key: -count for key, count in uses.items()})
    sql.delete_where(db, passages.c.digest, uses, passages.c.uses <= 0)


def of_turns(db: Connection, digests: Iterable[int]) -> dict[int, Transcript]:
    rows = sql.fetch_where(db, TranscriptRow, sql.selecting(transcripts), transcripts.c.digest, digests)
    keys = {row.digest: msgspec.json.decode(row.context) for row in rows}
    needed = {key for each in keys.values() for key in each}
    texts = dict(
        sql.tuples_where(db, sql.selecting(*passages.c["digest", "text"]), passages.c.digest, needed)
    )
    found = {}
    for row in rows:
        instructions, tools, *history = (msgspec.json.decode(texts[key]) for key in keys[row.digest])
        found[row.digest] = Transcript(
            instructions=instructions,
            tools=tools,
            history=history if row.has_history else None,
            steps=msgspec.json.decode(row.steps),
        )
    return found


def first_and_last_steps(db: Connection, digests: Iterable[int]) -> dict[int, list[Step]]:
    """The first thing that the user said and the turn's last step, for much less work than `of_turns`."""
    query, found = select(*transcripts.c["digest", "steps"]), {}
    for digest, text in sql.tuples_where(db, query, transcripts.c.digest, digests):
        steps = msgspec.json.decode(text)
        ends = [each for each in steps if each["kind"] == "user"][:1] + steps[-1:]
        found[digest] = list(map(Step.model_validate, ends))
    return found


def _count_uses(db: Connection, changes: Mapping[int, int]) -> None:
    stored = sql.tuples_where(db, sql.selecting(*passages.c["digest", "uses"]), passages.c.digest, changes)
    sql.update(db, passages, [PassageRow(key, uses + changes[key], "") for key, uses in stored], ["uses"])


def _json(value: object) -> str:
    return to_json(value, exclude_none=True, inf_nan_mode="null").decode()
