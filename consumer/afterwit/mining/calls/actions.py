"""Finds what a general tool, such as a shell, a router or a code runner, was asked to do."""

import builtins
import keyword
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from typing import Any, Final, NamedTuple

from afterwit.mining.calls.activity import Call
from afterwit.mining.calls.shell import UTILITIES, commands_in
from afterwit.settings.mining import MiningSettings, tool_pattern
from afterwit.text.values import as_text, parsed

_LONGEST_ACTION: Final = 80
_LONGEST_READ: Final = 4000
_MOST_ARGUMENTS: Final = 60
_DEEPEST: Final = 5

_SHELL_TOOL = re.compile(r"(?i)sh$|shell|bash|terminal|exec|run|command|cmd|process|cli\b")
_ROUTER_TOOL = re.compile(r"(?i)(?:call|exec|invoke|run|use|dispatch|route)\w*?[_ -]?(?:tool|function)|^mcp$")
_ROUTED_NAMES: Final = ("tool_name", "toolName", "tool", "tool_slug", "function_name", "function")
_ROUTED_ARGUMENTS: Final = ("arguments", "params", "parameters", "args", "input", "tool_input", "tool_args")
_CODE_TOOL = re.compile(r"(?i)python|interpreter|repl$|(?:run|exec\w*?)[_ -]?code|code[_ -]?(?:run|exec)")
_CALLED = re.compile(r"(?<![\w.])(?<!def )([a-z_]\w*+)\(")
_BUILT_IN: Final = frozenset({*dir(builtins), *keyword.kwlist, "final_answer"})
_NAME = re.compile(r"[\w.:/-]+")


class AttemptedAction(NamedTuple):
    """What a call really asked for. Nothing in it is redacted.

    `arguments` are those of the action, flat: `files[0].path`, or a command's flags and positions.
    """

    action: str | None
    arguments: dict[str, Any]
    is_command: bool = False


class Actions:
    """The built-in rules, with the user's patterns before them."""

    def __init__(self, settings: MiningSettings) -> None:
        self._patterns = [tool_pattern(text) for text in settings.action_pattern]
        self.is_general = lru_cache(maxsize=1024)(self._is_general)

    def _is_general(self, tool: str) -> bool:
        """Whether its name says that its calls may have actions."""
        by_name = any(kind.search(tool) for kind in (_SHELL_TOOL, _ROUTER_TOOL, _CODE_TOOL))
        return by_name or any(fnmatchcase(tool, glob) for glob, _ in self._patterns)

    def attempts_of(self, call: Call) -> list[AttemptedAction]:
        """One, or one for each command of a command line, in order."""
        attempts: list[AttemptedAction] = call.attempts or self._read(call)
        call.attempts = attempts
        return attempts

    def _read(self, call: Call) -> list[AttemptedAction]:
        given = call.request.arguments
        if isinstance(given, str) and given.lstrip().startswith("{"):
            given = parsed(given) or given
        attempts = _attempts(call.tool, given)
        for glob, pattern in self._patterns:
            if fnmatchcase(call.tool, glob) and (match := pattern.search(as_text(given)[:_LONGEST_READ])):
                action = " ".join(filter(None, match.groups())) or match[0]
                return [main_of(attempts, "")._replace(action=action[:_LONGEST_ACTION] or None)]
        return attempts


def main_of(attempts: list[AttemptedAction], error: str) -> AttemptedAction:
    """Of several, the one that the error names, or else the last that is more than a file utility."""
    if len(attempts) == 1:
        return attempts[0]
    head = error[:300]
    named = (each for each in attempts if f"{(each.action or '').partition(' ')[0]}:" in head)
    substantial = (each for each in reversed(attempts) if each.action not in UTILITIES)
    return next(named, None) or next(substantial, attempts[0])


def _attempts(tool: str, given: Any) -> list[AttemptedAction]:
    fields = given if isinstance(given, dict) else {}
    line = fields.get("command") or fields.get("cmd") or given
    if isinstance(line, list) and all(isinstance(word, str) for word in line):
        line = shlex.join(line[:_MOST_ARGUMENTS])
    if _CODE_TOOL.search(tool) and isinstance(code := fields.get("code", given), str):
        return [AttemptedAction(_only_function(code[:_LONGEST_READ]), _flat(given))]
    if isinstance(line, str) and _SHELL_TOOL.search(tool) and (commands := commands_in(line)):
        return [AttemptedAction(*command, is_command=True) for command in commands]
    return [_routed(tool, fields) or AttemptedAction(None, _flat(given))]


def _routed(tool: str, fields: dict[str, Any]) -> AttemptedAction | None:
    inner = next((fields[key] for key in _ROUTED_ARGUMENTS if key in fields), None)
    is_router = _ROUTER_TOOL.search(tool)
    keys = (*_ROUTED_NAMES, "name") if is_router else _ROUTED_NAMES if inner is not None else ()
    for key in keys:
        name = fields.get(key)
        if isinstance(name, str) and len(name) <= _LONGEST_ACTION and _NAME.fullmatch(name):
            if inner is None:
                inner = {other: value for other, value in fields.items() if other != key}
            return AttemptedAction(name, _flat(parsed(inner) or inner if isinstance(inner, str) else inner))
    return None


def _only_function(code: str) -> str | None:
    """Code that calls several functions is its own action."""
    called = {name for name in _CALLED.findall(code) if name not in _BUILT_IN and f"def {name}(" not in code}
    return called.pop()[:_LONGEST_ACTION] if len(called) == 1 else None


def _flat(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        return {} if given is None else {"input": given}
    return dict(islice(_leaves(given, "", _DEEPEST), _MOST_ARGUMENTS))


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth and isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else str(key), depth - 1)
    elif depth and isinstance(value, list) and value and isinstance(value[0], dict):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]", depth - 1)
    elif value is not None:
        yield path, value
