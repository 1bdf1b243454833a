"""Reads and writes JSON as producers, tools and models really write it."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, Final

import msgspec

from afterwit.errors import Unreadable

_MOST_SEARCHES: Final = 100
_LONGEST_REPR: Final = 20_000
_TOO_DEEP: Final = "(nested too deeply to read)"

_decode = msgspec.json.Decoder().decode
# Takes NaN, raw tabs and line breaks, and half surrogates. A number too long for Python stays text.
_LENIENT = json.JSONDecoder(
    strict=False, parse_int=lambda digits: int(digits) if len(digits) <= 1000 else digits
)
_OBJECT_START = re.compile(r'\{\s{0,200}"')
_encode = msgspec.json.Encoder(enc_hook=repr).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=repr, order="sorted").encode

ANSI: Final = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
# The closing quote is optional, so that an unclosed string is scanned once, not once for each quote in it.
STRING: Final = r"""(?:"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?)"""
_REPR_TOKEN = re.compile(rf"{STRING}|\b(?:True|False|None)\b", re.DOTALL)
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}


class NotJson(Unreadable):
    """Text that even the lenient reader refuses. `line` counts from 1."""

    line = 1


def read_json(data: bytes | str) -> Any:
    """The value of a JSON text, or `NotJson`."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        text = data if isinstance(data, str) else data.decode("utf-8-sig", errors="replace")
    try:
        return _LENIENT.decode(text.rstrip())
    except RecursionError:
        raise NotJson("too_deep", "nested too deeply") from None
    except json.JSONDecodeError as error:
        problem = NotJson("not_json", f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
        problem.line = error.lineno
        raise problem from None


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The outermost whole JSON objects in a text, be they bare, in a fence or in prose."""
    position = 0
    for _ in range(_MOST_SEARCHES):
        if not (start := _OBJECT_START.search(text, position)):
            return
        try:
            document, position = _LENIENT.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position = start.end()
        else:
            yield document


def valid_unicode(document: Any) -> Any:
    """Replaces the half surrogate pairs that clipping leaves, which UTF-8 cannot hold."""
    return read_json(json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def as_text(value: Any) -> str:
    """A string as it is, None as nothing, and any other value as JSON."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        return json.dumps(value)
    except RecursionError:
        return _TOO_DEEP


def id_digest(raw_id: Any) -> str | None:
    """Stands for the id of a user or a conversation, which may be personal. 7 and "7" are the same id."""
    if raw_id is None:
        return None
    text = as_text(int(raw_id) if isinstance(raw_id, float) and raw_id.is_integer() else raw_id).strip()
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32] if text else None


def canonical(value: Any) -> bytes:
    """The same bytes for equal values, whatever the order of their keys, in JSON text too."""
    if type(value) is str and value[:1] == "{":
        value = parsed(value) or value
    try:
        return _encode_sorted(value)
    except (TypeError, ValueError, OverflowError):
        return ascii(value).encode()
    except RecursionError:
        return b"null"


def parsed(text: str) -> Any:
    """Reads JSON, or what Python prints for a dict or a list. None if it is neither."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        if len(text) > _LONGEST_REPR or "'" not in text[:4]:
            return None
    try:
        return _decode(_REPR_TOKEN.sub(_as_json, text))
    except (ValueError, RecursionError):
        return None


def unpacked(value: Any) -> Any:
    """The object or array that a text holds as JSON. Anything else stays as it is, Python's `repr` too."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return read_json(value)
        except NotJson:
            pass
    return value


def unquoted(literal: str) -> str:
    """The text of a `STRING`."""
    # Line breaks and quotes are most of the escapes, and `replace` is many times faster than `sub`.
    parts = literal[1:].removesuffix(literal[0]).split("\\\\")
    plainer = (part.replace("\\n", "\n").replace("\\'", "'").replace('\\"', '"') for part in parts)
    return "\\".join(_ESCAPE.sub(_unescaped, part) if "\\" in part else part for part in plainer)


def _as_json(token: re.Match[str]) -> str:
    return _CONSTANTS.get(token[0]) or json.dumps(unquoted(token[0]))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _ESCAPED.get(code, code)
    point = int(code[1:], 16)
    return "?" if 0xD800 <= point <= 0xDFFF else chr(point)
