"""Which events of a turn matter most, for readers that cannot take all of it."""

from collections.abc import Iterator
from itertools import chain

from afterwit.contracts.events import CALL_FAILED, CALL_STARTED, CHECK_FAILED, GATE_BLOCKED
from afterwit.contracts.reflection import Reflection
from afterwit.core.redaction import Redactor
from afterwit.core.turn import Turn

_FLAGGED = (CALL_FAILED, CHECK_FAILED, GATE_BLOCKED)


def key_events(turn: Turn, reflection: Reflection) -> list[int]:
    """Indexes of the first and last events, and of each failure and its call: one of each kind first."""
    signatures = {failure.step: failure.signature for failure in reflection.failure_path}
    signalled = {signal.step for signal in reflection.signals}
    started: dict[str | None, int] = {}
    kinds: set[object] = set()
    first_of_kind: list[int] = []
    repeats: list[int] = []
    for index, event in enumerate(turn.events):
        step = turn.step_of(index)
        if event.operation == CALL_STARTED:
            started[event.call_id or event.tool] = index
        if event.operation in _FLAGGED or step in signatures or step in signalled:
            kind = signatures.get(step, (event.operation, event.tool))
            call = started.get(event.call_id or event.tool, index)
            (repeats if kind in kinds else first_of_kind).extend((index, call))
            kinds.add(kind)
    return list(dict.fromkeys(chain((0, len(turn.events) - 1), first_of_kind, reversed(repeats))))


def by_salience(turn: Turn, key: list[int]) -> Iterator[int]:
    """Every index once: the key events, then the rest from both ends toward the middle."""
    yield from key
    taken, count = set(key), len(turn.events)
    for rank in range(count):
        index = rank // 2 if rank % 2 else count - 1 - rank // 2
        if index not in taken:
            yield index


def knowing_secrets_of(turn: Turn, key: list[int], redactor: Redactor) -> Redactor:
    return redactor.knowing(turn.events[index].record for index in by_salience(turn, key))
