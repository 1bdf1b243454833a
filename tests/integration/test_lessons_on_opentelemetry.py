"""A fleet that only has OpenTelemetry: a real pydantic-ai agent and the real SDK, with a scripted model."""

import json
from contextlib import nullcontext

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, InstrumentationSettings, ModelResponse, ModelRetry, TextPart, ToolCallPart
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.function import FunctionModel

from afterwit.agent import Lessons, run_sync
from tests.support.in_process import call

TEXT = "Give get_order its ids with the prefix A-."


def get_order(order_id: str) -> str:
    if not order_id.startswith("A-"):
        raise ModelRetry(f"invalid order id '{order_id}'")
    return "shipped"


def obedient_model(messages, info):
    """Gets the id right at once if it has the lesson, and else at the second try."""
    if messages[-1].parts[-1].part_kind == "tool-return":
        return ModelResponse([TextPart("Shipped.")])
    knows = TEXT in info.instructions or len(messages) > 1
    return ModelResponse([ToolCallPart("get_order", {"order_id": "A-17" if knows else "17"})])


def answer(provider, lessons, turns):
    """Every other turn recalls in the application's own span around the run, and the rest inside the run."""

    async def recalled():
        return await lessons.recall("support")

    agent = Agent(
        FunctionModel(obedient_model),
        name="support",
        instructions="Answer questions about orders.",
        tools=[get_order],
        capabilities=[Instrumentation(InstrumentationSettings(tracer_provider=provider))],
    )
    for number in range(turns):
        with provider.get_tracer("app").start_as_current_span("POST /chat") if number % 2 else nullcontext():
            agent.run_sync(
                "Where is order 17?", instructions=run_sync(recalled()) if number % 2 else recalled
            )


@pytest.mark.slow
def test_each_turn_makes_one_reflection_and_the_lesson_is_measured(tmp_path):
    def afterwit(*words):
        result = call(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def lessons(*words):
        return afterwit("lessons", *words, "--db", tmp_path / "lessons.db")

    def run_and_learn(turns):
        exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        answer(provider, Lessons(memory, withhold=0.5), turns)
        spans, reflections = tmp_path / "spans.pb", tmp_path / "reflections.jsonl"
        spans.write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
        reflections.write_text(afterwit("reflect", spans, "--json"))
        assert len(reflections.read_text().splitlines()) == turns
        afterwit("learn", reflections, "--db", tmp_path / "lessons.db")
        [lesson] = map(json.loads, lessons("list", "--json").splitlines())
        return lesson

    memory = tmp_path / "MEMORY.md"
    memory.touch()
    key = run_and_learn(4)["lesson_id"]
    lessons("approve", key, "--text", TEXT)
    lessons("export", "--agent", "support", "--file", memory)
    lesson = run_and_learn(100)
    shown, withheld = (lesson["trial"]["own"][group] for group in ("shown", "withheld"))
    assert (shown["turns"] + withheld["turns"], shown["rate"], withheld["rate"]) == (100, 0, 1)
    assert lesson["effect"] == "helps"

    # The file still holds the old text, so these turns say nothing of the new one.
    lessons("approve", key, "--text", "Ask before get_order.")
    own = run_and_learn(4)["trial"]["own"]
    assert own["shown"]["turns"] + own["withheld"]["turns"] == 0
