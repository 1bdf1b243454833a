import json

import pytest

from afterwit.ingest.otlp import span_records
from afterwit.turns.assembly import limit_open_turns
from tests.support.assembly import Partition
from tests.support.spans import Trace
from tests.support.turns import call, numbered, plain_turn, reply, request


def long_turn(trace_id, calls, failing, padding=""):
    events = [request()]
    for number in range(1, calls + 1):
        error = f"failure of call {number}" if number in failing else None
        events += call("search", error, result=f"page {number} {padding}", page=number)
    return numbered(trace_id, *events, reply())


@pytest.mark.parametrize("limit", [{"max_turn_events": 500}, {"max_turn_bytes": "200KiB"}])
def test_an_oversized_turn_keeps_its_ends_and_its_first_and_last_failures(limit):
    failing = range(100, 2900, 10)
    events = long_turn("a", 3000, failing)
    (whole,) = Partition().send(*events).reflections()
    (cut,) = Partition(**limit).send(*events).reflections()
    assert whole.cut is None
    assert (cut.reflection_id, cut.outcome) == (whole.reflection_id, "replied")
    assert (cut.tool_calls, cut.failures) == (3000, len(failing))
    assert cut.failure_path[0].call == 100
    assert cut.failure_path[-1].call == 2890
    assert all(failure.error == f"failure of call {failure.call}" for failure in cut.failure_path)
    assert cut.cut.failures == len(failing) - len(cut.failure_path) > 0


def test_a_turn_of_real_size_is_not_cut():
    (reflection,) = Partition().send(*long_turn("a", 100, {50}, "word " * 6000)).reflections()
    assert reflection.cut is None


def test_an_endless_turn_stays_within_its_limit():
    partition = Partition(max_turn_bytes="1MiB")
    for event in long_turn("a", 300, {7}, "word " * 20_000)[:-1]:
        assert partition.send(event).assembler.open_bytes <= 1 << 20


def test_clipping_keeps_a_hidden_failure_and_makes_no_false_loop():
    hidden = json.dumps({"log": "word " * 30_000, "isError": True})
    same_start = [event for n in range(4) for event in call("read", result="word " * 30_000 + str(n))]
    events = numbered("a", request(), *call("run", result=hidden), *same_start, reply())
    (reflection,) = Partition(max_turn_bytes="256KiB").send(*events).reflections()
    assert reflection.cut is not None
    assert [failure.tool for failure in reflection.failure_path] == ["run"]
    assert reflection.loops == []


def test_a_cut_turn_sent_twice_is_published_once():
    events = long_turn("a", 1000, {5})
    partition = Partition(max_turn_events=200).send(*events, *events).wait(1000)
    assert len(partition.turns()) == 1


def test_at_the_overall_limit_the_largest_turn_is_cut_and_the_others_stay_whole():
    small, large = plain_turn("small"), long_turn("large", 200, {3}, "word " * 2000)
    one, other = Partition().send(*small[:-1]), Partition().send(*large[:-1])
    limit_open_turns([one.assembler, other.assembler], 1 << 20)
    assert one.assembler.open_bytes + other.assembler.open_bytes < 1 << 20
    assert one.send(small[-1]).reflections()[0].cut is None
    (reflection,) = other.send(large[-1]).reflections()
    assert (reflection.outcome, reflection.tool_calls, reflection.failures) == ("replied", 200, 1)
    assert reflection.cut is not None


def test_when_only_small_turns_fill_the_limit_the_quietest_end_as_incomplete():
    partition = Partition()
    for number in range(500):
        partition.send(plain_turn(f"t{number}")[0]).wait(0.1)
    limit_open_turns([partition.assembler], 100_000)
    evicted = partition.reflections()
    assert partition.assembler.open_bytes <= 100_000
    assert [each.telemetry_ref.trace_id for each in evicted] == [f"t{n}" for n in range(len(evicted))]
    assert partition.counts == {"evicted": 500 - partition.assembler.open_turns}


def test_records_past_the_size_and_nesting_limits_are_unreadable():
    def nested(depth):
        return b'{"trace_id":"a","operation":"x","arguments":' + b"[" * depth + b"]" * depth + b"}"

    large = {"trace_id": "a", "operation": "x", "text": "x" * 70_000}
    partition = Partition(max_record_bytes="64KiB").send(large, nested(150), nested(250), nested(20_000))
    causes = [(record.offset, problem.cause) for record, problem in partition.assembler.unreadable]
    assert causes == [(0, "too_large"), (2, "too_deep"), (3, "too_deep")]


def test_every_span_that_is_cut_is_counted():
    trace = Trace()
    run = trace.agent(None, 0, 9000)
    for number in range(1000):
        trace.tool(run, 2 * number + 1, 2 * number + 2, "read", error="no" if number % 40 == 0 else None)
    root, *children = (value for _, value in span_records(trace.protobuf()))
    partition = Partition(max_turn_events=300).send(*children, root).wait(9)
    (buffer,) = partition.assembler.ended
    kept = sum(b"otel_span" in record for record in buffer.records)
    (reflection,) = partition.reflections()
    assert reflection.cut.events == 1001 - kept > 500
