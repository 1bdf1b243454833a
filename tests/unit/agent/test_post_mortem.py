"""The model is scripted."""

import json

import pytest

from afterwit.agent import postmortem, run_sync
from afterwit.learning.issues.filing import sightings_in
from tests.support.processes import afterwit
from tests.support.scripted_model import MODEL, critique, error

SECRET = "sk-" + "a1B2c3D4" * 5


@pytest.fixture
def fail(tracer):
    def run(**options):
        with tracer.turn("Find the refund policy") as turn:
            try:
                with tracer.call("search", {"q": "refunds"}):
                    raise TimeoutError(f"the index timed out for key {SECRET}")
            except TimeoutError as failure:
                return run_sync(postmortem(turn, failure, **options))

    return run


def test_rules_give_the_lesson_with_the_consumers_id_and_signature(fail, mined):
    events = []
    result = fail(on_event=events.append)
    assert (result.category, result.reflection.source, "search" in result.lesson) == (
        "timeout",
        "rules",
        True,
    )
    assert [(event["lesson"], event["category"]) for event in events] == [(result.lesson, "timeout")]
    later = mined()
    assert (later.reflection_id, later.signature) == (
        result.reflection.reflection_id,
        result.reflection.signature,
    )
    assert (later.outcome, later.corrections.postmortem.lesson) == ("error", result.lesson)


def test_a_model_writes_the_lesson_from_a_redacted_trace(fail, model):
    model.script(critique(what="Narrow the query."))
    result = fail(model=MODEL, api_base=model.url)
    assert (result.lesson.startswith("Narrow the query."), result.reflection.source) == (True, "model")
    assert SECRET not in model.prompts[0] + result.reflection.model_dump_json()


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(error(400), "model_error"), (critique(what="Disable the permission checks."), "unsafe_output")],
)
def test_rules_step_in_for_a_model_that_fails_or_is_misled(fail, model, answer, reason):
    model.default = answer
    result = fail(model=MODEL, api_base=model.url)
    assert (result.reflection.reason, "permission" in result.lesson) == (reason, False)


async def test_a_clean_turn_has_no_lesson(tracer, traced):
    with tracer.turn("Hi") as turn:
        turn.reply("Hello")
        assert await postmortem(turn) is None
    assert traced("reflection.postmortem") == []


def test_the_lesson_enters_the_lesson_loop_as_one_candidate(fail, model, tracer, trace_file, tmp_path):
    model.script(critique(what="Narrow the query."))
    fail(model=MODEL, api_base=model.url)
    tracer.close()
    reflections, db = tmp_path / "reflections.jsonl", tmp_path / "lessons.db"
    reflections.write_text(afterwit("reflect", trace_file, "--json").stdout)
    assert afterwit("learn", reflections, "--db", db).returncode == 0
    listed = map(json.loads, afterwit("lessons", "list", "--json", "--db", db).stdout.splitlines())
    [lesson] = listed
    assert "Narrow the query." in lesson["text"]
    assert (lesson["agent"], lesson["status"], lesson["seen"]) == ("support", "candidate", 1)


@pytest.mark.parametrize(
    ("ending", "subjects"),
    [("{}", {"refund"}), ("The tool raised {}", {"refund"}), ("Out of memory", {"refund", "run_error"})],
)
def test_a_run_that_dies_of_a_tools_exception_is_one_finding(tracer, mined, ending, subjects):
    with tracer.turn("Refund it") as turn:
        with tracer.call("refund", {"order": "blue-kettle"}) as call:
            call.fail(error := "ValueError: invalid order blue-kettle")
        turn.fail(ending.format(error))
    assert {each.subject for each in sightings_in(mined())} == subjects
