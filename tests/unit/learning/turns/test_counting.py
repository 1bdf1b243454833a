import time

import pytest

from afterwit.contracts.issues import IssueQuery
from afterwit.contracts.turns import TurnQuery
from afterwit.learning.history import NotFound
from afterwit.learning.issues.catalog import all_issues, issue_detail, issue_page
from afterwit.learning.issues.decisions import ignore
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.learning.lessons.review import reject
from afterwit.learning.turns import records
from afterwit.learning.turns.catalog import turn_detail, turn_page
from afterwit.store.counts import all_occurrences, latest_occurrences
from tests.support.audits import REFUNDS, cause
from tests.support.reflections import DAY, LESSON, activate, critique, failure, recurring, reflection, release

EXCERPT = {"request": "Where is my order?"}


def found(store, **query):
    return [issue.tool for issue in issue_page(store, IssueQuery(**query)).issues]


def test_an_issue_says_what_it_is_and_what_it_cost(store):
    spent = {"wasted_tokens": 900, "wasted_cost_usd": 0.02}
    path = failure(pattern="invalid order id <*>"), failure("search", category="timeout")
    learn(
        store,
        [reflection(1, *path, spent=spent, feedback={"passed": False}), reflection(2, path[0], spent=spent)],
    )
    lookup, search = all_issues(store)
    assert (lookup.title, lookup.lesson_id) == ("lookup gets bad arguments: invalid order id …", LESSON)
    assert (lookup.seen, lookup.reported, lookup.wasted_tokens, lookup.wasted_cost_usd) == (2, 1, 1350, 0.03)
    assert (search.scope, search.lesson_id, "search" in search.proposal) == ("tool", None, True)


def test_learning_twice_or_in_other_batches_changes_nothing(store):
    turns = release("1", 30, 6, at=0) + release("2", 30, 3, at=9 * DAY)
    for start in range(0, 60, 25):
        learn(store, turns[start : start + 25])
    first = issue_detail(store, LESSON)
    assert learn(store, turns).turns == {"repeated": 9, "clean": 51}
    assert issue_detail(store, LESSON) == first
    assert (sum(first.trend), first.trend[-1], first.versions["1"].turns) == (9, 3, 30)


def test_turns_that_were_learned_without_a_model_take_its_first_verdicts(store):
    checked = {"policies_checked": ["limit"], "policy_versions": {"limit": "1"}}
    learn(store, [reflection(n, **checked) for n in range(4)])
    audit = {"audit": {"chance": 1}}
    passed = [reflection(n, verdict="passed", source="model", **audit) for n in range(4)]
    for batch in [reflection(0, **cause(), **audit), *passed[1:]], passed, [reflection(0)]:
        learn(store, batch)
        [issue] = all_issues(store)
        overall = issue_detail(store, issue.issue_id).overall
        assert (issue.title, issue.seen, overall.examined, overall.turns) == (REFUNDS, 1, 4, 4)
    assert turn_detail(store, "r-0").reflection.policies_checked == ["limit"]


def test_a_roles_issue_is_measured_against_the_turns_that_it_occurs_in(store):
    learn(store, [reflection(n, *[failure(agent="coder")] * n, agent_version="7") for n in range(2)])
    [issue] = all_issues(store)
    assert (issue.agent, issue.model_dump()["versions"]) == ("coder", {"7": {"turns": 2, "seen": 1}})


def test_issues_are_searched_filtered_sorted_and_paged(store):
    learn(
        store, recurring("often", 6, priority=0.1, agent_version="V1") + recurring("costly", 3, priority=0.9)
    )
    learn(store, recurring("Größe_50%", 1, agent="depot", agent_version="V10", **critique(scope="tool")))
    assert found(store) == ["costly", "often", "Größe_50%"]
    assert found(store, sort="seen", limit=1, offset=1) == ["costly"]
    assert issue_page(store, IssueQuery(limit=1)).total == 3
    for query in (
        {"search": "GRÖSSE depot"},
        {"search": "%"},
        {"agent": "depot"},
        {"scope": "tool"},
        {"release": "V10"},
    ):
        assert found(store, **query) == ["Größe_50%"]
    assert (found(store, release="V1"), found(store, release="v1")) == (["often"], [])
    ignore(store, issue_page(store).issues[0].issue_id[:6], "ada")
    assert (found(store)[-1], found(store, state="ignored")) == ("costly", ["costly"])


def test_a_stored_approval_count_and_trial_govern_a_failure_whose_signature_split(store):
    activate(store)
    parts = [failure(signature=f"part-{n}", signature_v1="sig-lookup") for n in range(2)]
    learn(store, [reflection(n, *parts[n:], lessons={"shown": [LESSON]}) for n in range(2)])
    [lesson] = list_lessons(store)
    assert (lesson.status, lesson.seen, lesson.trial.own.shown.failed) == ("active", 5, 2)


def test_a_rejection_governs_what_the_new_recipe_groups_with_its_failure(store):
    learn(store, recurring())
    reject(store, LESSON, "ada")
    for number, earlier in enumerate(["sig-lookup", "never seen"]):
        learn(store, [reflection(number, failure(signature="joined", signature_v1=earlier))])
    assert [(lesson.status, lesson.seen) for lesson in list_lessons(store)] == [("rejected", 5)]


def test_an_issue_of_the_new_recipe_does_not_swallow_what_that_recipe_parts_from_it(store):
    for name in "same", "parted":
        learn(store, [reflection(name, failure(signature=name, signature_v1="same"))])
    assert issue_page(store).total == 2


def test_the_latest_occurrences_are_limited_for_each_issue(store):
    learn(store, [reflection(n, failure("ab"[n == 1], error=f"error {n}")) for n in range(5)])
    tools = {issue.issue_id: issue.tool for issue in all_issues(store)}
    with store.reading() as db:
        latest = {tools[key]: [row.error for row in own] for key, own in latest_occurrences(db, [*tools], 2)}
    assert latest == {"a": ["error 4", "error 3"], "b": ["error 1"]}


def test_an_occurrence_keeps_its_details(store):
    repair = {"call": 2, "edits": []}
    learn(store, [reflection(1, failure(action="gh pr view", repair=repair, recovered=True))])
    with store.reading() as db:
        [row] = all_occurrences(db, [LESSON])
    assert (row.action, row.error, row.recovered, row.outcome) == (
        "gh pr view",
        "invalid order id",
        True,
        "replied",
    )
    assert '"call":2' in row.repair


def test_examples_keep_the_latest_turn_and_those_with_an_excerpt_and_link_to_their_trace(store):
    learn(store, [reflection(f"a/{n}", failure(), excerpt=EXCERPT) for n in range(6)])
    learn(store, recurring(turns=9))
    kept = issue_detail(store, LESSON, "https://traces.example/t/{trace_id}").examples
    assert [each.reflection_id for each in kept] == ["r-lookup-8", "r-a/5", "r-a/4", "r-a/3", "r-a/2"]
    assert kept[1].trace_url == "https://traces.example/t/turn-a%2F5"
    assert turn_detail(store, "r-a/5").reflection.excerpt.request == EXCERPT["request"]
    assert len(lesson_detail(store, LESSON).examples) == 5


def test_only_the_turns_most_worth_a_look_keep_their_excerpt(store, monkeypatch):
    monkeypatch.setattr(records, "TURNS_WORTH_A_LOOK", 3)
    learn(store, [reflection("example", failure(), excerpt=EXCERPT, priority=0.01, at=0)])
    for numbers in (1, 7, 3), (9, 2, 5):
        learn(store, [reflection(n, excerpt=EXCERPT, priority=n / 10, at=n) for n in numbers])
    learn(store, [reflection("reported", excerpt=EXCERPT, priority=1, feedback={"passed": True})])
    page = turn_page(store, TurnQuery(show="worth_a_look", agent="support", limit=2))
    assert ([turn.priority for turn in page.turns], page.total) == ([0.9, 0.7], 3)
    assert [bool(turn_detail(store, name).reflection.excerpt) for name in ("r-3", "r-example")] == [
        False,
        True,
    ]
    store.now = lambda: time.time() + 31 * DAY
    learn(store, [reflection("later")])
    assert turn_page(store, TurnQuery(show="worth_a_look")).total == 0
    with pytest.raises(NotFound):
        turn_detail(store, "r-example")


def test_a_record_is_redacted_again_and_wild_numbers_stop_nothing(store):
    key = "AKIA" + "IOSFODNN7EXAMPLQ"
    excerpt = {
        "request": f"{key}\0",
        "calls": [{"call": 1, "step": 1, "tool": "t", "arguments": {"a": [key]}}],
    }
    wild = {
        "spent": {"wasted_tokens": 10**30, "wasted_cost_usd": float("nan")},
        "agent_version": "\0é" * 9000,
    }
    learn(
        store,
        [reflection(n, failure(error=key), excerpt=excerpt, agent="名" * 5000, **wild) for n in range(2)],
    )
    assert key not in turn_detail(store, "r-1").model_dump_json()
    assert next(all_issues(store)).seen == 2


def test_an_older_file_does_not_displace_the_latest_examples(store):
    for times in range(20, 10, -1), range(10):
        learn(store, [reflection(at, failure(), at=at) for at in times])
    kept = [example.reflection_id for example in issue_detail(store, LESSON).examples]
    assert kept == ["r-20", "r-19", "r-18", "r-17", "r-16"]
