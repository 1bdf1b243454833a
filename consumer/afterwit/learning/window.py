"""Turn time: the hour under which a turn is counted. How long it is kept goes by when it was learned."""

from datetime import UTC, datetime

HOUR = 3600
DAY = 24 * HOUR

# A clock that was never set starts in 1970.
_EARLIEST = 365 * DAY


def time_of(moment: datetime | None, now: float) -> float | None:
    """None for no time, or for one so far off that its clock must be wrong."""
    if moment is None:
        return None
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds if _EARLIEST <= seconds <= now + DAY else None


def moment_of(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
