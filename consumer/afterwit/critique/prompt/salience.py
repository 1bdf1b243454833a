"""Which events of a turn matter most, for readers that cannot take all of it."""

from collections.abc import Iterator
from itertools import chain

from afterwit.mining import MinedTurn
from afterwit.text.redaction import Redactor


def key_events(mined: MinedTurn) -> list[int]:
    """Indexes of the first and last events, and of each failure and its call: one of each kind first."""
    turn = mined.turn
    signatures = {failure.step: failure.signature for failure in mined.failure_path}
    latest: dict[object, tuple[int, ...]] = {}
    every: list[int] = []
    for call in mined.failed_calls:
        end = call.end or 0
        # Failures past the bound of `failure_path` have no signature.
        kind = signatures.get(turn.step_of(end)) or (call.tool, *filter(str.isalpha, (call.error or "")[:20]))
        latest[kind] = (end, call.start)
        every += latest[kind]
    signalled = {signal.step for signal in mined.signals}
    every += [index for index in range(len(turn.events)) if turn.step_of(index) in signalled]
    ends = (0, len(turn.events) - 1)
    return list(dict.fromkeys(chain(latest.get(mined.signature, ()), ends, *latest.values(), every)))


def by_salience(mined: MinedTurn, key: list[int]) -> Iterator[int]:
    """Every index once: the key events, then the rest from both ends toward the middle."""
    yield from key
    taken, count = set(key), len(mined.turn.events)
    for rank in range(count):
        index = rank // 2 if rank % 2 else count - 1 - rank // 2
        if index not in taken:
            yield index


def knowing_secrets_of(mined: MinedTurn, key: list[int], redactor: Redactor) -> Redactor:
    return redactor.knowing(
        (mined.turn.events[index].record for index in by_salience(mined, key)), mined.people
    )
