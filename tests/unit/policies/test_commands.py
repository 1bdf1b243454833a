"""The models here are scripted."""

import json
import subprocess
import sys

from afterwit.policies.loading import load_policies
from tests.support.in_process import call
from tests.support.policies import TEXT, WITHIN_TOTAL, policy, refund, written
from tests.support.scripted_model import ScriptedModel, critique
from tests.support.turns import feedback


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_trial_counts_turns_beside_their_feedback_and_points_out_poor_policies(policy_file, tmp_path):
    turns = [refund(f"t{n}", amount) for n, amount in enumerate([10, 20, 60, 70, 80])]
    late = [feedback(f"t{n}", passed) for n, passed in enumerate([True, True, False, False])]
    traces = written(tmp_path / "t.jsonl", *turns, late)
    file = policy_file(
        policy(),
        policy("args.amount > 50", name="backwards"),
        policy("false", ["absent"], "idle"),
        policy("args.sum > 0", name="faulty"),
    )
    rows = lines(call("policies", "test", file, traces, "--json"))
    counts = [
        [row[name] for name in ("examined", "violations", "errors", "failed", "passed")] for row in rows
    ]
    assert counts == [[5, 3, 0, 2, 0], [5, 2, 0, 0, 2], [5, 0, 0, 0, 0], [0, 0, 5, 0, 0]]
    warned = [[" ".join(each.split()[:2]) for each in row["warnings"]] for row in rows]
    assert warned == [[], ["flags mostly"], ["never applies:"], ["mostly fails"]]
    shown = call("policies", "test", file, traces)
    assert 't2 (failed) step 4: issue_refund {"id":7,"amount":60}' in shown.stdout
    assert "flag 2 of 2 failed and 2 of 2 passed" in shown.stderr


def test_a_broken_file_exits_2(policy_file, tmp_path):
    file, traces = policy_file(policy("1 +")), written(tmp_path / "t.jsonl", refund("a", 1))
    for result in call("reflect", traces, "--policies", file), call("policies", "test", file, traces):
        assert (result.returncode, result.stdout) == (2, "")
        assert "policies.toml:1: policy refund: require: line 1" in result.stderr


def test_policies_change_nothing_that_the_model_is_asked(policy_file, tmp_path):
    traces = written(tmp_path / "t.jsonl", *(refund(f"t{n}", 60) for n in range(60)))
    runs = []
    for flags in [], ["--policies", policy_file(policy())]:
        with ScriptedModel(critique(verdict="passed")) as model:
            reflections = lines(call("reflect", traces, "--json", "--dense-turns", 3, *model.flags, *flags))
        runs.append((sorted(model.prompts), {each["reflection_id"]: each["audit"] for each in reflections}))
    assert runs[0] == runs[1]
    assert 3 <= len(model.prompts) < 30
    assert all(each["findings"][0]["policy"] == "refund" for each in reflections)


def test_drafts_are_compiled_repaired_once_and_tried(policy_file, tmp_path):
    turns = [refund(f"t{n}", amount) for n, amount in enumerate([10, 60])]
    turns[0][0]["instructions"] = "Refund at most the total."
    turns[0][2]["result"] = '{"total": 50, "email": "jo@example.com"}'

    def drafted(name, require, text=TEXT):
        return {"id": name, "tools": ["issue_refund"], "text": text, "require": require}

    quoting = drafted("quotes", "user != '''a\\\\b'''", 'Say "no".\n[[policy]]')
    with ScriptedModel() as model:
        model.script(
            {"policies": [quoting, drafted("total", "amount < 5"), drafted("hopeless", "1 +\n[[policy]]")]},
            {"policies": [drafted("total", WITHIN_TOTAL), drafted("hopeless", "2 +\n[[policy]]")]},
        )
        result = call("policies", "draft", written(tmp_path / "t.jsonl", *turns), *model.flags)
    first, repair = model.prompts
    assert "Refund at most the total." in first
    assert '"total":50' in first
    assert "jo@example.com" not in first
    assert "undeclared reference to 'amount'" in repair
    assert result.returncode == 0
    assert (
        '1 violation (0 failed and 0 passed by feedback), 0 errors.\n[[policy]]\nid = "total"'
        in result.stdout
    )
    assert "# Left out: hopeless" in result.stdout
    loaded = [
        (each.id, each.stated.agent, each.stated.require)
        for each in load_policies(policy_file(result.stdout))
    ]
    assert loaded == [("quotes", "shop", quoting["require"]), ("total", "shop", WITHIN_TOTAL)]


def test_with_no_policies_the_library_is_not_loaded():
    code = "import sys, afterwit.cli.reflect, afterwit.agent; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
