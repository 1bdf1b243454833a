"""OTLP over HTTP: protobuf or JSON, zipped or not."""

import asyncio
import gzip
import io
import zlib
from functools import partial
from typing import Final

from aiohttp import web
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTracePartialSuccess

from afterwit.ingest.otlp.receiver.intake import BODY_SECONDS, TOO_LARGE, TOO_SLOW, Intake, Refusal
from afterwit.ingest.otlp.records import MAX_REQUEST_BYTES

_PROTOBUF: Final = "application/x-protobuf"
_JSON: Final = "application/json"


def http_runner(intake: Intake) -> web.AppRunner:
    application, handle = web.Application(), partial(_handle, intake)
    application.add_routes(
        [web.post("/v1/{signal:traces|logs|metrics}", handle), web.post("/{elsewhere:.*}", handle)]
    )
    return web.AppRunner(application, access_log=None, shutdown_timeout=5, auto_decompress=False)


async def _handle(intake: Intake, request: web.Request) -> web.Response:
    try:
        with intake.handling(request):
            intake.admit(request.headers.get("Authorization", ""))
            _check_headers(intake, request)
            body = await _body(intake, request)
            unpack = None if (encoding := _encoding(request)) == "identity" else partial(_unpacked, encoding)
            response = await intake.take(request, request.match_info["signal"], body, unpack)
    except Refusal as refusal:
        return _failure(request, refusal)
    if request.content_type == _JSON:
        return web.json_response(json_format.MessageToDict(response))
    return web.Response(body=response.SerializeToString(), content_type=_PROTOBUF)


def _check_headers(intake: Intake, request: web.Request) -> None:
    if not intake.needs_token and "Origin" in request.headers:
        raise Refusal(403, "a web page may send traces only with a token")
    if "signal" not in request.match_info:
        raise Refusal(404, "the path must be /v1/traces or /v1/logs; OTEL_EXPORTER_OTLP_ENDPOINT adds it")
    if request.content_type not in (_PROTOBUF, _JSON):
        raise Refusal(415, f"the content type must be {_PROTOBUF} or {_JSON}")
    if _encoding(request) not in ("identity", "gzip", "deflate"):
        raise Refusal(415, "the content encoding must be gzip, or none")
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise Refusal(413, TOO_LARGE)


async def _body(intake: Intake, request: web.Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > MAX_REQUEST_BYTES:
                    raise Refusal(413, TOO_LARGE)
                intake.hold(request, len(chunk))
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise Refusal(503, TOO_SLOW) from None
    return bytes(body)


def _encoding(request: web.Request) -> str:
    return request.headers.get("Content-Encoding", "").strip().lower() or "identity"


def _unpacked(encoding: str, body: bytes) -> bytes:
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
        else:
            body = zlib.decompressobj().decompress(body, MAX_REQUEST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, f"the body is not valid {encoding} data") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise Refusal(413, TOO_LARGE)
    return body


def _failure(request: web.Request, refusal: Refusal) -> web.Response:
    """The body is a `google.rpc.Status` with only its message."""
    headers = {503: {"Retry-After": "2"}, 401: {"WWW-Authenticate": "Bearer"}}.get(refusal.status)
    if request.content_type != _PROTOBUF:
        return web.json_response({"message": str(refusal)}, status=refusal.status, headers=headers)
    # This has its text in the same field as a Status, which would take another dependency.
    body = ExportTracePartialSuccess(error_message=str(refusal)).SerializeToString()
    return web.Response(body=body, content_type=_PROTOBUF, status=refusal.status, headers=headers)
