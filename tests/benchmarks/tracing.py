"""What tracing adds to a tool call: python -m tests.benchmarks.tracing [--brokers HOST:PORT --topic NAME]"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from afterwit.agent import Tracer

TARGET_MICROSECONDS = 100
ROUNDS = 9
CALLS_A_TURN = 10


def rows(count):
    return [{"id": n, "title": f"Refund policy {n}", "score": 0.5, "open": True} for n in range(count)]


# The target applies to the first three. A copy takes time in proportion to the values that it holds.
RESULTS = {
    "a short text": "Refunds take five days.",
    "4 KB of text": "Refunds take five days. " * 170,
    "20 rows of 4 fields": rows(20),
    "200 rows of 4 fields": rows(200),
    "1 MB of text, clipped": "Refunds take five days. " * 42_000,
}


def microseconds_a_call(tracer, tool, turns):
    """CPU time of the agent's thread, and of all threads. Opening and ending the turns is included."""
    thread, process = time.thread_time(), time.process_time()
    for _ in range(turns):
        with tracer.turn("Where is my refund?"):
            for page in range(CALLS_A_TURN):
                tool("refunds", page=page)
    thread = time.thread_time() - thread
    assert tracer.flush(60)
    return [seconds * 1e6 / (turns * CALLS_A_TURN) for seconds in (thread, time.process_time() - process)]


def measure(tracer, result, turns):
    def search(query, page):
        return result

    began = time.thread_time()
    for page in range(100_000):
        search("refunds", page=page)
    bare = (time.thread_time() - began) * 10
    rounds = [microseconds_a_call(tracer, tracer.tool(search), turns) for _ in range(ROUNDS)]
    return [statistics.median(column) - bare for column in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers", help="write to Kafka, not to a file")
    parser.add_argument("--topic", default="afterwit-tracing-benchmark")
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        file = None if options.brokers else Path(folder, "traces.jsonl")
        with Tracer(brokers=options.brokers, topic=options.topic, file=file) as tracer:
            print(f"{'result':24}{'agent thread':>16}{'all threads':>16}")
            for number, (name, result) in enumerate(RESULTS.items()):
                thread, process = measure(tracer, result, turns=200 if number < 3 else 20)
                print(f"{name:24}{thread:13.0f} µs{process:13.0f} µs")
                missed |= number < 3 and thread >= TARGET_MICROSECONDS
            assert tracer.dropped == 0
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
