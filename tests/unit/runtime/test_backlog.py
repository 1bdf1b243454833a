"""A model that hangs, which is scripted."""

import json
import time

import pytest

from afterwit.runtime.stream import Pipeline, Stream
from afterwit.settings.pipeline import PipelineSettings
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.records import PlainRecord
from tests.support.scripted_model import HANG, MODEL, ScriptedModel
from tests.support.turns import feedback, plain_turn

pytestmark = pytest.mark.slow


def feed(stream, turns):
    events = [json.dumps(event).encode() for turn in turns for event in turn]
    records = [PlainRecord(at, 1000, event) for at, event in enumerate(events, stream.assembler.position)]
    stream.feed(records, records[-1].offset + 1, time.time())


async def test_a_slow_model_sheds_to_the_rules_and_keeps_room_for_reported_failures():
    with ScriptedModel(HANG) as model:
        settings = PipelineSettings(
            model=MODEL, api_base=model.url, max_backlog=20, concurrency=2, dense_turns=0
        )
        async with Pipeline(settings) as pipeline, Stream(pipeline, Checkpoint.at(0)) as stream:
            pipeline.backlog.sheds = True
            feed(stream, [plain_turn(f"early-{n}", failures=1) for n in range(18)])
            while pipeline.backlog.calls_for(reported_failed=False) != "none":
                await stream.progress(0.1)
            reported = [
                [*turn[:-1], feedback(turn[0]["trace_id"]), turn[-1]] for turn in map(plain_turn, "abc")
            ]
            feed(stream, [plain_turn("failing", failures=1), plain_turn("clean"), *reported])
            found = {each.telemetry_ref.trace_id: each.reason for each in stream.take()[0].reflections}
            assert found == {"failing": "model_error", "clean": "clean", "c": "model_error"}
            assert (len(pipeline.backlog), stream.must_wait) == (20, False)
            assert pipeline.metrics.registry.get_sample_value("afterwit_shed_turns_total") == 2


async def test_without_shedding_the_backlog_never_passes_its_limit_and_every_turn_is_critiqued():
    with ScriptedModel() as model:
        settings = PipelineSettings(model=MODEL, api_base=model.url, max_backlog=3, critique="failures")
        async with Pipeline(settings) as pipeline, Stream(pipeline, Checkpoint.at(0)) as stream:
            feed(stream, [plain_turn(f"t{n}", failures=1) for n in range(10)])
            assert len(stream.take()[1].unpublished) == 10
            assert max([len(pipeline.backlog) async for _ in stream.finishing()]) == 3
            assert [each.source for each in stream.take()[0].reflections] == ["model"] * 10


async def test_behind_a_hung_model_few_audits_wait_and_the_other_turns_go_out_unaudited():
    with ScriptedModel(HANG) as model:
        settings = PipelineSettings(model=MODEL, api_base=model.url, concurrency=3)
        async with Pipeline(settings) as pipeline, Stream(pipeline, Checkpoint.at(0)) as stream:
            pipeline.backlog.sheds = True
            feed(stream, [plain_turn(f"t{n}") for n in range(200)])
            while stream.must_wait:
                await stream.progress(0.1)
            published = stream.take()[0].reflections
            assert (len(published), len(pipeline.backlog)) == (197, 3)
            assert {(each.audit, each.reason) for each in published} == {(None, "clean")}
