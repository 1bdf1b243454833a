"""The words of turns, in each database's own full-text index. Both stem English words."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import chain, islice, pairwise
from typing import Any, Final

from sqlalchemy import Connection, column, func, literal, literal_column, select, table

from afterwit.store import sql
from afterwit.store.rows import WordsRow
from afterwit.store.tables import words

_MOST_WORDS: Final = 20_000
_MOST_ASKED: Final = 32
# Thai, Chinese and Japanese have no spaces, so there each character is a word.
_UNSPACED: Final = "\u0e01-\u0e2e\u3041-\u30fa\u3400-\u9fff"
_LONGEST_WORD: Final = 64
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{1,{_LONGEST_WORD}}}")
# For `translate`: what joins words becomes a hyphen, and any other mark a space.
_ASCII = bytes(c if chr(c).isalnum() else ord("-" if chr(c) in "-_:./@" else " ") for c in range(128)).lower()
_IN_A_PIECE, _IN_A_COMPOUND = _ASCII + bytes(range(128, 256)), _ASCII + b" " * 128
_BEYOND_ASCII = re.compile("[^\x00-\x7f]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_FTS5 = table("words_index", column("words_index"), column("rowid"), column("words"))


def add_words(db: Connection, texts: Mapping[int, str]) -> None:
    """By the turn's number. The words that it has stay."""
    if not texts:
        return
    stored = dict(sql.tuples_where(db, sql.selecting(words), words.c.turn, texts))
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
    if not (pieces := _pieces_of(text)).isascii():
        pieces = _pieces_of(_BEYOND_ASCII.sub(_folded, pieces.decode()))
    found = list(dict.fromkeys(pieces.decode().replace("-", " ").split()))
    if not pieces.isascii() or max(map(len, found), default=0) > _LONGEST_WORD:
        found = list(chain.from_iterable(map(_split, found)))
    # So that `user-1` does not find every turn that has `user` in one place and `1` in another.
    joined = [
        (first + second)[:_LONGEST_WORD]
        for piece in pieces.translate(_IN_A_COMPOUND).decode().split()
        if "-" in piece
        for first, second in pairwise(piece.split("-"))
        if first and second
    ]
    return list(islice(dict.fromkeys(found + joined), _MOST_WORDS))


def _pieces_of(text: str) -> bytes:
    """Each once. Most recur, and splitting is several times as quick as a pattern."""
    return b" ".join(dict.fromkeys(text.encode(errors="replace").translate(_IN_A_PIECE).split()))


def _folded(run: re.Match[str]) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", run[0]))).casefold()


def _split(piece: str) -> list[str]:
    return [piece] if piece.isascii() and len(piece) <= _LONGEST_WORD else _WORD.findall(piece)
