"""Traces tool calls: those dispatched by name, and those of a decorated function."""

import functools
import inspect
import itertools
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, Final, Self

from afterwit.agent.snapshot import describe_error
from afterwit.agent.turns import TracedTurn
from afterwit.contracts import events

# Frameworks pass their run context as `ctx`; it holds clients, keys and the whole history.
NOT_ARGUMENTS: Final = frozenset({"self", "cls", "ctx"})

_call_numbers = itertools.count(1)


class TracedCall:
    """One tool call. Made by `Tracer.call`; set `result` inside the `with` block."""

    __slots__ = ("_arguments", "_error", "_names", "_started", "_turn", "result")

    def __init__(self, turn: TracedTurn | None, tool: str, arguments: object, call_id: str | None) -> None:
        self.result: Any = None
        self._turn = turn
        self._arguments = arguments
        self._names = {"tool": tool, "call_id": call_id or f"afterwit-{next(_call_numbers)}"}
        self._error: object = None

    def fail(self, error: object) -> None:
        """Marks the call as failed, as an exception that leaves the block does."""
        self._error = error

    def __enter__(self) -> Self:
        if self._turn:
            self._turn.emit(events.CALL_STARTED, **self._names, arguments=self._arguments)
        self._started = time.perf_counter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._turn:
            return
        latency_ms = round((time.perf_counter() - self._started) * 1000, 3)
        # A caller that stops reading a generator has not made it fail.
        if error is not None and not isinstance(error, GeneratorExit):
            self._error = describe_error(error)
        if self._error is None:
            self._turn.emit(events.CALL_COMPLETED, **self._names, latency_ms=latency_ms, result=self.result)
        else:
            self._turn.emit(events.CALL_FAILED, **self._names, latency_ms=latency_ms, error=self._error)


def traced(
    function: Callable[..., Any], begin: Callable[[dict[str, Any]], TracedCall], omit: Collection[str]
) -> Callable[..., Any]:
    """Wraps `function` in one of the same kind and signature: frameworks inspect both."""
    by_name = _argument_namer(function, omit)

    def plain(*args: Any, **kwargs: Any) -> Any:
        call = begin(by_name(args, kwargs)).__enter__()
        try:
            call.result = function(*args, **kwargs)
        except BaseException as error:
            call.__exit__(None, error, None)
            raise
        if inspect.iscoroutine(call.result):  # An async tool behind a lambda or a plain decorator.
            return _finish_later(call, call.result)
        call.__exit__(None, None, None)
        return call.result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with begin(by_name(args, kwargs)) as call:
            call.result = await function(*args, **kwargs)
            return call.result

    def generator(*args: Any, **kwargs: Any) -> Any:
        with begin(by_name(args, kwargs)) as call:
            call.result = _streamed()
            return (yield from function(*args, **kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        with begin(by_name(args, kwargs)) as call, suppress(StopAsyncIteration):
            call.result = _streamed()
            stream = function(*args, **kwargs)
            item = await anext(stream)
            while True:
                try:
                    sent = yield item
                except BaseException as error:
                    item = await stream.athrow(error)
                else:
                    item = await stream.asend(sent)

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return functools.wraps(function)(wrapper)


async def _finish_later(call: TracedCall, pending: Awaitable[Any]) -> Any:
    try:
        call.result = await pending
    except BaseException as error:
        call.__exit__(None, error, None)
        raise
    call.__exit__(None, None, None)
    return call.result


def _streamed() -> str:
    """Stands for items that are not recorded. It is never the same twice, so it makes no loop."""
    return f"<stream {next(_call_numbers)}>"


def _argument_namer(
    function: Callable[..., Any], omit: Collection[str]
) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """`Signature.bind` would do, but it is slow, and it raises before the tool can."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
    omitted = NOT_ARGUMENTS | ({omit} if isinstance(omit, str) else set(omit))

    def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(names, args, strict=False), **kwargs)
        if len(args) > len(names):
            arguments[rest] = args[len(names) :]
        for name in omitted:
            arguments.pop(name, None)
        return arguments

    return by_name
