"""Compiles and runs CEL, through Google's library, which is imported only when there is a policy.

Handing the library a list costs as much as the list is large. So a turn's calls go over once, and each
expression is wrapped to see those before its own point.
"""

import json
import re
from functools import cache
from typing import TYPE_CHECKING, Any, Final

import msgspec

from afterwit.errors import Stop
from afterwit.text.values import NotJson, read_json, valid_unicode

if TYPE_CHECKING:
    from cel_expr_python import cel

VARIABLES: Final = ("tool", "args", "result", "calls", "user", "said", "reply")

_INTS: Final = range(-(2**63), 2**64)
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$| \(in container ''\)")
_PLACE = re.compile(r"ERROR: <input>:(\d+):(\d+): (.*)")
_TOKEN = re.compile(
    r"//[^\n]*|(?:\bmatches\s*)?\(|\)"
    r"""|(?P<text>[rR](?P<raw>"{3}|'{3}|["']).*?(?P=raw)|(?P<quote>"{3}|'{3}|["'])(?:\\.|.)*?(?P=quote))""",
    re.DOTALL,
)
_ESCAPED_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


class BadExpression(Exception):
    """It does not compile. The message names the place."""


class EvaluationFailed(Exception):
    """The message may quote the turn's values."""


class Expression:
    def __init__(self, source: str) -> None:
        types = _library().Type
        try:
            kind = _environment(VARIABLES).compile(source).return_type()
            self.reads = frozenset(name for name in VARIABLES if _needs(source, name))
            wrapped = f"({source}\n)"
            for name in self.reads:
                value = 'worked.slice(0, given("calls"))' if name == "calls" else f'given("{name}")'
                wrapped = f"cel.bind({name}, {value}, {wrapped})"
            self.program = _wrapping_environment().compile(wrapped)
        except RuntimeError as error:
            place = _PLACE.search(message := _STATUS.sub("", str(error)))
            raise BadExpression(
                "line {}, column {}: {}".format(*place.groups()) if place else message
            ) from None
        if kind not in (types.BOOL, types.DYN):
            raise BadExpression(f"it gives a value of type {kind.name().lower()}, not true or false")
        _check_patterns(source)


class Evaluator:
    """For one turn. `worked` holds all that `calls` can, each from `as_value`."""

    def __init__(self, worked: list[dict[str, Any]]) -> None:
        library = _library()
        self._given: dict[str, Any] = {}
        given = library.Function("given", [library.Type.STRING], False, self._given.get, library.Type.DYN)
        self._activation = _wrapping_environment().Activation({"worked": worked}, [given])
        self._error = library.Type.ERROR

    def holds(self, expression: Expression, variables: dict[str, Any]) -> bool:
        """The variable `calls` is given as how many of `worked` it holds."""
        self._given.update(variables)
        try:
            answer = expression.program.eval(self._activation)
            value = answer.value()
        except RuntimeError as error:
            raise EvaluationFailed(_STATUS.sub("", str(error))) from None
        if isinstance(value, bool):
            return value
        if answer.type() == self._error:
            raise EvaluationFailed(_STATUS.sub("", value))
        raise EvaluationFailed(f"it gave a value of type {answer.type().name().lower()}, not true or false")


def as_value(given: Any) -> Any:
    """Arguments or a result, with JSON text parsed."""
    if isinstance(given, str):
        try:
            value = read_json(given)
        except NotJson:
            return whole(given)
        return _in_range(whole(value) if "\\u" in given or "\0" in given else value)
    return _in_range(whole(given))


def whole(value: Any) -> Any:
    """The library cuts a string at NUL, and raises on half a surrogate pair. Both are replaced."""
    try:
        encoded = msgspec.json.encode(value)
    except UnicodeEncodeError:
        return whole(valid_unicode(value))
    return read_json(_ESCAPED_NUL.sub(rb"\1\\ufffd", encoded)) if b"\\u0000" in encoded else value


def _in_range(value: Any) -> Any:
    """One integer past 64 bits would fail every policy that reads `calls`. As text, it keeps its digits."""
    try:
        msgspec.msgpack.encode(value)  # It has the same range, and is the quickest way to look.
    except OverflowError:
        return json.loads(json.dumps(value), parse_int=lambda text: int(text) if int(text) in _INTS else text)
    return value


def _check_patterns(source: str) -> None:
    """The library reads a regular expression only when it gets there, so each literal one is tried now."""
    opened: list[str] = []
    for token in _TOKEN.finditer(source):
        if token["text"]:
            before, after = source[: token.start()].rstrip(), source[token.end() :].lstrip()
            if not (before.endswith(("(", ",")) and after.startswith(")") and opened[-1] != "("):
                continue
            if _environment(()).compile(f'"".matches({token[0]})').eval().type() == _library().Type.ERROR:
                raise BadExpression(f"{token[0]} is no regular expression in RE2's syntax")
        elif token[0] == ")":
            opened.pop()
        elif not token[0].startswith("//"):
            opened.append(token[0])


def _needs(source: str, name: str) -> bool:
    """The compiler knows a variable from a field, a string or a macro's own name for an item."""
    if name not in source:
        return False
    try:
        _environment(tuple(each for each in VARIABLES if each != name)).compile(source)
    except RuntimeError:
        return True
    return False


@cache
def _library() -> Any:
    try:
        from cel_expr_python import cel
    except ImportError:
        raise Stop("policies need the CEL library: pip install 'afterwit[policies]'") from None
    return cel


def check_installed() -> None:
    _library()


@cache
def _environment(names: tuple[str, ...]) -> "cel.Env":
    library = _library()
    types = {
        "args": library.Type.DYN,
        "result": library.Type.DYN,
        "calls": library.Type.List(library.Type.DYN),
    }
    environment: cel.Env = library.NewEnv(
        variables={name: types.get(name, library.Type.STRING) for name in names}
    )
    return environment


@cache
def _wrapping_environment() -> "cel.Env":
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists

    return cel.NewEnv(
        variables={"worked": cel.Type.List(cel.Type.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_lists.ExtLists()],
        functions=[cel.FunctionDecl("given", [cel.Overload("given", cel.Type.DYN, [cel.Type.STRING])])],
    )
