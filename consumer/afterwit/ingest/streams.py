"""Opens a file or standard input as a stream of chunks, without its compression."""

import codecs
import gzip
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Final, Literal

from afterwit.errors import Stop, Unreadable

STANDARD_INPUT: Final = "-"
MAX_DOCUMENT_BYTES: Final = 64 * 2**20
TOO_LARGE: Final = f"larger than {MAX_DOCUMENT_BYTES // 2**20} MiB, and skipped"

Form = Literal["text", "protobuf", "length_prefixed", "parquet", "zip"]

_CHUNK_BYTES = 2**16
_HEAD_BYTES = 512
_MAX_LAYERS = 3
_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
# Their libraries open the file themselves, since they must seek in it.
_READ_BY_NAME: dict[bytes, Form] = {b"PAR1": "parquet", b"PK\x03\x04": "zip"}
_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"BZh9": "bzip2 data; decompress it first",
    b"\xfd7zXZ": "xz data; decompress it first",
    b"PAR1": "Parquet, which is read only from a plain file",
    b"SQLite format": "an SQLite database; export it as JSON lines",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
}


@contextmanager
def open_stream(name: str) -> Iterator[tuple[Form, Iterator[bytes]]]:
    """What the file holds, and its chunks as they arrive. Text comes out in an encoding that extends ASCII.

    Raises `Stop` if the file cannot be read, and `Unreadable` if its content cannot.
    """
    if name == STANDARD_INPUT and sys.stdin is None:
        raise Stop("cannot read standard input: it is closed")
    damage: list[type[Exception]] = [gzip.BadGzipFile, zlib.error]
    with ExitStack() as stack:
        with _named_errors(name, damage):
            file: Any = (
                sys.stdin.buffer if name == STANDARD_INPUT else stack.enter_context(Path(name).open("rb"))
            )
            by_name = (
                _READ_BY_NAME.get(file.peek(4)[:4]) if name != STANDARD_INPUT and file.seekable() else None
            )
            for _ in range(_MAX_LAYERS):
                if file.peek(2).startswith(_GZIP):
                    file = gzip.GzipFile(fileobj=file)
                elif file.peek(4).startswith(_ZSTD):
                    zstd = import_module(
                        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
                    )
                    damage.append(zstd.ZstdError)
                    file = zstd.ZstdFile(file)
            head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        chunks = _chunks(name, file, damage)
        encoding = json.detect_encoding(head)
        if by_name:
            yield by_name, chunks
        elif _is_protobuf(head):
            yield "protobuf", chunks
        elif head[:1] < b"\x09" and _is_protobuf(head[4:]):
            yield "length_prefixed", chunks
        else:
            _refuse_unsupported(head, head.decode(encoding, errors="ignore"))
            wide = (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))
            yield "text", chunks if encoding.startswith("utf-8") else wide


# Windows may have saved a file in its western code page. What is valid UTF-8 stays as it is.
codecs.register_error(
    "windows-1252",
    lambda error: (error.object[error.start : error.end].decode("cp1252", "replace"), error.end),  # type: ignore[union-attr]
)


def as_utf8(data: bytes) -> bytes:
    return data.decode(errors="windows-1252").encode()


def _chunks(name: str, file: Any, damage: list[type[Exception]]) -> Iterator[bytes]:
    with _named_errors(name, damage):
        yield from iter(lambda: file.read1(_CHUNK_BYTES), b"")


@contextmanager
def _named_errors(name: str, damage: list[type[Exception]]) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise Unreadable("cut_off", "the compressed data is cut off") from None
    except tuple(damage):
        raise Unreadable("bad_gzip", "the compressed data is damaged; the rest cannot be read") from None
    except OSError as error:
        raise Stop(f"cannot read {name}: {error.strerror or error}") from None


def _refuse_unsupported(head: bytes, start: str) -> None:
    what = next((what for magic, what in _UNSUPPORTED.items() if head.startswith(magic)), None)
    if head[4:].startswith(_ZSTD):
        what = "a Collector file compressed with zstd; export it without `compression`"
    elif head[257:262] == b"ustar":
        what = "a tar archive; unpack it first"
    elif (
        not what and ("\x00" in start[:64] or head.startswith(_GZIP)) and start.lstrip()[:1] not in ("{", "[")
    ):
        what = "binary data of no known format"
    if what:
        raise Unreadable("unsupported", f"the file is {what}")


def _is_protobuf(head: bytes) -> bool:
    """A request opens with a line feed, as text may. Only it has field 2's tag, a control character."""
    return head.startswith(b"\n") and b"\x12" in head
