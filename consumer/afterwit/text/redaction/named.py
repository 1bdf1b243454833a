"""Secrets known by the name before them: `key=value`, `key: value`, headers, flags, and JSON as text.

The text may be cut off, escaped several times or a Python repr, so it is scanned, never parsed.
RE2 finds the names. The `re` patterns here only walk forward from one, and none can backtrack far.
"""

import re
from functools import lru_cache

from afterwit.text.common_words import is_common
from afterwit.text.redaction.names import NAME_HINTS, ORDINARY_WORDS, Holds, holds, names_next_item
from afterwit.text.redaction.rule import MARK_BYTES, WORD_START, Rule, Span

_QUOTE = r"""\\*["']"""
_NAME = (
    rf"(?i:(?:(?:api|access|secret|private|next|page|unexpected|card|phone) )?[\w.-]*(?:{NAME_HINTS})[\w.-]*)"
)
_SPACED_NAME = r"(?i:(?:card|phone|mobile) number|security code)"
_SEPARATOR = "|".join(
    (
        rf"{_QUOTE},\s*{_QUOTE}(?i:value){_QUOTE}\s*:\s*",  # {"name": "DB_PASSWORD", "value": …}
        rf"{_QUOTE}\]?\s*(?:=>|[:=])\s*",
        r"(?:\*\*)?[ \t]*(?:=>|:=|={1,3}|:(?:\*\* )?|%3[Dd])[ \t]*",
        rf"{_QUOTE}, ?b?{_QUOTE}",  # ("Authorization", "…")
    )
)

_name_and_quote = re.compile(rb"""([\w. -]*+)(\\*+["'])?""").match
_opening_quote = re.compile(rb"""(?:[bru]|SecretStr\()?(\\{0,15}+)(["'`])""").match
_bracket_or_quote = re.compile(rb"""[\[\]{}]|(?<!\\)(\\{0,15}+)(["'])""").search
_end_of_word = re.compile(
    rb"""\s|</|(?<!\\)\\++[nr]|(?<!\\)\\*+["'`](?!\w)|(?:[&;,]|%26)[\w.-]{1,40}+(?:=|%3[Dd])|\Z"""
).search
_end_of_scalar = re.compile(rb"""[\s,\]}\\]|\Z""").search
_end_of_line = re.compile(rb"""[\r\n]|(?<!\\)\\++[nr]|\Z""").search
_digits = re.compile(rb"""(?:\\{0,15}+["'])?(\+?\(?\d[\d ().-]{1,24}\d)(?![\w:-])""").match
_scheme = re.compile(rb"([A-Za-z][A-Za-z0-9-]{1,24}+) ++(?=\S)").match
_next_cookie = re.compile(rb"; ?[\w.-]{1,80}+=").match
_letter_or_digit = re.compile(rb"[A-Za-z0-9\x80-\xff]").search
_plain_words = re.compile(rb"`?[a-z]{1,14}+ [a-z]").match
_looks_random = re.compile(rb"(?=.{6})(?=.{0,64}?[A-Za-z])(?=.{0,64}?[\d!@#$%^*])").match
_reference = re.compile(rb"\\{0,15}+\$(?:\{\w++|[A-Z_]++)\Z|process\.env\.|os\.(?:environ|getenv)").match
_block_header = re.compile(
    rb"[|>][+\-\d]{0,2}+(?: *+#[^\n\\]*+)?(?: *+(?:\r|\\++r)?(\n|\\{1,16}+n))++( {1,200}+)"
).match
_clause = re.compile(
    rb"""(?:[^\s"'`\\,;.!?\[]|[.!?']++(?=\w)| (?!(?:and|but|so|or|if|because|please|thanks?)\b)){1,100}+"""
).match
_DESCRIBING_ENDINGS = ("ed", "ing", "ly", "ory", "ive", "ble")
_DESCRIBING_WORDS = ("ago", "blank", "days", "forgotten", "reset", "stolen", "today", "weak", "yesterday")
# What follows one of these says where or by whom, so only the words before it tell a value from a remark.
_before_a_link = re.compile(r"(.*?)(?: (?:at|by|for|from|in|of|on|to|under|with|(than))\b|: | \(|\Z)").match

# Log prefixes and plain words, as in "auth: validate the webhook" and "12 tests pass: see below".
_TOPICS = frozenset({"auth", "pass", "secrets", "credentials"})
_ONE_WORD_SCHEMES = frozenset(b"bearer basic token apikey api-key key bot negotiate ntlm jwt dpop".split())
_LIST_SCHEMES = frozenset(b"digest oauth aws4-hmac-sha256 signature hawk".split())
_NO_VALUE = frozenset(b"null none nil undefined true false".split())


@lru_cache
def _closing_quote(backslashes: int, quote: bytes) -> re.Pattern[bytes]:
    """Each escaping doubles the backslashes, so their count tells a closing quote from an inner one."""
    return re.compile(rb"(?<!\\)(?:\\{%d})*+(\\{%d}%s)" % (2 * backslashes + 2, backslashes, quote))


def _quoted(data: bytes, opening: re.Match[bytes]) -> tuple[int, int]:
    """Where the string's content ends, and where the string does. One that is cut off ends with the text."""
    closing = _closing_quote(len(opening[1]), opening[2]).search(data, opening.end())
    return closing.span(1) if closing else (len(data), len(data))


def _end_of_brackets(data: bytes, position: int) -> int:
    depth = 0
    for _ in range(10_000):
        token = _bracket_or_quote(data, position)
        if token is None:
            break
        if token[2]:
            position = _quoted(data, token)[1]
            continue
        position = token.end()
        depth += 1 if token[0] in b"[{" else -1
        if depth == 0:
            return position
    return len(data)


def _word_end(data: bytes, start: int) -> int:
    """Where an unquoted value ends, less the punctuation of the sentence around it."""
    match = _end_of_word(data, start)
    word = data[start : match.start() if match else None].rstrip(b".,;:)}")
    return start + len(word if b"[" in word else word.rstrip(b"]"))


def _word(data: bytes, start: int, *, in_sentence: bool) -> Span | None:
    end = _word_end(data, start)
    word = data[start:end].removesuffix("…".encode())
    if not _letter_or_digit(word) or word.lower() in _NO_VALUE or (word.isdigit() and len(word) < 4):
        return None
    if _reference(word):  # A variable that was never expanded is a cause, not a secret.
        return None
    if in_sentence and word.lower().decode(errors="replace") in ORDINARY_WORDS:
        return None
    return Span(start, end)


def _authorization(data: bytes, start: int) -> Span | None:
    """The scheme stays: a wrong one, or `Bearer undefined`, is often the cause of the failure."""
    scheme = _scheme(data, start)
    name = scheme[1].lower() if scheme else b""
    if scheme and name in _ONE_WORD_SCHEMES:
        return _value(data, scheme.end(), "secret", in_sentence=True)
    if scheme and name in _LIST_SCHEMES and (line := _end_of_line(data, scheme.end())):
        return Span(scheme.end(), line.start())
    first = _word(data, start, in_sentence=True)
    if first and scheme and _looks_random(data[scheme.end() : (end := _word_end(data, scheme.end()))]):
        return Span(start, end)
    return first


def _cookies(data: bytes, start: int) -> Span | None:
    first = _word(data, start, in_sentence=True)
    if first is None:
        return None
    end = first.end
    for _ in range(200):
        following = _next_cookie(data, end)
        if following is None:
            return Span(start, end)
        end = _word_end(data, following.end())
    return Span(start, len(data))


def _block(data: bytes, header: re.Match[bytes]) -> Span:
    """A YAML block scalar ends before the first line that is indented less than its first."""
    line_break, indent = header[1], header[2]
    ending = rb"%s(?!%s| *+(?:\r|\\++r)?%s)" % (re.escape(line_break), indent, re.escape(line_break))
    if line_break != b"\n":  # It is inside a string, which may close first.
        ending = rb"(?<!\\)(?:%s|%s)" % (ending, _closing_quote(len(line_break) - 2, b'"').pattern)
    end = re.compile(ending).search(data, header.end())
    return Span(header.end(), end.start() if end else len(data))


def _value(data: bytes, start: int, held: Holds, *, in_sentence: bool, key_quote: bytes = b"") -> Span | None:
    if header := _block_header(data, start):
        return _block(data, header)
    if held == "digits":
        number = _digits(data, start)
        quote = key_quote if number and number.start(1) == start else b""
        return Span(*number.span(1), quote + MARK_BYTES + quote) if number else None
    if opening := _opening_quote(data, start):
        if key_quote or not data.startswith((b",", b"}", b"]"), opening.end()):
            end = _quoted(data, opening)[0]
            return Span(opening.end(), end) if end > opening.end() else None
        return None  # The quote closes a string that ends with the name: {"prompt": "Password:", …}
    if data.startswith((b"[]", b"{}"), start):
        return None
    if data.startswith((b"[", b"{"), start):
        end = _end_of_brackets(data, start)
        return Span(start, end if key_quote else _word_end(data, end), key_quote + MARK_BYTES + key_quote)
    if held == "authorization":
        return _authorization(data, start)
    if held == "cookie":
        return _cookies(data, start)
    if key_quote and (scalar := _end_of_scalar(data, start)):
        word = _word(data[start : scalar.start()], 0, in_sentence=in_sentence)
        return word and Span(start, scalar.start(), key_quote + MARK_BYTES + key_quote)
    return _word(data, start, in_sentence=in_sentence)


def _assigned(data: bytes, start: int, end: int) -> Span | None:
    key = _name_and_quote(data, start, end)
    name = key[1].decode().strip() if key else ""
    held = holds(name)
    if key is None or held is None or data.startswith((b":", b"//"), end):
        return None
    if name == "PWD" and data.startswith(b"/", end):
        return None
    if data[end - 1] in b"\"'":
        if data.endswith(b"--", 0, start):
            name = "--" + name
        if not names_next_item(name):
            return None
        end -= len(key[2])
    in_sentence = b":" in data[start:end]
    if in_sentence and not key[2] and name in _TOPICS and _plain_words(data, end):
        return None
    return _value(data, end, held, in_sentence=in_sentence, key_quote=key[2] or b"")


def _flag(data: bytes, start: int, end: int) -> Span | None:
    held = holds(data[start:end].decode().strip())
    if held is None or data.startswith((b"-", b"=", b"<"), end) or data.startswith(b"--no-", start):
        return None
    return _value(data, end, held, in_sentence=True)


def _element(data: bytes, start: int, end: int) -> Span | None:
    content = data.index(b">", start) + 1
    return Span(content, end - 1) if holds(data[start + 1 : content - 1].decode()) else None


def _mentioned(data: bytes, start: int, end: int) -> Span | None:
    """With no separator, only a value that does not read as a word counts."""
    opening = _opening_quote(data, end)
    first = opening.end() if opening else end
    window = data[first : first + 256]
    word, name = window[: _word_end(window, 0)], data[start:end].lower()
    if b"\n" in name and window.startswith(b":", len(word)):
        return None  # The next line holds another key.
    is_quoted_password = opening and name.startswith(b"pass") and word[:1].isalnum()
    if _looks_random(word) or is_quoted_password or (name.startswith(b"bearer") and len(word) >= 16):
        return _value(data, end, "secret", in_sentence=True)
    return None


def _told(data: bytes, start: int, end: int) -> Span | None:
    """The rest of the clause, unless it only describes the password, as "not working" does."""
    clause = _clause(data, end)
    words = clause[0].decode(errors="replace").lower().split() if clause else []
    if not (clause and words) or words[0] in ORDINARY_WORDS or _looks_random(clause[0].split()[0]):
        return None
    head = _before_a_link(" ".join(words))
    if head and (head[2] or all(map(_describes, head[1].split()))):
        return None
    return Span(end, end + len(clause[0].rstrip()))


def _describes(word: str) -> bool:
    is_count = word.isdigit() and len(word) < 4
    return is_count or word in _DESCRIBING_WORDS or word.endswith(_DESCRIBING_ENDINGS) or is_common(word)


_PASSWORD_OF = r"(?:my|our|his|her|their|the) (?:[\w-]+ ){0,2}pass(?:word|phrase|code)(?: (?:for|on) \S+)?"

NAMED_RULES = (
    Rule(rf"{WORD_START}(?:{_SPACED_NAME}|{_NAME})(?:{_SEPARATOR})", _assigned),
    Rule(rf"--(?i:[\w-]*(?:{NAME_HINTS})[\w-]*) +", _flag),
    Rule(rf"<(?i:[\w:.-]*(?:{NAME_HINTS})[\w.-]*)>[^<\s][^<\n]*<", _element),
    Rule(
        WORD_START + r"(?i:pass(?:word|wd|phrase|code)|(?:api|access|secret)[ _-]?key|token|secret|bearer)"
        r"(?i:(?: for(?: user)? \S+)? (?:is|was|provided|to):?)?(?:[ \t]+|:\r?\n[ \t]+)",
        _mentioned,
    ),
    Rule(rf"{WORD_START}(?i:{_PASSWORD_OF}(?: is| was|'s)|(?:set|changed?) {_PASSWORD_OF} to):? ", _told),
    Rule(
        rf"{WORD_START}(?i:pin|otp|cv[vc]|passcode)(?i: code| number)? (?i:is|was):? ",
        lambda data, _, end: _value(data, end, "digits", in_sentence=True),
    ),
)
