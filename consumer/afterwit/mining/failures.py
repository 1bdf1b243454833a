"""Describes a turn's failures, as many as a reflection has room for."""

from typing import Final

from afterwit.contracts.events import GATE_BLOCKED
from afterwit.contracts.reflection import Category, Failure
from afterwit.mining.bounds import ends, ends_within
from afterwit.mining.calls.recovery import Setback
from afterwit.mining.repairs.comparing import Repairs
from afterwit.mining.signatures.categories import TRANSIENT, category_of, category_v1_of
from afterwit.mining.signatures.recipe import failure_signature, signature_v2
from afterwit.mining.wording import Names, described
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn

_MOST_FAILURES: Final = 200
_MOST_BYTES: Final = 90_000
_FEW: Final = 8  # So few always fit.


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
    error, pattern, pattern_v1 = described(call.error or "", redactor, call.request.arguments)
    stopped: Category | None = None
    if call.number is None:
        stopped = "check_failed"
    elif event.operation == GATE_BLOCKED:
        stopped = "blocked"
    category = stopped or category_of(pattern)
    action = setback.attempt.action and name(setback.attempt.action)
    tool, role = name(call.tool), call.request.agent or event.agent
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
        signature_v1=failure_signature(tool, stopped or category_v1_of(pattern_v1), pattern_v1),
    )
