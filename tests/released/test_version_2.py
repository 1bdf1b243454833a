"""What the second release stored opens whole, and its decisions govern the same failures."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from afterwit.contracts import STATE, IssueDetail, Reflection
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.turns import TurnQuery
from afterwit.learning.issues.catalog import all_issues, issue_detail
from afterwit.learning.issues.decisions import undo
from afterwit.learning.learn import learn
from afterwit.learning.lessons import review
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.learning.notices.webhook import Webhook
from afterwit.learning.turns.catalog import turn_detail, turn_page
from afterwit.learning.turns.forgetting import Subject, forget
from afterwit.settings.issues import WebhookSettings
from afterwit.store.database import Store
from tests.released.surface import lost
from tests.support.in_process import call
from tests.support.postgres import execute
from tests.support.receiver import Receiver

V2 = Path(__file__).with_name("v2")


def stored(name):
    return list(map(json.loads, (V2 / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()))


IDS = {issue["tool"]: issue["issue_id"] for issue in stored("sqlite-issues")}
WRITTEN = max(
    datetime.fromisoformat(each["history"][-1]["at"]) for each in stored("postgresql-issues")
).timestamp()
BY_TRACE = {each["telemetry_ref"]["trace_id"]: each for each in stored("reflections")}


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def database(request):
    return request.param


@pytest.fixture
def old(database, request, tmp_path):
    dump = (V2 / f"{database}.sql").read_text(encoding="utf-8")
    if database == "sqlite":
        with closing(sqlite3.connect(path := tmp_path / "lessons.db")) as db:
            db.executescript(dump)
    else:
        execute(path := request.getfixturevalue("postgres").database(), dump)
    with Store(path, now=lambda: WRITTEN + 3600) as store:
        yield store


def facts(value):
    """Without what is worked out at each reading: the words of tests and verdicts, and rates."""
    if isinstance(value, list):
        return list(map(facts, value))
    if not isinstance(value, dict):
        return value
    derived = ("rate", "interval") if "action" in value else ("rate", "interval", "detail")
    derived += ("verdict",) * ("overall" in value)  # A trial's verdict is a sentence.
    return {key: facts(each) for key, each in value.items() if key not in derived}


def reflected_today(tmp_path, **changes):
    """The first release's turns once more, under new ids."""
    events = [each for each in stored("events") if each.get("agent_version") == "1.4"]
    path = tmp_path / "again.jsonl"
    path.write_text(
        "".join(
            json.dumps(each | {"trace_id": f"new-{each['trace_id']}"} | changes) + "\n" for each in events
        )
    )
    return list(map(Reflection.model_validate_json, call("reflect", path, "--json").stdout.splitlines()))


@pytest.mark.parametrize(
    ("name", "model"),
    [("reflections", Reflection), ("feedback", FeedbackRecord), ("sqlite-issues", IssueDetail)],
)
def test_records_open_whole(name, model):
    records = stored(name)
    assert lost(records, [model.model_validate(each).model_dump(mode="json") for each in records]) == []


def test_the_state_topics_memories_open_whole():
    values = [json.loads(each["value"]) for each in stored("state-topic")]
    assert "critique" in [each["kind"] for each in values]
    assert lost(values, [STATE.validate_python(each).model_dump(mode="json") for each in values]) == []


def test_the_ranker_gives_the_same_priorities_and_turns_keep_their_ids():
    lines = call("reflect", V2 / "events.jsonl", "--json", "--ranker", V2 / "ranker.json").stdout.splitlines()
    today = {each["telemetry_ref"]["trace_id"]: each for each in map(json.loads, lines) if "ranker" in each}
    assert [today[trace]["reflection_id"] for trace in BY_TRACE] == [
        each["reflection_id"] for each in BY_TRACE.values()
    ]
    for each in stored("ranked"):
        assert lost({name: each[name] for name in ("ranker", "priority")}, today[each["trace_id"]]) == []


def test_every_issue_and_lesson_is_as_it_was_but_for_outdated_undecided_texts(old, database):
    issues = [issue_detail(old, each.issue_id).model_dump(mode="json") for each in all_issues(old)]
    lessons = [lesson_detail(old, each.lesson_id).model_dump(mode="json") for each in list_lessons(old)]
    released_issues, released_lessons = (
        facts(stored(f"{database}-{name}")) for name in ("issues", "lessons")
    )
    for outdated in "missing required", "set `--model`":
        (was,) = (each for each in released_lessons if outdated in each["text"])
        (issue,) = (each for each in released_issues if each["proposal"] == was["text"])
        (now,) = (each for each in lessons if each["lesson_id"] == was["lesson_id"])
        assert (now["status"], now["history"].pop()["action"]) == ("candidate", "reworded")
        assert outdated not in now["text"]
        issue["proposal"] = now["text"]
        was |= {name: now[name] for name in ("text", "status", "basis", "gate", "revision")}
    assert lost(*({each["issue_id"]: each for each in some} for some in (released_issues, issues))) == []
    assert lost(released_lessons, lessons) == []


def test_an_approved_real_example_is_flagged_and_does_not_return_to_the_queue(old):
    key = IDS["get_order"]
    assert [each.lesson_id for each in list_lessons(old) if each.review_because] == [key]
    assert "! Review it." in call("lessons", "list", "--db", old.path).stdout
    assert review.approve(old, key, "bo", "Start the id of get_order with ORD-.").review_because is None
    assert review.undo(old, key, "bo").review_because
    review.retire(old, key, "bo")
    restored = review.restore(old, key, "bo")
    assert (restored.status, "`ORD-`" in restored.text, "4820" in restored.text) == ("ready", True, False)


def test_its_records_are_not_counted_again_and_marked_turns_keep_their_marks(old):
    learned = learn(
        old,
        [
            *map(Reflection.model_validate, BY_TRACE.values()),
            *map(FeedbackRecord.model_validate, stored("feedback")),
        ],
    )
    assert (set(learned.turns), learned.feedback) == ({"repeated", "clean"}, {"repeated": 3})
    marked = turn_detail(old, BY_TRACE["clean-1.5-3"]["reflection_id"])
    assert ([(each.by, each.passed) for each in marked.feedback], marked.issue_ids) == (
        [("ada", False)],
        [IDS[None]],
    )
    learn(old, [FeedbackRecord(feedback_id="again", trace_id="clean-1.5-3", by="ada", passed=True)])
    assert issue_detail(old, IDS[None]).seen == 1


def test_its_decisions_govern_the_same_failures_in_todays_reflections(old, tmp_path):
    learn(old, reflected_today(tmp_path, agent_version="1.6", timestamp=WRITTEN + 60))
    issues = {issue.tool: (issue.state, issue.seen) for issue in all_issues(old)}
    assert len(list(all_issues(old))) == len(IDS)
    assert issues["set_role"] == issues["get_status"] == ("regressed", 6)
    assert (issues["search"], issues["get_site"][1]) == (("ignored", 7), 12)
    assert [lesson_detail(old, IDS[tool]).status for tool in ("get_order", "get_status")] == [
        "active",
        "rejected",
    ]


def test_a_decided_failure_mode_governs_the_causes_that_are_named_for_it(old):
    cause = {"name": "broke_rule", "signature": "named", "pattern": "Refunds more than the total"}
    for tool in "refund", "credit":
        again = {
            "reflection_id": tool,
            "agent_version": "1.6",
            "timestamp": WRITTEN,
            "signals": [cause | {"tool": tool}],
            "signature": "named",
        }
        learn(old, [Reflection.model_validate(BY_TRACE["silent-1.4-0"] | again | {"audit": {"chance": 1}})])
    issues = {issue.tool: (issue.state, issue.seen) for issue in all_issues(old)}
    assert (issues["refund"], issues["credit"]) == (("regressed", 4), ("new", 1))


def test_its_decisions_can_be_undone_and_its_trial_goes_on(old):
    assert undo(old, IDS["set_role"], "bo").state == "new"
    assert undo(old, IDS["get_site"], "bo").seen == 3
    assert review.undo(old, IDS["get_status"], "bo").status == "candidate"
    learn(old, [Reflection.model_validate(BY_TRACE["clean-1.5-4"] | {"reflection_id": "new"})])
    assert lesson_detail(old, IDS["get_order"]).trial.own.shown.turns == 5


def test_its_turns_are_searched_and_erased_with_the_example_that_a_lesson_took(old):
    assert turn_page(old, TurnQuery()).total == len(BY_TRACE)
    example = lesson_detail(old, IDS["get_order"]).basis.example
    assert example.trace_id in [
        each.trace_id for each in turn_page(old, TurnQuery(search=example.request)).turns
    ]
    assert forget(old, Subject("trace", example.trace_id)).turns == 1
    with old.reading() as db:
        rows = [
            tuple(row)
            for name in ("lessons", "issues", "history")
            for row in db.exec_driver_sql(f"SELECT * FROM {name}")
        ]
    assert [row for row in rows if example.request in str(row)] == []
    lesson = lesson_detail(old, IDS["get_order"])
    assert (lesson.status, "ORD-" in lesson.text, lesson.review_because) == ("active", True, None)


def test_its_waiting_notice_is_sent(old):
    with Receiver() as receiver:
        assert Webhook(old, WebhookSettings(webhook=receiver.url)).flush() == 0
    assert [each["data"]["issue_id"] for each in receiver.messages] == [IDS["send_invoice"]]
    (issue,) = (each for each in stored("sqlite-issues") if each["tool"] == "send_invoice")
    heading, _, quoted = issue["title"].partition(": ")
    (message,) = receiver.messages
    assert (message["data"]["title"], message["data"]["example"]) == (heading, None)
    assert quoted not in str(message)
