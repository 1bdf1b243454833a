"""Requests to one model: ceilings, retries, the circuit breaker, and what each request used."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    stop_before_delay,
    wait_exponential,
    wait_random,
)

from afterwit.contracts.critique import reply_schema
from afterwit.contracts.reflection import Usage
from afterwit.critique.breaker import Breaker
from afterwit.critique.metrics import CritiqueMetrics
from afterwit.critique.prompt import Messages, budget_for, prompt_tokens
from afterwit.critique.selection.ceilings import Ceilings
from afterwit.critique.throttled_log import ThrottledLog
from afterwit.llm.errors import ModelError, ModelTimeout
from afterwit.llm.model import Completion, LanguageModel
from afterwit.settings.critique import CritiqueSettings
from afterwit.text.tokens import estimate_tokens

LONGEST_RETRY_AFTER = 600.0
TRIAL_PATIENCE = 5.0

_backoff = wait_exponential(multiplier=0.5, max=15) + wait_random(0, 0.5)


class OverBudget(Exception):
    """The message names the ceiling."""


class Suspended(Exception):
    """The model is being left alone, and was not asked."""


class Route:
    def __init__(
        self,
        model: LanguageModel,
        settings: CritiqueSettings,
        ceilings: Ceilings,
        metrics: CritiqueMetrics,
        clock: Callable[[], float],
    ) -> None:
        self.model = model
        self.breaker = Breaker()
        self.budget = budget_for(settings, model.context_tokens)
        """The most tokens in a prompt. It is lowered once the model has shown that it takes fewer."""
        self._settings = settings
        self._ceilings = ceilings
        self._metrics = metrics
        self._clock = clock
        self._log = ThrottledLog(__name__)
        self._schema = reply_schema()
        self._not_before = 0.0
        self._trial: asyncio.Future[None] | None = None
        self._trial_began = 0.0

    @asynccontextmanager
    async def critique(self) -> AsyncIterator[float]:
        """Holds one critique to its deadline, which it yields, and tells the breaker of a failure."""
        trial = await self._admit()
        deadline = time.monotonic() + self._settings.deadline
        try:
            async with asyncio.timeout(self._settings.deadline):
                yield deadline
        except (ModelError, TimeoutError) as error:
            if isinstance(error, TimeoutError):
                error = ModelTimeout(f"no critique within {self._settings.deadline:g} s")
            if error.trouble not in ("too_long", "declined"):  # These concern one turn.
                self._failed()
            raise error from None
        finally:
            if trial:
                self._trial = None
                trial.set_result(None)

    async def ask(self, messages: Messages, usage: Usage, deadline: float) -> str:
        """Raises `ModelError` once the retries are spent, or `OverBudget`."""
        retrying = AsyncRetrying(
            retry=retry_if_exception(self._may_pass),
            wait=self._wait,
            stop=stop_after_attempt(self._settings.model_attempts)
            | stop_before_delay(deadline - time.monotonic()),
            reraise=True,
        )
        text: str = await retrying(self._request_in_some_form, messages, usage)
        if self.breaker.is_open:
            self._log.write(logging.INFO, f"the model {self.model.name} answers again", "critiques resume")
        self.breaker.succeeded()
        return text

    def estimate(self, messages: Messages, reply_tokens: int) -> Completion:
        tokens = prompt_tokens(messages)
        return Completion("", tokens, reply_tokens, self.model.cost(tokens, reply_tokens))

    async def _admit(self) -> asyncio.Future[None] | None:
        """Returns a future if this critique is the open breaker's trial."""
        if self._trial:
            # A model that is back answers the trial soon, and these turns need not go without.
            patience = self._trial_began + TRIAL_PATIENCE - time.monotonic()
            await asyncio.wait([self._trial], timeout=max(0, patience))
        held_too_long = self._not_before - time.monotonic() >= self._settings.deadline
        if self._trial or held_too_long or not self.breaker.allows(self._clock()):
            raise Suspended
        if self.breaker.is_open:
            self._trial, self._trial_began = asyncio.get_running_loop().create_future(), time.monotonic()
        return self._trial

    def _failed(self) -> None:
        was_open = self.breaker.is_open
        self.breaker.failed(self._clock())
        if self.breaker.is_open and not was_open:
            self._log.write(
                logging.WARNING,
                f"the model {self.model.name} keeps failing",
                "it is left alone but for trials",
            )

    def _may_pass(self, error: BaseException) -> bool:
        return isinstance(error, ModelError) and error.trouble == "passing" and not self.breaker.is_open

    def _wait(self, state: RetryCallState) -> float:
        held = self._not_before - time.monotonic()
        return held + random.uniform(0, 0.25) if held > 0 else _backoff(state)

    async def _request_in_some_form(self, messages: Messages, usage: Usage) -> str:
        """Asks again while that changes the request, which the model does only a few times."""
        while True:
            limit = self.model.reply_limit(self._settings.max_reply_tokens)
            try:
                reply = await self._request(messages, usage)
            except ModelError as error:
                if error.trouble != "format_refused":
                    raise
                continue
            if reply.declined:
                self._metrics.model_calls.labels("declined").inc()
                raise ModelError("the model refused, or a content filter stopped its reply", "declined")
            has_more_room = self.model.reply_limit(self._settings.max_reply_tokens) > limit
            if not reply.cut_off or (reply.text.strip() and not has_more_room):
                return reply.text
            self._metrics.model_calls.labels("invalid").inc()
            if not has_more_room:
                raise ModelError(
                    f"it wrote no reply in {limit:,} tokens: raise --max-reply-tokens", "rejected"
                )

    async def _request(self, messages: Messages, usage: Usage) -> Completion:
        # One Retry-After holds back every critique, not only the one that met it.
        if (held := self._not_before - time.monotonic()) > 0:
            await asyncio.sleep(held)
        most = self.estimate(messages, self.model.reply_limit(self._settings.max_reply_tokens))
        if ceiling := self._ceilings.in_the_way(*_amounts(most), self._clock()):
            raise OverBudget(ceiling)
        reservation = self._ceilings.reserve(*_amounts(most), self._clock())
        # A request that times out or is cancelled may still be billed in full.
        charged = most
        used = self.estimate([], 0)
        began = time.monotonic()
        try:
            used = reply = await self.model.request(messages, self._schema, self._settings.max_reply_tokens)
            if used.cut_off:
                self._log.write(logging.WARNING, "a reply was cut off", "see --max-reply-tokens")
            if not used.input_tokens:
                used = self.estimate(messages, estimate_tokens(reply.text))
            charged = used
            return reply
        except asyncio.CancelledError:
            self._metrics.model_calls.labels("error").inc()
            raise
        except ModelError as error:
            self._metrics.model_calls.labels("declined" if error.trouble == "declined" else "error").inc()
            if not isinstance(error, ModelTimeout):
                charged = used
            if error.retry_after:
                hold = min(error.retry_after, LONGEST_RETRY_AFTER)
                self._not_before = max(self._not_before, time.monotonic() + hold)
            raise
        finally:
            self._ceilings.settle(reservation, *_amounts(charged))
            self._record(used, usage, time.monotonic() - began)

    def _record(self, used: Completion, usage: Usage, seconds: float) -> None:
        usage.model = self.model.name
        usage.calls += 1
        usage.input_tokens += used.input_tokens
        usage.output_tokens += used.output_tokens
        if used.cost_usd is not None:
            usage.cost_usd = (usage.cost_usd or 0.0) + used.cost_usd
            self._metrics.model_cost.inc(used.cost_usd)
        elif used.input_tokens:
            usage.cost_usd = None
        self._metrics.model_seconds.observe(seconds)
        self._metrics.model_tokens.labels("input").inc(used.input_tokens)
        self._metrics.model_tokens.labels("output").inc(used.output_tokens)


def _amounts(completion: Completion) -> tuple[int, float]:
    return completion.tokens, completion.cost_usd or 0.0
