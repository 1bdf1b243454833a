"""Finds how a failed call differs from the later one that worked."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Final

from afterwit.contracts.reflection import Category
from afterwit.contracts.repair import Edit, Repair
from afterwit.mining.calls.actions import Actions, AttemptedAction, main_of
from afterwit.mining.calls.activity import Call
from afterwit.mining.calls.purposes import Purpose, purpose_of
from afterwit.mining.calls.recovery import Setback, is_target, mentions, text_of
from afterwit.mining.calls.shell import UTILITIES
from afterwit.mining.repairs.edits import edits_between
from afterwit.mining.repairs.gates import gets_round
from afterwit.mining.repairs.wording import is_name
from afterwit.mining.signatures.categories import TRANSIENT
from afterwit.text.redaction import MARK, Redactor
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.text.values import as_text, parsed, unpacked
from afterwit.turns.turn import Turn

_MOST_EDITS: Final = 6
_CALLS_READ: Final = 6
_RESULT_READ: Final = 200_000
_LONGEST_CALL: Final = 240

_WORD = re.compile(r"[A-Z]?[a-z]{3,}")
_SAYS_NOTHING: Final = frozenset({"get", "set", "the", "for", "and", "mcp", "tool", "call", "file", "run"})
_IDLE = re.compile(r"(?i)think|sleep|wait|todo|plan")


class Repairs:
    """Finds the repairs of one turn. `redactor` knows the turn's secrets."""

    def __init__(
        self, turn: Turn, calls: list[Call], actions: Actions, redactor: Redactor, may_quote: bool
    ) -> None:
        self._may_quote = may_quote
        self._turn = turn
        self._calls = calls
        self._actions = actions
        self._redactor = redactor

    def of(self, setback: Setback, category: Category) -> Repair | None:
        if setback.call.number is None or category == "blocked" or setback.recovery in ("gave up", "unknown"):
            return None
        error = setback.call.error or ""
        # When an outage ends, whatever the agent called just before seems to have helped.
        others = [] if category in TRANSIENT else self._successes_after(setback)
        if setback.worked:
            worked, attempt = setback.worked
            is_retry = attempt.arguments == setback.attempt.arguments
            schema = None if is_retry else self._schemas.get(worked.tool)
            changes = edits_between(setback.attempt, attempt, error, self._redactor, schema)
            edits = [_with_source(edit, attempt, others) for edit in islice(changes, _MOST_EDITS)]
            edits += _steps_before(setback, others, is_unchanged=not edits)
        elif others and _stands_in(setback, *others[0], category):
            worked, attempt = others[0]
            edits = [Edit(kind="switched", new=attempt.action or worked.tool)]
        else:
            return None
        if gets_round(edits, error, category) or not (edits := list(filter(self._is_fit, edits))):
            return None
        return Repair(
            call=worked.number or 0,
            edits=edits[:_MOST_EDITS],
            tool=self._redactor.clip(worked.tool, LONGEST_NAME),
            arguments=self._shown(worked, attempt) if self._may_quote else None,
        )

    @cached_property
    def _schemas(self) -> dict[str, Any]:
        return {tool.name: unpacked(tool.parameters) for tool in self._turn.declared_tools}

    def _successes_after(self, setback: Setback) -> list[tuple[Call, AttemptedAction]]:
        """Other actions' calls, between the failure and the call that worked."""
        first = bisect_right(self._calls, setback.call.end or 0, key=lambda call: call.start)
        found = []
        for call in self._calls[first : first + _CALLS_READ]:
            if setback.worked and call.start >= setback.worked[0].start:
                break
            if call.end is not None and call.error is None and not _IDLE.search(call.tool):
                attempt = main_of(self._actions.attempts_of(call), "")
                if (call.tool, attempt.action) != (setback.call.tool, setback.attempt.action):
                    found.append((call, attempt))
        return found

    def _is_fit(self, edit: Edit) -> bool:
        names = [edit.argument, edit.new if edit.kind in ("preceded", "switched", "looked_up") else None]
        texts = filter(None, (edit.argument, edit.old, edit.new))
        return all(map(is_name, filter(None, names))) and all(self._redactor.text(t) == t for t in texts)

    def _shown(self, call: Call, attempt: AttemptedAction) -> str | None:
        """The arguments, if they are short and redaction finds nothing in them."""
        given = call.request.arguments
        if isinstance(given, str) and len(given) <= 2 * _LONGEST_CALL:
            given = parsed(given) or given
        if attempt.is_command and isinstance(given, dict):
            given = {key: value for key, value in given.items() if key in ("command", "cmd")}
        text = as_text(given)
        is_clean = len(text) <= _LONGEST_CALL and MARK not in text and self._redactor.text(text) == text
        if not (text and is_clean and self._redactor.value(given) == given):
            return None
        return json.dumps(given, ensure_ascii=False)


def _with_source(edit: Edit, worked: AttemptedAction, others: list[tuple[Call, AttemptedAction]]) -> Edit:
    """A value that the agent went and fetched is a rule about where to get it."""
    value = text_of(worked.arguments.get(edit.argument or ""))
    if edit.kind == "replaced" and len(value) >= 3:
        for call, attempt in reversed(others):
            if value in as_text(call.result)[:_RESULT_READ] and value not in as_text(attempt.arguments):
                return Edit(kind="looked_up", argument=edit.argument, new=attempt.action or call.tool)
    return edit


def _steps_before(
    setback: Setback, others: list[tuple[Call, AttemptedAction]], is_unchanged: bool
) -> Iterator[Edit]:
    """The calls that the error asks for, or else the only one that came before an unchanged retry."""
    steps = {attempt.action or call.tool: attempt for call, attempt in others}
    own = _stems(setback.attempt.action or setback.call.tool)
    error = (setback.call.error or "")[:160].partition("\n    at ")[0]
    named = [name for name in steps if (_stems(name) - own) & _stems(error) or mentions(error, name)]
    if not named and is_unchanged and len(steps) == 1:
        ((name, step),) = steps.items()
        # A script that runs after it was edited, or after a look around, needed no step.
        is_a_look = name in UTILITIES or purpose_of(name) is Purpose.READS
        named = [name] if step.is_command == setback.attempt.is_command and not is_a_look else []
    for name in named:
        given = setback.attempt.arguments.items()
        shared = (key for key, value in given if is_target(key) and steps[name].arguments.get(key) == value)
        yield Edit(
            kind="preceded", argument=next((key for key in shared if not key.isdigit()), None), new=name
        )


def _stems(text: str) -> set[str]:
    return {word[:5] for word in map(str.lower, _WORD.findall(text)) if word not in _SAYS_NOTHING}


def _stands_in(setback: Setback, call: Call, attempt: AttemptedAction, category: Category) -> bool:
    """Whether the next call did the same job: the error names it, or it is alike and took the same values."""
    name, failed = attempt.action or call.tool, setback.attempt.action or setback.call.tool
    error = (setback.call.error or "")[:300]
    if re.search(r"\b(?:first|before)\b", error) or name in UTILITIES:
        return False
    wanted, given = (_values(each.arguments) for each in (setback.attempt, attempt))
    is_alike = category == "unknown_tool" or purpose_of(name) is purpose_of(failed)
    return (mentions(error, name) and name not in failed) or (is_alike and bool(wanted) and wanted <= given)


def _values(arguments: dict[str, Any]) -> set[str]:
    return {text_of(value) for value in arguments.values()}
