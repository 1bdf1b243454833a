"""A repair as the store keeps it: with what a worked example needs from its turn."""

from typing import Final

from afterwit.contracts.reflection import Failure, Reflection
from afterwit.contracts.repair import Repair
from afterwit.learning.lessons.wording.planted import addresses_a_model
from afterwit.learning.stored_text import json_of
from afterwit.text.plain import storable
from afterwit.text.redaction import MARK

_LONGEST_REQUEST: Final = 160
_MOST_EDITS: Final = 10
_LONGEST_ERROR: Final = 2000


class StoredRepair(Repair):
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
