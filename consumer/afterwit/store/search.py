"""The words of turns, in each database's own full-text index. Both stem English words."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import filterfalse, islice, pairwise
from typing import Any, Final

from sqlalchemy import Connection, column, func, literal, literal_column, select, table

from afterwit.store import sql
from afterwit.store.rows import WordsRow
from afterwit.store.tables import words

_MOST_WORDS: Final = 20_000
_MOST_ASKED: Final = 32
# Thai, Chinese and Japanese have no spaces, so there each character is a word.
_UNSPACED: Final = "\u0e01-\u0e2e\u3041-\u30fa\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{1,64}}")
_ASCII_WORD = re.compile("[a-z0-9]{1,64}")
_COMPOUND = re.compile(r"(?<![a-z0-9])[a-z0-9]++(?:[-_:./@][a-z0-9]++)+")
_ACCENT = re.compile("[\u0300-\u036f]")
_FTS5 = table("words_index", column("words_index"), column("rowid"), column("words"))


def add_words(db: Connection, texts: Mapping[int, str]) -> None:
    """By the turn's number. The words that it has stay."""
    if not texts:
        return
    stored = dict(sql.tuples_where(db, select(words), words.c.turn, texts))
    found = {turn: " ".join(_words_in(f"{stored.get(turn, '')} {text}")) for turn, text in texts.items()}
    changed = {turn: text for turn, text in found.items() if text != stored.get(turn, "")}
    remove_words(db, changed.keys() & stored.keys())
    sql.insert(db, words, [WordsRow(*each) for each in changed.items()])
    if changed and db.dialect.name == "sqlite":
        new = select(words).where(sql.among(db, words.c.turn, list(changed)))
        db.execute(_FTS5.insert().from_select(["rowid", "words"], new))


def remove_words(db: Connection, turn_numbers: Iterable[int]) -> None:
    if (numbers := list(turn_numbers)) and db.dialect.name == "sqlite":
        old = select(literal("delete"), words).where(sql.among(db, words.c.turn, numbers))
        db.execute(_FTS5.insert().from_select(_FTS5.c.keys(), old))
    sql.delete_where(db, words.c.turn, numbers)


def rebuild_index(db: Connection) -> None:
    """SQLite's index is apart from its table, and only marks a word that is removed."""
    if db.dialect.name == "sqlite":
        db.execute(_FTS5.insert().values(words_index="rebuild"))


def turns_with(db: Connection, text: str) -> Any:
    """A query for the numbers of the turns that have all of its words."""
    asked = _words_in(text)[:_MOST_ASKED]
    if db.dialect.name == "sqlite":
        phrases = " ".join(f'"{word}"' for word in asked or [""])
        return select(_FTS5.c.rowid).where(_FTS5.c.words_index.match(phrases))
    stems = func.plainto_tsquery(literal_column("'english'"), " ".join(asked))
    return select(words.c.turn).where(column("stems").op("@@")(stems))


def _words_in(text: str) -> list[str]:
    """The databases split text differently, so they are given words. No operator of theirs is left."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    pieces = dict.fromkeys(text.casefold().split())  # Most words recur.
    find_words = (_ASCII_WORD if text.isascii() else _WORD).findall
    # So that `user-1` does not find every turn that has `user` in one place and `1` in another.
    joined = [
        (first + second)[:64]
        for compound in dict.fromkeys(_COMPOUND.findall(" ".join(filterfalse(str.isalnum, pieces))))
        for first, second in pairwise(find_words(compound))
    ]
    return list(islice(dict.fromkeys(find_words(" ".join(pieces)) + joined), _MOST_WORDS))
