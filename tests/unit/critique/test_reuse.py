import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterwit.contracts.critique import Critique
from afterwit.contracts.state import CritiqueState
from afterwit.critique.prompt import Prompt
from afterwit.critique.reuse import apply_to, generalise
from afterwit.critique.rules import propose
from afterwit.settings.prompt import PromptSettings
from afterwit.text.redaction import Redactor
from tests.support.judging import turn
from tests.support.scripted_model import critique

TURN = turn(
    ("get_order", "HTTP 404 Not Found: order 88412907"),
    trace_id="trace-9f3c",
    text="Hi, this is Amara Okafor. Please tell me where it is and when it will come. "
    "It is for Mark and his zebrafish, so do not send it twice. 注文を取り消す",
    arguments={
        "order_id": "#W88412907",
        "path": "/srv/data/report.csv",
        "day": "2025-03-14",
        "title": "the long way back",
        "mode": "safe",
        "total": 1249.5,
        "people": {"Ingrid": 1},
        "body": '{"city": "Troms\\u00f8"}',
    },
)


def general(mined=TURN, **texts):
    shown = Prompt(PromptSettings(), Redactor()).messages(mined, 6000)[-1]["content"]
    return generalise(Critique.model_validate(critique(**texts)), mined, shown)


@pytest.mark.parametrize(
    "particular",
    [
        "trace-9f3c",
        "Amara Okafor",
        "amara's",
        "zebrafish",
        "Okafors",
        "Mark",
        "#W88412907",
        "88412907",
        "/srv/data/report.csv",
        "2025-03-14",
        "$1,249.50",
        "the long way back",
        "'safe'",
        "Ingrid",
        "Tromsø",
        "where it is and when it will come",
        "取り消す",
    ],
)
def test_a_text_with_a_value_from_the_turn_is_not_kept(particular):
    result = general(how=f"Confirm {particular} before calling the tool again.", why="The lookup failed.")
    assert (result.proposed_change.how, result.proposed_change.why) == ("", "The lookup failed.")


@pytest.mark.parametrize(
    "advice",
    [
        "Validate `order_id` before calling get_order, and treat HTTP 404 as final.",
        "Retry at most 3 times, 500 ms apart, with exponential backoff.",
        "Please tell the user when the order is not found.",
        "Don't guess the path; it's safe to ask.",
    ],
)
def test_general_advice_is_kept_word_for_word(advice):
    result = general(what=advice, rationale=advice)
    assert result.proposed_change.what == result.rationale == advice


def test_values_are_found_behind_the_escapes_of_a_clipped_text():
    large = turn(("get_order", "boom"), text=f"Dear\nAmara {'so ' * 100_000} <Okafor>")
    result = general(large, what="Ask amara.", why="It was okafor.", how="Add jitterbug to get_order.")
    assert dict(result.proposed_change).items() >= {"what": "", "why": ""}.items()
    assert result.proposed_change.how == "Add jitterbug to get_order."


def test_steps_of_the_other_turn_are_not_carried():
    result = general(how="Stop after the error at steps 2 and 3.", why="Step 3 shows it.", evidence=[2, 3])
    assert (result.proposed_change.how, result.proposed_change.why, result.evidence) == ("", "", [])


def test_the_rules_write_a_text_of_which_nothing_general_is_left():
    result = general(what="Refund Amara Okafor.", scope="tool")
    stored = CritiqueState(
        id="id", reflection_id="first", model="m", prompt_version="v", written_at=0, **dict(result)
    )
    by_rules = propose(TURN)
    reused = apply_to(stored, by_rules)
    assert (reused.proposed_change.what, reused.evidence) == (by_rules.proposed_change.what, [3])
    assert (reused.proposed_change.how, reused.proposed_change.scope) == (result.proposed_change.how, "tool")


@given(st.text(), st.text())
def test_an_id_never_survives_whatever_surrounds_it(before, after):
    text = f"{before} 88412907 {after}"
    assert "88412907" not in general(what=text, rationale=text).model_dump_json()
