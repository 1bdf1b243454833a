"""Released records open whole, and the release's readers can open today's reflections."""

import json

import pytest
from jsonschema import Draft202012Validator

from afterwit.contracts import STATE, DeadLetter, LessonDetail, Reflection, SpanEvent
from tests.released.surface import V1, lost, stored
from tests.support.in_process import call

SCHEMA = stored("reflection.schema.json")


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("reflections.jsonl", Reflection),
        ("dead-letters.jsonl", DeadLetter),
        ("span-events.jsonl", SpanEvent),
        ("lessons.jsonl", LessonDetail),
    ],
)
def test_records_open_whole(name, model):
    records = stored(name)
    opened = [json.loads(model.model_validate_json(json.dumps(each)).model_dump_json()) for each in records]
    assert lost(records, opened) == []


@pytest.mark.parametrize("kind", ["agent", "signature", "critique", "spend"])
def test_a_memory_opens_whole(kind):
    (value,) = [each["value"] for each in stored("state-topic.jsonl") if f"memory:{kind}/" in each["key"]]
    assert lost(json.loads(value), json.loads(STATE.validate_json(value).model_dump_json())) == []


def test_diff_reads_every_reflection():
    path = V1 / "reflections.jsonl"
    summary = json.loads(call("diff", path, path, "--json").stdout)
    assert (summary["same"], summary["a"]["unreadable"]) == (len(stored("reflections.jsonl")), 0)


@pytest.mark.parametrize("name", ["events.jsonl", "transcripts.jsonl", "otlp.jsonl"])
def test_todays_reflections_fit_the_released_schema(name):
    reflections = [json.loads(line) for line in call("reflect", V1 / name, "--json").stdout.splitlines()]
    validator = Draft202012Validator(SCHEMA)
    assert reflections
    assert [error.message for each in reflections for error in validator.iter_errors(each)] == []


def closed_lists(schema, root, path=""):
    """Pairs of a field's path and a value that its list allows."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield path, value
    for inner in [*schema.get("anyOf", []), *filter(None, [schema.get("items")])]:
        yield from closed_lists(inner, root, path)
    for name, inner in schema.get("properties", {}).items():
        yield from closed_lists(inner, root, f"{path}.{name}")


def test_the_reflections_closed_lists_neither_grow_nor_shrink():
    """The release refuses a record with a value that it does not know. New values need a new field."""
    schema = Reflection.model_json_schema(mode="serialization")
    released = set(closed_lists(SCHEMA, SCHEMA))
    fields = {path for path, _ in released}
    assert ".failure_path.category" in fields
    assert {pair for pair in closed_lists(schema, schema) if pair[0] in fields} == released
