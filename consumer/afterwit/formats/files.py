"""Reads files of events and transcripts, and detects which is which."""

import gzip
import io
import json
import sys
from collections.abc import Iterator
from typing import NamedTuple

from afterwit.core.events import encode_event, read_envelope
from afterwit.errors import Stop, Unreadable
from afterwit.formats.transcripts import is_transcript, transcript_events


class FileRecord(NamedTuple):
    """One event in normal form."""

    trace_id: str
    value: bytes
    line: int


class FileProblem(NamedTuple):
    """A part of a file that gave no event. It is ignorable if it never claimed to be one."""

    file: str
    line: int
    cause: str
    detail: str
    ignorable: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.detail}"


def read_file(name: str) -> Iterator[FileRecord | FileProblem]:
    """Yields the events of a file; `-` is standard input."""
    for found in read_documents(name):
        if isinstance(found, FileProblem):
            yield found
            continue
        line, document = found
        try:
            for event in transcript_events(document) if is_transcript(document) else [document]:
                envelope, record = read_envelope(encode_event(event))
                yield FileRecord(envelope.trace_id, record, line)
        except Unreadable as error:
            yield FileProblem(name, line, error.cause, error.detail)


def read_documents(name: str) -> Iterator[tuple[int, object] | FileProblem]:
    """Yields each JSON document of a file, with its line."""
    try:
        raw = open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-")  # noqa: SIM115
    except OSError as error:
        raise Stop(f"cannot read {name}: {error.strerror}") from None
    with raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        for line, text in enumerate(io.TextIOWrapper(stream, "utf-8-sig", "replace"), 1):
            if text.strip():
                try:
                    yield line, json.loads(text)
                except (ValueError, RecursionError):
                    yield FileProblem(name, line, "not_json", "not JSON", not text.startswith("{"))
