"""Bounds aiokafka's calls, some of which hang while a broker is down, and translates its errors."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Final

from aiokafka import errors

from afterwit.errors import Retry, Stop
from afterwit.kafka.batches import MetadataTooLarge

DEADLINE: Final = 20.0

_DENIED = {
    errors.TopicAuthorizationFailedError: "the topic",
    errors.GroupAuthorizationFailedError: "the group",
    errors.TransactionalIdAuthorizationFailed: "the transactional id",
    errors.ClusterAuthorizationFailedError: "the cluster",
}
_PERMANENT = (
    errors.MessageSizeTooLargeError,
    errors.InvalidTopicError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeout,
    errors.IncompatibleBrokerVersion,
)


@asynccontextmanager
async def attempt(action: str, seconds: float | None = DEADLINE) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Retry(f"could not {action}: the broker did not answer in time") from None
    except (errors.KafkaError, errors.IllegalOperation, OSError, AssertionError) as error:
        # AssertionError: aiokafka asserts on its transaction state once a producer has failed.
        cause = error.__cause__ or error
        for denial, resource in _DENIED.items():
            if isinstance(error, denial) or isinstance(cause, denial):
                name = f" {cause.args[0]}" if cause.args else ""
                raise Stop(f"could not {action}: the broker denies access to {resource}{name}") from None
        if isinstance(cause, errors.OffsetMetadataTooLargeError):
            raise MetadataTooLarge(f"could not {action}: offset.metadata.max.bytes is too low") from None
        kind = Stop if isinstance(cause, _PERMANENT) else Retry
        raise kind(f"could not {action}: {describe(cause)}") from None


def raise_for(code: int, *subject: str) -> None:
    if code:
        raise errors.for_code(code)(*subject)


def describe(error: BaseException) -> str:
    name, text = type(error).__name__, str(error)
    return text if name in text else f"{name} {text}".strip()


async def closed_quietly(closing: Awaitable[object], seconds: float = 2.0) -> None:
    """Gives a client that is being dropped a moment to say goodbye."""
    task = asyncio.ensure_future(closing)
    await asyncio.wait([task], timeout=seconds)
    # aiokafka answers a first cancellation by waiting for its own tasks.
    for _ in range(3):
        if not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=0.1)
    if task.done():
        with suppress(asyncio.CancelledError):
            task.exception()
