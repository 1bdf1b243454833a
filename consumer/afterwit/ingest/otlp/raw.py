"""A decoded span, and tolerant access to values whose shape no convention guarantees."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

from afterwit.contracts.events import read_text
from afterwit.text.values import NotJson, read_json, unpacked

# What instrumentations write in place of content that they were told not to record.
_PLACEHOLDERS = frozenset({"__REDACTED__", "[REDACTED]", "<redacted>", "[redacted]", "REDACTED", "<elided>"})
NO_DETAIL = "failed; the span does not say why"
STATUS_ERROR = 2
_ENTRY_KINDS = (2, 5)  # A server's and a consumer's.
_HAS_REMOTE_PARENT = 0x200
_LONGEST_KEYS = 5_000

T = TypeVar("T")


@dataclass(slots=True)
class RawLog:
    trace_id: str
    span_id: str
    time_ns: int
    name: str
    scope: str
    attributes: dict[str, Any]
    body: Any


@dataclass(slots=True)
class RawSpan:
    trace_id: str
    span_id: str
    parent_span_id: str | None
    root: bool
    name: str
    start_ns: int
    end_ns: int
    failed: bool = False
    status_message: str = ""
    scope: str = ""
    resource: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    is_log: bool = False

    def get(self, *keys: str) -> Any:
        attributes = self.attributes
        for key in keys:  # As `first` does, without a call: this is asked some thirty times a span.
            if key in attributes and (value := attributes[key]) is not None and not is_placeholder(value):
                return value
        return None


def is_root(parent_span_id: str | None, kind: int, flags: int) -> bool:
    """Whether no parent will come from the same process."""
    return parent_span_id is None or bool(flags & _HAS_REMOTE_PARENT) or kind in _ENTRY_KINDS


def first(mapping: Any, *keys: str) -> Any:
    """The value of the first key that holds one. A placeholder is no value."""
    if isinstance(mapping, dict):
        for key in keys:
            value = mapping.get(key)
            if value is not None and not is_placeholder(value):
                return value
    return None


def is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and len(value) < 16 and value in _PLACEHOLDERS


def unquoted(value: Any) -> Any:
    """The text that a JSON string holds; anything else is returned as it is."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(NotJson):
            return read_json(value)
    return value


def as_dict(value: Any) -> dict[str, Any]:
    value = unpacked(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    value = unpacked(value)
    return value if isinstance(value, list) else []


def event_text(value: Any) -> str | None:
    """As an event's text field would hold it: the ids of turns depend on that spelling."""
    text = value if value is None or type(value) is str else read_text(value)
    return text if text is None or text.isascii() else text.encode(errors="replace").decode()


def numbered(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Gathers a flattened list: `PREFIX0.role` and `PREFIX1.role` give two items with a `role`."""
    return [
        {name: attributes[key] for name, key in item.items()} for item in _items(tuple(attributes), prefix)
    ]


def by_keys(work: Callable[[tuple[str, ...], str], T]) -> Callable[[tuple[str, ...], str], T]:
    """Remembers what follows from the names of a span's attributes, which recur from span to span."""
    remembered = lru_cache(maxsize=512)(work)
    return lambda keys, name: (work if len("".join(keys)) + len(name) > _LONGEST_KEYS else remembered)(
        keys, name
    )


@by_keys
def _items(keys: tuple[str, ...], prefix: str) -> list[dict[str, str]]:
    items: dict[int, dict[str, str]] = {}
    for key in keys:
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest] = key
    return [items[index] for index in sorted(items)]
