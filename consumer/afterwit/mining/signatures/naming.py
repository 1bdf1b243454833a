"""Finds the names in an error that look like words: of a person, a table or a place.

Only their position tells them apart. Everyday words stay, so "user account is locked" keeps its meaning.
"""

import re
from typing import Final

from afterwit.text.common_words import is_common

_THING: Final = (
    r"\b(?i:user(?:name)?|customer|tenant|host|employee|passenger|patient|recipient|owner|member|team"
    r"|group|role|project|workspace|organi[sz]ation|repo(?:sitory)?|branch|namespace|cluster|node|pod|container"
    r"|bucket|database|schema|table|column|index|collection|queue|topic|channel|folder|directory|package"
    r"|module|city|region)"
)
_WORD: Final = r"[^\W\d_][\w'\u2019-]*+"
_CAPITALISED: Final = r"[A-ZÀ-Þ](?:['\u2019][A-Z])?[a-zß-ÿ]++(?:-?[A-Z][a-zß-ÿ]++)?(?![\w.]\w)"
_FULL_NAME: Final = rf"{_CAPITALISED}(?: {_CAPITALISED}){{1,2}}"
_NAME: Final = rf"(?:{_FULL_NAME}|{_WORD})"
_END: Final = r"(?:$|[:,;.)](?!\w)| \(| (?:is|was|has|does|did|cannot|could|already|in|on|at|after|since)\b)"
_STATE: Final = r" (?:is|was|has|does|did|not|cannot|could|already|lacks)\b"
_ABSENT: Final = r"(?i:not found|does not exist|already exists)"
_PREPOSITION: Final = r"\b(?:for|to|from|by|on|in|of)"

# Any word is a name here.
_SURELY = re.compile(
    rf"{_THING} ({_NAME})(?= (?:was )?{_ABSENT})"
    rf"|(?:{_PREPOSITION} (?:tenant|host|namespace|bucket|workspace)|\b(?:in|from) table) ({_NAME})(?={_END})"
    r"|(?<=from )([A-Z]{3} to [A-Z]{3})\b"
)
# Here it may also be part of the message.
_PERHAPS = re.compile(
    rf"{_THING} ({_NAME})(?={_STATE})"
    rf"|{_PREPOSITION} {_THING} ({_NAME})(?={_END})"
    rf"|(?:\b(?:held|locked|owned|used|created|modified) by|\bassigned to|\bnamed) ({_NAME})(?={_END})"
    rf"|(?:{_ABSENT}|(?i:no such|unknown) {_THING}): ({_NAME})$"
    rf"|{_PREPOSITION} ({_FULL_NAME})(?={_END})"
)
_GRAMMAR: Final = frozenset({"is", "was", "are", "were", "that", "which", "and", "or"})


def with_names_replaced(line: str, value: str) -> str:
    def replaced(match: re.Match[str]) -> str:
        group = match.lastindex or 0
        name = match[group]
        is_message = match.re is _PERHAPS and all(map(is_common, name.lower().split()))
        if is_message or name in _GRAMMAR:
            return match[0]
        return match.string[match.start() : match.start(group)] + value

    return _PERHAPS.sub(replaced, _SURELY.sub(replaced, line))
