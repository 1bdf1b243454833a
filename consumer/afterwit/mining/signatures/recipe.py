"""What makes two failures the same kind.

Signatures are stored, so their recipe has a version. Each failure also carries its signature by version 1,
through which the store finds what was decided before. A corrected category needs no new recipe: see
`findings.earlier_signatures`.

Version 1 knew no actions, and fewer categories and causes. In version 2, stray spaces, invisible characters
and the Unicode form of a tool's name make no difference.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Final

from afterwit.mining.signatures.blanking import BLANK, VALUE, blanked
from afterwit.mining.signatures.error_line import clarified, error_line_of
from afterwit.text.values import parsed

LONGEST_PATTERN: Final = 200
_MOST_ARGUMENTS: Final = 20

_COUNTED = re.compile(rf"(?<={re.escape(BLANK)} )\w+(?: \w+)?")
_NUMBER_ENDING = re.compile(r"(?:ies|es|s|y|e)\b")
_WRAPPING = re.compile(r"^(?:Exit code 1: |(?i:error): |[\u2717\u2718\u274c] ?)+(?=\S)")
_FROM_THE_SHELL = re.compile(r"(?:\(eval\)|(?:ba|z)?sh):(?!.*not found)")
_UNKNOWN_WORD = re.compile(
    r"\b(?i:(?:unknown|invalid|unsupported|unrecogni[sz]ed|no such) \w+"
    r"|(?:(?:can)?not|can't) (?:find|resolve)(?: \w+)??)"
    r" ([a-z]+)(?![\w ])"
)
_STATUS = re.compile(r"\b[45]\d\d\b")


def signature_of(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


@lru_cache(maxsize=4096)
def failure_signature(tool: str, category: str, pattern: str) -> str:
    """Case makes no difference, nor does "1 retry" against "3 retries"."""
    singular = _COUNTED.sub(lambda words: _NUMBER_ENDING.sub("", words[0]), pattern.lower())
    return signature_of(tool, category, singular)


def signature_v2(tool: str, action: str | None, category: str, pattern: str, is_command: bool) -> str:
    """The same as version 1 for a failure that has no action and keeps its category."""
    if action is None:
        return failure_signature(tool, category, pattern)
    pattern = unwrapped(pattern)
    # The shell's own complaint, or "unknown ref X", is one mistake whichever command met it.
    names_missing_thing = category == "not_found" and BLANK in pattern and not _STATUS.search(pattern)
    if is_command and (names_missing_thing or _FROM_THE_SHELL.match(pattern)):
        return failure_signature(tool, category, pattern)
    return failure_signature(f"{tool}\n{action}", category, pattern)


def unwrapped(error: str) -> str:
    """Without the labels that each layer puts before a command's error."""
    return _WRAPPING.sub("", error)


def pattern_of(error: str, arguments: Any = None) -> str:
    """The line of an error that says what went wrong, already redacted and clipped, without what varies."""
    return pattern_v1_of(without_unknown_word(clarified(error), arguments), arguments)


def without_unknown_word(error: str, arguments: Any) -> str:
    """In "unknown city paris", a plain word is a value if the call gave it."""
    if not (unknown := _UNKNOWN_WORD.search(error)):
        return error
    given = parsed(arguments) if isinstance(arguments, str) else arguments
    is_given = isinstance(given, dict) and unknown[1] in islice(given.values(), _MOST_ARGUMENTS)
    return error[: unknown.start(1)] + VALUE + error[unknown.end(1) :] if is_given else error


def pattern_v1_of(error: str, arguments: Any = None) -> str:
    """Part of version 1 of the recipe, so it stays as it is. Refine `clarified` instead."""
    line = error_line_of(error)
    for value in _echoed(arguments, line):
        line = _without(value, line)
    return blanked(line)[:LONGEST_PATTERN].rstrip()


def _echoed(arguments: Any, line: str) -> Iterator[str]:
    """Arguments that the error repeats. A plain word may be there by chance, except after a last colon."""
    if isinstance(arguments, str):
        arguments = parsed(arguments)
    if isinstance(arguments, dict):
        for value in islice(arguments.values(), _MOST_ARGUMENTS):
            if isinstance(value, str) and len(value) >= 3 and line.find(value) > 0 and not value.isdigit():
                plain = value.islower() and value.replace(" ", "").isalpha()
                if not plain or line.endswith((f": {value}", f" for {value}")):
                    yield value


def _without(value: str, line: str) -> str:
    kept, *pieces = line.split(value)
    for piece in pieces:
        inside_word = kept[-1:].isalnum() or piece[:1].isalnum()
        kept += (value if inside_word else VALUE) + piece
    return kept
