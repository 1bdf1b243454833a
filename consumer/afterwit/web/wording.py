"""The templates' filters: how numbers, times and untrusted text are written."""

import re
import shlex
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from afterwit.contracts.reflection import Signal
from afterwit.learning.examiners import EXAMINERS
from afterwit.learning.issues.causes import describe_agreement
from afterwit.learning.lessons.effect import deciding_measure
from afterwit.learning.rates import describe
from afterwit.learning.report import FAILED_BY, TRENDS, describe_basis, describe_difference, greatest_first
from afterwit.mining.advice import FOR_SIGNALS
from afterwit.mining.signatures.blanking import BLANK

_CODE = re.compile(r'(`[^`\n]+`|\{"[^\n]{1,800}\})')
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_COMMAND_ADVICE = re.compile(r"; `afterwit .*| --force approves it even so\.")
_FINDINGS = {
    "failures": "a call failed",
    "unrecovered_failure": "a failure was not recovered",
    "gave_up": "gave up after a failure",
    "false_success": "claims success after a failure",
    "loop": "repeats a call",
    "cycle": "goes round the same calls",
    "run_error": "ends in an error",
    "incomplete": "never ends",
    "admits_defeat": "says that it could not",
    "lacks_means": "says that it lacks a tool or access",
    "unsupported_numbers": "states figures that nothing gave",
    "writes": "changes data",
    "reported_failure": "reported as failed",
}
_SCOPES = {"agent": "the agent", "tool": "the tool's author", "platform": "the operators"}


def prose(text: str) -> Markup:
    """Escaped, with what stands between backticks, and any JSON object, as code."""
    parts = enumerate(_CODE.split(text))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part.strip("`")) if at % 2 else part for at, part in parts)


def headline(title: str) -> Markup:
    """An issue's title: what goes wrong, and more quietly the error that follows its colon."""
    what, colon, error = title.partition(": ")
    return prose(what + colon) + Markup('<span class="detail">{}</span>').format(prose(error))


def telling(signals: Sequence[Signal]) -> list[Signal]:
    """Those that raise a turn's priority, the weightiest first."""
    return sorted((each for each in signals if each.weight > 0), key=lambda each: -each.weight)


def finding(signal: Signal) -> str:
    return _FINDINGS.get(signal.name) or signal.name.replace("_", " ")


def in_words(error: str) -> str:
    """The error of a signal's example begins with the signal's name."""
    name, colon, rest = error.partition(": ")
    return FOR_SIGNALS[name].title + colon + rest if name in FOR_SIGNALS else error


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def for_the_page(problem: str) -> str:
    """A refusal, without its advice on commands and flags."""
    return sentence(_COMMAND_ADVICE.sub("", problem))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 else f"${amount:.4f}"


def moment(time: datetime) -> str:
    time = time.astimezone(UTC) if time.tzinfo else time
    year = "" if time.year == datetime.now(UTC).year else f" {time.year}"
    return f"{time.day} {time:%b}{year}, {time:%H:%M}"


FILTERS: dict[str, Callable[..., Any]] = {
    "prose": prose,
    "headline": headline,
    "telling": telling,
    "finding": finding,
    "in_words": in_words,
    "is_a_signal": FOR_SIGNALS.__contains__,
    "paired": lambda names: [(name, name) for name in names],
    "sentence": sentence,
    "for_the_page": for_the_page,
    "counted": counted,
    "failed_by": lambda rate: FAILED_BY[rate.examined_by],
    "basis": describe_basis,
    "difference": describe_difference,
    "greatest_first": greatest_first,
    "trend_name": TRENDS.__getitem__,
    "deciding_measure": lambda lesson: deciding_measure(lesson.trial, bool(lesson.signature)),
    "percent": percent,
    "rate": describe,
    "examined": lambda rate: EXAMINERS[rate.examined_by].turns,
    "agreement": describe_agreement,
    "dollars": dollars,
    "moment": moment,
    "number": "{:,}".format,
    "words": lambda name: name.replace("_", " "),
    "uncoloured": lambda text: _TERMINAL_CODES.sub("", text),
    "unblanked": lambda text: text.replace(BLANK, "…"),
    "fixer": _SCOPES.__getitem__,
    "shell": shlex.quote,
}
