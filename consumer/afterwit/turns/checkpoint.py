"""What a partition's next owner needs to carry on exactly where this one stopped."""

import base64
import zlib
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Final

import msgspec

from afterwit.errors import Stop

VERSION: Final = 1
METADATA_LIMIT: Final = 4000
"""Brokers take 4,096 bytes of offset metadata by default."""
LEAST_METADATA_LIMIT: Final = 128
"""Room for a checkpoint with no open turn, or for the place of a larger one."""


@dataclass(frozen=True)
class Checkpoint:
    position: int
    """Everything before this offset has been read."""
    read_from: int
    """Reading again from here rebuilds the unpublished turns and the repeat window."""
    settled: int
    """Every turn whose end lies before this offset is published."""
    unpublished: dict[int, int | None]
    """Each unpublished turn's first offset, ascending, to its last offset once it has ended."""
    started_with: int = field(default=0, compare=False)
    """How many partitions the topic had when the group started; 0 in one that was added later."""
    time: float = field(default=0.0, compare=False)
    """For the bridge: the timestamp of the last record read."""

    @classmethod
    def at(cls, offset: int) -> "Checkpoint":
        return cls(offset, offset, offset, {})

    @property
    def offset(self) -> int:
        """What is committed, and so what lag monitors see: retention must keep everything from here on."""
        return next(iter(self.unpublished), self.position)


@dataclass(frozen=True)
class Spilled:
    """Where in the state topic a checkpoint is that did not fit the offset's metadata."""

    partition: int
    offset: int


class _Stored(msgspec.Struct, array_like=True):
    position: int
    read_from: int
    settled: int
    first_deltas: list[int]
    lengths: list[int]
    # The first release does not write these, and passes over them.
    started_with: int = 0
    time: float = 0.0


def encode(checkpoint: Checkpoint | Spilled) -> str:
    if isinstance(checkpoint, Spilled):
        return f"afterwit:{VERSION}:spilled:{checkpoint.partition}:{checkpoint.offset}"
    firsts = list(checkpoint.unpublished)
    stored = _Stored(
        checkpoint.position,
        checkpoint.read_from,
        checkpoint.settled,
        [first - previous for previous, first in zip([0, *firsts], firsts, strict=False)],
        [0 if last is None else last - first + 1 for first, last in checkpoint.unpublished.items()],
        checkpoint.started_with,
        checkpoint.time,
    )
    packed = zlib.compress(msgspec.msgpack.encode(stored), 1)
    return f"afterwit:{VERSION}:inline:{base64.b64encode(packed).decode()}"


def decode(text: str) -> Checkpoint | Spilled:
    match text.split(":"):
        case ["afterwit", version, *_] if version != str(VERSION):
            raise Stop(
                f"its checkpoint has version {version[:20]}, and this release reads version {VERSION}; "
                "run the release that wrote it, or a later one"
            )
        case ["afterwit", _, "spilled", partition, offset] if partition.isdigit() and offset.isdigit():
            return Spilled(int(partition), int(offset))
        case ["afterwit", _, "inline", packed]:
            try:
                stored = msgspec.msgpack.decode(zlib.decompress(base64.b64decode(packed)), type=_Stored)
                turns = zip(accumulate(stored.first_deltas), stored.lengths, strict=True)
                unpublished = {first: first + length - 1 if length else None for first, length in turns}
                return Checkpoint(
                    stored.position,
                    stored.read_from,
                    stored.settled,
                    unpublished,
                    stored.started_with,
                    stored.time,
                )
            except (ValueError, zlib.error, msgspec.DecodeError):
                pass
    raise Stop(
        f"its checkpoint ({text[:40]!r}) is damaged, or of an unknown version or program; "
        "use another --group, or reset this group's offsets"
    )
