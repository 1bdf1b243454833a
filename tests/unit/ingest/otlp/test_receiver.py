import asyncio
import gzip
import json
import socket
import zlib
from contextlib import asynccontextmanager

import aiohttp
import grpc
import pytest
from google.protobuf.wrappers_pb2 import BytesValue
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from pydantic import ValidationError

from afterwit.errors import Retry, Stop
from afterwit.ingest.otlp import receiver, span_records
from afterwit.ingest.otlp.receiver import over_grpc, over_http
from afterwit.settings import listening as listen_settings
from afterwit.settings.listening import GRPC, HTTP, ListenSettings
from tests.support.exporting import export_over_grpc
from tests.support.spans import log_request, retried

PROTOBUF, JSON = "application/x-protobuf", "application/json"
TRACE = retried()


@asynccontextmanager
async def listening(deliver=None, **settings):
    """Gives a function that posts, and the events that were delivered."""
    delivered = []

    async def keep(records):
        delivered.extend(records)

    async with (
        receiver.receiving(ListenSettings(listen="0", **settings), deliver or keep) as endpoints,
        aiohttp.ClientSession(endpoints[HTTP]) as session,
    ):

        async def post(body, kind=PROTOBUF, path="/v1/traces", **headers):
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            async with session.post(path, data=body, headers={"Content-Type": kind, **headers}) as response:
                return response, await response.read()

        yield post, delivered


@pytest.mark.parametrize(
    ("body", "kind", "encoding", "answer"),
    [
        (TRACE.protobuf(), PROTOBUF, "", b""),
        (gzip.compress(TRACE.protobuf()), PROTOBUF, "gzip", b""),
        (zlib.compress(TRACE.protobuf()), PROTOBUF, "deflate", b""),
        (gzip.compress(TRACE.json()), f"{JSON}; charset=utf-8", "gzip", b"{}"),
    ],
    ids=range(4),
)
async def test_each_encoding_is_delivered_and_answered_in_kind(body, kind, encoding, answer):
    async with listening() as (post, delivered):
        response, text = await post(body, kind, Content_Encoding=encoding)
    assert (response.status, response.content_type, text) == (200, kind.partition(";")[0], answer)
    assert delivered == span_records(TRACE.protobuf())


async def test_a_span_with_no_id_is_a_partial_success():
    trace = retried()
    trace.span(None, 0, 1).span_id = b""
    async with listening() as (post, delivered):
        response, body = await post(trace.protobuf())
        _, text = await post(trace.json(), JSON)
    assert (response.status, len(delivered)) == (200, 12)
    assert ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans == 1
    assert json.loads(text)["partialSuccess"]["rejectedSpans"] == "1"


async def test_empty_requests_and_metrics_succeed_and_deliver_nothing():
    async with listening() as (post, delivered):
        answers = [
            await post(b""),
            await post(b"{}", JSON, "/v1/logs"),
            await post(b"\n\x00", path="/v1/metrics"),
        ]
    assert ([response.status for response, _ in answers], delivered) == ([200] * 3, [])


@pytest.mark.parametrize(
    ("body", "options", "status", "cause"),
    [
        (b"junk", {}, 400, b"not OTLP"),
        (b'{"resourceSpans": [', {"kind": JSON}, 400, b"not JSON"),
        (b"junk", {"Content_Encoding": "gzip"}, 400, b"gzip"),
        (b"", {"Content_Encoding": "br"}, 415, b"encoding"),
        (b"", {"kind": "text/plain"}, 415, b"content type"),
        (b"", {"Origin": "https://example.com"}, 403, b"web page"),
        (b"", {"path": "/"}, 404, b"/v1/traces"),
        (bytes(20_000), {}, 413, b"smaller batches"),
        (gzip.compress(bytes(20_000)), {"Content_Encoding": "gzip"}, 413, b"smaller batches"),
    ],
    ids=range(9),
)
async def test_what_must_not_be_sent_again_is_refused_with_its_cause(
    monkeypatch, body, options, status, cause
):
    monkeypatch.setattr(over_http, "MAX_REQUEST_BYTES", 10_000)
    async with listening() as (post, delivered):
        response, text = await post(body, **options)
    assert (response.status, cause in text, delivered) == (status, True, [])


async def test_a_failed_delivery_asks_for_a_retry():
    async def fail(_):
        raise Retry("the broker is away")

    async with listening(fail) as (post, _):
        response, text = await post(TRACE.json(), JSON)
    assert (response.status, response.headers["Retry-After"]) == (503, "2")
    assert json.loads(text) == {"message": "the broker is away"}


async def test_a_token_is_required_once_it_is_set():
    async with listening(listen_token="sesame\n") as (post, _):
        headers = ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer sesame"})
        assert [(await post(b"", **each))[0].status for each in headers] == [401, 401, 200]


async def test_a_port_in_use_is_named():
    async with receiver.receiving(ListenSettings(listen="0"), None) as endpoints:
        with pytest.raises(Stop, match="cannot listen"):
            async with receiver.receiving(ListenSettings(listen=endpoints[HTTP]), None):
                pass


def test_the_addresses_are_on_loopback_unless_there_is_a_token():
    def addresses(**given):
        return ListenSettings(**given).listen_addresses

    assert addresses(listen="4318") == addresses(listen=":4318") == {HTTP: ("127.0.0.1", 4318)}
    assert addresses(listen="default") == {HTTP: ("127.0.0.1", 4318), GRPC: ("127.0.0.1", 4317)}
    assert addresses(listen_grpc="[::1]:9") == {GRPC: ("::1", 9)}
    assert addresses(listen="0.0.0.0:9", listen_token="t") == {HTTP: ("0.0.0.0", 9)}
    for address, cause in (("0.0.0.0:9", "needs a token"), ("traces/", "PORT"), ("70000", "PORT")):
        for flag in ("listen", "listen_grpc"):
            with pytest.raises(ValidationError, match=cause):
                ListenSettings(**{flag: address})


async def test_a_bare_listen_goes_on_if_the_usual_port_for_grpc_is_taken(monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(listen_settings, "USUAL_PORTS", {HTTP: "0", GRPC: str(taken.getsockname()[1])})
        async with receiver.receiving(ListenSettings(listen="default"), None) as endpoints:
            assert list(endpoints) == [HTTP]
    assert "point gRPC exporters at" in caplog.text


def nested(tag, body):
    return BytesValue(value=body).SerializeToString().replace(b"\n", tag, 1)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (nested(b"\n", nested(b"\x12", b"\x12\x00" * 1_400_000)), PROTOBUF),
        (b"\n\x00" * 1_400_000, PROTOBUF),
        (b'{"resourceSpans":[{"scopeSpans":[{"spans":[%b{}]}]}]}' % (b"{}," * 1_400_000), JSON),
    ],
    ids=["spans", "resources", "json"],
)
async def test_a_flood_of_empty_spans_is_refused_before_it_is_decoded(monkeypatch, body, kind):
    monkeypatch.setattr("afterwit.ingest.otlp.receiver.intake.read_request", None)
    async with listening() as (post, _):
        response, text = await post(gzip.compress(body), kind, Content_Encoding="gzip")
    assert (response.status, b"100,000 spans" in text) == (413, True)


async def over_grpc_to(protocol, payload, deliver=None, token=None, **options):
    """The response or the error, and the events that were delivered."""
    delivered = []

    async def keep(records):
        delivered.extend(records)

    settings = ListenSettings(listen="0", listen_grpc="0", listen_token=token)
    async with receiver.receiving(settings, deliver or keep) as endpoints:
        try:
            answer = await asyncio.to_thread(export_over_grpc, endpoints[protocol], payload, **options)
        except grpc.RpcError as error:
            answer = error.code().name
    return answer, delivered


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
async def test_grpc_delivers_traces_and_logs_and_passes_over_metrics(compression, caplog):
    trace = retried()
    logs = log_request(
        trace, (trace.span(None, 0, 1), 2, "gen_ai.choice", {"message": {"content": "Hi"}}, {})
    )
    for signal, payload in (("trace", trace.protobuf()), ("logs", logs.SerializeToString())):
        answer, delivered = await over_grpc_to(GRPC, payload, signal=signal, compression=compression)
        assert (answer, delivered) == (b"", span_records(payload))
        assert delivered
    assert await over_grpc_to(GRPC, b"\n\x00", signal="metrics") == (b"", [])
    assert not caplog.text


async def test_grpc_has_the_same_token_limit_and_retries(monkeypatch):
    async def fail(_):
        raise Retry("the broker is away")

    monkeypatch.setattr(over_grpc, "MAX_REQUEST_BYTES", 10_000)
    for payload, options, code in [
        (TRACE.protobuf(), {"token": "sesame"}, "UNAUTHENTICATED"),
        (
            TRACE.protobuf(),
            {"token": "sesame", "metadata": [("authorization", "Bearer x")]},
            "UNAUTHENTICATED",
        ),
        (b"", {"token": "sesame", "metadata": [("authorization", "Bearer sesame")]}, b""),
        (b"junk", {}, "INVALID_ARGUMENT"),
        (bytes(20_000), {}, "RESOURCE_EXHAUSTED"),
        (bytes(20_000), {"compression": grpc.Compression.Gzip}, "RESOURCE_EXHAUSTED"),
        (TRACE.protobuf(), {"deliver": fail}, "UNAVAILABLE"),
    ]:
        assert await over_grpc_to(GRPC, payload, **options) == (code, [])


async def test_an_exporter_at_the_wrong_port_is_served_and_advised(caplog):
    assert await over_grpc_to(HTTP, TRACE.protobuf()) == (b"", span_records(TRACE.protobuf()))
    async with (
        receiver.receiving(ListenSettings(listen_grpc="0"), None) as endpoints,
        aiohttp.ClientSession(headers={"Content-Type": PROTOBUF}) as session,
    ):
        assert (await session.post(f"{endpoints[GRPC]}/v1/traces", data=b"")).status == 200
        with pytest.raises(aiohttp.ClientError):
            await session.post(endpoints[GRPC].replace("http", "https"))
    advice = [record.getMessage() for record in caplog.records]
    assert len(advice) == 3
    assert all(map(str.__contains__, advice, ["PROTOCOL=http/protobuf", "PROTOCOL=grpc", "http://"]))
