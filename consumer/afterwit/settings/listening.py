"""Receiving OpenTelemetry."""

from typing import Annotated, Final, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator

from afterwit.settings.base import Bare, Settings
from afterwit.settings.lessons import is_loopback

# As OTEL_EXPORTER_OTLP_PROTOCOL names them.
HTTP: Final = "http/protobuf"
GRPC: Final = "grpc"

# For a shell, so that the token itself is not shown.
EXPORTER_HEADERS: Final = 'OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$AFTERWIT_LISTEN_TOKEN"'

_USUAL: Final = "default"
USUAL_PORTS: Final = {HTTP: "4318", GRPC: "4317"}


class ListenSettings(Settings):
    listen: Annotated[str | None, Bare(_USUAL)] = Field(
        None,
        description="Receive OpenTelemetry over HTTP at PORT or HOST:PORT. "
        "With no value, at 127.0.0.1:4318, and over gRPC at 127.0.0.1:4317.",
    )
    listen_grpc: Annotated[str | None, Bare(_USUAL)] = Field(
        None, description="Take OTLP over gRPC at PORT or HOST:PORT; with no value, at 127.0.0.1:4317."
    )
    listen_token: SecretStr | None = Field(
        None,
        description="The token that exporters must send; required beyond loopback. Prefer the variable.",
    )

    @property
    def listen_addresses(self) -> dict[str, tuple[str, int]]:
        """The host and port of each protocol that is asked for."""
        given = {HTTP: self.listen, GRPC: self.listen_grpc or (_USUAL if self.listen == _USUAL else None)}
        return {
            protocol: _address(USUAL_PORTS[protocol] if text == _USUAL else text)
            for protocol, text in given.items()
            if text is not None
        }

    @property
    def exporters_token(self) -> str:
        # A token from a mounted secret often ends in a newline.
        return self.listen_token.get_secret_value().strip() if self.listen_token else ""

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        try:
            hosts = [host for host, _ in self.listen_addresses.values()]
        except ValueError:
            raise ValueError(
                "--listen and --listen-grpc take PORT or HOST:PORT; put any files before them"
            ) from None
        if not (all(map(is_loopback, hosts)) or self.exporters_token):
            raise ValueError("listening beyond loopback needs a token: set AFTERWIT_LISTEN_TOKEN")
        return self


def _address(text: str) -> tuple[str, int]:
    address = urlsplit(f"//:{text}" if text.isdecimal() else text if "//" in text else f"//{text}")
    if address.port is None:
        raise ValueError
    return address.hostname or "127.0.0.1", address.port
