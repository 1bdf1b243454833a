"""Makes up an example of a rule, from the names of the tool and its arguments. Small models learn from it."""

import json
import re
from collections.abc import Sequence
from typing import Any, Final

from afterwit.contracts.repair import Edit, Forms
from afterwit.mining.advice import FOR_LESSONS
from afterwit.text.safeguards import spaced

_MOST_ARGUMENTS: Final = 4
_NUMBER: Final = "73065"
_WORDS: Final = ("maple", "harbor", "meadow", "willow")
_DATE: Final = "2031-04-25"
_MOMENT: Final = {"yyyy": "2031", "yy": "31", "mm": "04", "dd": "25"}
_PLAIN_NAME = re.compile(r"[\w-]+")
_DIGITS = re.compile(r"\d+")


def example_of(tool: str, edits: Sequence[Edit], forms: Forms, worked: Forms) -> str | None:
    """Takes the forms of a failed call and of one that worked. None if no whole call can be made up."""
    # Where the value of a new argument may not be named, the request gives it.
    asked_for = [edit for edit in edits if edit.kind == "added" and not edit.new and edit.argument in worked]
    forms = forms and forms | {name: worked[name] for edit in asked_for if (name := edit.argument)}
    edits = [edit for edit in edits if edit not in asked_for or not forms]
    forms = forms or {edit.old or edit.argument or "": "digits 5" for edit in edits if edit.kind != "added"}
    given = {name: _made_up(form, word) for (name, form), word in zip(forms.items(), _WORDS, strict=False)}
    asked = {name: str(value) for name, value in given.items()}
    # The digits are padded, and the letters recased, before an affix is put on.
    for edit in sorted(
        edits, key=lambda each: (each.kind != "renamed", each.kind in ("prefixed", "suffixed"))
    ):
        if not _apply(edit, given, asked):
            return None
    is_whole = 0 < len(forms) <= _MOST_ARGUMENTS and None not in given.values()
    if not (is_whole and asked and all(map(_PLAIN_NAME.fullmatch, (tool, *given)))):
        return None
    task = spaced(tool.rpartition("__")[2]).capitalize()
    details = [f"{spaced(name)} {value}" for name, value in asked.items()]
    request = f"{task} {next(iter(asked.values()))}." if len(asked) == 1 else f"{task}: {', '.join(details)}."
    return FOR_LESSONS["example"].format(request=request, tool=tool, arguments=json.dumps(given))


def _made_up(form: str, word: str) -> Any:
    kind, _, detail = form.partition(" ")
    digits = {"1": "7", "2": "24"}.get(detail, _NUMBER)
    values = {"number": int(digits), "digits": digits, "lower": word, "mixed": word.title(), "text": word}
    return (values | {"upper": word.upper(), "date": _DATE}).get(kind)


def _apply(edit: Edit, given: dict[str, Any], asked: dict[str, str]) -> bool:
    """Changes the call, and what the request says of it. False if an example cannot show this edit."""
    name, new = edit.argument or "", edit.new or ""
    if edit.kind == "renamed" and edit.old in given:
        given[name] = given.pop(edit.old)
        return True
    if edit.kind == "added" and new:
        given[name] = json.loads(new) if re.fullmatch(r"true|false|[1-9]\d*", new) else new
        return True
    if name not in given:
        return False
    value = str(given[name] or _WORDS[0])
    match edit.kind:
        case "dropped":
            del given[name], asked[name]
        case "prefixed" | "suffixed" if new and name in asked:
            asked[name] = asked[name] if given[name] else value
            given[name] = new + value if edit.kind == "prefixed" else value + new
        case "patterned" if len(numbers := _DIGITS.findall(new)) == 1:
            given[name], asked[name] = new, numbers[0]
        case "padded" if new.isdecimal() and 1 < int(new) < 20 and len(new) < 3:
            given[name], asked[name] = _NUMBER[0].zfill(int(new)), _NUMBER[0]
        case "recased" if new in ("upper", "lower", "title") and value.isalpha():
            given[name] = getattr(value, new)()
            asked[name] = value.title() if new == "lower" else value.lower()
        case "reformatted" if "dd" in new.lower() and "hh" not in new.lower():
            given[name] = re.sub(r"(?i)yyyy|yy|mm|dd", lambda part: _MOMENT[part[0].lower()], new)
            asked[name] = "25 April 2031" if given[name] == _DATE else _DATE
        case "retyped" if new in ("string", "list") or (new == "number" and value.isdecimal()):
            given[name] = value if new == "string" else [value] if new == "list" else int(value)
            asked[name] = value
        case _:
            return False
    return True
