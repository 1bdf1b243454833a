import pytest

from afterwit.mining.calls.repeats import LoopCounter
from tests.support.mining import call, failed_call, mine, reply


def loops(*events):
    return [(loop.tool, loop.count) for loop in mine(*events, reply()).loops]


def signals(*events):
    return {signal.name for signal in mine(*events, reply()).signals}


def poll(result):
    return call("check_job", {"id": 7}, result)


def test_three_identical_calls_are_a_loop_and_two_are_not():
    assert loops(poll("queued"), poll("queued"), call("other", {})) == []
    assert loops(poll("queued"), call("other", {}), poll("queued"), poll("queued")) == [("check_job", 3)]


def test_polling_is_no_loop_while_its_result_changes():
    assert loops(*map(poll, ["a", "b", "a", "b", "a"])) == []


def test_polling_that_succeeds_is_no_loop_nor_is_the_waiting_between():
    waited = [
        part for state in ["queued"] * 4 + ["done"] for part in (call("sleep", {"s": 9}, ""), poll(state))
    ]
    assert signals(*waited).isdisjoint({"loop", "cycle"})
    assert loops(*waited[:-2]) == [("check_job", 4), ("sleep", 3)]


@pytest.mark.parametrize(
    "between", [call("scroll", {"by": 800}, "ok"), call("click", {"text": "Next"}, "ok")]
)
def test_one_action_between_reads_that_advance_is_no_loop(between):
    assert loops(*(part for page in "abcde" for part in (between, call("snapshot", {}, page)))) == []


def test_one_call_for_each_request_is_no_loop():
    again = {"operation": "user_message", "text": "And now?"}
    assert loops(poll("queued"), again, poll("queued"), again, poll("queued")) == []
    assert loops(again, poll("queued"), poll("queued"), poll("queued")) == [("check_job", 3)]


@pytest.mark.parametrize(
    "answer",
    [
        lambda n: poll({"rows": [], "meta": {"requestId": f"a{n}-9", "durationMs": n}}),
        lambda n: poll(f'{{"rows": [], "elapsed": 0.{n}}}'),
        lambda n: poll(f"Chunk ID: f{n}e\nWall time: 0.0{n} seconds\nOutput:\n"),
        lambda n: poll(f"0 rows in {n}ms"),
        lambda n: failed_call("check_job", f"Bad filter. Trace ID: 7f{n}", {"id": 7}),
    ],
)
def test_a_fresh_request_id_or_duration_hides_no_loop(answer):
    assert loops(*map(answer, range(3))) == [("check_job", 3)]


def test_a_count_or_a_new_id_in_the_result_is_a_change():
    assert loops(*(poll({"done": n, "took_ms": n}) for n in range(4))) == []
    assert loops(*(poll({"id": f"t-{n}"}) for n in range(4))) == []


def test_hidden_arguments_never_match_and_empty_ones_do():
    assert loops(*[call("list", None)] * 4) == []
    assert loops(*[call("list", "__REDACTED__")] * 4) == []
    assert loops(*[call("list", {})] * 4) == [("list", 4)]


def test_the_order_of_keys_makes_no_difference():
    spellings = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, '{"b": 2, "a": 1}']
    assert loops(*(call("get", arguments) for arguments in spellings)) == [("get", 3)]


def test_the_same_failure_three_times_is_a_loop():
    assert loops(*[failed_call("search", arguments={"q": "x"})] * 3) == [("search", 3)]


def test_a_loop_gives_the_turn_its_signature():
    reflection = mine(*[poll("queued")] * 3, reply(ok=False))
    assert reflection.signature == next(
        signal.signature for signal in reflection.signals if signal.name == "loop"
    )


def test_two_calls_in_rotation_are_a_cycle():
    there, back = call("open", {"page": 1}), call("back", {})
    assert "cycle" in signals(there, back, there, back)
    assert "cycle" not in signals(there, back, there, call("back", {}, "changed"))
    assert "cycle" not in signals(there, there, there, there)


def test_the_counter_starts_again_when_the_result_changes():
    counter = LoopCounter()
    assert [counter.observe("poll", {"id": 1}, result) for result in "aaabb"] == [1, 2, 3, 1, 2]
    assert [counter.observe("poll", None, "a") for _ in range(3)] == [1, 1, 1]


def test_the_counter_takes_any_object_and_forgets_old_calls():
    counter, odd = LoopCounter(), {1: object(), "a": {2}, "b": "\ud800"}
    assert [counter.observe("tool", odd, odd) for _ in range(2)] == [1, 2]
    for number in range(2000):
        counter.observe("tool", {"n": number}, "")
    assert counter.observe("tool", odd, odd) == 1
