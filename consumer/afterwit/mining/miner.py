"""Runs each step of mining on a turn."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Final, cast

from msgspec.structs import replace

from afterwit.contracts.events import CHECK_FAILED, DEFAULT_AGENT
from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.ranker import Ranker
from afterwit.contracts.reflection import Failure, Loop, RecalledLessons, Signal
from afterwit.mining.bounds import ends, ends_within, names_by
from afterwit.mining.calls.actions import Actions
from afterwit.mining.calls.activity import UNNAMED, Activity, read_activity
from afterwit.mining.calls.false_alarms import drop_false_alarms
from afterwit.mining.calls.recovery import setbacks_of
from afterwit.mining.calls.repeats import find_repeats
from afterwit.mining.calls.results import FailureRules
from afterwit.mining.detectors import chief_signature, detect
from afterwit.mining.detectors.detector import Evidence
from afterwit.mining.detectors.replies import phrases_in
from afterwit.mining.excerpt import excerpt_of
from afterwit.mining.failures import failure_path
from afterwit.mining.feedback import as_reported, feedback_in
from afterwit.mining.findings import work_out_findings
from afterwit.mining.mined_turn import MinedTurn
from afterwit.mining.notes import corrections_of, lessons_of, spent_in
from afterwit.mining.priority import HIGH_PRIORITY, priority_of
from afterwit.mining.ranking import features_of, ranker_signal
from afterwit.mining.repairs.comparing import Repairs
from afterwit.mining.repairs.forms import worked_in
from afterwit.mining.violations import Check, PolicyResults
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.text.tool_names import tidied
from afterwit.text.values import as_text, id_digest
from afterwit.turns.events import Event
from afterwit.turns.pairing import CALL_ENDS
from afterwit.turns.turn import Turn

_MOST_LOOPS: Final = 50
_LOOP_BYTES: Final = 10_000
_LONGEST_UNREAD: Final = 200
_NO_LESSONS: Final = RecalledLessons()


class Miner:
    def __init__(self, settings: MiningSettings, redactor: Redactor) -> None:
        self._rules = FailureRules(settings)
        self._actions = Actions(settings)
        self.ranker: Ranker | None = None
        self.check_policies: Callable[[Turn, Activity, Miner], list[Check]] | None = None
        self._excerpts = settings.excerpts
        self._scales = settings.score_scales
        self._redactor = redactor
        self._name = names_by(redactor)

    def is_failure(self, event: Event) -> bool:
        if event.operation in CALL_ENDS:
            return self._rules.error_of(event, tidied(event.tool) or UNNAMED) is not None
        return event.operation == CHECK_FAILED

    def activity_of(self, turn: Turn) -> Activity:
        activity = read_activity(turn, self._rules)
        if activity.failed:
            drop_false_alarms(activity, self._actions)
        return activity

    def mine(self, turn: Turn) -> MinedTurn:
        steps = self.mine_in_steps(turn)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return cast(MinedTurn, end.value)

    def mine_in_steps(self, turn: Turn) -> Generator[None, None, MinedTurn]:
        """Every turn yields at the same places, so that several can go through each step together."""
        name, redactor = self._name, self._redactor
        activity = self.activity_of(turn)
        agent, outcome = name(activity.agent or DEFAULT_AGENT), activity.outcome
        yield
        if activity.failed or activity.unread or outcome == "error":
            redactor = activity.inform(redactor)

        yield
        setbacks = setbacks_of(activity, self._actions) if activity.failed else []
        yield
        path: list[Failure] = []
        signature = None
        if activity.failed:
            repairs = Repairs(turn, activity.calls, self._actions, redactor, self._excerpts != "off")
            path, chief = failure_path(turn, setbacks, agent, redactor, name, repairs)
            signature = chief.signature

        yield
        loops: list[Loop] = []
        if repeats := find_repeats(activity.calls, turn.events):
            loops = [
                Loop(tool=name(call.tool), count=count) for call, count in ends(repeats.loops, _MOST_LOOPS)
            ]
            loops = ends_within(loops, _LOOP_BYTES)
        corrections = corrections_of(activity, redactor) if activity.notes else None
        bad_outcome = outcome if outcome in ("error", "incomplete") else None
        reply = activity.reply.text if activity.reply and not bad_outcome else None
        seen = Evidence(
            activity=activity,
            calls=activity.calls,
            setbacks=setbacks,
            failures=path,
            repeats=repeats,
            corrections=corrections,
            bad_outcome=bad_outcome,
            reply=reply or "",
            phrases=phrases_in(reply) if reply else [],
            redactor=redactor,
        )
        yield
        found, ranked_by = detect(turn, seen, name), None
        priority = priority_of(sum([signal.weight for signal in found]))
        if signature is None and found:
            signature = chief_signature(found, is_suspect=priority >= HIGH_PRIORITY)
        if self.ranker and (learned := self.ranker.agents.get(agent)):
            found.append(ranker_signal(learned, features_of(turn, activity.calls, found)))
            priority, ranked_by = priority_of(sum(signal.weight for signal in found)), self.ranker.version
        if feedback := activity.notes and feedback_in(activity, redactor, self._scales):
            found, signature = as_reported(feedback, found, path, signature)
            priority = priority_of(sum(signal.weight for signal in found))

        yield
        policies, broken = None, []
        if self.check_policies and (checks := self.check_policies(turn, activity, self)):
            policies = PolicyResults.of_checks(checks, activity, redactor, name)
            broken = policies.signals

        make_excerpt = None if self._excerpts == "off" else partial(self._excerpt, turn, activity, path)
        is_notable = self._excerpts == "all" or signature is not None or priority >= HIGH_PRIORITY or broken
        excerpt = make_excerpt(broken + found) if make_excerpt and is_notable else None
        yield
        worked = worked_in(activity.calls, self._actions, name)
        yield
        reflection_id = turn.reflection_id
        yield
        version = as_text(activity.agent_version).strip()
        mined = MinedTurn(
            turn=turn,
            calls=activity.calls,
            failed_calls=activity.failed,
            people=activity.people,
            policies=policies,
            make_excerpt=make_excerpt,
            reflection_id=reflection_id,
            agent=agent,
            agent_version=name(version) if version else None,
            outcome=outcome,
            turn_id=turn.turn_id and name(turn.turn_id),
            session_id=activity.session_id and name(activity.session_id),
            user_digest=id_digest(activity.user_id),
            session_digest=id_digest(activity.session_id),
            findings=[],
            unread=_unread(activity.unread, redactor) if activity.unread else None,
            tool_calls=activity.requested,
            failures=len(setbacks) + (activity.cut.failures if activity.cut else 0),
            priority=priority,
            signals=found,
            failure_path=path,
            loops=loops,
            worked=worked,
            lessons=lessons_of(activity.notes, name) if activity.notes else _NO_LESSONS,
            corrections=corrections,
            cut=activity.cut,
            feedback=feedback or None,
            spent=spent_in(turn.events, activity.calls, repeats) if activity.notes else None,
            excerpt=excerpt,
            redaction=None if self._excerpts == "off" else self._redactor.digest,
            ranker=ranked_by,
            signature=signature,
        )
        yield
        return mined if signature is None else replace(mined, findings=work_out_findings(mined))

    def _excerpt(self, turn: Turn, activity: Activity, path: list[Failure], signals: list[Signal]) -> Excerpt:
        informed = activity.inform(self._redactor)
        return excerpt_of(turn, activity, path, signals, informed, whole=self._excerpts == "all")


def _unread(given: list[Any], redactor: Redactor) -> str:
    return redactor.clip("; ".join(dict.fromkeys(map(as_text, given))), _LONGEST_UNREAD)
