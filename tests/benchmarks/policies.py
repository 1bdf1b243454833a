"""What the airline policies flag and cost: `python -m tests.benchmarks.policies`."""

import gzip
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.measuring import measure
from tests.support import turns
from tests.support.data import DATA
from tests.support.in_process import call
from tests.support.policies import written
from tests.support.processes import AFTERWIT

POLICIES = DATA / "policies" / "airline.toml"
RUNS = DATA / "transcripts" / "airline.jsonl.gz"


def reflect(path, *flags):
    began = time.process_time()
    printed = call("reflect", path, "--json", *flags).stdout
    return time.process_time() - began, [json.loads(line) for line in printed.splitlines()]


def compare(name, path):
    """The least CPU of three tries each, without the process's start."""
    pairs = [(reflect(path)[0], reflect(path, "--policies", POLICIES)[0]) for _ in range(3)]
    without, with_them = map(min, zip(*pairs, strict=True))
    unchecked = sum(len(each["policies_unchecked"]) for each in reflect(path, "--policies", POLICIES)[1])
    added = f"{with_them / without - 1:+.0%}"
    print(f"{name}: {without:.2f} s, and {with_them:.2f} s with policies ({added}); {unchecked} unchecked")


def compare_commands():
    """The least CPU of five tries each, with the process's start."""
    command = [*AFTERWIT, "reflect", RUNS, "--json"]
    pairs = [
        [measure(command + flags).cpu_seconds for flags in ([], ["--policies", POLICIES])] for _ in range(5)
    ]
    without, with_them = map(min, zip(*pairs, strict=True))
    print(
        f"the command: {without:.2f} s, and {with_them:.2f} s with policies ({with_them / without - 1:+.0%})"
    )


def long_turn(calls):
    """Half of its calls read a reservation of 2 KB, and half cancel one."""
    flights = [{"flight_number": f"HAT{n:03}", "date": "2024-05-20", "note": "x" * 440} for n in range(4)]
    events = []
    for number in range(calls):
        found = {"reservation_id": f"R{number // 2}", "cabin": "business", "flights": flights}
        tool = "cancel_reservation" if number % 2 else "get_reservation_details"
        events += turns.call(tool, result=json.dumps(found), reservation_id=found["reservation_id"])
    return turns.numbered("long", turns.request(), *events, turns.reply(), agent="airline")


def main():
    labels = map(json.loads, RUNS.with_name("airline.labels.jsonl").read_text().splitlines())
    passed = {each["id"]: each["passed"] for each in labels}
    counts = Counter(
        (passed[turns.trace_of(each)], any(finding["policy"] for finding in each["findings"]))
        for each in reflect(RUNS, "--policies", POLICIES)[1]
    )
    for name, side in ("failed", False), ("passed", True):
        print(f"flagged {counts[side, True]} of {counts[side, True] + counts[side, False]} {name} runs")
    compare_commands()
    with tempfile.TemporaryDirectory() as folder:
        runs = list(map(json.loads, gzip.decompress(RUNS.read_bytes()).splitlines()))
        copies = ([run | {"id": f"{run['id']}:{copy}"}] for copy in range(10) for run in runs)
        compare("the airline runs, ten times", written(Path(folder) / "runs.jsonl", *copies))
        for calls in 250, 1000:
            compare(f"one turn of {calls:,} calls", written(Path(folder) / "long.jsonl", long_turn(calls)))


if __name__ == "__main__":
    main()
