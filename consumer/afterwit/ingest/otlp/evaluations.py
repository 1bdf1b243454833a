"""Turns other tools' scores and labels into feedback."""

import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.contracts.events import FEEDBACK, read_flag, read_number
from afterwit.contracts.feedback import PASSING_SCORE
from afterwit.ingest.clipping import clip_text
from afterwit.ingest.otlp.raw import RawSpan, event_text, first

EVALUATION: Final = "gen_ai.evaluation.result"

_GOOD: Final = "pass passed success correct relevant good helpful thumbs_up factual accurate"
_BAD: Final = "fail failed failure wrong bad thumbs_down hallucinated toxic"
_LABELS: Final = dict.fromkeys(_GOOD.split(), True) | dict.fromkeys(_BAD.split(), False)
# From a detector, `negative` means that it found nothing. So these count only as a person's opinion.
_OPINIONS: Final = {
    "positive": True,
    "up": True,
    "like": True,
    "negative": False,
    "down": False,
    "dislike": False,
}
_ASKS_OPINION: Final = re.compile(r"feedback|thumb|rating|vote|satisf|^$")
_NEGATION: Final = re.compile(r"(?:not_|non_?|in|ir|un)(?=\w)")
# Under these names a score runs from 0, bad, to 1, good.
_PLAIN_NAMES: Final = re.compile(
    r"(?:answer_)?correct(?:ness)?|accuracy|exact_match|(?:task_)?success|pass(?:ed)?|resolved"
    r"|(?:user_)?thumbs?(?:_?up(?:_down)?)?|user_?feedback"
)
# OpenInference's lists, about a span or about its whole trace.
_LISTS: Final = [
    (f"{scope}{kind}s.", f"{kind}.") for scope in ("", "trace.") for kind in ("evaluation", "annotation")
]
_GENAI_MARKS: Final = frozenset(
    f"gen_ai.evaluation.{name}" for name in ("name", "score.value", "score.label")
)
_ANY_MARK: Final = _GENAI_MARKS | {f"{items}0.{item}name" for items, item in _LISTS}


def feedback_in(span: RawSpan) -> Iterator[dict[str, Any]]:
    """One `feedback_received` event for each evaluation that has a verdict or a score."""
    if not span.events and span.attributes.keys().isdisjoint(_ANY_MARK):
        return
    evaluations = [
        {key.removeprefix("gen_ai.evaluation."): value for key, value in attributes.items()}
        for attributes in (span.attributes, *(attributes for _, attributes in span.events))
        if not attributes.keys().isdisjoint(_GENAI_MARKS)
    ]
    for items, item in () if span.attributes.keys().isdisjoint(_ANY_MARK) else _LISTS:
        listed = span.numbered(items)
        evaluations += [{key.removeprefix(item): value for key, value in each.items()} for each in listed]
    for event in filter(None, map(feedback_of, evaluations)):
        seconds = max(span.start_ns, span.end_ns) / 1e9
        yield {"trace_id": span.trace_id} | ({"timestamp": seconds} if seconds else {}) | event


def feedback_of(evaluation: dict[str, Any]) -> dict[str, Any] | None:
    """A score whose direction or scale is not known becomes a `raw_score`, which decides nothing."""
    name = event_text(evaluation.get("name")) or ""
    label, stated = first(evaluation, "score.label", "label"), first(evaluation, "score.value", "score")
    passed = _verdict(_word(label if label is not None else stated), _word(name))
    number = read_number(stated)
    if number is None and (flag := read_flag(label if stated is None else stated)) is not None:
        number = float(flag)
    if number == -1 and "thumb" in _word(name):
        number = 0.0
    if passed is None and number is None:
        return None
    is_usable = (
        number is not None
        and 0 <= number <= 1
        and (_PLAIN_NAMES.fullmatch(_word(name)) if passed is None else passed == (number >= PASSING_SCORE))
    )
    event = {
        "operation": FEEDBACK,
        "passed": passed,
        "score": number if is_usable else None,
        "raw_score": None if is_usable or passed is not None else number,
        "by": clip_text(name, 256) or None,
        "comment": clip_text(event_text(evaluation.get("explanation")) or "", 4_000) or None,
    }
    return {key: value for key, value in event.items() if value is not None}


def _word(text: Any) -> str:
    return re.sub(r"[ /-]", "_", str("" if text is None else text)[:40].strip().lower())


def _verdict(word: str, name: str) -> bool | None:
    if word in _OPINIONS:
        return _OPINIONS[word] if _ASKS_OPINION.search(name) or _PLAIN_NAMES.fullmatch(name) else None
    negated = _NEGATION.match(word)
    opposite = _LABELS.get(word[negated.end() :]) if negated else None
    return _LABELS.get(word, None if opposite is None else not opposite)
