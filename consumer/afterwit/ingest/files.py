"""Reads a trace file as it was saved, and detects its format from its content."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from afterwit.contracts.events import FEEDBACK, REPLY, SPAN, epoch_seconds
from afterwit.errors import Unreadable
from afterwit.ingest import shapes, tables
from afterwit.ingest.clipping import LONGEST_TEXT, clip_text, without_media
from afterwit.ingest.exports import exported_spans, is_export
from afterwit.ingest.frames import split_requests
from afterwit.ingest.messages.conversation import unread_event
from afterwit.ingest.messages.parts import NotUnderstood, field, unknown_line
from afterwit.ingest.numbering import Document
from afterwit.ingest.otlp.records import is_log_request, read_whole_json, records_of, span_records
from afterwit.ingest.scanner import Fault, Piece, looks_like_event, scan
from afterwit.ingest.streams import Form, as_utf8, open_stream
from afterwit.ingest.transcripts import is_transcript, openhands, runs_in, transcript_events
from afterwit.ingest.transcripts.claude_code import ClaudeCodeLog
from afterwit.ingest.transcripts.codex import CodexExecLog, CodexLog, TurnsRead
from afterwit.ingest.transcripts.gemini_cli import GeminiLog, GeminiStreamLog
from afterwit.ingest.transcripts.opencode import OpenCodeLog
from afterwit.ingest.transcripts.sessions import OpenRun, OpenRuns, SessionLog
from afterwit.text.redaction import Redactor
from afterwit.text.values import NotJson, as_text, read_json
from afterwit.turns.events import Envelope, read_envelope, with_envelope

_EXPECTED = "afterwit reads events, transcripts, agents' logs, OTLP and trace exports (docs/formats.md)"
_OPENS_AS_OTLP = re.compile(rb'\{\s*"resource_?(?:[sS]pans|[lL]ogs)"')
_OPENS_AS_LOGS = re.compile(rb'\{\s*"resource_?[lL]ogs"')
_BARE_MESSAGES = "messages"
_MOST_KINDS = 5
_OPENS_AS_OBJECT = re.compile(rb"\{\s*(?:[\"']|$)")
_NAMES_TRACE = re.compile(r'"trace_id"\s*:\s*"([^"]+)"')
_MOST_TRACES = 5_000
_LONGEST_LOST = 4_000
_LARGE_EVENT = 200_000
_HUGE_EVENT = 4 << 20


class FileRecord(msgspec.Struct, frozen=True, gc=False):
    """One event in normal form."""

    trace_id: str
    value: bytes
    line: int


class FileProblem(NamedTuple):
    """A part of a file that could not be read. It is ignorable if it never claimed to be an event.

    In a protobuf file, `line` counts requests.
    """

    file: str
    line: int
    cause: str
    detail: str
    ignorable: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.detail}"


Found = FileRecord | FileProblem


def read_file(name: str, turns_read: TurnsRead | None = None) -> Iterator[Found]:
    """Yields a file's events as they come; `-` is standard input. Raises `Stop` if it cannot be opened.

    Files that share `turns_read` count a turn once, though one of them replays another.
    """
    reader, only_ignorable = _Reader(name, {} if turns_read is None else turns_read), None
    for found in reader.read():
        if only_ignorable is not False:
            only_ignorable = isinstance(found, FileProblem) and found.ignorable
        yield found
    if only_ignorable:
        what = (
            f"it holds {reader.seems_to_be}"
            if reader.seems_to_be
            else "it is not JSON, or CSV with trace ids"
        )
        yield FileProblem(name, 1, "no_trace", f"no line of the file is an event: {what}; {_EXPECTED}")


def holds_logs(name: str) -> bool:
    """Whether the file opens with an OTLP request of logs."""
    with suppress(Unreadable), open_stream(name) as (form, stream):
        if form not in ("protobuf", "length_prefixed"):
            return bool(_OPENS_AS_LOGS.search(next(stream, b"")[:200]))
        for found in split_requests(stream, form == "length_prefixed"):
            return not isinstance(found, Fault) and is_log_request(found[1])
    return False


def read_documents(name: str) -> Iterator[tuple[int, object] | FileProblem]:
    """Yields each JSON object of a file with its line, also those in arrays."""
    for found in _pieces(name):
        if isinstance(found, FileProblem):
            yield found
        elif not isinstance(found, Piece):
            yield FileProblem(name, found[0], "unsupported", "the file is OTLP protobuf, not JSON")
            return
        elif found.kind == "object":
            document = _parse(name, found)
            yield document if isinstance(document, FileProblem) else (found.line, document)


def _pieces(name: str) -> Iterator[Piece | tuple[int, bytes] | FileProblem]:
    """The objects and array ends of a text file, or the numbered requests of a protobuf file."""
    with ExitStack() as stack:
        try:
            split = _split(name, *stack.enter_context(open_stream(name)))
        except Unreadable as error:
            yield FileProblem(name, 1, error.cause, error.detail)
            return
        for found in split:
            if isinstance(found, Fault):
                yield FileProblem(name, *found)
            elif not isinstance(found, Piece):
                yield found
            elif found.kind != "text":
                yield found if found.data.isascii() else Piece(found.kind, found.line, as_utf8(found.data))
            elif looks_like_event(found.data) or shapes.is_tail_of_object(found.data):
                yield FileProblem(
                    name, found.line, "not_json", "not JSON: the start of the object is missing"
                )
            else:
                yield FileProblem(name, found.line, "not_json", "a line that is not JSON", ignorable=True)


def _split(name: str, form: Form, stream: Iterator[bytes]) -> Iterator[Piece | Fault | tuple[int, bytes]]:
    if form == "parquet":
        return tables.parquet_rows(name)
    if form == "zip":
        return tables.inspect_samples(name)
    if form != "text":
        return split_requests(stream, form == "length_prefixed")
    start = next(stream, b"")
    above = tables.header_line(start)
    return scan(chain([start], stream)) if above is None else tables.csv_rows(chain([start], stream), above)


def _parse(name: str, piece: Piece) -> dict[str, Any] | FileProblem:
    try:
        document: dict[str, Any] = read_json(piece.data)
    except NotJson as error:
        ignorable = not _OPENS_AS_OBJECT.match(piece.data) and b"trace_id" not in piece.data
        return FileProblem(name, piece.line + error.line - 1, error.cause, error.detail, ignorable)
    return document


def _as_event(data: bytes) -> tuple[Envelope, bytes] | None:
    if data.find(b'"operation"') < 0 and b'"event"' not in data:
        return None
    try:
        return read_envelope(data)
    except Unreadable:
        return None


@cache
def _redactor() -> Redactor:
    return Redactor()


class _Reader:
    """Tells what each piece of one file is, and turns it into events."""

    def __init__(self, name: str, turns_read: TurnsRead) -> None:
        self._name = name
        self._runs = OpenRuns()
        self._logs: tuple[SessionLog, ...] = (
            *(GeminiLog(), GeminiStreamLog(), OpenCodeLog()),
            *(ClaudeCodeLog(), CodexLog(turns_read), CodexExecLog()),
        )
        self._latest: dict[str, Envelope] = {}
        self._reported: set[str] = set()
        self.seems_to_be: str | None = None
        """What the first object that is no trace looks like."""

    def read(self) -> Iterator[Found]:
        for found in _pieces(self._name):
            if isinstance(found, FileProblem):
                yield from self._lost(found, b"")
            elif not isinstance(found, Piece):
                yield from self._spans(*found)
            elif found.kind == "array_end":
                # A conversation saved as bare messages is whole only when its array or its file ends.
                self._runs.end(_BARE_MESSAGES)
                yield from self._ended_runs()
            elif _OPENS_AS_OTLP.match(found.data):
                yield from self._spans(found.line, found.data)
            elif event := _as_event(found.data):
                yield from self._event(found.line, *event)
            else:
                yield from self._object(found)
        self._runs.end_all()
        yield from self._ended_runs()

    def _object(self, piece: Piece) -> Iterator[Found]:
        document = _parse(self._name, piece)
        if isinstance(document, FileProblem):
            yield from self._lost(document, piece.data)
            return
        try:
            yield from self._parsed(piece, document)
        except Unreadable as error:
            yield from self._lost(FileProblem(self._name, piece.line, error.cause, error.detail), piece.data)

    def _parsed(self, piece: Piece, document: Document) -> Iterator[Found]:
        line = self._runs.line = piece.line
        if request := shapes.otlp_request(document):
            yield from self._spans(line, piece.data if request is document else json.dumps(request).encode())
        elif log := next((log for log in self._logs if log.claims(document)), None):
            yield from self._count_toward(log.add(document, self._runs), piece)
        elif is_export(document):
            spans = exported_spans(read_whole_json(piece.data))
            yield from (FileRecord(trace_id, record, line) for trace_id, record in records_of(spans))
        elif openhands.is_event(document) or (
            is_transcript([document]) and not shapes.is_log_entry(document)
        ):
            run = self._runs.get(_BARE_MESSAGES) or self._runs.begin(_BARE_MESSAGES, {})
            yield from self._count_toward(run.keep(document), piece)
        elif not shapes.is_log_entry(document) and (runs := runs_in(document)):
            for saved in runs:
                yield from self._transcript(line, saved)
        elif inner := shapes.wrapped_events(document):
            for event in inner:
                yield from self._document(line, event)
        elif shapes.claims_to_be_event(document):
            if seems_to_be := shapes.other_format(document):
                raise Unreadable("unsupported", f"this seems to be {seems_to_be}")
            yield from self._event(line, *with_envelope(document))
        elif not (shapes.may_be_message(document) and self._keep_in_open_run(document, len(piece.data))):
            self.seems_to_be = self.seems_to_be or shapes.other_format(document) or shapes.described(document)
            yield FileProblem(self._name, line, "not_an_event", "an object that is no event", ignorable=True)

    def _lost(self, problem: FileProblem, data: bytes) -> Iterator[Found]:
        """A broken line becomes context of the turn that it names, or else that it interrupts."""
        yield problem
        if problem.ignorable:
            return
        text = clip_text(data[:LONGEST_TEXT].decode(errors="replace"), _LONGEST_LOST) or problem.detail
        named = _NAMES_TRACE.search(text)
        if not (before := self._latest.get(named[1] if named else "")):
            self._keep_in_open_run(text, len(text))
        elif before.operation not in (REPLY, SPAN, FEEDBACK):
            place = {name: getattr(before, name) for name in ("trace_id", "turn_id", "timestamp")}
            yield from self._document(problem.line, place | unread_event(NotUnderstood("a line", text)))

    def _document(self, line: int, document: object) -> Iterator[Found]:
        try:
            envelope, record = with_envelope(document)
        except Unreadable as error:
            yield FileProblem(self._name, line, error.cause, error.detail)
        else:
            yield from self._event(line, envelope, record)

    def _event(self, line: int, envelope: Envelope, record: bytes) -> Iterator[Found]:
        if envelope.timestamp not in (None, "") and epoch_seconds(envelope.timestamp) is None:
            value = _redactor().clip(str(envelope.timestamp), 60)
            detail = (
                f"the timestamp {value!r} is not ISO 8601 or a count since 1970; the event is kept without it"
            )
            yield FileProblem(self._name, line, "bad_timestamp", detail)
        if len(self._latest) >= _MOST_TRACES:
            self._latest.clear()
        self._latest[envelope.trace_id] = envelope
        yield FileRecord(envelope.trace_id, record, line)

    def _spans(self, line: int, payload: bytes) -> Iterator[Found]:
        try:
            yield from (FileRecord(trace_id, record, line) for trace_id, record in span_records(payload))
        except Unreadable as error:
            yield FileProblem(self._name, line, error.cause, error.detail)

    def _transcript(self, line: int, run: Document) -> Iterator[Found]:
        try:
            events = transcript_events(run)
        except Unreadable as error:
            yield FileProblem(self._name, line, error.cause, error.detail)
            return
        unread = {as_text(event["unread"]) for event in events if "unread" in event} - self._reported
        if unread and len(self._reported) < _MOST_KINDS:
            self._reported.update(new := sorted(unread)[:_MOST_KINDS])
            detail = (
                f"could not read {'; '.join(new)}. Failures may be missing, "
                "so the turn counts as unexamined; docs/formats.md lists what is read"
            )
            yield FileProblem(self._name, line, "not_understood", detail)
        for event in events:
            for found in self._document(line, event):
                is_large = isinstance(found, FileRecord) and len(found.value) > _LARGE_EVENT
                yield from self._smaller(line, event) if is_large else (found,)

    def _smaller(self, line: int, event: Document) -> Iterator[Found]:
        """Images do not count, and a text that no record could hold is cut."""
        event = without_media(event)
        if len(as_text(event)) > _HUGE_EVENT:
            event = without_media(event, LONGEST_TEXT)
        return self._document(line, event)

    def _keep_in_open_run(self, entry: Document | str, size: int) -> bool:
        """What no reader understood is part of the conversation that it interrupts, if there is one."""
        if run := self._runs.newest():
            run.keep(unknown_line(entry, field(entry, "type"))).grow(size)
        return run is not None

    def _count_toward(self, run: OpenRun | None, piece: Piece) -> Iterator[Found]:
        if run:
            run.grow(len(piece.data))
        yield from self._ended_runs()

    def _ended_runs(self) -> Iterator[Found]:
        for run in self._runs.take_ended():
            saved = run.fields | {"messages": run.messages}
            try:
                yield from self._transcript(run.line, (openhands.runs(saved) or [saved])[0])
            except Unreadable as error:
                yield FileProblem(self._name, run.line, error.cause, error.detail)
