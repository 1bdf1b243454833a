"""`run`, `bridge` and the lesson services carry on from what the release left, and serve what it served."""

import json

import pytest
from jsonschema import Draft202012Validator

from tests.released.services import INPUT, fetch, running
from tests.released.surface import MANUAL, keys_lost, lost, metrics_of, stored

RESUMED = stored("checkpoint-resumed.jsonl")


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    with running(tmp_path_factory.mktemp("services")) as started:
        yield started


@pytest.fixture(scope="module")
def published(services):
    return services.broker.read("reflections")


def trace_of(reflection):
    return reflection["telemetry_ref"]["trace_id"]


@pytest.mark.parametrize("released", RESUMED, ids=lambda each: trace_of(each).lstrip("0"))
def test_a_turn_ends_as_it_did_when_the_release_resumed(released, published):
    """The checkpoint of partition 0 is in its offset's metadata, and that of 1 in the state topic."""
    assert lost([released], [each for each in published if trace_of(each) == trace_of(released)]) == []


def test_nothing_from_before_the_checkpoint_is_published_again(services, published):
    assert sorted(map(trace_of, published)) == sorted(map(trace_of, RESUMED))
    assert services.broker.read(f"{INPUT}-dead-letters") == []


def test_the_stored_critique_is_reused_for_its_signature(services, published):
    (memory,) = [
        json.loads(each["value"]) for each in stored("state-topic.jsonl") if "critique/" in each["key"]
    ]
    (reflection,) = [each for each in published if trace_of(each) == "known-failure"]
    judgment = {name: memory[name] for name in ("rationale", "proposed_change", "impact_assessment")}
    assert lost(judgment | {"source": "reused", "reused_from": memory["reflection_id"]}, reflection) == []
    assert not any("order 1003" in prompt for prompt in services.model.prompts)


def test_what_run_publishes_fits_the_released_schema(published):
    validator = Draft202012Validator(stored("reflection.schema.json"))
    assert "model" in {each["source"] for each in published}
    assert [error.message for each in published for error in validator.iter_errors(each)] == []


def test_the_bridge_writes_the_fields_that_it_wrote(services):
    def by_span(events):
        return {f"{each['trace_id']}:{each['span_id']}": each for each in events}

    assert lost(by_span(stored("span-events.jsonl")), by_span(services.broker.read("bridged"))) == []


def test_learning_goes_on_from_the_stored_offset(services):
    assert services.sample("learn", 'afterwit_lessons_turns_total{result="counted"}') == 1
    assert services.sample("learn", "afterwit_lessons_unreadable_total") == 0


def test_the_count_of_harmful_retirements_is_kept(services):
    assert services.sample("serve", "afterwit_lessons_harmful_retirements_total") == 1


@pytest.mark.parametrize("command", ["run", "bridge", "learn", "serve"])
def test_metrics_keep_their_names_types_and_labels(command, services):
    released = {
        each["name"]: each["is"] for each in stored("metrics.jsonl", MANUAL) if command in each["commands"]
    }
    assert released
    assert lost(released, metrics_of(fetch(services.ports[command], "/metrics")[2])) == []


def test_routes_answer_as_they_did(services):
    """In the stored order: the last ones make decisions."""
    for route in stored("routes.jsonl", MANUAL):
        request = route["command"], route["path"], route["body"]
        status, content_type, text = fetch(services.ports[route["command"]], route["path"], route["body"])
        assert (status, content_type) == (route["status"], route["content_type"]), request
        if route["keys"]:
            assert keys_lost(route["keys"], json.loads(text)) == [], request
