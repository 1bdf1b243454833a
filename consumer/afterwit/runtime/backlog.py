"""The turns of a process that wait for the model, and what to do when there are too many."""

import asyncio
import time
from typing import Final

from afterwit.critique.judge import Calls
from afterwit.critique.selection.audits import Audits
from afterwit.settings.pipeline import PipelineSettings

_SLOW_SECONDS: Final = 1.0
_ORDINARY_SHARE: Final = 0.9
"""The rest of a slow backlog is kept for turns that were reported as failed."""


class Backlog:
    """When it is full, reading pauses; or, if it `sheds` and the model is slow, the rules judge the rest.

    It is full of audits once there are as many as the model takes at a time.
    """

    def __init__(self, settings: PipelineSettings, audits: Audits) -> None:
        self.sheds = False
        self.progressed = asyncio.Event()
        self._settings = settings
        self._audits = audits
        self._since: dict[object, float] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._since)

    def add(self, turn: object, size: int) -> None:
        self._since[turn] = time.monotonic()
        self._bytes += size

    def remove(self, turn: object, size: int) -> None:
        del self._since[turn]
        self._bytes -= size
        self.progressed.set()

    @property
    def pauses_reading(self) -> bool:
        return (
            bool(self._since)
            and (self._filled() >= 1 or self._is_full_of_audits())
            and not self._is_shedding()
        )

    @property
    def takes_audits(self) -> bool:
        return not (self._is_shedding() and (self._is_full_of_audits() or self._filled() >= _ORDINARY_SHARE))

    def calls_for(self, reported_failed: bool) -> Calls:
        """Which calls to the model there is room for."""
        if not self._is_shedding():
            return "all"
        if self._filled() >= (1 if reported_failed else _ORDINARY_SHARE):
            return "none"
        return "needed" if len(self) >= self._settings.concurrency else "all"

    def _is_full_of_audits(self) -> bool:
        return self._audits.waiting >= self._settings.concurrency

    def _filled(self) -> float:
        return max(len(self) / self._settings.max_backlog, 4 * self._bytes / self._settings.max_open_bytes)

    def _is_shedding(self) -> bool:
        oldest = next(iter(self._since.values()), None) if self.sheds else None
        return oldest is not None and time.monotonic() - oldest > _SLOW_SECONDS
