"""CPU time of `Miner.mine` for one turn of 20 events, already parsed.

python -m tests.benchmarks.mining
"""

import json
import random
import time

from tests.support.mining import MINER, call, failed_call, reply, turn_of

TURNS = 600
ROUNDS = 5
TOOLS = ("search_docs", "get_order", "get_customer", "list_invoices", "update_ticket")
WORDS = ("the", "order", "shipped", "from", "our", "warehouse", "should", "arrive", "within", "days")


def prose(chance, size):
    return " ".join(chance.choices(WORDS, k=size // 6))


SHAPES = {
    "text": prose,
    "object": lambda chance, size: {
        "id": chance.randrange(10**6),
        "status": "open",
        "note": prose(chance, size),
    },
    "JSON text": lambda chance, size: json.dumps(SHAPES["object"](chance, size)),
}


def turn(chance, number, shape, size, failing):
    calls = [
        call(
            chance.choice(TOOLS),
            {"query": prose(chance, 60), "page": at},
            shape(chance, size),
            call_id=f"c{at}",
        )
        for at in range(9)
    ]
    if failing:
        error = f"Connection to db-{number}.internal timed out after {chance.randrange(9000)} ms"
        calls[4] = failed_call("search_docs", error, {"query": "refunds"}, call_id="c4")
    request = {"operation": "request_received", "text": prose(chance, size), "agent": "support"}
    return turn_of(
        {**request, "timestamp": 1.7e9}, *calls, reply(prose(chance, size)), trace_id=f"turn-{number}"
    )


def microseconds(turns):
    best = float("inf")
    for _ in range(ROUNDS):
        began = time.process_time()
        for each in turns:
            MINER.mine(each)
        best = min(best, time.process_time() - began)
    return best / len(turns) * 1e6


def main():
    chance = random.Random(1)
    print(f"Microseconds of CPU a turn, best of {ROUNDS} rounds")
    print(f"{'results':12}{'bytes':>6}{'clean':>8}{'failing':>9}")
    for name, shape in SHAPES.items():
        for size in (200, 2000):
            clean, failing = (
                microseconds([turn(chance, number, shape, size, fails) for number in range(TURNS)])
                for fails in (False, True)
            )
            print(f"{name:12}{size:6}{clean:8.0f}{failing:9.0f}")
    huge = turn_of(failed_call("dump", chance.randbytes(400_000).hex()), reply())
    print(f"An error of 800 KB of hex: {microseconds([huge]):.0f}")


if __name__ == "__main__":
    main()
