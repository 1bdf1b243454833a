"""Gets one turn's critique from the model or its fallback, or says why there is none."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple

from afterwit.contracts.critique import Critique
from afterwit.contracts.reflection import Reason, Usage
from afterwit.critique.causes import KnownCauses, cause_of
from afterwit.critique.metrics import CritiqueMetrics
from afterwit.critique.prompt import Messages, Prompt, prompt_tokens
from afterwit.critique.replies import InvalidReply, UnsafeReply, read_critique
from afterwit.critique.reuse import users_words
from afterwit.critique.route import OverBudget, Route, Suspended
from afterwit.critique.selection.ceilings import Ceilings
from afterwit.critique.throttled_log import ThrottledLog
from afterwit.errors import Stop
from afterwit.llm.errors import ModelError
from afterwit.llm.model import Model
from afterwit.mining import MinedTurn, was_reported_failed
from afterwit.settings.critique import CritiqueSettings
from afterwit.text.redaction import Redactor

MOST_SHORTENINGS = 3
LIKELY_REPLY_TOKENS = 300

_ADVICE = {
    "passing": "did not answer",
    "key_refused": "REFUSED THE KEY, and no turn is critiqued by it until the key or the account is fixed",
    "no_credit": "HAS NO QUOTA OR CREDIT LEFT, and no turn is critiqued by it until the account has more",
    "declined": "declined to critique a turn",
    "too_long": "found the prompt too long: lower --prompt-tokens or --max-reply-tokens",
    "rejected": "rejected the request, or its reply is of no use: check --model and --api-base",
}


class Answer(NamedTuple):
    """The model's critique, or the reason why there is none."""

    critique: Critique | None = None
    shown: str = ""
    """The turn as the prompt gave it."""
    reason: Reason | None = None
    would_recur: bool = False
    """Whether the model was reached, and the same turn would likely fail again."""
    usage: Usage | None = None


class ModelCritic:
    """Raises `Stop` for a model, key, price or prompt file that cannot be used."""

    def __init__(
        self,
        settings: CritiqueSettings,
        redactor: Redactor,
        metrics: CritiqueMetrics,
        ceilings: Ceilings,
        causes: KnownCauses,
        clock: Callable[[], float],
        needs_key: bool,
    ) -> None:
        self._redactor = redactor
        self._metrics = metrics
        self._ceilings = ceilings
        self._causes = causes
        self._clock = clock
        self._prompt = Prompt(settings, redactor, _instructions(settings))
        self._slots = asyncio.Semaphore(settings.concurrency)
        # Other turns take one of these first, so a turn reported as failed never queues behind them.
        self._ordinary_slots = asyncio.Semaphore(settings.concurrency)
        self._routes: list[Route] = []
        self._log = ThrottledLog(__name__)
        self.prompt_version = self._prompt.version
        for name, api_base in settings.routes:
            price = settings.prices.get(name)
            model = Model(name, api_base, timeout=settings.model_timeout, price=price, needs_key=needs_key)
            if ceilings.limits_spend and model.cost(1, 1) is None:
                raise Stop(
                    f"a ceiling on spend needs the price of {name}, which is unknown: "
                    f"give --price {name}=INPUT,OUTPUT in USD per million tokens"
                )
            self._routes.append(Route(model, settings, ceilings, metrics, clock))
            self._prompt.room_in(self._routes[-1].budget)
        metrics.model_breaker_open.set_function(lambda: self._routes[0].breaker.is_open)

    @property
    def is_available(self) -> bool:
        """False while every model is being left alone."""
        return any(route.breaker.allows(self._clock()) for route in self._routes)

    async def critique(self, mined: MinedTurn, optional: bool) -> Answer:
        usage = Usage(model=self._routes[0].model.name, prompt_version=self.prompt_version)
        answer = Answer(reason="budget")
        try:
            # The deadline starts inside: waiting for a slot is no fault of the model's.
            async with nullcontext() if was_reported_failed(mined) else self._ordinary_slots, self._slots:
                if not optional or self._ceilings.has_spare(self._clock()):
                    answer = await self._from_any_model(mined, usage)
        except OverBudget as ceiling:
            flag = "--max-" + str(ceiling).replace("_", "-")
            self._log.write(logging.WARNING, f"{flag} is reached", "rules write the proposals meanwhile")
        except UnsafeReply as problem:
            self._log.write(logging.WARNING, "an unsafe proposal was withheld", self._loggable(problem))
            answer = Answer(reason="unsafe_output", would_recur=True)
        except Exception as error:
            # A fault of ours with one turn must not wedge the stream. Its text may quote the turn.
            self._log.write(logging.ERROR, "a critique failed unexpectedly", type(error).__name__)
            answer = Answer(reason="model_error", would_recur=True)
        self.report_ceilings()
        return answer._replace(usage=usage if usage.calls else None)

    def report_ceilings(self) -> None:
        for ceiling, share in self._ceilings.used(self._clock()).items():
            self._metrics.budget_used.labels(ceiling).set(share)

    def estimate(self, mined: MinedTurn) -> Usage | None:
        """What a critique would likely use, charged to the ceilings; None if it would pass one."""
        route = self._routes[0]
        likely = route.estimate(self._prompt.messages(mined, route.budget), LIKELY_REPLY_TOKENS)
        if self._ceilings.in_the_way(likely.tokens, likely.cost_usd or 0.0, self._clock()):
            return None
        self._ceilings.reserve(likely.tokens, likely.cost_usd or 0.0, self._clock())
        return Usage(
            model=route.model.name,
            prompt_version=self.prompt_version,
            calls=1,
            input_tokens=likely.input_tokens,
            output_tokens=likely.output_tokens,
            cost_usd=likely.cost_usd,
        )

    async def aclose(self) -> None:
        await self._routes[0].model.aclose()

    async def _from_any_model(self, mined: MinedTurn, usage: Usage) -> Answer:
        if ceiling := self._ceilings.in_the_way(1, 0.0, self._clock()):
            raise OverBudget(ceiling)  # Known without the work of writing a prompt.
        would_recur = True
        for route in self._routes:
            try:
                async with route.critique() as deadline:
                    return await self._from_model(route, mined, usage, deadline)
            except Suspended:
                would_recur = False
            except ModelError as error:
                would_recur &= error.trouble in ("too_long", "rejected", "declined")
                level = (
                    logging.ERROR
                    if error.trouble in ("key_refused", "no_credit", "rejected")
                    else logging.WARNING
                )
                kind = f"the model {route.model.name} {_ADVICE[error.trouble]}"
                self._log.write(level, kind, self._loggable(error))
        usage.unanswered = would_recur or self.is_available
        return Answer(reason="model_error", would_recur=would_recur)

    async def _from_model(self, route: Route, mined: MinedTurn, usage: Usage, deadline: float) -> Answer:
        known = self._causes.titles(mined.agent)
        answer = await self._valid_answer(route, mined, known, usage, deadline)
        named = _cause_named(mined, answer)
        if named and self._causes.may_have_been_named(mined.agent, named, known):
            # Turns that are read side by side would each give one fault another title.
            with suppress(ModelError, OverBudget, UnsafeReply):
                known = self._causes.titles(mined.agent)
                again = await self._valid_answer(route, mined, known, usage, deadline)
                # Only failed turns are read twice, so a second verdict could only lower the rate.
                answer = again if _cause_named(mined, again) else answer
        if answer.critique and (answer.critique.verdict != "passed" or mined.findings):
            change = answer.critique.proposed_change
            usage.users_words = users_words(f"{change.what} {change.how}", mined)
        if answer.critique and answer.critique.cause:
            named = answer.critique.cause
            answer.critique.cause = self._causes.spelling(mined.agent, named) or named
            if cause_of(mined, answer.critique):
                self._causes.count(mined.agent, named, self._clock())
        return answer

    async def _valid_answer(
        self, route: Route, mined: MinedTurn, causes: list[str], usage: Usage, deadline: float
    ) -> Answer:
        """Asks for one repair of an invalid reply."""
        messages, reply = await self._first_reply(route, mined, causes, usage, deadline)
        shown = messages[-1]["content"]
        try:
            return self._read(reply, mined, shown)
        except InvalidReply as problem:
            messages = self._prompt.repair(messages, route.budget, reply, problem.problem)
        try:
            return self._read(await route.ask(messages, usage, deadline), mined, shown)
        except (InvalidReply, ModelError) as problem:
            if isinstance(problem, ModelError) and problem.trouble != "too_long":
                raise
            kind = f"the model {route.model.name} gave no valid critique, even when asked to repair it"
            self._log.write(logging.WARNING, kind, self._loggable(problem))
            return Answer(reason="invalid_output", would_recur=True)

    async def _first_reply(
        self, route: Route, mined: MinedTurn, causes: list[str], usage: Usage, deadline: float
    ) -> tuple[Messages, str]:
        """Halves the turn in a prompt that overflows the model's context, and keeps the size that worked."""
        budget = route.budget
        messages = self._prompt.messages(mined, budget, causes)
        for shortenings_left in range(MOST_SHORTENINGS, -1, -1):
            try:
                reply = await route.ask(messages, usage, deadline)
                break
            except ModelError as error:
                if error.trouble != "too_long" or not shortenings_left:
                    raise
                budget = prompt_tokens(messages) - prompt_tokens(messages[-1:]) // 2
                try:
                    messages = self._prompt.messages(mined, budget, causes)
                except Stop:
                    raise error from None
        route.budget = min(route.budget, budget)
        return messages, reply

    def _read(self, reply: str, mined: MinedTurn, shown: str) -> Answer:
        result = "invalid"
        try:
            critique = read_critique(reply, mined, self._redactor, shown)
            result = "ok"
        except UnsafeReply:
            result = "unsafe"
            raise
        finally:
            self._metrics.model_calls.labels(result).inc()
        return Answer(critique, shown)

    def _loggable(self, error: Exception) -> str:
        return " ".join(self._redactor.clip(str(error), 400).split())


def _cause_named(mined: MinedTurn, answer: Answer) -> str | None:
    return answer.critique.cause if answer.critique and cause_of(mined, answer.critique) else None


def _instructions(settings: CritiqueSettings) -> str | None:
    if settings.prompt_file is None:
        return None
    try:
        return settings.prompt_file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Stop(f"--prompt-file: cannot read {settings.prompt_file} as UTF-8 text: {error}") from None
