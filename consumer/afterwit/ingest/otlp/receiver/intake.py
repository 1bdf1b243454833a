"""What HTTP and gRPC share: the token, the limits, and the handing on of a request's spans."""

import asyncio
import hmac
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Final

from google.protobuf import json_format
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from afterwit.errors import Retry, Unreadable
from afterwit.ingest.otlp.receiver.counting import has_more_entries
from afterwit.ingest.otlp.records import MAX_REQUEST_BYTES, Keyed, OtlpRequest, read_request

log = logging.getLogger(__name__)

Deliver = Callable[[list[Keyed]], Awaitable[int | None]]
"""Returns once the events are safe, with how many it refused for good. `Retry` has them sent again."""

BODY_SECONDS: Final = 30
TOO_LARGE: Final = f"the request is larger than {MAX_REQUEST_BYTES >> 20} MiB; send smaller batches"
TOO_SLOW: Final = "the request did not arrive whole and in time"

_MOST_REQUESTS: Final = 64
_MOST_BYTES_HELD: Final = 2 * MAX_REQUEST_BYTES
_MOST_ENTRIES: Final = 100_000
# So little takes milliseconds, and a thread would add a fifth to that.
_QUICKLY_READ_BYTES: Final = 128 << 10


class Refusal(Exception):
    """`status` is HTTP's, also for gRPC."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Intake:
    """`count` is told each request's status. A request is known by any object of its own."""

    def __init__(self, token: str, deliver: Deliver, count: Callable[[int], object]) -> None:
        self.needs_token = bool(token)
        self._token = token.encode()
        self._deliver = deliver
        self._count = count
        self._held: Counter[int] = Counter()
        # One request is unpacked at a time, which bounds the memory that decompression takes.
        self._unpacking = asyncio.Lock()
        self._warned: set[int] = set()

    @contextmanager
    def handling(self, request: object) -> Iterator[None]:
        """Counts the request, and logs the first `Refusal` of each status."""
        self._held[id(request)] = 0
        try:
            yield
        except Refusal as refusal:
            self._count(refusal.status)
            if refusal.status not in self._warned:
                self._warned.add(refusal.status)
                log.warning("refused an OTLP request: %s", refusal, extra={"status": refusal.status})
            raise
        else:
            self._count(200)
        finally:
            del self._held[id(request)]

    def admit(self, authorization: str) -> None:
        scheme, _, given = authorization.partition(" ")
        is_token = scheme.lower() == "bearer" and hmac.compare_digest(
            given.encode(errors="replace"), self._token
        )
        if self.needs_token and not is_token:
            raise Refusal(401, "this needs the token, as `Authorization: Bearer TOKEN`")
        if len(self._held) > _MOST_REQUESTS:
            raise Refusal(503, "too many requests are in progress")

    def hold(self, request: object, size: int) -> None:
        self._held[id(request)] += size
        if self._held.total() > max(_MOST_BYTES_HELD, self._held[id(request)]):
            raise Refusal(503, "too much data is in progress")

    async def take(
        self, request: object, signal: str, body: bytes, unpack: Callable[[bytes], bytes] | None = None
    ) -> Message:
        """Returns the response, once the request's spans or logs are safe."""
        if signal == "metrics":
            # Exporters send these to the same endpoint, and would log an error for each batch.
            return _response(signal, 0)
        try:
            async with self._unpacking:
                is_quick = unpack is None and len(body) <= _QUICKLY_READ_BYTES
                records, rejected = _read(body) if is_quick else await asyncio.to_thread(_read, body, unpack)
                self.hold(request, sum(len(record) for _, record in records))
            return _response(signal, rejected + ((await self._deliver(records) or 0) if records else 0))
        except Unreadable as problem:
            raise Refusal(400, problem.detail) from None
        except Retry as problem:
            raise Refusal(503, str(problem)) from None


def _read(body: bytes, unpack: Callable[[bytes], bytes] | None = None) -> OtlpRequest:
    payload = unpack(body) if unpack else body
    if has_more_entries(payload, _MOST_ENTRIES):
        raise Refusal(413, f"the request has over {_MOST_ENTRIES:,} spans or logs; send smaller batches")
    return read_request(payload)


def _response(signal: str, rejected: int) -> Message:
    counted = {"rejected_log_records" if signal == "logs" else "rejected_spans": rejected}
    partial = {
        "partial_success": counted | {"error_message": "they have no valid ids or times, or are too large"}
    }
    kind = ExportLogsServiceResponse if signal == "logs" else ExportTraceServiceResponse
    return json_format.ParseDict(partial if rejected else {}, kind())
