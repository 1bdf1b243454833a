"""Blanks what varies in one line of an error, and keeps its words, its type and its codes.

Each step turns a kind of value into `VALUE`, a digit. The last blanks every word that holds a digit.
"""

import errno
import re
from functools import lru_cache
from typing import Final

from afterwit.mining.signatures.codes import KEPT, with_codes_marked
from afterwit.mining.signatures.naming import with_names_replaced
from afterwit.text.redaction import PLACEHOLDER

BLANK: Final = "<*>"
VALUE: Final = "0"

# Types and statuses that would else pass for a quoted value or an id.
_DISGUISED = re.compile(
    r"""(?:<class )?['"`]([\w.]{1,80}(?:Error|Exception))['"`]>?|<(Response \[\d{3}\])>"""
    r"|\bHTTP[_-]?(?=[45]\d\d\b)"
)
_VALUES: Final = (
    PLACEHOLDER,
    re.compile(r"\[redacted[^\]]{0,40}\]", re.IGNORECASE),
    re.compile(r"\b[a-zA-Z][\w+.-]{0,20}://[^\s'\"<>]*[^\s'\"<>.,:;)\]]"),
    # Quoted; an apostrophe inside a word neither opens nor closes.
    re.compile(
        r"""(?<![A-Za-z0-9])[bu]?(?:'.*?(?:'(?![A-Za-z])|$)|"(?:\\.|[^"])*+"?|`[^`]*+`?)"""
        r"|\u201c[^\u201d]*+.?|\u2018[^\u2019]*+.?|\u00ab[^\u00bb]*+.?|<[^<>]*+>|\{[^{}]*+\}"
    ),
    re.compile(r"\[(?:[^\[\],]*+,[^\[\]]*+\]?|0?\])"),
    # IPv6 and hardware addresses, and a Windows drive.
    re.compile(r"(?i)(?<![\w:])\[?(?:[\da-f]{0,4}:){2,7}[\da-f]{1,4}\b\]?|\b[a-z]:(?=[\\/])"),
    re.compile(
        r"\b(?=[A-Z])(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?|Jan(?:uary)?"
        r"|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
        r"|(?:Nov|Dec)(?:ember)?|UTC|GMT|[ECMP][SD]T|CES?T|[AP]M)\b"
    ),
)
# What goes before a value that has no shape of its own.
_INTRODUCED = re.compile(
    r"""( \b(?!(?:code|status|type|kind|reason|error|err|errno|msg|message|desc|detail|error_\w+)=)\w++=(?!=)
        | (?:\b|_)(?:id|ID|Id|ref)
          (?::\ ?|\ (?!(?:is|was|not|must|does|has|cannot|already|format|field|type|\w+ed|\w+ing)\b))
        | \b(?:to|from|on|at|host|node|pod|server|reach)\ (?=[a-z]+-[a-z])
        | \bresolve\ host:?[ ]
        )[^\s,;:)\x00]+""",
    re.VERBOSE,
)

# Chinese, Japanese, Korean and Thai put no space between a word and a number.
_LETTER = r"(?![\u0e00-\u0e7f\u2e80-\ud7ff])"
_TOKEN = re.compile(rf"(?<![.$#@~+\\-])(?:{_LETTER}[\w$€£#@~%+/\\.-])*{_LETTER}[\w/%](?::\d\w*|==)*")
_EXCEPTION = re.compile(
    r"(?:\w+\.)*+(\w*[a-zA-Z](?:Error|Exception))|(?:\w+\.)++((?:[A-Z][a-z]{2,})+|[a-z]*error|timeout)"
    r"|(?:grpc\.)?StatusCode\.([A-Z_]+)"
)
_VARIES = re.compile(
    r"[\d/\\@#=]|\w\.\w|^(?:[a-f]{4,}|[A-F]{4,})$|[_-][a-f]{5,}$|^[A-Z]{2,5}-[A-Z]+$|^[a-z]{2,8}_[a-z]*[A-Z]"
    r"|^(?:req|cus|cust|ord|usr|txn|tx|acct|sess|msg|inv|org)[_-](?!id$)|^localhost$"
)
_NO_WORD = re.compile(r"[b-df-hj-np-tv-xz]{6}|q[^ul_]|^[^aeiouy]{6,}$")
_CAMEL_CASE = re.compile(
    r"(?:(?:^|[A-Z])(?=[a-z]*[aeiouy])[a-z]{3,}+|Not?|Bad|Id|Of|To|In|Key|Old|Too|Out"
    r"|S?QL|OOM|DNS|IAM|JWT|SSH|TCP|XML|DB|API|URL|HTTPS?|JSON|SSL|TLS|OAuth)++"
)
_CONSTANTS: Final = frozenset(
    {*errno.errorcode.values(), "ENOTFOUND", "ERROR", "FATAL", "FAILED", "WARNING", "TIMEOUT", "DENIED"}
    | {"UNKNOWN", "INTERNAL", "UNAVAILABLE", "UNAUTHENTICATED", "UNAUTHORIZED", "UNIMPLEMENTED", "FORBIDDEN"}
    | {"ABORTED", "CANCELLED", "CONFLICT", "INVALID", "EXPIRED", "UNIQUE", "FOREIGN", "CHECK", "READONLY"}
    | {"SIGKILL", "SIGTERM", "SIGSEGV", "SIGABRT", "HTTPS", "PATCH", "DELETE", "SQLSTATE", "NXDOMAIN"}
    | {"i/o", "I/O"}
)
_UNIT = re.compile(
    r"<\*> ?(?:[mnµ]?s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|h|hours?|days?|weeks?|bytes?|[kKMGT]i?B|B|[ap]m"
    r"|USD|EUR|GBP)\b"
)
_BLANKS = re.compile(r"-?<\*>(?:(?:[ ,:;=+-]{0,3}|,? and )<\*>)*")


@lru_cache(maxsize=2048)
def blanked(line: str) -> str:
    line = _DISGUISED.sub(lambda match: match[1] or match[2] or "HTTP ", line)
    for value in _VALUES:
        line = value.sub(VALUE, line)
    line = _INTRODUCED.sub(lambda match: match[1] + VALUE, with_codes_marked(line))
    line = with_names_replaced(line, VALUE)
    shouted = line.isupper()

    def blank(token: re.Match[str]) -> str:
        start = token.start()
        if start and line[start - 1] == KEPT:
            return token[0]
        return _word(token[0], capitals_are_words=shouted or start == 0)

    words = _BLANKS.sub(BLANK, _UNIT.sub(BLANK, _TOKEN.sub(blank, line).replace(KEPT, "")))
    # A list of one item is a value, as a longer list is.
    return _BLANKS.sub(BLANK, words.replace(f"[{BLANK}]", BLANK)).strip(" .:;,")


@lru_cache(maxsize=8192)
def _word(word: str, capitals_are_words: bool) -> str:
    if word in _CONSTANTS:
        return word
    if exception := _EXCEPTION.fullmatch(word):
        return exception[exception.lastindex or 0]
    if word.startswith("HTTP/"):
        return "HTTP"
    if _VARIES.search(word):
        return BLANK
    if not word.isascii() or len(word) < 5:
        return word
    if word.islower() or word.istitle():
        is_word = not _NO_WORD.search(word.lower())
    elif not word.isalpha():
        is_word = True
    elif word.isupper():
        is_word = capitals_are_words
    else:
        is_word = _CAMEL_CASE.fullmatch(word) is not None
    return word if is_word else BLANK
