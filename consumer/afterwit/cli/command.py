"""Turns a settings model into flags and environment variables, and back."""

import argparse
import json
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from afterwit.errors import Stop
from afterwit.settings.base import Bare, CommandLineOnly, Positional, Settings, Values

# A command's help opens with the flags that it declares itself, and then these, in this order.
_EVERYDAY = (
    "listen",
    "brokers",
    "topic",
    "source",
    "output",
    "group",
    "drain",
    "db",
    "host",
    "port",
    "webhook",
    "model",
    "api_base",
    "max_spend_per_day",
    "critique",
    "policies",
    "redact",
    "as_json",
)
# Flags that a command declares itself, but that few people need.
_SELDOM = frozenset({"reread", "metrics_host", "metrics_port", "feedback_output", "reflections", "once"})
_METAVARS: dict[Any, str] = {int: "N", float: "NUMBER", Path: "FILE"}


@dataclass(frozen=True)
class Command:
    """A command's module names one as `COMMAND`, or several as `SUBCOMMANDS`. A package lists its `MODULES`.

    The docstring of `options` is its help. `run` returns the exit code, and may be async.
    """

    options: type[Settings]
    run: Callable[[Any], Any]


def flag_of(name: str, field: FieldInfo) -> str:
    return "--" + (field.alias or name).replace("_", "-")


def variable_of(name: str, field: FieldInfo) -> str | None:
    if any(isinstance(mark, Positional | CommandLineOnly) for mark in field.metadata):
        return None
    return "AFTERWIT_" + (field.alias or name).upper()


def positional_of(field: FieldInfo) -> Positional | None:
    return next((mark for mark in field.metadata if isinstance(mark, Positional)), None)


def choices_of(field: FieldInfo) -> tuple[Any, ...]:
    annotation = _value_type(field)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def default_of(field: FieldInfo) -> str:
    """The default as help and docs show it; empty where there is nothing to say."""
    if field.is_required() or field.default is None or field.default is False or field.default == ():
        return ""
    return str(field.default)


def add_arguments(parser: argparse.ArgumentParser, options: type[Settings]) -> None:
    groups: dict[str | None, Any] = {None: parser.add_argument_group("Everyday flags")}
    for name, field in sorted(options.model_fields.items(), key=_place_in_help):
        if (heading := _heading(options, name)) not in groups:
            groups[heading] = parser.add_argument_group(heading)
        group = groups[heading]
        default = default_of(field)
        positional = positional_of(field)
        notes = ("" if positional or variable_of(name, field) else "Flag only.", default and f"[{default}]")
        text = " ".join(filter(None, (field.description, *notes))).replace("%", "%%")
        if positional:
            if _repeats(field):
                count = "+" if field.is_required() else "*"
            else:
                count = None if field.is_required() else "?"  # type: ignore[assignment]
            parser.add_argument(name, metavar=positional.metavar, nargs=count, help=text)
        elif names := next((mark.metavars for mark in field.metadata if isinstance(mark, Values)), None):
            group.add_argument(flag_of(name, field), dest=name, nargs=len(names), metavar=names, help=text)
        elif field.annotation is bool:
            group.add_argument(
                flag_of(name, field), dest=name, action=argparse.BooleanOptionalAction, help=text
            )
        else:
            bare = next((mark.value for mark in field.metadata if isinstance(mark, Bare)), None)
            group.add_argument(
                flag_of(name, field),
                dest=name,
                action="append" if _repeats(field) else "store",
                nargs="?" if bare else None,
                const=bare,
                metavar=_metavar(name, field),
                help=text,
            )


def load_options(
    options: type[Settings], arguments: argparse.Namespace, environment: Mapping[str, str]
) -> Settings:
    """A flag wins over its variable, and a variable over the default."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for name, field in options.model_fields.items():
        key = field.alias or name
        positional = positional_of(field)
        origins[key] = positional.metavar if positional else flag_of(name, field)
        variable = variable_of(name, field)
        if (given := getattr(arguments, name)) not in (None, []):
            values[key] = given
        elif variable and (text := environment.get(variable)):
            values[key] = _as_list(text) if _repeats(field) else text
            origins[key] = variable
    try:
        return options.model_validate(values)
    except ValidationError as error:
        # The value itself is left out: it may be a secret.
        problems = [
            (f"{origins[str(problem['loc'][0])]}: " if problem["loc"] else "")
            + _in_plain_words(problem["msg"])
            for problem in error.errors()
        ]
        raise Stop("; ".join(problems)) from None


def _in_plain_words(message: str) -> str:
    return "it is required" if message == "Field required" else message.removeprefix("Value error, ")


def _value_type(field: FieldInfo) -> Any:
    optional = get_origin(field.annotation) in (Union, types.UnionType)
    return get_args(field.annotation)[0] if optional else field.annotation


def _metavar(name: str, field: FieldInfo) -> str:
    if choices := choices_of(field):
        return "|".join(map(str, choices))
    return _METAVARS.get(_value_type(field)) or (field.alias or name).split("_")[-1].upper()


def _place_in_help(named: tuple[str, FieldInfo]) -> int:
    name, _ = named
    return _EVERYDAY.index(name) if name in _EVERYDAY else -1


def _heading(options: type[Settings], name: str) -> str | None:
    """The first line of the docstring of the class that declares a field, or else of its module."""
    owner = next(each for each in reversed(options.__mro__) if name in getattr(each, "model_fields", ()))
    if name in _EVERYDAY:
        return None
    if owner.__module__.startswith("afterwit.cli"):
        return "Other flags" if name in _SELDOM else None
    return (owner.__doc__ or sys.modules[owner.__module__].__doc__ or "").partition("\n")[0].rstrip(".")


def _repeats(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is tuple


def _as_list(text: str) -> list[str]:
    """A JSON array of strings, or else one value a line."""
    try:
        values = json.loads(text)
    except ValueError:
        values = None
    if isinstance(values, list) and all(isinstance(value, str) for value in values):
        return values
    return text.splitlines()
