"""Writes what `bridge --listen` receives to the input topic."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Final

from afterwit.errors import Retry, Stop, Unreadable
from afterwit.ingest.otlp.receiver import receiving
from afterwit.ingest.otlp.records import Keyed
from afterwit.kafka import Cluster, Writer
from afterwit.runtime.metrics import Metrics
from afterwit.runtime.publishing import check_size
from afterwit.runtime.topics import prepare_output
from afterwit.settings.consumer import BridgeSettings

log = logging.getLogger(__name__)

_PARTITIONS: Final = 6
# Exporters give up on a request after ten seconds, and retry only if they were told to.
_WRITE_SECONDS: Final = 7


class Forwarder:
    """Writes one request at a time."""

    def __init__(self, cluster: Cluster, topic: str, message_limit: int, metrics: Metrics) -> None:
        self._cluster = cluster
        self._topic = topic
        self._message_limit = message_limit
        self._metrics = metrics
        self._writer: Writer | None = None
        self._closing = AsyncExitStack()
        self._turn = asyncio.Lock()

    async def deliver(self, records: list[Keyed]) -> int:
        outgoing = []
        for trace_id, event in records:
            with suppress(Unreadable):
                check_size(trace_id.encode(), event, self._message_limit)
                outgoing.append((trace_id.encode(), event))
        try:
            async with asyncio.timeout(_WRITE_SECONDS), self._turn:
                # A writer that fails or is cut short is never used again.
                writer, self._writer = self._writer, None
                if writer is None:
                    await self.close()
                    writer = await self._closing.enter_async_context(
                        self._cluster.writer(None, self._message_limit)
                    )
                await writer.send(self._topic, outgoing)
                self._writer = writer
        except (TimeoutError, Retry, Stop) as error:
            self._metrics.broker_errors.inc()
            log.warning("%s; the exporter is asked to send again", str(error) or "the broker does not answer")
            raise Retry("Kafka has not taken the spans") from None
        self._metrics.bridged_events.inc(len(outgoing))
        return len(records) - len(outgoing)

    async def close(self) -> None:
        await self._closing.aclose()


@asynccontextmanager
async def listening(cluster: Cluster, settings: BridgeSettings, metrics: Metrics) -> AsyncIterator[None]:
    limit = await prepare_output(cluster, settings.topic, _PARTITIONS)
    forwarder = Forwarder(cluster, settings.topic, limit, metrics)
    try:
        async with receiving(
            settings, forwarder.deliver, lambda code: metrics.otlp_requests.labels(code).inc()
        ) as endpoints:
            for protocol, url in endpoints.items():
                log.info(
                    "listening for OTLP",
                    extra={"endpoint": url, "protocol": protocol, "topic": settings.topic},
                )
            yield
    finally:
        await forwarder.close()
