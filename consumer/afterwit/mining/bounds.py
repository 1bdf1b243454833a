"""Keeps a reflection's names and lists short. Of a list, the first and last items stay."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from pydantic_core import to_json

from afterwit.text.redaction import Redactor
from afterwit.text.tool_names import LONGEST_NAME

T = TypeVar("T")
Names = Callable[[str], str]


def names_by(redactor: Redactor) -> Names:
    """Redacts and clips the names of tools, agents and lessons, which repeat from turn to turn."""
    remembered = lru_cache(maxsize=4096)(lambda name: redactor.clip(name, LONGEST_NAME))
    return lambda name: remembered(name) if len(name) <= LONGEST_NAME else redactor.clip(name, LONGEST_NAME)


def ends(items: list[T], most: int) -> list[T]:
    if len(items) <= most:
        return items
    return items[: most // 2] + items[len(items) - (most - most // 2) :]


def ends_within(items: list[T], size: int) -> list[T]:
    """As many as fit in `size` bytes of JSON."""
    while (taken := len(to_json(items))) > size:
        items = ends(items, len(items) * size // taken)
    return items
