"""Finds the format that an error shows, such as `ORD-12345` or `YYYY-MM-DD`. No other word of it is kept."""

import re
from functools import lru_cache
from typing import Final

from afterwit.contracts.repair import Edit
from afterwit.mining.repairs.wording import LONGEST_AFFIX
from afterwit.mining.signatures.error_line import error_line_of
from afterwit.mining.signatures.recipe import unwrapped
from afterwit.text.values import ANSI

_COUNTING: Final = "1234567890" * 3

_EXTRA_HINT = re.compile(
    r"""(?im)^\s*(?:hint|tip|try|use|did you mean|expected|example)\b.{1,200}"""
    r"""|(?<="hint": ")[^"]{1,200}|(?<="hint":")[^"]{1,200}"""
)
_PART = r"(?:yyyy|yy|mm|dd|hh|ss)"
_LAYOUT = re.compile(rf"(?i)\b{_PART}(?:[-/.:T ]?{_PART}){{1,5}}Z?\b")
_SAMPLE = re.compile(
    r"(?i:\blike|such as|e\.g\.|example|as in|\bform(?:at)?(?: is| of)?|pattern|expected(?= \S*[\dn#x<]{3}))"
    r"""[:,]? ['"`]?(?P<sample>(?:[\w#@+$/.:-]|<\w+>){2,25})(?![\w#@+$/.:-]|\s\d)"""
)
_STAND_INS = re.compile(r"(?<![a-zA-Z])(?:n{3,}|N{3,}|x{3,}|X{3,})(?![a-zA-Z])|#{3,}|<\w+>|\d+")
_ISO_DATE = re.compile(r"\d{4}([./-])\d\d\1\d\d(T\d\d:\d\d:\d\dZ?)?")
_AFFIX = re.compile(
    r"(?i:(?<!not )(?<!n't )\b(?:(?P<start>start|begin|prefixed)|end)s? (?:with|in))"
    r""" (?P<quote>['"`]?)(?P<affix>[^\s'"`,;]+?)(?P=quote)(?=[.,;)]?(?:\s|$))"""
    r"|\^(?P<anchored>[\w#-]+)(?:\\+d|\[0-9)"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


@lru_cache(maxsize=1024)
def telling_part(error: str) -> str:
    """The line that says what went wrong, with any hint that follows it."""
    error = ANSI.sub("", error[:2000])
    line = unwrapped(error_line_of(error))
    extra = _EXTRA_HINT.search(error, 1)
    return f"{line.rstrip('.')}. {extra[0].strip()}" if extra and extra[0].strip() not in line else line


def format_in(error: str, forms: dict[str, str]) -> Edit | None:
    """What would give the argument at fault that format. `forms` are those of the failed call."""
    if not (shown := _shown_in(error)):
        return None
    kind, new = shown
    said = _words(error) | ({"date", "day", "time"} if kind == "reformatted" else set())
    named = {name: len(said & _words(name)) for name in forms}
    likeliest = [name for name in named if named[name] == max(named.values())]
    return Edit(kind=kind, argument=likeliest[0] if len(likeliest) == 1 else None, new=new)


@lru_cache(maxsize=1024)
def _shown_in(error: str) -> tuple[str, str] | None:
    if layout := _LAYOUT.search(error):
        return "reformatted", layout[0]
    for found in _SAMPLE.finditer(error):
        sample = found["sample"].rstrip(".:")
        if date := _ISO_DATE.fullmatch(sample):
            return "reformatted", date[1].join(("YYYY", "MM", "DD")) + re.sub(
                r"[\d:]+", "hh:mm:ss", date[2] or ""
            )
        before, *after = _STAND_INS.split(sample)
        rest = before + "".join(after)
        # A decimal point or a time of day is no affix.
        if not (after and rest.strip(".:") and len(rest) <= LONGEST_AFFIX):
            continue
        if re.fullmatch(r"[A-Za-z][a-z]+", before):  # A name, as in `ann42`.
            continue
        if len(after) == 1 and rest in (before, after[0]):
            return "prefixed" if before else "suffixed", rest
        # The sample may be someone's real id, so its digits are made up.
        return "patterned", _STAND_INS.sub(lambda digits: _COUNTING[: len(digits[0])], sample)
    if said := _AFFIX.search(error):
        affix = said["affix"] or said["anchored"]
        is_a_word = affix.isalpha() and not (affix.isupper() or said["quote"] or said["anchored"])
        if len(affix) <= LONGEST_AFFIX and not is_a_word and not any(map(str.isdigit, affix)):
            return "prefixed" if said["start"] or said["anchored"] else "suffixed", affix
    return None


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)}
