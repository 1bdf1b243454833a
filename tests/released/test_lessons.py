"""The released lesson database, and the files that agents keep of it."""

import json
import re
import shutil
import time
from datetime import datetime, timedelta

import pytest

from afterwit.agent import Lessons, Tracer
from afterwit.contracts import Reflection
from afterwit.learning.learn import learn
from afterwit.store.database import Store
from tests.released.services import restore_lessons
from tests.released.surface import V1, lost, stored
from tests.support.in_process import call

LESSONS = {lesson["subject"]: lesson for lesson in stored("lessons.jsonl")}
ACTIVE = [LESSONS["lookup"], LESSONS["book"]]
ON_TRIAL = LESSONS["lookup"]["lesson_id"]
LAST_SEEN = datetime.fromisoformat(LESSONS["lookup"]["last_seen"])
FAILING, CLEAN = (
    next(each for each in stored("reflections.jsonl") if each["source"] == source)
    for source in ("model", "none")
)


class Database:
    def __init__(self, path):
        self.path = path

    def __call__(self, *words):
        result = call("lessons", *words, "--db", self.path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def show(self, lesson_id):
        return json.loads(self("show", lesson_id, "--json"))

    def learn(self, reflections):
        file = self.path.with_name("reflections.jsonl")
        file.write_text("".join(json.dumps(each) + "\n" for each in reflections))
        assert call("learn", file, "--db", self.path).returncode == 0


@pytest.fixture
def db(tmp_path):
    return Database(restore_lessons(tmp_path / "lessons.db"))


def like(reflection, reflection_id, days=0, **lessons):
    timestamp = (LAST_SEEN + timedelta(days=days)).isoformat()
    return reflection | {"reflection_id": reflection_id, "timestamp": timestamp, "lessons": lessons}


def facts(value):
    """Without the wording of the gate and the bounds of intervals, which are worked out at each reading."""
    if isinstance(value, dict):
        return {key: facts(each) for key, each in value.items() if key not in ("detail", "interval")}
    return [facts(each) for each in value] if isinstance(value, list) else value


def test_every_lesson_is_listed(db):
    listed = map(json.loads, db("list", "--json").splitlines())
    assert {each["lesson_id"]: each["status"] for each in listed} == {
        each["lesson_id"]: each["status"] for each in LESSONS.values()
    }


@pytest.mark.parametrize("subject", LESSONS)
def test_a_lesson_keeps_its_text_decision_evidence_trial_and_history(subject, db):
    released, today = facts(LESSONS[subject]), db.show(LESSONS[subject]["lesson_id"])
    if subject in ("invoice", "ship"):  # These are undecided, and quoted their errors.
        assert today["history"].pop()["action"] == "reworded"
        released["text"] = re.sub(r' \(".*"\)', "", released["text"])
    assert lost(released, today) == []


def test_turns_that_were_counted_are_not_counted_again(db):
    db.learn([FAILING])
    assert lost(facts(LESSONS["lookup"]), db.show(ON_TRIAL)) == []


def test_the_trial_goes_on(db):
    db.learn([like(FAILING, "a", withheld=[ON_TRIAL]), like(CLEAN, "b", shown=[ON_TRIAL])])
    lesson = db.show(ON_TRIAL)
    shown, withheld = ({"turns": 8, "failed": 1}, {"turns": 7, "failed": 4})
    assert lost({"shown": shown, "withheld": withheld}, lesson["trial"]["own"]) == []
    assert lesson["seen"] == LESSONS["lookup"]["seen"] + 1


def test_turns_from_before_an_edit_stay_out_of_its_trial(db):
    edited = LESSONS["book"]["lesson_id"]
    db.learn([like(CLEAN, "before", days=-2, shown=[edited]), like(CLEAN, "after", shown=[edited])])
    assert db.show(edited)["trial"]["own"]["shown"]["turns"] == 1


def test_the_trial_keeps_its_count_of_quiet_turns(db):
    """Three are stored, and at 300 the failure has gone."""
    quiet = [like(CLEAN, f"quiet-{number}", days=8, withheld=[ON_TRIAL]) for number in range(297)]
    db.learn(quiet[:-1])
    assert "has gone" not in (db.show(ON_TRIAL)["retire_because"] or "")
    db.learn(quiet[-1:])
    assert "has gone" in db.show(ON_TRIAL)["retire_because"]


def test_the_window_keeps_its_length_of_45_days_and_begins_with_the_upgrade(db):
    for days, seen in (0, LESSONS["lookup"]["seen"]), (44, LESSONS["lookup"]["seen"]), (46, 0):
        with Store(db.path, now=lambda days=days: time.time() + days * 86_400) as store:
            learn(store, [Reflection.model_validate(like(CLEAN, str(days), days))])
        assert db.show(ON_TRIAL)["seen"] == seen


def test_a_stored_reflection_gives_the_same_lesson_id_in_a_new_database(tmp_path):
    db = Database(tmp_path / "new.db")
    db.learn([FAILING])
    assert json.loads(db("list", "--json"))["lesson_id"] == ON_TRIAL


def test_the_export_has_the_released_lines(db):
    exported = db("export", "--agent", "support").splitlines()
    released = (V1 / "MEMORY.md").read_text(encoding="utf-8").splitlines()
    assert [line for line in exported if line in released] == released


def texts_in(prompt):
    return [line.removeprefix("- ") for line in prompt.splitlines() if line.startswith("- ")]


async def test_the_memory_file_gives_every_lesson():
    assert texts_in(await Lessons(V1 / "MEMORY.md").recall()) == [each["text"] for each in ACTIVE]


async def test_the_cached_copy_serves_when_the_source_is_gone(tmp_path):
    cache = shutil.copytree(V1 / "recall-cache", tmp_path / "cache")
    recalled = await Lessons(tmp_path / "gone.md", cache_dir=cache).recall("support")
    assert texts_in(recalled) == [each["text"] for each in ACTIVE]


async def test_each_lesson_is_withheld_from_the_same_traces(tmp_path):
    released, path = stored("withheld.jsonl"), tmp_path / "events.jsonl"
    lessons = Lessons(V1 / "MEMORY.md", withhold=0.5)
    with Tracer("support", file=path) as tracer:
        for each in released:
            with tracer.turn("Hello?", trace_id=each["trace_id"]):
                await lessons.recall()
    events = map(json.loads, path.read_text().splitlines())
    assert lost(released, [event for event in events if event["operation"] == "lessons_recalled"]) == []
