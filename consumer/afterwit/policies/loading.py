"""Reads a policy file, and compiles its policies."""

import re
import tomllib
from fnmatch import translate
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError

from afterwit.contracts.policies import PolicyFile, StatedPolicy
from afterwit.errors import Stop
from afterwit.mining.signatures.recipe import signature_of
from afterwit.policies.expressions import BadExpression, Expression, check_installed
from afterwit.text.plain import plain_line
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.text.watched_file import read_text

_MOST_BYTES: Final = 1 << 20
_OF_A_CALL: Final = frozenset({"tool", "args", "result"})
_HEADER = re.compile(r"(?m)^[ \t]*\[\[[ \t]*policy[ \t]*\]\]")
_ID = re.compile(r"""(?m)^[ \t]*id[ \t]*=[ \t]*["']([^"'\n]{1,100})""")
_PLAINER: Final = {"missing": "it is missing", "extra_forbidden": "there is no such field"}


class Policy:
    """Raises `BadExpression`."""

    def __init__(self, stated: StatedPolicy) -> None:
        self.stated = stated
        self.id = plain_line(stated.id)
        self.text = plain_line(stated.text)
        self.expression = Expression(stated.require)
        self.reads = self.expression.reads
        self.version = signature_of(*stated.require.split(), *sorted(stated.tools or ()))[:8]
        self._agent = re.compile(translate(stated.agent))
        self._tools = re.compile("|".join(map(translate, stated.tools))) if stated.tools else None
        if self._tools and "reply" in self.reads:
            raise BadExpression("`reply` is only for a policy with no `tools`")
        if not self._tools and (names := self.reads & _OF_A_CALL):
            raise BadExpression(f"`{min(names)}` is only for a policy with `tools`")

    @property
    def is_about_the_reply(self) -> bool:
        return self._tools is None

    def binds(self, agent: str) -> bool:
        return bool(self._agent.match(agent[:LONGEST_NAME]))

    def covers(self, tool: str) -> bool:
        return bool(self._tools and self._tools.match(tool[:LONGEST_NAME]))


def load_policies(path: Path) -> list[Policy]:
    """Raises `Stop`, which names the policy and the place."""
    check_installed()
    text = read_text(path, _MOST_BYTES)
    try:
        file = PolicyFile.model_validate(tomllib.loads(text))
    except RecursionError:
        raise Stop(f"{path} is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        before = "".join(text.splitlines(keepends=True)[: int(line[1]) if line else None])
        raise Stop(f"{_place(path, text, len(_HEADER.findall(before)) - 1)}: not TOML: {error}") from None
    except ValidationError as error:
        raise Stop(_described(path, text, error.errors())) from None
    # A file that is being written is empty for a moment.
    if "policy" not in file.model_fields_set:
        raise Stop(f"{path} holds no [[policy]]; to have none, write `policy = []`")
    policies: dict[str, Policy] = {}
    for index, stated in enumerate(file.policy):
        try:
            policy = Policy(stated)
        except BadExpression as error:
            raise Stop(f"{_place(path, text, index, stated.id)}: require: {error}") from None
        if policies.setdefault(policy.id, policy) is not policy:
            raise Stop(f"{_place(path, text, index, stated.id)}: an earlier policy has this id")
    return list(policies.values())


def _described(path: Path, text: str, problems: list[Any]) -> str:
    if any(problem["loc"] == ("version",) for problem in problems):
        return f"{path}: version: this release reads only version 1"
    first = problems[0]["loc"]
    depth = 2 if first[0] == "policy" and first[1:] else 0
    causes = (
        ": ".join([*map(str, each["loc"][depth : depth + 1]), _PLAINER.get(each["type"], each["msg"])])
        for each in problems[:5]
        if each["loc"][:depth] == first[:depth]
    )
    return f"{_place(path, text, first[1] if depth else -1)}: {'; '.join(causes)}"


def _place(path: Path, text: str, index: int, name: str | None = None) -> str:
    """The TOML reader keeps no lines, so the policy's is found by its header."""
    if index < 0:
        return str(path)
    before, *tables = _HEADER.split(text)
    if index >= len(tables):
        return f"{path}: policy {name or index + 1}"
    line = "".join([before, *tables[:index]]).count("\n") + 1
    found = _ID.search(tables[index])
    return f"{path}:{line}: policy {plain_line(name or (found[1] if found else str(index + 1)))}"
