"""Puts a turn's text into its reflection. Nothing passes from one to the other unredacted."""

from functools import lru_cache
from typing import Any, Final

from afterwit.mining.signatures.clarifying import clarified
from afterwit.mining.signatures.error_line import cause_offset
from afterwit.mining.signatures.recipe import pattern_v1_of, without_unknown_word
from afterwit.text.redaction import Redactor
from afterwit.text.tool_names import LONGEST_NAME

_LONGEST_ERROR: Final = 500
_READ_FOR_PATTERN: Final = 2000


class Names:
    """Redacts and clips the names of tools, agents and lessons, which repeat from turn to turn."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._remembered = lru_cache(maxsize=4096)(self._clipped)

    def __call__(self, name: str) -> str:
        return self._remembered(name) if len(name) <= LONGEST_NAME else self._clipped(name)

    def _clipped(self, name: str) -> str:
        return self._redactor.clip(name, LONGEST_NAME)


def described(error: str, redactor: Redactor, arguments: Any = None) -> tuple[str, str, str]:
    """The error as a reflection shows it, its pattern, and its pattern by version 1 of the recipe.

    A stack trace is shown from its cause on.
    """
    cause = redactor.clip(error[cause_offset(error) :], _READ_FOR_PATTERN)
    shown = cause if len(cause) <= _LONGEST_ERROR else redactor.clip(cause, _LONGEST_ERROR)
    clearer, pattern_v1 = without_unknown_word(clarified(cause), arguments), pattern_v1_of(cause, arguments)
    return shown, pattern_v1 if clearer == cause else pattern_v1_of(clearer, arguments), pattern_v1
