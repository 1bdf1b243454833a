"""Counts a request's spans or logs before they are decoded: a few zipped kilobytes can hold millions."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final

import msgspec

from afterwit.ingest.otlp.json_form import ENTRY_KEYS, LOG_KEYS, SCOPE_KEYS, SPAN_KEYS

_ENTRY_DEPTH: Final = 2
"""A request lists resources, which list scopes, which list its entries: the spans or logs."""
_LIST_TAGS: Final = (0x0A, 0x12, 0x12)
"""How protobuf opens an item of each of those lists."""


def has_more_entries(payload: bytes, most: int) -> bool:
    """Also true of a flood of resources or scopes. Junk is left for the decoder to name."""
    if len(payload) <= 2 * most:
        return False  # The smallest entry takes two bytes.
    entries = 0
    with suppress(IndexError, KeyError):
        for fields, is_entry in enumerate(_protobuf_fields(memoryview(payload))):
            entries += is_entry
            if entries > most or fields > 8 * most:
                return True
    return payload.count(b"{") > most and _has_more_in_json(payload, most)


def _protobuf_fields(data: memoryview, depth: int = 0) -> Iterator[bool]:
    """For each field down to the entries, whether it is one."""
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        number, after_number = _varint(data, position)
        end = {0: after_number, 1: position + 8, 2: after_number + number, 5: position + 4}[tag & 7]
        is_listed = tag == _LIST_TAGS[depth]
        yield is_listed and depth == _ENTRY_DEPTH
        if is_listed and depth < _ENTRY_DEPTH:
            yield from _protobuf_fields(data[after_number:end], depth + 1)
        position = end


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte, position = data[position], position + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number, position


def _has_more_in_json(payload: bytes, most: int) -> bool:
    outline: Any = msgspec.Raw
    for keys in (ENTRY_KEYS, SCOPE_KEYS, SPAN_KEYS + LOG_KEYS):
        outline = msgspec.defstruct("Outline", [(key, list[outline] | None, None) for key in keys], gc=False)
    try:
        level = [msgspec.json.decode(payload, type=outline)]
    except (msgspec.DecodeError, RecursionError):
        return False
    for _ in range(_ENTRY_DEPTH + 1):
        level = [
            item for parent in level for items in msgspec.structs.astuple(parent) for item in items or ()
        ]
        if len(level) > most:
            return True
    return False
