"""Emits an agent's turns as trace events."""

import logging
import os
import uuid
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self, TypeVar, overload

from afterwit.agent.calls import TracedCall, traced
from afterwit.agent.file_sink import FileSink
from afterwit.agent.outbox import Outbox, Sink
from afterwit.agent.turns import TracedTurn, current_turn, send_feedback, stated
from afterwit.contracts.events import DEFAULT_AGENT, MAX_ID_LENGTH
from afterwit.settings.kafka import InputSettings, KafkaSettings
from afterwit.text.values import unpacked

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger(__name__)


class Tracer:
    """Sends events to Kafka (`brokers`) or to a `file`, from a thread of its own. Make one a process.

    Tracing never waits and never raises into the agent. What does not fit the buffer is dropped and
    counted. At exit, and at a SIGTERM that the program does not handle, the buffer gets `exit_timeout`
    seconds to drain. A worker of `multiprocessing.Pool` is killed and never exits, so there it drains at the
    end of each turn.

    Values are recorded as they are at that moment. Cycles and unreadable objects become markers, and
    iterators are never consumed.
    """

    def __init__(
        self,
        agent: str = DEFAULT_AGENT,
        *,
        brokers: str | KafkaSettings | None = None,
        topic: str = InputSettings.model_fields["topic"].default,
        file: str | os.PathLike[str] | None = None,
        max_events: int = 50_000,
        max_bytes: int = 32_000_000,
        exit_timeout: float = 5.0,
        agent_version: str | None = None,
    ) -> None:
        if max_events < 2 or max_bytes < 1 or not exit_timeout >= 0:
            raise ValueError("max_events must be at least 2, max_bytes 1 and exit_timeout 0")
        sink: Sink
        if brokers and file is None:
            from afterwit.agent.kafka_sink import KafkaSink

            settings = KafkaSettings(brokers=brokers) if isinstance(brokers, str) else brokers
            sink = KafkaSink(settings, InputSettings(topic=topic).topic)
        elif file is not None and not brokers:
            sink = FileSink(file)
        else:
            raise ValueError("a Tracer needs one place to write to: give brokers or file")
        self.agent = agent
        self.agent_version = agent_version
        self._outbox = Outbox(sink, max_events, max_bytes, exit_timeout)
        self._warned_of_no_turn = False

    @property
    def pending(self) -> int:
        """Events that wait in the buffer."""
        return self._outbox.pending

    @property
    def dropped(self) -> int:
        """Events that found the buffer full, were refused, or came after their turn or `close`."""
        return self._outbox.dropped

    def turn(
        self,
        request: object = None,
        *,
        trace_id: str | None = None,
        turn_id: str | None = None,
        session_id: str | None = None,
        agent: str | None = None,
        kind: str = "user",
        agent_version: str | None = None,
        instructions: str | None = None,
        tools: Sequence[object] | None = None,
        user_id: str | int | None = None,
        history: Sequence[object] | None = None,
    ) -> TracedTurn:
        """A context manager for one turn. It ends the turn also on an exception or a cancellation.

        `instructions` (the system prompt) and `tools` (their descriptions) let a critique find more causes.
        `history` is the conversation before this request, of which the newest messages are kept. `[]` means
        that this is its first turn.
        """
        fresh = uuid.uuid4().hex
        envelope = {
            "trace_id": trace_id or fresh,
            # A trace that the caller names may hold other turns, even at the same time.
            "turn_id": turn_id or (trace_id and fresh),
            "session_id": session_id,
            "user_id": None if user_id is None else str(user_id),
            "agent": agent or self.agent or DEFAULT_AGENT,
            "kind": kind,
        }
        names = {name: _as_id(value) for name, value in envelope.items() if value}
        version = agent_version or self.agent_version
        setup = {"agent_version": version and _as_id(version), "instructions": instructions, "tools": tools}
        return TracedTurn(self._outbox, request, names, stated(setup), history)

    def feedback(
        self,
        trace_id: str,
        passed: bool | None = None,
        *,
        score: float | None = None,
        by: str | None = None,
        comment: str | None = None,
        turn_id: str | None = None,
    ) -> None:
        """Says whether a turn succeeded, at any time. With no `turn_id`, it is about the trace's last turn.

        Give `passed`, or a `score` from 0 to 1, where under 0.5 is failed.
        """
        key = _as_id(trace_id)
        names = {"trace_id": key, "turn_id": _as_id(turn_id) if turn_id else None}
        word = {"passed": passed, "score": score, "by": by, "comment": comment}
        send_feedback(self._outbox, key, stated(names | word))

    def call(self, tool: str, arguments: object = None, *, call_id: str | None = None) -> TracedCall:
        """A context manager for a call dispatched by name. `arguments` may be JSON text; None hides them."""
        turn = current_turn()
        if turn is None and not self._warned_of_no_turn:
            self._warned_of_no_turn = True
            log.warning("%r ran outside a turn and was not traced. In a thread, use turn.bind", tool)
        return TracedCall(turn, tool, unpacked(arguments), call_id)

    @overload
    def tool(self, function: F, /, *, name: str | None = None, omit: Collection[str] = ()) -> F: ...

    @overload
    def tool(self, /, *, name: str | None = None, omit: Collection[str] = ()) -> Callable[[F], F]: ...

    def tool(
        self, function: Any = None, /, *, name: str | None = None, omit: Collection[str] = ()
    ) -> Callable[..., Any]:
        """Decorates a tool, plain or async. Arguments in `omit`, and `self`, `cls` and `ctx`, stay out."""
        if function is None:
            return lambda function: self.tool(function, name=name, omit=omit)
        if not callable(function):
            raise TypeError("Tracer.tool decorates a function; to name the tool, use name=…")
        tool = name or str(getattr(function, "__name__", type(function).__name__))
        return traced(function, lambda arguments: self.call(tool, arguments), omit)

    def flush(self, timeout: float = 5.0) -> bool:
        """Waits for the events buffered so far. False if any is still waiting, or was refused."""
        return self._outbox.flush(timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Flushes for `timeout` seconds (by default `exit_timeout`), drops the rest, and disconnects."""
        return self._outbox.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _as_id(value: object) -> str:
    """An id that the consumer will take. One that is too long keeps its start, and stays distinct."""
    text = str(value).encode(errors="backslashreplace").decode()
    if len(text) <= MAX_ID_LENGTH:
        return text
    return text[: MAX_ID_LENGTH - 32] + uuid.uuid5(uuid.NAMESPACE_OID, text).hex
