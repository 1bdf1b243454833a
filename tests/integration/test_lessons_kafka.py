"""`learn` on Apache Kafka."""

import signal
import urllib.request

import pytest
from confluent_kafka import Producer, TopicPartition

from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.store.database import Store
from tests.support.kafka import LocalKafka
from tests.support.processes import afterwit, free_port, wait_for
from tests.support.reflections import LESSON, activate, recurring, trial_turns


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "lessons.db") as opened:
        yield opened


def records(reflections):
    return [(each.telemetry_ref.trace_id, each.model_dump_json().encode()) for each in reflections]


def learner(kafka, topic, store):
    return "learn", "--brokers", kafka.address, "--output", topic, "--db", store.path


def seen(store):
    return sum(lesson.seen for lesson in list_lessons(store))


def test_kill_9_at_any_point_loses_no_count_and_doubles_none(kafka, store, spawn):
    topic, turns = kafka.topic("reflections"), list(trial_turns(1, shown=0.3, withheld=0.6, turns=24_000))
    activate(store)
    kills_with_work_left = 0
    for start in range(0, len(turns), 6000):
        # At-least-once delivery repeats some.
        kafka.produce(topic, records(turns[max(0, start - 100) : start + 6000]))
        before = store.positions(topic)
        process = spawn(*learner(kafka, topic, store))
        wait_for(lambda before=before: store.positions(topic) != before, "a batch to be learned")
        process.kill()
        process.wait()
        kills_with_work_left += sum(store.positions(topic).values()) < start + 6000
    assert kills_with_work_left
    assert afterwit(*learner(kafka, topic, store), "--drain").returncode == 0

    lesson, failures = lesson_detail(store, LESSON), sum(turn.failures for turn in turns)
    groups = lesson.trial.own.shown, lesson.trial.own.withheld
    assert lesson.seen == failures + 3
    assert (sum(each.turns for each in groups), sum(each.failed for each in groups)) == (len(turns), failures)


def test_bad_records_are_reported_aborted_ones_unseen_and_sigterm_exits_0(kafka, store, spawn):
    topic, port = kafka.topic("reflections", partitions=1), free_port()
    producer = Producer(kafka.config | {"transactional.id": kafka.name("aborted")})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, records(recurring("aborted"))[0][1])
    producer.flush(30)
    producer.abort_transaction(30)
    bad = [("a", b"{"), ("b", None), ("c", b'{"reflection_id": "x", "schema_version": 2}')]
    kafka.produce(topic, bad + records(recurring()))

    process = spawn(
        *learner(kafka, topic, store), "--metrics-port", port, env={"AFTERWIT_TOPIC": "elsewhere"}
    )
    wait_for(lambda: seen(store) == 3, "the good records")
    metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'afterwit_lessons_unreadable_total{cause="not_json"} 2.0' in metrics
    assert 'afterwit_lessons_stored{effect="unknown",status="ready"} 1.0' in metrics
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 0
    assert "schema_version 2 is unknown" in process.log.read_text()
    assert [lesson.subject for lesson in list_lessons(store)] == ["lookup"]


def test_offsets_lost_to_retention_are_reported_once_and_the_rest_are_learned(kafka, store):
    topic = kafka.topic("reflections", partitions=1)
    kafka.produce(topic, records(recurring(turns=10)))
    learn(store, [], {(topic, 0): 2})
    admin = kafka.admin()
    for deleted in admin.delete_records([TopicPartition(topic, 0, 6)]).values():
        deleted.result(30)
    first, second = (afterwit(*learner(kafka, topic, store), "--drain") for _ in range(2))
    assert "retention removed offsets 2 to 5" in first.stderr
    assert "retention" not in second.stderr
    assert (first.returncode, seen(store)) == (0, 4)


def test_a_recreated_topic_is_read_from_its_start_and_a_second_reading_changes_nothing(kafka, store):
    topic = kafka.topic("reflections", partitions=1)
    kafka.produce(topic, records(recurring()))
    learn(store, [], {(topic, 0): 500})
    assert "recreated" in afterwit(*learner(kafka, topic, store), "--drain").stderr
    assert "3 learned before" in afterwit(*learner(kafka, topic, store), "--drain", "--reread").stderr
    assert seen(store) == 3


def test_draining_a_topic_that_does_not_exist_exits_2(kafka, store):
    result = afterwit(*learner(kafka, kafka.name("absent"), store), "--drain")
    assert result.returncode == 2
    assert "does not exist" in result.stderr


def test_a_learner_waits_for_its_topic_and_rides_out_a_broker_restart(store, spawn, tmp_path):
    node = LocalKafka(tmp_path / "kafka")
    try:
        node.start()
        process = spawn(*learner(node, "reflections", store))
        wait_for(lambda: "does not exist yet" in process.log.read_text(), "the learner to wait")
        node.produce("reflections", records(recurring()))
        wait_for(lambda: seen(store) == 3, "the first turns")
        node.stop()
        node.start()
        node.produce("reflections", records(recurring(turns=8)))
        wait_for(lambda: seen(store) == 8, "the turns after the restart", timeout=90)
    finally:
        node.stop()
