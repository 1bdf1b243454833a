"""What the agent's own process noted: the lessons it recalled, how it corrected itself, and what it spent."""

from bisect import bisect
from collections.abc import Callable
from typing import Any, Final, get_args

from afterwit.contracts.events import (
    CEILING_EXCEEDED,
    CRITIQUE,
    ESCALATED,
    LESSONS_RECALLED,
    LOOP_ESCAPED,
    MODEL_CALL,
    POSTMORTEM,
    read_number,
)
from afterwit.contracts.reflection import Category, Corrections, Postmortem, RecalledLessons, Spent
from afterwit.mining.bounds import ends, ends_within
from afterwit.mining.calls.activity import Activity, Call
from afterwit.mining.calls.repeats import Repeats
from afterwit.text.redaction import Redactor
from afterwit.text.values import as_text
from afterwit.turns.events import Event

_CORRECTIONS: Final = frozenset({CRITIQUE, LOOP_ESCAPED, POSTMORTEM, CEILING_EXCEEDED, ESCALATED})
_MOST_LESSONS: Final = 400
_LESSON_BYTES: Final = 12_000
_MOST_SCORES: Final = 100
_MOST_CEILINGS: Final = 8
_LONGEST_CEILING: Final = 40
_LONGEST_POSTMORTEM: Final = 600
_LARGEST_AMOUNT: Final = 1e12


def lessons_of(notes: list[Event], name: Callable[[str], str]) -> RecalledLessons:
    """A lesson that one recall withheld and another showed was shown."""
    recalls = [event for event in notes if event.operation == LESSONS_RECALLED]
    if not recalls:
        return RecalledLessons(shown=[], withheld=[])
    shown = dict.fromkeys(lesson for event in recalls for lesson in event.shown or ())
    withheld = dict.fromkeys(
        lesson for event in recalls for lesson in event.withheld or () if lesson not in shown
    )
    stated = (event.fields().get("text_versions") for event in recalls)
    versions = dict.fromkeys(
        each for given in stated if isinstance(given, list) for each in given if isinstance(each, str)
    )
    shown_ids, withheld_ids, version_ids = (
        ends_within([name(lesson) for lesson in ends(list(ids), _MOST_LESSONS)], _LESSON_BYTES)
        for ids in (shown, withheld, versions)
    )
    return RecalledLessons(shown=shown_ids, withheld=withheld_ids, text_versions=version_ids)


def corrections_of(activity: Activity, redactor: Redactor) -> Corrections | None:
    events = [event for event in activity.notes if event.operation in _CORRECTIONS]
    if not events:
        return None
    corrections = Corrections()
    passes: dict[str, int] = {}
    ceilings: dict[str, None] = {}
    postmortem: dict[str, Any] = {}
    for event in events:
        fields = event.fields()
        if event.operation == CRITIQUE:
            run = as_text(fields.get("run"))
            passes[run] = passes.get(run, 0) + 1
            number = fields.get("pass")
            corrections.revisions += (number if type(number) is int else passes[run]) > 1
            if (score := read_number(fields.get("score"))) is not None:
                corrections.scores.append(score)
        elif event.operation == LOOP_ESCAPED:
            corrections.escapes += 1
        elif event.operation == ESCALATED:
            corrections.escalations += 1
        elif event.operation == CEILING_EXCEEDED:
            ceilings[as_text(fields.get("which")) or "unknown"] = None
        else:
            postmortem = {"lesson": "", **fields}
    corrections.scores = ends(corrections.scores, _MOST_SCORES)
    corrections.ceilings = [
        redactor.clip(which, _LONGEST_CEILING) for which in ends(list(ceilings), _MOST_CEILINGS)
    ]
    if postmortem:
        redactor = activity.inform(redactor)
        category: Any = postmortem.get("category")
        corrections.postmortem = Postmortem(
            lesson=redactor.clip(as_text(postmortem["lesson"]), _LONGEST_POSTMORTEM),
            category=category if category in get_args(Category) else "other",
        )
    return corrections


def spent_in(events: list[Event], calls: list[Call], repeats: Repeats | None) -> Spent | None:
    """A model call pays for the tool calls that follow it, in equal parts."""
    paid_at = [index for index, event in enumerate(events) if event.operation == MODEL_CALL]
    if not paid_at:
        return None
    looping = {first.tool: first for first, _ in repeats.loops} if repeats else {}
    wasted: dict[int, list[bool]] = {}
    for call in calls:
        first = looping.get(call.tool, call)
        is_repeat = call.start > first.start and call.request.arguments == first.request.arguments
        wasted.setdefault(bisect(paid_at, call.start) - 1, []).append(call.error is not None or is_repeat)
    read = written = cost = wasted_tokens = wasted_cost = 0.0
    for number, event in enumerate(map(events.__getitem__, paid_at)):
        share = sum(wasted[number]) / len(wasted[number]) if number in wasted else 0
        tokens, price = (_amount(event.input_tokens), _amount(event.output_tokens)), _amount(event.cost_usd)
        read, written, cost = read + tokens[0], written + tokens[1], cost + price
        wasted_tokens, wasted_cost = wasted_tokens + share * sum(tokens), wasted_cost + share * price
    is_priced = any(read_number(events[index].cost_usd) is not None for index in paid_at)
    return Spent(
        input_tokens=round(read),
        output_tokens=round(written),
        cost_usd=round(cost, 8) if is_priced else None,
        wasted_tokens=round(wasted_tokens),
        wasted_cost_usd=round(wasted_cost, 8) if is_priced else None,
    )


def _amount(value: Any) -> float:
    number = read_number(value) or 0.0
    return number if 0 <= number <= _LARGEST_AMOUNT else 0.0
