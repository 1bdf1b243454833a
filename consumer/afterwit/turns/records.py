"""What afterwit needs of a Kafka record, or of a line of a file."""

from typing import Protocol

import msgspec


class Record(Protocol):
    @property
    def offset(self) -> int: ...

    @property
    def timestamp(self) -> int:
        """Milliseconds since 1970."""

    @property
    def key(self) -> bytes | None: ...

    @property
    def value(self) -> bytes | None: ...


class PlainRecord(msgspec.Struct, frozen=True, gc=False):
    offset: int
    timestamp: int
    value: bytes | None
    key: bytes | None = None
