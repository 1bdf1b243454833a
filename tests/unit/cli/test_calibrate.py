import json
import random
import subprocess
import sys

import pytest

from afterwit.mining.ranking import load_ranker
from afterwit.text.watched_file import WatchedFile
from tests.support.in_process import call
from tests.support.judging import events

TOPICS = ["lamp", "desk", "chair", "shelf", "sofa", "rug"]


def traces(count, fails=lambda number: number % 3 == 0, label=True, agent="shop"):
    """Every third turn asks about a warranty."""
    for number in range(count):
        ask = "warranty" if number % 3 == 0 else "delivery"
        text = f"The {ask} of my {TOPICS[number // 3 % 6]}? Write to zorblat@example.com, password=quuxling"
        said = [{"operation": "feedback_received", "passed": not fails(number), "comment": "telltale"}]
        yield from events(trace_id=f"{agent}-{number}", agent=agent, text=text, then=said * label)


@pytest.fixture
def write(tmp_path):
    def to_file(*parts):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for part in parts for event in part))
        return path

    return to_file


def printed(*words):
    result = call(*words, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_ranker_puts_unlabelled_turns_like_the_failed_ones_first(write, tmp_path):
    ranker = tmp_path / "ranker.json"
    result = call("calibrate", write(traces(60), traces(9, agent="rare")), "--ranker", ranker)
    assert "AUC 1.00 cross-validated; the built-in priority has 0.50" in result.stdout
    assert 'In 20 of 20 failed turns and 0 of 40 passed ones, the user says "warranty"' in result.stdout
    assert "too few labels" in result.stdout
    assert not any(word in ranker.read_text() for word in ("zorblat", "quuxling", "telltale"))

    later = write(traces(9, label=False), traces(3, label=False, agent="rare"))
    top = printed("reflect", later, "--ranker", ranker, "--top", 4)
    assert {each["telemetry_ref"]["trace_id"] for each in top[:3]} == {"shop-0", "shop-3", "shop-6"}
    assert [each["ranker"] for each in top] == [json.loads(ranker.read_text())["version"]] * 3 + [None]
    assert call("reflect", later, "--ranker", ranker, "--top", 1).stdout.startswith("? shop-")


def test_labels_that_mean_nothing_keep_the_built_in_priority(write, tmp_path):
    chance, ranker = random.Random(1), tmp_path / "ranker.json"
    (report,) = printed("calibrate", write(traces(90, lambda _: chance.random() < 0.4)), "--ranker", ranker)
    assert "no better" in report["kept_built_in_because"]
    assert json.loads(ranker.read_text())["agents"] == {}


def test_too_little_feedback_does_not_replace_a_ranker(write, tmp_path):
    ranker = tmp_path / "ranker.json"
    printed("calibrate", write(traces(60)), "--ranker", ranker)
    before = ranker.read_text()
    result = call("calibrate", write(traces(9)), "--ranker", ranker)
    assert (result.returncode, ranker.read_text()) == (2, before)
    assert "left as it was" in result.stderr


def late(count):
    for number in range(count):
        yield {"trace_id": f"shop-{number}", "operation": "feedback_received", "score": int(number % 3 > 0)}


def test_late_feedback_counts_and_what_cannot_be_used_is_said(write, tmp_path):
    bad = [{"trace_id": "shop-1", "operation": "feedback_received", "score": 7}]
    result = call(
        "calibrate", write(late(32), bad), write(traces(30, label=False)), "--ranker", tmp_path / "r"
    )
    assert "shop: 10 failed and 20 passed turns" in result.stdout
    assert "1 unreadable, 2 about no turn here" in result.stderr


def test_feedback_that_only_a_store_has_counts(write, tmp_path):
    turns, db = write(traces(30, label=False)), tmp_path / "store.db"
    call("learn", write(printed("reflect", write(late(30)), turns)), "--db", db)
    (report,) = printed("calibrate", turns, "--db", db, "--ranker", tmp_path / "r")
    assert (report["failed"], report["passed"]) == (10, 20)


def test_it_reads_a_topic(kafka, tmp_path):
    topic = kafka.topic(partitions=2)
    kafka.produce(topic, [*traces(30, label=False), *late(30)])
    (report,) = printed("calibrate", "--brokers", kafka.address, "--topic", topic, "--ranker", tmp_path / "r")
    assert (report["failed"], report["passed"], report["ranker_auc"]) == (10, 20, 1)


def test_with_no_feedback_nothing_is_written(write, tmp_path):
    result = call("calibrate", write(traces(9, label=False)), "--ranker", tmp_path / "r")
    assert (result.returncode, (tmp_path / "r").exists()) == (2, False)
    assert "no turn has feedback" in result.stderr


@pytest.mark.parametrize("text", ["", "[]", '{"schema_version": 2, "version": "a", "agents": {}}'])
def test_a_file_that_is_no_ranker_stops_the_command(write, tmp_path, text):
    (tmp_path / "r").write_text(text)
    result = call("reflect", write(traces(1)), "--ranker", tmp_path / "r")
    assert result.returncode == 2
    assert "is not a ranker" in result.stderr


def test_a_changed_file_is_picked_up_and_a_broken_one_is_not(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("afterwit.text.watched_file._CHECK_SECONDS", 0)
    path = tmp_path / "r"
    path.write_text('{"version": "one", "agents": {}}')
    file, versions = WatchedFile("--ranker", path, load_ranker), []
    for text in ('\ufeff{"version": "second", "agents": {}}', '{"version"'):
        path.write_text(text)
        versions.append(file.current().version)
    assert versions == ["second", "second"]
    assert "last good one stays in use" in caplog.text


def test_scoring_needs_no_scikit_learn():
    code = "import sys, afterwit.cli.reflect, afterwit.mining.ranking; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
