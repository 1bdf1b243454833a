import math

import pytest

from afterwit.mining.detectors import DETECTORS
from afterwit.mining.priority import BIAS, HIGH_PRIORITY
from tests.support.mining import call, failed_call, mine, reply


def names(*events):
    return {signal.name for signal in mine(*events).signals}


def note(operation, **fields):
    return {"operation": operation, **fields}


CLEAN = [*call("search", {"q": "refunds"}, "Refunds take 120 days."), reply("Refunds take 120 days.")]


def test_a_plain_clean_turn_has_no_signal_and_a_low_priority():
    reflection = mine(CLEAN)
    assert (reflection.signals, reflection.signature) == ([], None)
    assert reflection.priority < HIGH_PRIORITY / 2


@pytest.mark.parametrize(
    "events",
    [
        [*failed_call("search"), reply()],
        [*call("poll", {}) * 3, reply()],
        [reply(ok=False)],
        call("search"),
        [reply("I don't have access to your calendar.")],
    ],
)
def test_a_turn_that_plainly_went_wrong_has_a_high_priority_and_a_signature(events):
    reflection = mine(events)
    assert reflection.priority >= HIGH_PRIORITY
    assert reflection.signature


def test_an_unrecovered_failure_ranks_above_a_recovered_one_and_that_above_none():
    turns = [[*failed_call("search"), *call(tool), reply()] for tool in ("cache", "search")] + [CLEAN]
    unrecovered, recovered, clean = (mine(turn).priority for turn in turns)
    assert unrecovered > recovered > clean


def test_the_listed_signals_add_up_to_the_priority():
    reflection = mine(failed_call("send_mail"), reply("Sorry, I could not send it."))
    odds = math.exp(BIAS + sum(signal.weight for signal in reflection.signals))
    assert reflection.priority == pytest.approx(odds / (1 + odds), abs=1e-3)


def test_no_weight_is_below_its_floor():
    assert all(each.weight >= (each.least_weight or 0) for each in DETECTORS.values())


@pytest.mark.parametrize(
    ("events", "text", "expected"),
    [
        (failed_call("issue_refund"), "Your refund has been issued.", True),
        (failed_call("issue_refund") + call("get_order"), "Done!", True),
        (failed_call("issue_refund") + call("issue_refund"), "Done!", False),
        (failed_call("issue_refund"), "I have tried, but the refund could not be issued.", False),
        (failed_call("exchange_items") + call("return_items"), "The return has been processed.", False),
        (call("return_items") + failed_call("exchange_items") + call("get_order"), "All set!", True),
        (failed_call("search") + call("search_cache"), "I have checked: it takes a week.", False),
    ],
)
def test_a_claim_of_success_after_an_unrecovered_failure_is_noticed(events, text, expected):
    assert ("false_success" in names(events, reply(text))) is expected


def test_a_refusal_by_rule_is_no_lack_of_means():
    assert names(reply("A delivered order cannot be cancelled.")) == set()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It costs $1,250.00.", False),
        ("In 2026, on 12/25.", False),
        ("Order 777.", False),
        ("It costs $980.", True),
    ],
)
def test_a_figure_that_no_source_holds_is_noticed(text, expected):
    events = [note("request_received", text="What does order 777 cost?"), *call("get", {}, {"price": 1250})]
    assert ("unsupported_numbers" in names(events, reply(text))) is expected


def test_a_weak_signal_alone_gives_no_signature():
    reflection = mine(call("search", {}, []), reply("It costs $980."))
    assert len(reflection.signals) == 2
    assert reflection.signature is None


@pytest.mark.parametrize("result", [[], "[]", "", "No results found.", {"hits": [], "total": 0}])
def test_an_empty_result_is_noticed(result):
    assert names(call("search", {}, result), reply()) == {"empty_results"}


def test_different_fatal_errors_have_different_signatures():
    errors = ["max turns (10) exceeded", "max turns (25) exceeded", "model returned 500"]
    first, second, third = (mine(reply(fatal_error=error)).signature for error in errors)
    assert first == second != third


def test_recalled_lessons_are_listed_once():
    recalls = [
        note("lessons_recalled", shown=["a"], withheld=["b", "c"]),
        note("lessons_recalled", shown=["a", "b"], text_versions=["a:1", 7]),
    ]
    assert mine(recalls, reply()).lessons.model_dump() == {
        "shown": ["a", "b"],
        "withheld": ["c"],
        "text_versions": ["a:1"],
    }


def test_corrections_are_summed_and_a_post_mortem_gives_the_signature():
    reflection = mine(
        *(note("reflection.critique", run=run, score=0.5, **{"pass": n}) for run, n in ["a1", "a2", "b1"]),
        note("reflection.loop.escaped", tool="poll", count=3),
        note("reflection.ceiling_exceeded", which="tries"),
        note("reflection.escalated", score=0.5),
        note("reflection.postmortem", lesson="Ask jane@example.com first.", category="made up"),
        reply(),
    )
    assert reflection.corrections.model_dump() == {
        "scores": [0.5] * 3,
        "revisions": 1,
        "escapes": 1,
        "escalations": 1,
        "ceilings": ["tries"],
        "postmortem": {"lesson": "Ask [REDACTED] first.", "category": "other"},
    }
    assert [signal.name for signal in reflection.signals if signal.signature == reflection.signature] == [
        "postmortem"
    ]


@pytest.mark.parametrize(
    "tool",
    ["return_items", "exchangeItems", "query_and_delete", "find_or_create", "list_delete", "set_status"],
)
def test_a_tool_that_changes_something_is_a_write(tool):
    assert "writes" in names(call(tool), reply())


@pytest.mark.parametrize(
    "tool", ["return_policy", "get_return_policy", "refund_status", "book_search", "check_for_update"]
)
def test_a_tool_that_only_tells_about_a_change_is_no_write(tool):
    assert "writes" not in names(call(tool), reply())


@pytest.mark.parametrize(
    ("tool", "annotations", "writes"),
    [
        ("send_preview", {"readOnlyHint": True, "destructiveHint": True}, False),
        ("get_ticket", {"readOnlyHint": False}, True),
        ("purge", {"destructiveHint": True}, True),
        ("send_mail", {"title": "Mail"}, True),
    ],
)
def test_a_tools_own_annotations_outweigh_its_name(tool, annotations, writes):
    request = note("request_received", tools=[{"name": tool, "annotations": annotations}])
    assert ("writes" in names(request, call(f"mcp__shop__{tool}"), reply())) is writes
