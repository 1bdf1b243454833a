"""Peak memory on events and on spans, with Apache Kafka and no model; and the time for a huge error."""

import json
import random
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

from confluent_kafka import Producer

from tests.benchmarks import span_traffic, spans, traffic
from tests.benchmarks.measuring import broker, measure, verdict
from tests.support.assembly import Partition
from tests.support.deployment import Deployment
from tests.support.processes import AFTERWIT
from tests.support.turns import call, numbered, reply

TURNS_A_SECOND = 100


def endless_turn(megabytes, result_bytes):
    def events():
        for number in range(megabytes * 1_000_000 // (result_bytes + 220)):
            error = "timed out" if number % 100 == 0 else None
            pair = call("read", error, "word " * (result_bytes // 5), page=number)
            yield from numbered("endless", *pair, start=2 * number + 1)

    return ((b"endless", json.dumps(event).encode()) for event in events())


def through_reflect(records):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "events.jsonl"
        with path.open("wb") as file:
            file.writelines(value + b"\n" for _, value in records)
        return measure([*AFTERWIT, "reflect", path, "--json"]).peak_mb


def through_run(kafka, records):
    deployment = Deployment(kafka, partitions=6)
    deployment.send(records)
    return measure([*AFTERWIT, *deployment.run, "--drain", "--session-timeout", 30]).peak_mb


def report(name, peak):
    small, large = (peak(traffic.records(turns, 300)) for turns in (10_000, 100_000))
    ratio = large / small
    print(
        f"{name}: 10,000 turns {small:.0f} MB, 100,000 turns {large:.0f} MB: "
        f"{ratio:.2f} (1.5: {verdict(ratio <= 1.5)})"
    )
    idle = peak(traffic.records(10, 300))
    for result_bytes in (1000, 500_000):
        added = peak(chain(endless_turn(400, result_bytes), traffic.records(10, 300))) - idle
        print(
            f"{name}: a 400 MB turn of {result_bytes:,}-byte results adds {added:.0f} MB "
            f"(150: {verdict(added <= 150)})"
        )


def on_spans(kafka, turns):
    requests, source = list(span_traffic.requests(turns)), kafka.topic(partitions=1)
    # A trace stays open for some seconds of record time, so the records must not all have the same.
    producer, start = Producer(kafka.config), time.time() - turns / TURNS_A_SECOND
    for number, request in enumerate(requests):
        producer.produce(source, request, timestamp=int((start + number / TURNS_A_SECOND) * 1000))
        if number % 1000 == 0:
            producer.flush(60)
    assert producer.flush(60) == 0
    with tempfile.TemporaryDirectory() as folder:
        reflect = measure([*AFTERWIT, "reflect", "--json", spans.saved(folder, requests)])
    bridge, run = spans.bridge_and_run(AFTERWIT, kafka, source)
    took = {
        "reflect": reflect,
        "bridge": bridge,
        "run": run,
        "view": spans.listening_view(AFTERWIT, requests),
    }
    print(
        f"{turns:,} turns of spans:",
        ", ".join(f"{name} {each.peak_mb:.0f} MB" for name, each in took.items()),
    )


def huge_error():
    events = numbered("hex", *call("dump", random.Random(0).randbytes(400_000).hex()), reply())
    started = time.perf_counter()
    (reflection,) = Partition().send(*events).reflections()
    assert reflection.failures == 1
    print(f"An error of 800 KB of hex: {(time.perf_counter() - started) * 1000:.0f} ms to mine and redact")


def main():
    sys.stdout.reconfigure(line_buffering=True)
    huge_error()
    report("reflect", through_reflect)
    with broker() as kafka:
        report("run", lambda records: through_run(kafka, records))
        for turns in (1500, 15_000):
            on_spans(kafka, turns)


if __name__ == "__main__":
    main()
