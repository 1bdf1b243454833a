"""From traces to a policy's issue, through the commands. The model is scripted."""

import asyncio
import json
import time

import pytest

from afterwit.learning.issues.catalog import issue_page
from afterwit.settings.lessons import ServeSettings
from afterwit.store.database import Store
from afterwit.web.server import serving
from tests.support.in_process import call
from tests.support.policies import TEXT, WITHIN_TOTAL, policy, refund, written
from tests.support.scripted_model import ScriptedModel
from tests.support.stack import fetch
from tests.support.turns import feedback

START = time.time() // 3600 * 3600 - 48 * 3600


class Fleet:
    def __init__(self, folder, db, policy_file):
        self.folder, self.db, self.policy_file, self.hour = folder, ["--db", db], policy_file, 0

    def turns(self, version, amounts, **shared):
        self.hour += 1
        shared |= {"agent_version": version, "timestamp": START + 3600 * self.hour}
        return [refund(f"t{self.hour}-{n}", amount, **shared) for n, amount in enumerate(amounts)]

    def learn(self, turns, *policies):
        flags = ["--policies", self.policy_file(*policies)] if policies else []
        reflected = call("reflect", written(self.folder / "t.jsonl", *turns), "--json", *flags)
        (self.folder / "r.jsonl").write_text(reflected.stdout)
        assert call("learn", self.folder / "r.jsonl", *self.db).returncode == 0

    def run(self, *words):
        return call(*words, *self.db)

    def issue(self):
        (listed,) = map(json.loads, self.run("issues", "list", "--json").stdout.splitlines())
        return json.loads(self.run("issues", "show", listed["issue_id"], "--json").stdout)

    def rates(self):
        return {
            each["version"]: (each["turns"], each["examined"], each["rate"])
            for each in self.issue()["releases"]
        }


both_stores = pytest.mark.parametrize(
    "fleet", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)], indirect=True
)


@pytest.fixture
def fleet(request, tmp_path, policy_file):
    on_postgres = getattr(request, "param", None) == "postgresql"
    db = request.getfixturevalue("postgres").empty_store() if on_postgres else tmp_path / "store.db"
    fleet = Fleet(tmp_path, db, policy_file)
    fleet.learn(fleet.turns("1", [60] * 10 + [5] * 10), policy())
    return fleet


@both_stores
def test_the_rate_is_of_the_turns_that_the_policy_examined(fleet):
    fleet.learn(
        fleet.turns("2", [60, 5, 5, 5, "many"]) + fleet.turns("2", [60, 60], session_id="s"), policy()
    )
    fleet.learn(fleet.turns("3", [60] * 5))
    fleet.learn([[feedback("t1-0"), feedback("t1-1", passed=True)]])
    assert fleet.rates() == {"1": (20, 20, 0.5), "2": (7, 4, 0.25), "3": (5, 0, None)}
    issue = fleet.issue()
    assert (issue["title"], issue["policy"], issue["overall"]["examined_by"]) == (TEXT, "refund", "policy")
    assert issue["policy_detail"]["unexamined"] == {"no_history": 2, "error": 1}
    shown = fleet.run("issues", "show", issue["issue_id"]).stdout
    assert "2 turns, because the turn has a session_id and no history" in shown
    assert "Last error: No matching overload" in shown


@both_stores
@pytest.mark.parametrize("named", [["--in", "2"], []])
def test_only_examined_turns_prove_a_fix_and_one_violation_regresses_it(fleet, named):
    assert fleet.run("issues", "resolve", fleet.issue()["issue_id"], *named).returncode == 0
    fleet.hour += 48 * (not named)
    fleet.learn(fleet.turns("2", [60] * 40))
    assert fleet.issue()["fix"]["verdict"] == "needs_more_turns"
    fleet.learn(fleet.turns("2", [5] * 100), policy())
    assert (fleet.issue()["fix"]["verdict"], fleet.issue()["fix"]["after"]["examined"]) == ("worked", 100)
    fleet.learn(fleet.turns("3", [5] * 99 + [60]), policy())
    assert fleet.issue()["state"] == "regressed"


def test_an_edited_policy_keeps_its_issue_and_its_text_is_the_lesson(fleet):
    def lesson():
        return json.loads(fleet.run("lessons", "show", before["issue_id"], "--json").stdout)

    before = fleet.issue()
    assert (before["policy_detail"]["changes"], lesson()["text"], lesson()["status"]) == ([], TEXT, "ready")
    fleet.learn(fleet.turns("1", [45]), policy("args.amount < 40", text="Stay under 40."))
    after = fleet.issue()
    assert (after["issue_id"], after["title"], after["seen"]) == (before["issue_id"], "Stay under 40.", 11)
    assert after["policy_detail"]["changes"] == [after["last_seen"]]
    assert lesson()["text"] == "Stay under 40."
    assert f"{after['issue_id']} · shop · seen " in fleet.run("lessons", "list").stdout
    assert "Stay under" not in fleet.run("lessons", "export", "--agent", "shop").stdout
    assert fleet.run("lessons", "approve", after["issue_id"]).returncode == 0
    assert "Stay under 40." in fleet.run("lessons", "export", "--agent", "shop").stdout


@pytest.mark.parametrize(
    ("amount", "given", "code", "said"),
    [
        (5, policy(), 0, "No resolved issue is back in"),
        (60, policy(), 1, "1 resolved issue is back in"),
        ("many", policy(), 2, "because the evaluation failed"),
        (60, None, 2, "no --policies file holds it"),
        (60, policy(name="renamed"), 2, "no --policies file holds it"),
    ],
)
def test_a_check_passes_only_where_the_resolved_policy_looked(fleet, amount, given, code, said):
    fleet.run("issues", "resolve", fleet.issue()["issue_id"])
    flags = ["--policies", fleet.policy_file(given)] if given else []
    result = fleet.run("issues", "check", written(fleet.folder / "ci.jsonl", refund("ci", amount)), *flags)
    assert result.returncode == code
    assert said in result.stderr


def test_turns_that_were_learned_before_a_policy_or_its_edit_are_counted_again(tmp_path, policy_file):
    fleet = Fleet(tmp_path, tmp_path / "store.db", policy_file)
    turns = fleet.turns("1", [60, 45, 5, 5])
    fleet.learn(turns)
    fleet.learn([[feedback("t1-0")]])
    for _ in range(2):
        fleet.learn(turns, policy("args.amount < 40"))
    assert (fleet.rates(), fleet.issue()["reported"]) == ({"1": (4, 4, 0.5)}, 1)
    assert all(each["has_excerpt"] for each in fleet.issue()["examples"])
    fleet.learn(turns, policy())
    fleet.learn(turns, policy("true", name="another"))
    fleet.learn(turns)
    assert fleet.rates() == {"1": (4, 4, 0.25)}
    assert [each["trace_id"] for each in fleet.issue()["examples"]] == ["t1-0"]


def test_the_page_shows_errors_and_marks_the_change(fleet):
    async def read(store, path):
        async with serving(store, ServeSettings(port=0)) as address:
            return (await asyncio.to_thread(fetch, address.rstrip("/") + path)).decode()

    fleet.learn(fleet.turns("1", [45, "many"]), policy("args.amount < 40"))
    with Store(fleet.db[1]) as store:
        (issue,) = issue_page(store).issues
        page = asyncio.run(read(store, f"/issues/{issue.issue_id}"))
        assert "Broken policies are counted apart" in call("report", *fleet.db).stdout
        assert "Plus broken policies, one of them in 52.4% of checked turns" in asyncio.run(read(store, "/"))
    assert "Policy changed" in page
    assert "did not examine 1 turn, because the evaluation failed" in page


def test_a_draft_for_an_issue_is_shown_its_examples(fleet):
    drafted = {"id": "total", "tools": ["issue_refund"], "text": TEXT, "require": WITHIN_TOTAL}
    with ScriptedModel({"policies": [drafted]}) as model:
        issue = ["--issue", fleet.issue()["issue_id"]]
        result = fleet.run("policies", "draft", fleet.folder / "t.jsonl", *issue, *model.flags)
    assert '"amount":60' in model.prompts[0].rpartition("<issue>")[2]
    assert "# Examined 20 turns: 10 violations" in result.stdout


def test_a_release_is_worse_for_more_violations_but_not_for_being_the_first_to_be_checked(fleet):
    fleet.learn(fleet.turns("0", [60] * 20))
    fleet.learn(fleet.turns("2", [5] * 40) + fleet.turns("3", [60] * 40), policy())

    def verdict(*releases):
        return json.loads(fleet.run("report", "--releases", *releases, "--json").stdout)["verdict"]

    assert (verdict("0", "3"), verdict("3", "0"), verdict("2", "3")) == ("unclear", "unclear", "worse")


@both_stores
@pytest.mark.parametrize("before", [["old"], ["old", "new"]])
def test_merged_policies_have_examined_each_turn_that_either_did_once(fleet, before):
    fleet.learn(fleet.turns("2", [60, 10, 10, 10]), *(policy(name=name) for name in before))
    fleet.learn(fleet.turns("2", [60, 10, 10, 10]), policy(name="new"))
    fleet.learn(fleet.turns("2", [10, 10]))
    first, *others = map(json.loads, fleet.run("issues", "list", "--json").stdout.splitlines())
    for each in others:
        assert fleet.run("issues", "merge", each["issue_id"], first["issue_id"]).returncode == 0
    assert fleet.rates()["2"] == (10, 8, 0.25)
    fleet.learn(fleet.turns("2", [10, 10]), policy(name="new"))
    assert fleet.rates()["2"] == (12, 10, 0.2)
