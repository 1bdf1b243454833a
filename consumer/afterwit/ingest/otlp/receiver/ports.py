"""The ports that exporters connect to. Each takes both protocols, which it tells apart by their first bytes.

SDKs disagree on their default protocol, so one endpoint often gets the other. gRPC's server cannot be handed
a connection, so those are relayed to it.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import cache, partial
from typing import Final

from afterwit.errors import Stop
from afterwit.ingest.otlp.receiver.intake import BODY_SECONDS, Deliver, Intake
from afterwit.ingest.otlp.receiver.over_http import http_runner
from afterwit.settings.listening import GRPC, HTTP, USUAL_PORTS, ListenSettings

log = logging.getLogger(__name__)

_HTTP2_OPENING: Final = b"PRI"
_TLS_OPENING: Final = b"\x16\x03"
_FLAGS: Final = {HTTP: "--listen", GRPC: "--listen-grpc"}
_NAMES: Final = {HTTP: "HTTP", GRPC: "gRPC"}


@asynccontextmanager
async def receiving(
    settings: ListenSettings, deliver: Deliver, count: Callable[[int], object] = lambda status: None
) -> AsyncIterator[dict[str, str]]:
    """Listens until the block ends. Gives, for each OTEL_EXPORTER_OTLP_PROTOCOL, its endpoint."""
    async with (
        _Servers(Intake(settings.exporters_token, deliver, count)) as servers,
        AsyncExitStack() as ports,
    ):
        endpoints: dict[str, str] = {}
        for protocol, (host, port) in settings.listen_addresses.items():
            try:
                listener = await asyncio.get_running_loop().create_server(
                    partial(_Greeter, partial(servers.choose, protocol)), host, port
                )
            except OSError as error:
                problem = f"cannot listen on {host}:{port} ({error.strerror}); change {_FLAGS[protocol]}"
                if protocol == HTTP or settings.listen_grpc:
                    raise Stop(problem) from None
                log.warning("%s. Meanwhile, point gRPC exporters at %s", problem, endpoints[HTTP])
            else:
                ports.callback(listener.close)
                port = listener.sockets[0].getsockname()[1]
                endpoints[protocol] = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        yield endpoints


class _Greeter(asyncio.Protocol):
    """Waits for a connection's first bytes, and hands it to the protocol that `choose` gives for them."""

    def __init__(self, choose: Callable[[bytes], asyncio.Protocol | None]) -> None:
        self._choose = choose
        self._opening = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._deadline = asyncio.get_running_loop().call_later(BODY_SECONDS, transport.close)

    def connection_lost(self, error: Exception | None) -> None:
        self._deadline.cancel()

    def data_received(self, data: bytes) -> None:
        self._opening += data
        if len(self._opening) < len(_HTTP2_OPENING):
            return
        self._deadline.cancel()
        if (protocol := self._choose(self._opening)) is None:
            self._transport.close()
            return
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(self._opening)


class _Servers(AsyncExitStack):
    """The one for gRPC starts when it is first needed, since its library is large."""

    def __init__(self, intake: Intake) -> None:
        super().__init__()
        self._intake = intake
        self._http = http_runner(intake)
        self._grpc: asyncio.Task[int] | None = None
        self._advise = cache(log.warning)

    async def __aenter__(self) -> "_Servers":
        await self._http.setup()
        self.push_async_callback(self._http.cleanup)
        return self

    def choose(self, expected: str, opening: bytes) -> asyncio.Protocol | None:
        if opening.startswith(_TLS_OPENING):
            self._advise("an exporter speaks TLS, which afterwit does not; begin its endpoint with http://")
            return None
        spoken = GRPC if opening.startswith(_HTTP2_OPENING) else HTTP
        if spoken != expected:
            self._advise(
                f"an exporter speaks {_NAMES[spoken]} at the port for {_NAMES[expected]}, "
                "and is served all the same. To put that right, "
                f"set OTEL_EXPORTER_OTLP_PROTOCOL={expected}, or point it at the port of {_FLAGS[spoken]}, "
                f"usually {USUAL_PORTS[spoken]}"
            )
        if spoken == GRPC:
            return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._relay)
        assert self._http.server
        return self._http.server()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from afterwit.ingest.otlp.receiver.over_grpc import grpc_server

        self._grpc = self._grpc or asyncio.create_task(self.enter_async_context(grpc_server(self._intake)))
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            answers, requests = await asyncio.open_connection("127.0.0.1", await self._grpc)
            await asyncio.gather(_copy(reader, requests), _copy(answers, writer))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 20):
            writer.write(data)
            await writer.drain()
