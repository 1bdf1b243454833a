"""Reads the files that a command names, in bounded chunks, and reports what is wrong in them."""

import asyncio
import math
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path
from typing import Final

from afterwit.cli.display import counted
from afterwit.cli.pipes import is_pipe, timely_batches
from afterwit.cli.problems import ProblemReport
from afterwit.cli.terminal import one_line
from afterwit.critique.judge import Pending
from afterwit.critique.judgment import Judgment
from afterwit.ingest.files import FileRecord, read_file
from afterwit.ingest.folders import TraceFile, trace_files
from afterwit.ingest.transcripts.codex import TurnsRead
from afterwit.mining import MinedTurn
from afterwit.runtime.stream import Output, Pipeline, Stream
from afterwit.text.redaction import Redactor
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.feedback import BAD_FEEDBACK_CAUSES
from afterwit.turns.records import PlainRecord

_CHUNK_RECORDS: Final = 500
_CHUNK_BYTES: Final = 2 << 20
QUIET_SECONDS: Final = 0.05


class TraceFiles:
    """The events of several files. `place` is the file and line that reading has reached."""

    def __init__(self, names: Sequence[str], redactor: Redactor, max_record_bytes: int) -> None:
        self.place = ""
        self._files = trace_files(names)
        self._max_record_bytes = max_record_bytes
        self._turns_read: TurnsRead = {}
        self._ignored = 0
        self._found = False
        self._warnings = ProblemReport(redactor)
        self.problems = ProblemReport(redactor)

    async def chunks(self) -> AsyncIterator[list[FileRecord]]:
        """An empty chunk means that a pipe has had nothing to give for `QUIET_SECONDS`."""
        for file in self._files:
            chunks_of = _from_pipe if is_pipe(file.name) else _from_file
            async for chunk in chunks_of(self._records(file)):
                if chunk:
                    self.place = f"{file.name}:{chunk[-1].line}"
                yield chunk

    async def outputs(
        self, pipeline: Pipeline, judge: Callable[[MinedTurn], Judgment | Pending] | None = None
    ) -> AsyncIterator[Output]:
        """Reflects on the files. For timeouts, each event counts as a millisecond."""
        async with Stream(pipeline, Checkpoint.at(0), always_wait=True, judge=judge) as stream:
            position, waited_ms = 0, 1
            async for chunk in self.chunks():
                records = [
                    PlainRecord(at, at + waited_ms, each.value) for at, each in enumerate(chunk, position)
                ]
                position += len(records)
                waited_ms += 0 if chunk else round(QUIET_SECONDS * 1000)
                stream.feed(records, position, math.inf, None if chunk else QUIET_SECONDS)
                yield self._take(stream)
                while stream.must_wait:
                    await stream.progress(1)
                    yield self._take(stream)
            stream.assembler.end_all()
            async for _ in stream.finishing():
                yield self._take(stream)

    def _take(self, stream: Stream) -> Output:
        output = stream.take_output()
        for letter in output.dead_letters:
            if letter.cause not in BAD_FEEDBACK_CAUSES:
                self.problems.add(f"before {self.place}: {letter.detail}")
        return output

    def finish(self) -> int:
        """The exit code: 2 if any of the input could not be read."""
        if self._warnings.count and not self._found:
            self.problems.add("none of the files holds a trace")
        if self._ignored:
            print(f"Passed over {counted(self._ignored, 'line')} without an event.", file=sys.stderr)
        if self.problems.count:
            print(
                f"afterwit: {counted(self.problems.count, 'problem')} in the input; the rest was read",
                file=sys.stderr,
            )
        return 2 if self.problems.count else 0

    def _records(self, file: TraceFile) -> Iterator[FileRecord]:
        name, item = file.name, None
        for item in read_file(name, self._turns_read):
            if isinstance(item, FileRecord):
                if len(item.value) + len(item.trace_id) <= self._max_record_bytes:
                    self._found = True
                    yield item
                else:
                    size = f"{len(item.value):,} bytes; the limit is {self._max_record_bytes:,}"
                    self.problems.add(f"{name}:{item.line}: an event of {size}")
            elif item.ignorable:
                self._ignored += 1
            elif item.cause == "not_understood" or (item.cause == "no_trace" and not file.was_named):
                self._warnings.add(f"warning: {item}")
            else:
                self.problems.add(str(item))
        if item is None and Path(name).is_file() and Path(name).stat().st_size and len(self._files) == 1:
            print(
                f"afterwit: warning: {one_line(name)} holds no events, messages, spans or GenAI logs",
                file=sys.stderr,
            )


def _share_of_a_chunk(record: FileRecord) -> float:
    return max(1 / _CHUNK_RECORDS, len(record.value) / _CHUNK_BYTES)


async def _from_file(records: Iterator[FileRecord]) -> AsyncIterator[list[FileRecord]]:
    chunk: list[FileRecord] = []
    size = 0
    for record in records:
        chunk.append(record)
        size += len(record.value)
        if len(chunk) >= _CHUNK_RECORDS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
            await asyncio.sleep(0)
    if chunk:
        yield chunk


async def _from_pipe(records: Iterator[FileRecord]) -> AsyncIterator[list[FileRecord]]:
    chunks = timely_batches(records, _share_of_a_chunk, QUIET_SECONDS)
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk
