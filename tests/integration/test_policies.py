"""Policies on Apache Kafka."""

import json
import time

from tests.support.deployment import Deployment, metric, terminate
from tests.support.doctor import Report
from tests.support.policies import policy, refund
from tests.support.processes import free_port, wait_for
from tests.support.turns import by_trace, call, numbered, reply, request


def send(deployment, *turns):
    deployment.send([(event["trace_id"], json.dumps(event)) for turn in turns for event in turn])


def test_run_picks_up_a_changed_file_and_keeps_the_old_one_if_the_new_is_broken(kafka, spawn, tmp_path):
    deployment, file, port = Deployment(kafka, 1), tmp_path / "p.toml", free_port()
    file.write_text(policy())
    process = spawn(*deployment.run, "--policies", file, "--metrics-port", port)
    send(deployment, refund("before", 40), refund("error", "many"))
    deployment.reflections(2)
    for number, (name, require) in enumerate([("changed", "args.amount < 10"), ("broken", "1 +")], 3):
        file.write_text(policy(require))
        time.sleep(1.1)
        send(deployment, refund(name, 40))
        reflections = by_trace(deployment.reflections(number))
    assert [name for name, each in reflections.items() if each["findings"]] == ["changed", "broken"]
    wait_for(lambda: metric(port, "violations_total", policy="refund") == 2, "the violations' count")
    assert metric(port, "policy_turns_total", policy="refund", result="error") == 1
    assert (metric(port, "policy_file_broken"), metric(port, "agent_turns_total", which="all")) == (1, 4)
    terminate(process)


def test_costly_turns_do_not_cost_the_consumer_its_partition(kafka, spawn, tmp_path):
    deployment, file, port = Deployment(kafka, 1), tmp_path / "p.toml", free_port()
    file.write_text(policy("calls.all(c, c.tool.matches(c.tool))", ["t"]))
    calls = [event for number in range(700) for event in call("t", n=number)]
    send(deployment, *(numbered(f"t{number}", request(), *calls, reply()) for number in range(8)))
    process = spawn(*deployment.run, "--policies", file, "--metrics-port", port)
    assert len(by_trace(deployment.reflections(8))) == 8
    assert metric(port, "restores_total") == 1
    terminate(process)


def test_doctor_says_why_a_policy_does_not_examine_turns(kafka, tmp_path):
    deployment, file = Deployment(kafka, 1), tmp_path / "p.toml"
    send(deployment, refund("a", 60), refund("b", "many"), refund("c", 5, session_id="s"))
    file.write_text(policy())
    report = Report(*deployment.run[1:], "--policies", file)
    assert "evaluation failed: No matching overload" in report.says("policies", "warning")
    assert "1 of 3 turns, because the turn has a session_id and no history" in report.says(
        "policies", "warning"
    )
    file.write_text(policy("1 +"))
    assert "policy refund: require" in Report(*deployment.run[1:], "--policies", file).says(
        "policies", "problem"
    )
