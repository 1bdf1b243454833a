"""Makes the redacted transcript of a whole turn, and the events that a transcript stands for."""

from collections.abc import Iterator
from typing import Any, Final, Literal

from afterwit.contracts import events as operations
from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import Step, ToolDescription, Transcript
from afterwit.ingest.history import CUT, History, history_of
from afterwit.mining import MinedTurn
from afterwit.mining.calls.activity import Call, read_activity
from afterwit.mining.calls.results import FailureRules
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.text.values import as_text, unpacked
from afterwit.turns.events import Event
from afterwit.turns.pairing import CALL_ENDS
from afterwit.turns.turn import Turn

MOST_STEPS: Final = 2000
MOST_CHARACTERS: Final = 1_000_000
"""Of a turn's own steps; and again of its history, instructions and tools together."""
LONGEST_TEXT: Final = 100_000

_MOST_TOOLS: Final = 500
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


def transcript_of(mined: MinedTurn, redactor: Redactor) -> Transcript:
    turn = mined.turn
    redactor = redactor.knowing((event.record for event in turn.events), mined.people)
    steps = _within_bounds(list(_steps(turn, [*mined.calls, *mined.failed_calls], mined.agent)))
    history = history_of(turn)
    earlier = _within_bounds(_earlier_steps(turn, history)) if history else []
    instructions, tools = as_text(turn.instructions), turn.declared_tools[:_MOST_TOOLS]
    own = _Fitter(redactor, _texts(steps))
    context = _Fitter(redactor, [instructions, *_texts(earlier), *(part for each in tools for part in each)])
    return Transcript(
        instructions=context.text(instructions),
        tools=[
            ToolDescription(
                name=context.name(each.name),
                description=context.text(each.description),
                parameters=context.value(each.parameters),
            )
            for each in tools
        ],
        history=list(map(context.step, earlier)) if history else None,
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


def _steps(turn: Turn, calls: list[Call], agent: str | None) -> Iterator[Step]:
    """Not yet redacted. A call stands where it was requested."""
    starting, ends = {call.start: call for call in calls}, {call.end for call in calls}
    last_said = None
    for index, event in enumerate(turn.events):
        step = Step(
            kind="note", step=turn.step_of(index), agent=None if event.agent == agent else event.agent
        )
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
            step = Step(
                kind="note", step=step.step, tool="error", text=as_text(event.fatal_error), failed=True
            )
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


def _earlier_steps(turn: Turn, history: History) -> list[Step]:
    earlier = Turn(turn.ref, None, history.events)
    calls = read_activity(earlier, FailureRules(MiningSettings())).calls
    # Unnumbered, so that each is stored once for the whole conversation.
    unnumbered = dict.fromkeys(("step", "last_step", "call"))
    steps = [each.model_copy(update=unnumbered) for each in _steps(earlier, calls, None)]
    return [Step(kind="gap", text="Some of the earlier conversation is left out.")] * history.cut + steps


def _within_bounds(steps: list[Step]) -> list[Step]:
    if (excess := len(steps) - MOST_STEPS) <= 0:
        return steps
    half = MOST_STEPS // 2
    gap = Step(kind="gap", step=steps[half].step, text=f"{excess:,} messages and calls are left out here.")
    return [*steps[:half], gap, *steps[-half:]]


def _texts(steps: list[Step]) -> list[Any]:
    return [part for each in steps for part in (each.text, each.arguments, each.result)]


class _Fitter:
    """Redacts some texts, and shortens the longest of them until they all fit."""

    def __init__(self, redactor: Redactor, texts: list[Any]) -> None:
        self._redactor, self._plain = redactor, redactor.of_secrets_only()
        self._longest, room = LONGEST_TEXT, MOST_CHARACTERS
        lengths = sorted(len(as_text(each)) for each in texts)
        for done, length in enumerate(lengths):
            if min(length, LONGEST_TEXT) > (share := room // (len(lengths) - done)):
                self._longest = share
                break
            room -= min(length, LONGEST_TEXT)

    def step(self, raw: Step) -> Step:
        fitted = {
            "agent": raw.agent and self.name(raw.agent),
            "tool": raw.tool and self.name(raw.tool),
            "text": self.text(raw.text),
            "arguments": self.value(raw.arguments),
            "result": self.text(raw.result),
        }
        return raw.model_copy(update=fitted)

    def name(self, name: str) -> str:
        return self._plain.clip(name, LONGEST_NAME)

    def text(self, given: Any) -> str | None:
        return as_text(self.value(given)) or None

    def value(self, given: Any) -> Any:
        text = as_text(given)
        if len(text) <= self._longest:
            redacted = self._redactor.value(given)
            return redacted if text.count("{") + text.count("[") <= _MOST_BRACKETS else as_text(redacted)
        kept, tail = self._redactor.clip_middle(text, self._longest), self._longest // 3
        return f"{kept[:-tail]}\n[{len(text) - self._longest:,} characters are left out here]\n{kept[-tail:]}"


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
