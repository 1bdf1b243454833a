"""Two learners on Apache Kafka and a server, while their PostgreSQL crashes and comes back."""

import signal
import urllib.error

import pytest

from afterwit.learning.issues.catalog import all_issues
from afterwit.store.database import Store
from tests.support.in_process import call
from tests.support.postgres import PASSWORD, LocalPostgres, execute
from tests.support.processes import free_port, wait_for
from tests.support.receiver import Receiver
from tests.support.reflections import recurring, release
from tests.support.stack import fetch


@pytest.mark.postgres
def test_nothing_is_lost_or_doubled_and_no_password_is_logged(kafka, spawn):
    topic, port = kafka.topic("reflections"), free_port()

    def produce(version):
        turns = release(version, 1500, 300, at=int(version) * 2000)
        kafka.produce(
            topic, [(each.telemetry_ref.trace_id, each.model_dump_json().encode()) for each in turns]
        )

    def counts():
        return [(each.turns, each.seen) for issue in all_issues(store) for each in issue.versions.values()]

    with LocalPostgres() as postgres, Store(postgres.database()) as store, Receiver() as receiver:
        env = {"AFTERWIT_DB": store.path, "AFTERWIT_LOG_LEVEL": "debug"}
        learning = "learn", "--brokers", kafka.address, "--output", topic, "--webhook", receiver.url
        *learners, server = processes = [
            spawn(*words, env=env) for words in (learning, learning, ("serve", "--port", port))
        ]
        wait_for(lambda: "serving" in server.log.read_text(), "the server to start")
        wait_for(
            lambda: all("learning from" in each.log.read_text() for each in learners),
            "both learners to start",
        )
        produce("1")
        wait_for(lambda: receiver.messages and counts() == [(1500, 300)], "the first turns")
        postgres.stop()
        produce("2")
        wait_for(
            lambda: all("trying again" in each.log.read_text() for each in learners), "both learners to wait"
        )
        with pytest.raises(urllib.error.HTTPError, match="503"):
            fetch(f"http://127.0.0.1:{port}/v1/issues")
        fetch(f"http://127.0.0.1:{port}/metrics")
        postgres.start()
        wait_for(lambda: counts() == [(1500, 300)] * 2, "the turns from during the outage")
        assert b'"total":1' in fetch(f"http://127.0.0.1:{port}/v1/issues")
        for process in processes:
            process.send_signal(signal.SIGTERM)
        assert [process.wait(20) for process in processes] == [0] * 3
        assert (counts(), {headers["webhook-id"] for headers, _ in receiver.posts}) == (
            [(1500, 300)] * 2,
            {receiver.posts[0][0]["webhook-id"]},
        )
        assert not any(PASSWORD in process.log.read_text() for process in processes)


@pytest.mark.parametrize("more", [100, 0])
def test_a_store_that_is_restored_while_learn_idles_gets_its_lost_turns_again(kafka, postgres, spawn, more):
    topic, url, turns = (
        kafka.topic("reflections", partitions=1),
        postgres.database(),
        recurring(turns=200 + more),
    )
    name, backup = url.rpartition("/")[2], postgres.database().rpartition("/")[2]

    def produce(some):
        kafka.produce(
            topic, [(each.telemetry_ref.trace_id, each.model_dump_json().encode()) for each in some]
        )

    def seen():
        with Store(url) as store:
            return sum(issue.seen for issue in all_issues(store))

    def replace(database, template):
        execute(postgres.url, f"DROP DATABASE {database} WITH (FORCE)")
        execute(postgres.url, f"CREATE DATABASE {database} TEMPLATE {template}")

    learning = "learn", "--brokers", kafka.address, "--output", topic, "--db", url
    produce(turns[:100])
    assert call(*learning, "--drain").returncode == 0
    replace(backup, name)
    learner = spawn(*learning)
    produce(turns[100:200])
    wait_for(lambda: seen() == 200, "the turns after the backup")
    learner.send_signal(signal.SIGSTOP)
    replace(name, backup)
    produce(turns[200:])
    learner.send_signal(signal.SIGCONT)
    wait_for(lambda: seen() == 200 + more, "every turn", timeout=30)
