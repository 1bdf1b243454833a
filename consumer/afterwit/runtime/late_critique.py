"""Critiques the turns that looked clean, and were reported as failed after their reflection was published."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Final

from msgspec.structs import replace

from afterwit.contracts.events import FEEDBACK
from afterwit.contracts.feedback import Feedback
from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import TurnDetail
from afterwit.critique.judge import Judge
from afterwit.critique.judgment import Judgment, reflection_of
from afterwit.critique.metrics import CritiqueMetrics
from afterwit.errors import Retry, Stop
from afterwit.kafka import Cluster
from afterwit.learning.issues.causes import known_causes
from afterwit.learning.learn import settle_critique
from afterwit.learning.turns.catalog import turn_detail
from afterwit.learning.turns.feedback import awaiting_critique
from afterwit.learning.turns.transcripts import turn_of
from afterwit.mining import MinedTurn, Miner
from afterwit.runtime.read_back import read_back
from afterwit.runtime.shared_state import SharedState
from afterwit.settings.pipeline import LateCritiqueSettings
from afterwit.store.database import Store
from afterwit.text.redaction import Redactor
from afterwit.turns.events import encode_event, read_event
from afterwit.turns.turn import Turn

log = logging.getLogger(__name__)

_PAUSE_SECONDS: Final = 1.0
_MINED_FACTS: Final = Reflection.model_fields.keys() & set(MinedTurn.__struct_fields__)
_UNCHANGED: Final = (
    "excerpt",  # Only the flags of `run` say whether, and how redacted, a record quotes its turn.
    "policies_checked",
    "policies_unchecked",
    "policy_versions",
    "timestamp",
    "telemetry_ref",
    "events",
    "audit",
)


ReadTurn = Callable[[Reflection], Awaitable[Turn]]
"""Raises `Stop` if the turn's events are gone."""


class LateCritic:
    """The store keeps the list of those turns, so a restart loses none. Nothing is published.

    A turn that `read_turn` cannot give is read from its transcript in the store.
    """

    def __init__(
        self, store: Store, miner: Miner, judge: Judge, concurrency: int, read_turn: ReadTurn | None = None
    ) -> None:
        self._store = store
        self._miner = miner
        self._judge = judge
        self._concurrency = concurrency
        self._read_turn = read_turn

    async def run(self, drained: asyncio.Event, beside: asyncio.Task[None] | None = None) -> None:
        """Until it is cancelled, `beside` fails, or no turn waits once `drained` is set."""
        while True:
            if beside and beside.done():
                beside.result()
            is_last = drained.is_set()
            if waiting := await asyncio.to_thread(awaiting_critique, self._store, self._concurrency):
                results = await asyncio.gather(
                    *(self._settle(*each) for each in waiting), return_exceptions=True
                )
                if failure := next(filter(None, results), None):
                    raise failure
            elif is_last:
                return
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(drained.wait(), _PAUSE_SECONDS)

    async def _settle(self, published: Reflection, feedback: Feedback) -> None:
        try:
            judged = await self._critique(published, feedback)
        except Retry:
            raise
        except Exception as error:
            # Anything but a `Stop` is a defect, whose text may quote the turn. It must not hold up the rest.
            cause = error if isinstance(error, Stop) else type(error).__name__
            log.warning("the rules' judgment of %s stands: %s", published.reflection_id, cause)
            judged = None
        await asyncio.to_thread(settle_critique, self._store, published.reflection_id, judged)

    async def _critique(self, published: Reflection, feedback: Feedback) -> Reflection:
        stored = await asyncio.to_thread(turn_detail, self._store, published.reflection_id)
        turn = await self._turn_of(stored)
        given = encode_event({"trace_id": turn.ref.trace_id, "operation": FEEDBACK, **feedback.model_dump()})
        mined = self._miner.mine(replace(turn, events=[*turn.events, read_event(given)]))
        # Mining it again, redacted or under other flags, must not move it to other issues.
        mined = replace(mined, **{name: getattr(stored.reflection, name) for name in _MINED_FACTS})
        judgment = self._judge.judge(mined, may_audit=False)
        judged = reflection_of(mined, judgment if isinstance(judgment, Judgment) else await judgment)
        return judged.model_copy(update={name: getattr(stored.reflection, name) for name in _UNCHANGED})

    async def _turn_of(self, stored: TurnDetail) -> Turn:
        problem = Stop("the store does not keep it whole")
        if self._read_turn:
            try:
                return await self._read_turn(stored.reflection)
            except Stop as error:
                problem = error
        if stored.transcript is None or isinstance(problem, Retry):
            raise problem
        return turn_of(stored.transcript, stored.reflection)


class KafkaLateCritic:
    """Reads each turn from the input topic, and shares the ceilings of `run`."""

    def __init__(self, store: Store, broker: Cluster, settings: LateCritiqueSettings) -> None:
        self.metrics = CritiqueMetrics()
        self._broker = broker
        self._settings = settings
        redactor = Redactor.of(settings)
        self._miner = Miner(settings, redactor)
        self._judge = Judge(settings, redactor, self.metrics)
        self._judge.causes.add_all(known_causes(store))
        self._critic = LateCritic(store, self._miner, self._judge, settings.concurrency, self._read_turn)

    async def run(self, drained: asyncio.Event) -> None:
        async def critique() -> None:
            async with self._sharing_ceilings() as sharing:
                await self._critic.run(drained, sharing)

        try:
            await through_outages(critique)
        finally:
            await self._judge.aclose()

    @asynccontextmanager
    async def _sharing_ceilings(self) -> AsyncIterator[asyncio.Task[None] | None]:
        state = SharedState(self._broker, self._settings.state_topic_name, self._judge)
        if not await state.open():
            yield None
            return
        sharing = asyncio.create_task(state.share())
        try:
            yield sharing
        finally:
            sharing.cancel()
            await asyncio.gather(sharing, return_exceptions=True)
            await state.save()

    async def _read_turn(self, published: Reflection) -> Turn:
        turn, note = await read_back(self._broker, published, "", self._settings, self._miner.is_failure)
        if note or turn is None or turn.reflection_id != published.reflection_id:
            raise Stop(note or "other events are at its offsets now")
        return turn


async def through_outages(work: Callable[[], Awaitable[None]]) -> None:
    """Starts `work` again whenever the broker or the store goes away."""
    while True:
        try:
            return await work()
        except Retry as problem:
            log.warning("%s; trying again", problem)
            await asyncio.sleep(2 * _PAUSE_SECONDS)
