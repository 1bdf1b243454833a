"""Notices an agent that repeats itself, by the miner's own rule."""

import threading
import uuid
from typing import Final
from weakref import WeakKeyDictionary

from afterwit.agent.snapshot import snapshot
from afterwit.agent.turns import OnEvent, announce, current_turn
from afterwit.contracts.events import LOOP_ESCAPED

# Far more than an event holds: a change deep in a large result is still a change.
_COMPARED: Final = 5_000_000
_LONGEST_NAME: Final = 100


class LoopGuard:
    """Counts within each traced turn. Without a `Tracer`, make one guard for each run."""

    def __init__(self, *, on_event: OnEvent | None = None) -> None:
        from afterwit.mining.calls.repeats import LOOP_THRESHOLD, LoopCounter

        self._new_counter = LoopCounter
        self._threshold = LOOP_THRESHOLD
        self._on_event = on_event
        self._run_id = uuid.uuid4().hex
        self._counters: WeakKeyDictionary[object, LoopCounter] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def observe(self, tool: str, arguments: object, result: object) -> str | None:
        """None, or an escape prompt from the third call with these arguments and no change in the result.

        `arguments` may be JSON text; None means hidden, and never matches. `result` may be an exception.
        """
        turn = current_turn()
        call = snapshot(arguments, _COMPARED), snapshot(result, _COMPARED)
        with self._lock:
            count = self._counters.setdefault(turn or self, self._new_counter()).observe(tool, *call)
        if count < self._threshold:
            return None
        run = turn.trace_id if turn else self._run_id
        announce(self._on_event, LOOP_ESCAPED, {"run": run, "tool": tool, "count": count})
        # A model may have made the name up, and the prompt goes back to it with the user's authority.
        name = " ".join(str(tool)[:_LONGEST_NAME].replace("`", "").split())
        return (
            f"You have called `{name}` {count} times with the same arguments and got the same result. "
            "Do not repeat that call. Change the arguments, use another tool, "
            "or tell the user what you found and what is in the way."
        )
