"""`afterwit run` on Apache Kafka, fed by another client library. The model is scripted."""

import itertools
import json
import threading
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from afterwit.ingest.otlp import span_records
from tests.support.deployment import Deployment, get, metric, terminate
from tests.support.in_process import call as in_process
from tests.support.processes import free_port, wait_for
from tests.support.scripted_model import ScriptedModel
from tests.support.spans import retried
from tests.support.turns import (
    by_trace,
    call,
    facts,
    interleaved,
    numbered,
    plain_turn,
    reply,
    request,
    timed_out_twice,
    unnumbered,
)


def test_two_timeouts_give_the_same_reflection_from_a_file_and_through_kafka(kafka, tmp_path):
    deployment, file = Deployment(kafka), tmp_path / "turn.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in timed_out_twice()))
    assert in_process("send", file, *deployment.reading).returncode == 0
    deployment.drain()

    (message,) = kafka.messages(deployment.output)
    reflection = json.loads(message.value())
    assert message.key() == b"turn-7"
    assert [failure["recovery"] for failure in reflection["failure_path"]] == ["retry", "gave up"]
    assert "search" in reflection["proposed_change"]["what"]
    assert (reflection["source"], reflection["reason"]) == ("rules", "no_model")
    (partition,) = {each.partition() for each in kafka.messages(deployment.topic)}
    place = {"topic": deployment.topic, "partition": partition, "first_offset": 0, "last_offset": 4}
    assert reflection["telemetry_ref"] == {"trace_id": "turn-7"} | place
    assert facts(reflection) == facts(json.loads(in_process("reflect", file, "--json").stdout))


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_400_interleaved_turns_with_junk_give_exactly_the_right_records(kafka, spawn, delivery):
    deployment, port = Deployment(kafka), free_port()
    turns = [plain_turn(f"t{n}", calls=2 + n % 4, failures=n % 3) for n in range(400)]
    machinery = numbered("machinery", request(), *call("search", "timed out"), reply(), kind="system:judge")
    junk = [
        b"not json, password=correct-horse",
        b"\xff\xfe\x00",
        b"[1]",
        b'{"operation": "reply_ready"}',
        None,
    ]
    odd = [[(b"junk", value)] for value in junk] + [[(b"own", b'{"operation": "reflection_created"}')]]
    deployment.send(
        interleaved([*turns[:200], *odd, machinery, plain_turn("endless")[:-1], *turns[200:]], 50)
    )

    process = spawn(*deployment.run, "--idle-timeout", 3, "--metrics-port", port, "--delivery", delivery)
    wait_for(lambda: metric(port, "reflections_total") == 401, "401 reflections")
    assert get(port, "/healthz")[0] == get(port, "/readyz")[0] == 200
    assert metric(port, "events_total") == sum(map(len, turns)) + len(machinery) + 5 + 1
    assert metric(port, "turns_total", outcome="incomplete") == 1
    assert metric(port, "failures_total", tool="search", category="timeout") == 399
    assert metric(port, "unusual_turns_total", kind="system") == metric(port, "ignored_events_total") == 1
    assert metric(port, "dead_letters_total") == 5
    assert metric(port, "publish_seconds_count") == 401
    assert metric(port, "open_turns") == metric(port, "open_turn_bytes") == 0
    terminate(process)
    deployment.drain("--delivery", delivery)

    found = by_trace(deployment.reflections())
    assert found.pop("endless")["outcome"] == "incomplete"
    assert {
        name: (each["outcome"], each["tool_calls"], each["failures"], each["source"])
        for name, each in found.items()
    } == {f"t{n}": ("replied", 2 + n % 4, n % 3, "rules" if n % 3 else "none") for n in range(400)}
    letters = kafka.read(deployment.dead_letters)
    positions = [(m.partition(), m.offset()) for m in kafka.messages(deployment.topic) if m.key() == b"junk"]
    assert [(letter["partition"], letter["offset"]) for letter in letters] == positions
    assert sorted(letter["cause"] for letter in letters) == [
        "empty",
        *["not_an_event"] * 2,
        *["not_json"] * 2,
    ]
    logs = process.log.read_text()
    assert all("message" in json.loads(line) for line in logs.splitlines())
    assert "correct-horse" not in json.dumps(letters) + logs


def test_records_in_every_compression_are_read(kafka):
    deployment, codecs = Deployment(kafka), ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        deployment.send(plain_turn(codec, calls=40), **{"compression.type": codec})
    deployment.drain()
    assert {
        name: each["tool_calls"] for name, each in by_trace(deployment.reflections()).items()
    } == dict.fromkeys(codecs, 40)


def test_the_model_sees_only_failing_turns_and_no_secret(kafka):
    deployment = Deployment(kafka)
    leaky = numbered("leaky", *call("login", "401 for ada@example.com", password="correct-horse"), reply())
    deployment.send([*plain_turn("clean"), *leaky])
    with ScriptedModel() as model:
        deployment.drain(*model.flags, "--critique", "failures")
    found = by_trace(deployment.reflections())
    assert (found["clean"]["source"], found["leaky"]["source"], len(model.requests)) == ("none", "model", 1)
    for secret in ("ada@example.com", "correct-horse"):
        assert secret not in model.prompts[0] + json.dumps(found)


def test_a_restart_reuses_the_critiques_already_paid_for(kafka):
    deployment = Deployment(kafka)
    with ScriptedModel() as model:
        deployment.send(event for n in range(5) for event in timed_out_twice(f"before-{n}"))
        deployment.drain(*model.flags, "--dense-turns", 0)
        calls = len(model.requests)
        deployment.send(event for n in range(5) for event in timed_out_twice(f"after-{n}"))
        deployment.drain(*model.flags, "--dense-turns", 0)
    found = by_trace(deployment.reflections())
    assert len(model.requests) == calls == 1
    paid_for = {each["reflection_id"] for each in found.values() if each["source"] == "model"}
    assert all(found[f"after-{n}"]["reused_from"] in paid_for for n in range(5))


def test_a_new_group_can_start_at_the_end_and_stays_there(kafka):
    deployment = Deployment(kafka)
    deployment.send(plain_turn("old"))
    deployment.drain("--start-from", "latest")
    deployment.send(plain_turn("new"))
    deployment.drain("--start-from", "latest")
    assert list(by_trace(deployment.reflections())) == ["new"]


def test_a_partition_that_is_added_later_is_read_from_its_beginning(kafka):
    deployment = Deployment(kafka, partitions=2)
    deployment.send(event for n in range(10) for event in plain_turn(f"old-{n}"))
    deployment.drain("--start-from", "latest")
    admin = kafka.admin()
    admin.create_partitions([NewPartitions(deployment.topic, 4)])[deployment.topic].result(30)
    wait_for(lambda: len(admin.list_topics(timeout=10).topics[deployment.topic].partitions) == 4, "growth")
    deployment.send((event for n in range(20) for event in plain_turn(f"new-{n}")), **{"client.id": "new"})
    assert {message.partition() for message in kafka.messages(deployment.topic)} == {0, 1, 2, 3}
    deployment.drain("--start-from", "latest")
    assert set(by_trace(deployment.reflections())) == {f"new-{n}" for n in range(20)}


def test_a_turn_whose_start_retention_took_before_the_group_began_is_marked(kafka):
    deployment = Deployment(kafka, partitions=1)
    deployment.send([*plain_turn("headless", failures=1), *plain_turn("whole")])
    deployment.expire(before=3)
    deployment.drain("--reorder-grace", 0)
    found = by_trace(deployment.reflections())
    assert (found["headless"]["cut"]["events"], found["whole"]["cut"]) == (3, None)


def test_reflections_fit_a_topic_with_a_small_message_limit(kafka):
    deployment = Deployment(kafka)
    output = kafka.topic(**{"max.message.bytes": "20000"})
    deployment.send(event for n in range(3) for event in plain_turn(f"t{n}", calls=300, failures=300))
    deployment.drain("--output", output)
    assert [each["failures"] for each in kafka.read(output)] == [300] * 3


def test_a_missing_input_topic_is_named_and_not_created(kafka):
    topic = kafka.name("missing")
    finished = in_process("run", "--brokers", kafka.address, "--topic", topic, "--metrics-port", 0)
    assert finished.returncode == 2
    assert f"topic {topic} does not exist" in finished.stderr
    assert topic not in kafka.admin().list_topics(timeout=10).topics


def test_a_flood_of_junk_fits_a_dead_letter_topic_with_a_small_message_limit(kafka):
    deployment, letters = (
        Deployment(kafka, partitions=1),
        kafka.topic(partitions=1, **{"max.message.bytes": "20000"}),
    )
    deployment.send([(b"junk", b"junk " * 400)] * 100)
    deployment.drain("--dead-letters", letters)
    assert len(kafka.read(letters)) == 100


def test_a_later_drain_publishes_a_turn_that_has_timed_out_on_a_silent_partition(kafka):
    deployment = Deployment(kafka)
    deployment.send(plain_turn("abandoned")[:3])
    deployment.drain()
    assert deployment.reflections() == []
    deployment.drain("--idle-timeout", 0.5)
    assert [each["outcome"] for each in deployment.reflections()] == ["incomplete"]


def test_a_drain_cuts_no_turn_of_a_live_producer_whose_clock_is_behind(kafka):
    deployment, done = Deployment(kafka, partitions=1), threading.Event()
    producer = Producer(kafka.config | {"linger.ms": 0})

    def send(event):
        producer.produce(deployment.topic, json.dumps(event), "a", timestamp=int(time.time() - 86_400) * 1000)
        producer.flush(10)

    def go_on():
        for step in itertools.takewhile(lambda _: not done.wait(0.002), itertools.count(2)):
            send({"trace_id": "a", "step": step, "operation": "model_call"})

    send(plain_turn("a")[0])
    (agent := threading.Thread(target=go_on)).start()
    try:
        deployment.drain()
    finally:
        done.set()
        agent.join()
    assert deployment.reflections() == []


def test_late_events_and_spans_become_dead_letters_once_and_no_second_turn(kafka):
    deployment, turn, trace = Deployment(kafka, partitions=1), plain_turn("a"), retried()
    trace.tool(1, 60, 70, "mail", error="ended before the root")
    trace.tool(1, 90, 9000, "mail", error="ended after the root")
    *spans, early, slow = span_records(trace.protobuf())
    quick = ["--idle-timeout", 0.1, "--span-grace", 0, "--reorder-grace", 0]
    deployment.send([*turn[:2], *turn[3:], *spans])
    deployment.drain(*quick)
    first = sum(kafka.ends(deployment.topic).values())
    deployment.send([turn[2], early, slow])
    for _ in range(2):
        deployment.drain(*quick)
    letters = sorted(kafka.read(deployment.dead_letters), key=lambda letter: letter["offset"])
    assert [(each["cause"], each["offset"] - first) for each in letters] == [("late", n) for n in range(3)]
    assert "ended after the root" in letters[2]["value"]
    assert [each["outcome"] for each in deployment.reflections()] == ["replied"] * 2


def test_a_turn_that_began_before_its_partition_was_added_is_unread(kafka):
    deployment = Deployment(kafka, partitions=1)
    deployment.drain()
    admin = kafka.admin()
    admin.create_partitions([NewPartitions(deployment.topic, 2)])[deployment.topic].result(30)
    wait_for(lambda: len(admin.list_topics(timeout=10).topics[deployment.topic].partitions) == 2, "it")
    producer = Producer(kafka.config)
    for event in [*unnumbered(plain_turn("split"))[1:], *unnumbered(plain_turn("whole"))]:
        producer.produce(deployment.topic, json.dumps(event), event["trace_id"], partition=1)
    assert producer.flush(30) == 0
    deployment.drain()
    found = {
        name: (each["unread"], each["reason"]) for name, each in by_trace(deployment.reflections()).items()
    }
    assert found == {"split": ("the turn's start", None), "whole": (None, "clean")}
