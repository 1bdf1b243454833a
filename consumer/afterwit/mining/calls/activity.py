"""One pass over a turn's events: pairs calls with their results, and sorts out the rest.

A result pairs with the oldest open call that has its `call_id`, or its tool where an id is missing; with
none, it is a call of its own. Calls and checks of a `system:` kind inside a user's turn are left out. A
failure belongs to the agent that made the call, and a failed check to the role that was reviewed.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, Final

import msgspec

from afterwit.contracts.events import (
    AGENT_MESSAGE,
    CALL_COMPLETED,
    CALL_STARTED,
    CHECK_FAILED,
    EVENTS_CUT,
    GATE_BLOCKED,
    REPLY,
    REQUEST,
    RESULT_HIDDEN,
    USER_MESSAGE,
)
from afterwit.contracts.reflection import Cut, Outcome
from afterwit.mining.calls.purposes import (
    FINAL_ANSWER,
    Purpose,
    declared_purpose,
    purpose_of,
    purpose_of_transfer,
)
from afterwit.mining.calls.results import NO_MESSAGE, FailureRules
from afterwit.text.redaction import People, Redactor
from afterwit.text.tool_names import LONGEST_NAME, tidied
from afterwit.text.values import as_text
from afterwit.turns.events import Event
from afterwit.turns.pairing import CALL_ENDS, OpenCalls
from afterwit.turns.turn import Turn

UNNAMED: Final = "unknown"

_TALK: Final = frozenset({REQUEST, USER_MESSAGE, AGENT_MESSAGE})
_WORK: Final = CALL_ENDS | _TALK | {CALL_STARTED, CHECK_FAILED}
_CONTROL, _TRANSFER = Purpose.CONTROL, Purpose.TRANSFER
_record = attrgetter("record")


class Call(msgspec.Struct, gc=False):
    """A call, or a failed check. `start` and `end` are indexes of events. Nothing in it is redacted."""

    tool: str
    purpose: Purpose
    start: int
    request: Event
    number: int | None = None
    end: int | None = None
    result: Any = None
    error: str | None = None
    attempts: Any = None  # Kept by `Actions.attempts_of`.


class Activity(msgspec.Struct, gc=False):
    """What a turn holds. `failed` is in the order in which the calls were requested."""

    people: People
    calls: list[Call] = []
    failed: list[Call] = []
    handoffs: list[Call] = []
    talk: list[Event] = []
    notes: list[Event] = []
    reply: Event | None = None
    reply_index: int = 0
    agent: str | None = None
    agent_version: Any = None
    session_id: str | None = None
    user_id: Any = None
    unread: list[Any] = []
    cut: Cut | None = None
    requested: int = 0  # All calls, those in gaps too.
    hidden: int = 0  # Results that the instrumentation left out.
    last_cut_call: int = -1  # The index of the last gap that held a call.
    informed: Redactor | None = None

    def inform(self, redactor: Redactor) -> Redactor:
        """One that knows the turn's secrets and people. That takes work, so ask only for text that leaves."""
        self.informed = self.informed or redactor.knowing(self._inputs(), self.people)
        return self.informed

    def with_handoffs(self) -> list[Call]:
        """The calls, and those that hand over to another agent, which mining does not count."""
        handoffs = [call for call in self.handoffs if call.tool != FINAL_ANSWER]
        return sorted(self.calls + handoffs, key=attrgetter("start")) if handoffs else self.calls

    def _inputs(self) -> Iterator[Any]:
        """Where a secret that an error echoes may first have been named, likeliest first."""
        for call in chain(self.failed, self.calls):
            yield call.request.arguments
        for event in self.talk:
            yield event.text
        for call in self.calls:
            yield call.result
        if self.talk and b'"history"' in self.talk[0].record:
            yield self.talk[0].some_fields("history".__eq__)

    @property
    def outcome(self) -> Outcome:
        if self.reply is None:
            return "incomplete"
        if self.reply.ok is False or self.reply.fatal_error:
            return "error"
        return "paused" if self.reply.paused else "replied"


def read_activity(turn: Turn, rules: FailureRules) -> Activity:
    activity = Activity(People(map(_record, turn.events)))
    calls, failed = activity.calls, activity.failed
    # Most calls end before the next one starts, and never enter `waiting`.
    latest: Call | None = None
    waiting: OpenCalls[Call] = OpenCalls()
    blocked: Call | None = None
    requested = 0
    after_gap = False
    agent = session_id = version = None

    for index, event in enumerate(turn.events):
        operation = event.operation
        if event.user_id is not None and activity.user_id in (None, ""):
            activity.user_id = event.user_id
        if event.unread:
            activity.unread.append(event.unread)
        if event.kind is not None and event.kind.startswith("system:"):
            if operation in _WORK:
                continue
        elif not agent:
            agent = event.agent
        session_id = session_id or event.session_id
        if version is None:
            version = event.agent_version

        if operation == CALL_STARTED:
            if latest is not None:
                waiting.add(latest.start, latest.request, latest)
            latest = _call(event, index)
            after_gap = False
            if latest.purpose is not _CONTROL:
                latest.number = requested = requested + 1
                calls.append(latest)
            else:
                activity.handoffs.append(latest)
        elif operation in CALL_ENDS:
            call, latest = latest, None
            if (
                call is None
                or waiting.by_index
                or call.request.call_id != event.call_id
                or call.tool != event.tool
            ):
                if call is not None:
                    waiting.add(call.start, call.request, call)
                call = waiting.take(event)
            if call is None:
                if blocked is not None and _reports_block(event, blocked, rules):
                    blocked = None
                    continue
                call = _call(event, index)
                if call.purpose is not _CONTROL:
                    started_in_gap = after_gap and operation == CALL_COMPLETED and _has_starts(calls)
                    requested += not started_in_gap
                    after_gap = False
                    call.number = requested
                    calls.append(call)
                else:
                    activity.handoffs.append(call)
            call.end, call.result = index, event.result
            if call.number is None:
                call.error = rules.error_of(event, call.tool)
            else:
                if event.status == RESULT_HIDDEN and event.result is None:
                    activity.hidden += 1
                call.error = rules.error_of(event, call.tool)
                if call.error is not None:
                    failed.append(call)
                    blocked = call if operation == GATE_BLOCKED and call.start < index else None
        elif operation in _TALK:
            activity.talk.append(event)
        elif operation == REPLY:
            activity.reply, activity.reply_index = event, index
        elif operation == CHECK_FAILED:
            error = as_text(event.error) or event.reason or event.text or NO_MESSAGE
            name = tidied(event.check) or tidied(event.tool) or "check"
            failed.append(Call(name, Purpose.OTHER, index, event, None, index, None, error))
        elif operation == EVENTS_CUT:
            gap = _add_gap(activity, event, index)
            requested += gap
            after_gap = gap > 0
        else:
            activity.notes.append(event)

    if calls and activity.talk and b"annotations" in activity.talk[0].record:
        _take_declared_purposes(turn, calls)
    if len(failed) > 1:
        failed.sort(key=lambda call: call.start)
    activity.agent, activity.session_id, activity.requested = agent, session_id, requested
    activity.agent_version = version
    return activity


def _call(event: Event, index: int) -> Call:
    given = event.tool or UNNAMED
    tool, purpose = _named(given) if len(given) <= LONGEST_NAME else (given, purpose_of(given[:LONGEST_NAME]))
    if purpose is _TRANSFER:
        purpose = purpose_of_transfer(event.arguments)
    return Call(tool, purpose, index, event)


@lru_cache(maxsize=4096)
def _named(given: str) -> tuple[str, Purpose]:
    tool = tidied(given) or UNNAMED
    return tool, purpose_of(tool[:LONGEST_NAME])


def _take_declared_purposes(turn: Turn, calls: list[Call]) -> None:
    """What a tool says of itself outweighs its name, before which an MCP client may put its server's."""
    declared = {tool.name: declared_purpose(tool.annotations) for tool in turn.declared_tools}
    for call in calls:
        if call.purpose is not Purpose.TO_PERSON:
            call.purpose = (
                declared.get(call.tool) or declared.get(call.tool.rpartition("__")[2]) or call.purpose
            )


def _has_starts(calls: list[Call]) -> bool:
    """Some producers report only results."""
    return bool(calls) and calls[0].request.operation == CALL_STARTED


def _reports_block(event: Event, blocked: Call, rules: FailureRules) -> bool:
    """Whether this is the failed result of a call that a gate has already ended."""
    return (
        event.operation != GATE_BLOCKED
        and event.call_id == blocked.request.call_id
        and tidied(event.tool) in (None, blocked.tool)
        and rules.error_of(event, blocked.tool) is not None
    )


def _add_gap(activity: Activity, event: Event, index: int) -> int:
    """Returns how many calls the gap held."""
    fields = event.fields()
    events, calls, failures = (_count(fields.get(name)) for name in ("events", "calls", "failures"))
    before = activity.cut or Cut(events=0, calls=0, failures=0)
    activity.cut = Cut(
        events=before.events + events, calls=before.calls + calls, failures=before.failures + failures
    )
    if calls:
        activity.last_cut_call = index
    return calls


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 2**40 else 0
