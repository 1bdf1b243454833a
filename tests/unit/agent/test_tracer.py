import asyncio
import dataclasses
import inspect
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from afterwit.agent import Tracer, current_turn
from afterwit.ingest.history import history_of
from afterwit.turns.events import read_envelope
from afterwit.turns.turn import Turn


def test_a_turn_is_numbered_events_from_request_to_reply(tracer, traced):
    @tracer.tool
    def search(query, limit=5):
        return [query] * limit

    with tracer.turn("Refunds?", session_id="s1") as turn:
        assert search("a", limit=2) == ["a", "a"]
        turn.reply("Done")
    request, started, completed, reply = events = traced()
    assert [event["step"] for event in events] == [1, 2, 3, 4]
    assert {(event["trace_id"], event["agent"]) for event in events} == {(turn.trace_id, "support")}
    assert all(event["timestamp"] > 1e9 for event in events)
    assert (request["operation"], request["kind"], request["text"]) == (
        "request_received",
        "user",
        "Refunds?",
    )
    assert (started["tool"], started["arguments"]) == ("search", {"query": "a", "limit": 2})
    assert (completed["call_id"], completed["result"]) == (started["call_id"], ["a", "a"])
    assert (reply["operation"], reply["text"], current_turn()) == ("reply_ready", "Done", None)


def test_an_exception_fails_the_call_and_the_turn_and_still_reaches_the_agent(tracer, mined):
    with pytest.raises(TimeoutError), tracer.turn("Hi"), tracer.call("search", '{"q": 1}'):
        raise TimeoutError("no answer")
    reflection = mined()
    assert (reflection.outcome, reflection.failure_path[0].error) == ("error", "TimeoutError: no answer")


async def test_a_cancelled_turn_ends_as_an_error(tracer, traced):
    async def agent():
        async with tracer.turn("Hi"):
            await tracer.tool(asyncio.sleep)(60)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(agent(), 0.01)
    *_, failed, reply = traced()
    assert (failed["error"], reply["ok"], reply["fatal_error"]) == ("CancelledError", False, "CancelledError")


@pytest.mark.parametrize(
    ("ending", "outcome"), [("reply", "replied"), ("fail", "error"), ("pause", "paused")]
)
def test_the_ending_sets_the_outcome(tracer, mined, ending, outcome):
    with tracer.turn("Hi") as turn:
        getattr(turn, ending)("text")
    assert mined().outcome == outcome


async def test_turns_in_tasks_and_threads_do_not_mix_even_in_one_trace(tracer, traced):
    echo = tracer.tool(lambda value: value, name="echo")

    async def in_task(number):
        with tracer.turn(str(number), trace_id="shared"):
            for _ in range(5):
                await asyncio.to_thread(echo, number)

    def in_thread(number):
        with tracer.turn(str(number), trace_id="shared") as turn, ThreadPoolExecutor(3) as pool:
            list(pool.map(turn.bind(echo), [number] * 5))

    await asyncio.gather(*map(in_task, range(10)), *(asyncio.to_thread(in_thread, n) for n in range(10, 20)))
    for request in traced("request_received"):
        events = [event for event in traced() if event["turn_id"] == request["turn_id"]]
        assert [event["step"] for event in events] == list(range(1, 13))
        assert {str(event["result"]) for event in events if "result" in event} == {request["text"]}


def test_arguments_and_results_are_recorded_as_they_were(tracer, traced):
    @tracer.tool(omit=["password"])
    def fill(ctx, items, *more, password):
        items.append(1)
        return items

    items = []
    with tracer.turn():
        assert fill(object(), items, 7, password="x") is items
        items.append(2)
    assert traced("tool_call_started")[0]["arguments"] == {"items": [], "more": [7]}
    assert traced("tool_call_completed")[0]["result"] == [1]


class Hostile(Exception):
    def __repr__(self):
        raise RuntimeError

    __str__ = __repr__


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def cyclic():
    value = {"items": []}
    value["items"].append(value)
    return value


def nested(levels, width):
    value = "x"
    for _ in range(levels):
        value = [value] * width
    return value


AWKWARD = {
    "hostile error": Hostile,
    "unprintable": Unprintable,
    "cyclic": cyclic,
    "deep": lambda: nested(5000, 1),
    "exponential": lambda: nested(30, 10),
    "huge text": lambda: "\0" * 5_000_000,
    "many texts": lambda: {f"{n:\0>290}": "\0" * 40_000 for n in range(200)},
    "huge number": lambda: 10**9000,
    "odd": lambda: {(1, 2): float("nan"), None: b"\xff", "\ud800": {"\udfff"}},
    "lock": threading.Lock,
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_values_pass_unchanged_and_make_readable_records(tracer, trace_file, kind):
    value = AWKWARD[kind]()
    with tracer.turn(value, trace_id="\ud800" * 5000) as turn:
        assert tracer.tool(lambda given: given)(value) is value
        turn.reply(value)
    assert tracer.flush()
    records = trace_file.read_bytes().splitlines()
    assert (len(records), tracer.dropped) == (4, 0)
    assert all(len(record) < 900_000 and read_envelope(record) for record in records)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=15,
    )
)
def test_plain_json_is_recorded_exactly(tracer, traced, value):
    with tracer.turn(), tracer.call("tool") as call:
        call.result = value
    assert traced()[-2]["result"] == value


def test_models_show_their_fields_and_an_error_behind_a_huge_field_survives(tracer, traced):
    class Login(BaseModel):
        user: str
        key: SecretStr

    @dataclasses.dataclass
    class Page:
        rows: list
        error: str

    with tracer.turn(), tracer.call("fetch", Login(user="ann", key="hunter2")) as call:
        call.result = Page(["row"] * 100_000, "cut short")
    _, started, completed, _ = traced()
    assert started["arguments"]["user"] == "ann"
    assert "hunter2" not in json.dumps(started)
    assert completed["result"]["error"] == "cut short"


async def test_the_decorator_keeps_the_signature_and_the_kind(tracer, traced):
    async def fetch(url: str, tries: int = 2) -> str:
        """Fetches."""
        return url

    def lines():
        yield "a"
        raise OSError("torn")

    async def chunks():
        yield (yield "b")

    wrapped = tracer.tool(fetch)
    assert (inspect.signature(wrapped), wrapped.__doc__) == (inspect.signature(fetch), "Fetches.")
    assert inspect.iscoroutinefunction(wrapped)
    with tracer.turn():
        assert await tracer.tool(lambda: fetch("u"))() == "u"
        stream = tracer.tool(chunks)()
        assert [await anext(stream), await stream.asend("c")] == ["b", "c"]
        await stream.aclose()
        with pytest.raises(OSError, match="torn"):
            list(tracer.tool(lines)())
        rest = tracer.tool(lambda: iter("xy"))()
    assert list(rest) == ["x", "y"]
    assert traced("tool_call_completed")[0]["result"] == "u"
    assert [event["tool"] for event in traced("tool_call_failed")] == ["lines"]


def test_a_tool_outside_a_turn_runs_untraced_with_one_warning(tracer, traced, caplog):
    assert [tracer.tool(abs)(-1), tracer.tool(abs)(-2)] == [1, 2]
    assert (traced(), len(caplog.messages)) == ([], 1)


def test_events_after_the_end_are_counted_and_start_no_new_turn(tracer, traced):
    with tracer.turn() as turn:
        pass
    turn.emit("agent_message", text="late")
    assert (len(traced()), tracer.dropped) == (2, 1)


@pytest.mark.parametrize("bound", [{"max_events": 5}, {"max_bytes": 1000}])
def test_a_full_buffer_drops_and_counts_and_the_trace_marks_the_gap(tmp_path, bound):
    folder = tmp_path / "logs"
    folder.mkdir()
    with Tracer(file=folder / "t.jsonl", **bound) as tracer:
        folder.rename(tmp_path / "away")
        with tracer.turn("Hi"):
            for number in range(50):
                tracer.tool(abs)(number)
            assert not tracer.flush(0.05)
            kept, dropped = tracer.pending, tracer.dropped
            folder.mkdir()
            assert tracer.flush()
    *first, gap, reply = map(json.loads, (folder / "t.jsonl").read_text().splitlines())
    assert (len(first), kept + dropped, kept <= 5) == (kept, 101, True)
    assert (gap["operation"], gap["events"], reply["operation"]) == ("events_cut", dropped, "reply_ready")


@pytest.mark.parametrize("places", [{}, {"file": "x", "brokers": "127.0.0.1:1"}])
def test_a_tracer_needs_exactly_one_place_to_write(places):
    with pytest.raises(ValueError, match="brokers or file"):
        Tracer(**places)


FORKING = """
import multiprocessing, sys
from afterwit.agent import Tracer

tracer = Tracer(file=sys.argv[1])

def child():
    tracer.tool(abs)(1)
    with tracer.turn("child"):
        pass

with tracer.turn("parent"):
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
assert not {"litellm", "aiokafka", "aiohttp", "re2", "afterwit.mining"} & set(sys.modules)
"""


def test_parent_and_forked_child_each_flush_their_own_events_at_exit_with_no_heavy_import(trace_file):
    subprocess.run([sys.executable, "-c", FORKING, trace_file], check=True, timeout=60)
    events = [json.loads(line) for line in trace_file.read_text().splitlines()]
    assert sorted(event["text"] for event in events if "text" in event) == ["child", "parent"]
    assert len(events) == 4


def test_an_endless_timeout_is_allowed(tracer):
    with tracer.turn():
        pass
    assert tracer.close(float("inf"))


def test_the_user_and_the_history_are_no_part_of_the_id(tracer, traced):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    with tracer.turn("Refunds?", user_id=0, history=history):
        pass
    request, reply = traced()
    assert (request["history"], request["user_id"], reply["user_id"]) == (history, "0", "0")
    bare = {name: value for name, value in request.items() if name not in ("user_id", "history", "not_in_id")}
    assert Turn.from_documents([request]).reflection_id == Turn.from_documents([bare]).reflection_id


@pytest.mark.parametrize(
    ("history", "newest", "cut"),
    [
        ([], None, False),
        ([{"role": "user", "content": f"message {n}"} for n in range(50_000)], "message 49999", True),
        ([{"role": "user", "content": "word " * 100_000 + "end"}], "end", True),
        (({"role": "user", "content": "never read"} for _ in range(1)), None, True),
    ],
    ids=["first turn", "long", "large message", "iterator"],
)
def test_a_history_keeps_its_newest_messages_and_marks_a_cut(tracer, traced, history, newest, cut):
    with tracer.turn("Refunds?", history=history, instructions="Be kind. " * 10_000):
        pass
    request, _ = traced()
    kept = history_of(Turn.from_documents([request]))
    assert (request["text"], kept.cut) == ("Refunds?", cut)
    assert newest in kept.events[-1].text if newest else not kept.events
    assert len(json.dumps(request)) < 150_000


POOL = """
import multiprocessing, sys
from afterwit.agent import Tracer

tracer = Tracer(file=sys.argv[1])

def work(number):
    with tracer.turn("task") as turn:
        tracer.tool(abs)(number)
    turn.feedback(True)

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
        pool.map(work, range(40))
"""


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_pool_that_ends_its_workers_loses_no_event(trace_file, tmp_path, start):
    (script := tmp_path / "pool.py").write_text(POOL)
    subprocess.run([sys.executable, script, trace_file, start], check=True, timeout=60)
    assert len(trace_file.read_text().splitlines()) == 40 * 5


TERMINATED = """
import os, signal, sys, time
from afterwit.agent import Tracer, outbox

def own(*arguments):
    if callable(earlier):
        earlier(*arguments)
    sys.exit(7)

outbox._LINGER = 60
earlier = signal.signal(signal.SIGTERM, own) if sys.argv[2] == "before" else None
tracer = Tracer(file=sys.argv[1])
earlier = signal.signal(signal.SIGTERM, own) if sys.argv[2] == "after" else None
with tracer.turn("Hello") as turn:
    turn.reply("Bye")
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(30)
"""


@pytest.mark.parametrize(("own_handler", "code"), [("none", -15), ("before", 7), ("after", 7)])
def test_sigterm_loses_no_event_and_ends_the_program_as_it_would_have(trace_file, own_handler, code):
    ended = subprocess.run([sys.executable, "-c", TERMINATED, trace_file, own_handler], timeout=20)
    assert (ended.returncode, len(trace_file.read_text().splitlines())) == (code, 2)
