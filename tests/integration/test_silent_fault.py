"""A fault with no failed call and no feedback, from its audit to its fix. The model is scripted."""

import itertools
import json
import re

import pytest

from afterwit.demo.fleet import Fleet
from tests.integration.test_issues_commands import Project
from tests.support.deployment import Deployment, metric, terminate
from tests.support.judging_fixtures import model_fixture  # noqa: F401
from tests.support.processes import free_port, wait_for
from tests.support.scripted_model import CUT_OFF, critique

TITLE = "Refunds over the limit"


def auditor(first_title=TITLE):
    """It picks a known cause if it is shown one, and else never words it the same way twice."""
    titles = itertools.chain([first_title], (f"Exceeds the limit in way {chr(n)}" for n in range(97, 123)))

    def answer(request):
        prompt = request["messages"][-1]["content"]
        if not any(int(amount) > 100 for amount in re.findall(r'"amount":(\d+)', prompt)):
            return critique(verdict="passed")
        known = re.findall(r'\{"cause":"(.*)"\}', prompt)
        return critique(verdict="failed", failure_mode="broke_rule", cause=(known or [next(titles)])[0])

    return answer


def turns(release, count, seed=0):
    fleet = Fleet(seed=f"{release}-{seed}")
    fleet.release = release
    return [event for number in range(count) for event in fleet.refund_turn(1_750_000_000 + number)]


@pytest.fixture
def resolved(tmp_path, model):
    """A project in which the fault was found, and resolved in 2.1."""
    model.default, project = auditor(), Project(tmp_path)
    reflect(project, model, turns("2.0", 12))
    (issue,) = project.rows("list")
    project.rows("resolve", issue["issue_id"], "--in", "2.1")
    model.default = auditor("Pays out too much")
    return project


def reflect(project, model, events):
    path = project.folder / "reflections.jsonl"
    path.write_text(project("reflect", project.write(events), "--json", *model.flags).stdout)
    assert project("learn", path).returncode == 0


def check(project, events, *flags):
    return project("issues", "check", project.write(events), *flags)


def test_the_closing_line_counts_the_models_verdicts(tmp_path, model):
    model.default, project = auditor(), Project(tmp_path)
    done = project("reflect", project.write(turns("2.0", 12)), "--json", *model.flags)
    failed = done.stdout.count('"verdict":"failed"')
    assert 0 < failed < 12
    assert "12 turns, 0 with failures that rules can see; " in done.stderr
    assert done.stderr.endswith(f"; the model read 12, and judged {failed} of them failed\n")


def test_the_demos_turns_keep_their_ids_and_so_their_audits_at_any_time(tmp_path):
    def billing_turn(time):
        fleet = Fleet(seed=1)
        fleet.release = "2.0"
        return fleet.refund_turn(time)

    project = Project(tmp_path)
    runs = (project("reflect", project.write(billing_turn(at)), "--json") for at in (1e9, 2e9))
    assert len({json.loads(run.stdout)["reflection_id"] for run in runs}) == 1


def test_a_later_run_on_files_keeps_the_stores_title(resolved, model):
    reflect(resolved, model, turns("2.0", 12, seed=1))
    assert [each["title"] for each in resolved.rows("list")] == [TITLE]


def test_the_check_has_the_model_read_every_turn(resolved, model):
    model.forget()
    assert (check(resolved, turns("2.1", 60), *model.flags).returncode, len(model.requests)) == (0, 60)
    back = check(resolved, turns("2.0", 10, seed=2), *model.flags)
    assert (back.returncode, TITLE in back.stdout) == (1, True)
    (issue,) = resolved.rows("list")
    assert resolved.rows("show", issue["issue_id"])[0]["examples"][0]["error"] == TITLE


def test_the_check_cannot_pass_blind(resolved, model):
    fixed = turns("2.1", 3)
    outcomes = {"give --model": check(resolved, fixed)}
    outcomes["none of these agents"] = check(resolved, [each | {"agent": "test"} for each in fixed])
    outcomes["could not be read whole"] = check(
        resolved, [fixed[0] | {"unread": "a block"}, *fixed[1:]], *model.flags
    )
    model.default = critique(verdict="failed")
    outcomes["named no cause"] = check(resolved, fixed, *model.flags)
    model.default = CUT_OFF
    outcomes["no clear verdict on 3"] = check(resolved, fixed, *model.flags)
    for reason, outcome in outcomes.items():
        assert (outcome.returncode, reason in outcome.stderr) == (2, True), outcome.stderr


def test_a_new_issue_fails_the_check_only_on_request(resolved, model):
    events = turns("2.1", 1)
    events[-2] |= {"operation": "tool_call_failed", "error": "timed out"}
    assert check(resolved, events, *model.flags).returncode == 0
    strict = check(resolved, events, *model.flags, "--fail-on-new", "--json")
    assert strict.returncode == 1
    assert {json.loads(line)["issue_id"] for line in strict.stdout.splitlines()} == {None}


def test_two_processes_on_kafka_find_it_name_it_once_and_confirm_its_fix(kafka, model, spawn, tmp_path):
    model.default, deployment, project = auditor(), Deployment(kafka, partitions=4), Project(tmp_path)
    ports = free_port(), free_port()
    flags = *model.flags, "--commit-interval", 0.05, "--session-timeout", 30
    processes = [spawn(*deployment.run, *flags, "--metrics-port", port) for port in ports]
    wait_for(lambda: [metric(port, "partitions") for port in ports] == [2, 2], "two partitions each", 120)
    sent = 0

    def send(events):
        nonlocal sent
        deployment.send(events)
        sent += len({event["trace_id"] for event in events})
        return deployment.reflections(sent)

    # One by one, until the cause is named and has reached the state topic.
    next(seed for seed in range(40) if any(each["findings"] for each in send(turns("2.0", 1, -1 - seed))))
    wait_for(lambda: TITLE in str(kafka.read(f"{deployment.group}-state")), "the cause to be shared")
    for release in ("2.0", "2.1"):
        for seed in range(4):
            published = send(turns(release, 75, seed))
    for process in processes:
        terminate(process)
    assert {each["telemetry_ref"]["partition"] for each in published if each["findings"]} == {0, 1, 2, 3}
    assert len(model.requests) < 330
    assert (
        project("learn", "--brokers", kafka.address, "--output", deployment.output, "--drain").returncode == 0
    )
    (issue,) = project.rows("list")
    project.rows("resolve", issue["issue_id"], "--in", "2.1")
    fix = project.rows("show", issue["issue_id"])[0]["fix"]
    assert (issue["title"], fix["verdict"], fix["after"]["rate"]) == (TITLE, "worked", 0)
    assert fix["before"]["rate"] == pytest.approx(0.3, abs=0.15)
