import pytest

from afterwit.cli.whole_file import write_if_changed
from afterwit.errors import Stop
from afterwit.learning.learn import learn
from afterwit.learning.lessons.memory_file import parse_memory
from afterwit.learning.lessons.recall import Recaller, export, recall
from afterwit.learning.lessons.review import add, approve, retire
from afterwit.settings.lessons import BudgetSettings, ServeSettings
from afterwit.text.tokens import estimate_tokens
from tests.support.reflections import activate, recurring, run_trial, trial_turns


def exported(store, agent="support", **settings):
    return [lesson.lesson_id for lesson in parse_memory(export(store, agent, BudgetSettings(**settings)))]


def test_only_that_agents_active_lessons_are_exported(store):
    active = activate(store)
    retire(store, activate(store, "retired"), "ada")
    learn(store, recurring("ready"))
    assert (exported(store), exported(store, "another")) == ([active], [])


def test_a_proven_lesson_comes_first_and_the_rest_follow_by_harm(store):
    proven, small, large = activate(store), activate(store, "small"), activate(store, "large", turns=300)
    run_trial(store, trial_turns(1, shown=0, withheld=0.3, turns=500))
    assert exported(store) == [proven, large, small]


@pytest.mark.parametrize("tokens", [60, 200, 400])
def test_the_file_keeps_to_its_budget_and_says_how_many_were_left_out(store, tokens):
    for number in range(12):
        activate(store, f"tool{number}", turns=3 + number)
    text, kept = (
        export(store, "support", BudgetSettings(memory_tokens=tokens)),
        exported(store, memory_tokens=tokens),
    )
    assert tokens - 120 < estimate_tokens(text) <= tokens
    assert kept == exported(store, memory_tokens=9999)[: len(kept)]
    assert f"{12 - len(kept)} left out" in text


def test_a_withheld_lesson_is_listed_but_not_in_the_text_and_makes_no_room_for_another(store):
    first, _ = activate(store, turns=9), activate(store, "second")
    tokens = estimate_tokens(export(store, "support", BudgetSettings())) - 1
    settings = ServeSettings(withhold=0.5, memory_tokens=tokens)
    recalls = (recall(store, "support", f"turn-{number}", settings) for number in range(20))
    seen = {
        (tuple(each.shown), tuple(each.withheld), "lookup" in each.text, each.left_out) for each in recalls
    }
    assert seen == {((first,), (), True, 1), ((), (first,), False, 1)}
    assert recall(store, "support", None, settings).shown == [first]


def test_a_file_is_replaced_whole_with_its_mode_and_only_when_it_differs(tmp_path):
    path = tmp_path / "MEMORY.md"
    assert write_if_changed(path, "old")
    path.chmod(0o640)
    with path.open() as reader:
        assert not write_if_changed(path, "old")
        assert write_if_changed(path, "new")
        assert reader.read() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("new", 0o640, [path])


@pytest.mark.parametrize("name", [".", "absent/MEMORY.md"])
def test_a_file_that_cannot_be_written_is_named(tmp_path, name):
    with pytest.raises(Stop, match="cannot write"):
        write_if_changed(tmp_path / name, "text")


def test_a_service_recalls_each_decision_at_once(store):
    recaller = Recaller(store, ServeSettings())
    assert recaller.recall("support", None).shown == []
    first = activate(store)
    assert recaller.recall("support", None).shown == [first]
    approve(store, first, "ada", "Ask before lookup.")
    assert "Ask before lookup." in recaller.recall("support", None).text
    second = add(store, "support", "Be brief.", "ada").lesson_id
    assert set(recaller.recall("support", None).shown) == {first, second}
    retire(store, first, "ada")
    assert recaller.recall("support", None).shown == [second]
