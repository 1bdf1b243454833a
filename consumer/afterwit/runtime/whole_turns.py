"""Reads the turns that the store keeps whole back from the input topic: examples, audited and marked ones."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Final

from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import Transcript
from afterwit.errors import Retry, Stop
from afterwit.kafka import Cluster
from afterwit.learning.turns.records import keep_whole, wanted_whole
from afterwit.learning.turns.transcripts import transcript_of
from afterwit.mining import Miner
from afterwit.runtime.read_back import read_all_back
from afterwit.settings.pipeline import LateCritiqueSettings
from afterwit.store.database import Store
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn

log = logging.getLogger(__name__)

_AT_ONCE: Final = 50
_PAUSE_SECONDS: Final = 1.0
# It rests this many times as long as it worked, so that learning keeps its pace.
_REST: Final = 4


class WholeTurns:
    """The store keeps the list of those turns, so a restart loses none.

    It reads only those that `run` allows to be quoted, and redacted with the same patterns as it would.
    """

    def __init__(self, store: Store, broker: Cluster, settings: LateCritiqueSettings) -> None:
        self._store = store
        self._broker = broker
        self._settings = settings
        self._redactor = Redactor.of(settings)
        self._miner = Miner(settings, self._redactor)

    async def run(self, drained: asyncio.Event) -> None:
        """Until it is cancelled, or no turn is wanted once `drained` is set."""
        while True:
            is_last, began = drained.is_set(), time.monotonic()
            try:
                if not await self._fetch_some() and is_last:
                    return
            except Retry as problem:
                log.warning("%s; trying again", problem)
                await asyncio.sleep(2 * _PAUSE_SECONDS)
            except Stop as problem:
                log.warning("turns are kept only as excerpts, since their events cannot be read: %s", problem)
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    drained.wait(), max(_PAUSE_SECONDS, _REST * (time.monotonic() - began))
                )

    async def _fetch_some(self) -> bool:
        if wanted := await asyncio.to_thread(wanted_whole, self._store, self._redactor.digest, _AT_ONCE):
            found = await read_all_back(self._broker, wanted, "", self._settings, self._miner.is_failure)
            await asyncio.to_thread(self._keep, wanted, [None if note else turn for turn, note in found])
        return bool(wanted)

    def _keep(self, wanted: list[Reflection], found: list[Turn | None]) -> None:
        pairs = zip(wanted, found, strict=True)
        keep_whole(self._store, {each.reflection_id: self._transcript(each, turn) for each, turn in pairs})

    def _transcript(self, published: Reflection, turn: Turn | None) -> Transcript | None:
        if turn is None or turn.reflection_id != published.reflection_id:
            return None
        try:
            return transcript_of(self._miner.mine(turn), self._redactor)
        except Exception as error:
            # A defect, whose text may quote the turn. It must not hold up the rest.
            log.warning("turn %s is not kept whole: %s", published.reflection_id, type(error).__name__)
            return None
