import json

import pytest

from afterwit.cli.display import describe
from afterwit.ingest.otlp import span_records
from tests.support.assembly import NOW, Partition
from tests.support.spans import retried
from tests.support.turns import call, numbered, plain_turn, reply, request

TURN = plain_turn("a", calls=1)
YESTERDAY = NOW - 86400


def other_traffic(partition, at, turns=20):
    for _ in range(turns):
        partition.send(*plain_turn(f"other-{len(partition.log)}", calls=1), at=at)
    return [reflection for reflection in partition.reflections() if reflection.telemetry_ref.trace_id == "a"]


def test_a_quiet_turn_is_incomplete_after_the_idle_timeout():
    partition = Partition().send(*TURN[:3])
    assert partition.wait(299).reflections() == []
    assert [reflection.outcome for reflection in partition.wait(5).reflections()] == ["incomplete"]


def test_a_backlog_from_yesterday_cuts_no_turn_short():
    partition = Partition().send(*TURN[:3], at=YESTERDAY)
    assert other_traffic(partition, YESTERDAY + 200) == []
    assert partition.send(*TURN[3:], at=YESTERDAY + 250).steps() == [[1, 2, 3, 4]]


def test_in_a_backlog_turns_expire_on_record_time():
    partition = Partition().send(*TURN[:3], at=YESTERDAY)
    assert other_traffic(partition, YESTERDAY + 1) == []
    assert [each.outcome for each in other_traffic(partition, YESTERDAY + 400, turns=600)] == ["incomplete"]


def test_timestamps_from_the_future_expire_nothing():
    partition = Partition().send(*TURN[:3], at=YESTERDAY)
    assert other_traffic(partition, NOW + 3000) == []


def test_one_bad_timestamp_in_a_backlog_expires_nothing():
    partition = Partition().send(*TURN[:3], at=YESTERDAY)
    for _ in range(20):
        other_traffic(partition, NOW, turns=1)
        assert other_traffic(partition, YESTERDAY, turns=9) == []
    assert partition.assembler.open_turns == 1


def test_a_live_producer_whose_clock_is_behind_keeps_its_turns_whole():
    partition = Partition()
    for second, event in enumerate(TURN):
        partition.send(event, at=YESTERDAY + 100 * second).wait(100)
    assert partition.steps() == [[1, 2, 3, 4]]


def test_an_endless_turn_is_published_once_at_the_maximum_age_and_frees_the_offset():
    partition = Partition(max_turn_age=1000).send(*numbered("a", request()))
    for step in range(2, 60, 2):
        partition.send(*numbered("a", *call("poll", n=step), start=step)).wait(100)
    assert [reflection.outcome for reflection in partition.reflections()] == ["incomplete"]
    assert partition.assembler.checkpoint().offset == len(partition.log)


@pytest.mark.parametrize("first_stamp", [NOW + 600, 1])
def test_a_bad_time_on_the_very_first_record_does_not_age_its_turn(first_stamp):
    partition = Partition().send(TURN[0], at=first_stamp).wait(1)
    for event in TURN[1:]:
        partition.send(event).wait(1)
    assert partition.steps() == [[1, 2, 3, 4]]


def test_at_the_partitions_end_another_producers_clock_expires_nothing():
    partition = Partition().send(*TURN[:3], at=NOW - 600).wait(1)
    partition.send(plain_turn("punctual")[0]).wait(1)
    assert partition.send(*TURN[3:], at=NOW - 598).steps() == [[1, 2, 3, 4]]


@pytest.mark.parametrize("skew", [3600, -3600])
def test_bursts_from_a_host_whose_clock_is_off_cut_no_turn_of_a_backlog(skew):
    """Forty minutes of two-minute turns. The other host sends 64 events every ten minutes."""
    timed = []
    for second in range(2400):
        turn = plain_turn(f"t{second}", calls=1)
        timed += [(second + 40 * step, 0, event) for step, event in enumerate(turn)]
    for second in range(300, 2400, 600):
        for number in range(16):
            *start, end = plain_turn(f"off-{second}-{number}", calls=1)
            timed += [*((second, skew, event) for event in start), (second + 100, skew, end)]
    partition = Partition()
    for second, offset, event in sorted(timed, key=lambda each: each[:2]):
        partition.send(event, at=YESTERDAY + second + offset)
    assert partition.wait(1).steps() == [[1, 2, 3, 4]] * (2400 + 64)


@pytest.mark.parametrize(
    "waiting", [call("ask")[0], {"operation": "approval_requested"}, {"operation": "agent_message"}]
)
def test_a_turn_that_visibly_waits_has_a_longer_timeout(waiting):
    start, rest = numbered("a", request(), waiting), numbered("a", *call("pay", "refused"), reply(), start=3)
    (reflection,) = Partition().send(*start).wait(301).wait(3000).send(*rest).reflections()
    assert (reflection.outcome, reflection.failure_path[-1].tool) == ("replied", "pay")
    assert [each.outcome for each in Partition().send(*start).wait(3601).reflections()] == ["incomplete"]
    assert len(Partition(wait_timeout=400).send(*start).wait(401).reflections()) == 1


def test_a_turn_that_has_stopped_waiting_has_the_idle_timeout_again():
    partition = Partition().send(*TURN[:2]).wait(400).send(TURN[2])
    assert [each.outcome for each in partition.wait(301).reflections()] == ["incomplete"]


@pytest.mark.parametrize(("fields", "turns"), [({"wants_tools": True}, 0), ({}, 1)])
def test_a_trace_whose_last_span_asked_for_a_tool_is_waiting(fields, turns):
    span = {"trace_id": "a", "operation": "otel_span", "span_id": "1", "parent_span_id": "0", "role": "model"}
    assert len(Partition().send(span | fields).wait(301).assembler.ended) == turns


def test_turns_that_lose_events_to_retention_are_marked_and_whole_ones_are_not():
    spans = [json.loads(value) for _, value in span_records(retried().protobuf())]
    partition = Partition().send(*plain_turn("straddles")[:2])
    partition.assembler.note_gap()
    events = [
        *plain_turn("headless")[3:],
        *plain_turn("straddles")[4:],
        *plain_turn("whole"),
        spans[0],
        *spans[2:],
    ]
    partition.send(*events, at=NOW + 1, now=NOW + 1)
    found = {each.telemetry_ref.trace_id: each for each in partition.wait(9).reflections()}
    lost = {name: each.cut and each.cut.events for name, each in found.items()}
    assert lost == {"headless": 3, "straddles": 1, "whole": None, spans[0]["trace_id"]: 1}
    assert [name for name, each in found.items() if not each.unread] == ["whole"]
    assert [describe(found[name])[0] for name in ("headless", "whole")] == ["?", "✓"]
