"""Describes a turn's failures, as many as a reflection has room for."""

import re
from typing import Any, Final, NamedTuple

from afterwit.contracts.events import GATE_BLOCKED
from afterwit.contracts.reflection import Category, Failure
from afterwit.mining.bounds import Names, ends, ends_within
from afterwit.mining.calls.activity import Call
from afterwit.mining.calls.recovery import Setback
from afterwit.mining.repairs.comparing import Repairs
from afterwit.mining.repairs.forms import forms_of
from afterwit.mining.signatures.categories import IDENTIFIER, TRANSIENT, category_by_words, category_of
from afterwit.mining.signatures.error_line import cause_offset, clarified
from afterwit.mining.signatures.recipe import (
    failure_signature,
    pattern_v1_of,
    signature_v2,
    without_unknown_word,
)
from afterwit.text.redaction import Redactor
from afterwit.text.values import as_text
from afterwit.turns.turn import Turn

_MOST_FAILURES: Final = 200
_MOST_BYTES: Final = 90_000
_FEW: Final = 8  # So few always fit.
_LONGEST_ERROR: Final = 500
_READ_FOR_PATTERN: Final = 2000
_WORD = re.compile(r"\w+")


class Description(NamedTuple):
    """An error as a reflection shows it, its pattern, and its pattern by version 1 of the recipe."""

    shown: str
    pattern: str
    pattern_v1: str
    unmasked: "Description | None" = None
    """Set where the patterns would hold personal data. Only digests of these may leave."""


def described(error: str, redactor: Redactor, arguments: Any = None) -> Description:
    """A stack trace is shown from its cause on. Masking changes a pattern only by taking words out of it."""
    error = error[cause_offset(error) :]
    plain = redactor.of_secrets_only()
    cause = plain.clip(error, _READ_FOR_PATTERN)
    masked = cause if plain is redactor else redactor.clip(error, _READ_FOR_PATTERN)
    shown = masked if len(masked) <= _LONGEST_ERROR else redactor.clip(masked, _LONGEST_ERROR)
    description = Description(shown, *_patterns(cause, arguments))
    if masked == cause:
        return description
    patterns = _patterns(masked, redactor.value(arguments))
    pairs = zip(description[1:3], patterns, strict=True)
    if all(set(_WORD.findall(before)) <= set(_WORD.findall(after)) for before, after in pairs):
        return description
    return Description(shown, *patterns, unmasked=description)


def _patterns(cause: str, arguments: Any) -> tuple[str, str]:
    clearer, pattern_v1 = without_unknown_word(clarified(cause), arguments), pattern_v1_of(cause, arguments)
    return pattern_v1 if clearer == cause else pattern_v1_of(clearer, arguments), pattern_v1


def failure_path(
    turn: Turn, setbacks: list[Setback], agent: str, redactor: Redactor, name: Names, repairs: Repairs
) -> tuple[list[Failure], Failure]:
    """The first and last failures, and the one that matters most, which is always among them."""
    positions = list(range(len(setbacks)))
    chief = next((at for at in reversed(positions) if not setbacks[at].recovered), positions[-1])
    listed = ends(positions, _MOST_FAILURES)
    failures = {at: _failure(turn, setbacks[at], agent, redactor, name, repairs) for at in {*listed, chief}}
    if len(listed) > _FEW:
        listed = ends(listed, len(ends_within([failures[at] for at in listed], _MOST_BYTES)))
    return [failures[at] for at in sorted({*listed, chief})], failures[chief]


def _failure(
    turn: Turn, setback: Setback, agent: str, redactor: Redactor, name: Names, repairs: Repairs
) -> Failure:
    call = setback.call
    index = call.end or 0
    event = turn.events[index]
    error, pattern, pattern_v1, unmasked = described(call.error or "", redactor, call.request.arguments)
    stopped: Category | None = None
    if call.number is None:
        stopped = "check_failed"
    elif event.operation == GATE_BLOCKED:
        stopped = "blocked"
    category = stopped or category_of(pattern, _fields_named(pattern, turn, call))
    action = setback.attempt.action and name(setback.attempt.action)
    tool, role = name(call.tool), call.request.agent or event.agent
    earlier = None
    if unmasked:
        pattern_v1, guess = unmasked.pattern_v1, stopped or category_of(unmasked.pattern)
        earlier = signature_v2(tool, action, guess, unmasked.pattern, setback.attempt.is_command)
    return Failure(
        call=call.number,
        step=turn.step_of(index),
        tool=tool,
        error=error,
        recovery=setback.recovery,
        recovered=setback.recovered,
        signature=signature_v2(tool, action, category, pattern, setback.attempt.is_command),
        agent=name(role) if role else agent,
        category=category,
        transient=category in TRANSIENT,
        pattern=pattern,
        by=name(event.by) if event.by else None,
        action=action,
        repair=repairs.of(setback, category),
        forms=forms_of(setback.attempt),
        earlier_signature=earlier,
        signature_v1=failure_signature(tool, stopped or category_by_words(pattern_v1), pattern_v1),
    )


def _fields_named(pattern: str, turn: Turn, call: Call) -> tuple[str, ...]:
    """The identifiers in an error that are fields of the call, or of its tool's schema."""
    if not (identifiers := IDENTIFIER.findall(pattern)):
        return ()
    schemas = [tool.parameters for tool in turn.declared_tools if tool.name == call.tool]
    fields = "".join(map(as_text, (call.request.arguments, *schemas)))
    return tuple(name for name in identifiers if f'"{name}":' in fields)
