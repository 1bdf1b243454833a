"""Copies any Python value into bounded JSON data, without raising and without changing it."""

import dataclasses
import enum
import functools
import gc
import json
import math
import zlib
from collections import deque
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from operator import length_hint
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Final
from uuid import UUID

import msgspec
from pydantic import BaseModel

from afterwit.text.values import as_text

if TYPE_CHECKING:
    from afterwit.text.redaction import Redactor

# In characters. JSON takes at most six bytes for one, so a record stays under a broker's default 1 MB.
_ROOM: Final = 64_000
# Kept for the outer fields, so that an `error` behind a huge field still shows.
_RESERVE: Final = 8_000
_SHORT_TEXT: Final = 300
_VALUE_COST: Final = 16
_MAX_DEPTH: Final = 32
_CUT: Final = {"cut": True}
_PLAIN: Final = frozenset({dict, list, tuple, str, int, float, bool, type(None)})


def snapshot(value: object, room: int = _ROOM) -> Any:
    return _Copier(room).copy(value, 0)


def whole_snapshot(value: object, room: int) -> Any:
    """None if anything would be left out."""
    copier = _Copier(room)
    copied = copier.copy(value, 0)
    return None if copier.cut else copied


def newest_messages(messages: object) -> list[Any]:
    """The end of a conversation. It opens with a mark if anything was left out or shortened."""
    kept: list[Any] = []
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        return [_CUT]
    room, cut = _ROOM, False
    try:
        for message in reversed(messages):
            copier = _Copier(_ROOM // 2)
            copied = copier.copy(message, 1)
            if (room := room - copier.used) < 0:
                break
            kept.append(copied)
            cut |= copier.cut
        cut |= len(kept) < len(messages)
    except Exception:  # Its own methods raised, or another thread changed it.
        cut = True
    return [_CUT] * cut + kept[::-1]


def snapshot_json(value: object) -> bytes:
    """A snapshot as JSON. Plain data that fits needs no copy, which is most of the cost."""
    if _is_small_and_plain(value):
        with suppress(TypeError, ValueError, OverflowError):
            if len(encoded := msgspec.json.encode(value)) <= _ROOM:
                return encoded
    return to_json(snapshot(value))


def to_json(data: object) -> bytes:
    """Encodes what `snapshot` returned."""
    try:
        return msgspec.json.encode(data)
    except UnicodeEncodeError:  # Half of a surrogate pair.
        return json.dumps(data, ensure_ascii=False).encode(errors="replace")


def snapshot_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else as_text(snapshot(value))


def describe_error(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _is_small_and_plain(value: object) -> bool:
    """Looks at one level at a time, in C. Cycles and shared parts count each time that they recur."""
    level, size = [value], 0
    for _ in range(_MAX_DEPTH):
        if not _PLAIN.issuperset(map(type, level)):
            return False
        size += sum(map(length_hint, level))
        if size > _ROOM:
            return False
        if not (level := gc.get_referents(*level)):
            return True
    return False


class _Copier:
    __slots__ = ("_given", "_longest", "_open", "_room", "cut")

    def __init__(self, room: int) -> None:
        self.cut = False
        self._room = self._given = room
        self._longest = room // 2
        self._open: set[int] = set()

    @property
    def used(self) -> int:
        return self._given - self._room

    def copy(self, value: Any, depth: int) -> Any:
        self._room -= _VALUE_COST
        kind = type(value)
        if kind is str:
            if len(value) > _SHORT_TEXT:
                value = self._clip(value, max(_SHORT_TEXT, min(self._longest, self._room)))
            self._room -= len(value)
            return value
        if kind is int:
            return value if value.bit_length() < 64 else self.copy(_large_number(value), depth)
        if value is None or kind is bool:
            return value
        if kind is float:
            return value if math.isfinite(value) else str(value)
        identity = id(value)
        if depth > _MAX_DEPTH or identity in self._open:
            self.cut = True
            return "<cycle>" if identity in self._open else "<too deep>"
        self._open.add(identity)
        try:
            if kind is dict:
                return self._mapping(value, depth)
            return self._sequence(value, depth) if kind is list else self._other(value, depth)
        except Exception:  # Its own methods raised, or another thread changed it.
            self.cut = True
            return f"<unreadable {kind.__name__[:_SHORT_TEXT]}>"
        finally:
            self._open.remove(identity)

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        floor = -math.inf if depth == 0 and len(value) < 20 else -_RESERVE if depth < 2 else 0
        for key, item in value.items():
            if self._room < floor:
                copied["…"] = f"{len(value) - len(copied)} more"
                self.cut = True
                break
            if type(key) is str and len(key) <= _SHORT_TEXT:
                self._room -= len(key)
            else:
                key = self._clip(str(self.copy(key, depth + 1)), _SHORT_TEXT)
            copied[key] = self.copy(item, depth + 1)
        return copied

    def _sequence(self, value: Any, depth: int) -> list[Any]:
        copied: list[Any] = []
        for item in value:
            if self._room < 0:
                copied.append(f"… {len(value) - len(copied)} more")
                self.cut = True
                break
            copied.append(self.copy(item, depth + 1))
        return copied

    def _other(self, value: Any, depth: int) -> Any:
        """Never iterates what could be used up, such as a generator or a file."""
        if isinstance(value, Mapping):
            return self._mapping(value, depth)
        if isinstance(value, list | tuple | deque | Set):
            return self._sequence(value, depth)
        if isinstance(value, BaseModel):
            hidden = {name for name, field in type(value).model_fields.items() if not field.repr}
            return self._mapping({name: item for name, item in value if name not in hidden}, depth)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = (field.name for field in dataclasses.fields(value) if field.repr)
            return self._mapping({name: getattr(value, name) for name in fields}, depth)
        return self.copy(_plain(value), depth + 1)

    def _clip(self, text: str, limit: int) -> str:
        """Redacts, since no one could know half a secret later. The checksum tells clipped texts apart."""
        if len(text) <= limit:
            return text
        self.cut = True
        checksum = zlib.crc32(text.encode(errors="replace"))
        return f"{_redactor().clip_middle(text, limit)} [clipped, crc {checksum:08x}]"


def _plain(value: object) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return f"<{len(value)} bytes, crc {zlib.crc32(value):08x}>"
    if isinstance(value, BaseException):
        return describe_error(value)
    return str(value) if isinstance(value, date | time | Decimal | PurePath | UUID) else repr(value)


def _large_number(value: int) -> str:
    return str(value) if value.bit_length() < 1000 else f"<a number of {value.bit_length()} bits>"


@functools.cache
def _redactor() -> "Redactor":
    from afterwit.text.redaction import Redactor

    return Redactor()
