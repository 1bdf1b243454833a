"""One turn's meeting with a failure, as the store keeps it and as a lesson's wording reads it."""

import re
from functools import lru_cache
from typing import Final, NamedTuple

import msgspec

from afterwit.contracts.reflection import Failure, Reflection
from afterwit.contracts.repair import Edit, Forms, Repair
from afterwit.critique.injection import repeats_instruction
from afterwit.learning.stored_text import json_of
from afterwit.mining.calls.recovery import mentions
from afterwit.mining.repairs.forms import checked
from afterwit.store.rows import Occurrence
from afterwit.text.plain import storable

_MOST_EDITS: Final = 10
_LONGEST_ERROR: Final = 2000

_FAIRLY_SAID = re.compile(r"(?i)\b(?:always|every time|important)\b")
_PHRASE = re.compile(r"[^\W\d_]{2}\s+[^\W\d_]{2}")


class Case(NamedTuple):
    """`ending` is `passed` or `failed` where the turn has feedback, and else its outcome."""

    turn: int
    user: str | None
    error: str
    action: str | None
    ending: str
    forms: Forms
    edits: list[Edit]
    is_excused: bool
    """Whether a model judged that its turn passed, and no feedback says otherwise."""


def stored_repair(reflection: Reflection, failure: Failure) -> str | None:
    """Its edits alone. A value that the user asked for is no constant, even if several users did."""
    # An agent that obeyed a planted instruction would seem to have repaired its call.
    if failure.repair is None or addresses_a_model(storable(failure.error, _LONGEST_ERROR)):
        return None
    request = ((reflection.excerpt and reflection.excerpt.request) or "").lower()
    edits = [
        Edit(kind=edit.kind, argument=edit.argument)
        if edit.kind in ("added", "replaced") and mentions(request, (edit.new or "").lower())
        else edit
        for edit in failure.repair.edits[:_MOST_EDITS]
    ]
    return json_of(Repair(call=failure.repair.call, edits=edits), is_text=True)


def stored_forms(failure: Failure) -> str | None:
    return msgspec.json.encode(checked(failure.forms)).decode() if failure.forms else None


def case_of(occurrence: Occurrence) -> Case:
    passed = occurrence.passed
    edits = Repair.model_validate_json(occurrence.repair).edits if occurrence.repair else []
    return Case(
        turn=occurrence.turn,
        user=occurrence.user,
        error=occurrence.error or "",
        action=occurrence.action,
        ending=(occurrence.outcome or "") if passed is None else "passed" if passed else "failed",
        forms=msgspec.json.decode(occurrence.forms) if occurrence.forms else {},
        edits=list(map(_as_a_rule, edits)),
        is_excused=occurrence.judged_passed and passed is not False,
    )


@lru_cache(maxsize=1024)
def addresses_a_model(error: str) -> bool:
    """By the screen for a model's critique, which a text fails against itself if it holds an instruction."""
    text = _FAIRLY_SAID.sub("", error)
    return repeats_instruction([text], [text])


def _as_a_rule(edit: Edit) -> Edit:
    """A phrase is no affix, and a limit that was lowered is a ceiling."""
    old, new = edit.old or "", edit.new or ""
    if edit.kind in ("prefixed", "suffixed", "stripped") and _PHRASE.search(old + new):
        return Edit(kind="replaced", argument=edit.argument)
    if edit.kind == "replaced" and old.isdecimal() and new.isdecimal() and (len(new), new) < (len(old), old):
        return Edit(kind="capped", argument=edit.argument, new=new)
    return edit
