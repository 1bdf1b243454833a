"""One turn's meeting with a failure, as the store keeps it and as a lesson's wording reads it."""

from typing import Final, NamedTuple

from afterwit.contracts.lessons import WorkedExample
from afterwit.contracts.reflection import Failure, Reflection
from afterwit.contracts.repair import Edit, Repair
from afterwit.learning.lessons.wording.planted import addresses_a_model, has_prose, is_phrase
from afterwit.learning.stored_text import json_of
from afterwit.mining.calls.recovery import mentions
from afterwit.mining.repairs.edits import is_name
from afterwit.store.rows import Occurrence
from afterwit.text.orders import gives_orders
from afterwit.text.plain import plain_line, storable
from afterwit.text.redaction import MARK

_LONGEST_CALL: Final = 340
_LONGEST_REQUEST: Final = 160
_MOST_EDITS: Final = 10
_LONGEST_ERROR: Final = 2000


class StoredRepair(Repair):
    """With what a worked example needs from its turn."""

    trace_id: str = ""
    request: str | None = None
    was_redacted: bool = False


def stored_repair(reflection: Reflection, failure: Failure) -> str | None:
    # An agent that obeyed a planted instruction would seem to have repaired its call.
    if failure.repair is None or addresses_a_model(storable(failure.error, _LONGEST_ERROR)):
        return None
    excerpt = reflection.excerpt
    request = excerpt.request if excerpt else None
    # Later in a conversation, the first request is no longer what the call answers.
    is_current = excerpt and all(message.step > failure.step for message in excerpt.user_messages)
    stored = StoredRepair(
        **dict(failure.repair) | {"edits": failure.repair.edits[:_MOST_EDITS]},
        trace_id=storable(reflection.telemetry_ref.trace_id),
        request=request if is_current and len(request or "") <= _LONGEST_REQUEST else None,
        was_redacted=MARK in failure.error or MARK in (request or ""),
    )
    return json_of(stored, is_text=True)


class Case(NamedTuple):
    """`ending` is `passed` or `failed` where the turn has feedback, and else its outcome."""

    error: str
    action: str | None
    ending: str
    edits: list[Edit]
    example: WorkedExample | None


def case_of(occurrence: Occurrence) -> Case:
    passed = occurrence.passed
    ending = (occurrence.outcome or "") if passed is None else "passed" if passed else "failed"
    repair = StoredRepair.model_validate_json(occurrence.repair) if occurrence.repair else None
    edits, example = (_general_edits(repair), _example_of(repair)) if repair else ([], None)
    return Case(occurrence.error or "", occurrence.action, ending, edits, example)


def _general_edits(repair: StoredRepair) -> list[Edit]:
    """A value that the user asked for is no constant, even if several users did. Nor is a phrase an affix."""
    request = (repair.request or "").lower()
    return [
        Edit(kind=edit.kind, argument=edit.argument)
        if (edit.kind in ("added", "replaced") and mentions(request, (edit.new or "").lower()))
        or (edit.kind in ("prefixed", "suffixed") and is_phrase(edit.new))
        else edit
        for edit in repair.edits
    ]


def _example_of(repair: StoredRepair) -> WorkedExample | None:
    if not (repair.tool and repair.arguments and is_name(repair.tool)) or repair.was_redacted:
        return None
    call = plain_line(f"{repair.tool} with {repair.arguments}")
    request = plain_line(repair.request or "").replace('"', "'") or None  # It must not end its own quotation.
    words = f"{request or ''}\n{call}"
    has_own_link = "://" in (request or "") and "://" not in call
    if len(call) > _LONGEST_CALL or MARK in words or gives_orders(words) or has_own_link:
        return None
    if has_prose(repair.arguments, request or ""):
        return None
    return WorkedExample(trace_id=repair.trace_id, request=request, call=call)
