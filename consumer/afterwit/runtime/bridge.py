"""`afterwit bridge`: copies OTLP requests and unkeyed events to the input topic, keyed by trace."""

import asyncio
import logging
import re
from contextlib import AsyncExitStack
from functools import partial
from typing import Final

from afterwit.errors import Stop, Unreadable
from afterwit.ingest.otlp.records import MAX_REQUEST_BYTES, Keyed, span_records
from afterwit.kafka import Cluster, Outgoing
from afterwit.runtime.bridge_worker import ROOT_DELAY, BridgeWorker
from afterwit.runtime.ledger import Claim
from afterwit.runtime.metrics import Metrics
from afterwit.runtime.monitoring import monitoring
from afterwit.runtime.publishing import check_size
from afterwit.runtime.source_progress import SourceProgress
from afterwit.runtime.topics import prepare_group, starts_through_elections
from afterwit.runtime.workers import Workers
from afterwit.settings.consumer import BridgeSettings
from afterwit.text.redaction import Redactor
from afterwit.turns.events import read_envelope

log = logging.getLogger(__name__)

_OTLP_KEY: Final = re.compile(rb'"resource_?(?:[sS]pans|[lL]ogs)"')
# Protobuf opens with a line feed and a length, which for all but the smallest requests is not ASCII.
_CANNOT_BE_JSON: Final = re.compile(rb"\n[\x80-\xff]")


def rekey(value: bytes, message_limit: int) -> list[Outgoing]:
    """The events of one source record, each with its key. Raises `Unreadable`."""
    if len(value) > MAX_REQUEST_BYTES:
        raise Unreadable("too_large", f"{len(value)} bytes; the bridge reads at most {MAX_REQUEST_BYTES}")
    outgoing = [(trace_id.encode(), event) for trace_id, event in _spans_or_event(value)]
    for key, event in outgoing:
        check_size(key, event, message_limit)
    return outgoing


def _spans_or_event(value: bytes) -> list[Keyed]:
    if _CANNOT_BE_JSON.match(value):
        return span_records(value)
    try:
        envelope, event = read_envelope(value)
    except Unreadable as problem:
        is_protobuf = problem.cause == "not_json" and value.startswith(b"\n")
        if not (is_protobuf or _OTLP_KEY.search(value)):
            raise
        return span_records(value)
    return [(envelope.trace_id, event)]


@starts_through_elections
async def bridge(settings: BridgeSettings, redactor: Redactor, stopping: asyncio.Event) -> None:
    if settings.source == settings.topic:
        raise Stop("--source and --topic name the same topic, so the bridge would read its own output")
    reads_source = not settings.listen_addresses or "source" in settings.model_fields_set
    if settings.drain and settings.listen_addresses:
        raise Stop("--drain ends the bridge, so it cannot go with --listen")
    metrics = Metrics()
    async with Cluster(settings) as cluster, AsyncExitStack() as stack:
        if settings.listen_addresses:
            from afterwit.runtime.listening import listening

            await stack.enter_async_context(listening(cluster, settings, metrics))
        if not reads_source:
            async with monitoring(
                settings.metrics_host, settings.metrics_port, metrics.registry, lambda: None
            ):
                await stopping.wait()
            return
        ledger, limit = await prepare_group(cluster, settings, settings.source, settings.topic)
        log.info(
            "bridging", extra={"source": settings.source, "topic": settings.topic, "group": settings.group}
        )
        progress = SourceProgress(ledger, ROOT_DELAY if settings.drain else 0.0)
        convert = partial(rekey, message_limit=limit)

        async def work(workers: Workers, claim: Claim) -> None:
            await BridgeWorker(settings, redactor, metrics, convert, progress, workers, claim).work()

        await Workers(ledger, metrics, work, stopping).run(progress.watch)
