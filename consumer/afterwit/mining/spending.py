"""What the agent spent on its own model, and how much of that went on calls that got it nowhere."""

from bisect import bisect
from typing import Any, Final

from afterwit.contracts.events import MODEL_CALL, read_number
from afterwit.contracts.reflection import Spent
from afterwit.mining.calls.activity import Call
from afterwit.mining.detectors.loops import Repeats
from afterwit.turns.events import Event

_LARGEST: Final = 1e12


def spent_in(events: list[Event], calls: list[Call], repeats: Repeats | None) -> Spent | None:
    """A model call pays for the tool calls that follow it, in equal parts."""
    paid_at = [index for index, event in enumerate(events) if event.operation == MODEL_CALL]
    if not paid_at:
        return None
    looping = {first.tool: first for first, _ in repeats.loops} if repeats else {}
    wasted: dict[int, list[bool]] = {}
    for call in calls:
        first = looping.get(call.tool, call)
        is_repeat = call.start > first.start and call.request.arguments == first.request.arguments
        wasted.setdefault(bisect(paid_at, call.start) - 1, []).append(call.error is not None or is_repeat)
    read = written = cost = wasted_tokens = wasted_cost = 0.0
    for number, event in enumerate(map(events.__getitem__, paid_at)):
        share = sum(wasted[number]) / len(wasted[number]) if number in wasted else 0
        tokens, price = (_amount(event.input_tokens), _amount(event.output_tokens)), _amount(event.cost_usd)
        read, written, cost = read + tokens[0], written + tokens[1], cost + price
        wasted_tokens, wasted_cost = wasted_tokens + share * sum(tokens), wasted_cost + share * price
    is_priced = any(read_number(events[index].cost_usd) is not None for index in paid_at)
    return Spent(
        input_tokens=round(read),
        output_tokens=round(written),
        cost_usd=round(cost, 8) if is_priced else None,
        wasted_tokens=round(wasted_tokens),
        wasted_cost_usd=round(wasted_cost, 8) if is_priced else None,
    )


def _amount(value: Any) -> float:
    number = read_number(value) or 0.0
    return number if 0 <= number <= _LARGEST else 0.0
