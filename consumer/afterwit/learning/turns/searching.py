"""What a turn is found by: the digests of its user and conversation, and the words that are kept of it."""

import re
from collections.abc import Iterator
from typing import Final

from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import Transcript
from afterwit.learning.stored_text import redactor
from afterwit.store import search, turns
from afterwit.store.database import Transaction
from afterwit.store.rows import digest_of
from afterwit.text.redaction import PLACEHOLDER
from afterwit.text.redaction.rule import MARK
from afterwit.text.values import as_text

_LONGEST: Final = 16_000
_AT_ONCE: Final = 2000
_JSON_KEY = re.compile('"[A-Za-z_]{1,64}+":')


def user_of(reflection: Reflection) -> int | None:
    return digest_of(reflection.user_digest) if reflection.user_digest else None


def session_of(reflection: Reflection) -> int | None:
    """An earlier release's record has no digest. Its id will do, unless redaction changed it."""
    if reflection.session_digest:
        return digest_of(reflection.session_digest)
    given = reflection.session_id
    return (
        turns.digest_of_id(given) if given and MARK not in given and not PLACEHOLDER.search(given) else None
    )


def words_of_outline(reflection: Reflection) -> str:
    texts = [each.title for each in reflection.findings] + [each.error for each in reflection.failure_path]
    return _redacted([*texts, reflection.feedback.comment if reflection.feedback else None])


def words_of_record(reflection: Reflection, is_whole: bool = False) -> str:
    """A turn that `is_whole` has the words of its excerpt in its transcript."""
    return _redacted([reflection.rationale, *(() if is_whole else _quoted_in(reflection))])


def words_of_transcript(transcript: Transcript) -> str:
    """Not its instructions or history, which many turns share. Messages come first, in case of a cut."""
    parts = [each.text for each in transcript.steps if each.kind != "gap"]
    parts += (part for each in transcript.steps for part in (each.tool, each.arguments, each.result))
    return " ".join(_without_syntax(as_text(part)) for part in parts)


def index_stored_turns(db: Transaction) -> None:
    """For a store of an earlier release."""
    for first in range(1, turns.next_number(db), _AT_ONCE):
        rows = turns.listed(db, "number", range(first, first + _AT_ONCE))
        records, texts = turns.records_of(db, (row.digest for row in rows)), {}
        for row in rows:
            reflection = Reflection.model_validate_json(records.get(row.digest, row.outline))
            row.session = session_of(reflection)
            texts[row.number] = f"{words_of_outline(reflection)} {words_of_record(reflection)}"
        turns.save(db, [row for row in rows if row.session is not None])
        search.add_words(db, texts)


def _quoted_in(reflection: Reflection) -> Iterator[str | None]:
    if excerpt := reflection.excerpt:
        yield from (excerpt.request, excerpt.reply, *(each.text for each in excerpt.user_messages))
        for call in excerpt.calls:
            yield from (call.tool, as_text(call.arguments), call.result)


def _redacted(texts: list[str | None]) -> str:
    """A record may come from anywhere."""
    text = "\n".join(filter(None, texts))
    return text and _without_syntax(redactor().clip(text, _LONGEST))


def _without_syntax(text: str) -> str:
    """Every result of a tool has the same fields. And in JSON, a line's first word would begin with an n."""
    return _JSON_KEY.sub(" ", text).replace("\\n", " ").replace("\\t", " ")
