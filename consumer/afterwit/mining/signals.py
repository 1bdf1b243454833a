"""The findings behind a turn's priority."""

import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.contracts.events import AGENT_MESSAGE, RESULT_HIDDEN
from afterwit.contracts.reflection import Corrections, Failure, Signal
from afterwit.mining.bounds import ends
from afterwit.mining.calls.activity import Activity, Call
from afterwit.mining.calls.purposes import Purpose
from afterwit.mining.calls.recovery import Setback
from afterwit.mining.detectors.loops import Repeats
from afterwit.mining.detectors.replies import Phrase, phrases_in, unsupported_figures
from afterwit.mining.priority import LONG_TURN, weight_of
from afterwit.mining.signatures.recipe import failure_signature, signature_of
from afterwit.mining.wording import Names, described
from afterwit.text.redaction import Redactor
from afterwit.text.values import as_text
from afterwit.turns.turn import Turn

# Common in good turns too, so each is a kind of failure only where the priority is high.
SUSPICIONS: Final = frozenset({"admits_defeat", "lacks_means", "unsupported_numbers", "empty_results"})
HIDDEN_RESULTS: Final = "hidden_results"
_PRECEDENCE: Final = {"loop": 3, "run_error": 2, "incomplete": 2, "postmortem": 1}
_MOST_LOOP_SIGNALS: Final = 4
_READS, _WRITES = Purpose.READS, Purpose.WRITES

_SHORT: Final = 80
_NOTHING_FOUND = re.compile(
    r"""(?:\[\]|\{\}|null|None|\{["']\w+["']: ?\[\]\})$"""
    r"|\(?(?:[Nn]o|0) (?:\w+ ){0,3}(?:found|match|results|rows)"
)


class Signals:
    """Collects one turn's signals."""

    __slots__ = ("_activity", "_name", "_turn", "found")

    def __init__(self, turn: Turn, activity: Activity, name: Names) -> None:
        self.found: list[Signal] = []
        self._turn = turn
        self._activity = activity
        self._name = name

    def of_failures(self, count: int, path: list[Failure]) -> None:
        self._add("failures", count)
        if unrecovered := [failure for failure in path if not failure.recovered]:
            self._add("unrecovered_failure")
            # That something does not exist is often the answer.
            if any(
                failure.recovery == "gave up" and failure.category != "not_found" for failure in unrecovered
            ):
                self._add("gave_up")

    def of_repeats(self, repeats: Repeats) -> None:
        """Each looping tool has a signal, for its signature; only the first adds weight."""
        by_tool = {call.tool: call for call, _ in repeats.loops}
        for position, call in enumerate(ends(list(by_tool.values()), _MOST_LOOP_SIGNALS)):
            signal = self._add_kind("loop", call)
            if position:
                signal.weight = 0.0
        if repeats.cycle:
            self._add_kind("cycle", min(repeats.cycle, key=lambda call: call.tool))

    def of_error(self, redactor: Redactor) -> None:
        reply = self._activity.reply
        error = reply.fatal_error if reply and not isinstance(reply.fatal_error, bool) else None
        signal = self._add("run_error")
        # A signal has no second signature, so it keeps to version 1.
        signal.pattern = described(as_text(error), redactor)[2]
        signal.signature = failure_signature("", "run_error", signal.pattern)
        signal.step = self._turn.step_of(self._activity.reply_index)

    def of_missing_end(self) -> None:
        self._add_kind("incomplete").step = self._turn.step_of(len(self._turn.events) - 1)

    def of_corrections(self, corrections: Corrections) -> None:
        if corrections.postmortem:
            self._add("postmortem").signature = signature_of("postmortem", corrections.postmortem.category)
        if corrections.escalations:
            self._add_kind("escalated")
        if corrections.ceilings:
            signal = self._add("ceiling")
            signal.pattern = corrections.ceilings[-1]
            signal.signature = signature_of("ceiling", signal.pattern)

    def of_calls(self) -> None:
        writes = hidden = 0
        empty = []
        for call in self._activity.calls:
            if (result := call.result) is None:
                hidden += self._is_hidden(call)
            if call.purpose is _WRITES:
                writes += 1
            elif call.error is not None or result is None:
                continue
            elif type(result) is str:
                # Tools that only think or act return "" when all is well.
                if len(result) < _SHORT and (
                    _NOTHING_FOUND.match(result) if result else call.purpose is _READS
                ):
                    empty.append(call)
            elif result == [] or (type(result) is dict and len(result) < 3 and _holds_nothing(result)):
                empty.append(call)
        if hidden:
            # It says how little is known, not how likely a failure is, so it has no weight.
            self.found.append(Signal(name=HIDDEN_RESULTS, count=hidden))
        if writes:
            self._add("writes", writes)
        if empty:
            self._point_at(self._add("empty_results", len(empty)), empty[-1])
        if self._activity.requested > LONG_TURN:
            self._add("long_turn", self._activity.requested)

    def of_reply(self, reply: str, setbacks: list[Setback]) -> None:
        if not (phrases := phrases_in(reply)):
            return
        step = self._turn.step_of(self._activity.reply_index)
        if Phrase.DEFEAT in phrases:
            self._add("admits_defeat").step = step
        if Phrase.LACK in phrases:
            self._add("lacks_means").step = step
        # The figures of a turn that shows no results, or not all of them, cannot be checked.
        checkable = Phrase.NUMBER in phrases and self._activity.cut is None and self._shows_results()
        if checkable and (figures := unsupported_figures(reply, self._sources())):
            self._add("unsupported_numbers", figures).step = step
        claims_success = Phrase.SUCCESS in phrases and Phrase.TROUBLE not in phrases
        if claims_success and (undone := _left_undone(setbacks, self._activity.calls)):
            self._add_kind("false_success", undone).step = step

    def strongest_kind(self, suspect: bool) -> str | None:
        """The signature of the strongest signal that has one. With `suspect`, weak signals may get one."""
        kinds = [signal for signal in self.found if signal.signature]
        if not kinds and suspect:
            kinds = [signal for signal in self.found if signal.name in SUSPICIONS]
            for signal in kinds:
                signal.signature = signature_of(signal.name, signal.tool or "")
        if not kinds:
            return None
        return max(kinds, key=lambda signal: (_PRECEDENCE.get(signal.name, 0), signal.weight)).signature

    def _is_hidden(self, call: Call) -> bool:
        return call.end is not None and self._turn.events[call.end].status == RESULT_HIDDEN

    def _shows_results(self) -> bool:
        return any(call.result is not None for call in self._activity.calls)

    def _sources(self) -> Iterator[Any]:
        for event in self._activity.talk:
            if event.operation != AGENT_MESSAGE:
                yield event.text
        for call in reversed(self._activity.calls):
            yield call.error or call.result

    def _add(self, name: str, count: int = 1) -> Signal:
        signal = Signal(name=name, count=count, weight=weight_of(name, count))
        self.found.append(signal)
        return signal

    def _add_kind(self, name: str, call: Call | None = None) -> Signal:
        signal = self._add(name)
        if call:
            self._point_at(signal, call)
        signal.signature = signature_of(name, signal.tool or "")
        return signal

    def _point_at(self, signal: Signal, call: Call) -> None:
        signal.tool = self._name(call.tool)
        signal.step = self._turn.step_of(call.start)
        if call.request.agent and call.request.agent != self._activity.agent:
            signal.agent = self._name(call.request.agent)


def _holds_nothing(result: dict[str, Any]) -> bool:
    """Such as `{"hits": [], "total": 0}`."""
    return [] in result.values() and not any(result.values())


def _left_undone(setbacks: list[Setback], calls: list[Call]) -> Call | None:
    """The last failure after which nothing was done that a claim of success could be about."""
    acted = (call.start for call in calls if call.error is None and call.purpose is not _READS)
    last_done = max(acted, default=-1)
    for setback in reversed(setbacks):
        call: Call = setback.call
        # Another tool may make up for a read that failed. A check's later passing is never reported.
        is_change = call.number is not None and call.purpose is not _READS
        if not setback.recovered and (
            setback.recovery == "gave up" or (is_change and call.start > last_done)
        ):
            return call
    return None
