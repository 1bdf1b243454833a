"""Starts the long-running commands on what the release left in Kafka and in its lesson database.

The broker is librdkafka's, inside this process. It has no transactions, so delivery is at least once.
"""

import json
import sqlite3
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from confluent_kafka import Consumer, Producer, TopicPartition

from afterwit.critique.prompt import Prompt
from afterwit.settings.prompt import PromptSettings
from afterwit.text.redaction import Redactor
from tests.released.surface import V1, stored
from tests.support.processes import AFTERWIT, environment, free_port, wait_for
from tests.support.scripted_model import ScriptedModel

GROUP, INPUT, STATE = "afterwit", "trace-events", "afterwit-state"
LEARNED, LEARNED_UP_TO = "reviewed", 3
"""The topic that the lesson database has learned from, and its stored position in partition 0."""


def restore_lessons(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript((V1 / "lessons.sql").read_text(encoding="utf-8"))
    return path


def fetch(port, path, body=None):
    """The status, content type and text of the answer. With a body, the request is a POST."""
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}",
        None if body is None else json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers.get_content_type(), response.read().decode()


class Broker:
    def __init__(self):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (node,) = self._producer.list_topics(timeout=10).brokers.values()
        self.address = f"{node.host}:{node.port}"

    def create(self, *topics):
        for topic in topics:
            self._producer.list_topics(topic, timeout=10)

    def write(self, topic, records):
        for record in records:
            self._producer.produce(topic, **{name: record[name] for name in record.keys() - {"offset"}})
        assert self._producer.flush(30) == 0

    def commit(self, offsets):
        with self._consumer() as consumer:
            places = [TopicPartition(INPUT, **offset) for offset in offsets]
            consumer.commit(offsets=places, asynchronous=False)

    def read(self, topic):
        with self._consumer() as consumer:
            partitions = consumer.list_topics(topic, timeout=10).topics[topic].partitions
            places = [TopicPartition(topic, partition, 0) for partition in partitions]
            count = sum(consumer.get_watermark_offsets(place, timeout=10)[1] for place in places)
            consumer.assign(places)
            return [json.loads(message.value()) for message in consumer.consume(count, 30)] if count else []

    def _consumer(self):
        config = {"bootstrap.servers": self.address, "group.id": GROUP, "enable.auto.commit": False}
        return closing(Consumer(config | {"log_level": 0, "fetch.wait.max.ms": 10}))


@dataclass
class Services:
    broker: Broker
    model: ScriptedModel
    ports: dict

    def sample(self, command, name):
        """The sum of the samples that begin with `name`."""
        lines = fetch(self.ports[command], "/metrics")[2].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def _state_records():
    """Each at its stored offset. A critique is reused only under its own prompt, so it gets today's."""
    version = Prompt(PromptSettings(), Redactor()).version
    ends = {}
    for record in stored("state-topic.jsonl"):
        partition = record["partition"]
        for _ in range(ends.get(partition, 0), record["offset"]):
            yield {"partition": partition, "key": "filler", "value": ""}
        ends[partition] = record["offset"] + 1
        if record["key"].startswith("memory:critique/"):
            record["value"] = record["value"].replace(json.loads(record["value"])["prompt_version"], version)
        yield record


def _fill(broker):
    broker.create("reflections", f"{INPUT}-dead-letters", "bridged", "otlp_spans-dead-letters")
    broker.write(INPUT, stored("checkpoint-input.jsonl") + stored("checkpoint-later-input.jsonl"))
    broker.write(STATE, _state_records())
    broker.commit(stored("checkpoint-offsets.jsonl"))
    broker.write("otlp_spans", [{"partition": 0, "value": json.dumps(each)} for each in stored("otlp.jsonl")])
    unlearned = json.dumps(stored("reflections.jsonl")[0] | {"reflection_id": "unlearned"})
    broker.write(LEARNED, [{"partition": 0, "value": each} for each in ["?"] * LEARNED_UP_TO + [unlearned]])


@contextmanager
def running(directory):
    """Yields once each command has worked through its input."""
    broker = Broker()
    _fill(broker)
    kafka = ["--brokers", broker.address]
    group = [*kafka, "--delivery", "at-least-once"]
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel())
        commands = {
            "run": [*group, *model.flags, "--dense-turns", 0, "--hourly-allowance", 0, "--span-grace", 0.1],
            "bridge": [*group, "--topic", "bridged"],
            "learn": [*kafka, "--output", LEARNED, "--db", restore_lessons(directory / "learn.db")],
            "serve": ["--db", restore_lessons(directory / "serve.db"), "--withhold", 0.5],
        }
        services, processes = Services(broker, model, {}), {}
        for command, flags in commands.items():
            port = services.ports[command] = free_port()
            port_flag = "--port" if command == "serve" else "--metrics-port"
            words = [*AFTERWIT, *command.split(), *map(str, [*flags, port_flag, port])]
            log = stack.enter_context((directory / f"{command}.log").open("wb"))
            process = subprocess.Popen(words, stdout=log, stderr=log, env=environment())
            processes[command] = stack.enter_context(process)
            stack.callback(process.kill)

        def has_worked():
            for command, process in processes.items():
                assert process.poll() is None, (directory / f"{command}.log").read_text()
            with suppress(OSError):
                return (
                    services.sample("run", "afterwit_turns_total") >= len(stored("checkpoint-resumed.jsonl"))
                    and services.sample("run", "afterwit_open_turns") == 0
                    and "afterwit_lag_records{" in fetch(services.ports["run"], "/metrics")[2]
                    and "afterwit_lag_records{" in fetch(services.ports["bridge"], "/metrics")[2]
                    and services.sample("bridge", "afterwit_bridged_events_total")
                    and services.sample("learn", "afterwit_lessons_turns_total")
                    and fetch(services.ports["serve"], "/healthz")
                    and all(fetch(services.ports[each], "/readyz")[0] != 503 for each in ("run", "bridge"))
                )

        wait_for(has_worked, f"the commands to work through their input; their logs are in {directory}")
        yield services
