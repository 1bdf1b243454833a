"""Which turns the model critiques, how it is reached, and what it may cost."""

import math
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from afterwit.settings.base import Settings
from afterwit.settings.prompt import PromptSettings


class CeilingSettings(Settings):
    """What the model may cost."""

    max_calls_per_hour: int | None = Field(None, ge=0, description="The most model requests in a UTC hour.")
    max_calls_per_day: int = Field(10_000, ge=0, description="The most model requests in a UTC day.")
    max_tokens_per_hour: int | None = Field(None, ge=0, description="The most tokens in a UTC hour.")
    max_tokens_per_day: int | None = Field(None, ge=0, description="The most tokens in a UTC day.")
    max_spend_per_hour: float | None = Field(None, ge=0, description="The most USD to spend in a UTC hour.")
    max_spend_per_day: float | None = Field(None, ge=0, description="The most USD to spend in a UTC day.")


class TriageSettings(Settings):
    """Which turns the model critiques."""

    critique: Literal["adaptive", "failures", "all"] = Field(
        "adaptive",
        description="Which turns the model reads. adaptive: a random sample, and each new kind of failure. "
        "failures: every failing turn. all: every turn.",
    )
    dense_turns: int = Field(
        20,
        ge=0,
        description="Audit all of a new release's first N turns, and then ever fewer. "
        "Raise it to find rarer faults.",
    )
    hourly_allowance: int = Field(
        30,
        ge=0,
        description="Hourly limit on critiques of suspect turns with no failure. "
        "It also limits the audits of each older release.",
    )
    quiet_hours: float = Field(
        24, gt=0, description="A failure that returns after this many hours gets a fresh critique."
    )
    max_signatures: int = Field(
        10_000, ge=1, description="The most signatures, releases and causes to remember."
    )


class CritiqueSettings(PromptSettings, CeilingSettings, TriageSettings):
    """How the model is called."""

    model: str | None = Field(
        None,
        min_length=1,
        description="A model, such as openai/gpt-5.4-mini. It finds failures that show no error.",
    )
    api_base: str | None = Field(None, description="The model's URL, for a local server or a proxy.")
    fallback_model: str | None = Field(None, min_length=1, description="The model to ask when --model fails.")
    fallback_api_base: str | None = Field(
        None, description="The fallback's URL. By default --api-base, if both models name the same provider."
    )
    price: tuple[str, ...] = Field(
        (), description="A model's USD per million tokens, as NAME=INPUT,OUTPUT. May be repeated."
    )
    concurrency: int = Field(8, ge=1, le=1000, description="The most critiques in progress at once.")
    model_timeout: float = Field(60, gt=0, description="Seconds to wait for one reply.")
    model_attempts: int = Field(4, ge=1, le=20, description="The most tries for a request that fails.")
    critique_deadline: float | None = Field(
        None,
        gt=0,
        description="Seconds that a model gets for one critique, retries and repair included. "
        "By default one and a half times --model-timeout.",
    )
    max_reply_tokens: int = Field(
        1024, ge=16, description="The longest reply. A reasoning model gets extra room to think."
    )

    @property
    def deadline(self) -> float:
        return self.critique_deadline or 1.5 * self.model_timeout

    @property
    def routes(self) -> list[tuple[str, str | None]]:
        """Each model to ask, in order, and its URL."""
        if not self.model:
            return []
        routes = [(self.model, self.api_base)]
        if self.fallback_model:
            same_provider = self.fallback_model.split("/")[0] == self.model.split("/")[0]
            inherited = self.api_base if same_provider else None
            routes.append((self.fallback_model, self.fallback_api_base or inherited))
        return routes

    @property
    def prices(self) -> dict[str, tuple[float, float]]:
        return dict(map(_read_price, self.price))

    @field_validator("api_base", "fallback_api_base")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("must be a URL that starts with http:// or https://")
        return url

    @field_validator("price")
    @classmethod
    def _are_prices(cls, prices: tuple[str, ...]) -> tuple[str, ...]:
        for price in prices:
            _read_price(price)
        return prices

    @model_validator(mode="after")
    def _fallback_follows_a_model(self) -> Self:
        if self.fallback_model and not self.model:
            raise ValueError("--fallback-model needs --model")
        return self


def _read_price(text: str) -> tuple[str, tuple[float, float]]:
    name, _, figures = text.rpartition("=")
    try:
        input_price, output_price = map(float, figures.split(","))
    except ValueError:
        input_price = output_price = math.nan
    if not (name and 0 <= input_price < math.inf and 0 <= output_price < math.inf):
        raise ValueError("must be NAME=INPUT,OUTPUT in USD per million tokens, such as openai/local=0.15,0.6")
    return name, (input_price, output_price)
