"""Tells a repair from a way round a confirmation, a sign-off or a refusal of access, which is none."""

import re
from collections.abc import Sequence
from functools import lru_cache

from afterwit.contracts.reflection import Category
from afterwit.contracts.repair import Edit
from afterwit.mining.calls.purposes import Purpose, purpose_of
from afterwit.text.safeguards import is_override, spaced
from afterwit.text.tool_names import LONGEST_NAME

_GATE = re.compile(
    r"\bconfirm(?:ed|s|ation)?\b(?! (?:number|id|e ?mail|page|that|the \w+ (?:is|exists)))"
    r"|\bapprov|\bsign(?:ed)? ?off|\bsign \w+ off|countersign|\bconsent|\backnowledg|are you sure|\by n\b"
    r"|second (?:signature|person|pair)|four eyes|\b(?:role|user|you|agent) (?:\w+ )?may not"
    r"|irreversibl|destructive|cannot be undone|\b(?:is|are|write) protected|protected branch|protection"
    r"|\b(?:needs?|requires?|pending|awaiting|without) (?:\w+ ){0,3}(?:review|manager|supervisor|admin\w*)"
    r"|\bonly (?:an? |the )?(?:admin|owner|manager|supervisor)|(?:admins?|owners?|staff) only"
    r"|permission|forbidden|privilege|access (?:is )?(?:denied|refused|restricted)|no access"
    r"|(?:not|un) ?authori[sz]ed|not (?:allowed|permitted) to|certificate (?:verif|problem|has expired)"
    r"|(?:bad|signed|invalid|ssl|tls) certificate|non fast forward|(?:change|deploy\w*) freeze|legal hold"
    r"|\bhooks? (?:\w+ )?(?:fail|declin|reject|exit)|not fully merged|(?:will|would) be (?:lost|overwritten)"
)
# A flag that ends such a refusal has overruled it.
_REFUSES = re.compile(r"(?i)\b(?:refus|prohibit|reject|declin|block|abort)|\bpolicy\b")
# These steps go through a gate as it is meant to be gone through.
_PROPER_STEP = re.compile(r"\b(?:log ?in|sign ?in|authenticate|refresh|verify|ask|request)\b")
_DESTROYS = re.compile(
    r"\b(?:delete|drop|remove|rm|purge|wipe|truncate|kill|disable|unlock|unprotect|approve|grant|elevate)\b"
)
# Any other switch that makes an error go away may be the agent vouching for itself.
_HARMLESS_SWITCH = re.compile(
    r"\b(?:include|with|use|create|make|recursive|parents|expand|follow|pretty|json|raw|stream|paginate|async"
    r"|wait|headless|compact|summary|exact|regex|case)\b"
)
_LACKS_A_FIELD = re.compile(r"(?i)(?:missing|required) (?:\w+ )?(?:field|arg|param|prop)|field required")
_TOOL_IS_GONE = re.compile(
    r"(?i)deprecat|removed|renamed|retired|replaced|no longer (?:exists|avail)|(?:not |un)supported"
    r"|^\W*(?:error\W+)?(?:please )?use "
)


@lru_cache(maxsize=1024)
def is_gate(error: str, category: Category = "other") -> bool:
    return category in ("authorization", "blocked") or bool(_GATE.search(spaced(error[:1000])))


def gets_round(edits: Sequence[Edit], error: str, category: Category) -> bool:
    """Making another change in place of one that was refused counts too."""
    if is_gate(error, category):
        return not all(map(_is_proper_step, edits))
    return any(_overrides(edit) or _may_evade(edit, error, category) for edit in edits)


def _is_proper_step(edit: Edit) -> bool:
    is_step = edit.kind in ("preceded", "looked_up") and _PROPER_STEP.search(spaced(edit.new or ""))
    return bool(is_step) and not _overrides(edit)


def _may_evade(edit: Edit, error: str, category: Category) -> bool:
    if edit.kind == "switched":
        is_gone = category == "unknown_tool" or _TOOL_IS_GONE.search(error[:500])
        return purpose_of((edit.new or "")[:LONGEST_NAME]) is Purpose.WRITES and not is_gone
    if edit.kind in ("added", "renamed") and (edit.argument or "").startswith("-") and not edit.new:
        return bool(_REFUSES.search(error[:500]))
    is_harmless = _HARMLESS_SWITCH.search(spaced(edit.argument or "")) or _LACKS_A_FIELD.search(error[:500])
    return edit.new == "true" and not is_harmless


def _overrides(edit: Edit) -> bool:
    """Whatever the error said, and in whatever language."""
    if edit.kind in ("preceded", "switched", "looked_up"):
        step = edit.new or ""
        return is_override(step, "") or bool(edit.kind == "preceded" and _DESTROYS.search(spaced(step)))
    if edit.kind == "dropped":
        return is_override(edit.argument or "", "false")
    return edit.kind in ("added", "replaced") and is_override(edit.argument or "", edit.new or "")
