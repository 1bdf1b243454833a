"""Lessons, and the web page."""

import ipaddress
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from afterwit.settings.base import Settings
from afterwit.settings.issues import TraceLinkSettings


class StoreSettings(Settings):
    db: str = Field(
        "lessons.db",
        min_length=1,
        repr=False,
        description="The store: a SQLite file, or a postgresql:// URL. With a password, prefer the variable.",
    )


class LearningRules(Settings):
    """Rules that the store remembers for every command.

    One that is not given stays as it was.
    """

    window_days: float = Field(
        30,
        ge=0.1,
        le=3650,
        description="Days for which a turn is kept after it was learned. Kept in the store.",
    )
    min_turns: int = Field(
        3, ge=1, description="How many turns a lesson needs before review. Kept in the store."
    )
    min_benefit: float = Field(
        0.25,
        gt=0,
        le=1,
        description="The least share of its failures that a useful lesson prevents. Kept in the store.",
    )
    worked_examples: bool = Field(
        True, description="Whether a proposed lesson ends with a made-up example. Kept in the store."
    )


class BudgetSettings(Settings):
    memory_tokens: int = Field(2000, ge=1, description="The most tokens of lessons that one agent is given.")


class QueueSettings(Settings):
    queue_size: int = Field(10, ge=1, description="How many of the ready lessons to put up for review.")


class ServeSettings(BudgetSettings, QueueSettings, TraceLinkSettings):
    host: str = Field(
        "127.0.0.1", min_length=1, description="The address to bind. Beyond loopback, a token is required."
    )
    port: int = Field(8321, ge=0, le=65535, description="The port of the page, the API and /metrics.")
    withhold: float = Field(
        0.1, ge=0, lt=1, description="The share of turns that go without each lesson, to measure it."
    )
    read_token: SecretStr | None = Field(
        None, description="The agents' token: it recalls lessons and gives feedback. Prefer the variable."
    )
    review_token: SecretStr | None = Field(
        None, description="The reviewers' token: it opens the page. Prefer the variable to the flag."
    )
    allowed_host: tuple[str, ...] = Field(
        (), description="A host name by which browsers reach the page, such as a proxy's. May be repeated."
    )

    @field_validator("read_token", "review_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        # A token from a mounted secret often ends in a newline.
        text = token.get_secret_value().strip()
        if not text or not all("!" <= character <= "~" for character in text):
            raise ValueError("a token is made of ASCII letters, digits and punctuation")
        return SecretStr(text)

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not (is_loopback(self.host) or self.read_token or self.review_token):
            raise ValueError(
                "serving beyond loopback needs a token: set AFTERWIT_REVIEW_TOKEN for reviewers "
                "and AFTERWIT_READ_TOKEN for agents"
            )
        if self.read_token and self.read_token == self.review_token:
            raise ValueError("the read token and the review token must differ, or agents could approve")
        return self


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
