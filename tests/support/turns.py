"""Made-up turns whose right reflections are known by construction."""

import random


def numbered(trace_id, *events, start=1, **shared):
    return [{"trace_id": trace_id, "step": step} | shared | event for step, event in enumerate(events, start)]


def request(text="Where is my refund?"):
    return {"operation": "request_received", "text": text}


def call(tool, error=None, result="found it", **arguments):
    started = {"operation": "tool_call_started", "tool": tool, "arguments": arguments}
    if error:
        return [started, {"operation": "tool_call_failed", "tool": tool, "error": error}]
    return [started, {"operation": "tool_call_completed", "tool": tool, "result": result}]


def reply(text="Here it is."):
    return {"operation": "reply_ready", "text": text}


def feedback(trace_id, passed=False, **fields):
    return {"trace_id": trace_id, "operation": "feedback_received", "passed": passed} | fields


def timed_out_twice(trace_id="turn-7"):
    search = call("search", "Elasticsearch timed out", q="refunds")
    return numbered(trace_id, *search, *search, reply("Sorry, I could not look that up."))


def plain_turn(trace_id, calls=2, failures=0):
    """Its first `failures` calls fail."""
    events = [request()]
    for number in range(calls):
        events += call("search", "Elasticsearch timed out" if number < failures else None, page=number)
    return numbered(trace_id, *events, reply())


def interleaved(turns, width, seed=0):
    """Mixes the turns' events, with `width` turns open at a time, each in its own order."""
    chance, waiting, active = random.Random(seed), iter(turns), []
    while True:
        while len(active) < width and (turn := next(waiting, None)) is not None:
            active.append(iter(turn))
        if not active:
            return
        index = chance.randrange(len(active))
        if (event := next(active[index], None)) is None:
            active[index] = active[-1]
            active.pop()
        else:
            yield event


def half_sent(count):
    """The starts and the rests of turns, cut unevenly so that a checkpoint of them packs badly."""
    chance = random.Random(0)
    cut = [(plain_turn(f"t{n}"), chance.randint(1, 5)) for n in range(count)]
    return [event for turn, at in cut for event in turn[:at]], [
        event for turn, at in cut for event in turn[at:]
    ]


def trace_of(reflection):
    return reflection["telemetry_ref"]["trace_id"]


def by_trace(reflections):
    """Also asserts that no trace has two."""
    found = {trace_of(reflection): reflection for reflection in reflections}
    assert len(found) == len(reflections)
    return found


def facts(reflection):
    """What live, replayed and file runs must agree on."""
    names = (
        "reflection_id",
        "agent",
        "outcome",
        "tool_calls",
        "failures",
        "failure_path",
        "loops",
        "priority",
    )
    return {name: reflection[name] for name in names}


def unnumbered(events):
    return [{name: value for name, value in event.items() if name != "step"} for event in events]
