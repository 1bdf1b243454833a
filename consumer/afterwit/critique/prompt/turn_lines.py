"""The agent's instructions and tools, the history and the turn's events, as whole as a budget allows.

All long texts are clipped by one measure, which is raised until the budget is used. Instructions get many
times that measure, what people and the agent said several times, and an ordinary result once.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from afterwit.contracts.events import AGENT_MESSAGE, CALL_STARTED, FEEDBACK, MODEL_CALL, REPLY, USER_MESSAGE
from afterwit.critique.prompt.compacting import Compactor
from afterwit.critique.prompt.data_lines import NAME_LENGTH, data_line, tokens_in
from afterwit.critique.prompt.salience import by_salience
from afterwit.ingest.history import history_of
from afterwit.mining import MinedTurn
from afterwit.mining.calls.purposes import Purpose
from afterwit.mining.calls.results import message_of
from afterwit.text.redaction import Redactor
from afterwit.text.values import as_text, parsed
from afterwit.turns.events import Event
from afterwit.turns.turn import DeclaredTool

_INSTRUCTIONS, _SPOKEN, _RESULT, _UNUSED_TOOL = 32.0, 3.0, 1.0, 0.25
_LEAST_MEASURE = 30
_LEAST_READ = 20_000
_MOST_FIELDS = 24
_MOST_TOOLS = 200
_GAP_TOKENS = 12
# At the least measure, each may fill this much of the room. The rest is for longer texts.
_TOOLS_SHARE, _HISTORY_SHARE, _EVENTS_SHARE = 0.15, 0.2, 0.75
_MOST_LANDMARKS = 24
_AROUND_LANDMARK = 110
_NOT_SHOWN = frozenset(
    {"trace_id", "turn_id", "session_id", "timestamp", "step", "operation", "call_id"}
    | {"agent_version", "instructions", "tools", "not_in_id", "history", "user_id"}
)
_ID = re.compile(r"(?=[\w#-]{0,20}\d)[\w#-]{5,40}")


class _Text(NamedTuple):
    """A field that may be clipped. `whole` is what it shows if it need not be."""

    text: str
    weight: float
    whole: Any
    landmarks: tuple[str, ...] = ()

    def within(self, measure: int) -> Any:
        length = int(measure * self.weight)
        return self.whole if len(self.text) <= length else _clipped(self.text, length, self.landmarks)


_Fields = dict[str, Any]


def turn_lines(
    mined: MinedTurn, key: list[int], redactor: Redactor, room: int
) -> tuple[list[str], list[str], list[str]]:
    """The redacted lines of the agent, the history and the events, with a line for each gap."""
    reader = _FieldRedactor(mined, redactor, longest=max(4 * room, _LEAST_READ))
    instructions = mined.turn.instructions
    agent = [{"instructions": reader.text(instructions, _INSTRUCTIONS)}] if instructions else []
    agent += _tools(mined, reader, _TOOLS_SHARE * room)
    history = _history(mined, reader, _HISTORY_SHARE * room)

    shown: dict[int, _Fields] = {}
    events, important = mined.turn.events, set(key)
    listed = [event.operation not in (FEEDBACK, MODEL_CALL) or bool(event.text) for event in events]
    left = _EVENTS_SHARE * room - tokens_in(_lines([*agent, *history], _LEAST_MEASURE))
    for index in filter(listed.__getitem__, by_salience(mined, key)):
        fields = reader.event(index, index in important)
        # Only an event with no neighbour on show can split a gap in two.
        gap = 0 if index - 1 in shown or index + 1 in shown else _GAP_TOKENS
        left -= tokens_in(_lines([fields], _LEAST_MEASURE)) + gap
        if left < 0 and shown:
            break
        shown[index] = fields

    trace: list[_Fields | str] = []
    expected, compactor = 0, Compactor()
    for index in [*sorted(shown), len(events)]:
        if left_out := sum(listed[expected:index]):
            trace.append(f"({left_out} events left out)")
        if index in shown:
            if index - 1 not in shown and "operation" not in shown[index]:
                shown[index]["tool"] = redactor.clip(events[index].tool or "", NAME_LENGTH)
            trace.append(_compacted(shown[index], compactor))
        expected = index + 1

    def tokens_at(measure: int) -> int:
        return tokens_in(_lines([*agent, *history, *trace], measure))

    measure = 16 * room
    if tokens_at(measure) > room:
        measure = bisect(range(1, measure), room, key=tokens_at)
    return _lines(agent, measure), _lines(history, measure), _lines(trace, measure)


def _tools(mined: MinedTurn, reader: "_FieldRedactor", room: float) -> list[_Fields]:
    """As they were declared, which a provider can cache; but if not all fit, those that were used first."""
    declared, used = mined.turn.declared_tools, {call.tool for call in mined.calls}
    for tools in (declared, sorted(declared, key=lambda tool: tool.name not in used)):
        shown = list(_fitting((reader.tool(tool, tool.name in used) for tool in tools[:_MOST_TOOLS]), room))
        if len(shown) == len(declared):
            break
    return shown


def _history(mined: MinedTurn, reader: "_FieldRedactor", room: float) -> list[_Fields | str]:
    """The newest that fit. The model is told of a gap, or it would fault the agent for what it cannot see."""
    if (history := history_of(mined.turn)) is None:
        return ["(any earlier turns were not recorded)"] if mined.session_id else []
    kept = list(_fitting(map(reader.earlier, reversed(history.events)), room))
    gap = ["(earlier messages left out)"] if history.cut or len(kept) < len(history.events) else []
    return [*gap, *(_compacted(fields, Compactor()) for fields in reversed(kept))]


class _FieldRedactor:
    """Redacts each field once, to the greatest length that could be shown."""

    def __init__(self, mined: MinedTurn, redactor: Redactor, longest: int) -> None:
        self._mined = mined
        self._redactor = redactor
        self._longest = longest
        at_once = (call for call in mined.calls if call.end == call.start + 1 and call.error is None)
        self._answers_at_once = {call.end for call in at_once}
        # Where calls overlap, a number says which result is whose.
        self._numbers = {
            index: call.number
            for call in mined.calls
            if call.end not in (call.start, call.start + 1)
            for index in (call.start, call.end)
        }
        # What the agent went on to change or to say is what a reader will look for in earlier results.
        used = [call.request.arguments for call in mined.calls if call.purpose is Purpose.WRITES]
        said = [event.text for event in mined.turn.events if event.operation in (AGENT_MESSAGE, REPLY)]
        latest = used[::-1][:_MOST_LANDMARKS] + said[::-1][:_MOST_LANDMARKS]
        ids = (found for value in latest for found in _ID.findall(as_text(value)[:2000]))
        self._landmarks = tuple(islice(dict.fromkeys(ids), _MOST_LANDMARKS))

    def text(self, value: Any, weight: float) -> _Text:
        text = as_text(value)
        if isinstance(value, str) or len(text) > self._longest:
            text = self._redactor.clip_middle(text, self._longest)
            return _Text(text, weight, text)
        whole = self._redactor.value(value)
        return _Text(as_text(whole), weight, whole)

    def tool(self, tool: DeclaredTool, is_used: bool) -> _Fields:
        fields: _Fields = {"tool": self._redactor.clip(tool.name, NAME_LENGTH)}
        if tool.description:
            fields["description"] = self.text(tool.description, _SPOKEN if is_used else _RESULT)
        if tool.parameters:
            fields["parameters"] = self._payload(tool.parameters, _RESULT if is_used else _UNUSED_TOOL)
        return _compacted(fields, Compactor())

    def earlier(self, event: Event) -> _Fields:
        """An event of the history. It has no step, since it is no evidence against this turn."""
        if event.operation in (USER_MESSAGE, AGENT_MESSAGE):
            return {event.operation: self.text(event.text or "", _SPOKEN)}
        fields: _Fields = {"tool": self._redactor.clip(event.tool or "", NAME_LENGTH)}
        if event.operation == CALL_STARTED:
            return fields | {"arguments": self.text(event.arguments, _SPOKEN)}
        if event.error is not None:
            return fields | {"error": self.text(event.error, _RESULT)}
        return fields | {"result": self._payload(event.result, _RESULT)}

    def event(self, index: int, is_key: bool) -> _Fields:
        turn, clip = self._mined.turn, self._redactor.clip
        event = turn.events[index]
        stated = {name: value for name, value in event.fields().items() if name not in _NOT_SHOWN}
        if event.agent == self._mined.agent:
            del stated["agent"]
        fields: _Fields = {"step": turn.step_of(index)}
        # Arguments show that a line is a call, and a result directly after it needs no heading.
        if index in self._answers_at_once and event.result is not None:
            stated.pop("tool", None)
        elif event.operation != CALL_STARTED or event.arguments is None:
            fields["operation"] = clip(event.operation, NAME_LENGTH)
        fields["call"] = self._numbers.get(index)
        # However many unknown fields there are, they never crowd out the known ones.
        for name in sorted(stated, key=lambda name: not hasattr(event, name))[:_MOST_FIELDS]:
            value = stated[name]
            if name == "result":
                fields[name] = self._payload(value, _SPOKEN if is_key else _RESULT)
            elif hasattr(event, name):
                fields[name] = self.text(value, _SPOKEN)
            else:
                # With its name, which may be all that marks it as a secret.
                (hidden,) = self._redactor.value({name: self.text(value, _RESULT).whole}).values()
                fields.setdefault(clip(name, NAME_LENGTH), _Text(as_text(hidden), _RESULT, hidden))
        return fields

    def _payload(self, result: Any, weight: float) -> _Text:
        """Its `whole` is the parsed result, for `_compacted` to write."""
        message = message_of(result)
        is_json = message.startswith(("{", "[")) and len(message) <= self._longest
        return self.text((is_json and parsed(message)) or message, weight)._replace(landmarks=self._landmarks)


def _compacted(fields: _Fields, compactor: Compactor) -> _Fields:
    for name in fields.keys() & {"result", "parameters", "text"}:
        text = compactor.text(fields[name].whole, fields.get("step", 0))
        fields[name] = fields[name]._replace(text=text, whole=text)
    return fields


def _lines(entries: Iterable[_Fields | str], measure: int) -> list[str]:
    return [
        entry
        if isinstance(entry, str)
        else data_line(
            {name: each.within(measure) if isinstance(each, _Text) else each for name, each in entry.items()}
        )
        for entry in entries
    ]


def _fitting(entries: Iterable[_Fields], room: float) -> Iterator[_Fields]:
    for entry in entries:
        room -= tokens_in(_lines([entry], _LEAST_MEASURE))
        if room < 0:
            return
        yield entry


def _clipped(text: str, length: int, landmarks: tuple[str, ...]) -> str:
    """The start and the end of a redacted text and, with up to half of `length`, what surrounds landmarks."""
    head, tail = length // 3, len(text) - length // 6
    places = [place for landmark in landmarks if (place := text.find(landmark, head, tail)) >= 0]
    places = places[: length // (4 * _AROUND_LANDMARK)]
    spare = length // 2 - 2 * _AROUND_LANDMARK * len(places)
    spans = [(0, head + spare // 2), (tail - spare // 2, len(text))]
    spans += [(max(0, place - _AROUND_LANDMARK // 3), place + 5 * _AROUND_LANDMARK // 3) for place in places]
    kept, position = "", 0
    for start, end in sorted(spans):
        kept += " […] " * (start > position) + text[max(start, position) : end]
        position = max(position, end)
    return kept
