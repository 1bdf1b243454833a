"""Repeats, disorder, stragglers and reused ids each have one result."""

from itertools import permutations

import pytest

from tests.support.assembly import NOW, Partition
from tests.support.turns import call, numbered, plain_turn, reply, request, timed_out_twice, unnumbered

TURN = plain_turn("a", calls=1)


def span(span_id, parent=None, end=10, **fields):
    links = {"parent_span_id": parent} if parent else {"root": True}
    return {"trace_id": "s", "operation": "otel_span", "span_id": span_id, "timestamp": end} | links | fields


def test_a_turn_ends_at_its_marker_and_not_before():
    partition = Partition().send(*TURN[:-1])
    assert partition.steps() == []
    assert partition.send(TURN[-1]).steps() == [[1, 2, 3, 4]]


def test_every_order_of_arrival_gives_the_same_turn_and_leaks_nothing():
    expected = Partition().send(*timed_out_twice()).reflections()
    for events in permutations(timed_out_twice()):
        partition = Partition().send(*events)
        assert partition.reflections() == expected
        assert partition.assembler.open_turns == partition.assembler.open_bytes == 0
        assert partition.assembler.checkpoint().unpublished == {}


def test_steps_with_gaps_of_their_own_end_after_the_grace():
    partition = Partition().send(*[event | {"step": event["step"] * 10} for event in TURN])
    assert partition.wait(1).steps() == []
    assert partition.wait(1.5).steps() == [[10, 20, 30, 40]]


def test_a_repeat_within_a_turn_counts_once():
    partition = Partition().send(*TURN[:3], TURN[1], TURN[3])
    assert partition.steps() == [[1, 2, 3, 4]]
    assert partition.counts == {"repeat": 1}


def test_equal_events_with_no_step_or_time_are_the_agent_doing_it_twice():
    (reflection,) = Partition().send(*unnumbered(timed_out_twice())).reflections()
    assert reflection.failures == 2


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("again", [TURN[-1:], TURN[1:], TURN])
def test_a_repeat_after_the_end_makes_no_second_turn(again, restart):
    partition = Partition().send(*TURN)
    assert len(partition.turns()) == 1
    if restart:
        partition.restart()
    assert partition.send(*again).wait(1000).steps() == []
    assert partition.counts == {"repeat": len(again)}


@pytest.mark.parametrize("marker", [unnumbered(TURN)[-1], TURN[-1] | {"text": "written anew"}])
def test_the_marker_alone_again_is_late_even_if_it_is_no_exact_repeat(marker):
    partition = Partition().send(*(TURN if "step" in marker else unnumbered(TURN)), marker)
    assert len(partition.wait(1000).turns()) == 1
    assert partition.counts == {"late": 1}


def test_a_repeat_of_an_earlier_turn_does_not_end_the_next_one():
    first = numbered("a", request("one"), reply(), timestamp=NOW)
    second = numbered("a", request("two"), *call("search"), reply(), timestamp=NOW + 5)
    partition = Partition().send(*first, *second[:2], first[-1], *second[2:], *first)
    assert partition.steps() == [[1, 2], [1, 2, 3, 4]]
    assert partition.counts == {"repeat": 3, "reused_id": 1}


@pytest.mark.parametrize("limit", [{"repeat_window": 10}, {"repeat_window_records": 40}])
def test_past_the_window_a_repeat_is_a_new_turn_with_the_same_id(limit):
    partition = Partition(**limit).send(*TURN)
    (first,) = partition.turns()
    for number in range(50):
        partition.send(*plain_turn(f"other-{number}", calls=1)).wait(1)
    partition.turns()
    assert partition.assembler.checkpoint().read_from > len(partition.log) - 80
    assert [turn.reflection_id for turn in partition.send(*TURN).turns()] == [first.reflection_id]


def test_a_missing_step_that_comes_after_the_grace_is_late():
    partition = Partition().send(*TURN[:2], TURN[3]).wait(3)
    assert partition.steps() == [[1, 2, 4]]
    assert partition.send(TURN[2]).wait(1000).steps() == []
    assert partition.counts == {"late": 1}


def test_events_after_the_marker_that_never_become_a_turn_are_late():
    partition = Partition().send(*TURN, *numbered("a", *call("log"), start=5))
    assert partition.wait(1000).steps() == [[1, 2, 3, 4]]
    assert partition.counts == {"late": 2}
    assert partition.assembler.checkpoint().unpublished == {}


def test_stragglers_stay_out_of_the_next_turn():
    second = numbered("a", request("two"), reply("two"))
    partition = Partition().send(*TURN, *numbered("a", *call("log"), start=5), *second)
    assert partition.steps() == [[1, 2, 3, 4], [1, 2]]


@pytest.mark.parametrize("start", [1, 5])
@pytest.mark.parametrize("opening", [[request("two")], call("other")])
def test_a_trace_id_used_again_gives_a_second_turn_with_its_own_id(start, opening):
    second = numbered("a", *opening, *call("search", page=0), reply(), start=start)
    first, again = Partition().send(*TURN, *second).turns()
    assert len(again.events) == len(second)
    assert first.reflection_id != again.reflection_id


def test_a_request_that_starts_the_steps_again_ends_an_unfinished_turn():
    partition = Partition().send(*TURN[:2], *numbered("a", request("two"), reply()))
    assert [reflection.outcome for reflection in partition.reflections()] == ["incomplete", "replied"]


def test_turn_ids_keep_a_traces_turns_apart():
    one, two = ([event | {"turn_id": name} for event in TURN] for name in "12")
    turns = Partition().send(*[event for pair in zip(one, two, strict=True) for event in pair]).turns()
    assert [(turn.turn_id, len(turn.events)) for turn in turns] == [("1", 4), ("2", 4)]


@pytest.mark.parametrize("restart", [False, True])
def test_the_rest_of_a_turn_that_timed_out_is_late_and_the_next_turn_is_not(restart):
    partition = Partition(wait_timeout=300).send(*TURN[:2]).wait(301)
    assert [reflection.outcome for reflection in partition.reflections()] == ["incomplete"]
    if restart:
        partition.restart()
    assert partition.send(*TURN[2:]).steps() == []
    assert partition.counts == {"late": 2}
    assert partition.send(*numbered("a", *call("search"), reply("two"), start=5)).steps() == [[5, 6, 7]]


def test_own_records_are_counted_and_junk_is_reported():
    partition = Partition().send({"operation": "reflection_created"}, b"{", b"", b"[]", {"trace_id": "a"})
    assert partition.counts == {"own": 1}
    causes = [(record.offset, problem.cause) for record, problem in partition.assembler.unreadable]
    assert causes == [(1, "not_json"), (2, "empty"), (3, "not_an_event"), (4, "not_an_event")]


def test_spans_end_a_grace_after_a_root_that_overtook_its_children():
    partition = Partition().send(span("root")).wait(3).send(span("child", "root"), span("child", "root", x=1))
    assert partition.wait(4).assembler.ended == []
    assert [len(buffer.records) for buffer in partition.wait(2).assembler.ended] == [2]
    partition.send(span("root", x=1), span("slow", "root"))
    assert partition.counts == {"repeat": 2, "late": 1}


def test_spans_wait_for_a_second_run_that_is_still_going():
    partition = Partition().send(span("one"), span("tool", "two")).wait(60)
    assert partition.assembler.ended == []
    assert [len(buffer.records) for buffer in partition.send(span("two")).wait(6).assembler.ended] == [3]


def test_a_run_whose_first_spans_timed_out_gets_no_second_reflection():
    tool = {"role": "tool", "tool": "search", "result": "found it"}
    partition = Partition().send(span("first", "run", **tool)).wait(301)
    assert len(partition.turns()) == 1
    partition.send(span("second", "run", 400, **tool), span("run", None, 401, role="agent", text="Done."))
    assert partition.wait(6).turns() == []


@pytest.mark.parametrize(
    "rest",
    [
        [TURN[2], TURN[2], TURN[3]],
        [TURN[3], TURN[2]],
        [TURN[2] | {"step": 2}, TURN[3]],
        [*TURN[2:], *TURN],
    ],
)
def test_a_turn_that_timed_out_gets_no_second_record_however_its_rest_comes(rest):
    partition = Partition(wait_timeout=300).send(*TURN[:2]).wait(301).send(*rest).wait(301)
    assert [reflection.outcome for reflection in partition.reflections()] == ["incomplete"]


@pytest.mark.parametrize("again", [TURN, TURN[-1:]])
def test_a_trailing_event_does_not_hide_a_repeat(again):
    partition = Partition().send(*TURN, {"trace_id": "a", "operation": "usage"}, *again).wait(301)
    assert len(partition.turns()) == 1


def test_equal_events_with_their_keys_in_another_order_are_repeats():
    respelled = [dict(reversed(event.items())) for event in TURN]
    partition = Partition().send(TURN[0], respelled[0], TURN[1], respelled[1], *TURN[2:], *respelled)
    assert partition.wait(301).steps() == [[1, 2, 3, 4]]


def test_an_old_marker_that_is_repeated_early_does_not_end_a_turn_whose_steps_start_again():
    second = numbered("a", request("two"), *call("pay"), *call("send"), reply("two"))
    assert Partition().send(*TURN, second[0], TURN[-1], *second[1:]).steps() == [
        [1, 2, 3, 4],
        [1, 2, 3, 4, 5, 6],
    ]


def test_a_request_ends_a_crashed_turn_that_had_none():
    partition = Partition().send(*timed_out_twice("a")[:-1], *TURN)
    assert [(each.outcome, each.failures) for each in partition.reflections()] == [
        ("incomplete", 2),
        ("replied", 0),
    ]


def test_two_turns_within_one_second_of_coarse_timestamps_stay_two():
    turns = [unnumbered(numbered("a", request(text), reply(text), timestamp=NOW)) for text in "12"]
    assert len(Partition().send(*turns[0], *turns[1]).turns()) == 2


def test_the_grace_lasts_while_missing_steps_keep_coming():
    partition = Partition()
    for event in reversed(plain_turn("a", calls=5)):
        partition.send(event).wait(1.5)
    assert partition.steps() == [list(range(1, 13))]


def test_a_request_repeated_after_a_long_gap_in_a_backlog_stays_in_its_turn():
    partition = Partition().send(*TURN[:2], at=NOW - 400).send(TURN[0], *TURN[2:])
    assert partition.steps() == [[1, 2, 3, 4]]


def late_offsets(partition):
    return [record.offset for record, problem in partition.assembler.unreadable if problem.cause == "late"]


@pytest.mark.parametrize("restart", [False, True])
def test_each_late_event_is_given_out_once_with_its_own_offset(restart):
    partition = Partition().send(*TURN[:2], TURN[3]).wait(3)
    partition.turns()
    partition.send(TURN[2], *numbered("a", *call("log"), start=5))
    given = late_offsets(partition)
    partition.assembler.unreadable.clear()
    if restart:
        partition.restart()
    given += late_offsets(partition.wait(5000))
    assert given == [3, 4, 5]
    assert late_offsets(partition.restart().wait(5000)) == []


@pytest.mark.parametrize(
    ("events", "unread"),
    [
        (TURN[2:], "the turn's start"),
        (TURN[3:], "the turn's start"),
        (numbered("a", *call("search"), reply()), None),
        (numbered("a", request("one"), reply(), start=70), None),
        ([unnumbered(TURN)[1], *numbered("a", call("search")[1], reply(), start=2)], None),
        (unnumbered(TURN)[1:], None),
    ],
)
def test_a_turn_whose_first_steps_never_came_is_unread(events, unread):
    (reflection,) = Partition().send(*events).wait(9).reflections()
    assert (reflection.unread, reflection.reason == "clean") == (unread, not unread)
