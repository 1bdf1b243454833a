"""Tells a status or an error code, which is part of a failure's kind, from any other number."""

import re
from http import HTTPStatus
from typing import Final

KEPT: Final = "\x00"

_PHRASES: Final = {status.value: status.phrase for status in HTTPStatus}
# These phrases also say what became of a thing: "order 404 not found".
_PLAIN_PHRASES: Final = frozenset({404, 409, 410, 423})

_MAY_BE_STATUS = re.compile(
    r"(?<![\w.#/])(?<!\d[:,-])(?:4[0-2]\d|431|451|499|5[0-2]\d)"
    r"(?![\w/%]|[.:,-]\d| ?(?:ms|milli|sec|min|bytes|[kKMG]i?B|tokens|rows|items|records|char|results)\w*\b)"
)
_BEFORE_STATUS = re.compile(
    r"(?:\b(?:https?(?:/[\d.]+)?|status(?:_?code)?|code|\w*error|\w*exception|failed|returned|returns"
    r"|respon\w+|replied|answered|rejected|said|gave|upstream|api|service|server|backend|gateway|proxy"
    r"|endpoint)(?: with| was| is)?(?: an?)?|\b(?:get|post|put|patch|delete|url:?) [0/]\S*"
    r"|[-=]>)[ :=(\[-]{0,3}$"
)
_RECEIVED = re.compile(r"\b(?:got|received)(?: an?)?:? $")
_AFTER_STATUS = re.compile(r"(?:client error|server error|error|response|status)\b")
_OTHER_CODE = re.compile(
    r"(?i:\b(?:(?:error|exit|return|status|with)[ _]?(?:code|status)|errno|sqlstate|signal"
    r"|mcp error)[ :=\[]{1,3}|(?<![a-z] )\bcode[:=] ?)(?=(?:-?\d{1,5}|[A-Z][A-Z_]{2,40}|[A-Z]{1,4}-?\d{2,5}"
    r"|\d\d[A-Z\d]{3})(?![\w-]))|\b(?=ORA-\d{5}|(?:TS|CS)\d{4}:)|(?i:^error[ \[])(?=[A-Z]?\d{1,5}(?:[\]:]"
    r"| \())"
)


def with_codes_marked(line: str) -> str:
    """Puts `KEPT` before each code."""
    line = _MAY_BE_STATUS.sub(lambda number: KEPT * _is_status(number) + number[0], line)
    return _OTHER_CODE.sub(lambda label: label[0] + KEPT, line)


def _is_status(number: re.Match[str]) -> bool:
    before = number.string[max(0, number.start() - 60) : number.start()].lower()
    after = number.string[number.end() : number.end() + 40]
    words = after.lstrip(" :(-")
    if _BEFORE_STATUS.search(before) or _AFTER_STATUS.match(words.lower()):
        return True
    if _RECEIVED.search(before):
        return "expected" not in before or "expected 200" in before
    if before[-1:] + after[:1] in ("()", "[]") or (not before and (not after or after != " " + words)):
        return True
    code = int(number[0])
    if code not in _PHRASES:
        return False
    if code in _PLAIN_PHRASES and before.rstrip()[-1:].isalpha():
        return words.startswith(_PHRASES[code])
    return words.lower().startswith(_PHRASES[code].lower()[:6]) or (not before and words.startswith("from "))
