"""Says in one sentence what a repair's edits ask of the agent, with no value that may be one user's."""

import re
from collections.abc import Sequence
from typing import Final

from afterwit.contracts.repair import Edit
from afterwit.text.safeguards import spaced, weakens_safeguard

# An affix that is no longer, such as `BK-` or `-prod`, is a format.
LONGEST_AFFIX: Final = 6

_MOST_EDITS: Final = 3
_LONGEST_VALUE: Final = 24
_NAMES_A_TOOL: Final = ("preceded", "switched", "looked_up")
AFFIXES: Final = ("prefixed", "suffixed", "stripped")
_NAME = re.compile(r"[\w.:/\[\]-]{1,80}(?: [\w-]{1,30}){0,2}")
# A key with a space, an address or a long number in it is a value, as in a map by customer.
_ARGUMENT = re.compile(r"(?!.*\d{3})[\w.\[\]-]{1,80}")
_LIMIT = re.compile(r"\b(?:limit|size|max\w*|timeout|count|per ?page|depth|version|top ?k)\b")
_NUMBER = re.compile(r"\d{1,6}(?:\.\d{1,3})?")
_PHRASES: Final = {
    "renamed": "use {argument}, not {old}",
    "added": "always give {argument}",
    "constant": "always give {setting}",
    "dropped": "leave out {argument}",
    "quoted": "put {argument} in quotes",
    "quoted for its marks": "put any argument that holds {old} in quotes",
    "quoted for the shell": "put arguments that hold spaces or special characters in quotes",
    "prefixed": "start {argument} with {new}",
    "suffixed": "end {argument} with {new}",
    "stripped": "write {argument} without {old}",
    "prefixed with more": "give {argument} in full, with its prefix",
    "suffixed with more": "give {argument} in full, with its suffix",
    "stripped with more": "give {argument} bare, with no prefix or suffix",
    "patterned": "write {argument} like {new}",
    "capped": "keep {argument} at {word} or less",
    "retyped": "give {argument} as a {word}",
    "recased": "write {argument} in {word} case",
    "padded": "pad {argument} with zeros to {word} digits",
    "respaced": "write {argument} with {new} in place of {old}",
    "reformatted": "write {argument} as {new}",
    "replaced": "give {setting}, not {old}",
    "looked_up": "take {argument} from the result of {new}",
    "preceded": "call {new} first",
    "preceded for a target": "first call {new} with the same {argument}",
    "switched": "call {new} instead",
}


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def is_argument(text: str) -> bool:
    return bool(_ARGUMENT.fullmatch(text))


def is_limit(argument: str, value: str) -> bool:
    return bool(_NUMBER.fullmatch(value) and _LIMIT.search(spaced(argument)))


def rule_of(subject: str, edits: Sequence[Edit]) -> str | None:
    """`subject` is the tool or action, as it is to be written. None if no edit makes a rule."""
    phrases = list(dict.fromkeys(filter(None, map(_phrase, map(impersonal, edits)))))[:_MOST_EDITS]
    if not phrases or any(map(weakens_safeguard, phrases)):
        return None
    return f"When you use {subject}, {', and '.join(phrases)}."


def impersonal(edit: Edit) -> Edit:
    """Without those of its values that may be one user's."""
    if edit.common or edit.kind not in ("added", "replaced", "capped", *AFFIXES):
        return edit
    values = [value for value in (edit.old, edit.new) if value]
    if edit.kind in AFFIXES:
        is_general = all(len(value) <= LONGEST_AFFIX and not re.search(r"\d{3}", value) for value in values)
    else:
        is_general = all(
            value in ("true", "false") or is_limit(edit.argument or "", value) for value in values
        )
    return edit if is_general else Edit(kind=edit.kind, argument=edit.argument)


def is_rule(edit: Edit) -> bool:
    return _phrase(edit) is not None


def _phrase(edit: Edit) -> str | None:
    """A record may come from anywhere, so its edits are checked again."""
    is_constant = edit.new and (edit.kind == "added" or (edit.kind == "replaced" and not edit.old))
    kind = "constant" if is_constant else edit.kind
    if kind == "quoted" and not edit.argument:
        kind = "quoted for its marks" if edit.old else "quoted for the shell"
    elif kind == "preceded" and edit.argument:
        kind = "preceded for a target"
    elif kind == "respaced" and not edit.new:
        kind = "stripped"
    elif kind in AFFIXES and not (edit.old or edit.new):
        kind += " with more"
    template = _PHRASES.get(kind, "")
    arguments = [name for name in (edit.argument, kind == "renamed" and edit.old) if name]
    tools = [edit.new] if edit.new and edit.kind in _NAMES_A_TOOL else []
    values = [text for text in (edit.old, edit.new) if text and text not in arguments + tools]
    is_named = all(map(is_argument, arguments)) and all(map(is_name, tools))
    if not is_named or any(len(value) > _LONGEST_VALUE or "`" in value for value in values):
        return None
    unnamed = "the value" if kind in ("prefixed", "suffixed", "patterned", "reformatted") else None
    words = {
        "argument": ("its argument" if edit.argument.isdigit() else f"`{edit.argument}`")
        if edit.argument
        else unnamed,
        "old": "spaces" if edit.old == " " else edit.old and f"`{edit.old}`",
        "new": edit.new and f"`{edit.new}`",
        "word": edit.new,
        "setting": edit.argument
        and edit.new
        and not edit.argument.isdigit()
        and f"`{edit.argument}={edit.new}`",
    }
    try:
        return template.format_map({name: text for name, text in words.items() if text}) or None
    except KeyError:
        return None
