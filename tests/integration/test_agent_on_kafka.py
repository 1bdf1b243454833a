"""afterwit.agent against Apache Kafka."""

import gc
import json
import socket
import subprocess
import sys

import pytest

from afterwit.agent import KafkaSettings, Lessons, Tracer, run_sync
from afterwit.errors import Stop
from tests.support.kafka import LocalKafka
from tests.support.processes import afterwit, free_port, wait_for

PASSWORD = "open" + "sesame"


def run_turn(tracer, result="found"):
    with tracer.turn("Find it") as turn, tracer.call("search", {"q": "it"}) as call:
        call.result = result
    return turn.trace_id


def test_events_are_keyed_by_trace_and_in_order_however_large(kafka):
    topic = kafka.topic()
    with Tracer(brokers=kafka.address, topic=topic) as tracer:
        traces = [run_turn(tracer) for _ in range(20)] + [run_turn(tracer, ["\0" * 1_000_000] * 50)]
        assert tracer.flush(60)
    messages = kafka.messages(topic)
    for trace_id in traces:
        own = [message for message in messages if message.key() == trace_id.encode()]
        assert [json.loads(message.value())["step"] for message in own] == [1, 2, 3, 4]
        assert len({message.partition() for message in own}) == 1


def test_an_event_over_the_topics_limit_is_dropped_alone(kafka):
    topic = kafka.topic(**{"max.message.bytes": "10000"})
    with Tracer(brokers=kafka.address, topic=topic) as tracer:
        run_turn(tracer, "word " * 4000)
        assert not tracer.flush(60)
    assert (tracer.dropped, [event["step"] for event in kafka.read(topic)]) == (1, [1, 2, 4])


def test_with_no_broker_the_agent_goes_on_and_close_counts_what_is_lost():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tracer = Tracer(brokers=f"127.0.0.1:{silent.getsockname()[1]}", max_events=100)
        for _ in range(100):
            run_turn(tracer)
        assert (tracer.pending, tracer.dropped) == (100, 300)
        assert (tracer.close(0.1), tracer.dropped) == (False, 400)


def test_bad_security_settings_fail_when_the_tracer_is_made():
    with pytest.raises(Stop, match="password"):
        Tracer(brokers=KafkaSettings(brokers=f"127.0.0.1:{free_port()}", sasl_username="agent"))


FORK_AND_EXIT = """
import os, sys
from afterwit.agent import KafkaSettings, Tracer

tracer = Tracer(brokers=KafkaSettings.model_validate_json(sys.argv[1]), topic=sys.argv[2], exit_timeout=60)
with tracer.turn("before"):
    pass
assert tracer.flush(60)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
with tracer.turn("parent" if child else "child"):
    pass
"""


@pytest.fixture(scope="module")
def own_node(tmp_path_factory):
    """A node that may be stopped, with a second listener for SASL over TLS."""
    folder = tmp_path_factory.mktemp("agent-kafka")
    node, secure, controller = LocalKafka(folder), free_port(), free_port()
    key, certificate, both = (folder / name for name in ("key.pem", "certificate.pem", "both.pem"))
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_agent="{PASSWORD}";'
    (folder / "extra.properties").write_text(f"""
controller.quorum.voters=1@127.0.0.1:{controller}
listeners=PLAINTEXT://{node.address},SASL_SSL://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
advertised.listeners=PLAINTEXT://{node.address},SASL_SSL://localhost:{secure}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config={login}
ssl.keystore.type=PEM
ssl.keystore.location={both}
""")
    node.secure = {"brokers": f"localhost:{secure}", "tls_ca_file": str(certificate)}
    try:
        yield node.start()
    finally:
        node.stop()


def test_a_forked_child_and_its_parent_flush_at_exit_over_sasl_and_tls(own_node):
    topic = own_node.topic()
    settings = json.dumps(own_node.secure | {"sasl_username": "agent", "sasl_password": PASSWORD})
    ran = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", FORK_AND_EXIT, settings, topic],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    texts = [event.get("text", "") for event in own_node.read(topic)]
    assert sorted(texts) == ["", "", "", "before", "child", "parent"]


def test_events_buffered_in_an_outage_arrive_when_the_broker_is_back(own_node, caplog):
    gc.collect()  # Earlier tests may have left litellm's tasks behind.
    caplog.clear()
    topic = own_node.topic()
    with Tracer(brokers=own_node.address, topic=topic) as tracer:
        traces = [run_turn(tracer)]
        assert tracer.flush(60)
        own_node.stop()
        traces += [run_turn(tracer) for _ in range(20)]
        assert (tracer.flush(0.5), tracer.pending) == (False, 80)
        own_node.start()
        assert (tracer.flush(120), tracer.dropped) == (True, 0)
    arrived = {(event["trace_id"], event["step"]) for event in own_node.read(topic)}
    assert arrived == {(trace_id, step) for trace_id in traces for step in (1, 2, 3, 4)}
    gc.collect()
    assert {record.name for record in caplog.records} <= {"afterwit.agent.outbox"}


def succeed(*words):
    ran = afterwit(*words)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_a_failure_goes_all_the_way_round_into_the_next_prompt(kafka, spawn, tmp_path):
    topic, output, db, port = kafka.topic(), kafka.topic("reflections"), tmp_path / "lessons.db", free_port()
    tracer = Tracer("support", brokers=kafka.address, topic=topic)
    lessons = Lessons(f"http://127.0.0.1:{port}", token="agents-token-0123456789", timeout=30)

    @tracer.tool
    def book_flight(date):
        raise ValueError(f"invalid argument 'date': {date!r} is not YYYY-MM-DD")

    def agent(date):
        """Returns its system prompt."""
        with tracer.turn(f"Book a flight on {date}") as turn:
            prompt = run_sync(lessons.recall()) + "You book flights."
            with pytest.raises(ValueError, match="invalid"):
                book_flight(date)
            turn.reply("I could not book it.")
        return prompt

    def reflect():
        assert tracer.flush(60)
        names = ["--topic", topic, "--output", output, "--group", f"{topic}-group"]
        succeed("run", "--brokers", kafka.address, *names, "--metrics-port", 0, "--drain")

    with tracer:
        assert {agent(f"{day} May") for day in (3, 4, 5)} == {"You book flights."}
        reflect()
        succeed("learn", "--brokers", kafka.address, "--output", output, "--db", db, "--drain")
        listed = map(json.loads, succeed("lessons", "list", "--json", "--db", db).splitlines())
        [lesson] = [each for each in listed if "book_flight" in each["text"]]
        assert (lesson["agent"], lesson["seen"], lesson["status"]) == ("support", 3, "ready")
        succeed("lessons", "approve", lesson["lesson_id"], "--db", db)
        token = {"AFTERWIT_READ_TOKEN": "agents-token-0123456789"}
        spawn("serve", "--db", db, "--port", port, "--withhold", 0, env=token)
        wait_for(lambda: run_sync(lessons.recall("support")), "the lessons to be served")

        assert lesson["text"] in agent("6 May")
        reflect()
    shown = [reflection["lessons"]["shown"] for reflection in kafka.read(output)]
    assert sorted(shown) == [[], [], [], [lesson["lesson_id"]]]
