"""What the agent did after each failure, and whether it then got what it was after."""

import re
from bisect import bisect_right
from collections import defaultdict
from itertools import islice
from typing import Any, Final, NamedTuple

from afterwit.contracts.events import AGENT_MESSAGE
from afterwit.contracts.reflection import Recovery
from afterwit.mining.calls.actions import Actions, AttemptedAction, main_of
from afterwit.mining.calls.activity import Activity, Call
from afterwit.mining.calls.shell import bare
from afterwit.mining.signatures.categories import TRANSIENT, category_of
from afterwit.mining.signatures.recipe import pattern_of
from afterwit.text.values import as_text

_SUCCESSES_READ: Final = 20
_COMPARED: Final = 6  # Arguments of one call.
_LONGEST_READ: Final = 500

# Arguments that say what a call is about, and those that only say how it is done.
_TARGET = re.compile(
    r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:u?id|number|path|file|filename|url|key|sku|symbol|email|to|order)$|^\d+$"
)
_MEANS = re.compile(r"(?i)payment|session|request|idempotency|api|trace|cursor|page|sort|output|[.\[]")
_SAMPLE = re.compile(r"(?:\blike|such as|e\.g\.|example|as in)[:,]? ['\"`]?([\w#/-]*\d[\w/-]*)")
_DOES_NOTHING = re.compile(r"(?i)--(?:help|version)|(?:--)?dry.?run")
_NO_SUCH_THING = re.compile(r"(?i)\b(?:no|unknown|bad|wrong)\b")
_NO_CAUSE: Final = frozenset({"error", "failed", "function", "tool", "call", "execution", "an", "occurred"})
_WORD = re.compile(r"[^\W_]+")


class Setback(NamedTuple):
    """A failed call or check, and what followed it. `worked` is the call that made up for it."""

    call: Call
    attempt: AttemptedAction
    recovery: Recovery
    worked: tuple[Call, AttemptedAction] | None

    @property
    def recovered(self) -> bool:
        return self.worked is not None


def setbacks_of(activity: Activity, actions: Actions) -> list[Setback]:
    """A call follows a failure only if it started after the failure was known."""
    failed_tools = {call.tool for call in activity.failed}
    first_known = min(call.end or 0 for call in activity.failed)
    last_tried: dict[tuple[str, str | None], int] = {}
    successes: defaultdict[tuple[str, str | None], list[tuple[Call, AttemptedAction]]] = defaultdict(list)
    for call in activity.calls:
        if call.start > first_known and call.tool in failed_tools:
            for attempt in actions.attempts_of(call):
                last_tried[call.tool, attempt.action] = call.start
                if call.end is not None and call.error is None:
                    successes[call.tool, attempt.action].append((call, attempt))
    last_call = max(activity.last_cut_call, activity.calls[-1].start if activity.calls else -1)
    last_checked = {call.tool: call.start for call in activity.failed if call.number is None}
    asked = [
        event.text[:2000] for event in activity.talk[:20] if event.text and event.operation != AGENT_MESSAGE
    ]

    setbacks = []
    for call in activity.failed:
        known = call.end or 0
        attempt = main_of(actions.attempts_of(call), call.error or "")
        kind = call.tool, attempt.action
        recovery: Recovery
        if last_tried.get(kind, -1) > known or (call.number is None and last_checked[call.tool] > known):
            recovery = "retry"
        elif last_call > known:
            recovery = "other"
        else:
            recovery = "unknown" if activity.reply is None else "gave up"
        first = bisect_right(successes[kind], known, key=lambda success: success[0].start)
        later = successes[kind][first : first + _SUCCESSES_READ]
        same = (each for each in later if _has_same_purpose(attempt, each[1], call.error or "", asked))
        setbacks.append(Setback(call, attempt, recovery, next(same, None)))
    return setbacks


def is_target(name: str) -> bool:
    return bool(_TARGET.search(name)) and not _MEANS.search(name)


def text_of(value: Any) -> str:
    """A value's start as text, without a shell's quotes."""
    return bare(as_text(value))[:_LONGEST_READ]


def is_respelling(old: Any, new: Any) -> bool:
    """Whether one value holds all the words of the other, as `ORD-17` does of `17`."""
    first, second = _words(text_of(old)), _words(text_of(new))
    return bool(first and second) and (first <= second or second <= first)


def _has_same_purpose(failed: AttemptedAction, later: AttemptedAction, error: str, asked: list[str]) -> bool:
    """Its targets are the same, or were what the error found wrong."""
    before, after = failed.arguments, later.arguments
    if any(_DOES_NOTHING.fullmatch(name) and after[name] and not before.get(name) for name in after):
        return False
    shared = [name for name in before if name in after]
    error = error[:_LONGEST_READ]
    if before and after and not shared:
        old, new = (
            {text_of(value) for value in islice(each.values(), _COMPARED)} for each in (before, after)
        )
        return bool(old & new) or any(name in error for name in (*before, *after) if len(name) > 2)
    named = list(islice(filter(is_target, shared), _COMPARED))
    # With no target by name, a call is about its first text.
    targets = named or [name for name in shared if isinstance(before[name], str)][:1]
    moved = [name for name in targets if not _is_same(before[name], after[name])]
    if not moved:
        return True
    # A user who names both wants both.
    if any(mentions(text, before[name]) and mentions(text, after[name]) for name in moved for text in asked):
        return False
    # An agent that copies the error's sample value gets an answer about something else.
    if any(text_of(after[name]) in _SAMPLE.findall(error) for name in moved):
        return False
    category = category_of(pattern_of(error))
    if category == "not_found":
        return True
    # "Order A is not refundable" names its target, but does not say that another was meant.
    may_blame = category == "bad_arguments" or (category == "tool_error" and _NO_SUCH_THING.search(error))
    if category in TRANSIENT or (named and not may_blame):
        return False
    if category == "bad_arguments" and len(before) == 1 and not failed.is_command:
        return True
    words = {word for word in _words(error) if not word.isdigit()}
    # An error that names no cause cannot be asked to name the argument.
    if words <= _NO_CAUSE and not failed.is_command:
        return True
    return all(mentions(error, before[name]) or _words(name) & words for name in moved)


def _is_same(old: Any, new: Any) -> bool:
    """Free text, such as a query or code, may be reworded."""
    if old == new or is_respelling(old, new) or _letters(old) == _letters(new) != "":
        return True
    first, second = _words(text_of(old)), _words(text_of(new))
    return " " in text_of(old) and 3 * len(first & second) >= max(len(first), len(second))


def mentions(text: str, value: Any) -> bool:
    """Whether the value stands in the text as whole words."""
    word = text_of(value)
    return bool(word) and word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _letters(value: Any) -> str:
    """Without spaces and punctuation, unless it is a number, whose value they change."""
    letters = "".join(_WORD.findall(text_of(value).lower()))
    return "" if letters.isdigit() else letters


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
