"""Reads the rows of a CSV or Parquet export as the objects that its JSON export would hold."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, Final

import msgspec

from afterwit.errors import Unreadable
from afterwit.ingest.scanner import Fault, Piece
from afterwit.ingest.streams import MAX_DOCUMENT_BYTES, TOO_LARGE
from afterwit.text.values import parsed

# A table of traces has one of these columns.
_COLUMN: Final = r"(?:(?:context\.)?trace_?id|run_type|messages|trajectory)"
_HEADER: Final = re.compile(rf'(?i)(?:^|[,;\t|])[ "]*{_COLUMN}[ "]*(?:[,;\t|]|$)')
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
    names = [name.strip() for name in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))]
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
        if not any(map(str.strip, cells)) or [cell.strip() for cell in cells] == names:
            continue
        if any(cells[len(names) :]) or any(names[len(cells) :]):
            yield Fault(line, "not_csv", f"the row has {len(cells)} cells, and the header {len(names)}")
        else:
            yield _row(line, dict(zip(names, map(str.strip, cells), strict=False)))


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
