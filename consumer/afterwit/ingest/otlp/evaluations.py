"""Turns evaluation events into feedback."""

import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.contracts.events import FEEDBACK, read_number
from afterwit.ingest.clipping import clip_text
from afterwit.ingest.otlp.raw import RawSpan, event_text, first, numbered

EVALUATION: Final = "gen_ai.evaluation.result"

_GOOD: Final = "pass passed success correct relevant good positive helpful thumbs_up up like factual accurate"
_BAD: Final = "fail failed failure wrong bad negative thumbs_down down dislike hallucinated toxic"
_LABELS: Final = dict.fromkeys(_GOOD.split(), True) | dict.fromkeys(_BAD.split(), False)
_NEGATION: Final = re.compile(r"(?:not_|non_?|in|ir|un)(?=\w)")
# For these a high score may be good or bad, depending on the evaluator.
_MEASURES_HARM: Final = re.compile(r"(?i)toxic|hallucinat|bias|harm|violen")


def feedback_in(span: RawSpan) -> Iterator[dict[str, Any]]:
    """One `feedback_received` event for each evaluation that gives a verdict."""
    evaluations = [
        {key.removeprefix("gen_ai.evaluation."): value for key, value in attributes.items()}
        for attributes in (span.attributes, *(attributes for _, attributes in span.events))
        if "gen_ai.evaluation.name" in attributes
        or "gen_ai.evaluation.score.value" in attributes
        or "gen_ai.evaluation.score.label" in attributes
    ]
    # OpenInference's spelling.
    for kind in ("evaluation", "annotation"):
        if f"{kind}s.0.{kind}.name" in span.attributes:
            listed = numbered(span.attributes, f"{kind}s.")
            evaluations += [
                {key.removeprefix(f"{kind}."): value for key, value in each.items()} for each in listed
            ]
    for evaluation in evaluations:
        name = event_text(evaluation.get("name")) or ""
        passed = _verdict(event_text(first(evaluation, "score.label", "label")) or "")
        score = read_number(first(evaluation, "score.value", "score"))
        if score is not None and (
            _MEASURES_HARM.search(name) or (passed is not None and not 0 <= score <= 1)
        ):
            score = None
        if passed is not None or score is not None:
            event = {
                "trace_id": span.trace_id,
                "operation": FEEDBACK,
                "timestamp": max(span.start_ns, span.end_ns) / 1e9 or None,
                "passed": passed,
                "score": score,
                "by": clip_text(name, 256) or None,
                "comment": clip_text(event_text(evaluation.get("explanation")) or "", 4_000) or None,
            }
            yield {key: value for key, value in event.items() if value is not None}


def _verdict(label: str) -> bool | None:
    word = re.sub(r"[ -]", "_", label[:40].strip().lower())
    negated = _NEGATION.match(word)
    opposite = _LABELS.get(word[negated.end() :]) if negated else None
    return _LABELS.get(word, None if opposite is None else not opposite)
