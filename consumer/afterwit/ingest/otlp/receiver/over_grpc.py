"""OTLP over gRPC."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Final

import grpc

from afterwit.ingest.otlp.receiver.intake import BODY_SECONDS, TOO_LARGE, TOO_SLOW, Intake, Refusal
from afterwit.ingest.otlp.records import MAX_REQUEST_BYTES

_SERVICES: Final = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_CODES: Final = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
# gRPC tells a message's size only once it holds all of it, so this is what bounds their memory.
_READ_AT_ONCE: Final = 4


@asynccontextmanager
async def grpc_server(intake: Intake) -> AsyncIterator[int]:
    """Serves on a free port of 127.0.0.1, which it gives."""
    options = {"grpc.max_receive_message_length": MAX_REQUEST_BYTES, "grpc.so_reuseport": 0}
    server, reading = grpc.aio.server(options=list(options.items())), asyncio.Semaphore(_READ_AT_ONCE)
    for signal, service in _SERVICES.items():
        # As a stream of one, so that the token is checked before the message is read.
        export = grpc.stream_unary_rpc_method_handler(partial(_export, intake, reading, signal))
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": export})])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        yield port
    finally:
        await server.stop(grace=5)


async def _export(intake: Intake, reading: asyncio.Semaphore, signal: str, _: object, call: Any) -> bytes:
    try:
        with intake.handling(call):
            intake.admit(dict(call.invocation_metadata()).get("authorization", ""))
            payload = await _message(reading, call)
            intake.hold(call, len(payload))
            return (await intake.take(call, signal, payload)).SerializeToString()
    except Refusal as refusal:
        call.set_code(_CODES[refusal.status])
        call.set_details(str(refusal))
        return b""


async def _message(reading: asyncio.Semaphore, call: Any) -> bytes:
    try:
        async with asyncio.timeout(BODY_SECONDS), reading:
            message = await call.read()
    except TimeoutError:
        raise Refusal(503, TOO_SLOW) from None
    if not isinstance(message, bytes):  # gRPC has ended the call itself.
        raise Refusal(413, f"its exporter gave up, or {TOO_LARGE}")
    return message
