"""Puts questions about untrusted text to a model: what the critic, diagnosis and plan review share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final, TypedDict

from afterwit.agent.snapshot import snapshot, to_json
from afterwit.agent.turns import critic_at_work, current_turn

if TYPE_CHECKING:
    from afterwit.llm.model import Completion

_LONGEST_ANSWER: Final = 2000
_NO_FAULT: Final = "What was hidden from you, or left out of a text that is marked `cut`, is no fault."


class NoAnswer(Exception):
    """The model failed. The message is redacted."""


class ModelOptions(TypedDict, total=False):
    """How a `Critic`, `Diagnosis` or `PlanReview` reaches its model."""

    api_base: str | None
    timeout: float
    price: tuple[float, float] | None
    """USD per million tokens in and out, where litellm knows none."""
    redact: Sequence[str]
    """More RE2 patterns to redact."""
    max_chars: int
    """The longest text to show the model."""
    max_tokens: int
    """The longest reply. A reasoning model gets room to think besides."""


class Reviewer:
    """Building one imports litellm."""

    def __init__(
        self,
        model: str,
        *,
        api_base: str | None = None,
        timeout: float = 60.0,
        price: tuple[float, float] | None = None,
        redact: Sequence[str] = (),
        max_chars: int = 24_000,
        max_tokens: int = 1024,
    ) -> None:
        from afterwit.llm.model import Model
        from afterwit.text.redaction import Redactor

        if not (timeout > 0 and max_chars > 0 and max_tokens > 0):
            raise ValueError("timeout, max_chars and max_tokens must be above 0")
        self.max_chars = max_chars
        self.room = 20 * max_chars  # For snapshots, which count more for a value than JSON needs.
        self._max_tokens = max_tokens
        self._redactor = Redactor(as_tuple(redact))
        self._model = Model(model, api_base, timeout=timeout, price=price)

    async def ask(
        self, instructions: str, data: Mapping[str, object], schema: dict[str, Any] | None = None
    ) -> "Completion":
        """The keys of `data` are the tags around its values."""
        from afterwit.critique.prompt import wording
        from afterwit.critique.prompt.data_lines import data_line, fenced
        from afterwit.llm.errors import ModelError

        copies = {
            name: value if isinstance(value, str) else snapshot(value, self.room)
            for name, value in data.items()
            if value is not None
        }
        redactor = self._redactor.knowing(copies.values())
        blocks = []
        for name, value in copies.items():
            shown = value if isinstance(value, str) else redactor.value(value)
            text = shown if isinstance(shown, str) else to_json(shown).decode()
            is_cut = len(text) > self.max_chars
            if is_cut or isinstance(value, str):
                shown = redactor.clip_middle(text, self.max_chars)
            blocks.append(fenced(name, [data_line({"value": shown, "cut": is_cut or None})]))
        messages = [
            {"role": "system", "content": f"{instructions}\n\n{wording('data')} {_NO_FAULT}"},
            {"role": "user", "content": "\n\n".join(blocks)},
        ]
        try:
            with critic_at_work():
                completion = await self._model.complete(messages, schema, self._max_tokens)
        except ModelError as error:
            raise NoAnswer(redactor.clip(str(error), 300)) from None
        # A reply that a filter stopped may still hold a verdict.
        return replace(completion, text="" if completion.declined else redactor.unmasked(completion.text))

    def safe(self, answer: str) -> str:
        """The model's words, redacted and bounded."""
        return self._redactor.clip(answer.strip(), _LONGEST_ANSWER)


def objects_in(reply: str) -> Iterator[dict[str, Any]]:
    from afterwit.critique.replies import extract_json

    return extract_json(reply)


def task_or_request(task: str | None) -> object:
    turn = current_turn()
    return turn.request if task is None and turn else task


def as_tuple(texts: Sequence[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)
