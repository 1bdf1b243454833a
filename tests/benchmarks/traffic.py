"""The benchmarks' traffic: 20-event turns, one in ten with a failed call."""

import json
import random
import uuid

from tests.support.turns import interleaved

EVENTS_A_TURN = 20
_TOOLS = ["search_docs", "get_order", "list_orders", "track_parcel", "get_customer"]
_SENTENCE = "the parcel left our depot on time and should reach its address within two working days of order"
_WORDS = _SENTENCE.split()


def turns(count, event_bytes, seed=0):
    """Each turn is a list of (key, value), of about `event_bytes` on average."""
    chance = random.Random(seed)
    prose = " ".join(chance.choice(_WORDS) for _ in range(20_000))

    def text(length):
        start = chance.randrange(len(prose) - length)
        return prose[start : start + length]

    for number in range(count):
        trace_id, order = str(uuid.UUID(int=chance.getrandbits(128))), chance.randrange(10_000, 99_999)
        filler = max(10, event_bytes - 228)
        events = [{"operation": "request_received", "text": f"Where is order {order}? {text(filler)}"}]
        for call in range(9):
            named = {"tool": chance.choice(_TOOLS), "call_id": f"call-{call}"}
            events.append(
                {"operation": "tool_call_started", "arguments": {"order": order, "query": text(30)}} | named
            )
            if call == 4 and number % 10 == 0:
                error = f"Request {chance.getrandbits(40):x} timed out after {chance.randrange(9000)} ms"
                events.append({"operation": "tool_call_failed", "error": error} | named)
            else:
                result = f"Order {order}: {text(2 * filler)}"
                events.append(
                    {"operation": "tool_call_completed", "result": result, "latency_ms": 80} | named
                )
        events.append(
            {"operation": "reply_ready", "text": f"Order {order} is on its way: {text(min(filler, 600))}"}
        )
        shared = {"trace_id": trace_id, "agent": "support"}
        yield [
            (
                trace_id.encode(),
                json.dumps(
                    shared | {"step": step, "timestamp": 1.8e9 + number + step / 100} | event
                ).encode(),
            )
            for step, event in enumerate(events, 1)
        ]


def records(count, event_bytes, seed=0):
    return interleaved(turns(count, event_bytes, seed), width=200, seed=seed)
