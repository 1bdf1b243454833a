"""`issues`, `learn` and `copy`, from trace files on."""

import json
import re

import pytest
from jsonschema import validate

from tests.support.data import ROOT
from tests.support.in_process import call
from tests.support.postgres import PASSWORD
from tests.support.receiver import Receiver


def traces(version, turns, failing, day):
    for number in range(turns):
        about = {"trace_id": f"{version}-{day}-{number}", "agent": "support", "agent_version": version}
        about["timestamp"] = 1_750_000_000 + day * 86_400 + number
        order = {"tool": "get_order", "arguments": {"id": f"A-{number}17"}}
        yield about | {"operation": "request_received", "text": f"Where is order A-{number}17?"}
        if number < failing:
            yield about | order | {"operation": "tool_call_started"}
            yield about | order | {"operation": "tool_call_failed", "error": f"order A-{number}17 not found"}
        yield about | {"operation": "reply_ready", "text": "One moment."}


class Project:
    def __init__(self, folder):
        self.folder, self.db = folder, folder / "lessons.db"

    def __call__(self, *words):
        return call(*words, "--db", self.db)

    def write(self, events):
        path = self.folder / "traces.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        return path

    def learn(self, events, *flags):
        path = self.folder / "reflections.jsonl"
        path.write_text(call("reflect", self.write(events), "--json").stdout)
        learned = self("learn", path, *flags)
        assert learned.returncode == 0, learned.stderr
        return learned.stderr

    def rows(self, *words):
        return [json.loads(line) for line in self("issues", *words, "--json").stdout.splitlines()]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def schema(name):
    return json.loads((ROOT / f"schemas/{name}.schema.json").read_text())


def test_an_issue_appears_is_resolved_is_guarded_in_ci_and_regresses(project):
    with Receiver() as receiver:
        project.learn(traces("1.4", 40, 16, day=0), "--webhook", receiver.url)
        [issue] = project.rows("list")
        validate(issue, schema("issue"))
        assert (issue["state"], issue["versions"]) == ("new", {"1.4": {"turns": 40, "seen": 16}})
        assert "get_order finds nothing" in project("issues", "list").stdout
        failing = project.write(traces("test", 3, 1, day=1))
        assert project("issues", "check", failing).returncode == 0

        key = issue["issue_id"][:6]
        assert "No turn of 1.5" in project("issues", "resolve", key, "--in", "1.5", "--by", "ada").stderr
        before = project.rows("show", key)
        checked = project("issues", "check", failing)
        assert (checked.returncode, "test-1-0" in checked.stdout, project.rows("show", key)) == (
            1,
            True,
            before,
        )
        assert project("issues", "check", project.write(traces("test", 3, 0, day=1))).returncode == 0
        renamed = project.write(event | {"agent": "support-ci"} for event in traces("test", 3, 1, day=1))
        assert "no turn of support-ci" in project("issues", "check", renamed).stderr
        assert project("issues", "check", project.write([])).returncode == 2

        project.learn(traces("1.5", 40, 0, day=1))
        assert "The fix worked" in project("issues", "show", key).stdout
        project.learn(traces("1.6", 20, 10, day=2), "--webhook", receiver.url)
        shown = project("issues", "show", key, "--trace-url", "https://traces.example/{trace_id}").stdout
    for part in (
        "regressed",
        "came back",
        "resolved by ada: in 1.5",
        "https://traces.example/1.6-2-9",
        "50.0%",
    ):
        assert part in shown
    assert receiver.types == ["issue.new", "issue.regressed"]
    validate(receiver.messages[-1], schema("webhook"))
    case, *_ = project.rows("export", key)
    validate(case, schema("issue-case"))
    assert (case["request"], case["must_not"]["tool"]) == ("Where is order A-917?", "get_order")
    assert case["calls"][0]["arguments"] == {"id": "A-917"}


def test_the_manuals_example_runs_exported_cases_and_the_check_tells_a_fixed_agent_from_a_broken_one(
    project, monkeypatch
):
    monkeypatch.chdir(project.folder)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/issues.md").read_text(), re.DOTALL)
    project.learn(traces("1", 3, 3, day=0))
    key = project.rows("list")[0]["issue_id"]
    project("issues", "resolve", key)
    (project.folder / "cases.jsonl").write_text(project("issues", "export", key).stdout)

    def broken(turn, request):
        turn.emit("tool_call_failed", tool="get_order", error="order A-5 not found")

    for agent, code in (lambda *_: "It has shipped.", 0), (broken, 1):
        exec(example, {"my_agent": agent})
        assert project("issues", "check", "test-run.jsonl").returncode == code


def test_late_feedback_in_a_file_makes_an_issue_which_can_be_merged_ignored_and_restored(project):
    late = [
        {"operation": "feedback_received", "trace_id": each, "passed": False} for each in ("1-0-2", "gone")
    ]
    assert "unknown so far: 1" in project.learn([*traces("1", 3, 1, day=0), *late])
    reported, failure = project.rows("list")
    assert (reported["reported"], reported["tool"], failure["tool"]) == (1, None, "get_order")
    assert project.rows("merge", reported["issue_id"], failure["issue_id"])[0]["seen"] == 2
    for command, state in ("ignore", "ignored"), ("reopen", "new"), ("undo", "ignored"):
        assert project.rows(command, failure["issue_id"])[0]["state"] == state


def test_a_check_for_a_reported_failure_cannot_pass_without_feedback(project):
    def run(passed):
        *turn, reply = traces("1", 1, 0, day=0)
        return [*turn, {"operation": "feedback_received", "trace_id": "1-0-0", "passed": passed}, reply]

    project.learn(run(passed=False))
    project("issues", "resolve", project.rows("list")[0]["issue_id"])
    blind = project("issues", "check", project.write(traces("2", 2, 0, day=1)))
    assert (blind.returncode, "2 of support's turns have none" in blind.stderr) == (2, True)
    for passed, code in (True, 0), (False, 1):
        assert project("issues", "check", project.write(run(passed))).returncode == code


def test_a_store_is_copied_to_postgresql_whose_password_is_never_printed(project, postgres):
    project.learn(traces("1", 3, 3, day=0))
    issues, url = project.rows("list"), postgres.database()
    copied = project("copy", "--to", url)
    assert [project("copy", "--to", url, *once).returncode for once in ((), ("--once",))] == [2, 0]
    project.db = url
    assert (copied.returncode, project.rows("list")) == (0, issues)
    assert PASSWORD not in copied.stderr + project.learn(traces("1", 3, 3, day=0), "--log-level", "debug")
    assert project.rows("list") == issues


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["issues", "show", "nope"], "no store"),
        (["issues", "check", __file__], "no store"),
        (["issues", "list", "--state", "open"], "--state"),
        (["learn", "-", "--webhook", "hooks.example/its-secret"], "http://"),
        (["learn", "-", "--webhook-secret", "its-secret!"], "base64"),
        (["serve", "--trace-url", "https://traces.example/"], "{trace_id}"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(project, words, cause):
    refused = project(*words)
    assert (refused.returncode, cause in refused.stderr, "its-secret" in refused.stderr) == (2, True, False)
    assert not project.db.exists()
