"""A file of settings that is read again when it changes."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final, Generic, TypeVar

from afterwit.errors import Stop

log = logging.getLogger(__name__)

T = TypeVar("T")

_CHECK_SECONDS: Final = 1.0


class WatchedFile(Generic[T]):
    """`read` raises `Stop` for an unusable file. After the start, the last good one then stays in use."""

    def __init__(self, flag: str, path: Path, read: Callable[[Path], T]) -> None:
        self.is_broken = False
        self._flag = flag
        self._path = path
        self._read = read
        self._stamp = self._stamp_now()
        self._next_check = 0.0
        try:
            self._content = read(path)
        except Stop as error:
            raise Stop(f"{flag}: {error}") from None

    def current(self) -> T:
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _CHECK_SECONDS
            if (stamp := self._stamp_now()) != self._stamp:
                self._stamp = stamp
                try:
                    self._content, self.is_broken = self._read(self._path), False
                    log.info("%s: read %s again", self._flag, self._path)
                except Stop as error:
                    self.is_broken = True
                    log.warning("%s: %s; the last good one stays in use", self._flag, error)
        return self._content

    def _stamp_now(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


def read_text(path: Path, most_bytes: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(most_bytes + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise Stop(f"cannot read {path} as UTF-8 text: {error}") from None
    if len(text) > most_bytes:
        raise Stop(f"{path} is larger than {most_bytes >> 20} MiB")
    return text
