"""Describes what a program can rely on as plain data, and says how two descriptions differ."""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

V1 = Path(__file__).with_name("v1")
MANUAL = V1.with_name("manual")

_PROTOCOLS = {"__call__", "__bool__", "__enter__", "__exit__", "__aenter__", "__aexit__"}
_POSITIONAL = ("positional_only", "positional_or_keyword")
_OPEN_LABELS = {"le", "partition", "agent", "tool", "category"}


def stored(name, folder=V1):
    """A JSON document, or the list of its JSON lines."""
    text = (folder / name).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()] if name.endswith(".jsonl") else json.loads(text)


def lost(released, current, path=""):
    """Each value of `released` that `current` lacks or has changed. Objects may gain keys."""
    if isinstance(released, dict) and isinstance(current, dict):
        return [
            problem
            for key, value in released.items()
            for problem in (
                lost(value, current[key], f"{path}/{key}") if key in current else [f"{path}/{key} is gone"]
            )
        ]
    if isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        return [
            problem
            for index, pair in enumerate(zip(released, current, strict=True))
            for problem in lost(*pair, f"{path}/{index}")
        ]
    return [] if released == current else [f"{path} was {released!r}, and is {current!r}"]


def members(values):
    """A set, in the form that `lost` lets grow."""
    return dict.fromkeys(map(str, values), True)


def keys_of(document, path=""):
    """The path of every value, with its JSON type unless it is null."""
    if isinstance(document, dict):
        return {found for key, value in document.items() for found in keys_of(value, f"{path}.{key}")}
    if isinstance(document, list):
        return {f"{path} array"} | {found for value in document for found in keys_of(value, f"{path}[]")}
    kinds = {str: " string", bool: " boolean", int: " number", float: " number", type(None): ""}
    return {path + kinds[type(document)]}


def keys_lost(released, document):
    """A key that was null may now hold anything."""
    current = keys_of(document)
    return [
        key
        for key in released
        if key not in current and not any(each.startswith((f"{key} ", f"{key}.")) for each in current)
    ]


def metrics_of(text):
    """Each metric's type and labels, with the values of those labels that come from a closed list."""
    found = {}
    for family in text_string_to_metric_families(text):
        if family.name.startswith("afterwit_") and not family.name.endswith("_created"):
            labels = {}
            for sample in family.samples:
                for label, value in sample.labels.items():
                    labels.setdefault(label, {}).update(members([] if label in _OPEN_LABELS else [value]))
            name = family.name + ("_total" if family.type == "counter" else "")
            found[name] = {"type": family.type, "labels": labels}
    return found


def describe(thing):
    """A class, a function, a closed list or a constant. Of anything else, only that it exists."""
    if typing.get_origin(thing) is typing.Literal or isinstance(thing, tuple):
        return {"values": members(typing.get_args(thing) or thing)}
    if isinstance(thing, str | int):
        return {"value": thing}
    if inspect.isfunction(thing):
        return _function(thing)
    if not inspect.isclass(thing):
        return {}
    if issubclass(thing, BaseModel):
        found = {"parameters": {name: _field(field) for name, field in thing.model_fields.items()}}
    else:
        found = _function(thing.__init__, skip=1)
    attributes = (
        {field.name: {} for field in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else {}
    )
    for base in reversed(thing.__mro__):
        if base.__module__.startswith("afterwit."):
            for name, member in vars(base).items():
                if name in _PROTOCOLS - {"__call__"} or (isinstance(member, property) and name[0] != "_"):
                    attributes[name] = {}
                elif inspect.isfunction(member) and (name == "__call__" or name[0] != "_"):
                    attributes[name] = _function(member, skip=1)
    return found | {"attributes": attributes}


def broken(released, current, path=""):
    """As `lost`, for what `describe` gives. A new parameter must be optional, and follow the old ones."""
    problems = lost(released, current, path)
    for name, attribute in released.get("attributes", {}).items():
        problems += _newly_required(attribute, current.get("attributes", {}).get(name, {}), f"{path}/{name}")
    return problems + _newly_required(released, current, path)


def _newly_required(released, current, path):
    if "parameters" not in released:
        return []
    return [
        f"{path} requires {name}"
        for name, parameter in current.get("parameters", {}).items()
        if name not in released["parameters"] and not parameter.keys() & {"default", "optional"}
    ]


def _function(function, skip=0):
    """A parameter has a `position` if it can be given by one, and `keyword` if it can be given by name."""
    parameters = {}
    for position, each in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        kind = each.kind.name.lower()
        if typing.get_origin(each.annotation) is typing.Unpack:
            (options,) = typing.get_args(each.annotation)
            parameters |= {name: {"keyword": True} for name in options.__required_keys__}
            parameters |= {
                name: {"keyword": True, "optional": True} for name in sorted(options.__optional_keys__)
            }
        elif kind.startswith("var_"):
            parameters["*" if kind == "var_positional" else "**"] = {"optional": True}
        else:
            parameter = parameters[each.name] = {"position": position} if kind in _POSITIONAL else {}
            if kind != "positional_only":
                parameter["keyword"] = True
            if each.default is not each.empty:
                parameter |= {"default": _plain(each.default), "optional": True}
    return {"async": inspect.iscoroutinefunction(function), "parameters": parameters}


def _field(field):
    found = {}
    if not field.is_required():
        found["default"] = _plain(field.get_default(call_default_factory=True))
    if aliases := getattr(field.validation_alias, "choices", None):
        found["aliases"] = members(aliases)
    if typing.get_origin(field.annotation) is typing.Literal:
        found["values"] = members(typing.get_args(field.annotation))
    return found


def _plain(value):
    return to_jsonable_python(value, fallback=lambda other: f"<{type(other).__name__}>")
