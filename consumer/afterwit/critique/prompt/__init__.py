"""Builds the messages that ask a model for a critique. The words are in wording/."""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Final

from afterwit.critique.prompt.data_lines import data_line, fenced, fitting, tokens_in
from afterwit.critique.prompt.fact_lines import fact_lines
from afterwit.critique.prompt.salience import key_events, knowing_secrets_of
from afterwit.critique.prompt.turn_lines import turn_lines
from afterwit.errors import Stop
from afterwit.mining import MinedTurn
from afterwit.settings.prompt import PromptSettings
from afterwit.text.redaction import Redactor
from afterwit.text.tokens import estimate_tokens

Messages = list[dict[str, str]]

_UNKNOWN_CONTEXT_BUDGET: Final = 32_000
_GREATEST_BUDGET: Final = 100_000
_CONTEXT_SHARE: Final = 0.7
"""The rest is for the reply, and for the error of estimating tokens."""
_LEAST_ROOM: Final = 150
_TAG_TOKENS: Final = 30
_MOST_FOR_REPAIR: Final = 600
_FACTS_SHARE, _CAUSES_SHARE = 0.7, 0.25
_PROBLEM_LENGTH: Final = 120
_END: Final = "The data has ended. Write your own critique of it as JSON."


@cache
def wording(name: str) -> str:
    return (files(__package__) / "wording" / f"{name}.txt").read_text(encoding="utf-8").strip()


def budget_for(settings: PromptSettings, context_tokens: int | None) -> int:
    """The most tokens in a prompt for a model with this much context, if that is known."""
    if settings.prompt_tokens or not context_tokens:
        return settings.prompt_tokens or _UNKNOWN_CONTEXT_BUDGET
    return min(_GREATEST_BUDGET, int(_CONTEXT_SHARE * context_tokens))


def prompt_tokens(messages: Messages) -> int:
    return sum(estimate_tokens(message["content"]) for message in messages)


class Prompt:
    """`instructions` replaces the built-in ones. The rules on data, safeguards and the reply's form stay."""

    def __init__(self, settings: PromptSettings, redactor: Redactor, instructions: str | None = None) -> None:
        if instructions is not None and not instructions.strip():
            raise Stop("--prompt-file: the file is empty")
        parts = [instructions.strip() if instructions else wording("instructions")]
        if settings.criteria:
            parts.append("Judge the turn by these criteria too:\n- " + "\n- ".join(settings.criteria))
        if settings.focus:
            parts.append(f"Focus on this, and answer it in the rationale: {settings.focus}")
        self._system = (
            "\n\n".join([*parts, wording("data"), wording("rules")]).encode(errors="replace").decode()
        )
        self._fixed_tokens = estimate_tokens(self._system + _END) + _TAG_TOKENS
        self._redactor = redactor
        self.version = hashlib.sha256((self._system + _END).encode()).hexdigest()[:12]

    def room_in(self, budget: int) -> int:
        """The tokens that are left for the turn. Raises `Stop` if they are too few."""
        room = budget - min(_MOST_FOR_REPAIR, budget // 8) - self._fixed_tokens
        if room < _LEAST_ROOM:
            raise Stop(
                f"--prompt-tokens: the instructions, criteria and focus take {self._fixed_tokens}"
                f" of {budget} tokens, which leaves too few for the turn"
            )
        return room

    def messages(self, mined: MinedTurn, budget: int, causes: Sequence[str] = ()) -> Messages:
        """What changes least comes first, so that a provider's cache can serve it."""
        room, key = self.room_in(budget), key_events(mined)
        redactor = knowing_secrets_of(mined, key, self._redactor)
        known = fitting((data_line({"cause": title}) for title in causes), int(room * _CAUSES_SHARE))
        room -= tokens_in(known)
        facts = fact_lines(mined, redactor, int(room * _FACTS_SHARE))
        agent, history, trace = turn_lines(mined, key, redactor, room - tokens_in(facts))
        sections = {"agent": agent, "causes": known, "history": history, "facts": facts, "trace": trace}
        data = [fenced(tag, lines) for tag, lines in sections.items() if lines]
        content = "\n".join([*data, _END])
        return [{"role": "system", "content": self._system}, {"role": "user", "content": content}]

    def repair(self, messages: Messages, budget: int, reply: str, problem: str) -> Messages:
        """The same messages, then as much of the invalid reply as the budget allows, then its problem."""
        request = wording("repair").format(problem=self._redactor.clip(problem, _PROBLEM_LENGTH))
        room = budget - tokens_in([request, *(message["content"] for message in messages)])
        shown = self._redactor.clip(reply, 3 * min(room, _MOST_FOR_REPAIR))
        while shown and estimate_tokens(shown) > room:
            shown = self._redactor.clip(shown, len(shown) // 2)
        # Some providers refuse an empty message.
        answer = {"role": "assistant", "content": shown if shown.strip() else "…"}
        return [*messages, answer, {"role": "user", "content": request}]
