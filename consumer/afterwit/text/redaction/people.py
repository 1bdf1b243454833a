"""The personal data of one turn. Each value has a numbered placeholder, which stands wherever it recurs."""

import json
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Final, NamedTuple

from afterwit.text.common_words import is_common
from afterwit.text.redaction.personal_fields import PLACEHOLDER, Kind, personal_data_in
from afterwit.text.redaction.rule import Span

_MOST_BYTES: Final = 1 << 23

_MONTHS: Final = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_DAY, _MONTH = r"\d\d?(?:st|nd|rd|th)?", rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DATE = re.compile(
    (
        rf"(?<![a-z\d])(?:\d{{4}}(?:(?:[-/.]|, )\d\d?){{2}}|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{{8}}"
        rf"|(?:{_MONTH} (?:the )?{_DAY}|{_DAY}[ -](?:of )?{_MONTH}),?[ -](?:of )?\d{{4}})(?!\d)"
    ).encode()
)
# Names that are also words, beside those of everyday English; and the parts of a name that name nobody.
_ALSO_WORDS: Final = frozenset(
    {
        "april",
        "may",
        "june",
        "august",
        "black",
        "brown",
        "gray",
        "green",
        "grey",
        "white",
        "amber",
        "rose",
        "ruby",
    }
    | {"bill", "grant", "hope", "young", "king", "cook", "baker", "hill", "park", "stone", "wood", "bell"}
)
_NOBODY: Final = frozenset({"mr", "mrs", "ms", "dr", "jr", "name", "address", "birth", "date", "number"})
_GOES_ON_AS_A_WORD = re.compile(rb" [A-Z\d]|-[a-z]")
_ENDS_A_SENTENCE = re.compile(rb"""(?:^|[.!?:"\n]|\\n) ?$""")
_LETTER_BEFORE = re.compile(rb"(?:(?<!\\)[A-Za-z]|[\xc3-\xd4].)\Z", re.DOTALL)
_LETTER = re.compile(rb"[A-Za-z\xc3-\xd4]")


def _keeping(characters: str) -> bytes:
    return bytes(byte if chr(byte) in characters else 32 for byte in range(256))


_LETTERS, _DIGITS = _keeping(string.ascii_lowercase), _keeping(string.digits)


class _Known(NamedTuple):
    placeholder: bytes
    word: str | None
    """As it was given, if this is one word of a name: that may also be an ordinary word, or a code."""


class People:
    """Reads `sources` when it is first needed. The same sources always give the same numbers."""

    __slots__ = ("_birth_dates", "_counts", "_is_whole", "_sources", "_spellings", "_values", "_years")

    def __init__(self, sources: Iterable[bytes]) -> None:
        self._sources: Iterable[bytes] | None = sources

    def read(self) -> bool:
        """Whether there is anything to mask. Call it before the other methods."""
        if self._sources is not None:
            data, self._sources = _joined(self._sources), None
            found, is_whole = personal_data_in(data)
            self._is_whole = is_whole and len(data) < _MOST_BYTES
            self._counts: dict[Kind, int] = {}
            self._values: dict[str, str] = {}
            # By one of their words, so that a text is searched only for those whose word it holds.
            self._spellings: dict[bytes, dict[bytes, _Known]] = {}
            self._birth_dates: dict[tuple[int, int, int], bytes] = {}
            self._years: set[bytes] = set()  # A text with none of these numbers holds no birth date.
            for kind, value in found:
                self._learn(kind, value)
        return bool(self._counts) or not self._is_whole

    def catch_up(self, data: Callable[[], bytes]) -> None:
        """Where the sources were too large to read whole, reads what is about to be shown."""
        for kind, value in () if self._is_whole else personal_data_in(data())[0]:
            self._learn(kind, value)

    def restored(self, text: str) -> str:
        """With the values in place of their placeholders."""
        return PLACEHOLDER.sub(lambda found: self._values.get(found[0], found[0]), text)

    def spans(self, data: bytes) -> list[Span]:
        self.catch_up(lambda: data)
        lowered = data.lower().replace(b"\\n", b"  ").replace(b"\\t", b"  ")
        numbers = lowered.translate(_DIGITS).split()
        words = self._spellings.keys() & [b"", *lowered.translate(_LETTERS).split(), *numbers]
        if not words and self._years.isdisjoint(numbers):
            return []
        found = [
            (Span(start, start + len(spelling), known.placeholder), known.word)
            for word in words
            for spelling, known in self._spellings[word].items()
            for start in _occurrences(spelling, lowered)
        ]
        spans = []
        if found:
            starts, ends = ({span[side] for span, word in found if word} for side in (0, 1))
            for span, word in found:
                is_beside_a_name = span.end + 1 in starts or span.start - 1 in ends
                if word is None or is_beside_a_name or _is_a_name(data, span, word):
                    spans.append(span)
        if not self._years.isdisjoint(numbers):
            spans += self._birth_dates_in(lowered)
        return spans

    def _birth_dates_in(self, lowered: bytes) -> Iterator[Span]:
        for date in _DATE.finditer(lowered):
            year, one, other = _day_of(date[0])
            known = self._birth_dates.get((year, one, other)) or self._birth_dates.get((year, other, one))
            if known:
                yield Span(*date.span(), known)

    def _learn(self, kind: Kind, value: str) -> None:
        if kind == "BIRTH DATE":
            if (date := _DATE.match(value.lower().encode())) and (
                day := _day_of(date[0])
            ) not in self._birth_dates:
                self._birth_dates[day] = self._next_placeholder(kind, value[: date.end()])
                for year in (b"%02d" % day[0], b"19%02d" % day[0], b"20%02d" % day[0]):
                    self._years |= {year, b"%s%02d%02d" % (year, *day[1:])}
            return
        placeholder = None
        for part in _parts(kind, value):
            spellings = _spellings(part)
            alike = self._spellings.get(_index_word(spellings[0]), {})
            if spellings[0] in alike and not placeholder:
                return
            placeholder = placeholder or self._next_placeholder(kind, value)
            known = _Known(placeholder, part if kind == "NAME" and " " not in part else None)
            for spelling in spellings:
                self._spellings.setdefault(_index_word(spelling), {}).setdefault(spelling, known)

    def _next_placeholder(self, kind: Kind, value: str) -> bytes:
        self._counts[kind] = self._counts.get(kind, 0) + 1
        placeholder = f"[{kind} {self._counts[kind]}]"
        self._values[placeholder] = value
        return placeholder.encode()


def _joined(sources: Iterable[bytes]) -> bytes:
    taken, room = [], _MOST_BYTES
    for source in sources:
        taken.append(source[:room])
        if (room := room - len(source)) <= 0:
            break
    return b"}".join(taken)


def _parts(kind: Kind, value: str) -> list[str]:
    """The value, and then each part of it that would give it away."""
    if kind == "NAME":
        words = [word for word in re.split("[ ,.]+", value) if len(word.encode()) > 1]
        return (
            [part for part in dict.fromkeys([value, *words]) if part.lower() not in _NOBODY] if words else []
        )
    if kind == "ADDRESS":
        street = value.partition(",")[0].split()
        is_numbered = len(street) > 2 and street[0][0].isdigit()
        shorter = [street, street[1:], street[:-1]] if is_numbered else [street] * (len(street) > 1)
        return [value, *map(" ".join, shorter)]
    return [value, re.sub("[ -]", "", value)]


def _spellings(value: str) -> list[bytes]:
    """In lower case as far as ASCII goes, which is how a text is searched."""
    forms = [value]
    if not value.isascii():
        decomposed, escaped = unicodedata.normalize("NFD", value), json.dumps(value)[1:-1]
        forms += [value.lower(), value.upper(), decomposed, escaped, escaped.replace("\\", "\\\\")]
        unaccented = re.sub("[\u0300-\u036f]", "", decomposed)
        forms += [unaccented, value.replace("\u2019", "'")]
    elif "'" in value:
        forms.append(value.replace("'", "\u2019"))
    return [form.encode().lower() for form in forms]


def _index_word(spelling: bytes) -> bytes:
    words = spelling.translate(_DIGITS).split() or spelling.translate(_LETTERS).split()
    return words[0] if words else b""


def _occurrences(spelling: bytes, lowered: bytes) -> Iterator[int]:
    """As whole words. A name may touch digits, as in a login; a number may not be part of an amount."""
    end = 0
    while (start := lowered.find(spelling, end)) >= 0:
        end = start + len(spelling)
        before, after = lowered[max(0, start - 2) : start], lowered[end : end + 2]
        if spelling[0] < 0xE0 and (_LETTER_BEFORE.search(before) or _LETTER.match(after)):
            continue
        if spelling[:1].isdigit() and re.search(rb"(?:[\d$#]|\d\.)\Z", before):
            continue
        if not (spelling[-1:].isdigit() and re.match(rb"\.?\d", after)):
            yield start


def _is_a_name(data: bytes, span: Span, given: str) -> bool:
    """For one word on its own. Mia's airport `MIA` stays, as do Brown's brown shoes and May's `May 20`."""
    word = data[span.start : span.end]
    before, after = data[max(0, span.start - 3) : span.start], data[span.end : span.end + 2]
    if not word.isascii() or (word == given.encode() and before[-1:] in b"\"'" and after[:1] in b"\"'\\"):
        return True
    if word.isupper():
        return (len(word) > 3 or given.isupper()) and not (before[-1:].isdigit() or after[:1].isdigit())
    is_a_word = given.lower() in _ALSO_WORDS or is_common(given.lower())
    if word.islower():
        return after.lstrip(b"_.")[:1].isdigit() or (len(word) > 2 and not is_a_word)
    if not is_a_word:
        return True
    opens_a_sentence = _ENDS_A_SENTENCE.search(before) and after.startswith(b" ")
    return not (opens_a_sentence or _GOES_ON_AS_A_WORD.match(after) or re.search(rb"(?:\d|th|of) $", before))


@lru_cache(maxsize=1024)
def _day_of(date: bytes) -> tuple[int, int, int]:
    """The year within its century, then the month and the day, as far as their order can be told."""
    digits = [date[:4], date[4:6], date[6:]] if date.isdigit() else re.findall(rb"\d+", date)
    year = int(digits.pop(0 if len(digits[0]) == 4 else -1)) % 100
    named = [number for number, month in enumerate(_MONTHS, 1) if month.encode() in date]
    month, day = [*named, *map(int, digits)][:2]
    return (year, day, month) if month > 12 else (year, month, day)
