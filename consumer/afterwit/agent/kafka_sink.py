"""Writes events to Kafka, keyed by trace, on an event loop that belongs to the outbox's thread."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Any, Final, TypeVar

from afterwit.agent.outbox import THREAD_NAME, KeyedEvent
from afterwit.errors import Retry, Stop
from afterwit.kafka import Cluster, Writer
from afterwit.kafka.cluster import DEFAULT_MESSAGE_LIMIT
from afterwit.settings.kafka import KafkaSettings

T = TypeVar("T")

_RECORD_OVERHEAD: Final = 200

log = logging.getLogger(__name__)


class KafkaSink:
    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        Cluster(settings)  # Bad TLS or SASL settings should fail now, and not in the background.
        # A filter does not reach a logger's children, so each needs its own.
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] == "aiokafka":
                logging.getLogger(name).addFilter(_is_worth_logging)
        self._settings = settings
        self._topic = topic
        self._limit = DEFAULT_MESSAGE_LIMIT
        self._loop: asyncio.AbstractEventLoop | None = None
        self._writer: Writer | None = None
        self._clients = AsyncExitStack()
        self._inherited: list[object] = []

    def write(self, records: list[KeyedEvent]) -> int:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._loop.set_default_executor(_InlineExecutor())
            self._loop.set_exception_handler(lambda _, context: log.debug("%s", context["message"]))
        return self._loop.run_until_complete(self._send(records))

    def close(self) -> None:
        if self._loop:
            self._loop.run_until_complete(self._disconnect())
            self._loop.close()

    def forget(self) -> None:
        # Kept alive: collecting them would unregister the parent's sockets from the selector they share.
        self._inherited.append((self._loop, self._writer, self._clients))
        self._loop, self._writer, self._clients = None, None, AsyncExitStack()

    async def _send(self, records: list[KeyedEvent]) -> int:
        try:
            writer = self._writer = self._writer or await self._connect()
            room = self._limit - _RECORD_OVERHEAD
            keyed = ((key.encode(), value) for key, value in records)
            fitting = [(key, value) for key, value in keyed if len(key) + len(value) <= room]
            await writer.send(self._topic, fitting)
        except Exception:
            await self._disconnect()
            raise
        if refused := len(records) - len(fitting):
            log.warning(
                "%d trace events are over the limit of topic %s, and are dropped", refused, self._topic
            )
        return refused

    async def _connect(self) -> Writer:
        try:
            cluster = await self._clients.enter_async_context(Cluster(self._settings))
            self._limit = await cluster.message_limit(self._topic)
            return await self._clients.enter_async_context(cluster.writer(message_limit=self._limit))
        except Stop as error:  # A command would give up here. An agent may outlive the fault.
            raise Retry(str(error)) from None

    async def _disconnect(self) -> None:
        self._writer = None
        await self._clients.aclose()
        # A producer that lost its broker leaves tasks behind, and nothing else runs on this loop.
        if leftovers := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in leftovers:
                task.cancel()
            await asyncio.wait(leftovers, timeout=1)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """aiokafka logs each retry, where the outbox reports an outage once. The agent's own clients still do."""
    return record.threadName != THREAD_NAME


class _InlineExecutor(ThreadPoolExecutor):
    """Thread pools are shut before `atexit` runs, and the last flush may still need DNS or SASL."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future
