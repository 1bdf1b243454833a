"""Lays a turn out in order; and, apart from that, each failed call beside the one that worked."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.reflection import Failure, Finding, Reflection
from afterwit.contracts.turns import Step
from afterwit.learning.stored_text import quote
from afterwit.mining.findings import findings_of
from afterwit.mining.repairs.wording import rule_of
from afterwit.text.values import NotJson, read_json
from afterwit.web.wording import counted

_WORDS = re.compile(r"\S+|\s")
_LONGEST_COMPARED = 1000
_NOT_TEXT = re.compile(r"-?[\d.]+|true|false|null|[\[{].*|\s.*|.*\s|", re.DOTALL)


class MarkedText(NamedTuple):
    text: str
    is_changed: bool = False


@dataclass
class ShownCall:
    """`arguments` is empty where they were not kept. `rule` says what changed in the call that `worked`."""

    number: int | None
    tool: str
    arguments: list[MarkedText] = field(default_factory=list)
    result: str | None = None
    failed: bool = False
    failure: Failure | None = None
    worked: "ShownCall | None" = None
    rule: str | None = None


class Entry(NamedTuple):
    """One place in a timeline, with the findings at it, and whether a model's critique cites it."""

    step: Step
    call: ShownCall | None
    findings: list[Finding]
    is_cited: bool


def timeline_of(turn: Reflection, steps: Sequence[Step] | None) -> list[Entry]:
    """With no `steps` of a transcript, it has what the reflection quotes."""
    failures = {(each.call, each.call or each.step): each for each in turn.failure_path}
    cited = set(turn.evidence or ()) if turn.source == "model" else set()
    unplaced, timeline = [each for each in findings_of(turn) if each.step is not None], []
    for step in _quoted_steps(turn) if steps is None else steps:
        call, numbers = None, {step.step, step.last_step} - {None}
        if step.kind == "call":
            call = _shown(step)
            call.failure = failures.get((step.call, step.call or step.step or 0))
            call.failed |= call.failure is not None
        findings = [each for each in unplaced if each.step in numbers]
        unplaced = [each for each in unplaced if each.step not in numbers]
        timeline.append(Entry(step, call, findings, not cited.isdisjoint(numbers)))
    return timeline


def history_of(steps: Sequence[Step]) -> list[Entry]:
    return [Entry(step, _shown(step) if step.kind == "call" else None, [], False) for step in steps]


def repairs_of(turn: Reflection, steps: Sequence[Step] | None) -> list[ShownCall]:
    """The failed calls that a later one put right."""
    return [call for call in _calls_of(turn, steps) if call.worked or call.rule]


def call_behind(turn: Reflection, signature: str, error: str, tool: str | None = None) -> ShownCall | None:
    """The call that makes a turn an example of an issue: the one that failed so, or else the last of `tool`.

    The failure of a merged issue is known by its error.
    """
    calls = _calls_of(turn, None)
    failed = (
        call
        for call in calls
        if (failure := call.failure)
        and (signature in (failure.signature, failure.signature_v1) or quote(failure.error) == error)
    )
    last = next((call for call in reversed(calls) if call.tool == tool), None)
    return max(failed, key=lambda call: (bool(call.arguments), bool(call.worked)), default=last)


def _quoted_steps(turn: Reflection) -> list[Step]:
    """Its excerpt, and the failures that this leaves out, with a gap wherever calls are missing."""
    excerpt = turn.excerpt or Excerpt()
    calls = {(each.call, each.call or each.step): Step(kind="call", **dict(each)) for each in excerpt.calls}
    for each in turn.failure_path:
        bare = Step(
            kind="call", call=each.call, step=each.step, tool=each.tool, result=each.error, failed=True
        )
        calls.setdefault((each.call, each.call or each.step), bare)
    said = [Step(kind="user", step=each.step, text=each.text) for each in excerpt.user_messages]
    steps = [Step(kind="user", text=excerpt.request) if excerpt.request else _gap("The request is not kept.")]
    last = 0
    for step in sorted([*calls.values(), *said], key=lambda each: each.step or 0):
        if step.kind == "user":
            steps.append(_gap("What else was said before this is not kept."))
        steps += [*_calls_left_out((step.call or 0) - last - 1), step]
        last = max(last, step.call or 0)
    steps += _calls_left_out(turn.tool_calls - last)
    if excerpt.reply:
        return [*steps, Step(kind="agent", text=excerpt.reply)]
    return steps + [_gap("The reply is not kept.")] * (not turn.excerpt and turn.outcome == "replied")


def _gap(text: str) -> Step:
    return Step(kind="gap", text=text)


def _calls_left_out(count: int) -> list[Step]:
    return [_gap(f"{counted(count, 'call')} not kept.")] if count > 0 else []


def _calls_of(turn: Reflection, steps: Sequence[Step] | None) -> list[ShownCall]:
    """Each failed one has the one that worked, with the change marked."""
    kept = [each for each in steps or _quoted_steps(turn) if each.kind == "call"]
    calls = {(each.call, each.call or each.step): _shown(each) for each in kept}
    worked = {each.call: _shown(each) for each in kept if not each.failed}
    for failure in turn.failure_path:
        if not (call := calls.get((failure.call, failure.call or failure.step))):
            continue
        call.failure = failure
        if repair := failure.repair:
            call.rule = rule_of(f"`{failure.action or failure.tool}`", repair.edits)
            call.worked = worked.get(repair.call)
            if not call.worked and repair.tool and repair.arguments:
                with suppress(NotJson):
                    arguments = _listed(read_json(repair.arguments))
                    call.worked = ShownCall(repair.call, repair.tool, arguments)
        if call.worked and call.arguments and call.worked.arguments:
            call.arguments, after = _compared(call.arguments, call.worked.arguments)
            call.worked = replace(call.worked, arguments=after)
    return list(calls.values())


def _shown(call: Step) -> ShownCall:
    return ShownCall(call.call, call.tool or "", _listed(call.arguments), call.result, call.failed)


def _listed(arguments: Any) -> list[MarkedText]:
    """A line for each argument. A string is quoted only where it could be taken for something else."""

    def written(value: Any) -> str:
        is_plain = isinstance(value, str) and ("\n" in value.strip() or not _NOT_TEXT.fullmatch(value))
        return value if is_plain else json.dumps(value, ensure_ascii=False)

    if isinstance(arguments, dict) and arguments:
        return [MarkedText("\n".join(f"{name}: {written(value)}" for name, value in arguments.items()))]
    return (
        []
        if arguments is None
        else [MarkedText(arguments if isinstance(arguments, str) else written(arguments))]
    )


def _compared(before: list[MarkedText], after: list[MarkedText]) -> tuple[list[MarkedText], list[MarkedText]]:
    old, new = (_WORDS.findall("".join(piece.text for piece in each)) for each in (before, after))
    if max(len(old), len(new)) > _LONGEST_COMPARED:
        return before, after
    before, after = [], []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(str.isspace, old, new).get_opcodes():
        was, now = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        before += _marked(was, now)
        after += _marked(now, was)
    return before, after


def _marked(text: str, other: str) -> list[MarkedText]:
    """Where one holds the other, as when a value is quoted, only what surrounds it is the change."""
    if text in other:
        return [MarkedText(text)] if text else []
    start, common, end = text.partition(other) if other else (text, "", "")
    return [
        piece for piece in (MarkedText(start, True), MarkedText(common), MarkedText(end, True)) if piece.text
    ]
