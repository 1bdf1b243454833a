"""Picks and redacts the part of a turn that its reflection shows to people."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Final

from pydantic_core import to_json

from afterwit.contracts.events import REPLY, REQUEST, USER_MESSAGE
from afterwit.contracts.excerpt import MAX_EXCERPT_BYTES, Excerpt, ExcerptCall, ExcerptMessage
from afterwit.contracts.reflection import Failure, Signal
from afterwit.mining.calls.activity import Activity, Call
from afterwit.mining.calls.purposes import Purpose
from afterwit.mining.calls.results import message_of
from afterwit.text.redaction import Redactor
from afterwit.text.values import as_text
from afterwit.turns.turn import Turn

# Ever smaller excerpts: how many calls, and the length of each one's arguments and result.
_SIZES: Final = ((8, 600), (8, 300), (6, 150), (4, 60), (1, 20))
# Tried first for a turn that is to be read whole.
_WHOLE_SIZES: Final = ((24, 600), (24, 300))
_MOST_MESSAGES: Final = 4
_FAILURES_READ: Final = 4
_LAST_CALLS: Final = 2


def excerpt_of(
    turn: Turn,
    activity: Activity,
    failures: list[Failure],
    signals: list[Signal],
    redactor: Redactor,
    whole: bool = False,
) -> Excerpt:
    """`redactor` knows the turn's secrets. With `whole`, it keeps every call if they all fit."""
    telling = islice(_most_telling(turn, activity, failures, signals), 40)
    others = islice(reversed(activity.calls), _WHOLE_SIZES[0][0] if whole else 0)
    ranked = {call.start: call for call in chain(telling, others)}
    may_fit = whole and _SIZES[0][0] < len(activity.calls) <= _WHOLE_SIZES[0][0]
    for count, length in (*_WHOLE_SIZES, *_SIZES) if may_fit else _SIZES:
        calls = sorted(islice(ranked.values(), count), key=lambda call: call.start)
        excerpt = _excerpt(turn, calls, length, redactor)
        if len(to_json(excerpt)) <= MAX_EXCERPT_BYTES:
            break
    return excerpt


def _most_telling(
    turn: Turn, activity: Activity, failures: list[Failure], signals: list[Signal]
) -> Iterator[Call]:
    """The latest failures, each with the call that then worked; then loops, writes and the last calls."""
    calls, steps = activity.calls, {signal.step for signal in signals}
    worked = {failure.call: failure.repair.call for failure in failures if failure.repair}
    for failed in islice(reversed(activity.failed), _FAILURES_READ):
        yield failed
        if number := worked.get(failed.number):
            yield from (call for call in calls if call.number == number)
        else:
            later = (call for call in calls if call.start > failed.start and call.error is None)
            yield from islice((call for call in later if call.tool == failed.tool), 1)
    yield from (call for call in calls if turn.step_of(call.start) in steps)
    yield from (call for call in reversed(calls) if call.purpose is Purpose.WRITES)
    yield from reversed(calls[-_LAST_CALLS:] if activity.failed else calls)


def _excerpt(turn: Turn, calls: list[Call], length: int, redactor: Redactor) -> Excerpt:
    def clipped(text: str | None, most: int) -> str | None:
        return redactor.clip_middle(text, most) if text else None

    def arguments(given: Any) -> Any:
        text = as_text(given)
        return redactor.value(given) if len(text) <= length else redactor.clip_middle(text, length)

    plain = redactor.of_secrets_only()
    said: dict[str, list[int]] = {REQUEST: [], USER_MESSAGE: [], REPLY: []}
    for index, event in enumerate(turn.events):
        if event.text and event.operation in said:
            said[event.operation].append(index)
    return Excerpt(
        request=clipped(turn.events[said[REQUEST][0]].text, 2 * length) if said[REQUEST] else None,
        user_messages=[
            ExcerptMessage(step=turn.step_of(index), text=clipped(turn.events[index].text, length // 2) or "")
            for index in said[USER_MESSAGE][-_MOST_MESSAGES:]
        ],
        calls=[
            ExcerptCall(
                call=call.number,
                step=turn.step_of(call.start),
                tool=plain.clip(call.tool, max(length // 3, 60)),
                arguments=arguments(call.request.arguments),
                result=clipped(call.error or message_of(call.result), length),
                failed=call.error is not None,
            )
            for call in calls
        ],
        reply=clipped(turn.events[said[REPLY][-1]].text, 2 * length) if said[REPLY] else None,
    )
