"""CPU of `learn`, from a file and from Kafka, and of `issues list` from start to end."""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from pathlib import Path

import psutil

from tests.benchmarks.measuring import broker, measure, side_by_side, verdict
from tests.benchmarks.store import cpu_seconds, lines
from tests.support.postgres import LocalPostgres
from tests.support.processes import AFTERWIT

FEW_TURNS = 10


def reflections(turns):
    """Those of the `store` benchmark: one in ten fails, and half of those open an issue."""
    return list(islice(lines(argparse.Namespace(turns=turns, issues=turns // 20, failing=0.1)), turns))


def learn(program, new_store, server, source):
    db, before = new_store(), servers_cpu(server)
    return measure([*program, "learn", *source, "--db", db]).cpu_seconds + servers_cpu(server) - before


def servers_cpu(server):
    time.sleep(0.3 * len(server))  # For a backend that is ending.
    return sum(map(cpu_seconds, server))


def in_file(folder, records):
    (path := Path(folder, f"{len(records)}.jsonl")).write_bytes(b"".join(records))
    return [path]


def on_topic(kafka, records):
    topic = kafka.topic("reflections", partitions=6)
    kafka.produce(topic, [(str(number), record) for number, record in enumerate(records)])
    return ["--brokers", kafka.address, "--output", topic, "--drain"]


def listing(programs, new_store, source, rounds):
    stores = {name: new_store() for name in programs}
    runs = {name: [] for name in programs}
    for name, program in programs.items():
        measure([*program, "learn", *source, "--db", stores[name]])
    for _ in range(rounds):
        for name, program in programs.items():
            runs[name].append(measure([*program, "issues", "list", "--db", stores[name]]).cpu_seconds)
    return runs


def report(title, runs, scale, unit):
    print(title)
    cost = {name: statistics.median(values) * scale for name, values in runs.items()}
    for name, values in runs.items():
        print(
            f"  {name:<10}{cost[name]:6.0f} {unit} ({min(values) * scale:.0f} to {max(values) * scale:.0f})"
        )
    if "other" in cost:
        ratio = cost["afterwit"] / cost["other"]
        print(f"  afterwit / other: {ratio:.2f} (at most 0.5: {verdict(ratio <= 0.5)})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=["list", "file", "kafka"])
    parser.add_argument("--against", type=Path, help="another checkout's `afterwit`")
    parser.add_argument("--turns", type=int, default=15_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgresql", action="store_true", help="`learn` then includes the server's CPU")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    programs = {"afterwit": AFTERWIT} | ({"other": [options.against]} if options.against else {})
    many = reflections(options.turns)
    sizes, scale = (many, many[:FEW_TURNS]), 1e6 / (options.turns - FEW_TURNS)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        new_store, server = (f"{folder}/{number}.db" for number in count()).__next__, []
        if options.postgresql:
            postgres = stack.enter_context(LocalPostgres(settings=()))
            new_store, server = postgres.database, [psutil.Process(postgres.process.pid)]
        learners = {name: partial(learn, program, new_store, server) for name, program in programs.items()}
        if "list" in options.paths:
            runs = listing(programs, new_store, in_file(folder, reflections(2000)), 2 * options.rounds + 1)
            report("issues list, of 100 issues", runs, 1000, "ms")
        if "file" in options.paths:
            runs = side_by_side(learners, *(in_file(folder, each) for each in sizes), options.rounds)
            report("learn, from a file", runs, scale, "µs a turn")
        if "kafka" in options.paths:
            kafka = stack.enter_context(broker())
            runs = side_by_side(learners, *(on_topic(kafka, each) for each in sizes), options.rounds)
            report("learn, from Kafka", runs, scale, "µs a turn")


if __name__ == "__main__":
    main()
