"""A model that scores a draft, and one that diagnoses a failed check."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any, Final, Unpack

from afterwit.agent.budget import charge
from afterwit.agent.results import Verdict
from afterwit.agent.reviewer import ModelOptions, NoAnswer, Reviewer, as_tuple, objects_in, task_or_request
from afterwit.contracts.critique import closed_object

_CRITERIA: Final = {
    "correctness": "What it says or does is right.",
    "completeness": "It does all that the task asks.",
    "relevance": "It keeps to the task.",
    "clarity": "It is easy to follow.",
}
_SCORING: Final = """\
You judge a draft that an agent wrote for a task. Score it from 0 (fails) to 1 (fully meets) on each of:
{criteria}

Answer with one JSON object: "feedback", which says in a few sentences what to change, and "scores", \
which maps each of {names} to a number from 0 to 1."""
_DIAGNOSING: Final = (
    "An agent's draft failed a check. From the check's output, say in at most four plain sentences "
    "what went wrong, its most likely cause, and what the next draft should change."
)
_NOT_JUDGED: Final = "The critic could not judge this draft: {cause}"

log = logging.getLogger(__name__)


class Critic:
    """A check by `model`, any litellm name. Its score is the lowest of the criteria's.

    `criteria` adds your own, as sentences or by name. `task` is by default the traced turn's request.
    A model that fails or answers nonsense gives a verdict that is not `judged`, and never passes.
    """

    def __init__(
        self,
        model: str,
        *,
        task: str | None = None,
        criteria: Sequence[str] | Mapping[str, str] = (),
        **options: Unpack[ModelOptions],
    ) -> None:
        if not isinstance(criteria, Mapping):
            criteria = {f"criterion_{number}": text for number, text in enumerate(as_tuple(criteria), 1)}
        self._criteria = _CRITERIA | dict(criteria)
        self._task = task
        self._reviewer = Reviewer(model, **options)
        self.__name__ = "critic"

    async def __call__(self, output: object) -> Verdict:
        names = list(self._criteria)
        listed = "\n".join(f"- {name}: {text}" for name, text in self._criteria.items())
        scores_schema = closed_object(**{name: {"type": "number"} for name in names})
        try:
            reply = await self._reviewer.ask(
                _SCORING.format(criteria=listed, names=json.dumps(names)),
                {"task": task_or_request(self._task), "draft": "" if output is None else output},
                closed_object(feedback={"type": "string"}, scores=scores_schema),
            )
        except NoAnswer as error:
            log.warning("The critic's model failed: %r", str(error))
            return Verdict(0.0, _NOT_JUDGED.format(cause="its model failed."), None, judged=False)
        usage: dict[str, Any] = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        answers = [(self._scores_in(found), found.get("feedback")) for found in objects_in(reply.text)]
        answers = [(scores, feedback) for scores, feedback in answers if scores and isinstance(feedback, str)]
        if not answers:
            feedback = _NOT_JUDGED.format(cause="its answer held no valid scores.")
            log.warning("%s", feedback)
            return Verdict(0.0, feedback, reply.cost_usd, judged=False, **usage)
        # Of several answers, one may be quoted from the draft: the harshest counts.
        scores, words = min(answers, key=lambda answer: min(answer[0].values()))
        weakest = min(scores, key=scores.__getitem__)
        feedback = self._reviewer.safe(str(words))
        if scores[weakest] < 1:
            feedback += f"\nWeakest: {weakest} ({self._criteria[weakest]})"
        return Verdict(scores[weakest], feedback.strip(), reply.cost_usd, scores=scores, **usage)

    def _scores_in(self, answer: dict[str, Any]) -> dict[str, float]:
        """Empty unless every criterion has a number from 0 to 1."""
        given = answer.get("scores", answer)
        scores: dict[str, Any] = {
            name: isinstance(given, dict) and given.get(name) for name in self._criteria
        }
        valid = all(type(score) in (int, float) and 0 <= score <= 1 for score in scores.values())
        return {name: float(score) for name, score in scores.items()} if valid else {}


class Diagnosis:
    """For `refine(diagnose=…)`: `model` explains a failed check's output, answering `focus` if given."""

    def __init__(self, model: str, *, focus: str | None = None, **options: Unpack[ModelOptions]) -> None:
        self._instructions = f"{_DIAGNOSING} Focus on: {focus}" if focus else _DIAGNOSING
        self._reviewer = Reviewer(model, **options)

    async def __call__(self, feedback: str) -> str:
        """Empty if the model fails."""
        try:
            reply = await self._reviewer.ask(self._instructions, {"check_output": feedback})
        except NoAnswer as error:
            log.warning("The diagnosis's model failed: %r", str(error))
            charge(None)
            return ""
        charge(reply.cost_usd, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        return self._reviewer.safe(reply.text)
