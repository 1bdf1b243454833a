"""Records and texts as the store keeps them. Files may come from anywhere, so text is redacted again."""

import json
from functools import cache, lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from afterwit.contracts.excerpt import MAX_EXCERPT_BYTES
from afterwit.contracts.reflection import Reflection, Signal
from afterwit.text.plain import plain_line
from afterwit.text.redaction import Redactor

LONGEST_QUOTE = 500

_JUDGMENT = {"reason", "reused_from", "has_proposal", "evidence", "usage", "ranker"}
_PROSE = {"rationale", "impact_assessment", "proposed_change", "excerpt"}
_NOT_IN_AN_OUTLINE = {
    "operation",
    "kind",
    "schema_version",
    "cut",
    "lessons",
    "worked",
    "policy_versions",
    *_JUDGMENT,
    *_PROSE,
}
_FREE_TEXT = {"title", "error", "pattern", "action", "repair", "lesson", "comment", *_PROSE}
# In log-odds. Beyond this, a priority is 0 or 1 anyway.
_GREATEST_WEIGHT = 20
_NESTING = {dict, list}
_to_json = Reflection.__pydantic_serializer__.to_json
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)


def quote(text: str) -> str:
    """The start of `text`, redacted, on one line."""
    return _quote(text[: 6 * LONGEST_QUOTE])


def outline_of(reflection: Reflection) -> str:
    """As much of it as is needed to count its turn again."""
    has_text = reflection.findings or reflection.failure_path or reflection.corrections or reflection.feedback
    if not (has_text or any(map(_needs_cleaning, reflection.signals))):
        # Most turns, in a third of the time.
        try:
            return _to_json(reflection, exclude=_NOT_IN_AN_OUTLINE, exclude_defaults=True).decode()
        except PydanticSerializationError:
            pass
    return json_of(reflection, _NOT_IN_AN_OUTLINE)


def json_of(record: BaseModel, without: set[str] | None = None, is_text: bool = False) -> str:
    # What a record leaves unsaid stays so: `findings_of` works it out.
    fields = _cleaned(record.model_dump(exclude=without, exclude_unset=True), is_text)
    try:
        return to_json(fields).decode()
    except PydanticSerializationError:  # Half of a surrogate pair.
        return _ENCODER.encode(fields).encode(errors="replace").decode()


def _needs_cleaning(signal: Signal) -> bool:
    return bool(signal.pattern) or not abs(signal.weight) < _GREATEST_WEIGHT


def _cleaned(value: Any, is_text: bool) -> Any:
    if isinstance(value, dict):
        if "weight" in value and not is_text:
            value["weight"] = min(_GREATEST_WEIGHT, max(-_GREATEST_WEIGHT, value["weight"]))
        for name, each in value.items():
            if each and (is_text or name in _FREE_TEXT or type(each) in _NESTING):
                value[name] = _cleaned(each, is_text or name in _FREE_TEXT)
    elif isinstance(value, list):
        return [_cleaned(each, is_text) for each in value]
    elif is_text and isinstance(value, str):
        return _redacted(value[: 2 * MAX_EXCERPT_BYTES])
    return value


@cache
def redactor() -> Redactor:
    return Redactor()


@lru_cache(maxsize=1024)
def _redacted(text: str) -> str:
    return redactor().clip(text, MAX_EXCERPT_BYTES)


@lru_cache(maxsize=1024)
def _quote(text: str) -> str:
    return redactor().clip(plain_line(text), LONGEST_QUOTE)
