"""Tries many expressions on a text at once."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import re2


def matching(expressions: Iterable[str], at_start: bool = False) -> Callable[[str], list[int]]:
    """A function that says, in one pass, which of these RE2 expressions a text holds in any case."""

    @cache  # Compiled at its first use, since many commands never ask.
    def compiled() -> Any:
        options = re2.Options()
        options.case_sensitive = False
        everything = (re2.Set.MatchSet if at_start else re2.Set.SearchSet)(options)
        for pattern in patterns:
            everything.Add(pattern)
        everything.Compile()
        return everything.Match

    patterns = [expression.encode() for expression in expressions]
    return lambda text: compiled()(text.encode("utf-8", "replace")) or []
