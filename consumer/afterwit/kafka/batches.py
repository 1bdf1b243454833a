"""What is read from a broker, and what is written to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from afterwit.errors import Retry
from afterwit.turns.records import Record

Outgoing = tuple[bytes, bytes]
"""The key and value of a record to write."""


class MetadataTooLarge(Retry):
    """The broker takes less text with an offset than it was given."""


@dataclass(frozen=True)
class Committed:
    """A group's offset in one partition, and the text stored with it."""

    offset: int
    metadata: str


@dataclass(frozen=True, slots=True)
class Batch:
    """What one poll read from one partition."""

    partition: int
    records: Sequence[Record]
    position: int
    """The next offset to read. It also passes transaction markers and aborted records."""
    end: int | None
    """The partition's end, if the broker told it within the last two seconds."""
    lost: range = range(0)
    """Offsets that were wanted, but that retention has removed."""

    @property
    def caught_up(self) -> bool:
        return self.end is not None and self.position >= self.end
