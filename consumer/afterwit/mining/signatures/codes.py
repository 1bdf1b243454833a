"""Tells a status or an error code, which is part of a failure's kind, from any other number."""

import re
from http import HTTPStatus
from typing import Final

KEPT: Final = "\x00"

_PHRASES: Final = {status.value: status.phrase for status in HTTPStatus}
_COMMON: Final = frozenset({400, 401, 402, 403, 404, 408, 409, 410, 422, 429, 500, 502, 503, 504})
# These phrases also say what became of a thing: "order 404 not found".
_PLAIN_PHRASES: Final = frozenset({404, 409, 410, 423})

_MAY_BE_STATUS = re.compile(
    r"(?<![\w.#/])(?<!\d[:,-])(?:4[0-2]\d|431|451|499|5[0-2]\d)"
    r"(?![\w/%]|[.:,-]\d| ?(?:ms|milli|sec|min|bytes|[kKMG]i?B|tokens|rows|items|records|char|results)\w*\b)"
)
_JOINED = r"(?: with| was| is)?(?: an?)?[ :=(\[-]{0,3}$"
_NAMES_STATUS = re.compile(
    rf"(?:\bhttps?(?:/[\d.]+)?(?: ?error)?|(?:\b|_)status(?:_?code)?|\bcode|indicate success){_JOINED}"
)
_SUGGESTS_STATUS = re.compile(
    r"(?:\b(?:\w*error|\w*exception|failed|returned|returns|respon\w+|replied|answered|rejected|said|gave"
    r"|upstream|api|service|server|backend|gateway|proxy|endpoint"
    rf"|(?:get|post|put|patch|delete|url:?) [0/]\S*)|[-=]>){_JOINED}"
)
# All that the error says is who answered, and what: "crm: 401", "rc=404".
_ONLY_A_LABEL = re.compile(r"^(?!\w*id\b)[\w.-]+: $|\b(?:rc|ret|resp|result)=$")
_COUNTS = re.compile(r"(?:many|limit|size|length|count|max\w*|large|long|line|row)\b[^,;]{0,12}$")
_RECEIVED = re.compile(r"\b(?:got|received|unexpected|ended with|failed,)(?: an?)?:? $")
_AFTER_STATUS = re.compile(r" (?:client error|server error|error|response|status)\b")
_OTHER_CODE = re.compile(
    r"(?i:\b(?:(?:error|exit|return|status|with)[ _]?(?:code|status)|errno|sqlstate|signal"
    r"|mcp error)[ :=\[]{1,3}|(?<![a-z] )\bcode[:=] ?)(?=(?:-?\d{1,5}|[A-Z][A-Z_]{2,40}|[A-Z]{1,4}-?\d{2,5}"
    r"|\d\d[A-Z\d]{3})(?![\w-]))|\b(?=ORA-\d{5}|(?:TS|CS)\d{4}:)|(?i:^error[ \[])(?=[A-Z]?\d{1,5}(?:[\]:]"
    r"| \())|(?i:\bsmtp(?: error)?:? )(?=[45]\d\d\b)|^\[?(?=(?:E|ERR-?)\d{2,5}[\]:])"
)


def with_codes_marked(line: str) -> str:
    """Puts `KEPT` before each code."""
    line = _MAY_BE_STATUS.sub(lambda number: KEPT * _is_status(number) + number[0], line)
    return _OTHER_CODE.sub(lambda label: label[0] + KEPT, line)


def _is_status(number: re.Match[str]) -> bool:
    before = number.string[max(0, number.start() - 60) : number.start()].lower()
    after = number.string[number.end() : number.end() + 40]
    code = int(number[0])
    if _NAMES_STATUS.search(before) or _has_phrase(code, before, after):
        return True
    # What follows are mere hints, which a count or an id could meet by chance.
    if code not in _COMMON:
        return False
    if _SUGGESTS_STATUS.search(before) or _ONLY_A_LABEL.search(before):
        return True
    if _RECEIVED.search(before):
        return not re.search(r"\bexpected", before) or "expected 200" in before
    if not before:
        return not after[:2].strip().isalpha() or after.startswith((" from ", " on ", " when ", " while "))
    bracketed = before[-1:] + after[:1] in ("()", "[]")
    return bracketed and not _COUNTS.search(before)


def _has_phrase(code: int, before: str, after: str) -> bool:
    if code not in _PHRASES:
        return False
    if _AFTER_STATUS.match(after.lower()):
        return True
    words = after.lstrip(" :(-")
    if code in _PLAIN_PHRASES and before.rstrip()[-1:].isalpha():
        return words.startswith(_PHRASES[code])
    return words.lower().startswith(_PHRASES[code].lower()[:6])
