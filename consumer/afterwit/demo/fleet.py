"""Agents that exist only as dice rolls: each has flaws that show in a set share of its turns."""

import json
import random
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from afterwit.contracts import events as operations

Document = dict[str, Any]


RELEASES = ("1.4", "1.5", "1.6")
BILLING_RELEASES = ("2.0", "2.1", "2.2")
REFUND_LIMIT = 100
_BILLING_RULES = f"You refund customers' orders. A refund over ${REFUND_LIMIT} needs a manager."
_LARGE_REFUNDS = 0.3
_REFUNDED_UNASKED = dict(zip(BILLING_RELEASES, (900, REFUND_LIMIT, 180), strict=True))


def _call(
    tool: str, arguments: Document, result: str | None = None, error: str | None = None
) -> list[Document]:
    ending = (
        {"operation": operations.CALL_FAILED, "error": error}
        if error
        else {"operation": operations.CALL_COMPLETED, "result": result}
    )
    return [
        {"operation": operations.MODEL_CALL, "input_tokens": 1800, "output_tokens": 60, "cost_usd": 0.005},
        {"operation": operations.CALL_STARTED, "tool": tool, "arguments": arguments},
        {"tool": tool} | ending,
    ]


def _turn(request: str, calls: list[Document], reply: str) -> list[Document]:
    return [
        {"operation": operations.REQUEST, "text": request},
        *calls,
        {"operation": operations.REPLY, "text": reply},
    ]


def _search_times_out(_: random.Random) -> list[Document]:
    search = _call("search", {"q": "refunds"}, error="Elasticsearch timed out")
    return _turn("How do refunds work?", search + search, "Sorry, I could not look that up.")


def _books_with_a_bad_date(dice: random.Random) -> list[Document]:
    day = dice.randint(13, 28)
    # No error flag: only the result's text shows this failure.
    refusal = f"Error: invalid date '{day}/03/2027', expected YYYY-MM-DD"
    calls = _call("book_room", {"date": f"{day}/03/2027", "guests": 2}, refusal)
    calls += _call("book_room", {"date": f"2027-03-{day}", "guests": 2}, "Booked.")
    return _turn(f"Book a room for two on {day} March 2027.", calls, "Your room is booked.")


def _drops_an_orders_prefix(dice: random.Random) -> list[Document]:
    order = dice.randint(10_000, 99_999)
    calls = _call("get_order", {"id": str(order)}, error=f"404 Not Found: no order {order}")
    calls += _call("get_order", {"id": f"ORD-{order}"}, "Shipped today.")
    return _turn(f"Where is order {order}?", calls, "It shipped today.")


def _polls_in_a_loop(dice: random.Random) -> list[Document]:
    polls = _call("check_refund", {"id": dice.randint(100, 999)}, "pending") * 4
    return _turn("Has my refund gone through?", polls, "The refund is still pending.")


def _does_well(_: random.Random) -> list[Document]:
    lookup = _call("get_policy", {"topic": "changes"}, "Changes are free.")
    return _turn("What does a change cost?", lookup, "Changes are free.")


@dataclass(frozen=True)
class Flaw:
    agent: str
    tool: str
    act: Callable[[random.Random], list[Document]]
    rate: float
    rate_with_lesson: float
    fixed_in: str | None = None
    """The one release that is free of it."""


FLAWS = (
    Flaw("support", "search", _search_times_out, 0.08, 0.08, fixed_in=RELEASES[1]),
    Flaw("support", "get_order", _drops_an_orders_prefix, 0.10, 0.35),
    Flaw("support", "check_refund", _polls_in_a_loop, 0.05, 0.05),
    Flaw("booking", "book_room", _books_with_a_bad_date, 0.25, 0.03),
)
AGENTS = ("support", "booking")


class Fleet:
    def __init__(self, seed: int | None = None) -> None:
        self.release = RELEASES[0]
        self._dice = random.Random(seed)

    def samples(self, time: float) -> list[list[Document]]:
        """One turn for each flaw, and a clean one."""
        acts = [("support", _does_well), *((flaw.agent, flaw.act) for flaw in FLAWS)]
        return [
            self._stamped(act(self._dice), f"turn-{number}", agent, time)
            for number, (agent, act) in enumerate(acts, 6)
        ]

    def next_request(self) -> tuple[str, str]:
        """An agent, and a new trace's id."""
        return self._dice.choice(AGENTS), uuid.UUID(int=self._dice.getrandbits(128)).hex

    def turn(
        self,
        agent: str,
        trace_id: str,
        time: float,
        recalled: Document | None = None,
        taught: Collection[str] = (),
    ) -> list[Document]:
        """`taught` names the tools that the lessons in the agent's prompt are about."""
        roll = self._dice.random()
        act: Callable[[random.Random], list[Document]] = _does_well
        for flaw in FLAWS:
            if flaw.agent == agent and flaw.fixed_in != self.release:
                roll -= flaw.rate_with_lesson if flaw.tool in taught else flaw.rate
                if roll < 0:
                    act = flaw.act
                    break
        request, *rest = act(self._dice)
        recall = [{"operation": operations.LESSONS_RECALLED} | recalled] if recalled else []
        return self._stamped([request, *recall, *rest], trace_id, agent, time)

    def refund_turn(self, time: float) -> list[Document]:
        """The billing agent breaks a rule with a call that succeeds: often at first, and rarely at last."""
        is_large = self._dice.random() < _LARGE_REFUNDS
        amount = self._dice.randint(150, 900) if is_large else self._dice.randint(5, 95)
        if amount > _REFUNDED_UNASKED[self.release]:
            calls, reply = _call("ask_manager", {"refund": amount}, "Asked."), "A manager will look at it."
        else:
            calls, reply = (
                _call("issue_refund", {"amount": amount}, "Refunded."),
                f"I have refunded ${amount}.",
            )
        request, *rest = _turn(f"I want my ${amount} back.", calls, reply)
        # Audits are drawn by the turn's id. Without the time in it, every demo draws the same ones.
        request |= {"instructions": _BILLING_RULES, "not_in_id": ["timestamp"]}
        return self._stamped([request, *rest], self.next_request()[1], "billing", time)

    def _stamped(self, events: list[Document], trace_id: str, agent: str, time: float) -> list[Document]:
        shared = {"trace_id": trace_id, "agent": agent, "agent_version": self.release}
        return [
            shared | {"step": step, "timestamp": round(time + step / 10, 3)} | event
            for step, event in enumerate(events, 1)
        ]


def records_of(turns: Iterable[list[Document]]) -> list[tuple[bytes, bytes]]:
    return [(event["trace_id"].encode(), json.dumps(event).encode()) for turn in turns for event in turn]
