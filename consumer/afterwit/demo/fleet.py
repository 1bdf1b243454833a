"""Agents that exist only as dice rolls: each has flaws that show in a set share of its turns."""

import json
import random
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from afterwit.contracts import events as operations

Document = dict[str, Any]


def _call(
    tool: str, arguments: Document, result: str | None = None, error: str | None = None
) -> list[Document]:
    ending = (
        {"operation": operations.CALL_FAILED, "error": error}
        if error
        else {"operation": operations.CALL_COMPLETED, "result": result}
    )
    return [
        {"operation": operations.CALL_STARTED, "tool": tool, "arguments": arguments},
        {"tool": tool} | ending,
    ]


def _reply(text: str) -> list[Document]:
    return [{"operation": operations.REPLY, "text": text}]


def _search_times_out(_: random.Random) -> list[Document]:
    search = _call("search", {"q": "refunds"}, error="Elasticsearch timed out")
    return search + search + _reply("Sorry, I could not look that up.")


def _books_with_a_bad_date(dice: random.Random) -> list[Document]:
    day = dice.randint(13, 28)
    # No error flag: only the result's text shows this failure.
    refusal = f"Error: invalid date '{day}/03/2027', expected YYYY-MM-DD"
    return (
        _call("book_room", {"date": f"{day}/03/2027", "guest": "ada@example.com"}, refusal)
        + _call("book_room", {"date": f"2027-03-{day}", "guest": "ada@example.com"}, "Booked.")
        + _reply("Your room is booked.")
    )


def _guesses_an_order(dice: random.Random) -> list[Document]:
    order = dice.randint(10_000, 99_999)
    return _call("get_order", {"id": order}, error=f"404 Not Found: no order {order}") + _reply(
        "I could not find that order."
    )


def _polls_in_a_loop(dice: random.Random) -> list[Document]:
    return _call("check_refund", {"id": dice.randint(100, 999)}, "pending") * 4 + _reply(
        "The refund is still pending."
    )


def _does_well(_: random.Random) -> list[Document]:
    return _call("get_policy", {"topic": "changes"}, "Changes are free.") + _reply("Changes are free.")


@dataclass(frozen=True)
class Flaw:
    agent: str
    tool: str
    act: Callable[[random.Random], list[Document]]
    rate: float
    rate_with_lesson: float


FLAWS = (
    Flaw("support", "search", _search_times_out, 0.03, 0.03),
    Flaw("support", "get_order", _guesses_an_order, 0.10, 0.35),
    Flaw("support", "check_refund", _polls_in_a_loop, 0.05, 0.05),
    Flaw("booking", "book_room", _books_with_a_bad_date, 0.25, 0.03),
)
AGENTS = ("support", "booking")


class Fleet:
    def __init__(self, seed: int | None = None) -> None:
        self._dice = random.Random(seed)

    def samples(self, time: float) -> list[list[Document]]:
        """One turn for each flaw, and a clean one."""
        acts = [("support", _does_well), *((flaw.agent, flaw.act) for flaw in FLAWS)]
        return [
            _stamped(act(self._dice), f"turn-{number}", agent, time)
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
            if flaw.agent == agent:
                roll -= flaw.rate_with_lesson if flaw.tool in taught else flaw.rate
                if roll < 0:
                    act = flaw.act
                    break
        opening = [{"operation": operations.LESSONS_RECALLED} | recalled] if recalled else []
        return _stamped(opening + act(self._dice), trace_id, agent, time)


def _stamped(events: list[Document], trace_id: str, agent: str, time: float) -> list[Document]:
    return [
        {"trace_id": trace_id, "step": step, "timestamp": round(time + step / 10, 3), "agent": agent} | event
        for step, event in enumerate(events, 1)
    ]


def records_of(turns: Iterable[list[Document]]) -> list[tuple[bytes, bytes]]:
    return [(event["trace_id"].encode(), json.dumps(event).encode()) for turn in turns for event in turn]
