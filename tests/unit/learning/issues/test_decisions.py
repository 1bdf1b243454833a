import pytest

from afterwit.learning.history import NotFound, Refused, Stale
from afterwit.learning.issues.catalog import all_issues, issue_detail
from afterwit.learning.issues.decisions import ignore, merge, reopen, resolve, undo
from afterwit.learning.issues.filing import issue_id_of
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import list_lessons
from tests.support.reflections import LESSON, START, failure, recurring, reflection

SEARCH, FETCH = (issue_id_of("support", f"sig-{tool}") for tool in ("search", "fetch"))


@pytest.fixture(autouse=True)
def _learned(store):
    both = reflection("both", failure(), failure("search"), at=5)
    learn(store, [*recurring(at=0), *recurring("search", 2, at=9), *recurring("fetch", 1, at=0), both])
    store.now = lambda: START + 50


def seen(store):
    return {issue.tool: issue.seen for issue in all_issues(store)}


def test_each_decision_is_kept_with_who_and_when_and_undone_in_turn(store):
    resolve(store, LESSON, "ada", "2.0", "The id is checked.")
    ignore(store, LESSON, "bo")
    assert reopen(store, LESSON, "cy").state == "new"
    undone = [undo(store, LESSON, "di") for _ in range(3)]
    assert [(each.state, each.resolved_in, each.can_undo) for each in undone] == [
        ("ignored", None, True),
        ("resolved", "2.0", True),
        ("new", None, False),
    ]
    _, first, *rest = undone[-1].history
    assert (first.by, first.detail, first.at.timestamp()) == (
        "ada",
        "in 2.0: The id is checked.",
        START + 50,
    )
    assert [each.action for each in rest] == ["ignored", "reopened", "undone", "undone", "undone"]
    with pytest.raises(Refused, match="left to undo"):
        undo(store, LESSON, "di")


def test_merged_issues_count_each_turn_once_and_part_with_what_came_meanwhile(store):
    merge(store, FETCH, SEARCH, "ada")
    merged = merge(store, SEARCH, LESSON, "ada")
    assert (merged.issue_id, set(merged.merged), seen(store)) == (LESSON, {SEARCH, FETCH}, {"lookup": 7})
    assert [lesson.lesson_id for lesson in list_lessons(store)] == [LESSON]
    learn(store, [reflection("new", failure("fetch"), failure(), at=20)])
    assert seen(store) == {"lookup": 8}
    undo(store, LESSON, "ada")
    assert seen(store) == {"lookup": 5, "search": 5}
    undo(store, FETCH, "ada")
    assert seen(store) == {"lookup": 5, "search": 3, "fetch": 2}
    assert len(list_lessons(store)) == 3


def test_a_merged_failure_regresses_the_issue_that_it_was_merged_into(store):
    merge(store, SEARCH, LESSON, "ada")
    resolve(store, SEARCH, "ada")
    learn(store, [reflection("back", failure("search"), at=99)])
    assert issue_detail(store, LESSON).state == "regressed"


def test_a_stale_decision_is_refused_with_what_changed(store):
    looked_at = issue_detail(store, LESSON).revision
    ignore(store, LESSON, "ada", revision=looked_at)
    with pytest.raises(Stale, match="ignored by ada"):
        resolve(store, LESSON, "bo", revision=looked_at)
    assert issue_detail(store, LESSON).state == "ignored"


def test_what_cannot_be_done_is_refused(store):
    learn(store, recurring("other", agent="depot"))
    for arguments, cause in (
        ((LESSON, LESSON), "one issue"),
        ((LESSON, issue_id_of("depot", "sig-other")), "two agents"),
    ):
        with pytest.raises(Refused, match=cause):
            merge(store, *arguments, "ada")
    with pytest.raises(Refused, match="name"):
        ignore(store, LESSON, " ")
    for unknown in "", "%", "' OR 1 --":
        with pytest.raises(NotFound):
            ignore(store, unknown, "ada")


def test_a_regression_comes_with_a_merge_and_goes_with_its_undoing(store):
    resolve(store, LESSON, "ada")
    learn(store, [reflection("later", failure("search"), at=99)])
    assert merge(store, SEARCH, LESSON, "ada").state == "regressed"
    learn(store, [reflection("later still", failure("search"), at=100)])
    assert undo(store, LESSON, "ada").state == "resolved"


def test_a_turn_that_came_while_it_was_ignored_counts_once_that_is_undone(store):
    resolve(store, LESSON, "ada")
    ignore(store, LESSON, "ada")
    learn(store, [reflection("back", failure(), at=99)])
    assert undo(store, LESSON, "ada").state == "regressed"


def test_a_resolved_issue_that_was_merged_away_reports_no_regression(store):
    resolve(store, SEARCH, "ada")
    merge(store, SEARCH, LESSON, "ada")
    learn(store, [reflection("back", failure("search"), at=99)])
    assert "regressed" not in [each.action for each in issue_detail(store, LESSON).history]
