"""Links from issues, and the webhook."""

import base64
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from afterwit.contracts.period import Moment
from afterwit.settings.base import CommandLineOnly, Settings


class TraceLinkSettings(Settings):
    trace_url: str | None = Field(
        None, description="A trace's address in your tracing tool, with {trace_id} where its id goes."
    )

    @field_validator("trace_url")
    @classmethod
    def _has_a_place_for_the_id(cls, url: str | None) -> str | None:
        if url is not None and "{trace_id}" not in _web_address(url):
            raise ValueError("it needs {trace_id} where the trace's id goes")
        return url


class WebhookSettings(TraceLinkSettings):
    webhook: SecretStr | None = Field(
        None,
        description="A URL, such as Slack's, to tell of new, escalating and regressed issues, and of "
        "harmful lessons. Prefer the variable to the flag.",
    )
    webhook_secret: SecretStr | None = Field(
        None,
        description="Signs posts as Standard Webhooks specifies: base64, with or without whsec_ before it.",
    )
    public_url: str = Field(
        "http://127.0.0.1:8321", description="Where people reach `serve`, for links in posts."
    )

    @property
    def signing_key(self) -> bytes | None:
        return _key_of(self.webhook_secret) if self.webhook_secret else None

    @field_validator("webhook")
    @classmethod
    def _can_be_posted_to(cls, url: SecretStr | None) -> SecretStr | None:
        # A mounted secret often ends in a newline.
        return None if url is None else SecretStr(_web_address(url.get_secret_value().strip()))

    @field_validator("public_url")
    @classmethod
    def _can_be_linked_to(cls, url: str) -> str:
        return _web_address(url)

    @model_validator(mode="after")
    def _can_sign(self) -> Self:
        if self.webhook_secret is not None and not self.signing_key:
            raise ValueError("the webhook's secret must be base64, as `openssl rand -base64 32` prints it")
        return self


def _key_of(secret: SecretStr) -> bytes:
    text = secret.get_secret_value().strip().removeprefix("whsec_")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and not set(url) & set("<> \n")
        ):
            return url
    except ValueError:
        pass
    raise ValueError("it must be an http:// or https:// URL")


class PeriodSettings(Settings):
    """The period; without one, all that is stored."""

    since: Annotated[Moment | None, CommandLineOnly()] = Field(
        None, description="Only turns from this time on, or as in 3d for three days ago."
    )
    until: Annotated[Moment | None, CommandLineOnly()] = Field(
        None, description="Only turns up to this time."
    )

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.since and self.until and self.until < self.since:
            raise ValueError("--until is before --since")
        return self
