"""Checks a turn against policies: at each call that they cover, or at its reply.

Calls count in the order in which they were requested, so of two parallel calls the second sees the first.
"""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, Final, NamedTuple

from afterwit.contracts import events
from afterwit.contracts.reflection import TelemetryRef, UncheckedPolicy
from afterwit.ingest.history import History, history_of
from afterwit.mining import Miner
from afterwit.mining.calls.activity import Activity, Call
from afterwit.mining.violations import Check
from afterwit.policies.expressions import EvaluationFailed, Evaluator, as_value, whole
from afterwit.policies.loading import Policy
from afterwit.turns.turn import Turn

MOST_SECONDS: Final = 0.9
"""Of CPU, for all the policies of one turn."""
_SLICE_SECONDS: Final = 0.02

_LOOKS_BACK: Final = frozenset({"calls", "said"})
_SPEAKERS: Final = {events.REQUEST: "user", events.USER_MESSAGE: "user", events.AGENT_MESSAGE: "said"}
_start = attrgetter("start")


class Scene:
    """What a policy can see of a turn and its history. Each part is worked out when it is first needed."""

    def __init__(self, turn: Turn, activity: Activity, miner: Miner) -> None:
        self.turn = turn
        self.activity = activity
        self.calls = activity.with_handoffs()
        self._miner = miner
        self._arguments: dict[int, Any] = {}

    @cached_property
    def history(self) -> History | None:
        may_have_one = any(b'"history"' in each.record for each in (self.turn.events[0], *self.activity.talk))
        return history_of(self.turn) if may_have_one else None

    def blind_spot(self, policy: Policy) -> str | None:
        """Why the policy cannot be evaluated anywhere in this turn."""
        if self.activity.unread and not policy.reads <= {"tool", "args"}:
            return "unread"
        if policy.reads & _LOOKS_BACK:
            if self.activity.cut or (self.history and self.history.cut):
                return "cut"
            if self.history is None and self.activity.session_id:
                return "no_history"
        if policy.is_about_the_reply:
            reply = self.activity.reply
            if reply is None or (reply.text is None and "reply" in policy.reads):
                return "no_reply"
        return None

    def holds(self, policy: Policy, call: Call | None) -> bool:
        """At a call, or with None at the reply. Raises `EvaluationFailed`."""
        index = call.start if call else self._reply_index()
        variables = {name: self._variable(name, call, index) for name in policy.reads}
        evaluator = self._with_calls if "calls" in policy.reads else self._without_calls
        return evaluator.holds(policy.expression, variables)

    def hides_result_of(self, call: Call) -> bool:
        ending = None if call.end is None else self.turn.events[call.end]
        return ending is not None and ending.status == events.RESULT_HIDDEN and ending.result is None

    def _variable(self, name: str, call: Call | None, index: int) -> Any:
        if name == "calls":
            return len(self._earlier[0]) + bisect_left(self._worked, index, key=_start)
        if name in ("user", "said"):
            messages = self._messages[name]
            if before := bisect_left(messages, (index,)):
                return whole(messages[before - 1][1])
            return whole(self._earlier[1].get(name, ""))
        if call is None:
            return whole((self.activity.reply and self.activity.reply.text) or "")
        if name == "result":
            return as_value(call.result) if _has_worked(call) else None
        if name == "args" and index not in self._arguments:
            self._arguments[index] = as_value(call.request.arguments)
        return self._arguments[index] if name == "args" else whole(call.tool)

    def _reply_index(self) -> int:
        """In a transcript the user's thanks may follow the reply, which is then a message too."""
        reply, said = self.activity.reply, self._messages["said"]
        if (
            reply
            and said
            and said[-1][1] == reply.text
            and all(each.start < said[-1][0] for each in self.calls)
        ):
            return said[-1][0]
        return self.activity.reply_index

    @cached_property
    def _worked(self) -> list[Call]:
        return list(filter(_has_worked, self.calls))

    @cached_property
    def _messages(self) -> dict[str, list[tuple[int, str]]]:
        found: dict[str, list[tuple[int, str]]] = {"user": [], "said": []}
        for index, event in enumerate(self.turn.events):
            if event.operation in _SPEAKERS and event.text and not (event.kind or "").startswith("system:"):
                found[_SPEAKERS[event.operation]].append((index, event.text))
        return found

    @cached_property
    def _earlier(self) -> tuple[list[Call], dict[str, str]]:
        """The history's calls that worked, and each side's last message in it."""
        if not (self.history and self.history.events):
            return [], {}
        turn = Turn(TelemetryRef(trace_id="history"), None, self.history.events)
        scene = Scene(turn, self._miner.activity_of(turn), self._miner)
        return scene._worked, {name: each[-1][1] for name, each in scene._messages.items() if each}

    @cached_property
    def _with_calls(self) -> Evaluator:
        return Evaluator([*map(_as_value, self._earlier[0]), *map(self._as_recorded, self._worked)])

    @cached_property
    def _without_calls(self) -> Evaluator:
        return Evaluator([])

    def _as_recorded(self, call: Call) -> dict[str, Any]:
        """A hidden result is left out, so that reading it is an error and decides nothing."""
        value = _as_value(call)
        if self.hides_result_of(call):
            del value["result"]
        return value


class _Work(NamedTuple):
    policy: Policy
    check: Check
    points: deque[Call | None]
    """The calls that are yet to be checked. None is the reply."""


def check_turn(policies: Sequence[Policy], turn: Turn, activity: Activity, miner: Miner) -> list[Check]:
    """One for each policy that binds the turn's agent, or a role that made a call in it."""
    scene = Scene(turn, activity, miner)
    checks, waiting = _plan(policies, scene)
    deadline = time.thread_time() + MOST_SECONDS if waiting else 0
    # They take turns, so that a costly policy cannot starve the rest.
    while waiting and (now := time.thread_time()) < deadline:
        work = waiting.popleft()
        _evaluate(work, scene)
        while work.points and time.thread_time() < now + _SLICE_SECONDS:
            _evaluate(work, scene)
        if work.points:
            waiting.append(work)
    for work in waiting:
        _give_up(work.check, "error", f"the turn's policies took over {MOST_SECONDS} s")
    return checks


def _plan(policies: Sequence[Policy], scene: Scene) -> tuple[list[Check], deque[_Work]]:
    agent = scene.activity.agent or events.DEFAULT_AGENT
    tools = {call.tool for call in scene.calls}
    roles = sorted({call.request.agent or agent for call in scene.calls} - {agent})
    checks, works = [], deque[_Work]()
    for policy in policies:
        bound = [agent] if policy.binds(agent) else list(filter(policy.binds, roles))
        if not bound or (policy.is_about_the_reply and bound != [agent]):
            continue
        points: list[Call | None] = [None] * policy.is_about_the_reply
        if covered := set(filter(policy.covers, tools)):
            calls = (call for call in scene.calls if call.tool in covered)
            points += (call for call in calls if bound == [agent] or call.request.agent in bound)
        checks.append(check := Check(policy.id, policy.text, policy.version, bound[0], bool(points)))
        if reason := scene.blind_spot(policy):
            _give_up(check, reason)
        elif points:
            works.append(_Work(policy, check, deque(points)))
        if scene.activity.unread:
            _give_up(check, "unread")
    return checks, works


def _evaluate(work: _Work, scene: Scene) -> None:
    call, check = work.points.popleft(), work.check
    try:
        if call and "result" in work.policy.reads and scene.hides_result_of(call):
            _give_up(check, "hidden")
        elif not scene.holds(work.policy, call) and check.step is None:
            check.step = scene.turn.step_of(call.start if call else scene.activity.reply_index)
            check.tool = call.tool if call else None
    except (EvaluationFailed, RecursionError) as error:
        _give_up(check, "error", str(error))


def _give_up(check: Check, reason: str, error: str | None = None) -> None:
    check.unchecked = check.unchecked or UncheckedPolicy(policy=check.policy, reason=reason, error=error)


def _as_value(call: Call) -> dict[str, Any]:
    return {
        "tool": whole(call.tool),
        "args": as_value(call.request.arguments),
        "result": as_value(call.result),
    }


def _has_worked(call: Call) -> bool:
    return call.end is not None and call.error is None
