"""Lets synchronous agents use the library's coroutines, so that no logic is written twice."""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_sync(awaitable: Awaitable[T]) -> T:
    """Waits for one of the library's calls from synchronous code, also where an event loop is running.

    The call runs on a shared background loop, and sees the caller's turn and budget.
    """

    async def wait() -> T:
        return await awaitable

    loop, thread = _background_loop(os.getpid())
    if thread is threading.current_thread():
        if isinstance(awaitable, Coroutine):
            awaitable.close()
        raise RuntimeError("run_sync cannot wait inside a coroutine that it runs: use await there")
    future = asyncio.run_coroutine_threadsafe(wait(), loop)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, this is what ends a command or a model call.


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends in this thread, with no loop: what it calls may start one."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("the coroutine suspended")


@functools.cache
def _background_loop(_pid: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """One for each process, because threads do not survive a fork."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="afterwit-sync", daemon=True)
    thread.start()
    return loop, thread
