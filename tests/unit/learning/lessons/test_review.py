import pytest

from afterwit.learning.history import NotFound, Refused, Stale
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.issues.decisions import merge
from afterwit.learning.issues.filing import issue_id_of
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.learning.lessons.review import add, approve, reject, restore, retire, set_scope, undo
from tests.support.in_process import call
from tests.support.reflections import DAY, LESSON, activate, critique, failure, recurring, reflection


def test_a_rejection_outlasts_the_window_and_any_recurrence(store):
    learn(store, recurring(at=0))
    reject(store, LESSON, "ada")
    later = store.now() + 60 * DAY
    store.now = lambda: later
    learn(store, [reflection("later", at=60 * DAY)])
    learn(store, [reflection(n, failure(), at=61 * DAY, **critique()) for n in range(50)])
    assert [(lesson.status, lesson.seen) for lesson in list_lessons(store)] == [("rejected", 50)]
    with pytest.raises(Refused, match="was rejected"):
        approve(store, LESSON, "bo")


def test_every_change_is_kept_with_who_and_when(store):
    learn(store, recurring(**critique()))
    store.now = lambda: 1_700_000_000
    approve(store, LESSON, "ada", "Ask\nbefore lookup.")
    retire(store, LESSON, "bo", "The tool is gone.")
    proposed, *changes = lesson_detail(store, LESSON).history
    assert proposed.text == "Check the order id before calling lookup."
    assert [(each.action, each.by, each.reason) for each in changes] == [
        ("edited", "ada", None),
        ("approved", "ada", None),
        ("retired", "bo", "The tool is gone."),
    ]
    assert {(each.at.timestamp(), each.text) for each in changes} == {(1_700_000_000, "Ask before lookup.")}


def test_a_candidate_needs_force_and_the_history_says_so(store):
    learn(store, recurring(turns=1))
    with pytest.raises(Refused, match="1 of the 3 turns"):
        approve(store, LESSON, "ada")
    assert approve(store, LESSON, "ada", force=True).status == "active"
    assert lesson_detail(store, LESSON).history[-1].reason.startswith("Forced.")


def test_an_edit_that_names_the_tool_passes_the_test_that_the_text_failed(store):
    learn(store, recurring(**critique("Be careful.")))
    assert approve(store, LESSON, "ada", "Be careful with lookup.").status == "active"


def test_what_is_for_people_cannot_be_forced_into_a_prompt(store):
    learn(store, recurring(**critique(scope="tool")))
    with pytest.raises(Refused, match="for people"):
        approve(store, LESSON, "ada", "Avoid lookup.", force=True)


@pytest.mark.parametrize(("by", "text"), [("ada", " \n"), ("ada", "x" * 801), (" ", None), ("a" * 101, None)])
def test_a_blank_or_overlong_text_or_a_blank_name_changes_nothing(store, by, text):
    learn(store, recurring())
    with pytest.raises(Refused):
        approve(store, LESSON, by, text)
    assert lesson_detail(store, LESSON).status == "ready"


def test_only_an_active_lesson_retires_and_only_a_known_one_changes(store):
    learn(store, recurring())
    with pytest.raises(Refused, match="is ready"):
        retire(store, LESSON, "ada")
    with pytest.raises(NotFound):
        reject(store, "' OR 1 --", "ada")


def test_review_shows_the_active_lessons_about_the_same_tool(store):
    activate(store, **critique("Retry lookup."))
    activate(store, "refund")
    learn(store, [reflection(1, failure(signature="another"), **critique("Do not retry lookup."))])
    [new] = [lesson for lesson in list_lessons(store) if lesson.status == "candidate"]
    assert [other.text for other in lesson_detail(store, new.lesson_id).related] == ["Retry lookup."]


def standing(lesson):
    return lesson.status, lesson.text, lesson.author, lesson.scope


def test_undo_takes_each_decision_back_in_turn(store):
    learn(store, recurring(**critique(scope="tool")))
    states = [
        lesson_detail(store, LESSON),
        set_scope(store, LESSON, "agent", "ada"),
        approve(store, LESSON, "ada", "Ask before lookup."),
        approve(store, LESSON, "ada", "Ask twice before lookup."),
        retire(store, LESSON, "ada"),
        restore(store, LESSON, "ada"),
    ]
    reject(store, LESSON, "ada")
    assert [each.status for each in states] == ["candidate", "ready", "active", "active", "retired", "ready"]
    for state in reversed(states):
        assert standing(undo(store, LESSON, "bo")) == standing(state)
    assert (lesson_detail(store, LESSON).trial, issue_detail(store, LESSON).scope) == (None, "tool")
    with pytest.raises(Refused, match="left to undo"):
        undo(store, LESSON, "bo")


def test_an_undo_that_another_reviewer_overtook_is_refused(store):
    learn(store, recurring(**critique()))
    rejected = reject(store, LESSON, "ada")
    undo(store, LESSON, "bo", rejected.revision)
    approve(store, LESSON, "bo")
    with pytest.raises(Stale):
        undo(store, LESSON, "ada", rejected.revision)


def test_a_rejected_lesson_for_people_can_be_restored_and_an_open_one_cannot(store):
    learn(store, recurring(**critique(scope="tool")))
    reject(store, LESSON, "ada")
    assert restore(store, LESSON, "ada").status == "candidate"
    with pytest.raises(Refused, match="is candidate"):
        restore(store, LESSON, "ada")


def test_a_restored_lesson_of_a_merged_issue_is_listed(store):
    learn(store, recurring() + recurring("refund"))
    reject(store, LESSON, "ada")
    merge(store, LESSON, issue_id_of("support", "sig-refund"), "ada")
    restore(store, LESSON, "ada")
    assert LESSON in [lesson.lesson_id for lesson in list_lessons(store)]


def test_an_overruled_scope_outlasts_a_better_author_and_the_window(store):
    learn(store, recurring(at=0))
    set_scope(store, LESSON, "tool", "ada")
    learn(store, [reflection("later", at=60 * DAY)])
    learn(store, [reflection(n, failure(), at=61 * DAY, **critique()) for n in range(3)])
    assert (lesson_detail(store, LESSON).scope, issue_detail(store, LESSON).scope) == ("tool", "tool")


def test_an_active_lesson_is_not_handed_to_people(store):
    with pytest.raises(Refused, match="retire it first"):
        set_scope(store, activate(store), "tool", "ada")


def test_an_overlong_reason_is_refused_and_not_cut(store):
    learn(store, recurring())
    with pytest.raises(Refused, match="this has 1001"):
        reject(store, LESSON, "ada", "x" * 1001)


def test_a_lesson_from_nothing_is_active_once_and_has_no_failure_that_could_go(store):
    key = add(store, "support", "Be brief.", "ada").lesson_id
    assert add(store, "support", "Be\nbrief. ", "bo").lesson_id == key
    learn(store, [reflection(n, at=n * 3600, lessons={"withheld": [key]}) for n in range(300)])
    lesson = lesson_detail(store, key)
    assert (lesson.status, lesson.retire_because, lesson.trial.overall.withheld.turns) == (
        "active",
        None,
        300,
    )
    assert undo(store, key, "ada").status == "ready"


def test_every_command_takes_the_start_of_an_id_and_names_what_the_budget_leaves_out(tmp_path):
    def run(*words):
        result = call("lessons", *words, "--db", tmp_path / "lessons.db")
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    key = run("add", "--agent", "support", "--text", "Be brief.").split()[0]
    for command, *rest, expected in [
        ("retire", "is retired"),
        ("restore", "is ready"),
        ("reject", "is rejected"),
        ("scope", "tool", "(scope tool)"),
        ("undo", "is rejected for"),
        ("approve", "--force", "--memory-tokens", "5", f"left out to fit 5 tokens (--memory-tokens): {key}"),
        ("show", "--memory-tokens", "5", "Left out of the prompt"),
    ]:
        assert expected in run(command, key[:4], *rest)
    assert "Left out" in run("list", "--memory-tokens", "5")
    assert "Left out" not in run("list")
    assert "The store knows: support." in run("add", "--agent", "suport", "--text", "Be kind.")
