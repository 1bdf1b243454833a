import json
import signal
import subprocess
import urllib.request

import pytest

from afterwit.cli.main import main
from afterwit.learning.issues.catalog import all_issues
from afterwit.store.database import Store
from tests.support.processes import AFTERWIT, afterwit, environment, free_port, wait_for
from tests.support.reflections import LESSON, critique, recurring, withdraw, write_reflections


@pytest.fixture
def lessons(tmp_path, capsys):
    """Runs `learn`, `serve` or `lessons …` in this process; gives the exit code, output and errors."""

    def run(*words):
        group = [] if words[0] in ("learn", "serve") else ["lessons"]
        code = main([*group, *map(str, words), "--db", str(tmp_path / "lessons.db")])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def ready(lessons, tmp_path):
    assert lessons("learn", write_reflections(tmp_path / "in.jsonl", recurring(**critique())))[0] == 0


def test_traces_piped_in_become_an_exported_lesson_with_no_model_and_no_broker(lessons, tmp_path):
    events = [
        {"trace_id": f"turn-{number}", "agent": "support"} | event
        for number in range(3)
        for event in (
            {"operation": "tool_call_failed", "tool": "get_order", "error": f"id {number} must start with A"},
            {"operation": "reply_ready", "text": "Which order do you mean?"},
        )
    ]
    reflections = afterwit("reflect", "-", "--json", stdin="\n".join(map(json.dumps, events))).stdout
    assert afterwit("learn", "--db", tmp_path / "lessons.db", stdin=reflections).returncode == 0
    [lesson] = map(json.loads, lessons("list", "--json")[1].splitlines())
    assert {"status": "ready", "seen": 3, "scope": "agent", "effect": "unknown"}.items() <= lesson.items()
    assert "get_order" not in lessons("export", "--agent", "support")[1]
    assert lessons("approve", lesson["lesson_id"])[0] == 0
    assert lesson["text"] in lessons("export", "--agent", "support")[1]


def test_a_named_broker_wins_over_piped_input_unless_a_dash_is_given(tmp_path):
    piped = write_reflections(tmp_path / "in.jsonl", recurring()).read_text()
    broker = f"127.0.0.1:{free_port()}"
    learn = "learn", "--db", tmp_path / "lessons.db", "--connect-timeout", 0.2, "--brokers", broker
    assert f"cannot reach a Kafka broker at {broker}" in afterwit(*learn, stdin=piped).stderr
    assert "3 counted" in afterwit(*learn, "-", stdin=piped).stderr


def test_an_outage_leaves_nothing_ready_whatever_the_agent_then_does(lessons, tmp_path):
    call = {"tool": "search", "arguments": {"q": "refunds"}}
    attempt = [
        {"operation": "tool_call_started", **call},
        {"operation": "tool_call_failed", "error": "503", **call},
    ]
    events = [
        {"trace_id": f"turn-{number}", "timestamp": 1_750_000_000 + 60 * number + step, "step": step} | event
        for number in range(30)
        for step, event in enumerate([*attempt * 3, {"operation": "reply_ready", "text": "I was unable to."}])
    ]
    path = tmp_path / "in.jsonl"
    path.write_text(afterwit("reflect", "-", "--json", stdin="\n".join(map(json.dumps, events))).stdout)
    lessons("learn", path)
    listed = map(json.loads, lessons("list", "--json")[1].splitlines())
    assert {(lesson["status"], lesson["seen"]) for lesson in listed} == {("candidate", 30)}


@pytest.mark.usefixtures("ready")
def test_show_gives_the_edit_the_reviewers_and_the_rejection_that_needed_no_reason(lessons):
    lessons("approve", LESSON, "--text", "Ask before lookup.", "--by", "ada")
    lessons("retire", LESSON, "--reason", "Superseded.", "--by", "bo")
    assert lessons("reject", LESSON)[0] == 0
    shown = lessons("show", LESSON)[1]
    for part in (
        "edited by ada: Ask before lookup.",
        "retired by bo: Superseded.",
        "rejected by",
        "r-lookup-2",
    ):
        assert part in shown
    assert json.loads(lessons("list", "--json")[1])["status"] == "rejected"


def test_list_keeps_the_queue_short_names_the_failing_test_and_prints_no_control_characters(
    lessons, tmp_path
):
    turns = [turn for number in range(12) for turn in recurring(f"tool{number}")]
    lessons("learn", write_reflections(tmp_path / "in.jsonl", turns + recurring("rare", 1, agent="a\x1b[2J")))
    listing = lessons("list")[1]
    assert listing.count("· ready") == 10
    assert "and 2 more" in listing
    assert "1 of the 3 turns" in listing
    assert "\x1b" not in listing
    assert lessons("list", "--status", "ready")[1].count("· ready") == 12


def test_a_bad_line_is_reported_and_the_rest_are_learned(lessons, tmp_path):
    path = write_reflections(tmp_path / "in.jsonl", recurring())
    path.write_text('{"reflection_id": "x", "schema_version": 2}\n' + path.read_text())
    code, _, errors = lessons("learn", path)
    assert code == 2
    assert "in.jsonl:1: schema_version 2 is unknown" in errors
    assert "3 counted, 1 unreadable" in errors


@pytest.mark.usefixtures("ready")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["learn", "absent.jsonl"], "absent.jsonl"),
        (["learn", __file__], "no reflection could be read"),
        (["approve", "nope"], "no lesson has the id 'nope'"),
        (["export", "--agent", "support", "--watch"], "needs --file"),
        (["serve", "--host", "0.0.0.0"], "needs a token"),
        (["serve", "--read-token", "same", "--review-token", "same"], "must differ"),
        (["serve", "--withhold", "1"], "--withhold"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(lessons, words, cause):
    code, _, errors = lessons(*words)
    assert code == 2
    assert cause in errors


def test_a_mistyped_store_is_not_created_and_exports_no_empty_memory(lessons, tmp_path):
    assert lessons("export", "--agent", "support")[:2] == (2, "")
    assert "no store" in lessons("list")[2]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("ready")
def test_a_watched_file_and_the_service_follow_an_approval_and_exit_0_on_sigterm(lessons, spawn, tmp_path):
    memory, port, db = tmp_path / "MEMORY.md", free_port(), ["--db", tmp_path / "lessons.db"]
    watcher = spawn("lessons", "export", "--agent", "support", "--file", memory, "--watch", *db)
    server = spawn("serve", "--port", port, "--withhold", 0, *db)
    wait_for(lambda: memory.exists() and "serving" in server.log.read_text(), "both to start")
    lessons("approve", LESSON)
    wait_for(lambda: LESSON in memory.read_text(), "the lesson in the file")
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/agents/support/lessons?trace_id=t") as reply:
        assert json.load(reply)["shown"] == [LESSON]
    assert "cannot serve" in lessons("serve", "--port", port)[2]
    for process in watcher, server:
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0


def test_a_pipe_is_learned_while_it_stays_open(tmp_path):
    with Store(tmp_path / "lessons.db") as store:
        command = [*AFTERWIT, "learn", "--db", store.path]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment(), text=True) as learner:
            print(*(each.model_dump_json() for each in recurring()), sep="\n", file=learner.stdin, flush=True)
            wait_for(lambda: [issue.seen for issue in all_issues(store)] == [3], "the turns", timeout=30)
    assert learner.returncode == 0


@pytest.mark.parametrize("look", [("list",), ("list", "--json"), ("show", LESSON)])
def test_a_new_text_is_approved_only_once_it_has_been_shown(lessons, ready, tmp_path, look):
    with Store(tmp_path / "lessons.db") as store:
        withdraw(store)
    for _ in range(2):
        code, _, said = lessons("approve", LESSON)
        assert (bool(code), "withdrawn" in said) == (True, True)
    lessons(*look)
    assert lessons("approve", LESSON)[0] == 0
