"""Splits a stream of OTLP protobuf into requests that can each be decoded alone."""

from collections.abc import Iterator

from afterwit.errors import Unreadable
from afterwit.ingest.scanner import Fault
from afterwit.ingest.streams import MAX_DOCUMENT_BYTES, TOO_LARGE

_RESOURCE_SPANS_TAG = 0x0A
_LONGEST_HEADER = 11


def split_requests(chunks: Iterator[bytes], length_prefixed: bool) -> Iterator[tuple[int, bytes] | Fault]:
    """Numbers them from 1, in place of lines.

    The Collector's file exporter puts four bytes of length before each request. A bare request is a
    series of ResourceSpans fields, as are requests joined end to end, so each field serves as one.
    """
    buffer = bytearray()
    number = 1
    skipping = 0
    try:
        for chunk in chunks:
            buffer += chunk[skipping:]
            skipping = max(0, skipping - len(chunk))
            while size := (_prefixed_size(buffer) if length_prefixed else _field_size(buffer)):
                if size > MAX_DOCUMENT_BYTES:
                    skipping = max(0, size - len(buffer))
                    yield Fault(number, "too_large", f"an OTLP request {TOO_LARGE}")
                elif size <= len(buffer):
                    yield number, bytes(memoryview(buffer)[4 if length_prefixed else 0 : size])
                else:
                    break
                del buffer[:size]
                number += 1
        if buffer:
            raise Unreadable("cut_off", "the OTLP protobuf is cut off")
    except Unreadable as error:
        yield Fault(number, error.cause, error.detail)


def _prefixed_size(buffer: bytearray) -> int | None:
    if buffer.startswith(bytes(8)):
        raise Unreadable("not_otlp", "zeros follow the last OTLP request")
    return 4 + int.from_bytes(buffer[:4]) if len(buffer) >= 4 else None


def _field_size(buffer: bytearray) -> int | None:
    if not buffer:
        return None
    length = 0
    if buffer[0] == _RESOURCE_SPANS_TAG:
        for index, byte in enumerate(buffer[1:_LONGEST_HEADER]):
            length |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return 2 + index + length
        if len(buffer) < _LONGEST_HEADER:
            return None
    raise Unreadable("not_otlp", "not OTLP traces from here on; the rest cannot be read")
