"""One language model, through litellm, which is imported only when a `Model` is built."""

import asyncio
import os
from dataclasses import dataclass, replace
from typing import Any, Final, Protocol

from afterwit.errors import Stop
from afterwit.llm.errors import KEY_ENDINGS, ModelError, ModelTimeout, model_error
from afterwit.llm.internals import ReplyLimit, close_connections, list_as_known, load_litellm
from afterwit.llm.request_form import RequestForm

# These can sign in with the machine's own identity, so an absent key proves nothing.
_AMBIENT_CREDENTIALS: Final = ("azure", "bedrock", "sagemaker", "vertex_ai")
_MOST_REPLY_BYTES: Final = 2 << 20


@dataclass(frozen=True, slots=True)
class Completion:
    """A model's reply. Token counts are 0 where the server reports none."""

    text: str
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    cut_off: bool = False
    declined: bool = False
    """The model refused, or a content filter stopped it."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class LanguageModel(Protocol):
    """What the critique needs of a model."""

    name: str
    context_tokens: int | None

    def cost(self, input_tokens: int, output_tokens: int) -> float | None: ...
    def reply_limit(self, max_tokens: int) -> int: ...
    async def aclose(self) -> None: ...
    async def request(
        self, messages: list[dict[str, str]], schema: dict[str, Any] | None, max_tokens: int
    ) -> Completion: ...


class Model:
    """Any model of litellm's, `price` in USD per million tokens. A bad provider or key raises `Stop`."""

    def __init__(
        self,
        name: str,
        api_base: str | None = None,
        *,
        timeout: float = 60,
        price: tuple[float, float] | None = None,
        needs_key: bool = True,
    ) -> None:
        self.name = name
        self._litellm = load_litellm()
        self._timeout = timeout
        self._price = price
        self._connection: dict[str, str] = {"api_base": api_base} if api_base else {}
        try:
            bare_name, provider, *_ = self._litellm.get_llm_provider(name, api_base=api_base)
        except Exception:
            raise Stop(
                f"the model {name!r} names no known provider: write PROVIDER/NAME as litellm does, "
                "or openai/NAME with --api-base for an OpenAI-compatible server"
            ) from None
        # Only the bundled list is consulted: for other names, litellm may ask the server, and block.
        listed = self._litellm.model_cost.get(name) or self._litellm.model_cost.get(bare_name, {})
        self._has_list_price = bool(listed.get("input_cost_per_token")) and (
            name in self._litellm.model_cost or listed.get("litellm_provider", "").startswith(provider)
        )
        self.context_tokens: int | None = listed.get("max_input_tokens")
        self._form = RequestForm(provider, listed, name)
        if provider.startswith("ollama"):
            list_as_known(name, provider)
        if needs_key and (variable := self._missing_key(provider)):
            if not (api_base or (provider == "openai" and _openai_base_is_set())):
                raise Stop(f"the model {name!r} needs a key: set {variable}")
            # Local servers take any key, but the client refuses to send none.
            self._connection["api_key"] = "unused"

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """In USD; None when the price is unknown."""
        return self._cost(input_tokens, output_tokens)

    def _cost(self, input_tokens: int, output_tokens: int, usage: Any = None) -> float | None:
        """`usage` says which tokens were written to a cache or read from one, at other prices."""
        if self._price:
            return (input_tokens * self._price[0] + output_tokens * self._price[1]) / 1e6
        if not self._has_list_price:
            return None
        try:
            costs = self._litellm.cost_per_token(
                model=self.name,
                prompt_tokens=input_tokens,
                completion_tokens=output_tokens,
                usage_object=usage,
            )
        except Exception:
            return None
        return float(sum(costs))

    def reply_limit(self, max_tokens: int) -> int:
        """The most output tokens that a request for a reply of `max_tokens` may be billed for."""
        return self._form.reply_limit(max_tokens)

    async def complete(
        self, messages: list[dict[str, str]], schema: dict[str, Any] | None = None, max_tokens: int = 1024
    ) -> Completion:
        """As `request`, but asks again if the server refuses the form, or the model needs room to think."""
        spent = Completion("", 0, 0, 0.0)
        while True:
            limit = self.reply_limit(max_tokens)
            try:
                reply = await self.request(messages, schema, max_tokens)
            except ModelError as error:
                if error.trouble != "format_refused":
                    raise
                continue
            spent = replace(
                reply,
                input_tokens=spent.input_tokens + reply.input_tokens,
                output_tokens=spent.output_tokens + reply.output_tokens,
                cost_usd=reply.cost_usd and reply.cost_usd + (spent.cost_usd or 0.0),
            )
            if not reply.cut_off or self.reply_limit(max_tokens) == limit:
                return spent

    async def request(
        self, messages: list[dict[str, str]], schema: dict[str, Any] | None, max_tokens: int
    ) -> Completion:
        """Makes exactly one request, or raises `ModelError`. Nothing checks the text against `schema`."""
        limit = self.reply_limit(max_tokens)
        sent = self._form.parameters(sum(len(each["content"]) for each in messages), schema, max_tokens)
        size = ReplyLimit(_MOST_REPLY_BYTES)
        try:
            with size:
                async with asyncio.timeout(self._timeout):
                    response = await self._litellm.acompletion(
                        model=self.name,
                        messages=[dict(message) for message in messages],
                        # The deadline above must fire first: litellm's own applies to each read.
                        timeout=self._timeout + 1,
                        max_retries=0,
                        drop_params=True,
                        **sent,
                        **self._connection,
                    )
        except TimeoutError:
            raise ModelTimeout(f"no reply within {self._timeout:g} s") from None
        except Exception as error:
            if size.is_passed:
                raise ModelError(f"the reply is over {_MOST_REPLY_BYTES >> 20} MiB", "rejected") from None
            failure = model_error(error)
            is_refusal = getattr(error, "status_code", None) in (400, 422, 500, 501)
            if (
                is_refusal
                and failure.trouble in ("rejected", "passing")
                and self._form.adapt(sent, str(failure).lower())
            ):
                failure.trouble = "format_refused"
            raise failure from None
        completion, was_thinking = self._read(response)
        if completion.cut_off and was_thinking:
            self._form.give_more_room(limit, max_tokens)
        return completion

    def _read(self, response: Any) -> tuple[Completion, bool]:
        usage = getattr(response, "usage", None)
        read, written = (
            max(0, getattr(usage, name, 0) or 0) for name in ("prompt_tokens", "completion_tokens")
        )
        message = response.choices[0].message if response.choices else None
        text = message.content if message and isinstance(message.content, str) else ""
        endings = {choice.finish_reason for choice in response.choices}
        declined = "content_filter" in endings or bool(getattr(message, "refusal", None))
        thought = getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", None)
        completion = Completion(
            text, read, written, self._cost(read, written, usage), "length" in endings, declined
        )
        return completion, bool(thought or getattr(message, "reasoning_content", None) or not text.strip())

    async def aclose(self) -> None:
        await close_connections()

    def _missing_key(self, provider: str) -> str | None:
        if provider.startswith(_AMBIENT_CREDENTIALS):
            return None
        found = self._litellm.validate_environment(self.name)
        missing = [] if found["keys_in_environment"] else found["missing_keys"]
        if provider == "openai" and not os.environ.get("OPENAI_API_KEY"):
            missing = ["OPENAI_API_KEY"]
        return " or ".join(name for name in missing if name.endswith(KEY_ENDINGS)) or None


def _openai_base_is_set() -> bool:
    return bool(os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE"))
