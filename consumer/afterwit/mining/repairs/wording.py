"""Says in one sentence what a repair's edits ask of the agent."""

from collections.abc import Sequence
from typing import Final

from afterwit.contracts.repair import Edit
from afterwit.mining.repairs.edits import is_name
from afterwit.text.safeguards import weakens_safeguard

_MOST_EDITS: Final = 3
_LONGEST_VALUE: Final = 24
_NAMES_A_TOOL: Final = ("preceded", "switched", "looked_up")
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


def rule_of(subject: str, edits: Sequence[Edit]) -> str | None:
    """`subject` is the tool or action, as it is to be written. None if no edit makes a rule."""
    phrases = list(dict.fromkeys(filter(None, map(_phrase, edits))))[:_MOST_EDITS]
    if not phrases or any(map(weakens_safeguard, phrases)):
        return None
    return f"When you use {subject}, {', and '.join(phrases)}."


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
    template = _PHRASES.get(kind, "")
    names = [
        edit.argument,
        edit.new if edit.kind in _NAMES_A_TOOL else None,
        edit.old if kind == "renamed" else None,
    ]
    values = [text for text in (edit.old, edit.new) if text and text not in names]
    if not all(map(is_name, filter(None, names))) or any(len(v) > _LONGEST_VALUE or "`" in v for v in values):
        return None
    words = {
        "argument": edit.argument and ("its argument" if edit.argument.isdigit() else f"`{edit.argument}`"),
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
