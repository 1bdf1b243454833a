"""Errors in languages other than English, as read from `languages.toml`."""

import re
import tomllib
from importlib.resources import files
from typing import Final

from afterwit.contracts.reflection import Category

_LANGUAGES: Final = tomllib.loads(files(__package__).joinpath("languages.toml").read_text(encoding="utf-8"))
# The first that matches wins.
_CATEGORIES: Final[tuple[Category, ...]] = (
    *("rate_limit", "timeout", "authorization", "unavailable"),
    *("conflict", "not_found", "bad_arguments"),
)


def _in_any_language(key: str) -> str:
    return "|".join(words[key] for words in _LANGUAGES.values())


LABELS: Final = _in_any_language("labels")
_WORDS: Final = [(category, re.compile(_in_any_language(category))) for category in _CATEGORIES]


def category_by_language(pattern: str) -> Category | None:
    lowered = pattern.lower()
    return next((category for category, words in _WORDS if words.search(lowered)), None)
