"""Reads the rows of CSV and Parquet, and the samples of Inspect's archives, as the objects of a JSON file."""

import codecs
import csv
import io
import re
import sys
import zlib
from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from typing import Any, Final

import msgspec

from afterwit.errors import Unreadable
from afterwit.ingest.messages.parts import field
from afterwit.ingest.scanner import Fault, Piece
from afterwit.ingest.streams import MAX_DOCUMENT_BYTES, TOO_LARGE
from afterwit.text.values import parsed, read_json

# A table of traces has one of these columns.
_COLUMN: Final = r"(?:(?:context\.)?trace[_ ]?id|run_type|messages|trajectory)"
_HEADER: Final = re.compile(rf'(?i)(?:^|[,;\t|])[ "]*{_COLUMN}[ "]*(?:[,;\t|]|$)')
# A spreadsheet may have respelled these, as `Trace ID` or `TRACEID`.
_COMPOUNDS: Final = {
    name.replace("_", ""): name
    for name in (
        *("trace_id", "turn_id", "call_id", "session_id", "user_id", "parent_id", "parent_observation_id"),
        *("start_time", "end_time", "status_message", "usage_details", "cost_details", "provided_model_name"),
    )
}
_QUOTED_TIME: Final = re.compile(r'"\d{4}-[^"]{5,40}"')
_MOST_TITLE_LINES: Final = 10
_ROWS_AT_ONCE: Final = 200
_DEEPEST: Final = 30

_encode = msgspec.json.Encoder(enc_hook=str).encode


def header_line(start: bytes) -> int | None:
    """How many lines stand above the header, if the text that starts so is a table of traces."""
    for number, line in enumerate(start[:20_000].decode("utf-8-sig", "replace").splitlines()):
        if number > _MOST_TITLE_LINES or "{" in line or line.lstrip().startswith("["):
            break
        if _HEADER.search(line):
            return number
    return None


def csv_rows(chunks: Iterator[bytes], above: int) -> Iterator[Piece | Fault]:
    lines = islice(_lines(chunks), above, None)
    header = next(lines)
    delimiter = max(",;\t|", key=header.count)
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    titles = [name.strip() for name in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))]
    names = list(map(_column, titles))
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = above + rows.line_num + 2
        try:
            cells = next(rows, None)
        except csv.Error as error:
            yield Fault(line, "not_csv", f"not CSV: {error}")
            continue
        except Unreadable as error:
            yield Fault(line, error.cause, error.detail)
            return
        if cells is None:
            return
        if not any(map(str.strip, cells)) or [cell.strip() for cell in cells] == titles:
            continue
        if any(cells[len(names) :]) or any(names[len(cells) :]):
            yield Fault(line, "not_csv", f"the row has {len(cells)} cells, and the header {len(names)}")
        else:
            yield _row(line, dict(zip(names, map(str.strip, cells), strict=False)))


def _column(title: str) -> str:
    if not (title[:1].isupper() or " " in title):
        return title
    name = title.lower().replace(" ", "_")
    return _COMPOUNDS.get(name, name)


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    unended: list[str] = []
    size = 0
    for text in codecs.iterdecode(chunks, "utf-8-sig", errors="windows-1252"):
        for part in io.StringIO(text, newline=None):
            unended.append(part)
            if (size := size + len(part)) > MAX_DOCUMENT_BYTES:
                raise Unreadable("too_large", f"a line and the rest of the table are {TOO_LARGE}")
            if part.endswith("\n"):
                yield "".join(unended)
                unended, size = [], 0
    yield "".join(unended)


def parquet_rows(name: str) -> Iterator[Piece | Fault]:
    """Numbers the rows from 1, in place of lines."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        yield Fault(1, "unsupported", "the file is Parquet; to read it, install afterwit[parquet]")
        return
    number = 0
    try:
        with pyarrow.parquet.ParquetFile(name) as file:
            if not any(map(_HEADER.search, file.schema_arrow.names)):
                yield Fault(1, "no_trace", "the table has no column of trace ids or of messages")
                return
            # Python's times have no nanoseconds.
            fields = [
                each.with_type(pyarrow.timestamp("us", each.type.tz))
                if pyarrow.types.is_timestamp(each.type)
                else each
                for each in file.schema_arrow
            ]
            for batch in file.iter_batches(_ROWS_AT_ONCE):
                for row in batch.cast(pyarrow.schema(fields), safe=False).to_pylist(maps_as_pydicts="lossy"):
                    yield _row(number := number + 1, _without_nulls(row))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        yield Fault(number + 1, "cut_off", f"the Parquet data cannot be read: {error}")


def inspect_samples(name: str) -> Iterator[Piece | Fault]:
    """Numbers them from 1, in place of lines. Newer logs are compressed with zstd."""
    is_built_in = sys.version_info >= (3, 14)
    zstd = import_module("compression.zstd" if is_built_in else "backports.zstd")
    zipfile = import_module("zipfile" if is_built_in else "backports.zstd.zipfile")
    number = 0
    try:
        with zipfile.ZipFile(name) as archive:
            # A sample that was run again is added again, and the newest counts.
            members = dict.fromkeys(archive.namelist())
            header = next((each for each in ("header.json", "_journal/start.json") if each in members), None)
            if header is None:
                raise Unreadable(
                    "unsupported", "the file is a zip archive or a spreadsheet; unpack it, or save CSV"
                )
            about = _encode(field(read_json(_member(archive, header)), "eval") or {})
            for number, member in enumerate((each for each in members if each.startswith("samples/")), 1):
                yield Piece(
                    "object", number, b'{"eval":%b,"samples":[%b]}' % (about, _member(archive, member))
                )
    except Unreadable as error:
        yield Fault(number or 1, error.cause, error.detail)
    except (
        zipfile.BadZipFile,
        zlib.error,
        zstd.ZstdError,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        yield Fault(number or 1, "cut_off", f"the zip archive cannot be read: {error}")


def _member(archive: Any, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_DOCUMENT_BYTES:
        raise Unreadable("too_large", f"a sample is {TOO_LARGE} with the rest of the log")
    with archive.open(name) as member:
        data: bytes = member.read(MAX_DOCUMENT_BYTES)
    return data


def _without_nulls(value: Any, depth: int = 0) -> Any:
    """Parquet gives each object of a column the keys of all the others."""
    if isinstance(value, dict) and depth < _DEEPEST:
        return {name: _without_nulls(each, depth + 1) for name, each in value.items() if each is not None}
    return [_without_nulls(each, depth + 1) for each in value] if isinstance(value, list) else value


def _row(line: int, cells: dict[str, Any]) -> Piece:
    return Piece("object", line, _encode({name: _cell(name, value) for name, value in cells.items()}))


def _cell(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.startswith(("{", "[")) and name != "text":
        return value if (document := parsed(value)) is None else document
    return value.strip('"') if _QUOTED_TIME.fullmatch(value) else value or None
