"""Builds a turn's reflection from what mining finds, redacted and bounded."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Final

from afterwit.contracts.events import CHECK_FAILED, DEFAULT_AGENT, GATE_BLOCKED
from afterwit.contracts.reflection import Category, Failure, Loop, Reflection, Signal
from afterwit.core.events import Event
from afterwit.core.mining.bounds import ends, ends_within
from afterwit.core.mining.calls import CALL_ENDS, UNNAMED, read_activity
from afterwit.core.mining.categories import TRANSIENT, category_of
from afterwit.core.mining.gist import cause_offset
from afterwit.core.mining.loops import find_repeats
from afterwit.core.mining.notes import corrections_of, lessons_of
from afterwit.core.mining.recovery import Setback, setbacks_of
from afterwit.core.mining.results import FailureRules
from afterwit.core.mining.signatures import failure_signature, pattern_of, signature_of
from afterwit.core.mining.tools import LONGEST_NAME
from afterwit.core.priority import WEIGHTS, priority_of
from afterwit.core.redaction import Redactor
from afterwit.core.turn import Turn
from afterwit.settings.mining import MiningSettings

_LONGEST_ERROR: Final = 500
_ERROR_READ: Final = 2000
_MOST_FAILURES: Final = 200
_FAILURE_BYTES: Final = 90_000


class Miner:
    def __init__(self, settings: MiningSettings, redactor: Redactor) -> None:
        self._rules = FailureRules(settings)
        self._redactor = redactor
        self._short_name = lru_cache(maxsize=4096)(lambda name: redactor.clip(name, LONGEST_NAME))

    def is_failure(self, event: Event) -> bool:
        if event.operation in CALL_ENDS:
            return self._rules.error_of(event, event.tool or UNNAMED) is not None
        return event.operation == CHECK_FAILED

    def mine(self, turn: Turn) -> Reflection:
        activity = read_activity(turn.events, self._rules)
        agent = self._name(activity.agent or DEFAULT_AGENT)
        setbacks = setbacks_of(activity) if activity.failed else []
        path = [self._failure(turn, s, agent) for s in ends(setbacks, _MOST_FAILURES)]
        path = ends_within(path, _FAILURE_BYTES)
        repeats = find_repeats(activity.calls)
        loops = (
            [Loop(tool=self._name(c.tool), count=n) for c, n in ends(repeats.loops, 20)] if repeats else []
        )
        corrections = corrections_of(activity.notes, self._redactor)
        signals = [
            Signal(
                name="loop", weight=WEIGHTS["loop"], signature=signature_of("loop", loop.tool), tool=loop.tool
            )
            for loop in loops[:1]
        ]
        for name, holds in (
            ("run_error", activity.outcome == "error"),
            ("incomplete", activity.outcome == "incomplete"),
            ("postmortem", corrections and corrections.postmortem),
        ):
            if holds:
                signals.append(Signal(name=name, weight=WEIGHTS[name], signature=signature_of(name)))
        unrecovered = [failure for failure in path if not failure.recovered]
        subjects = unrecovered[-1:] or path[-1:] or signals
        signature = subjects[0].signature if subjects else None
        if unrecovered:
            signals.append(Signal(name="unrecovered_failure", weight=WEIGHTS["unrecovered_failure"]))
        time = turn.time
        return Reflection(
            reflection_id=turn.reflection_id,
            agent=agent,
            outcome=activity.outcome,
            timestamp=None if time is None else datetime.fromtimestamp(time, UTC),
            turn_id=turn.turn_id and self._name(turn.turn_id),
            session_id=activity.session_id and self._name(activity.session_id),
            telemetry_ref=turn.ref,
            tool_calls=activity.requested,
            failures=len(setbacks) + (activity.cut.failures if activity.cut else 0),
            priority=priority_of(signals),
            signals=signals,
            failure_path=path,
            loops=loops,
            lessons=lessons_of(activity.notes, self._name),
            corrections=corrections,
            cut=activity.cut,
            signature=signature,
        )

    def _name(self, name: str) -> str:
        return (
            self._short_name(name) if len(name) <= LONGEST_NAME else self._redactor.clip(name, LONGEST_NAME)
        )

    def _failure(self, turn: Turn, setback: Setback, agent: str) -> Failure:
        call = setback.call
        index = call.end or 0
        event, raw = turn.events[index], call.error or ""
        cause = self._redactor.clip(raw[cause_offset(raw) :], _ERROR_READ)
        pattern = pattern_of(cause, call.request.arguments)
        category: Category = (
            "check_failed"
            if call.number is None
            else "blocked"
            if event.operation == GATE_BLOCKED
            else category_of(pattern)
        )
        tool = self._name(call.tool)
        role = call.request.agent or event.agent
        return Failure(
            call=call.number,
            step=turn.step_of(index),
            tool=tool,
            error=cause[:_LONGEST_ERROR],
            recovery=setback.recovery,
            recovered=setback.recovered,
            signature=failure_signature(tool, category, pattern),
            agent=self._name(role) if role else agent,
            category=category,
            transient=category in TRANSIENT,
            pattern=pattern,
            by=event.by and self._name(event.by),
        )
