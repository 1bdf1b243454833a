"""Turns for the judge, mined by the real miner."""

import asyncio
import itertools

from afterwit.critique.judge import Judge
from afterwit.critique.judgment import Judgment, reflection_of
from afterwit.critique.metrics import CritiqueMetrics
from afterwit.mining import Miner
from afterwit.settings.critique import CritiqueSettings
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn
from tests.support.scripted_model import MODEL

NOON = 1_750_075_200.0
TIMEOUT = ("search", "Elasticsearch timed out")
DENIED = ("billing", "HTTP 401 Unauthorized")

_miner = Miner(MiningSettings(), Redactor())
_numbers = itertools.count(1)


def events(
    *failures,
    agent="support",
    time=NOON,
    trace_id=None,
    text="Help me",
    arguments=None,
    reply="Done.",
    then=(),
    release=None,
):
    """One turn, in which each `(tool, error)` is a failed call. With no `reply` it is incomplete.

    `then` holds the events between those calls and the reply.
    """
    steps = [{"operation": "request_received", "text": text}]
    for number, (tool, error) in enumerate(failures):
        call = {"tool": tool, "call_id": f"c{number}"}
        steps.append({"operation": "tool_call_started", "arguments": arguments or {"page": number}} | call)
        steps.append({"operation": "tool_call_failed", "error": error} | call)
    steps += then
    if reply:
        steps.append({"operation": "reply_ready", "text": reply})
    shared = {"trace_id": trace_id or f"turn-{next(_numbers)}", "agent": agent, "timestamp": time}
    shared |= {"agent_version": release} if release else {}
    return [event | shared | {"step": step} for step, event in enumerate(steps, 1)]


def mined(documents):
    return _miner.mine(Turn.from_documents(documents))


def turn(*failures, **details):
    return mined(events(*failures, **details))


async def reflected(each, judgment):
    return reflection_of(each, judgment if isinstance(judgment, Judgment) else await judgment)


class Bench:
    """A judge with a clock that the test sets, and a scripted model if one is given."""

    def __init__(self, server=None, **settings):
        reach = {"model": MODEL, "api_base": server.url} if server else {}
        self.now = NOON + 100 * 86400
        self.metrics = CritiqueMetrics()
        self.judge = Judge(
            CritiqueSettings(**reach | settings), Redactor(), self.metrics, clock=lambda: self.now
        )

    async def one(self, *failures, **details):
        return (await self.together([turn(*failures, **details)]))[0]

    async def in_order(self, turns):
        return [(await self.together([each]))[0] for each in turns]

    async def together(self, turns):
        return await asyncio.gather(*[reflected(each, self.judge.judge(each)) for each in turns])

    def at_once(self, each):
        """For a turn that needs no model."""
        return reflection_of(each, self.judge.judge(each))

    def tell(self, other):
        for _, value in self.judge.take_state():
            other.judge.load_state(value)

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"afterwit_{name}", labels) or 0


def verdicts(reflections):
    return [(reflection.source, reflection.reason) for reflection in reflections]
