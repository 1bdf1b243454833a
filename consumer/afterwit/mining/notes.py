"""What the agent's own process noted: the lessons that it recalled, and how it corrected itself."""

import math
from collections.abc import Callable
from typing import Any, Final, get_args

from afterwit.contracts.events import (
    CEILING_EXCEEDED,
    CRITIQUE,
    ESCALATED,
    LESSONS_RECALLED,
    LOOP_ESCAPED,
    POSTMORTEM,
)
from afterwit.contracts.reflection import Category, Corrections, Postmortem, RecalledLessons
from afterwit.mining.bounds import ends, ends_within
from afterwit.mining.calls.activity import Activity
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
            if (score := _score(fields.get("score"))) is not None:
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
        redactor = redactor.knowing(activity.inputs())
        category: Any = postmortem.get("category")
        corrections.postmortem = Postmortem(
            lesson=redactor.clip(as_text(postmortem["lesson"]), _LONGEST_POSTMORTEM),
            category=category if category in get_args(Category) else "other",
        )
    return corrections


def _score(value: Any) -> float | None:
    try:
        score = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return score if math.isfinite(score) else None
