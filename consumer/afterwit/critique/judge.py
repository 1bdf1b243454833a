"""Gives every turn its judgment: the model's, an earlier one of the same signature, or the rules'.

Turns that come while their signature's first critique is in flight wait for it, and make no call. An audit
never waits for another turn, and never reuses a critique.

- If it succeeds, they reuse it.
- If it meets an outage, its deadline or a ceiling, they get the rules' proposal with the same reason, and the
  next turn tries again.
- If it is cancelled, invalid, unsafe or rejected, one of them takes over. If it keeps failing so, only the
  signature's 4th, 8th, 16th… turns try, and those between carry the last reason.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace
from pydantic import ValidationError

from afterwit.contracts.critique import Critique
from afterwit.contracts.reflection import Audit, Reason, Usage
from afterwit.contracts.state import (
    STATE,
    AuditState,
    CauseState,
    CritiqueState,
    SignatureState,
    SpendState,
    State,
    key_of,
)
from afterwit.critique.causes import KnownCauses, cause_of
from afterwit.critique.critic import Answer, ModelCritic
from afterwit.critique.judgment import CLEAN, Judgment
from afterwit.critique.metrics import CritiqueMetrics
from afterwit.critique.reuse import NO_ADVICE, apply_to, generalise
from afterwit.critique.rules import propose
from afterwit.critique.selection.audits import Audits, Draw
from afterwit.critique.selection.ceilings import Ceilings
from afterwit.critique.selection.signatures import Sighting, Signatures
from afterwit.critique.selection.triage import Ground, triage
from afterwit.critique.throttled_log import ThrottledLog
from afterwit.mining import MinedTurn, has_failed, was_reported_failed
from afterwit.settings.critique import CritiqueSettings
from afterwit.text.redaction import Redactor

# How many first critiques of its signature a turn waits for, each of which ends by its deadline.
MOST_WAITS = 3

Pending = asyncio.Task[Judgment]
Calls = Literal["all", "needed", "none"]
"""Which calls the model has time for. Those that are not `needed` are suspects and second looks."""


class Judge:
    """Raises `Stop` if the model cannot be used. For a `dry_run`, which only counts, no key is needed."""

    def __init__(
        self,
        settings: CritiqueSettings,
        redactor: Redactor,
        metrics: CritiqueMetrics,
        *,
        dry_run: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings = settings
        self._metrics = metrics
        self._clock = clock
        self._log = ThrottledLog(__name__)
        process = uuid.uuid4().hex
        self._ceilings = Ceilings(settings, process)
        self._signatures = Signatures(settings.max_signatures)
        self.audits = Audits(settings, self._ceilings, process)
        self.causes = KnownCauses(settings.max_signatures)
        # First critiques in flight. Each result says whether a turn that waited should try for itself.
        self._flights: dict[str, asyncio.Future[bool]] = {}
        self._critic: ModelCritic | None = None
        metrics.signatures.set_function(self._signatures.__len__)
        if settings.model:
            self._critic = ModelCritic(
                settings, redactor, metrics, self._ceilings, self.causes, clock, not dry_run
            )
            self._critic.report_ceilings()

    def judge(self, mined: MinedTurn, calls: Calls = "all", may_audit: bool = True) -> Judgment | Pending:
        """The judgment at once or, if the model is needed, a task that gives it.

        `may_audit` must not depend on the turn, or the audits would be no fair sample.
        """
        sightings = self._observe(mined)
        if self._critic is None:
            return _by_rules(mined, "no_model") if sightings else CLEAN
        if draw := self._draw(mined, may_audit and self._critic.is_available):
            task = asyncio.create_task(self._audit(self._critic, mined, sightings, draw))
            task.add_done_callback(lambda done: self._end_audit(draw, done))
            return task
        ground = self._ground_for(mined, sightings, optional_too=calls == "all")
        if ground and calls == "none":
            self._metrics.shed_turns.inc()
            if ground.subject:
                return self._without_model(mined, sightings[0], "model_error")
            return _by_rules(mined, "model_error")
        if ground is None:
            return self._unasked(mined, sightings)
        return asyncio.create_task(self._ask(self._critic, mined, sightings, ground))

    def would_call(self, mined: MinedTurn) -> Usage | None:
        """The likely use of the model for this turn, if every call before it had succeeded at once."""
        if self._critic is None:
            return None
        sightings = self._observe(mined)
        if draw := self._draw(mined):
            draw.answered = True
            self.audits.finish(draw)
        ground = self._ground_of_audit(mined, sightings) if draw else self._ground_for(mined, sightings)
        usage = self._critic.estimate(mined) if ground else None
        if usage and ground and ground.subject:
            self._keep(propose(mined), ground.subject, usage)
        return usage

    def take_state(self) -> list[tuple[str, bytes]]:
        """What has changed since the last take, for `load_state` in a later or another process."""
        if self._critic:
            self._critic.report_ceilings()
        parts = self._signatures, self._ceilings, self.audits, self.causes
        records: list[State] = [record for part in parts for record in part.take_state()]
        return [(key_of(record), record.model_dump_json().encode()) for record in records]

    def load_state(self, value: bytes) -> None:
        """Takes records in any order and any number of times. One that it cannot read costs only a call."""
        try:
            record = STATE.validate_json(value)
        except ValidationError:
            self._log.write(logging.WARNING, "a state record is ignored", "unreadable, or of another version")
            return
        match record:
            case SpendState():
                self._ceilings.load_state(record, self._clock())
            case AuditState():
                self.audits.load_state(record)
            case CauseState():
                self.causes.add(record.agent, record.title, record.seen, record.named_at)
            case SignatureState():
                self._signatures.load_state(record)
            case CritiqueState() if self._critic and record.prompt_version == self._critic.prompt_version:
                if record.model in dict(self._settings.routes):
                    self._signatures.load_state(record)

    async def aclose(self) -> None:
        if self._critic:
            await self._critic.aclose()

    def _observe(self, mined: MinedTurn) -> list[Sighting]:
        """Counts the signatures of a turn that has failed. Any other has none."""
        if not has_failed(mined):
            return []
        sightings = self._signatures.observe(mined, self._clock(), self._settings.quiet_hours * 3600)
        for change in filter(None, (sighting.change for sighting in sightings)):
            self._metrics.signature_alerts.labels(change).inc()
        return sightings

    def _draw(self, mined: MinedTurn, has_room: bool = True) -> Draw | None:
        is_adaptive = self._settings.critique == "adaptive"
        return self.audits.draw(mined, self._clock(), has_room) if is_adaptive else None

    def _ground_for(
        self, mined: MinedTurn, sightings: list[Sighting], optional_too: bool = True
    ) -> Ground | None:
        """Triage's ground, if it can be paid for. One for a suspect turn is charged to the allowance."""
        ground = triage(mined, sightings, self._settings)
        if ground is None or not ground.optional:
            return ground
        if not (optional_too and self._ceilings.has_spare(now := self._clock())):
            return None
        if ground.subject:
            ground.subject.tally.looked_at = ground.subject.number
            return ground
        return ground if self._ceilings.take("allowance", self._settings.hourly_allowance, now) else None

    def _ground_of_audit(self, mined: MinedTurn, sightings: list[Sighting]) -> Ground:
        """The one call also serves as the first critique of a signature, or as a second look at it."""
        ground = triage(mined, sightings, self._settings)
        if not (ground and (subject := ground.subject)):
            return Ground()
        subject.tally.looked_at = subject.number
        return Ground(subject)

    async def _audit(
        self, critic: ModelCritic, mined: MinedTurn, sightings: list[Sighting], draw: Draw
    ) -> Judgment:
        subject = self._ground_of_audit(mined, sightings).subject
        answer = await self._critique(critic, mined, subject, optional=True)
        # Replies of no use count too, or a model that gives no verdict would be asked about every turn.
        draw.answered = answer.reason is None or answer.would_recur
        if answer.reason is None:
            return _by_model(mined, answer, subject, draw.chance)
        if answer.reason == "budget" and not answer.usage:
            # The last part of a ceiling may still pay for its critique, which is then no audit.
            ground = self._ground_for(mined, sightings, optional_too=False)
            return (
                await self._ask(critic, mined, sightings, ground)
                if ground
                else self._unasked(mined, sightings)
            )
        return self._unanswered(mined, sightings, answer, may_reuse=not was_reported_failed(mined))

    def _end_audit(self, draw: Draw, task: Pending) -> None:
        judgment = CLEAN if task.cancelled() or task.exception() else task.result()
        self.audits.finish(draw)
        self._metrics.audits.labels("examined" if judgment.audit else "missed").inc()

    async def _ask(
        self, critic: ModelCritic, mined: MinedTurn, sightings: list[Sighting], ground: Ground
    ) -> Judgment:
        subject = ground.subject
        if subject and not ground.optional and not (subject := await self._next_owed(sightings)):
            return self._without_model(mined, sightings[0])
        answer = await self._critique(critic, mined, subject, ground.optional)
        if answer.reason is None:
            return _by_model(mined, answer, subject, 1.0 if self._settings.critique == "all" else None)
        if not (ground.optional or subject):
            return _by_rules(mined, answer.reason, answer.usage)
        return self._unanswered(mined, sightings, answer)

    async def _critique(
        self, critic: ModelCritic, mined: MinedTurn, subject: Sighting | None, optional: bool
    ) -> Answer:
        """Keeps the critique for the other turns of `subject`, which wait for it if it is their first.

        Flights begin here and not in `judge`, so that a task which never runs strands nobody.
        """
        if subject is None:
            return await critic.critique(mined, optional)
        flight = asyncio.get_running_loop().create_future()
        if not subject.has_critique:
            self._flights.setdefault(subject.tally.id, flight)
        others_should_try = True
        try:
            answer = await critic.critique(replace(mined, signature=subject.signature), optional)
            if not (answer.critique and answer.usage):
                subject.failed(answer.reason or "model_error", answer.would_recur)
                others_should_try = answer.would_recur or (optional and answer.reason == "budget")
            elif cause_of(mined, answer.critique):
                # Only the model can tell that such a critique applies, so no other turn may have it.
                subject.failed("sampled_out", would_recur=True)
            elif answer.critique.verdict != "passed":
                general = generalise(
                    answer.critique, replace(mined, signature=subject.signature), answer.shown
                )
                self._keep(general, subject, answer.usage)
            elif not subject.has_critique:
                # What is said of a turn that passed is no advice, and asking again would cost as much.
                self._keep(NO_ADVICE, subject, answer.usage)
            return answer
        finally:
            if self._flights.get(subject.tally.id) is flight:
                del self._flights[subject.tally.id]
            flight.set_result(others_should_try)

    async def _next_owed(self, sightings: list[Sighting]) -> Sighting | None:
        """A signature to critique. While the turn's own is in flight, it waits for that instead."""
        first = sightings[0]
        for waits in range(MOST_WAITS + 1):
            for sighting in sightings:
                if sighting.is_owed and sighting.tally.id not in self._flights:
                    return sighting
            flight = self._flights.get(first.tally.id)
            if flight is None or first.has_critique or waits == MOST_WAITS:
                break
            if not await asyncio.shield(flight):
                break
        return None

    def _keep(self, critique: Critique, subject: Sighting, usage: Usage) -> None:
        kept = CritiqueState(
            id=subject.tally.id,
            reflection_id=subject.reflection_id,
            model=usage.model,
            prompt_version=usage.prompt_version,
            written_at=self._clock(),
            rationale=critique.rationale,
            proposed_change=critique.proposed_change,
            impact_assessment=critique.impact_assessment,
        )
        self._signatures.keep(subject, kept)

    def _unasked(self, mined: MinedTurn, sightings: list[Sighting]) -> Judgment:
        if not sightings:
            return CLEAN
        return self._without_model(mined, sightings[0], "sampled_out" if sightings[0].is_owed else None)

    def _unanswered(
        self, mined: MinedTurn, sightings: list[Sighting], answer: Answer, may_reuse: bool = True
    ) -> Judgment:
        """A turn that shows no failure, and for which the model could not be asked, stays clean."""
        assert answer.reason
        # Reuse would hide that this turn misled the model.
        if sightings and may_reuse and answer.reason != "unsafe_output":
            return self._without_model(mined, sightings[0], answer.reason, answer.usage)
        return _by_rules(mined, answer.reason, answer.usage) if sightings or answer.usage else CLEAN

    def _without_model(
        self,
        mined: MinedTurn,
        sighting: Sighting,
        reason: Reason | None = None,
        usage: Usage | None = None,
    ) -> Judgment:
        """Reuses the signature's critique. If it has none the rules write, for `reason` or its last one."""
        stored = sighting.tally.critique
        if not (stored and sighting.has_critique):
            return _by_rules(mined, reason or sighting.tally.reason, usage)
        if stored.proposed_change == NO_ADVICE.proposed_change:
            return _by_rules(mined, reason or "sampled_out", usage)
        if usage is None:
            usage = Usage(model=stored.model, prompt_version=stored.prompt_version, cost_usd=0.0)
            self._metrics.model_calls_saved.inc()
        critique = apply_to(stored, propose(mined))
        return Judgment("reused", "sampled_out", critique, reused_from=stored.reflection_id, usage=usage)


def _by_model(mined: MinedTurn, answer: Answer, subject: Sighting | None, chance: float | None) -> Judgment:
    """`chance` is that of an audit, which takes a verdict."""
    assert answer.critique
    cause = cause_of(mined, answer.critique)
    signature = cause.signature if cause else subject.signature if subject else None
    audit = Audit(chance=chance) if chance and answer.critique.verdict else None
    return Judgment("model", None, answer.critique, signature, usage=answer.usage, cause=cause, audit=audit)


def _by_rules(mined: MinedTurn, reason: Reason, usage: Usage | None = None) -> Judgment:
    return Judgment("rules", reason, propose(mined), usage=usage)
