"""Applies the rules to text and to parsed JSON."""

import copy
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, Final
from urllib.parse import quote, unquote

import msgspec
import re2

from afterwit.errors import Stop
from afterwit.text.redaction.named import NAMED_RULES
from afterwit.text.redaction.names import ORDINARY_WORDS, holds, names_next_item
from afterwit.text.redaction.people import People
from afterwit.text.redaction.personal_fields import without_likely_names
from afterwit.text.redaction.rule import MARK, MARK_BYTES, OPTIONS, Rule, Span
from afterwit.text.redaction.shaped import SHAPED_RULES, is_card_number

if TYPE_CHECKING:
    from afterwit.settings.redaction import RedactionSettings

# Past any of these limits, what is left is withheld unread.
MAX_CANDIDATES: Final = 10_000
MAX_DEPTH: Final = 200
_SHORT: Final = 24
_MAX_PASSES: Final = 5

# How far beyond a cut the rules read, to recognise a secret that lies across it.
_MARGIN: Final = 8192
_PEOPLE_MARGIN: Final = 160
_ELLIPSIS: Final = "…"

_MAX_KNOWN: Final = 256
_LEARN_BYTES_EACH: Final = 1 << 16
_PEOPLE_BYTES_EACH: Final = 1 << 21
_LEARN_BYTES: Final = 1 << 21
_LEARN_CANDIDATES: Final = 2000

_quoted_strings = re.compile(rb"""["']([^"'\\]{4,}+)\\*+["']""").findall


class Redactor:
    """Redacting twice changes nothing more. Half of a surrogate pair comes out as `?`."""

    def __init__(self, patterns: Sequence[str] = (), masks_people: bool = True) -> None:
        self.digest = hashlib.sha256(ascii(sorted(set(patterns))).encode()).hexdigest()[:8]
        self._masks_people = masks_people
        self._people: People | None = None
        self._rules, self._matching_rules = _compile(tuple(patterns))
        self._known: tuple[bytes, ...] = ()
        # The same keys and names come up in turn after turn.
        self._is_harmless = lru_cache(maxsize=4096)(
            lambda text: text.isascii() and not self._matching_rules(text.encode())
        )

    @classmethod
    def of(cls, settings: "RedactionSettings") -> "Redactor":
        return cls(settings.redact, masks_people=settings.personal_data == "mask")

    def knowing(self, values_found_in: Iterable[Any], people: People | None = None) -> "Redactor":
        """A redactor that also removes these values' credentials and personal data, wherever they recur.

        An error often echoes a password without the name that gave it away in the call's arguments.
        The values may be parsed JSON, text or records; the earliest are read first, within bounds.
        Give a turn's own `people`, so that all that is shown of it numbers them alike.
        """
        if people is None:
            values_found_in = list(values_found_in)
            people = self._people or People(_as_bytes(value, _PEOPLE_BYTES_EACH) for value in values_found_in)
        people = people if self._masks_people and people.read() else None
        known = set(self._known)
        room, candidates = _LEARN_BYTES, _LEARN_CANDIDATES
        for value in values_found_in:
            if room <= 0 or candidates <= 0 or len(known) >= _MAX_KNOWN:
                break
            if value is None:
                continue
            data = _as_bytes(value, _LEARN_BYTES_EACH)
            room -= len(data) + 64
            if not (matching := self._matching_rules(data)):
                continue
            for secret in islice(self._credentials(data, matching), candidates):
                candidates -= 1
                if secret and len(known) < _MAX_KNOWN:
                    known.update(_spellings(secret))
        if len(known) == len(self._known) and people is self._people:
            return self
        informed = copy.copy(self)
        informed._known, informed._people = tuple(sorted(known)), people
        return informed

    def unmasked(self, text: str) -> str:
        """For a model's answer that goes back to the agent, which must not copy a placeholder."""
        return self._people.restored(text) if self._people else text

    def apart_from_its_turn(self, redacted: str) -> str:
        return without_likely_names(redacted) if self._masks_people else redacted

    def of_secrets_only(self) -> "Redactor":
        if self._people is None:
            return self
        plain = copy.copy(self)
        plain._people = None
        return plain

    def text(self, text: str) -> str:
        text = self._without_secrets(text)
        return self._masked(text) if self._people else text

    def _masked(self, text: str) -> str:
        if self._people and (spans := self._people.spans(data := text.encode())):
            return _replace(data, spans, 0, len(data)).decode(errors="replace")
        return text

    def _without_secrets(self, text: str) -> str:
        if len(text) <= _SHORT and not self._known and self._is_harmless(text):
            return text
        data = text.encode(errors="replace")
        for _ in range(_MAX_PASSES):
            if not ((matching := self._matching_rules(data)) or self._known):
                return data.decode(errors="replace")
            spans = self._spans(data, len(data), matching)
            # A mark can expose a neighbour, by giving it the word boundary that it lacked.
            if not spans or (redacted := _replace(data, spans, 0, len(data))) == data:
                return data.decode(errors="replace")
            data = redacted
        return MARK

    def clip(self, text: str, limit: int) -> str:
        """The redacted start of `text`, in at most `limit` characters. The work depends on `limit` alone."""
        for length in (limit + 64, limit + 2 * _MARGIN):
            whole = len(text) <= length
            redacted = self.text(text) if whole else self._part(text, 0, length)
            if whole and len(redacted) <= limit:
                return redacted
            if len(redacted) >= limit:
                break
        if limit <= 0:
            return ""
        end = limit - len(_ELLIPSIS)
        split_mark = redacted.find(MARK, max(0, end - len(MARK) + 1), end + len(MARK) - 1)
        return redacted[: end if split_mark < 0 else split_mark] + _ELLIPSIS

    def clip_middle(self, text: str, limit: int) -> str:
        """As `clip`, but keeps the end too: a traceback names its cause last."""
        tail = limit // 3
        if len(text) <= limit or tail == 0:
            return self.clip(text, limit)
        # Most texts hold no secret, and one look at the whole is quicker than two at its ends.
        if len(text) <= _MARGIN and self._without_secrets(text) == text:
            text = self._masked(text)
            return text if len(text) <= limit else text[: limit - tail - 1] + _ELLIPSIS + text[-tail:]
        return self.clip(text, limit - tail) + self._part(text, len(text) - tail, len(text))[-tail:]

    def value(self, value: Any) -> Any:
        """A redacted deep copy of parsed JSON."""
        if self._people:
            self._people.catch_up(lambda: _as_bytes(value, _PEOPLE_BYTES_EACH))
        return self._value(value, MAX_DEPTH)

    def _value(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if value is None or isinstance(value, bool | float):
            return value
        if isinstance(value, int):
            if self._people and 1000 <= value < 10**30 and self._people.spans(b"%d" % value):
                return self.text(str(value))
            return MARK if 10**12 <= value < 10**19 and is_card_number(b"%d" % value) else value
        if depth == 0:
            return MARK
        if isinstance(value, dict):
            return self._fields(value, depth - 1)
        if isinstance(value, list | tuple):
            items, previous = [], None
            for item in value:
                named = isinstance(previous, str) and names_next_item(previous) and isinstance(item, str)
                items.append(MARK if named else self._value(item, depth - 1))
                previous = item
            return items
        return self.text(value.decode(errors="replace") if isinstance(value, bytes) else str(value))

    def _fields(self, fields: dict[Any, Any], depth: int) -> dict[Any, Any]:
        label = fields.get("name") or fields.get("key") or fields.get("Name") or fields.get("Key")
        redacted: dict[Any, Any] = {}
        for key, item in fields.items():
            name = label if key in ("value", "Value") else key
            shown = self._value(key, 0)
            if shown in redacted:  # Two keys that were redacted alike.
                shown = f"{shown} ({len(redacted) + 1})"
            secret = isinstance(name, str) and _is_secret_field(name, item)
            redacted[shown] = MARK if secret else self._value(item, depth)
        return redacted

    def _part(self, text: str, start: int, end: int) -> str:
        """`text[start:end]`, redacted in the light of what surrounds it."""
        before, part, after = (
            piece.encode(errors="replace")
            for piece in (text[max(0, start - _MARGIN) : start], text[start:end], text[end : end + _MARGIN])
        )
        data, stop = before + part + after, len(before) + len(part)
        spans = self._spans(data, stop, self._matching_rules(data))
        if self._people:
            # Only what lies across a cut. The rest waits until the secrets are gone, e-mail addresses too.
            for cut in {len(before), stop} - {0, len(data)}:
                offset = max(0, cut - _PEOPLE_MARGIN)
                near = self._people.spans(data[offset : cut + _PEOPLE_MARGIN])
                spans += (
                    Span(offset + span.start, offset + span.end, span.replacement)
                    for span in near
                    if span.start < cut - offset < span.end
                )
        return self.text(_replace(data, spans, len(before), stop).decode(errors="replace"))

    def _spans(self, data: bytes, stop: int, matching: list[int] | None) -> list[Span]:
        """The secrets that start before `stop`, in no order. `matching` are the rules that match `data`."""
        spans: list[Span] = []
        left = min(MAX_CANDIDATES, 100 + stop // 4)
        scans = [_scan(self._rules[index], data, stop) for index in matching or ()]
        scans += (_scan_for(secret, data, stop) for secret in self._known if secret in data)
        for scan in scans:
            for start, span in scan:
                if left == 0:
                    spans.append(Span(start, len(data)))
                    break
                left -= 1
                if span:
                    spans.append(span)
        return spans

    def _credentials(self, data: bytes, matching: list[int], depth: int = 3) -> Iterator[bytes | None]:
        """One item for each candidate, so that the caller can bound the work."""
        for index in matching:
            if not self._rules[index].credential:
                continue
            for _, span in _scan(self._rules[index], data, len(data)):
                secret = data[span.start : span.end] if span else b""
                if span and secret.isalpha() and data.endswith(b": ", 0, span.start):
                    yield None  # It may be a word of a sentence, which must not vanish everywhere.
                elif secret.startswith((b"{", b"[")) and secret.endswith((b"}", b"]")) and depth:
                    yield from self._credentials(
                        secret[1:], self._matching_rules(secret[1:]) or [], depth - 1
                    )
                    yield from _quoted_strings(secret) if b":" not in secret else ()
                else:
                    yield secret


def _as_bytes(value: Any, most: int) -> bytes:
    if isinstance(value, str):
        return value[:most].encode(errors="replace")
    if isinstance(value, bytes):
        return value[:most].decode(errors="replace").encode()
    try:
        data = msgspec.json.encode(value)
        return data if len(data) <= most else _as_bytes(data, most)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return b""


@cache
def _compile(patterns: tuple[str, ...]) -> tuple[tuple[Rule, ...], Any]:
    """The rules, and a function that says in one pass which of them match a text at all."""
    rules = (*NAMED_RULES, *SHAPED_RULES, *map(_user_rule, patterns))
    everything = re2.Set.SearchSet(OPTIONS)
    try:
        for rule in rules:
            everything.Add(rule.pattern.encode())
        everything.Compile()
    except re2.error:
        raise Stop("--redact: the patterns are too large together") from None
    return rules, everything.Match


def _user_rule(pattern: str) -> Rule:
    try:
        if re2.compile(pattern, OPTIONS).search(""):
            raise Stop(f"--redact {pattern!r}: it matches empty text")
        # The mark comes first, so that a pattern never matches inside one.
        return Rule(rf"{re.escape(MARK)}|(?:{pattern})", credential=False)
    except (re2.error, UnicodeError) as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise Stop(
            f"--redact {pattern!r}: {cause}. Patterns are RE2, which has no look-around or back-references."
        ) from None


def _scan(rule: Rule, data: bytes, stop: int) -> Iterator[tuple[int, Span | None]]:
    position = 0
    while position < stop and (match := rule.next_match(data, position)) and match[0] < stop:
        start, end = match
        span = rule.locate(data, start, end)
        yield start, span
        position = max(position + 1, end, span.end if span else 0)


def _scan_for(secret: bytes, data: bytes, stop: int) -> Iterator[tuple[int, Span | None]]:
    """A short secret counts only as a word of its own: PIN 2026 must leave 12026 alone."""
    end = 0
    while 0 <= (start := data.find(secret, end)) < stop:
        end = start + len(secret)
        inside_word = data[start - 1 : start].isalnum() or data[end : end + 1].isalnum()
        yield start, None if len(secret) < 7 and inside_word else Span(start, end)


def _replace(data: bytes, spans: list[Span], start: int, stop: int) -> bytes:
    """`data[start:stop]` with one replacement for each run of overlapping spans."""
    pieces: list[bytes] = []
    position = start
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.start >= stop:
            break
        if span.end > position:
            if span.start >= position or not pieces:
                pieces += (data[position : max(position, span.start)], span.replacement)
            position = span.end
    pieces.append(data[position:stop])
    return b"".join(pieces)


def _spellings(secret: bytes) -> set[bytes]:
    """The secret as it may recur: unescaped, escaped, percent-encoded, and without its scheme."""
    if len(secret) > 4096 or MARK_BYTES in secret:
        return set()
    text = secret.decode(errors="replace")
    forms = {text}
    for _ in range(2):
        try:
            text = json.loads(f'"{text}"')
        except ValueError:
            break
        forms.add(text)
    scheme, _, rest = text.partition(" ")
    if scheme.lower() in ("bearer", "basic", "token"):
        forms.add(text := rest)
    forms |= {unquote(text), quote(text, safe="", errors="replace"), json.dumps(text)[1:-1], repr(text)[1:-1]}
    return {
        form.encode(errors="replace")
        for form in forms
        if len(form) >= 4 and form not in MARK and form.lower() not in ORDINARY_WORDS
    }


def _is_secret_field(name: str, value: Any) -> bool:
    """Absent and empty values stay: they are often the cause of the failure."""
    held = holds(name)
    if held is None or not value or value is True:
        return False
    if held == "digits":
        return isinstance(value, int) or (isinstance(value, str) and sum(map(str.isdigit, value[:40])) >= 3)
    return not (isinstance(value, int | float) and abs(value) < 1000)
