"""Makes the redacted transcript of a whole turn, and the events that a transcript stands for."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final, Literal, NamedTuple

import msgspec

from afterwit.contracts import events as operations
from afterwit.contracts.reflection import Reflection, TelemetryRef
from afterwit.contracts.turns import Step, ToolDescription, Transcript
from afterwit.ingest.history import CUT, exchanges_in, read_history
from afterwit.mining import MinedTurn
from afterwit.mining.calls.activity import Call, read_activity
from afterwit.mining.calls.results import FailureRules
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.text.values import as_text, parsed, unpacked
from afterwit.turns.events import Event
from afterwit.turns.pairing import CALL_ENDS
from afterwit.turns.turn import DeclaredTool, Turn

MOST_STEPS: Final = 2000
MOST_CHARACTERS: Final = 1_000_000
"""Of a turn's own steps; and again of its history, instructions and tools together."""
LONGEST_TEXT: Final = 100_000

_MOST_TOOLS: Final = 500
_LONGEST_REMEMBERED: Final = 32_000
# A value that is stored as one must be within the depth that its readers allow.
_MOST_BRACKETS: Final = 150
_SPEAKERS: Final[dict[str, Literal["user", "agent"]]] = {
    operations.REQUEST: "user",
    operations.USER_MESSAGE: "user",
    operations.AGENT_MESSAGE: "agent",
    operations.REPLY: "agent",
}
_NOT_SHOWN: Final = CALL_ENDS | {operations.MODEL_CALL, operations.LESSONS_RECALLED, operations.FEEDBACK}
_ENDING_IF_FAILED: Final = {False: operations.CALL_COMPLETED, True: operations.CALL_FAILED}
_DEFAULT_RULES: Final = FailureRules(MiningSettings())


class _Draft(msgspec.Struct, gc=False):
    """A `Step` that is not yet redacted."""

    kind: Literal["user", "agent", "call", "note", "gap"]
    step: int | None = None
    last_step: int | None = None
    agent: str | None = None
    text: str | None = None
    call: int | None = None
    tool: str | None = None
    arguments: Any = None
    result: Any = None
    failed: bool = False
    redacted: tuple[Redactor, Step] | None = None
    """Kept for a step of a history, which the next turn repeats."""


class _Exchange(NamedTuple):
    """A part of a history."""

    steps: list[_Draft]
    cut: bool
    answers_earlier_call: bool


def transcript_of(mined: MinedTurn, redactor: Redactor) -> Transcript:
    turn = mined.turn
    informed = redactor.knowing((event.record for event in turn.events), mined.people)
    steps = _within_bounds(list(_steps(turn, [*mined.calls, *mined.failed_calls], mined.agent)))
    earlier = None if (history := turn.history) is None else _earlier_steps(history)
    instructions, tools = as_text(turn.instructions), turn.declared_tools[:_MOST_TOOLS]
    own = _Fitter(informed, _texts(steps))
    context = _Fitter(
        informed, [instructions, *_texts(earlier or []), *(part for each in tools for part in each)]
    )
    described = None
    if tools and informed is redactor and len(declared := as_text(tools)) <= context.longest:
        described = _usual_tools(declared, redactor)
    return Transcript(
        instructions=context.text(instructions),
        tools=described or list(map(context.tool, tools)),
        history=None if earlier is None else [context.earlier_step(each, redactor) for each in earlier],
        steps=list(map(own.step, steps)),
    )


def turn_of(transcript: Transcript, reflection: Reflection) -> Turn:
    """What a model needs to read a stored turn. Its steps keep their numbers."""
    events = sorted(
        (event for each in transcript.steps for event in _events(each)), key=lambda event: event["step"]
    ) or [{"operation": operations.REQUEST, "step": 1}]
    request = next((each for each in events if each["operation"] == operations.USER_MESSAGE), events[0])
    earlier = [each for step in transcript.history or () for each in _messages(step)]
    request |= {
        "instructions": transcript.instructions,
        "tools": [each.model_dump() for each in transcript.tools],
        "history": None if transcript.history is None else earlier,
    }
    if request["operation"] == operations.USER_MESSAGE:
        request["operation"] = operations.REQUEST
    if reflection.outcome != "incomplete":
        if events[-1]["operation"] != operations.AGENT_MESSAGE:
            events.append({"step": events[-1]["step"] + 1})
        ending = {"ok": reflection.outcome != "error", "paused": reflection.outcome == "paused"}
        events[-1] |= {"operation": operations.REPLY, **ending}
    shared = {"trace_id": "stored", "agent": reflection.agent}
    return Turn.from_documents(shared | event for event in events)


@lru_cache(maxsize=32)
def _usual_tools(declared: str, redactor: Redactor) -> list[ToolDescription]:
    """An agent declares them turn after turn. Only for a turn that has no secrets or people of its own."""
    fitter = _Fitter(redactor, [])
    return [fitter.tool(DeclaredTool(*each)) for each in parsed(declared) or ()]


def _steps(turn: Turn, calls: list[Call], agent: str | None) -> Iterator[_Draft]:
    """A call stands where it was requested."""
    starting, ends = {call.start: call for call in calls}, {call.end for call in calls}
    last_said = None
    for index, event in enumerate(turn.events):
        step = _Draft("note", turn.step_of(index), agent=None if event.agent == agent else event.agent)
        if call := starting.get(index):
            last_said = None
            step.kind, step.call, step.tool = "call", call.number, call.tool
            step.arguments, step.failed = unpacked(call.request.arguments), call.error is not None
            step.result = _result_of(call)
            step.last_step = None if call.end is None else turn.step_of(call.end)
        elif event.operation in _SPEAKERS:
            step.kind, step.text = _SPEAKERS[event.operation], event.text
            # Where the user has the last word, the turn's end repeats the agent's.
            is_echo = event.operation == operations.REPLY and event.text == last_said
            if (event.text and not is_echo) or event.operation == operations.REQUEST:
                yield step
            last_said = event.text if step.kind == "agent" else last_said
            if not event.fatal_error:
                continue
            step = _Draft("note", step.step, tool="error", text=as_text(event.fatal_error), failed=True)
        elif event.operation == operations.EVENTS_CUT:
            step.kind, step.text = "gap", "Events are left out here, since the turn was too large."
        elif index in ends or (event.operation in _NOT_SHOWN and not event.text):
            continue
        else:
            step.tool, step.text = event.tool or event.operation, _text_of_note(event)
        yield step


def _result_of(call: Call) -> Any:
    """An error is often drawn from a result that says more."""
    text = as_text(call.result)
    if call.error is None or call.error in text:
        return call.result
    return f"{call.error}\n{text}" if text else call.error


def _text_of_note(event: Event) -> str | None:
    return event.text or as_text(event.error or event.reason or event.arguments or event.result) or None


def _earlier_steps(history: Any) -> list[_Draft]:
    """Each turn repeats most of the last one's history, so that is read an exchange at a time."""
    written = map(msgspec.json.encode, exchanges_in(history))
    exchanges = [
        (_exchange if len(each) <= _LONGEST_REMEMBERED else _exchange.__wrapped__)(each) for each in written
    ]
    if any(each.answers_earlier_call for each in exchanges[1:]):
        exchanges = [_exchange.__wrapped__(msgspec.json.encode(history))]
    gap = _Draft("gap", text="Some of the earlier conversation is left out.")
    steps = [step for each in exchanges for step in each.steps]
    return _within_bounds([gap, *steps] if any(each.cut for each in exchanges) else steps)


@lru_cache(maxsize=256)
def _exchange(written: bytes) -> _Exchange:
    events, cut = read_history(msgspec.json.decode(written))
    turn = Turn(TelemetryRef(trace_id="history"), None, events)
    calls = read_activity(turn, _DEFAULT_RULES).calls
    steps = list(_steps(turn, calls, None))
    for each in steps:  # Unnumbered, so that each is stored once for the whole conversation.
        each.step = each.last_step = each.call = None
    return _Exchange(steps, cut, any(call.start == call.end for call in calls))


def _within_bounds(steps: list[_Draft]) -> list[_Draft]:
    if (excess := len(steps) - MOST_STEPS) <= 0:
        return steps
    half = MOST_STEPS // 2
    gap = _Draft("gap", steps[half].step, text=f"{excess:,} messages and calls are left out here.")
    return [*steps[:half], gap, *steps[-half:]]


def _texts(steps: list[_Draft]) -> list[Any]:
    return [part for each in steps for part in (each.text, each.arguments, each.result)]


class _Fitter:
    """Redacts some texts, and shortens the longest of them until they all fit."""

    def __init__(self, redactor: Redactor, texts: list[Any]) -> None:
        self._redactor, self._plain = redactor, redactor.of_secrets_only()
        self.longest, room = LONGEST_TEXT, MOST_CHARACTERS
        lengths = sorted(len(as_text(each)) for each in texts)
        for done, length in enumerate(lengths):
            if min(length, LONGEST_TEXT) > (share := room // (len(lengths) - done)):
                self.longest = share
                break
            room -= min(length, LONGEST_TEXT)

    def step(self, raw: _Draft) -> Step:
        return Step(
            kind=raw.kind,
            step=raw.step,
            last_step=raw.last_step,
            agent=raw.agent and self.name(raw.agent),
            text=self.text(raw.text),
            call=raw.call,
            tool=raw.tool and self.name(raw.tool),
            arguments=self.value(raw.arguments),
            result=self.text(raw.result),
            failed=raw.failed,
        )

    def earlier_step(self, raw: _Draft, usual: Redactor) -> Step:
        """Redacted anew only for a turn that has secrets or people of its own, or too much text."""
        if self._redactor is not usual or self.longest < LONGEST_TEXT:
            return self.step(raw)
        if raw.redacted is None or raw.redacted[0] is not usual:
            raw.redacted = usual, self.step(raw)
        return raw.redacted[1]

    def tool(self, raw: DeclaredTool) -> ToolDescription:
        return ToolDescription(
            name=self.name(raw.name),
            description=self.text(raw.description),
            parameters=self.value(raw.parameters),
        )

    def name(self, name: str) -> str:
        return self._plain.clip(name, LONGEST_NAME)

    def text(self, given: Any) -> str | None:
        return None if given is None else as_text(self.value(given)) or None

    def value(self, given: Any) -> Any:
        if given is None:
            return None
        text = as_text(given)
        if len(text) <= self.longest:
            redacted = self._redactor.value(given)
            is_shallow = text is given or text.count("{") + text.count("[") <= _MOST_BRACKETS
            return redacted if is_shallow else as_text(redacted)
        kept, tail = self._redactor.clip_middle(text, self.longest), self.longest // 3
        return f"{kept[:-tail]}\n[{len(text) - self.longest:,} characters are left out here]\n{kept[-tail:]}"


def _events(step: Step) -> Iterator[dict[str, Any]]:
    at = {"step": step.step} | ({"agent": step.agent} if step.agent else {})
    if step.kind != "call":
        named = {
            "user": operations.USER_MESSAGE,
            "agent": operations.AGENT_MESSAGE,
            "gap": operations.EVENTS_CUT,
        }
        yield at | {"operation": named.get(step.kind, "note"), "tool": step.tool, "text": step.text}
    elif step.call is None:
        yield at | {"operation": operations.CHECK_FAILED, "check": step.tool, "error": step.result}
    else:
        call = at | {"tool": step.tool, "call_id": str(step.call), "arguments": step.arguments}
        if step.last_step != step.step:
            yield call | {"operation": operations.CALL_STARTED}
            del call["arguments"]
        if step.last_step is not None:
            ending = {"operation": _ENDING_IF_FAILED[step.failed], "step": step.last_step}
            yield call | ending | {"error" if step.failed else "result": step.result}


def _messages(step: Step) -> Iterator[dict[str, Any]]:
    if step.kind == "call":
        yield {"role": "assistant", "tool_calls": [{"name": step.tool, "arguments": as_text(step.arguments)}]}
        yield {"role": "tool", "name": step.tool, "content": step.result or "", "is_error": step.failed}
    elif step.kind == "gap":
        yield CUT
    else:
        yield {"role": "user" if step.kind == "user" else "assistant", "content": step.text or ""}
