import pytest

from afterwit.learning.history import Refused
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import lesson_detail
from afterwit.learning.lessons.recall import recall
from afterwit.learning.lessons.review import approve, restore, retire, undo
from afterwit.learning.metrics import ServeMetrics
from afterwit.settings.lessons import ServeSettings
from tests.support.in_process import call
from tests.support.reflections import (
    DAY,
    LESSON,
    START,
    activate,
    failure,
    reflection,
    run_trial,
    trial_turns,
)
from tests.support.trials import SimulatedTrial


@pytest.fixture(autouse=True)
def _active(store):
    activate(store, at=0)


def test_a_lesson_that_cuts_10_percent_to_2_helps(store):
    lesson, _ = run_trial(store, trial_turns(1, shown=0.02))
    assert (lesson.effect, lesson.status) == ("helps", "active")
    assert lesson.trial.own.shown.turns + lesson.trial.own.withheld.turns == 9000
    assert lesson.trial.own.interval[0] < -0.08 < lesson.trial.own.interval[1] < 0


def test_a_lesson_that_raises_10_percent_to_23_is_retired_early_and_the_operator_is_told(store, caplog):
    lesson, _ = run_trial(store, trial_turns(1, shown=0.23))
    assert (lesson.effect, lesson.status, lesson.history[-1].by) == ("harms", "retired", "afterwit")
    assert lesson.trial.own.shown.turns < 2000
    assert f"retired lesson {LESSON}" in caplog.text
    assert ServeMetrics(store).registry.get_sample_value("afterwit_lessons_harmful_retirements_total") == 1


def test_a_lesson_that_cures_its_own_failure_but_causes_more_of_another_harms(store):
    lesson, _ = run_trial(store, trial_turns(1, shown=0.02, other=(0.3, 0.05), turns=3000))
    assert (lesson.effect, lesson.status) == ("harms", "retired")


def test_a_useless_lesson_is_never_called_either_and_in_the_end_is_offered_for_retirement(store):
    lesson, effects = run_trial(store, trial_turns(1, shown=0.1, turns=20_000))
    assert effects == {"unknown", "no_effect"}
    assert lesson.status == "active"
    assert "less than 25%" in lesson.retire_because


def test_with_nothing_withheld_the_effect_stays_unknown(store):
    lesson, _ = run_trial(store, trial_turns(1, shown=0.9, share=0, turns=500))
    assert (lesson.effect, lesson.trial.own.interval) == ("unknown", None)


def test_replaying_a_trial_adds_no_evidence(store):
    first, _ = run_trial(store, trial_turns(1, shown=0.02, turns=500))
    again, _ = run_trial(store, trial_turns(1, shown=0.02, turns=500))
    assert again.trial == first.trial


def test_a_failure_gone_from_both_groups_for_a_week_is_offered_until_it_returns(store):
    lesson, _ = run_trial(store, trial_turns(1, shown=0, withheld=0, turns=1500, at=float))
    assert lesson.retire_because is None
    learn(store, [reflection("a week on", at=8 * DAY)])
    assert "gone" in lesson_detail(store, LESSON).retire_because
    learn(store, [reflection("back", failure(), at=8 * DAY)])
    assert lesson_detail(store, LESSON).retire_because is None


def test_a_new_text_starts_the_evidence_afresh_and_the_same_text_does_not(store):
    lesson, _ = run_trial(store, trial_turns(1, shown=0, withheld=0.3, turns=500, at=float))
    store.now = lambda: START + 800
    assert approve(store, LESSON, "ada", lesson.text).effect == "helps"
    assert approve(store, LESSON, "ada", "Ask before lookup.").effect == "unknown"
    learn(store, [reflection(at, at=at, lessons={"shown": [LESSON]}) for at in (10, 700, 900)])
    assert lesson_detail(store, LESSON).trial.own.shown.turns == 1


def test_a_turn_counts_for_the_text_that_it_says_it_had_whatever_its_time(store):
    def turn(name, at, *recalls):
        versions = [each for recalled in recalls for each in recalled.text_versions]
        return reflection(name, at=at, lessons={"shown": [LESSON], "text_versions": versions})

    old = recall(store, "support", None, ServeSettings())
    store.now = lambda: START + 800
    approve(store, LESSON, "ada", "Ask before lookup.")
    new = recall(store, "support", None, ServeSettings())
    learn(store, [turn("cached", 900, old), turn("no time", None, old), turn("both", 900, old, new)])
    assert lesson_detail(store, LESSON).trial.own.shown.turns == 0
    learn(store, [turn("slow clock", 700, new)])
    assert lesson_detail(store, LESSON).trial.own.shown.turns == 1


def test_evidence_outlasts_retiring_restoring_and_an_edit_that_is_undone(store):
    lesson, _ = run_trial(store, trial_turns(1, shown=0.1, turns=100))
    retire(store, LESSON, "ada")
    assert restore(store, LESSON, "ada").trial == approve(store, LESSON, "ada").trial == lesson.trial
    approve(store, LESSON, "ada", "Ask before lookup.")
    assert undo(store, LESSON, "ada").trial == lesson.trial


def test_undoing_a_retirement_for_harm_leads_to_review_and_not_to_the_prompt(store):
    run_trial(store, trial_turns(1, shown=0.9, turns=300))
    assert undo(store, LESSON, "ada").status == "ready"
    with pytest.raises(Refused, match="these words do harm"):
        approve(store, LESSON, "ada")
    assert approve(store, LESSON, "ada", "Ask before lookup.").status == "active"


def test_a_store_sums_like_turns_by_their_trace_and_reports_success(store):
    case = SimulatedTrial(success=(0.9, 0.3), withhold=0.5, lengths=(1, 3), turns=600)
    lesson, _ = run_trial(store, case.reflections(1), batch_size=101)
    assert lesson.trial.model_copy(update={"verdict": ""}) == case.judge(1)[0]
    assert lesson.effect == "helps"
    shown, passed = call("lessons", "show", LESSON, "--db", store.path).stdout, lesson.trial.reported.shown
    assert "By feedback, more turns succeed with it." in shown
    assert f"Success, by feedback: shown {1 - passed.rate:.1%}" in shown
