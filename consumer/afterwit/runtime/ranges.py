"""The ends of a range of a topic, as people write them."""

import re
from dataclasses import dataclass
from typing import Literal

from afterwit.contracts.period import read_time
from afterwit.errors import Stop

_OFFSETS = re.compile(r"\d{1,9}:\d{1,18}(,\d{1,9}:\d{1,18})*")


@dataclass(frozen=True)
class Time:
    seconds: float


Bound = Literal["earliest", "latest"] | Time | dict[int, int]


def read_bound(flag: str, text: str, now: float) -> Bound:
    word = text.strip().lower()
    if word == "earliest":
        return "earliest"
    if word == "latest":
        return "latest"
    if _OFFSETS.fullmatch(pairs := word.replace(" ", "")):
        return {
            int(partition): int(offset)
            for partition, offset in (pair.split(":") for pair in pairs.split(","))
        }
    if (seconds := read_time(text, now)) is None:
        raise Stop(
            f"{flag} takes earliest, latest, a time (2026-03-01T12:00Z, or 2h for two hours ago) "
            f"or PARTITION:OFFSET,…, not {text!r}"
        )
    return Time(seconds)
