"""The window of turn time: what is counted, and what the store forgets."""

from datetime import UTC, datetime
from typing import NamedTuple

from afterwit.store.state import StoreState

HOUR = 3600
DAY = 24 * HOUR


class Slot(NamedTuple):
    """An hour of turn time or, for a turn with no usable time, the hour in which it was learned."""

    dated: bool
    hour: int


class Window:
    """It ends at the newest turn, so a backlog or an old file is judged as it would have been live."""

    def __init__(self, state: StoreState, now: float) -> None:
        self._state = state
        self._now = now
        self.newest = state["newest_turn"]
        # Never moves back, even if the window is widened: turns before it are forgotten, and would
        # count twice.
        self._first_hour = int(state["first_hour"])

    def time_of(self, moment: datetime | None) -> float | None:
        """None for no time, or for one so far ahead that its clock must be wrong."""
        if moment is None:
            return None
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        return seconds if seconds <= self._now + DAY else None

    def admit(self, time: float | None) -> Slot | None:
        """Where a turn is counted; None if it is older than the window."""
        if time is None:
            return Slot(False, int(self._now // HOUR))
        self.newest = max(self.newest, min(time, self._now))
        hour = int(time // HOUR)
        return Slot(True, hour) if hour >= self._first_hour else None

    def slide(self) -> tuple[Slot, Slot]:
        """Moves up to the turns that were admitted, and returns the first slot of each kind that is kept."""
        length = self._state.rules.window_days * DAY
        first_hour = max(self._first_hour, int((self.newest - length) // HOUR))
        self._state["newest_turn"] = self.newest
        self._state["first_hour"] = first_hour
        return Slot(True, first_hour), Slot(False, int((self._now - length) // HOUR))


def moment_of(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
