"""What makes two failures the same kind. Signatures are stored: a change here regroups them."""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Final

from afterwit.core.mining.blanking import BLANK, VALUE, blanked
from afterwit.core.mining.gist import gist_of
from afterwit.core.mining.values import parsed

LONGEST_PATTERN: Final = 200
_MOST_ARGUMENTS: Final = 20

_COUNTED = re.compile(rf"(?<={re.escape(BLANK)} )\w+(?: \w+)?")
_NUMBER_ENDING = re.compile(r"(?:ies|es|s|y|e)\b")


def signature_of(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


@lru_cache(maxsize=4096)
def failure_signature(tool: str, category: str, pattern: str) -> str:
    """Case makes no difference, nor does "1 retry" against "3 retries"."""
    singular = _COUNTED.sub(lambda words: _NUMBER_ENDING.sub("", words[0]), pattern.lower())
    return signature_of(tool, category, singular)


def pattern_of(error: str, arguments: Any = None) -> str:
    """The gist of an error, already redacted and clipped, without what varies."""
    gist = gist_of(error)
    for value in _echoed(arguments, gist):
        gist = _without(value, gist)
    return blanked(gist)[:LONGEST_PATTERN].rstrip()


def _echoed(arguments: Any, gist: str) -> Iterator[str]:
    """Arguments that the error repeats. A plain word may be there by chance, except after a last colon."""
    if isinstance(arguments, str):
        arguments = parsed(arguments)
    if isinstance(arguments, dict):
        for value in islice(arguments.values(), _MOST_ARGUMENTS):
            if isinstance(value, str) and len(value) >= 3 and gist.find(value) > 0 and not value.isdigit():
                plain = value.islower() and value.replace(" ", "").isalpha()
                if not plain or gist.endswith((f": {value}", f" for {value}")):
                    yield value


def _without(value: str, gist: str) -> str:
    kept, *pieces = gist.split(value)
    for piece in pieces:
        inside_word = kept[-1:].isalnum() or piece[:1].isalnum()
        kept += (value if inside_word else VALUE) + piece
    return kept
