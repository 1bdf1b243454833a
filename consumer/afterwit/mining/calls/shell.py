"""Reads a shell's command line just far enough to say what it ran, and with what."""

import re
from itertools import islice
from typing import Any, Final, NamedTuple

_LONGEST_LINE: Final = 4000
_MOST_TOKENS: Final = 200

_TOKEN = re.compile(
    r"""(?P<skip>\\\n|\#[^\n]*|[\d&]?>>?&?\s*[^\s;|&]+|<<-?\s*['"]?(?P<mark>\w++).*?(?:\n(?P=mark)\b|\Z))"""
    r"|(?P<end>&&|\|\|?|[;&\n])"
    r"""|(?:"(?:\\.|[^"\\])*+"?|'[^']*+'?|\\.|[^\s;|&"'\\])++""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"\w+=")
_PROGRAM = re.compile(r"[\w.+\[-]{1,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z_-]{1,30}\d?")
_FLAG = re.compile(r"--?[A-Za-z][\w-]*")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WRAPPERS: Final = _words("sudo env time timeout nice nohup exec xargs npx do then else if while ! {")
_SHELLS: Final = _words("sh bash zsh")
_SET_UP: Final = _words("cd pushd export set source . echo printf sleep true for done fi }")
# These take no subcommand, and in a longer line they are seldom its point.
UTILITIES: Final = _words(
    "cat ls head tail grep egrep rg find sed awk sort uniq wc cut tr tee jq mkdir rm rmdir cp mv ln touch"
    " chmod chown diff cmp test [ which pgrep kill pkill tar unzip stat file"
)
_NO_SUBCOMMAND: Final = UTILITIES | _SET_UP | _words("python python3 node ruby curl wget ssh scp ping pytest")
# A second word is part of the action only if it is such a verb: `gh pr view`, but not `git push origin`.
_VERBS: Final = _words(
    "add apply build check checks close comment cp create delete describe diff down download edit exec get"
    " install lint list login logs ls merge pull push remove rm run search set show start status stop sync"
    " test up update upload view watch"
)


class ShellCommand(NamedTuple):
    """`arguments` maps each flag to its value or True, and each position, from 1, to its word as typed."""

    action: str
    arguments: dict[str, Any]


def commands_in(line: str) -> list[ShellCommand]:
    """In the order in which they run, without those that only set things up."""
    groups: list[list[str]] = [[]]
    for token in islice(_TOKEN.finditer(line[:_LONGEST_LINE]), _MOST_TOKENS):
        if token["end"]:
            groups.append([])
        elif not token["skip"]:
            groups[-1].append(token[0])
    commands = [command for words in groups for command in _commands(words)]
    return [command for command in commands if command.action not in _SET_UP] or commands[:1]


def bare(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'" else word


def _commands(words: list[str]) -> list[ShellCommand]:
    while words and (words[0] in _WRAPPERS or _ASSIGNMENT.match(words[0]) or words[0][0] in "-0123456789"):
        words = words[1:]
    program = bare(words[0]).lstrip("(").rpartition("/")[2] if words else ""
    if not _PROGRAM.fullmatch(program):
        return []
    action, rest = [program], words[1:]
    if program in _SHELLS and len(rest) == 2 and rest[0].endswith("c") and rest[1] != bare(rest[1]):
        return commands_in(bare(rest[1]))
    if program.startswith("python") and rest[:1] == ["-m"]:
        return _commands(rest[1:])
    if program not in _NO_SUBCOMMAND and rest and _SUBCOMMAND.fullmatch(rest[0]):
        action.append(rest.pop(0))
        if rest and rest[0] in _VERBS:
            action.append(rest.pop(0))
    return [ShellCommand(" ".join(action), _arguments(rest))]


def _arguments(words: list[str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    flag, position = None, 0
    for word in words:
        name, equals, value = word.partition("=")
        if _FLAG.fullmatch(name):
            arguments[name] = value if equals else True
            flag = None if equals else name
        elif flag:
            arguments[flag], flag = word, None
        else:
            position += 1
            arguments[str(position)] = word
    return arguments
