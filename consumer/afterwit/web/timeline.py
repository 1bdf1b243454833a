"""Lays a turn out in order, with each failed call beside the one that worked and the change marked."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from afterwit.contracts.excerpt import Excerpt, ExcerptCall
from afterwit.contracts.reflection import Failure, Reflection
from afterwit.learning.stored_text import quote
from afterwit.mining.repairs.wording import rule_of
from afterwit.text.values import NotJson, read_json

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
    step: int
    tool: str
    arguments: list[MarkedText] = field(default_factory=list)
    result: str | None = None
    failed: bool = False
    failure: Failure | None = None
    worked: "ShownCall | None" = None
    rule: str | None = None
    kind: Literal["call"] = "call"


class ShownMessage(NamedTuple):
    step: int
    text: str
    kind: Literal["message"] = "message"


class SkippedCalls(NamedTuple):
    number: int
    kind: Literal["skipped"] = "skipped"


def timeline_of(turn: Reflection) -> list[ShownCall | ShownMessage | SkippedCalls]:
    """What lies between the request and the reply."""
    messages = [ShownMessage(each.step, each.text) for each in (turn.excerpt or Excerpt()).user_messages]
    events: list[ShownCall | ShownMessage] = [*_calls_of(turn), *messages]
    timeline: list[ShownCall | ShownMessage | SkippedCalls] = []
    last = 0
    for event in sorted(events, key=lambda each: each.step):
        beside = timeline[-1].worked if timeline and isinstance(timeline[-1], ShownCall) else None
        if beside and isinstance(event, ShownCall) and event.number == beside.number == last + 1:
            last += 1
            continue
        if isinstance(event, ShownCall) and event.number:
            if event.number > last + 1:
                timeline.append(SkippedCalls(event.number - last - 1))
            last = max(last, event.number)
        timeline.append(event)
    return timeline + ([SkippedCalls(turn.tool_calls - last)] if turn.tool_calls > last else [])


def call_behind(turn: Reflection, signature: str, error: str, tool: str | None = None) -> ShownCall | None:
    """The call that makes a turn an example of an issue: the one that failed so, or else the last of `tool`.

    The failure of a merged issue is known by its error.
    """
    calls = _calls_of(turn)
    failed = (
        call
        for call in calls
        if (failure := call.failure)
        and (signature in (failure.signature, failure.signature_v1) or quote(failure.error) == error)
    )
    last = next((call for call in reversed(calls) if call.tool == tool), None)
    return max(failed, key=lambda call: (bool(call.arguments), bool(call.worked)), default=last)


def _calls_of(turn: Reflection) -> list[ShownCall]:
    """Those of the excerpt, and the failures that it leaves out."""
    kept = (turn.excerpt or Excerpt()).calls
    calls = {(each.call, each.call or each.step): _shown(each) for each in kept}
    worked = {each.call: _shown(each) for each in kept if not each.failed}
    for failure in turn.failure_path:
        bare = ShownCall(failure.call, failure.step, failure.tool, result=failure.error, failed=True)
        call = calls.setdefault((failure.call, failure.call or failure.step), bare)
        call.failure = failure
        if repair := failure.repair:
            call.rule = rule_of(f"`{failure.action or failure.tool}`", repair.edits)
            call.worked = worked.get(repair.call)
            if not call.worked and repair.tool and repair.arguments:
                with suppress(NotJson):
                    arguments = _listed(read_json(repair.arguments))
                    call.worked = ShownCall(repair.call, failure.step, repair.tool, arguments)
        if call.worked and call.arguments and call.worked.arguments:
            call.arguments, after = _compared(call.arguments, call.worked.arguments)
            call.worked = replace(call.worked, arguments=after)
    return list(calls.values())


def _shown(call: ExcerptCall) -> ShownCall:
    return ShownCall(call.call, call.step, call.tool, _listed(call.arguments), call.result, call.failed)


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
