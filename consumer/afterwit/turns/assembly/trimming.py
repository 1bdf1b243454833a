"""Cuts an oversized turn down to its start, its end, and its first and last failures."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Final

import msgspec

from afterwit.contracts import events as operations
from afterwit.turns.events import Event, read_event
from afterwit.turns.pairing import CALL_ENDS, OpenCalls
from afterwit.turns.turn import in_order

_CLIPPED_RECORD: Final = 4096
_CLIPPED_TEXT: Final = 1000
_MOST_OF_A_KIND: Final = 50
_KINDS_KEPT: Final = 12
"""Head, tail, first and last failures, open calls and landmarks, each with its call's other half."""

_LANDMARKS = (operations.REQUEST, operations.REPLY, operations.LESSONS_RECALLED, operations.POSTMORTEM)
_NEVER_CLIPPED = ("trace_id", "turn_id")


def trim(
    trace_id: str, records: list[bytes], size: int, count: int, is_failure: Callable[[Event], bool]
) -> list[bytes]:
    """Aims at `size` bytes and `count` events. An `events_cut` event stands in each gap."""
    events = in_order([read_event(record) for record in records])
    each = max(1, min(_MOST_OF_A_KIND, min(count, size // _CLIPPED_RECORD) // _KINDS_KEPT))
    failed = {index for index, event in enumerate(events) if is_failure(event)}
    partners, unanswered = pair_calls(events)
    keep = _choose(events, sorted(failed), unanswered, each)
    keep |= {partners[index] for index in keep if index in partners}

    kept: list[bytes] = []
    gap: Counter[str] = Counter()
    clipped = False

    def close_gap() -> None:
        counts = {name: gap[name] for name in ("events", "calls", "failures")}
        kept.append(msgspec.json.encode({"trace_id": trace_id, "operation": operations.EVENTS_CUT} | counts))
        gap.clear()

    for index, event in enumerate(events):
        if event.operation == operations.EVENTS_CUT:
            gap.update({name: n for name, n in event.fields().items() if type(n) is int})
            clipped = True
        elif index not in keep:
            is_call = event.operation == operations.CALL_STARTED or (
                event.operation in CALL_ENDS and index not in partners
            )
            gap.update(events=1, calls=is_call, failures=index in failed)
        else:
            if gap:
                close_gap()
            # The first event stays whole if it can: the reflection's id comes from it.
            if len(event.record) <= (_CLIPPED_RECORD if index else max(_CLIPPED_RECORD, size // 2)):
                kept.append(event.record)
            else:
                kept.append(_clip_event(event, index in failed))
                clipped = True
    if gap or clipped:
        close_gap()
    return kept


def _choose(events: list[Event], failures: list[int], unanswered: list[int], each: int) -> set[int]:
    real = [index for index, event in enumerate(events) if event.operation != operations.EVENTS_CUT]
    landmarks = [index for index in real if events[index].operation in _LANDMARKS]
    broken_spans = [i for i in real if events[i].operation == operations.SPAN and events[i].error is not None]
    keep = set(unanswered[-each:])
    feedback = [index for index in real if events[index].operation == operations.FEEDBACK]
    keep.update(feedback[-each:])
    for kind in (real, failures or broken_spans):
        keep.update(kind[:each], kind[-each:])
    return keep.union(landmarks[:2], landmarks[-2:])


def pair_calls(events: list[Event]) -> tuple[dict[int, int], list[int]]:
    """Maps each call's two events to one another, and lists the calls with no result yet."""
    waiting: OpenCalls[int] = OpenCalls()
    partners = {}
    for index, event in enumerate(events):
        if event.operation == operations.CALL_STARTED:
            waiting.add(index, event, index)
        elif event.operation in CALL_ENDS and (start := waiting.take(event)) is not None:
            partners[index], partners[start] = start, index
    return partners, list(waiting.by_index)


def _clip_event(event: Event, failed: bool) -> bytes:
    fields = event.fields()
    # Hidden arguments never match, so clipping cannot make different calls look like a loop.
    fields.pop("arguments", None)
    if fields.get("history"):
        fields["history"] = [{"cut": True}]  # Clipping would keep its oldest messages.
    if failed and event.operation == operations.CALL_COMPLETED:
        fields["success"] = False
    allowance = [_CLIPPED_RECORD]
    known_first = sorted(fields, key=lambda name: (name not in Event.__struct_fields__, name == "result"))
    clipped = {
        name: fields[name] if name in _NEVER_CLIPPED else _clip(fields[name], allowance)
        for name in [*known_first[:64], *(name for name in _NEVER_CLIPPED if name in fields)]
        if len(name) <= 64
    }
    return msgspec.json.encode(clipped)


def _clip(value: Any, allowance: list[int]) -> Any:
    """Keeps the structure, so that redaction still sees which fields are secret."""
    allowance[0] -= 8
    if isinstance(value, str):
        limit = min(_CLIPPED_TEXT, max(64, allowance[0]))
        if len(value) > limit:
            # Whole words only: half of a secret would slip past redaction.
            value = value[:limit].rpartition(" ")[0] + " …"
        allowance[0] -= len(value)
        return value
    if isinstance(value, dict):
        return {
            _clip(name, allowance): _clip(item, allowance) for name, item in value.items() if allowance[0] > 0
        }
    if isinstance(value, list):
        return [_clip(item, allowance) for item in value if allowance[0] > 0]
    return value
