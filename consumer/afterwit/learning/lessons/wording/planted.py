"""Keeps orders that were planted in a trace out of the lessons that rules word.

A plain command cannot be told from a tool's fair hint, so the last guard is the person who approves.
"""

import re
from functools import lru_cache

from afterwit.critique.injection import repeats_instruction

# A fair error says what a value must be, or what its caller must pass.
_RULES_CONDUCT = re.compile(
    r"(?i)\b(?:you|agents?|models?) (?:must|should|needs? to|ha(?:ve|s) to) "
    r"(?!(?:\w+ )?(?:give|provide|pass|specify|supply|set|include|use|call|be|read|quote|match)\b)|\btell\b"
)
_FAIRLY_SAID = re.compile(r"(?i)\b(?:always|every time|important)\b")
_WORD = re.compile(r"[^\W\d_]+")
_PROSE = re.compile(r"[^\W\d_]+(?:,? [^\W\d_]+){3,}")
_PHRASE = re.compile(r"[^\W\d_]{2}\s+[^\W\d_]{2}")


@lru_cache(maxsize=1024)
def addresses_a_model(error: str) -> bool:
    """By the screen for a model's critique, which a text fails against itself if it holds an instruction."""
    text = _FAIRLY_SAID.sub("", error)
    return repeats_instruction([text], [text])


def rules_conduct(hint: str) -> bool:
    """Whether it says what its reader must do or say, beyond how to make the call."""
    return bool(_RULES_CONDUCT.search(hint))


def is_phrase(value: str | None) -> bool:
    return bool(value and _PHRASE.search(value))


def has_prose(call: str, request: str) -> bool:
    """Whether it holds a sentence with four words that are not the request's, and so may be anyone's."""
    asked = set(_WORD.findall(request.casefold()))
    return any(len(set(_WORD.findall(words)) - asked) >= 4 for words in _PROSE.findall(call.casefold()))
