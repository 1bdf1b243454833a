"""The period that a list can be asked for, and times as people write them."""

import re
import time
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from afterwit.contracts.events import epoch_seconds

_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_YEAR_2001, _YEAR_9000 = 1e9, 2.2e11


def read_time(text: str, now: float) -> float | None:
    """A time, or as in 2h for two hours ago. None if it is neither."""
    word = text.strip().lower()
    if ago := _AGO.fullmatch(word):
        return now - float(ago[1]) * _SECONDS[ago[2]]
    seconds = epoch_seconds(text)
    # A small bare number is an offset or a count, not a moment in 1970.
    return None if seconds is None or (word.isdigit() and seconds < _YEAR_2001) else seconds


def _moment(value: object) -> datetime:
    seconds = read_time(value.isoformat() if isinstance(value, datetime) else str(value), time.time())
    if seconds is None or seconds > _YEAR_9000:
        raise ValueError("it takes a time, as in 2026-03-01T12:00Z, or 3d for three days ago")
    return datetime.fromtimestamp(max(0, seconds), UTC)


Moment = Annotated[datetime, BeforeValidator(_moment)]


class Period(BaseModel):
    """With neither end, all that is stored. A turn with no time counts when it was learned."""

    since: Moment | None = Field(None, description="From this time, or as in 3d for three days ago.")
    until: Moment | None = Field(None, description="Up to this time.")

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.since and self.until and self.until < self.since:
            raise ValueError("the period ends before it begins")
        return self

    @property
    def hours(self) -> range:
        """The whole hours since the epoch that it touches. Counts are kept by the hour."""
        first = int(self.since.timestamp() // 3600) if self.since else -(10**9)
        return range(first, int(-(-self.until.timestamp() // 3600)) if self.until else 10**9)
