import pytest

from afterwit.learning.issues.catalog import all_issues, issue_detail
from afterwit.learning.issues.decisions import resolve
from afterwit.learning.issues.filing import issue_id_of
from afterwit.learning.learn import learn
from afterwit.mining.feedback import UNEXPLAINED
from afterwit.mining.signatures.recipe import signature_of
from tests.support.audits import REFUNDS, USELESS_REPLY, audited_release, cause
from tests.support.reflections import DAY, LESSON, START, failure, late_feedback, reflection, release

HOUR = 3600
CAUSE, REPORTED = (issue_id_of("support", each) for each in (REFUNDS, UNEXPLAINED))
IN_TROUBLE = {"verdict": "failed", "outcome": "error"}
WORKED, FAILED, OPEN = ("resolved", "worked"), ("regressed", "did_not_work"), ("resolved", "needs_more_turns")


def outcome(store, issue_id=LESSON):
    issue = issue_detail(store, issue_id)
    return issue.state, issue.fix.verdict


def detail(store, issue_id=LESSON):
    return issue_detail(store, issue_id).fix.detail


def resolve_at(store, at, version=None, issue_id=LESSON):
    now, store.now = store.now, lambda: START + at
    resolve(store, issue_id, "ada", version)
    store.now = now


@pytest.fixture
def fixed(store):
    """It was in 20% of the turns of 1.4, and is resolved in 1.5."""
    learn(store, release("1.4", 200, 40, at=0))
    resolve_at(store, HOUR, "1.5")
    return store


def test_a_silent_fault_has_its_rate_in_each_release_until_one_fixes_it(store):
    learn(store, audited_release("1", 1000, 0.3, at=0, seconds=1))
    resolve(store, CAUSE, "ada", "2")
    learn(store, audited_release("2", 3000, 0.3, at=DAY, seconds=1))
    assert [each.rate for each in issue_detail(store, CAUSE).releases] == [pytest.approx(0.3, abs=0.1)] * 2
    assert outcome(store, CAUSE) == FAILED
    resolve(store, CAUSE, "ada", "3")
    learn(store, release("3", 500, 0, at=2 * DAY))
    assert (outcome(store, CAUSE), issue_detail(store, CAUSE).fix.after.rate) == (OPEN, None)
    assert "none of 500 turns was audited" in detail(store, CAUSE)
    learn(store, audited_release("3", 100, 0, at=3 * DAY))
    assert outcome(store, CAUSE) == WORKED


@pytest.mark.parametrize("named", [False, True])
def test_an_issue_that_rests_on_feedback_needs_feedback_after_its_fix(store, named):
    def turns(version, failing, has_feedback):
        for n in range(60):
            found = cause() if named and n < failing else {"verdict": "passed"}
            yield reflection(f"{version}-{n}", agent_version=version, audit={"chance": 1}, **found)
            yield from [late_feedback(f"{version}-{n}", n >= failing)] * has_feedback

    issue_id = CAUSE if named else REPORTED
    learn(store, turns("1", 20, True))
    resolve(store, issue_id, "ada", "2")
    learn(store, turns("2", 0, False))
    assert (outcome(store, issue_id), "none of 60 turns has feedback" in detail(store, issue_id)) == (
        OPEN,
        True,
    )
    learn(store, turns("2", 0, True))
    assert outcome(store, issue_id) == WORKED


@pytest.mark.parametrize(
    ("tool", "failing", "expected"), [("lookup", 40, OPEN), ("lookup", 4, WORKED), ("search", 40, WORKED)]
)
def test_a_tool_that_fails_as_much_in_a_new_way_is_not_fixed(fixed, tool, failing, expected):
    new_way = failure(tool, signature="503", error="503 Service Unavailable", category="unavailable")
    learn(
        fixed,
        [reflection(n, *[new_way] * (n < failing), at=DAY + n, agent_version="1.5") for n in range(200)],
    )
    assert outcome(fixed) == expected
    assert (issue_id_of("support", "503") in detail(fixed)) == (expected == OPEN)


def test_a_new_way_to_fail_is_not_hidden_by_a_long_release_without_it(fixed):
    reworded = (
        reflection(n, *[failure(signature="reworded")] * (n < 10), at=2 * DAY, agent_version="1.6")
        for n in range(50)
    )
    learn(fixed, [*release("1.5", 1000, 0, at=DAY), *reworded])
    assert issue_detail(fixed, LESSON).fix.successors == [issue_id_of("support", "reworded")]


@pytest.mark.parametrize(("before", "expected"), [(0, OPEN), (45, WORKED)])
def test_errors_that_differ_in_every_turn_replace_it_unless_there_were_as_many_before(
    fixed, before, expected
):
    for version, at, failing, turns in ("1.4", 0, before, before), ("1.5", DAY, 40, 200):
        one_offs = ([failure(signature=f"{at}-{n}")] * (n < failing) for n in range(turns))
        learn(
            fixed,
            [reflection(f"{at}-{n}", *each, at=at, agent_version=version) for n, each in enumerate(one_offs)],
        )
    assert outcome(fixed) == expected


def test_another_failure_that_the_tool_always_had_does_not_hold_up_the_verdict(fixed):
    other = failure(signature="other")
    for version, at, failing in ("1.4", 0, 200), ("1.5", DAY, 110):
        learn(
            fixed,
            [
                reflection(f"{at}-{n}", *[other] * (n < failing), at=at + n, agent_version=version)
                for n in range(200)
            ],
        )
    assert outcome(fixed) == WORKED


def test_a_tool_that_goes_on_failing_for_another_role_is_not_fixed(fixed):
    moved = ([failure(agent="helper")] * (n < 40) for n in range(200))
    learn(fixed, [reflection(n, *each, at=DAY, agent_version="1.5") for n, each in enumerate(moved)])
    assert issue_detail(fixed, LESSON).fix.successors == [issue_id_of("helper", "sig-lookup")]


AUDITED = {"audit": {"chance": 1}}
UNTITLED = {"signals": [{"name": "other", "signature": signature_of("other", "")}], "verdict": "failed"}


def read_by_model(version, turns, odd=0, **fields):
    for n in range(turns):
        said = fields if n < odd else AUDITED | {"verdict": "passed"}
        yield reflection(f"{version}-{n}", agent_version=version, **said)


@pytest.mark.parametrize("version", ["2", None])
@pytest.mark.parametrize(
    ("odd", "fields", "missing"),
    [
        (30, AUDITED | {"verdict": "unclear"}, "30 more got no clear verdict"),
        (30, USELESS_REPLY, "30 more got no clear verdict"),
        (30, {"source": "rules", "reason": "model_error"}, None),
        (30, AUDITED | UNTITLED, "fails for another reason"),
        (100, AUDITED | {"verdict": "failed", "outcome": "error"}, "100 of those failed with a failed call"),
        (30, AUDITED | IN_TROUBLE, "30 of those failed with a failed call"),
        (5, AUDITED | IN_TROUBLE, None),
        (5, AUDITED | {"verdict": "unclear"}, None),
    ],
)
def test_a_cause_is_not_fixed_while_the_model_may_only_have_stopped_naming_it(
    store, version, odd, fields, missing
):
    learn(store, read_by_model("1", 100, 30, **AUDITED, **cause()))
    resolve(store, CAUSE, "ada", version)
    learn(store, read_by_model("2", 100, odd, **fields))
    assert outcome(store, CAUSE) == (OPEN if missing else WORKED)
    assert (missing or "The fix worked") in detail(store, CAUSE)


@pytest.mark.parametrize("version", ["2", None])
def test_a_model_that_was_always_as_unsure_does_not_hold_up_the_verdict(store, version):
    unsure = AUDITED | {"verdict": "unclear"}
    learn(store, [*read_by_model("0", 40, 40, **unsure), *read_by_model("1", 100, 30, **AUDITED, **cause())])
    resolve(store, CAUSE, "ada", version)
    learn(store, read_by_model("2", 140, 40, **unsure))
    assert outcome(store, CAUSE) == WORKED


@pytest.mark.parametrize("version", ["2", None])
@pytest.mark.parametrize(("named", "expected"), [({}, WORKED), (cause(), OPEN)])
def test_failed_calls_that_always_came_with_the_cause_hide_it_and_others_do_not(
    store, version, named, expected
):
    learn(store, read_by_model("0", 30, 30, **AUDITED | IN_TROUBLE | named))
    learn(store, read_by_model("1", 70, 0 if named else 30, **AUDITED, **cause()))
    resolve(store, CAUSE, "ada", version)
    learn(store, read_by_model("2", 100, 30, **AUDITED | IN_TROUBLE))
    assert outcome(store, CAUSE) == expected


@pytest.mark.parametrize("mode", ["broke_rule", "wrong_action"])
@pytest.mark.parametrize(("tool", "expected"), [("refund", OPEN), ("search", WORKED)])
def test_a_cause_that_goes_on_under_another_title_is_not_fixed(store, tool, mode, expected):
    learn(store, audited_release("1", 200, 0.3, at=0))
    resolve(store, CAUSE, "ada", "2")
    learn(store, audited_release("2", 200, 0.3, at=DAY, title="Pays back too much", tool=tool, mode=mode))
    assert outcome(store, CAUSE) == expected


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        *((each, WORKED) for each in ("1.4.1", "1.3", "v1.4.9-hotfix")),
        *((each, FAILED) for each in ("1.10", "v1.5.0", "2", "9f3c2ab")),
    ],
)
def test_numbered_releases_go_by_number_and_others_by_time(fixed, version, expected):
    learn(fixed, release("1.5", 100, 0, at=DAY) + release(version, 50, 10, at=2 * DAY))
    assert outcome(fixed) == expected


def test_releases_are_listed_by_number_and_one_odd_clock_moves_none(store):
    for day, version in enumerate(["1.9", "old", "1.10", "new", "1.2"], 5):
        learn(store, release(version, 20, 5, at=day * DAY))
    learn(store, [reflection("odd", agent_version="new", at=0)])
    assert list(issue_detail(store, LESSON).versions) == ["1.2", "old", "1.9", "new", "1.10"]


@pytest.mark.parametrize(
    ("turns", "failing", "expected"), [(2000, 1, WORKED), (40, 6, FAILED), (12, 0, OPEN)]
)
def test_state_and_verdict_agree(fixed, turns, failing, expected):
    later = release("1.5", turns, failing, at=DAY)
    for batch in later[:1], later[1:]:
        learn(fixed, batch)
    assert outcome(fixed) == expected
    assert next(all_issues(fixed)).state == expected[0]


@pytest.mark.parametrize("version", ["1.5", "1.6"])
def test_a_long_quiet_does_not_hide_a_comeback(fixed, version):
    learn(fixed, release("1.5", 2000, 0, at=DAY) + release(version, 40, 6, at=2 * DAY))
    assert outcome(fixed) == FAILED


def test_the_time_of_the_decision_decides_whatever_a_clock_said_and_while_learning_lags(store):
    store.now = lambda: START + 1000
    learn(store, [*release(None, 100, 20, at=0), reflection("ahead", failure(), at=20 * HOUR)])
    learn(store, [reflection("no time"), reflection("old", at=500), late_feedback("None-0-1", False)])
    for each in LESSON, REPORTED:
        resolve(store, each, "ada")
    store.now = lambda: START + DAY
    learn(
        store, [*release(None, 100, 50, at=800), late_feedback("no time", False), late_feedback("old", False)]
    )
    assert outcome(store) == outcome(store, REPORTED) == OPEN
    assert issue_detail(store, LESSON).fix.after.turns == 0
    assert detail(store).endswith("Only the turns that run after the decision count.")
    learn(store, release(None, 20, 8, at=1100))
    assert outcome(store) == FAILED


def test_a_mistyped_release_is_said_to_be_unseen(store):
    learn(store, release("1.4", 100, 20, at=0))
    resolve(store, LESSON, "ada", "1.55")
    learn(store, release("1.5", 100, 0, at=DAY))
    assert outcome(store) == OPEN
    assert detail(store).endswith("Release 1.55 has not been seen; the latest are 1.4, 1.5.")
