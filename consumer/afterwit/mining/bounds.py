"""Keeps a reflection's names and lists short. Of a list, the first and last items stay."""

from functools import lru_cache
from typing import TypeVar

from pydantic_core import to_json

from afterwit.text.redaction import Redactor
from afterwit.text.tool_names import LONGEST_NAME

T = TypeVar("T")


class Names:
    """Redacts and clips the names of tools, agents and lessons, which repeat from turn to turn."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._remembered = lru_cache(maxsize=4096)(self._clipped)

    def __call__(self, name: str) -> str:
        return self._remembered(name) if len(name) <= LONGEST_NAME else self._clipped(name)

    def _clipped(self, name: str) -> str:
        return self._redactor.clip(name, LONGEST_NAME)


def ends(items: list[T], most: int) -> list[T]:
    if len(items) <= most:
        return items
    return items[: most // 2] + items[len(items) - (most - most // 2) :]


def ends_within(items: list[T], size: int) -> list[T]:
    """As many as fit in `size` bytes of JSON."""
    while (taken := len(to_json(items))) > size:
        items = ends(items, len(items) * size // taken)
    return items
