"""A turn that is being traced, and how the rest of the library finds it."""

import functools
import inspect
import logging
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, Final, ParamSpec, Self, TypeVar

from afterwit.agent.outbox import Outbox
from afterwit.agent.snapshot import (
    describe_error,
    newest_messages,
    snapshot,
    snapshot_json,
    snapshot_text,
    to_json,
)
from afterwit.contracts import events
from afterwit.text.values import read_json

P = ParamSpec("P")
T = TypeVar("T")
OnEvent = Callable[[dict[str, Any]], object]

_CRITIC_KIND: Final = "system:critic"
_KEPT_BYTES: Final = 1_000_000

_turn: ContextVar["TracedTurn | None"] = ContextVar("afterwit_turn", default=None)
_in_critic: ContextVar[bool] = ContextVar("afterwit_in_critic", default=False)

log = logging.getLogger(__name__)


class TracedTurn:
    """One request through to its reply. Made by `Tracer.turn`; use it in `with` or `async with`."""

    def __init__(
        self,
        outbox: Outbox,
        request: object,
        envelope: dict[str, str],
        setup: Mapping[str, object] | None = None,
        history: object = None,
    ) -> None:
        self.trace_id = envelope["trace_id"]
        self.turn_id = envelope.get("turn_id")
        self.agent = envelope["agent"]
        self.request = request
        self._outbox = outbox
        self._envelope = envelope
        self._setup = setup or {}
        self._history = history
        self._ending: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._open = False
        self._step = 0
        self._gap: Counter[str] = Counter()
        self._first = b""
        self._latest: deque[bytes] = deque()
        self._latest_bytes = 0
        self._has_forgotten = False

    def reply(self, text: object) -> None:
        """Sets the reply. The last of `reply`, `fail` and `pause` is sent when the block ends."""
        self._ending = {"text": _text(text)}

    def fail(self, error: object) -> None:
        """Makes the outcome `error`, as an exception that leaves the block does."""
        self._ending = {"ok": False, "fatal_error": snapshot(error)}

    def pause(self, text: object = None) -> None:
        """Makes the outcome `paused`: the turn waits for a person."""
        self._ending = {"text": _text(text), "paused": True}

    def feedback(
        self,
        passed: bool | None = None,
        *,
        score: float | None = None,
        by: str | None = None,
        comment: str | None = None,
    ) -> None:
        """Says whether this turn succeeded, also after its end. A `score` under 0.5 is failed."""
        word = stated({"passed": passed, "score": score, "by": by, "comment": comment})
        with self._lock:
            if self._open and self._pid == os.getpid():
                self.emit(events.FEEDBACK, **word)
                return
        send_feedback(
            self._outbox, self.trace_id, stated({"trace_id": self.trace_id, "turn_id": self.turn_id}) | word
        )

    def model_call(
        self,
        model: str | None = None,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Records what the agent's own model call took. Give it before the tool calls that it asked for."""
        used = {
            "model": model,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cost_usd": cost_usd,
        }
        self.emit(events.MODEL_CALL, **stated(used))

    def emit(self, operation: str, /, **fields: object) -> None:
        """Adds any event, such as `check_failed`. After the turn's end it is counted as dropped."""
        self._emit(operation, fields)

    def _emit(self, operation: str, fields: dict[str, object], history: object = None) -> None:
        if self._pid != os.getpid():
            return  # A forked child shares no steps with its parent, which ends the turn.
        fields.pop("trace_id", None)
        try:
            # Outside the lock, since it may run the agent's own code.
            body = snapshot_json({"operation": operation, **fields})
            if history is not None:
                # With room of its own, so that it neither crowds out the request nor loses its end to it.
                body = b'%b,"history":%b}' % (body[:-1], to_json(newest_messages(history)))
            with self._lock:
                if not (self._open and self._send(operation, body, fields)):
                    self._outbox.count_drop()
        except Exception:
            log.exception("An event could not be traced")
            self._outbox.count_drop()

    def bind(self, function: Callable[P, T]) -> Callable[P, T]:
        """Keeps a plain function in this turn when a thread or a pool runs it. Tasks need no binding."""
        context = copy_context()
        context.run(_turn.set, self)

        @functools.wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> T:
            return context.copy().run(function, *args, **kwargs)

        return bound

    def __enter__(self) -> Self:
        if self._step:
            raise RuntimeError("a turn can be entered once: call Tracer.turn again")
        if _in_critic.get():
            self._envelope["kind"] = _CRITIC_KIND
        self._outer = _turn.get()
        _turn.set(self)
        self._open = True
        added = list(stated({"user_id": self._envelope.get("user_id"), "history": self._history}))
        fields = stated({"not_in_id": added or None}) | {"text": _text(self.request), **self._setup}
        self._emit(events.REQUEST, fields, self._history)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not (isinstance(error, SystemExit) and not error.code):
            self.fail(describe_error(error))
        if self._open:
            self.emit(events.REPLY, **self._ending)
        self._outbox.flush_in_a_worker()
        # A generator may be closed from another task, whose own turn must stay.
        if _turn.get() is self:
            _turn.set(self._outer)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _send(self, operation: str, body: bytes, overridden: Container[str]) -> bool:
        self._open = operation != events.REPLY
        records = []
        if self._gap:
            records.append(self._record(to_json({"operation": events.EVENTS_CUT, **self._gap})))
            self._step += 1
        records.append(self._record(body, overridden))
        self._step += 1
        self._keep(records[-1])
        if self._outbox.put(self.trace_id, records):
            self._gap.clear()
            return True
        calls, failures = operation == events.CALL_STARTED, operation == events.CALL_FAILED
        self._gap.update(events=1, calls=int(calls), failures=int(failures))
        return False

    def _record(self, body: bytes, overridden: Container[str] = ()) -> bytes:
        """Joins the envelope to `body`, a JSON object whose fields `overridden` take precedence."""
        envelope = {**self._envelope, "step": self._step + 1, "timestamp": time.time()}
        if _in_critic.get():
            envelope["kind"] = _CRITIC_KIND
        head = to_json({name: value for name, value in envelope.items() if name not in overridden})
        return b"%b,%b" % (head[:-1], body[1:])

    def _keep(self, record: bytes) -> None:
        """For a post-mortem, and for `PolicyGuard`."""
        if not self._first:
            self._first = record
            return
        self._latest.append(record)
        self._latest_bytes += len(record)
        while self._latest_bytes > _KEPT_BYTES:
            self._latest_bytes -= len(self._latest.popleft())
            self._has_forgotten = True


def stated(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def send_feedback(outbox: Outbox, trace_id: str, fields: Mapping[str, object]) -> None:
    """For feedback that is no step of an open turn."""
    event = snapshot_json({"operation": events.FEEDBACK, "timestamp": time.time(), **fields})
    if not outbox.put(trace_id, [event]):
        outbox.count_drop()
    outbox.flush_in_a_worker()


def records_so_far(turn: TracedTurn) -> list[bytes]:
    """The turn's first and latest events, ended as it would end now."""
    with turn._lock:
        if not turn._first:
            raise ValueError("the turn has not begun: enter it with `with`")
        ending = turn._record(snapshot_json({"operation": events.REPLY, **turn._ending}))
        return [turn._first, *turn._latest, *([ending] if turn._open else [])]


def events_so_far(turn: TracedTurn) -> list[dict[str, Any]] | None:
    """None if some are no longer kept."""
    with turn._lock:
        if turn._has_forgotten or not turn._first:
            return None
        return [read_json(record) for record in (turn._first, *turn._latest)]


def is_open(turn: TracedTurn) -> bool:
    return turn._open


def current_turn() -> TracedTurn | None:
    """The turn that the calling code runs in, if any."""
    return _turn.get()


@contextmanager
def critic_at_work() -> Iterator[None]:
    """Marks what is traced inside as machinery, which is never reflected on."""
    token = _in_critic.set(True)
    try:
        yield
    finally:
        _in_critic.reset(token)


def announce(
    on_event: OnEvent | None, operation: str, fields: dict[str, Any], turn: TracedTurn | None = None
) -> None:
    """Sends one of the library's events into the trace and to the user's callback."""
    turn = turn or current_turn()
    if turn and is_open(turn):
        turn.emit(operation, **fields)
    if on_event is None:
        return
    try:
        returned = on_event({"operation": operation, "trace_id": turn and turn.trace_id, **fields})
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError("on_event must be a plain function, not an async one")
    except Exception:
        log.exception("on_event failed")


def _text(value: object) -> str | None:
    return None if value is None else snapshot_text(value)
