"""Tries many expressions on a text at once."""

from collections.abc import Callable, Iterable

import re2


def matching(expressions: Iterable[str], at_start: bool = False) -> Callable[[str], list[int]]:
    """A function that says, in one pass, which of these RE2 expressions a text holds in any case."""
    options = re2.Options()
    options.case_sensitive = False
    everything = (re2.Set.MatchSet if at_start else re2.Set.SearchSet)(options)
    for expression in expressions:
        everything.Add(expression.encode())
    everything.Compile()
    return lambda text: everything.Match(text.encode(errors="replace")) or []
