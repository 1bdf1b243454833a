"""The first contact with a broker, made by hand because aiokafka's bootstrap hides why it failed."""

import asyncio
import ssl
import time
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from afterwit.adapters.kafka.deadlines import describe
from afterwit.errors import Stop

_REFUSALS = (
    errors.SaslAuthenticationFailed,
    errors.AuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


async def greet(options: dict[str, Any], timeout: float) -> None:
    """Returns once a broker has answered; raises `Stop` with the cause if none does within `timeout`."""
    addresses = ",".join(options["bootstrap_servers"])
    try:
        hosts = collect_hosts(options["bootstrap_servers"], randomize=False)
    except ValueError:
        hosts = []
    if not hosts or not all(host and 0 < port < 65536 for host, port, _ in hosts):
        raise Stop(f"--brokers takes HOST:PORT,HOST:PORT, not {addresses!r}")
    connection_options = {name: value for name, value in options.items() if name != "bootstrap_servers"}
    deadline = time.monotonic() + timeout
    while True:
        for host, port, _ in hosts:
            try:
                async with asyncio.timeout(max(1.0, timeout / len(hosts))):
                    connection = await create_conn(host, port, **connection_options)
                    try:
                        await connection.send(MetadataRequest([]))
                    finally:
                        connection.close()
                return
            except _REFUSALS as error:
                raise Stop(
                    f"authentication with the broker at {host}:{port} failed: {describe(error)}"
                ) from None
            except ssl.SSLCertVerificationError as error:
                raise Stop(
                    f"the TLS certificate of {host}:{port} is not trusted ({error.verify_message}); "
                    "check --tls-ca-file and the host name"
                ) from None
            except (OSError, errors.KafkaError) as error:
                cause = _explain(error, options["security_protocol"])
        if time.monotonic() + 0.5 >= deadline:
            raise Stop(f"cannot reach a Kafka broker at {addresses}: {cause}")
        await asyncio.sleep(0.5)


def _explain(error: Exception, protocol: str) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "connection refused; is it running there? (--brokers)"
    if isinstance(error, TimeoutError):
        return f"no answer; check the address, and that the listener speaks {protocol}"
    if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionError):
        return (
            f"it closed the connection; check that the listener speaks {protocol} (--security-protocol), "
            f"and accepts these credentials or this client certificate ({describe(error)})"
        )
    return describe(error)
