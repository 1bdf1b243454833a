"""What makes two failures the same kind. Signatures are stored: a change here regroups them."""

import errno
import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from http import HTTPStatus
from itertools import islice
from typing import Any, Final

from afterwit.core.mining.gist import gist_of
from afterwit.core.mining.results import ANSI
from afterwit.core.mining.values import STRING, parsed, unquoted

BLANK: Final = "<*>"
LONGEST_PATTERN: Final = 200

_LONGEST_GIST: Final = 600
_MOST_ARGUMENTS: Final = 20

_TAG = re.compile(r"</?(?:tool_use_error|tool_error|error)>")
_LABEL = re.compile(r"^(?:error: ?)+(?=.)", re.IGNORECASE)
_QUOTED_MESSAGE = re.compile(
    r"(^|\b\w*(?:Error|Exception)\(|\b(?i:error|err|message|msg|reason|details?|desc) ?[:=] ?)"
    rf"({STRING})(?:,?\)|(?! [a-z]+ ))"
)

# Each step turns what varies into the digit 0. The last blanks every word that holds a digit.
_REDACTED = re.compile(r"\[redacted[^\]]{0,40}\]|<redacted[^>]{0,40}>", re.IGNORECASE)
_QUOTED = re.compile(
    r"""(?<!\w)[bu]?(?:'.*?(?:'(?!\w)|$)|"(?:\\.|[^"])*+"?|`[^`]*+`?)|\u201c[^\u201d]*+.?|\u2018[^\u2019]*+.?"""
    r"|<[^<>]*+>|\{[^{}]*+\}"
)
_LIST = re.compile(r"\[[^\[\],]*+,[^\[\]]*+\]?|\[\]")
_URL = re.compile(r"\b[a-zA-Z][\w+.-]{0,20}://[^\s'\"<>]*[^\s'\"<>.,:;)\]]")
_DATE_WORD = re.compile(
    r"\b(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?|Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?"
    r"|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?"
    r"|UTC|GMT|[ECMP][SD]T|CES?T|[AP]M)\b"
)
_NAMED_VALUE = re.compile(
    r"(\b(?!(?:code|status|type|reason|error|errno|msg|message|desc|detail)=)\w++="
    r"|(?:\b|_)(?:id|ID|Id|ref)(?:: ?| (?!(?:is|was|not|must|does|has|cannot|already|[a-z]+(?:ed|ing))\b))"
    r"|\b(?:for|to|from|by|on) (?:user|customer|tenant|host) (?=[\w-]+(?:$|[:,;.)]))"
    r"|\b(?i:user|customer|tenant|host) (?=[\w-]+ (?:not found|does not exist|already exists)))"
    r"[^\s,;:)]+"
)
_HTTP_CODES = "|".join(str(code) for code in (*range(400, 432), 451, 499, *range(500, 512), *range(520, 530)))
_NO_UNIT = r"(?![\w/-]|[.:,]\d| ?(?:ms|milli|sec|min|bytes|[kKMG]i?B|tokens|rows|items|char|results|%))"
_STATUS = re.compile(
    r"(?:^|[(\[]|[-=]> ?|(?i:\b(?:https?(?:/[\d.]+)?|status(?:_?code)?|code|\w*error|\w*exception|failed|returned"
    r"|returns|respon[a-z]+|replied|answered|got|received|rejected|upstream|api|said|gave)(?: with)?(?: an?)?"
    rf"[ :=(\[-]{{1,3}}))(?P<code>{_HTTP_CODES}){_NO_UNIT}"
    rf"|(?<![\w.:/-])(?P<named>{_HTTP_CODES})(?=[ :(-]{{1,3}}(?P<phrase>[A-Za-z][A-Za-z ]{{3,30}}))"
)
_CODE = re.compile(
    r"(?i:\b(?:(?:error|exit|return|status|with)[ _]?(?:code|status)|errno|sqlstate|signal|mcp error)[ :=\[]{1,3}"
    r"|(?<![a-z] )\bcode[:=] ?)(?P<code>-?\d{1,5}|[A-Z][A-Z_]{2,40}|[A-Z]{1,4}-?\d{2,5}|\d\d[A-Z\d]{3})(?![\w-])"
    r"|\b(?P<vendor>ORA-\d{5}|(?:TS|CS)\d{4}(?=:))|(?i:^error[ \[])(?P<first>[A-Z]?\d{1,5})(?=[\]:]| \()"
)
_TOKEN = re.compile(r"[\w$€£#@~%+/\\.-]*[\w/%](?::\d+)*")
_EXCEPTION = re.compile(r"(?:\w+\.)*+([A-Z][A-Za-z\d]*(?:Error|Exception|Timeout|Exceeded)|Error|Exception)")
_VARIES = re.compile(r"[\d/\\@#]|\w\.\w|^[a-f]{4,}$|^[A-Z]{2,5}-[A-Za-z]+$|^[a-z]{2,8}_[a-z]*[A-Z]")
_WORDS = re.compile(r"[a-z]*(?:[A-Z]{1,5}[a-z]{2,}|Id|No|Of|To|In)*(?:[A-Z]{2,4})?")
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}|q[^ul_]|^[^aeiouy]{6,}$")
_CONSTANTS = frozenset(
    {*errno.errorcode.values(), "ENOTFOUND", "ERROR", "FATAL", "FAILED", "WARNING", "TIMEOUT", "DENIED"}
    | {"UNKNOWN", "INTERNAL", "UNAVAILABLE", "UNAUTHENTICATED", "UNAUTHORIZED", "UNIMPLEMENTED", "FORBIDDEN"}
    | {"ABORTED", "CANCELLED", "CONFLICT", "INVALID", "EXPIRED", "UNIQUE", "FOREIGN", "CHECK", "READONLY"}
    | {"SIGKILL", "SIGTERM", "SIGSEGV", "SIGABRT", "HTTPS", "PATCH", "DELETE", "SQLSTATE", "NXDOMAIN"}
)
_UNIT = re.compile(
    r"<\*> ?(?:[mnµ]?s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|h|hours?|days?|weeks?|bytes?|[kKMGT]i?B|B|[ap]m"
    r"|USD|EUR|GBP)\b"
)
_BLANKS = re.compile(r"-?<\*>(?:[ ,:;=+-]{0,3}<\*>)*")
_PLURAL = re.compile(r"(?<=<\*> )((?:\w+ )?\w+?)(?:ies|y|e?s|e)?\b")
_KEPT = "\x00"


def signature_of(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


@lru_cache(maxsize=4096)
def failure_signature(tool: str, category: str, pattern: str) -> str:
    """Case, and the plural of what is counted, make no difference."""
    counted = _PLURAL.sub(lambda words: " ".join(word[:4].rstrip("s") for word in words[1].split()), pattern)
    return signature_of(tool, category, counted.lower())


def pattern_of(error: str, arguments: Any = None) -> str:
    """The gist of an error, already redacted and clipped, without what varies."""
    gist = gist_of(ANSI.sub("", error))[:_LONGEST_GIST]
    for value in _echoed(arguments, gist):
        gist = _without(value, gist)
    return _blanked(gist)


def _echoed(arguments: Any, gist: str) -> Iterator[str]:
    """Argument values that the error repeats. One plain word may be there by chance, unless it is the last."""
    if isinstance(arguments, str):
        arguments = parsed(arguments)
    if isinstance(arguments, dict):
        for value in islice(arguments.values(), _MOST_ARGUMENTS):
            if isinstance(value, str) and 3 <= len(value) < len(gist) and value in gist:
                plain = value.isdigit() or (value.isalpha() and value.islower())
                if not gist.startswith(value) and (not plain or gist.endswith(f": {value}")):
                    yield value


def _without(value: str, gist: str) -> str:
    first, *rest = gist.split(value)
    for piece in rest:
        inside_word = first[-1:].isalnum() or piece[:1].isalnum()
        first += (value if inside_word else "0") + piece
    return first


@lru_cache(maxsize=2048)
def _blanked(gist: str) -> str:
    text = " ".join("".join(filter(str.isprintable, word)) for word in gist.split())
    text = _unwrapped(text)
    for varying in (_REDACTED, _URL, _QUOTED, _LIST, _DATE_WORD):
        text = varying.sub("0", text)
    text = _CODE.sub(_keep_code, _STATUS.sub(_keep_status, text))
    text = _NAMED_VALUE.sub(r"\g<1>0", text)
    shouted = text.isupper()
    text = _TOKEN.sub(lambda token: _word(token, shouted), text).replace(_KEPT, "")
    text = _BLANKS.sub(BLANK, _UNIT.sub(BLANK, text))
    return text.strip(" .:;,")[:LONGEST_PATTERN].rstrip()


def _unwrapped(text: str) -> str:
    """Drops what frameworks put around a message, where it would pass for a value."""
    text = _QUOTED_MESSAGE.sub(_message, _TAG.sub("", text).strip())
    return _LABEL.sub("", text)


def _message(match: re.Match[str]) -> str:
    label, message = match[1], unquoted(match[2])
    starts_sentence = not label and match.end() < len(match.string)
    if " " not in message or starts_sentence or label.startswith("KeyError"):
        return match[0]
    return f"{label.rstrip(' :=(')}: {message}" if label else message


def _keep_status(status: re.Match[str]) -> str:
    group = "code" if status["code"] else "named"
    if group == "named" and not _names_status(status):
        return status[0]
    return _kept(status, group)


def _names_status(status: re.Match[str]) -> bool:
    """ "404 Not Found" is a status, and "order 404 not found" is not."""
    code, words = int(status["named"]), status["phrase"]
    phrase = next((known.phrase for known in HTTPStatus if known == code), "Error")
    if words.lower().startswith(("client error", "server error", "error", "response", "status", "from ")):
        return True
    follows_noun = status.string[: status.start()].rstrip()[-1:].isalpha()
    if code in (404, 410) and follows_noun:
        return words.startswith(phrase)
    return words.lower().startswith(phrase.lower()[:6])


def _keep_code(code: re.Match[str]) -> str:
    return _kept(code, code.lastgroup or "code")


def _kept(match: re.Match[str], group: str) -> str:
    start = match.start(group) - match.start()
    return match[0][:start] + _KEPT + match[0][start:]


def _word(token: re.Match[str], shouted: bool) -> str:
    word, start = token[0], token.start()
    if token.string[start - 1 : start] == _KEPT or word in _CONSTANTS:
        return word
    if exception := _EXCEPTION.fullmatch(word):
        return exception[1]
    if word.startswith("HTTP/"):
        return "HTTP"
    if word.startswith(("StatusCode.", "status.", "Status.")):
        return word
    if _VARIES.search(word):
        return BLANK
    if word.isalpha() and word.isascii() and len(word) >= 5:
        if word.isupper():
            return word if shouted or start == 0 else BLANK
        if not _WORDS.fullmatch(word):
            return BLANK
    return BLANK if word.isascii() and word.islower() and _UNSPEAKABLE.search(word) else word
