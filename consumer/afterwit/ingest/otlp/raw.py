"""A decoded span, and tolerant access to values whose shape no convention guarantees."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from afterwit.contracts.events import read_text
from afterwit.text.values import NotJson, read_json, unpacked

# What instrumentations write in place of content that they were told not to record.
_PLACEHOLDERS = frozenset({"__REDACTED__", "[REDACTED]", "<redacted>", "[redacted]", "REDACTED", "<elided>"})
NO_DETAIL = "failed; the span does not say why"
STATUS_ERROR = 2
_ENTRY_KINDS = (2, 5)  # A server's and a consumer's.
_HAS_REMOTE_PARENT = 0x200
_LONGEST_KEY = 200
_MOST_KEYS = 20_000
_PLACE_IN_LIST = re.compile(r"(.+?\.)(\d{1,9})(?:\.(.*))?", re.DOTALL)

T = TypeVar("T")
Lists = dict[str, dict[int, dict[str, Any]]]


class RawLog(msgspec.Struct, gc=False):
    trace_id: str
    span_id: str
    time_ns: int
    name: str
    scope: str
    attributes: dict[str, Any]
    body: Any


class RawSpan(msgspec.Struct, gc=False):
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
    resource: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    events: list[tuple[str, dict[str, Any]]] = []
    is_log: bool = False
    _lists: Lists | None = None

    def numbered(self, prefix: str) -> list[dict[str, Any]]:
        """The items of a flattened list."""
        if self._lists is None:
            self._lists = lists_in(self.attributes)
        return items_of(self._lists, prefix)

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
    value = value and unpacked(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    value = value and unpacked(value)
    return value if isinstance(value, list) else []


def json_text(value: Any) -> str | None:
    """As `event_text` spells it, in a fifth of the time. They differ in some floats, so no id may use it."""
    if isinstance(value, dict | list):
        try:
            return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
        except (UnicodeEncodeError, TypeError, OverflowError):
            pass
    return event_text(value)


def event_text(value: Any) -> str | None:
    """As an event's text field would hold it: the ids of turns depend on that spelling."""
    text = value if value is None or type(value) is str else read_text(value)
    return text if text is None or text.isascii() else text.encode(errors="replace").decode()


class ByKey(dict[str, T]):
    """Remembers what follows from an attribute's name, since names recur from span to span."""

    def __init__(self, work: Callable[[str], T]) -> None:
        self._work = work

    def __missing__(self, key: str) -> T:
        if len(self) >= _MOST_KEYS:
            self.clear()
        found = self._work(key)
        if len(key) <= _LONGEST_KEY:
            self[key] = found
        return found


def _place_in_list(key: str) -> tuple[str, int, str] | None:
    match = _PLACE_IN_LIST.fullmatch(key)
    return (match[1], int(match[2]), match[3] or "") if match else None


_places = ByKey(_place_in_list)


def lists_in(attributes: dict[str, Any]) -> Lists:
    """Gathers flattened lists: `PREFIX0.role` and `PREFIX1.role` give two items with a `role`."""
    lists: Lists = {}
    for key, value in attributes.items():
        if place := _places[key]:
            prefix, index, rest = place
            if prefix not in lists:
                lists[prefix] = {index: {rest: value}}
            elif index in (items := lists[prefix]):
                items[index][rest] = value
            else:
                items[index] = {rest: value}
    return lists


def items_of(lists: Lists, prefix: str) -> list[dict[str, Any]]:
    items = lists.get(prefix)
    return [items[index] for index in sorted(items)] if items else []
