"""Compares the arguments of two calls. An edit names what changed, and holds little of either value."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any, Final

from afterwit.contracts.repair import Edit
from afterwit.mining.calls.actions import AttemptedAction
from afterwit.mining.calls.recovery import is_respelling, text_of
from afterwit.mining.calls.shell import bare
from afterwit.mining.repairs.wording import is_limit, is_name
from afterwit.text.redaction import Redactor
from afterwit.text.values import as_text

_MOST_RENAMED: Final = 8
_DEEPEST_SCHEMA: Final = 8
_SHELL_MARKS: Final = "()[]{}*?&;|<>$!#"

_AFFIX = re.compile(r"[^\n`]{1,24}")
_CONSTANT = re.compile(r"[\w./+-]{1,24}")
_PLAIN_WORD = re.compile(r"(?:[a-z_-]+|[A-Z_]+)\d?")
_INDEX = re.compile(r"\[\d+\]")
_DATE = re.compile(r"\d{4}([./-])\d\d\1\d\d")
_DATE_PARTS: Final = ("YYYY", "MM", "DD")
_DIGITS = re.compile(r"\d+")
_AMOUNT = re.compile(r"\D?(\d+(?:\.\d\d?)?) ?[a-zA-Z]*")
_TYPES: Final = {str: "string", int: "number", float: "number", bool: "boolean", list: "list"}


def without_indexes(path: str) -> str:
    return _INDEX.sub("[]", path)


def edits_between(
    failed: AttemptedAction, worked: AttemptedAction, error: str, redactor: Redactor, schema: Any
) -> Iterator[Edit]:
    """`schema` is the tool's parameters, as it declares them."""
    seen = []
    for edit in _edits(failed, worked, error[:1000], redactor):
        if isinstance(schema, dict) and edit.kind in ("added", "replaced", "prefixed", "suffixed"):
            _note_declared(edit, worked.arguments.get(edit.argument or ""), schema)
        edit.argument = edit.argument and without_indexes(edit.argument)
        if edit not in seen:
            seen.append(edit)
            yield edit


def _note_declared(edit: Edit, value: Any, schema: Any) -> None:
    declared = set(_declared_in(schema, _DEEPEST_SCHEMA))
    if edit.kind in ("prefixed", "suffixed"):
        edit.common = edit.new in declared or text_of(value) in declared
    elif text_of(value) in declared and _CONSTANT.fullmatch(text_of(value)):
        edit.new, edit.common = text_of(value), True
        edit.old = edit.old if edit.old in declared or (edit.old or "").isdecimal() else None


def _declared_in(schema: Any, depth: int) -> Iterator[str]:
    parts = schema.items() if isinstance(schema, dict) else enumerate(schema)
    for key, part in parts:
        if key == "enum" and isinstance(part, list):
            yield from map(text_of, part)
        elif isinstance(part, dict | list):
            yield from _declared_in(part, depth - 1) if depth else ()
        elif key in ("const", "default"):
            yield text_of(part)


def _edits(
    failed: AttemptedAction, worked: AttemptedAction, error: str, redactor: Redactor
) -> Iterator[Edit]:
    before, after = failed.arguments, worked.arguments
    dropped = [name for name in before if name not in after]
    added = [name for name in after if name not in before]
    pairs = [(name, name) for name in before if name in after]
    for old in dropped[:_MOST_RENAMED]:
        new = next((name for name in added[:_MOST_RENAMED] if _is_same_value(before[old], after[name])), None)
        if new is None and len(dropped) == len(added) == 1 and old in error and not old.isdigit():
            new = added[0]
        if new is not None:
            dropped.remove(old)
            added.remove(new)
            pairs.append((old, new))
            if old.isdigit():  # `rm -r build` reads as if the flag took the folder.
                yield Edit(kind="added", argument=new)
            elif new.isdigit():
                yield Edit(kind="dropped", argument=old)
            elif is_name(old):
                yield Edit(kind="renamed", argument=new, old=without_indexes(old))

    def is_public(name: str, value: Any) -> bool:
        return bool(redactor.value({name: text_of(value)}) == {name: text_of(value)})

    # A list that grew or shrank has gained or lost no argument.
    kept = {_INDEX.sub("", name) for name, _ in pairs}
    for name in added:
        if not name.isdigit() and _INDEX.sub("", name) not in kept:
            is_shown = is_public(name, after[name]) and not (worked.is_command and after[name] is True)
            yield Edit(
                kind="added", argument=name, new=_constant(name, after[name], error) if is_shown else None
            )
    for name in dropped:
        if not name.isdigit() and _INDEX.sub("", name) not in kept:
            yield Edit(kind="dropped", argument=name)
    for old, new in pairs:
        if before[old] != after[new]:
            changes = _prefixed_and_reshaped(text_of(before[old]), text_of(after[new])) or [
                _change(new, before[old], after[new], error, worked.is_command)
            ]
            if not (is_public(old, before[old]) and is_public(new, after[new])):
                changes = [Edit(kind="replaced")]
            for edit in changes:
                edit.argument = None if edit.kind == "quoted" and worked.is_command else new
                if old == new or edit.kind != "replaced":
                    yield edit


def _is_same_value(old: Any, new: Any) -> bool:
    """A flag or a single digit is the same too often by chance."""
    return not isinstance(old, bool) and len(text_of(old)) > 1 and is_respelling(old, new)


def _prefixed_and_reshaped(old: str, new: str) -> list[Edit]:
    """`T00041` for `41`, or `SKU-AB` for `ab`: as a prefix alone, these give a wrong rule or none."""
    if old.isdigit() and (padded := re.fullmatch(rf"(\D*)(0+{old})", new)):
        prefix, edit = padded[1], Edit(kind="padded", new=str(len(padded[2])))
    elif old != old.upper() and new.endswith(old.upper()):
        prefix, edit = new.removesuffix(old.upper()), Edit(kind="recased", new="upper")
    else:
        return []
    if not prefix:
        return [edit]
    return [Edit(kind="prefixed", new=prefix), edit] if _AFFIX.fullmatch(prefix) else []


def _change(name: str, old: Any, new: Any, error: str, is_command: bool) -> Edit:
    first, second = as_text(old), as_text(new)
    if is_command:
        # Unquoted, the value may have been cut short at a space or an `&`.
        if second != bare(second) and re.match(rf"{re.escape(first)}(?:$|[ &;|])", bare(second)):
            return Edit(kind="quoted", old="".join(mark for mark in _SHELL_MARKS if mark in second) or None)
        first, second = bare(first), bare(second)
    elif second[1:-1] == first and bare(second) == first:
        return Edit(kind="quoted")
    is_retyped = _TYPES.get(type(old)) != _TYPES.get(type(new)) and not is_command
    if is_retyped and (first.lower() == second.lower() or (type(new) is list and is_respelling(old, new))):
        return Edit(kind="retyped", new=_TYPES.get(type(new)))
    if first != second and second in (first.upper(), first.lower()):
        return Edit(kind="recased", new="upper" if second.isupper() else "lower")
    if first != second == first.title():
        return Edit(kind="recased", new="title")
    # Minutes became seconds, or dollars cents: neither the type nor the lost point is the rule.
    amount = isinstance(old, str) and second.isdecimal() and _AMOUNT.fullmatch(first)
    if amount and not first.isdigit() and float(amount[1]) != float(second):
        return Edit(kind="replaced")
    if not (first.isdigit() and second.isdigit()) and first and second and list not in (type(old), type(new)):
        for kind, affix in (
            ("prefixed", second.removesuffix(first) if second.endswith(first) else ""),
            ("suffixed", second.removeprefix(first) if second.startswith(first) else ""),
            ("stripped", first.replace(second, "") if second in first else ""),
        ):
            if _AFFIX.fullmatch(affix) and (kind != "stripped" or affix in first):
                return Edit(kind=kind, old=affix) if kind == "stripped" else Edit(kind=kind, new=affix)
    if (form := _date_form(first, second)) is not None:
        return Edit(kind="reformatted", new=form)
    for mark, other in product(" -_.,", ("", "-", "_")):
        if mark != other and mark in first and first.replace(mark, other).lower() == second.lower():
            return Edit(kind="respaced", old=mark, new=other or None)
    if is_retyped:
        return Edit(kind="retyped", new=_TYPES.get(type(new)))
    now = _constant(name, new, error)
    return Edit(kind="replaced", old=now and _constant(name, old, ""), new=now)


def _date_form(old: str, new: str) -> str | None:
    """`03/04/2027` alone does not say which is the month, so one of the two must have its year first."""
    date, was = _DATE.fullmatch(new), _DATE.fullmatch(old)
    if date:
        return None if was and was[1] == date[1] else date[1].join(_DATE_PARTS)
    parts = dict(zip(old.split(was[1]), _DATE_PARTS, strict=True)) if was else {}
    if len(parts) == len(_DATE_PARTS) and sorted(_DIGITS.findall(new)) == sorted(parts):
        return _DIGITS.sub(lambda number: parts[number[0]], new)[:24]
    return None


def _constant(name: str, value: Any, error: str) -> str | None:
    """A value that could be the same for everyone: a word, a limit, or a code that the error gives."""
    text = text_of(value)
    if not _CONSTANT.fullmatch(text):
        return None
    if text.replace(".", "").isdigit():
        return text if is_limit(name, text) else None
    return text if _PLAIN_WORD.fullmatch(text) or text in error else None
