"""Finds the trace files that a command's paths stand for, and the order in which to read them."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple

from afterwit.errors import Stop
from afterwit.ingest.files import holds_logs
from afterwit.ingest.streams import STANDARD_INPUT

MOST_FILES: Final = 100_000
SUFFIXES: Final = (
    ".json",
    ".jsonl",
    ".ndjson",
    ".pb",
    ".binpb",
    ".otlp",
    ".log",
    ".traj",
    ".eval",
    ".csv",
    ".parquet",
    ".zst",
)


class TraceFile(NamedTuple):
    name: str
    was_named: bool
    """False if it was found in a folder, where files of other kinds are to be expected."""


def trace_files(paths: Sequence[str]) -> list[TraceFile]:
    """OTLP logs come first, since a trace waits for its spans but not for its logs. Raises `Stop`."""
    files: list[TraceFile] = []
    for path in paths:
        if path == STANDARD_INPUT or not Path(path).is_dir():
            files.append(TraceFile(path, True))
            continue
        found = [TraceFile(name, False) for name in islice(_walk(path), MOST_FILES + 1)]
        if not found:
            raise Stop(
                f"cannot read {path}: the folder holds no file that ends in {', '.join(SUFFIXES)} or .gz"
            )
        if len(files := files + found) > MOST_FILES:
            raise Stop(f"cannot read {path}: more than {MOST_FILES:,} files; name its folders one at a time")
    if len(files) > 1:
        files.sort(key=lambda file: not (Path(file.name).is_file() and holds_logs(file.name)))
    return files


def _walk(folder: str) -> Iterator[str]:
    """By name, without hidden files and folders, and without following links to folders."""

    def stop(error: OSError) -> None:
        raise Stop(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=stop):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.name.lower().endswith((*SUFFIXES, ".gz")) and path.is_file():
                yield str(path)
