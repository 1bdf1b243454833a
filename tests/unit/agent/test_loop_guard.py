from afterwit.agent import LoopGuard


def test_the_third_identical_call_gets_a_prompt_naming_the_tool_and_the_count():
    events = []
    guard = LoopGuard(on_event=events.append)
    spellings = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, '{"b": 2, "a": 1}', {"a": 1, "b": 2}]
    first, second, third, fourth = (guard.observe("search", each, []) for each in spellings)
    assert (first, second) == (None, None)
    assert "`search` 3 times" in third
    assert "`search` 4 times" in fourth
    assert [(event["tool"], event["count"]) for event in events] == [("search", 3), ("search", 4)]


def test_polling_is_no_loop_while_its_result_changes_however_deep():
    guard = LoopGuard()
    assert not any(guard.observe("poll", {}, ["row"] * 20_000 + [done]) for done in range(4))


def test_hidden_arguments_never_match():
    guard = LoopGuard()
    assert not any(guard.observe("search", None, "same") for _ in range(4))


def test_equal_errors_and_cyclic_arguments_count():
    guard, arguments = LoopGuard(), {}
    arguments["self"] = arguments
    nudges = [guard.observe("search", arguments, TimeoutError("slow")) for _ in range(3)]
    assert [bool(nudge) for nudge in nudges] == [False, False, True]


def test_a_shared_guard_counts_each_turn_apart(tracer):
    guard = LoopGuard()
    for _ in range(3):
        with tracer.turn():
            assert guard.observe("search", {}, "same") is None


def test_the_guard_and_the_miner_see_the_same_loop(tracer, mined):
    guard = LoopGuard()
    with tracer.turn("Find it"):
        for _ in range(3):
            with tracer.call("search", {"q": "x"}) as call:
                call.result = "nothing"
            guard.observe("search", {"q": "x"}, call.result)
    reflection = mined()
    assert ([(loop.tool, loop.count) for loop in reflection.loops]) == [("search", 3)]
    assert reflection.corrections.escapes == 1
