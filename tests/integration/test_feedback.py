"""Feedback through Apache Kafka. The model is scripted."""

import json
from unittest import mock

import pytest

from afterwit.learning.turns.catalog import turn_detail
from afterwit.learning.turns.feedback import awaiting_critique
from tests.support.deployment import Deployment
from tests.support.in_process import call
from tests.support.processes import environment
from tests.support.scripted_model import ScriptedModel, critique
from tests.support.turns import by_trace, feedback, plain_turn, timed_out_twice


def json_lines(text):
    return list(map(json.loads, text.splitlines()))


def test_late_feedback_gives_one_record_and_no_second_reflection_live_and_in_a_replay(kafka):
    deployment, late = Deployment(kafka, partitions=1), feedback("late", by="ada@example.com", timestamp=5)
    within = plain_turn("within")
    deployment.send([*within[:-1], feedback("within"), within[-1], *plain_turn("late"), late])
    deployment.drain()
    deployment.send([late, feedback("late", None, score=11), feedback("unknown", None, score=0.9)])
    deployment.drain("--idle-timeout", 0.1)

    found = by_trace(deployment.reflections())
    assert {name: each["has_proposal"] for name, each in found.items()} == {"within": True, "late": False}
    messages = kafka.messages(deployment.feedback)
    records = [json.loads(message.value()) for message in messages]
    assert [message.key() for message in messages] == [b"late", b"unknown"]
    assert [(each["operation"], each["passed"]) for each in records] == [
        ("feedback_recorded", False),
        ("feedback_recorded", True),
    ]
    assert "ada@" not in str(records)
    assert [letter["cause"] for letter in kafka.read(deployment.dead_letters)] == ["bad_score"]

    again = kafka.name("again")
    assert call("replay", *deployment.reading, "--output", again).returncode == 0
    assert (len(kafka.read(again)), kafka.read(f"{again}-feedback")) == (2, records)
    printed = call("replay", *deployment.reading, "--json", "--from", "0:14").stdout
    assert json_lines(printed) == records[1:]


def test_run_stops_at_its_start_if_the_feedback_topic_cannot_be_used(kafka):
    deployment = Deployment(kafka, partitions=1)
    unusable = kafka.topic(partitions=1, **{"max.message.bytes": "100"})
    deployment.send(plain_turn("a"))
    result = call(*deployment.run, "--drain", "--feedback-output", unusable)
    assert (result.returncode, f"{unusable} has max.message.bytes" in result.stderr) == (2, True)
    assert deployment.reflections() == []


def test_feedback_records_are_kept_off_the_output_topic():
    result = call("run", "--brokers", "127.0.0.1:1", "--feedback-output", "reflections")
    assert (result.returncode, "a topic of its own" in result.stderr) == (2, True)


def test_a_clean_turn_that_is_reported_as_failed_later_is_critiqued_under_the_ceilings_of_run(kafka, store):
    deployment = Deployment(kafka, partitions=1)
    names = ("expired", "first", "second", "liked")
    deployment.send([*timed_out_twice(), *(event for name in names for event in plain_turn(name))])
    deployment.send(feedback(name, name == "liked", comment="It never asked.") for name in names)
    verdict = critique(verdict="failed", failure_mode="broke_rule", tool="search")
    with ScriptedModel(verdict) as model:
        flags = [*model.flags, "--critique", "failures", "--max-calls-per-day", 2, "--concurrency", 1]
        deployment.drain(*flags)
        deployment.expire(before=6)
        topics = ["--brokers", kafka.address, "--output", deployment.output, "--group", deployment.group]
        learned = call("learn", "--drain", "--db", store.path, *topics, *flags)
    assert learned.returncode == 0, learned.stderr
    assert "4 record(s) of feedback" in learned.stderr
    assert "Retention has removed" in learned.stderr
    assert "--max-calls-per-day is reached" in learned.stderr
    assert len(model.requests) == 2
    assert all(words in model.prompts[1] for words in ("It never asked.", "Where is my refund?"))
    assert awaiting_critique(store, 10) == []
    issues = json_lines(call("issues", "list", "--json", "--db", store.path).stdout)
    assert sorted(issue["seen"] for issue in issues) == [1, 1, 2]
    assert len(deployment.reflections()) == 5


@pytest.mark.parametrize(
    ("flags", "whole"),
    [((), {"example", "marked"}), (("--excerpts", "off"), set()), (("--redact", "refund"), set())],
    ids=["by default", "if run quotes nothing", "if only run redacts"],
)
def test_learn_keeps_examples_and_marked_turns_whole_as_far_as_run_allows(kafka, store, flags, whole):
    deployment = Deployment(kafka, partitions=2)
    failing = [event | {"trace_id": "example"} for event in timed_out_twice()]
    deployment.send([*failing, *plain_turn("marked"), *plain_turn("other"), feedback("marked", True)])
    deployment.drain(*flags)
    topics = ["--brokers", kafka.address, "--output", deployment.output]
    assert call("learn", "--drain", "--db", store.path, *topics).returncode == 0
    turns = {name: turn_detail(store, name) for name in ("example", "marked", "other")}
    assert {name for name, turn in turns.items() if turn.transcript} == whole
    assert f"afterwit explain {turns['other'].reflection_id}" in turns["other"].missing
    for name in whole:
        steps = turns[name].transcript.steps
        assert [each.kind for each in steps if each.kind != "user"] == [
            *["call"] * turns[name].tool_calls,
            "agent",
        ]


def test_learn_drains_a_topic_that_has_no_feedback_with_a_model_that_is_meant_for_run(kafka, store):
    words = ["learn", "--drain", "--db", store.path, "--brokers", kafka.address, "--output", kafka.topic()]
    with mock.patch(
        "tests.support.in_process.environment", return_value=environment(AFTERWIT_MODEL="unknown")
    ):
        result = call(*words)
    assert result.returncode == 0, result.stderr
    assert "The rules judge" in result.stderr
