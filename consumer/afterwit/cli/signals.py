"""Lets a long-running command stop in good order."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any


async def until_signalled(
    work: Callable[[asyncio.Event], Coroutine[Any, Any, None]], patience: float
) -> None:
    """SIGTERM, SIGINT or SIGHUP sets the event. A second signal, or `patience` seconds, cancels the work."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    task = asyncio.create_task(work(stopping))

    def on_signal() -> None:
        loop.call_later(0 if stopping.is_set() else patience, task.cancel)
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        # A terminal that closes sends it twice, which must not count as impatience.
        loop.add_signal_handler(signal.SIGHUP, lambda: None if stopping.is_set() else on_signal())
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
