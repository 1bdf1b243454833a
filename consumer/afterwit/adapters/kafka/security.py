"""Turns settings into aiokafka's connection options."""

import ssl
from pathlib import Path
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import AuthenticationFailedError

from afterwit.errors import Stop
from afterwit.settings.kafka import KafkaSettings


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    has_token = settings.oauth_token_file or settings.oauth_token_url
    mechanism = settings.sasl_mechanism or ("OAUTHBEARER" if has_token else "PLAIN")
    protocol = settings.security_protocol or _implied_protocol(settings)
    options: dict[str, Any] = {
        "bootstrap_servers": [address.strip() for address in settings.brokers.split(",")],
        "client_id": "afterwit",
        "request_timeout_ms": 15_000,
        "security_protocol": protocol,
    }
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    if protocol.startswith("SASL"):
        options["sasl_mechanism"] = mechanism
        if mechanism == "OAUTHBEARER" and not has_token:
            raise Stop("OAUTHBEARER needs --oauth-token-file or --oauth-token-url")
        if not (settings.sasl_username and settings.sasl_password) and not settings.oauth_token_file:
            raise Stop(f"{mechanism} needs --sasl-username and --sasl-password")
        if mechanism == "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = _Tokens(settings)
        else:
            options["sasl_plain_username"] = settings.sasl_username
            options["sasl_plain_password"] = _password(settings)
    return options


def _password(settings: KafkaSettings) -> str:
    return settings.sasl_password.get_secret_value() if settings.sasl_password else ""


def _implied_protocol(settings: KafkaSettings) -> str:
    tls = settings.tls_ca_file or settings.tls_cert_file
    if (
        settings.sasl_mechanism
        or settings.sasl_username
        or settings.oauth_token_file
        or settings.oauth_token_url
    ):
        return "SASL_SSL" if tls else "SASL_PLAINTEXT"
    return "SSL" if tls else "PLAINTEXT"


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
    except OSError as error:
        raise Stop(f"--tls-ca-file {settings.tls_ca_file} holds no usable certificate: {error}") from None
    if settings.tls_cert_file:
        # An empty password, because None makes OpenSSL prompt on the terminal.
        password = settings.tls_key_password.get_secret_value() if settings.tls_key_password else ""
        try:
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password)
        except OSError as error:
            raise Stop(
                f"could not load --tls-cert-file with its key; check --tls-key-file and its password: {error}"
            ) from None
    return context


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings

    async def token(self) -> str:
        if self._settings.oauth_token_file:
            return _read_token(self._settings.oauth_token_file)
        return await self._request_token(str(self._settings.oauth_token_url))

    async def _request_token(self, url: str) -> str:
        import aiohttp

        form = {
            "grant_type": "client_credentials",
            "client_id": self._settings.sasl_username,
            "client_secret": _password(self._settings),
        }
        if self._settings.oauth_scope:
            form["scope"] = self._settings.oauth_scope
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as session,
                session.post(url, data=form, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    raise AuthenticationFailedError(f"the token endpoint answered {response.status}")
                return str((await response.json())["access_token"])
        except (aiohttp.ClientError, KeyError, TypeError, ValueError) as error:
            raise AuthenticationFailedError(
                f"the token endpoint gave no token ({type(error).__name__})"
            ) from None


def _read_token(path: Path) -> str:
    return path.read_text().strip()
