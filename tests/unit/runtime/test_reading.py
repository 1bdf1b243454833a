"""Turns that are read together come out as each does alone."""

import asyncio
import json

import pytest

from afterwit.critique.judgment import CLEAN
from afterwit.ingest.otlp import span_records
from afterwit.runtime.stream import Pipeline, Stream
from afterwit.settings.pipeline import PipelineSettings
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.records import PlainRecord
from tests.support.spans import retried
from tests.support.turns import feedback, interleaved, plain_turn

TURNS = [plain_turn(f"t{n}", calls=2 + n % 5, failures=n % 3) for n in range(150)]


def published(values, batch):
    stream = Stream(Pipeline(PipelineSettings(max_record_bytes=70_000)), Checkpoint.at(0), "events")
    records = [PlainRecord(offset, 1000, value) for offset, value in enumerate(values)]
    for start in range(0, len(records), batch):
        some = records[start : start + batch]
        stream.feed(some, start + len(some), 2.0)
    return stream.take()


def note(**fields):
    return json.dumps({"trace_id": "odd", "operation": "note"} | fields).encode()


@pytest.mark.parametrize(
    ("unusual", "causes"),
    [
        (note(), []),
        (note(operation="REPLY_READY"), []),
        (None, ["empty"]),
        (b"{", ["not_json"]),
        (note(text="x" * 70_000), ["too_large"]),
        (note(result=json.loads("[" * 300 + "]" * 300)), ["too_deep"]),
    ],
    ids=["plain", "upper case", "empty", "broken", "large", "deep"],
)
def test_the_size_of_a_batch_changes_nothing(unusual, causes):
    values = [json.dumps(event).encode() for event in interleaved(iter(TURNS), width=10)]
    values.insert(500, unusual)
    output, checkpoint = published(values, batch=len(values))
    assert len(output.reflections) == len(TURNS) + (unusual == note(operation="REPLY_READY"))
    assert [letter.cause for letter in output.dead_letters] == causes
    assert (output, checkpoint) == published(values, batch=1)


async def test_feedback_that_no_turn_takes_is_published_only_with_the_checkpoint_that_passes_it():
    trace, may_answer = retried(), asyncio.Event()

    async def slow_judgment():
        await may_answer.wait()
        return CLEAN

    values = [value for _, value in span_records(trace.protobuf())]
    values.append(json.dumps(feedback(trace.trace_id.hex()) | {"turn_id": "another"}).encode())
    pipeline = Pipeline(PipelineSettings())
    stream = Stream(
        pipeline, Checkpoint.at(0), "events", judge=lambda _: asyncio.create_task(slow_judgment())
    )
    stream.feed([PlainRecord(at, 1000, value) for at, value in enumerate(values)], len(values), 2.0)
    stream.expire_as_of(100.0)
    output, checkpoint = stream.take()
    assert (stream.is_judging, len(output), len(checkpoint.unpublished)) == (True, 0, 1)
    may_answer.set()
    await stream.progress(5)
    output, checkpoint = stream.take()
    assert (len(output.reflections), len(output.feedback), checkpoint.unpublished) == (1, 1, {})
