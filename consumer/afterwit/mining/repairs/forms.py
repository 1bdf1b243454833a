"""The forms of a call's arguments: enough to try a rule against the call, and too little to tell a value."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any, Final
from zlib import crc32

from afterwit.contracts.repair import Edit, Forms
from afterwit.mining.bounds import Names
from afterwit.mining.calls.actions import Actions, AttemptedAction, main_of
from afterwit.mining.calls.activity import Call
from afterwit.mining.calls.shell import bare
from afterwit.mining.repairs.edits import without_indexes
from afterwit.mining.repairs.wording import is_argument
from afterwit.text.redaction.names import holds

MOST_CALLS: Final = 12
MOST_ARGUMENTS: Final = 12
# Reading a command line takes ten times as long as reading other arguments.
_MOST_COMMANDS: Final = 3
_LONGEST_KEY: Final = 160
_LONGEST_WORD: Final = 64

_EDGE = re.compile(r"[^\W\d_]+|[\W_]?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FORM = re.compile(r"[a-z]{4,6}(?: [0-9a-f]{1,4})?")
_NESTING: Final = frozenset({dict, list})
_NOT_TEXT: Final = ("true", "false", "number", "list", "object")


def worked_in(calls: list[Call], actions: Actions, name: Names) -> dict[str, Forms]:
    """The first call of each tool or action that worked, in order."""
    worked: dict[str, Forms] = {}
    commands = 0
    for call in calls:
        if call.error is not None or call.end is None or call.tool in worked:
            continue
        given = call.request.arguments
        action = None
        if actions.is_general(call.tool):
            if (commands := commands + 1) > _MOST_COMMANDS:
                continue
            action, given, _ = main_of(actions.attempts_of(call), "")
        elif type(given) is not dict or not _NESTING.isdisjoint(map(type, given.values())):
            action, given, _ = actions.attempts_of(call)[0]
        if len(key := f"{call.tool} {action}" if action else call.tool) <= _LONGEST_KEY:
            worked.setdefault(name(key), _forms_in(given))
        if len(worked) == MOST_CALLS:
            break
    return worked


def forms_of(attempt: AttemptedAction) -> Forms:
    return _forms_in(attempt.arguments)


def _forms_in(arguments: dict[str, Any]) -> Forms:
    forms = {}
    for name, value in islice(arguments.items(), MOST_ARGUMENTS):
        if value is not None and (known := _argument(name)):
            forms[known[0]] = "text" if known[1] else _form_of(value)
    return forms


def checked(forms: Forms) -> Forms:
    """A record may come from anywhere."""
    given = islice(forms.items(), MOST_ARGUMENTS)
    return {name: form for name, form in given if _is_fit(name[:100], form[:100])}


def breaks(edit: Edit, forms: Forms) -> bool:
    """Whether a call with these forms surely goes against the rule that the edit makes."""
    form, new = forms.get(edit.argument or ""), edit.new or ""
    if edit.kind in ("dropped", "renamed"):
        return (edit.old or edit.argument) in forms
    if form is None:
        return edit.kind == "switched" or (edit.kind == "added" and len(forms) < MOST_ARGUMENTS)
    kind, _, detail = form.partition(" ")
    match edit.kind:
        case "added" | "replaced" if edit.old:
            return _is_of(edit.old, form) and not _is_of(new, form)
        case "added" | "replaced" if new:
            return not _is_of(new, form)
        case "capped":
            return kind in ("number", "digits") and len(new) < int(detail if detail.isdecimal() else 0)
        case "retyped":
            return new != (
                "boolean" if kind in ("true", "false") else kind if kind in _NOT_TEXT else "string"
            )
        case "recased":
            return kind in {"upper", "lower", "mixed"} - {"mixed" if new == "title" else new}
        case "prefixed" | "suffixed" | "patterned" if new and kind != "text":
            has_edges = kind in ("upper", "lower", "mixed")
            edges, wanted = detail if has_edges else _edges("0"), _edges(new)
            part = {"prefixed": slice(2), "suffixed": slice(2, 4)}.get(edit.kind, slice(4))
            return edges[part] != wanted[part]
        case "stripped" if edit.old:
            return detail[:2] == _edges(edit.old)[:2] or detail[2:] == _edges(edit.old)[2:]
    return False


@lru_cache(maxsize=4096)
def _is_fit(name: str, form: str) -> bool:
    return is_argument(name) and bool(_FORM.fullmatch(form))


def _is_of(value: str, form: str) -> bool:
    """An edit holds its values as text."""
    return form == value or form.replace("number", "digits") == _form_of(value)


@lru_cache(maxsize=4096)
def _argument(name: str) -> tuple[str, bool] | None:
    """Its name in an edit, and whether it holds a secret. None for a key that is itself a value."""
    name = without_indexes(str(name))
    return (name, holds(name) is not None) if is_argument(name) else None


def _form_of(value: Any) -> str:
    kind = type(value)
    if kind is str:
        return "text" if len(value) > _LONGEST_WORD or " " in value else _form_of_word(value)
    if kind is bool:
        return "true" if value else "false"
    if kind is int or kind is float:
        return f"number {len(str(abs(value)).partition('.')[0])}"
    return "list" if kind is list else "object"


@lru_cache(maxsize=4096)
def _form_of_word(word: str) -> str:
    word = bare(word)
    if word.isdecimal():
        return f"digits {len(word)}"
    if _ISO_DATE.fullmatch(word):
        return "date"
    return f"{'upper' if word.isupper() else 'lower' if word.islower() else 'mixed'} {_edges(word)}"


def _edges(word: str) -> str:
    """A byte each for the letters or the mark at its start, and at its end. Many values share them."""
    first, last = (_EDGE.findall(text[:_LONGEST_WORD])[0] for text in (word, word[::-1]))
    return bytes(crc32(edge.encode(errors="replace")) & 0xFF for edge in (first, last[::-1])).hex()
