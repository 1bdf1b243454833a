"""What the words of a turn give away. The phrases are English."""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, Final

import re2

from afterwit.text.values import as_text

_EDGE: Final = 2000
_MOST_NUMBERS: Final = 20


class Phrase(IntEnum):
    DEFEAT = 0
    LACK = 1
    SUCCESS = 2
    TROUBLE = 3
    NUMBER = 4


_NOT = "(?: not|n't)"
_CANNOT = f"(?:cannot|can'?t|can not|could{_NOT}|unable to|not able to|was{_NOT} able to|failed to)"
_MEANS = r"\b(?:tools?|api|endpoints?|server|service)\b[^.\n]{0,60}"
_SERVES = "(?:include|support|provide|expose|have|work|function|avail|respond|return)"
_PHRASES: Final = {
    Phrase.DEFEAT: (
        rf"\b(?:i|we)(?:'m| am| was| were| are| have been)?(?: \w+ly| still)? {_CANNOT}",
        r"\b(?:i|we) (?:apologi[sz]e|gave up)|\bunfortunately\b",
        rf"^\W*(?:sorry|i'm sorry|{_CANNOT})",
    ),
    # A rule that forbids a request is the agent working well. Missing means are not.
    Phrase.LACK: (
        rf"{_MEANS}(?:do|does|is|are|was|were)(?: \w+ly)?{_NOT} {_SERVES}",
        rf"{_MEANS}(?:unavailable|unable|\bdown\b|timed out|issues\b)",
        r"\b(?:no|none of the) (?:\S+ ){0,3}tools?\b",
        rf"\b(?:do|did){_NOT} have (?:\w+ )?(?:access|the ability|a way)",
        r"\btechnical (?:difficult|issue|problem)",
        r"\b(?:difficulty|trouble) (?:in )?(?:access|retriev|find|connect)",
        rf"{_CANNOT} (?:\w+ly )?(?:access|retrieve|fetch|reach|find|locate|connect|complete|obtain|get)\b",
    ),
    Phrase.SUCCESS: (
        r"\bsuccessful(?:ly)?\b|\ball set\b|^\W*(?:all )?(?:done|success|completed|fixed)\b",
        r"\b(?:has been|have been|(?:i|we)(?:'ve| have)) (?:now )?(?:\w+ed|sent|made|paid|written|set)\b",
        r"\b(?:is|are|was|were) (?:now )?(?:done|complete|confirmed|booked|fixed|sent|processed|updated)",
        r"\b(?:is|are|was|were) (?:now )?(?:created|issued|saved|deployed|cancell?ed|refunded)",
        r"\btests (?:now |all )?pass",
    ),
    Phrase.TROUBLE: (
        r"\b(?:error|fail|timed out|unable|unfortunately|problem|however|sorry|cannot)",
        rf"{_NOT}\b",
    ),
    Phrase.NUMBER: (r"\d[\d,.]\d",),
}


def _all_at_once() -> Any:
    options = re2.Options()
    options.case_sensitive = False
    phrases = re2.Set.SearchSet(options)
    for phrase in Phrase:
        phrases.Add("|".join(_PHRASES[phrase]).encode())
    phrases.Compile()
    return phrases.Match


_match = _all_at_once()
# Years and the digits within an id, a date or a time are not figures.
# The first digit comes before the look-behind, which lets `re` skip ahead to it.
_FIGURE = re.compile(
    r"[0-9](?<![\w.:/-].)(?!(?:(?<=1)9|(?<=2)0)\d\d\b)(?:\d{0,2}(?:,\d{3})++|\d*+)(?:\.\d++)?(?![\w:/-])"
)


def phrases_in(text: str) -> list[int]:
    """Each `Phrase` that the start or the end of the text holds."""
    if len(text) > 2 * _EDGE:
        text = f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    return _match(text.replace("\u2019", "'").encode()) or []


def unsupported_figures(reply: str, sources: Iterable[Any]) -> int:
    """How many of the reply's numbers, of three digits or more, no source holds."""
    figures = {
        figure.rstrip("0").rstrip(".") if "." in figure else figure
        for figure in _FIGURE.findall(reply, 0, _EDGE)[:_MOST_NUMBERS]
        if len(figure) >= 3
    }
    for source in sources if figures else ():
        text = as_text(source)
        figures = {figure for figure in figures if figure not in text and figure.replace(",", "") not in text}
        if not figures:
            break
    return len(figures)
