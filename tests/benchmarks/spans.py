"""CPU of made-up spans through `reflect`, through `bridge` and `run`, and through `view --listen`."""

import argparse
import signal
import statistics
import sys
import tempfile
import urllib.request
from functools import partial
from pathlib import Path

from tests.benchmarks import span_traffic
from tests.benchmarks.measuring import broker, measure, side_by_side, verdict
from tests.support.deployment import Deployment, get
from tests.support.processes import AFTERWIT, free_port, wait_for

FLOOR = [sys.executable, Path(__file__).with_name("span_floor.py")]
FEW_TURNS = 9


def saved(folder, requests):
    """As the Collector's file exporter writes them."""
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".pb", delete=False) as file:
        for request in requests:
            file.write(len(request).to_bytes(4) + request)
    return Path(file.name)


def on_file(command, path):
    return measure([*command, path]).cpu_seconds


def files(programs, folder, many, few, rounds):
    commands = {name: [*program, "reflect", "--json"] for name, program in programs.items()}
    contenders = {name: partial(on_file, command) for name, command in (commands | {"floor": FLOOR}).items()}
    return side_by_side(contenders, saved(folder, many), saved(folder, few), rounds)


def bridge_and_run(program, kafka, source):
    deployment = Deployment(kafka, partitions=2)
    bridge = ["bridge", *deployment.reading, "--source", source, "--group", kafka.name("bridge")]
    commands = ([*bridge, "--metrics-port", 0], [*deployment.run, "--session-timeout", 30])
    return [measure([*program, *command, "--drain"]) for command in commands]


def through_kafka(program, kafka, source):
    return sum(took.cpu_seconds for took in bridge_and_run(program, kafka, source))


def on_kafka(programs, many, few, rounds):
    with broker() as kafka:
        sources = [kafka.topic(partitions=1) for _ in range(2)]
        for source, requests in zip(sources, (many, few), strict=True):
            kafka.produce(source, [(None, request) for request in requests])
        contenders = {name: partial(through_kafka, program, kafka) for name, program in programs.items()}
        return side_by_side(contenders, *sources, rounds)


def listening_view(program, requests):
    page, port = free_port(), free_port()

    def export(process):
        wait_for(lambda: get(page, "/")[0] and get(port, "/")[0], "view to listen")
        for request in requests:
            headers = {"Content-Type": "application/x-protobuf"}
            post = urllib.request.Request(f"http://127.0.0.1:{port}/v1/traces", request, headers)
            urllib.request.urlopen(post, timeout=60).close()
        process.send_signal(signal.SIGTERM)  # It first learns the traces that are whole.

    with tempfile.TemporaryDirectory() as folder:
        command = [*program, "view", "--db", Path(folder, "store.db"), "--port", page, "--listen", port]
        return measure(command, meanwhile=export)


def through_view(program, requests):
    return listening_view(program, requests).cpu_seconds


def long_conversation(folder, turns):
    """CPU for each byte must not rise with the conversation's length."""
    for dialect in span_traffic.DIALECTS:
        command = [*AFTERWIT, "reflect", "--json"]
        start_up = on_file(command, saved(folder, span_traffic.requests(1, 1, [dialect])))
        costs = []
        for length in (turns // 10, turns):
            path = saved(folder, span_traffic.requests(turns, length, [dialect]))
            took, megabytes = measure([*command, path]), path.stat().st_size / 1e6
            path.unlink()
            costs.append((took.cpu_seconds - start_up) / megabytes * 1000)
            print(f"  {dialect}, {length} turns each: {costs[-1]:.1f} ms a MB of {megabytes:.0f}", end="")
            print(f"; peak {took.peak_mb:.0f} MB")
        print(f"  {dialect}: {verdict(costs[1] <= costs[0])}")


def report(runs, spans, targets):
    cost = {name: statistics.median(values) / spans * 1e6 for name, values in runs.items()}
    for name, values in runs.items():
        low, high = (each(values) / spans * 1e6 for each in (min, max))
        print(f"  {name:<10}{cost[name]:6.0f} µs a span ({low:.0f} to {high:.0f})")
    for name in targets.keys() & cost.keys():
        ratio = cost["afterwit"] / cost[name]
        print(
            f"  afterwit / {name}: {ratio:.2f} (at most {targets[name]}: {verdict(ratio <= targets[name])})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=["files", "kafka", "view", "conversation"])
    parser.add_argument("--against", type=Path, help="another checkout's `afterwit`")
    parser.add_argument("--turns", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    programs = {"afterwit": AFTERWIT} | ({"other": [options.against]} if options.against else {})
    many, few = (list(span_traffic.requests(turns)) for turns in (options.turns, FEW_TURNS))
    spans, rounds = (options.turns - FEW_TURNS) * span_traffic.SPANS_A_TURN, options.rounds
    print(f"{spans:,} spans of {sum(map(len, many)) / spans:,.0f} bytes")
    with tempfile.TemporaryDirectory() as folder:
        if "files" in options.paths:
            print("reflect")
            report(files(programs, folder, many, few, rounds), spans, {"floor": 4, "other": 1})
        if "kafka" in options.paths:
            print("bridge and run")
            report(on_kafka(programs, many, few, rounds), spans, {"other": 0.5})
        if "view" in options.paths:
            print("view --listen")
            contenders = {name: partial(through_view, program) for name, program in programs.items()}
            report(side_by_side(contenders, many, few, rounds), spans, {"other": 0.5})
        if "conversation" in options.paths:
            print("long conversations")
            long_conversation(folder, 200)


if __name__ == "__main__":
    main()
