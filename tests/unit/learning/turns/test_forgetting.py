import io
import time
from pathlib import Path

import pytest
from sqlalchemy import select

from afterwit.contracts.turns import TurnQuery
from afterwit.learning.history import NotFound
from afterwit.learning.issues.catalog import all_issues
from afterwit.learning.learn import give_feedback, learn
from afterwit.learning.turns.catalog import turn_detail, turn_page, turns_by_agent
from afterwit.store.state import StoreState
from afterwit.store.tables import metadata
from tests.support.in_process import call
from tests.support.reflections import DAY, critique, failure, late_feedback, reflection
from tests.support.whole_turns import conversation, learn_whole

WORD = "xylophonist"


def tables_with(store, word):
    with store.reading() as db:
        return {
            name
            for name, table in metadata.tables.items()
            if word in str([*map(tuple, db.execute(select(table)))]).lower()
        }


def files_with(store, word):
    path = store.path
    files = path.parent.glob(f"{path.name}*") if isinstance(path, Path) else ()
    return {file.name for file in files if word.encode() in file.read_bytes().lower()}


def forget(store, *flags):
    result = call("forget", "--db", store.path, "--yes", *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def traces(store, **query):
    return sorted(turn.trace_id for turn in turn_page(store, TurnQuery(**query)).turns)


def counts(store):
    return turns_by_agent(store), sorted(
        (each.issue_id, each.seen, each.reported) for each in all_issues(store)
    )


@pytest.mark.parametrize(
    "flags", [("--user", "ada"), ("--session", "ada@example.com:1"), ("--trace", "hers")]
)
def test_no_table_or_file_keeps_her_words_and_nothing_brings_them_back(store, flags):
    with store.writing() as db:
        StoreState(db)["notifying"], StoreState(db)["min_turns"] = 1, 1
    own = {"user_id": "ada", "session_id": "ada@example.com:1"}
    hers = conversation("hers", f"I am a {WORD}.", error=f"no {WORD} may book", instructions=WORD, **own)
    his = conversation("his", "I play chess.", error="sold out", user_id="bo", session_id="bo@example.com:1")
    comment = late_feedback(1, False, trace_id="hers", comment=f"The {WORD} is cross.")
    learn_whole(store, hers, his)
    learn(store, [comment])
    before = counts(store)
    assert tables_with(store, WORD) >= {"turns", "records", "issues", "feedback", "words", "passages"}
    assert tables_with(store, "hers") >= {"outbox", "examples"}

    said = forget(store, *flags)
    assert "Erased 1 turn and 1 feedback record" in said
    assert "Kafka keeps its copy" in said
    for _ in range(2):
        assert (tables_with(store, WORD), files_with(store, WORD[:8])) == (set(), set())
        assert (tables_with(store, "'hers'"), tables_with(store, '"hers"')) == (set(), set())
        assert (traces(store), traces(store, search=WORD), traces(store, search="ada")) == (["his"], [], [])
        assert counts(store) == before
        with pytest.raises(NotFound):
            turn_detail(store, "hers")
        assert learn_whole(store, hers, his).turns == {"forgotten": 1, "repeated": 1}
        give_feedback(store, comment)
    assert traces(store, search="chess") == ["his"]


def test_a_word_that_was_the_name_of_an_argument_goes_too(store):
    learn(
        store,
        [
            reflection(n, worked={"split": {f"shares.{word}": "number 1"}})
            for n, word in enumerate((WORD, "chess"), 1)
        ],
    )
    assert "successes" in tables_with(store, WORD)
    forget(store, "--trace", "turn-1")
    assert (tables_with(store, WORD), files_with(store, WORD)) == (set(), set())
    assert "successes" in tables_with(store, "chess")


def test_a_models_text_goes_with_its_turn_and_the_next_turn_gives_the_issue_a_title_again(store):
    cause = {"name": "broke_rule", "signature": "cause", "pattern": f"Snubs a {WORD}"}
    judged = critique(f"Ask a {WORD} before lookup.") | {"rationale": f"The {WORD} was ignored."}
    learn(store, [reflection(1, failure(), **judged), reflection(2, failure())])
    learn(store, [reflection(3, signals=[cause], signature="cause", **judged)])
    assert tables_with(store, WORD) >= {"lessons", "history", "issues", "examples"}
    forget(store, "--trace", "turn-1")
    assert "1 issue rested on them alone" in forget(store, "--trace", "turn-3")
    assert tables_with(store, WORD) == set()
    learn(store, [reflection(4, signals=[cause | {"pattern": "Snubs a guest"}], signature="cause")])
    assert {issue.title: issue.seen for issue in all_issues(store)} == {
        "Snubs a guest": 2,
        "lookup gets bad arguments: invalid order id": 2,
    }


def test_the_history_of_later_turns_loses_an_erased_turn(store):
    history = [{"role": "user", "content": f"I am a {WORD}."}]
    first = conversation("first", f"I am a {WORD}.", session_id="chat")
    later = [
        conversation(name, "And then?", session_id="chat", history=history) for name in ("second", "third")
    ]
    learn_whole(store, first, later[0])
    forget(store, "--trace", "first")
    learn_whole(store, first, *later)
    assert (tables_with(store, WORD), traces(store)) == (set(), ["second", "third"])
    assert [step.kind for step in turn_detail(store, "third").transcript.history] == ["gap"]


def test_a_user_is_forgotten_in_unnamed_and_unlearned_turns_but_may_come_back(store):
    learn_whole(
        store, conversation("a", "Hi", user_id=7, session_id="s"), conversation("b", WORD, session_id="s")
    )
    learn(store, [late_feedback(1, False, trace_id="lagging", comment=WORD)])
    assert "Erased 2 turns" in forget(store, "--user", "7")
    times = {"lagging": time.time() - 60, "back": time.time() + 60}
    learn_whole(store, *(conversation(name, "Hi", user_id=7, timestamp=at) for name, at in times.items()))
    assert (traces(store), tables_with(store, WORD)) == (["back"], set())


def test_an_example_that_outlived_the_window_is_erased_too(store):
    learn_whole(store, conversation("hers", WORD, error="sold out", user_id="ada"))
    learn_whole(store, conversation("his", "Hi", error="sold out"))
    store.now = lambda: time.time() + 31 * DAY
    learn_whole(store, conversation("new", "Hi", error="sold out"))
    assert (traces(store), "transcripts" in tables_with(store, WORD)) == (["new"], True)
    assert "Erased 1 turn" in forget(store, "--user", "ada")
    assert tables_with(store, WORD) == set()


def test_an_earlier_releases_turn_is_found_by_its_conversation_or_once_it_is_read_again(store):
    hers = conversation("hers", WORD, user_id="ada")
    older = reflection(1, reflection_id=hers.reflection_id, excerpt={"request": WORD})
    learn(store, [older, reflection(2, session_id="chat", excerpt={"request": WORD})])
    assert "Erased 1 turn" in forget(store, "--session", "chat")
    assert "(1 here) name no user" in forget(store, "--user", "ada")
    learn_whole(store, hers)
    assert "earlier release" not in forget(store, "--user", "ada")
    assert (tables_with(store, WORD), files_with(store, WORD)) == (set(), set())


@pytest.mark.parametrize(
    ("answer", "code", "left"), [("y\n", 0, []), ("\n", 1, ["turn-1"]), ("", 2, ["turn-1"])]
)
def test_it_asks_first(store, monkeypatch, answer, code, left):
    learn(store, [reflection(1)])
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    result = call("forget", "--db", store.path, "--trace", "turn-1")
    assert "Erase 1 turn of trace turn-1" in result.stderr
    assert (result.returncode, traces(store)) == (code, left)
    assert "give one of" in call("forget", "--db", store.path, "--trace", "a", "--user", "b").stderr
