"""CPU per event against the floor and Quix Streams; throughput; latency; start-up. Apache Kafka, no model."""

import argparse
import os
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from tests.benchmarks import traffic
from tests.benchmarks.measuring import broker, measure, verdict
from tests.support.deployment import Deployment, get, metric
from tests.support.processes import AFTERWIT, afterwit, environment, free_port, wait_for

QUIX = "quixstreams==3.28.1"
HERE = Path(__file__).parent
PARTITIONS = 4
FEW_TURNS = 100


def quix_python():
    home = (
        Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "afterwit" / QUIX.replace("==", "-")
    )
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", QUIX], check=True)
        (home / "installed").touch()
    return home / "bin" / "python"


def filled(kafka, turns, event_bytes):
    deployment = Deployment(kafka, PARTITIONS)
    deployment.send(traffic.records(turns, event_bytes))
    return deployment


def anew(deployment, program=AFTERWIT):
    kafka = deployment.kafka
    return [
        *program,
        *deployment.run,
        "--group",
        kafka.name("speed"),
        "--output",
        kafka.name("speed"),
        "--session-timeout",
        30,
    ]


def cpu_per_event(kafka, deployment, turns, event_bytes, options):
    """Each contender's CPU on the topic, less its CPU on a tiny one: that leaves out start-up."""
    contenders = {
        "floor": lambda on, count: [sys.executable, HERE / "floor.py", kafka.address, on.topic, count],
        "afterwit": lambda on, _: [*anew(on), "--drain", "--metrics-port", free_port()],
    }
    if options.against:
        contenders["other"] = lambda on, _: [*anew(on, [options.against]), "--drain"]
    if not options.no_quix:
        contenders["Quix Streams"] = lambda on, count: [
            quix_python(),
            HERE / "quix.py",
            kafka.address,
            on.topic,
            count,
        ]
    tiny, events = filled(kafka, FEW_TURNS, event_bytes), (turns - FEW_TURNS) * traffic.EVENTS_A_TURN
    runs = {name: [] for name in contenders}
    for _ in range(options.rounds):
        for name, command in contenders.items():
            spent = (
                measure(command(deployment, turns)).cpu_seconds
                - measure(command(tiny, FEW_TURNS)).cpu_seconds
            )
            runs[name].append(spent / events * 1e6)
    cost = {name: statistics.median(values) for name, values in runs.items()}
    for name, values in runs.items():
        print(f"  {name:<13}{cost[name]:6.1f} µs an event ({min(values):.1f} to {max(values):.1f})")
    for name, limit in (("floor", 2), ("other", 1), ("Quix Streams", 0.5)):
        if name in cost:
            ratio = cost["afterwit"] / cost[name]
            print(f"  afterwit / {name}: {ratio:.2f} (at most {limit}: {verdict(ratio <= limit)})")


class Consumers:
    def __init__(self, command, count):
        self.ports = [free_port() for _ in range(count)]
        self.processes = [
            subprocess.Popen(
                [*map(str, command), "--metrics-port", str(port)],
                stderr=subprocess.DEVNULL,
                env=environment(),
            )
            for port in self.ports
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.terminate()
            process.wait()

    def total(self, name):
        return sum(metric(port, name) for port in self.ports)

    def wait_until_shared(self):
        share = PARTITIONS / len(self.ports)
        wait_for(
            lambda: all(
                get(port, "/readyz")[0] == 200 and metric(port, "partitions") == share for port in self.ports
            ),
            "the group",
        )


def throughput(deployment, turns, count):
    """Events a second through a backlog, from the moment when every process has its partitions."""
    with Consumers(anew(deployment), count) as consumers:
        consumers.wait_until_shared()
        started, done = time.monotonic(), consumers.total("turns_total")
        wait_for(lambda: consumers.total("turns_total") >= 0.98 * turns, "the backlog", 120)
        return (consumers.total("turns_total") - done) * traffic.EVENTS_A_TURN / (time.monotonic() - started)


def latencies(kafka, rate, event_bytes, seconds=10):
    """From handing reply_ready to a producer until a read_committed reader has the reflection."""
    deployment, turns = Deployment(kafka, PARTITIONS), int(rate * seconds / traffic.EVENTS_A_TURN)
    records, sent, took = list(traffic.records(turns, event_bytes)), {}, []
    producer = Producer(kafka.config | {"linger.ms": 10, "queue.buffering.max.messages": 1_000_000})

    def produce():
        started = time.monotonic()
        for number, (key, value) in enumerate(records):
            if number % 200 == 0:
                time.sleep(max(0, started + number / rate - time.monotonic()))
                producer.poll(0)
            producer.produce(deployment.topic, value, key)
            sent[key] = time.monotonic()  # A turn's last event is its marker.
        producer.flush()
        sent["rate"] = len(records) / (time.monotonic() - started)

    with Consumers([*AFTERWIT, *deployment.run], 1) as consumers:
        consumers.wait_until_shared()
        reader = Consumer(kafka.config | {"group.id": kafka.name("reader"), "fetch.wait.max.ms": 20})
        reader.assign([TopicPartition(deployment.output, partition, 0) for partition in range(PARTITIONS)])
        (thread := threading.Thread(target=produce)).start()
        deadline = time.monotonic() + seconds + 120
        while len(took) < turns and time.monotonic() < deadline:
            took += [time.monotonic() - sent[message.key()] for message in reader.consume(1000, 0.02)]
        thread.join()
        reader.close()
    assert len(took) == turns
    return statistics.quantiles(took, n=100), sent["rate"]


def start_up():
    def once():
        started = time.monotonic()
        afterwit("--help")
        return time.monotonic() - started

    seconds = statistics.median(once() for _ in range(9))
    print(f"afterwit --help: {seconds:.2f} s (under 0.5: {verdict(seconds < 0.5)})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=40_000, help="at 300 bytes; half as many at 2 KB")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", type=Path, help="another checkout's `afterwit`")
    parser.add_argument("--no-quix", action="store_true")
    parser.add_argument("--cpu-only", action="store_true")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    start_up()
    with broker() as kafka:
        for event_bytes, turns in ((300, options.turns), (2000, options.turns // 2)):
            mean = statistics.mean(len(value) for _, value in traffic.records(200, event_bytes))
            print(f"{turns:,} turns of 20 events, {mean:.0f} bytes an event, {PARTITIONS} partitions")
            deployment = filled(kafka, turns, event_bytes)
            cpu_per_event(kafka, deployment, turns, event_bytes, options)
            if not options.cpu_only:
                one, two = (throughput(deployment, turns, count) for count in (1, 2))
                print(f"  one process {one:,.0f} events a second; two {two:,.0f}")
                percentiles, rate = latencies(kafka, one / 2, event_bytes)
                median, slow = percentiles[49], percentiles[98]
                print(
                    f"  at {rate:,.0f} a second: median {median:.2f} s, 99% {slow:.2f} s "
                    f"(1 s: {verdict(slow <= 1)})"
                )


if __name__ == "__main__":
    main()
