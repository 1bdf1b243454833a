import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry import trace

from afterwit.agent import Lessons, run_sync
from afterwit.contracts.lessons import LessonText, Recall
from afterwit.learning.lessons.assignment import is_withheld, text_versions_of
from afterwit.learning.lessons.memory_file import prompt_text, render_memory

LESSONS = [LessonText(lesson_id="a1", text="Wait before a retry."), LessonText(lesson_id="b2", text="Ask.")]


class Service:
    """A scripted stand-in for `serve`, which can be made to misbehave."""

    def __init__(self):
        self.requests, self.fault = [], None

    async def answer(self, request):
        self.requests.append(request)
        if self.fault == "hang":
            await asyncio.sleep(60)
        if self.fault:
            return web.Response(**self.fault)
        recall = Recall(agent="support", text="", shown=[], withheld=[], lessons=LESSONS, withhold=0.5)
        return web.json_response(recall.model_dump())


@pytest.fixture
async def service():
    service, app = Service(), web.Application()
    app.router.add_get("/v1/agents/{agent}/lessons", service.answer)
    async with TestServer(app, host="127.0.0.1") as service.server:
        service.url = str(service.server.make_url("/"))
        yield service


@pytest.fixture
def memory(tmp_path):
    path = tmp_path / "MEMORY.md"
    path.write_text(render_memory("support", LESSONS))
    return path


@pytest.mark.parametrize("source", ["file", "service", "last copy"])
async def test_every_source_withholds_by_trace_id_and_says_so(tracer, traced, service, memory, source):
    lessons = Lessons(memory, withhold=0.5) if source == "file" else Lessons(service.url)
    if source == "last copy":
        await lessons.recall("support")
        await service.server.close()
    counts = set()
    for trace_id in map(str, range(12)):
        with tracer.turn(trace_id=trace_id):
            text = await lessons.recall()
        shown = [each for each in LESSONS if not is_withheld(trace_id, each.lesson_id, 0.5)]
        event = traced("lessons_recalled")[-1]
        assert (text, event["shown"]) == (prompt_text(shown), [each.lesson_id for each in shown])
        assert sorted(event["shown"] + event["withheld"]) == ["a1", "b2"]
        counts.add(len(shown))
    assert counts == {0, 1, 2}


async def test_the_request_carries_the_token_and_names_as_text(tracer, service):
    with tracer.turn(trace_id="a&b=c", agent="team/one?"):
        await Lessons(service.url, token="letmein").recall()
    [request] = service.requests
    assert (request.match_info["agent"], dict(request.query)) == ("team/one?", {"trace_id": "a&b=c"})
    assert request.headers["Authorization"] == "Bearer letmein"


@pytest.mark.parametrize(
    "fault", [{"status": 500}, {"text": "<html>"}, {"text": " " * 2_000_000}], ids=range(3)
)
async def test_a_bad_answer_leaves_the_last_copy_and_warns_once(service, caplog, fault):
    lessons = Lessons(service.url)
    fresh = await lessons.recall()
    service.fault = fault
    assert [await lessons.recall(), await lessons.recall()] == [fresh, fresh] == [prompt_text(LESSONS)] * 2
    assert sum("last copy" in message for message in caplog.messages) == 1


async def test_with_no_copy_the_warning_promises_none(tmp_path, caplog):
    assert await Lessons(tmp_path / "MEMORY.md").recall() == ""
    (warning,) = caplog.messages
    assert warning.startswith("No lessons: ")
    assert "MEMORY.md" in warning


async def test_a_hanging_service_is_not_waited_for_on_every_turn(service):
    service.fault = "hang"
    lessons = Lessons(service.url, timeout=0.5)
    assert [await lessons.recall() for _ in range(3)] == ["", "", ""]
    assert len(service.requests) <= 1


async def test_the_cache_serves_a_process_that_starts_while_the_service_is_down(service, tmp_path):
    await Lessons(service.url, cache_dir=tmp_path / "cache").recall("../support")
    service.fault = {"status": 503}
    assert await Lessons(service.url, cache_dir=tmp_path / "cache").recall("../support") == prompt_text(
        LESSONS
    )
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


async def test_a_file_is_read_anew_and_may_go_missing(memory):
    lessons = Lessons(memory)
    memory.write_text(render_memory("support", LESSONS[:1]), encoding="utf-16", newline="\r\n")
    assert await lessons.recall() == prompt_text(LESSONS[:1])
    memory.unlink()
    assert (await lessons.recall(), await Lessons(memory).recall()) == (prompt_text(LESSONS[:1]), "")


async def test_a_file_that_is_no_export_gives_no_text_and_says_so(tmp_path, caplog):
    path = tmp_path / "MEMORY.md"
    path.write_text("# Notes\n- Check the order id.\n")
    assert await Lessons(path).recall() == ""
    assert "is not from `afterwit lessons export`" in caplog.text


class RecordedSpan(trace.NonRecordingSpan):
    """Stands in for the SDK's span, behind OpenTelemetry's own API."""

    def is_recording(self):
        return True

    def set_attributes(self, attributes):
        self.attributes = attributes


def test_in_a_span_it_withholds_by_the_spans_trace_and_records_that_on_the_span(memory):
    lessons, seen = Lessons(memory, withhold=0.5), set()
    for number in range(1, 20):
        with trace.use_span(RecordedSpan(trace.SpanContext(number, 1, is_remote=False))) as span:
            text = run_sync(lessons.recall("support"))
        withheld = [each.lesson_id for each in LESSONS if is_withheld(f"{number:032x}", each.lesson_id, 0.5)]
        shown = [each for each in LESSONS if each.lesson_id not in withheld]
        assert text == prompt_text(shown)
        assert span.attributes == {
            "afterwit.lessons.shown": [each.lesson_id for each in shown],
            "afterwit.lessons.withheld": withheld,
            "afterwit.lessons.text_versions": text_versions_of(LESSONS),
        }
        seen.add(len(withheld))
    assert seen == {0, 1, 2}
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False))):
        assert run_sync(Lessons(memory, withhold=1).recall("support")) == prompt_text(LESSONS)
