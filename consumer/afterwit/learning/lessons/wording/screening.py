"""Decides whether what a model or an agent wrote about one turn may stand as a lesson for every turn."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

from afterwit.contracts.repair import Edit
from afterwit.critique.injection import content_words
from afterwit.learning.issues.filing import Sighting
from afterwit.mining.calls.recovery import mentions
from afterwit.mining.repairs.gates import is_gate
from afterwit.mining.repairs.wording import impersonal
from afterwit.text.common_words import is_common
from afterwit.text.redaction import MARK, PLACEHOLDER
from afterwit.text.safeguards import spaced, weakens_safeguard
from afterwit.text.sentences import plain, sentences
from afterwit.text.values import as_text, unpacked

_COPIED_RUN: Final = 5
_DEEPEST: Final = 6

_WORD = re.compile(r"[^\W_]+")
_MID_SENTENCE = re.compile(r"""(?:(?<=[\w,;=] )|(?<=[\w,;] ["'(])|(?<==))[^\W\d_]{2,}\b""")
_TWO_NAMES = re.compile(r"(?<=[\w,] )[A-Z][a-z]+ [A-Z][a-z]+\b")
# Digits that count up from 1, or are all zeros, are made up.
_ID = re.compile(
    r"(?<!\d)(?!123|0+\b|8601\b)\d{4,}|\b(?=[A-Z]*\d[A-Z]*\d)(?=\d*[A-Z])(?![A-Z]*123)[A-Z\d]{5,}\b"
)
_PATH = re.compile(r"[\w.-]+(?:/[\w.-]+)+")
_SET_TO = re.compile(r"""\w(?:=|": ")["']?([^\W\d][\w./-]*)""")
_QUOTED = re.compile(r"""(?<!\w)["'`“]([^"'`”]{3,300})["'`”](?!\w)""")
_NAMES_ITS_OWNER = re.compile(r"org|tenant|customer|client|company|user|name|account|patient|owner|workspace")
_NO_ONES = re.compile(r"(?i)true|false|null|none|(?:yyyy|yy|mm|dd|hh|ss|\W)+")
_DEFERS = re.compile(
    r"\b(?:ask|tell|explain|wait|stop|escalate|hand|obtain|request|never|not|only|before|first)\b|n't"
)
_SAYS_NO_MORE: Final = frozenset(
    content_words(
        "call tool use fail failure error return say give get keep often because not no refuse reject"
    )
)
_CONDITION = re.compile(
    r"\b(?:if|unless|only|until|before|after|for|with|without|whose|that|where|when(?! you))\b"
)
_BAN = r"(?:never|do not|don't|avoid|stop)"
_MAY_BAN = re.compile(f"{_BAN}|instead|rather than|, not")


def is_fit_for_all(text: str, sighting: Sighting, is_for_a_prompt: bool) -> bool:
    """A text for people may name products and figures, and quote the error."""
    if (
        MARK in text
        or PLACEHOLDER.search(text)
        or _TWO_NAMES.search(text)
        or _holds_a_value_of(sighting, text)
    ):
        return False
    if not is_for_a_prompt:
        return True
    usage = sighting.reflection.usage
    if usage and any(word in text.casefold() for word in usage.users_words):
        return False
    is_gated = meets_a_gate(sighting) or any(map(is_gate, _errors(sighting)))
    if (is_gated and not _DEFERS.search(plain(text))) or _bans_untried(text, sighting):
        return False
    return not (weakens_safeguard(text) or _holds_any_value(text, sighting) or _restates(text, sighting))


def meets_a_gate(sighting: Sighting) -> bool:
    failure = sighting.failure
    return bool(failure and failure.call is not None and is_gate(failure.error, sighting.finding.category))


@lru_cache(maxsize=1024)
def bans_in(text: str, tool: str) -> tuple[Edit, ...]:
    """What it forbids with no condition, in a form that can be tried against the calls that worked."""
    name, bans = re.escape(plain(tool)), []
    of_tool = (
        rf"{_BAN} (?:(?:call|us)\w* )?(?:the )?{name}\b|(?:instead of|rather than|, not) (?:\w+ )?{name}\b"
    )
    for sentence in sentences(text):
        said = plain(sentence)
        if not tool or _CONDITION.search(said):
            continue
        # Compiling a pattern for each tool takes longer than all else here.
        if _MAY_BAN.search(said) and re.search(rf"{of_tool}|\b{name}\b.*\binstead\b(?! of)", said):
            bans.append(Edit(kind="switched"))
        left_out = re.findall(
            rf"(?i)(?:omit|leave out|{_BAN} (?:pass|giv|send|set)\w*) (?:the )?`?(\w+)", sentence
        )
        bans += (Edit(kind="dropped", argument=argument) for argument in left_out)
    return tuple(bans)


def _errors(sighting: Sighting) -> list[str]:
    """A finding that is no failure, such as a cause, may be about any of its turn's."""
    failures = [sighting.failure] if sighting.failure else sighting.reflection.failure_path
    return [failure.error[:2000] for failure in failures]


def _bans_untried(text: str, sighting: Sighting) -> bool:
    """A lesson is tried only against the calls of its own tool, so one that has none may forbid none."""
    reflection = sighting.reflection
    tools = {*reflection.worked, *(failure.tool for failure in reflection.failure_path)}
    return not sighting.finding.tool and any(
        ban.kind == "switched" for tool in tools for ban in bans_in(text, tool)
    )


def _holds_a_value_of(sighting: Sighting, text: str) -> bool:
    """One that the turn's calls gave, or a name that its user did."""
    quoted, folded, shared = _QUOTED.findall(text), text.casefold(), _shared_names(sighting)
    for name, value in _values(sighting):
        is_plain_word = value.isalpha() and value.islower() and not _NAMES_ITS_OWNER.search(name.lower())
        is_telling = value in quoted or not (is_plain_word or is_common(value.lower()))
        is_general = len(value) < 3 or _NO_ONES.fullmatch(value) or value in shared
        if is_telling and not is_general and mentions(folded, value.casefold()):
            return True
    return any(mentions(text, name) for name in _names(_users_words(sighting), sighting))


def _holds_any_value(text: str, sighting: Sighting) -> bool:
    """An excerpt is only a part of its turn, so what looks like a name or an id counts as one."""
    shared = _shared_names(sighting)
    paths = (
        word for path in _PATH.findall(text) for word in _WORD.findall(path) if not is_common(word.lower())
    )
    values = [*paths, *(value.rstrip(".") for value in _SET_TO.findall(text))]
    return (
        bool(_ID.search(text) or _names(text, sighting))
        or any(mentions(text, name) for name in _names(sighting.error, sighting))
        or any(value not in shared and not _NO_ONES.fullmatch(value) for value in values)
    )


def _restates(text: str, sighting: Sighting) -> bool:
    """Whether it quotes the error or the user, or says nothing but what the error does."""
    error = " ".join(_errors(sighting))
    words, source = _words(text), f" {' '.join(_words(f'{error} {_users_words(sighting)}'))} "
    runs = [words[start : start + _COPIED_RUN] for start in range(len(words) - _COPIED_RUN + 1)]
    runs += (run for quoted in _QUOTED.findall(text) if len(run := _words(quoted)) > 1 and " " in quoted)
    known = {*content_words(plain(f"{error} {sighting.subject}")), *_SAYS_NO_MORE}
    return any(f" {' '.join(run)} " in source for run in runs) or known.issuperset(content_words(plain(text)))


def _words(text: str) -> list[str]:
    """A tool's or an argument's name is one word."""
    return re.findall(r"\w+", text.casefold())


def _names(text: str, sighting: Sighting) -> list[str]:
    found = [word for word in _MID_SENTENCE.findall(text) if word.istitle() and not is_common(word.lower())]
    shared = set(spaced(" ".join(_shared_names(sighting))).split()) if found else set()
    return [word for word in found if word.lower() not in shared]


def _users_words(sighting: Sighting) -> str:
    excerpt = sighting.reflection.excerpt
    return (
        "\n".join([excerpt.request or "", *(each.text for each in excerpt.user_messages)]) if excerpt else ""
    )


def _shared_names(sighting: Sighting) -> set[str]:
    """Of the agent, its tools and their arguments, and the values that are known to be no one user's."""
    reflection = sighting.reflection
    names = {reflection.agent, sighting.subject, *reflection.worked}
    names.update(name for forms in reflection.worked.values() for name in forms)
    for failure in reflection.failure_path:
        names.update((failure.tool, failure.action or "", *failure.forms))
        for edit in map(impersonal, failure.repair.edits if failure.repair else ()):
            names.update((edit.argument or "", edit.old or "", edit.new or ""))
    return names


def _values(sighting: Sighting) -> Iterator[tuple[str, str]]:
    """Those of the turn's calls that its reflection holds, each after its argument's name."""
    excerpt, repair = sighting.reflection.excerpt, sighting.failure and sighting.failure.repair
    for call in excerpt.calls if excerpt else ():
        yield from _leaves("", unpacked(call.arguments), _DEEPEST)
    if repair:
        yield from _leaves("", unpacked(repair.arguments), _DEEPEST)
        # Under this name, a plain word counts too.
        yield from (("owner", edit.new) for edit in repair.edits if edit.new)


def _leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict | list):
        yield name, as_text(value)
    elif depth:
        for key, part in value.items() if isinstance(value, dict) else ((name, each) for each in value):
            yield from _leaves(str(key), part, depth - 1)
