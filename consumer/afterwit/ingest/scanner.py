"""Splits a stream of text into JSON objects, in bounded memory, and carries on after a broken one.

Objects may stand one a line, over many lines, side by side, or in arrays of any size.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from afterwit.errors import Unreadable
from afterwit.ingest.streams import MAX_DOCUMENT_BYTES, TOO_LARGE

# A longer line is scanned in parts.
_PART_BYTES = 2**20
_MAX_NESTING = 1_000
_LINE_ENDS = (b"\n", b"\r")

_BETWEEN = re.compile(rb"(?:[\s,\x00\x1a\x1e]++|\xef\xbb\xbf)*+")
_ARRAYS_OPEN = re.compile(rb"\[[\s\[]*+(?=[{\]]|\Z)")
_SCALAR = re.compile(rb'(?:"(?:[^"\\]++|\\.)*+"|[\w.+-]++)\s*+(?=[,\]])')
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+')
_TO_QUOTE = re.compile(rb'(?:[^"\\]++|\\.)*+')
_EVENT_MARKS = (re.compile(rb'"trace_id"\s*:'), re.compile(rb'"(?:operation|event)"\s*:'))

_validate = msgspec.json.Decoder(msgspec.Raw).decode


class Piece(msgspec.Struct, frozen=True, gc=False):
    """An `object` has balanced brackets, or is cut off: it may still be broken. `text` is any other line."""

    kind: Literal["object", "text", "array_end"]
    line: int
    data: bytes = b""


class Fault(NamedTuple):
    """A part of a stream that was skipped, and why."""

    line: int
    cause: str
    detail: str


def scan(chunks: Iterator[bytes]) -> Iterator[Piece | Fault]:
    scanner = _Scanner()
    try:
        for chunk in chunks:
            yield from scanner.feed(chunk)
    except Unreadable as error:
        line = scanner.line
        yield from (found for found in scanner.finish() if _is_whole(found))
        yield Fault(line, error.cause, error.detail)
    else:
        yield from scanner.finish()


def looks_like_event(text: bytes) -> bool:
    return all(mark.search(text) for mark in _EVENT_MARKS)


def _is_whole(found: Piece | Fault) -> bool:
    return isinstance(found, Piece) and found.kind == "object" and _is_json(found.data)


def _is_json(text: bytes) -> bool:
    try:
        _validate(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _end(pattern: re.Pattern[bytes], part: bytes, position: int) -> int:
    match = pattern.match(part, position)
    return match.end() if match else position


class _Object:
    """An object whose end has not been seen."""

    def __init__(self, line: int, column: int, logged: bool = False) -> None:
        self.line = line
        self.column = column
        self.logged = logged  # It follows a logger's prefix, and so ends with its line.
        self.text: bytearray | None = bytearray()  # None once it is too large.
        self.brackets = bytearray()
        self.in_string = False
        self.escaped = False
        self.last_byte = b""
        self.compact = False

    def read(self, part: bytes, position: int) -> int:
        """Returns where it stopped: at the object's end, at the part's end, or too deep."""
        position += self.escaped
        self.escaped = False
        while position < len(part) and len(self.brackets) <= _MAX_NESTING:
            position = _end(_TO_QUOTE if self.in_string else _TO_BRACKET, part, position)
            byte = part[position : position + 1]
            position += len(byte)
            if byte == b'"':
                self.in_string = not self.in_string
            elif self.in_string:
                self.escaped = byte == b"\\" and position == len(part)
            elif byte in (b"{", b"["):
                self.brackets += byte
            elif byte:
                self.brackets.pop()
                if not self.brackets:
                    break
        return position

    def is_abandoned_by(self, line: bytes) -> bool:
        """Whether this line opens the next object, so that this one was cut off."""
        body = line.lstrip()
        if not body.startswith(b"{") or len(line) - len(body) > self.column:
            return False
        fits = self.last_byte in (b":", b"[") or (self.last_byte == b"," and self.brackets.endswith(b"["))
        if not fits or not self.compact:
            return not fits
        # It could be a value inside this one, unless the two look alike.
        start = bytes(self.text[:1_000]).splitlines()[0] if self.text else b""
        alike = start.partition(b":")[0] == body.partition(b":")[0] or looks_like_event(start)
        return (alike or self.last_byte == b":") and _is_json(body.rstrip(b", \r\n"))


class _Scanner:
    def __init__(self) -> None:
        self.line = 1
        self._unended = bytearray()
        self._after_return = False
        self._mid_line = False
        self._skipping_line = False
        self._arrays = 0
        self._array_line = 0
        self._object: _Object | None = None

    def feed(self, chunk: bytes) -> Iterator[Piece | Fault]:
        if not chunk:
            return
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if (
            chunk.endswith(b"\n")
            and not (self._unended or self._mid_line or self._object)
            and chunk.isspace()
        ):
            self.line += chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")
            return
        for part in chunk.splitlines(keepends=True):
            ended = part.endswith(_LINE_ENDS)
            if self._unended or not ended:
                self._unended += part
                if not ended and len(self._unended) < _PART_BYTES:
                    return
                part = bytes(self._unended)
                self._unended.clear()
            if ended and not (self._mid_line or self._object) and part.startswith(b"{") and _is_json(part):
                yield Piece("object", self.line, part.rstrip())
            elif not self._skipping_line:
                yield from self._scan(part, ended)
            self._mid_line = not ended
            if ended:
                self._skipping_line = False
                self.line += 1

    def finish(self) -> Iterator[Piece | Fault]:
        if self._unended and not self._skipping_line:
            yield from self._scan(bytes(self._unended), ended=True)
        yield from self._close()
        if self._arrays:
            yield Fault(self._array_line, "cut_off", "the array that opens here is never closed")

    def _scan(self, part: bytes, ended: bool) -> Iterator[Piece | Fault]:
        if self._object and not self._mid_line and self._object.is_abandoned_by(part):
            yield from self._close()
        position = 0
        while position < len(part) and not self._skipping_line:
            if self._object:
                start, position = position, self._object.read(part, position)
                yield from self._keep(self._object, part[start:position], ended)
                continue
            position = _end(_BETWEEN, part, position)
            byte = part[position : position + 1]
            if byte == b"{":
                self._object = _Object(self.line, position)
            elif opening := _ARRAYS_OPEN.match(part, position):
                self._array_line = self._array_line if self._arrays else self.line
                self._arrays += opening[0].count(b"[")
                position = opening.end()
            elif self._arrays and byte == b"]":
                self._arrays -= 1
                position += 1
                yield Piece("array_end", self.line)
            elif self._arrays and (scalar := _SCALAR.match(part, position)):
                position = scalar.end()
                yield Piece("text", self.line, scalar[0])
            elif byte:
                brace = part.find(b'{"', position)
                if brace >= 0 and b'":' not in part[position:brace] and looks_like_event(part[brace:]):
                    position = brace
                    self._object = _Object(self.line, position, logged=True)
                elif ended:
                    yield Piece("text", self.line, part[position:].rstrip())
                    return
                else:
                    self._skipping_line = True
                    yield Fault(
                        self.line, "too_large", "a line of more than 1 MiB that is not JSON, and skipped"
                    )

    def _keep(self, current: _Object, text: bytes, ended: bool) -> Iterator[Piece | Fault]:
        if len(current.brackets) > _MAX_NESTING:
            self._object, self._skipping_line = None, True
            yield Fault(current.line, "too_deep", "nested too deeply; the rest of the line is skipped")
            return
        if current.text is not None:
            current.text += text
            if len(current.text) > MAX_DOCUMENT_BYTES:
                current.text = None
                yield Fault(current.line, "too_large", f"an object {TOO_LARGE}")
        first_line = self.line == current.line
        current.compact |= first_line and len(text.strip()) > 1
        current.last_byte = text.rstrip()[-1:] or current.last_byte
        if not current.brackets or (ended and first_line and (current.in_string or current.logged)):
            yield from self._close()
        elif ended:
            current.in_string = current.escaped = False  # No string runs over a line's end.

    def _close(self) -> Iterator[Piece]:
        current, self._object = self._object, None
        if current and current.text is not None:
            yield Piece("object", current.line, bytes(current.text))
