"""A real Prometheus scrapes the services of docker-compose.yml on Apache Kafka. The model is scripted."""

import json
import math
import re
import urllib.error
from urllib.parse import urlencode

import pytest
import yaml

from tests.released.services import restore_lessons
from tests.support.data import ROOT
from tests.support.policies import policy
from tests.support.processes import wait_for
from tests.support.promql import ALERT_QUERIES, ALERTS, DASHBOARD, DASHBOARD_QUERIES, Query
from tests.support.scripted_model import MODEL, ScriptedModel
from tests.support.spans import retried
from tests.support.stack import TOKENS, Stack, fetch, run

pytestmark = pytest.mark.timeout(900)

PROMETHEUS = ROOT / "deploy" / "prometheus"
AFTERWIT_SERVICES = ("bridge", "consumer-1", "consumer-2", "lessons", "learner")


def ask(stack, route, **parameters):
    return json.loads(
        fetch(f"http://{stack.hosts['prometheus']}:9090/api/v1/{route}?{urlencode(parameters)}")
    )["data"]


def values(stack, query):
    return [float(sample["value"][1]) for sample in ask(stack, "query", query=query)["result"]]


def wait_until(stack, query):
    wait_for(lambda: values(stack, query), query, timeout=120)


def firing(stack):
    return [alert["labels"] for alert in ask(stack, "alerts")["alerts"] if alert["state"] == "firing"]


def unknown_names(stack, query):
    found = {selector: ask(stack, "series", **{"match[]": selector}) for selector in query.selectors}
    labels = {label for series in found.values() for each in series for label in each}
    return {selector for selector, series in found.items() if not series} | (query.labels - labels)


def send_traffic(stack):
    stack.start("traffic", "--rate=100", "--duration=2")
    assert stack.processes["traffic"].wait(120) == 0, stack.log("traffic")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with ScriptedModel() as model:
        variables = {
            "AFTERWIT_MODEL": MODEL,
            "AFTERWIT_API_BASE": model.url.replace("127.0.0.1", "host.docker.internal"),
            "AFTERWIT_PRICE": f"{MODEL}=1,4",
        }
        with Stack(tmp_path_factory.mktemp("stack"), **variables) as stack:
            settings = stack.path("prometheus", "/deploy/prometheus/prometheus.yaml")
            settings.write_text(settings.read_text().replace("15s", "1s"))
            stack.path("consumer-1", "/policies/policies.toml").write_text(
                policy("args.guests < 2", ["book_*"])
            )
            restore_lessons(stack.path("upgrade", "/data/lessons.db"))
            stack.up(*AFTERWIT_SERVICES, "prometheus")
            wait_until(stack, f"sum(up) == {len(AFTERWIT_SERVICES)}")

            # Twice, because a series has no rate until it has grown between two scrapes.
            for number in (1, 2):
                send_traffic(stack)
                stack.kafka.produce("otlp_spans", [(None, retried(number).protobuf()), (None, b"junk")])
                wait_until(stack, f"sum(afterwit_dead_letters_total) == {number}")
                wait_until(stack, f"sum(afterwit_lessons_turns_total) > {150 * number}")
            yield stack


def test_spans_and_sample_traffic_reach_the_model_the_reflections_and_the_review_page(stack):
    def from_spans():
        reflections = stack.kafka.read("reflections")
        return [each for each in reflections if each["telemetry_ref"]["trace_id"] == retried().trace_id.hex()]

    (reflection,) = wait_for(from_spans, "the reflection of the spans")
    assert [failure["recovery"] for failure in reflection["failure_path"]] == ["retry"]
    assert values(stack, 'sum(afterwit_reflections_total{source="model"}) > 0')
    assert values(stack, 'afterwit_partitions{job="afterwit-consumer"}') == [3, 3]

    page = f"http://{stack.hosts['lessons']}:8321/v1/lessons"
    assert b"lesson_id" in fetch(page, headers={"Authorization": f"Bearer {TOKENS['AFTERWIT_REVIEW_TOKEN']}"})
    with pytest.raises(urllib.error.HTTPError, match="401"):
        fetch(page)


def test_the_lessons_of_the_first_releases_volume_are_served_from_postgresql(stack):
    memory = f"http://{stack.hosts['lessons']}:8321/v1/agents/support/MEMORY.md"
    assert b"YYYY-MM-DD" in fetch(
        memory, headers={"Authorization": f"Bearer {TOKENS['AFTERWIT_READ_TOKEN']}"}
    )


def test_the_stack_listens_only_on_its_own_loopback_addresses(stack):
    assert stack.listening() == {
        stack.hosts[name] for name in (*AFTERWIT_SERVICES, "kafka", "postgres", "prometheus")
    }


def test_every_metric_and_label_that_a_query_names_exists(stack):
    unknown = {query.owner: unknown_names(stack, query) for query in ALERT_QUERIES + DASHBOARD_QUERIES}
    assert {owner: names for owner, names in unknown.items() if names} == {}


def test_a_misspelt_metric_label_or_value_would_be_noticed(stack):
    text = 'sum by (outcom) (rate(afterwit_turns_total{outcome="replyed"}[5m])) or aftewit_loops_total'
    assert unknown_names(stack, Query("wrong", text, "{{tol}}")) == {
        "outcom",
        "tol",
        'afterwit_turns_total{outcome="replyed"}',
        "aftewit_loops_total",
    }


def test_every_dashboard_query_gives_numbers(stack):
    results = {query.owner: values(stack, query.text) for query in DASHBOARD_QUERIES}
    assert [
        owner for owner, found in results.items() if not found or not all(map(math.isfinite, found))
    ] == []


def test_every_alert_is_evaluated_and_only_those_that_the_traffic_earns_fire(stack):
    wait_for(lambda: len({labels["alertname"] for labels in firing(stack)}) >= 2, "two alerts")
    rules = [rule for group in ask(stack, "rules")["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule["health"] for rule in rules} == {rule["alert"]: "ok" for rule in ALERTS}
    assert {(labels["alertname"], labels.get("cause") or labels["change"]) for labels in firing(stack)} == {
        ("AfterwitDeadLetters", "not_json"),
        ("AfterwitFailureChanged", "new"),
    }


def test_the_alerts_pass_their_unit_tests():
    assert "SUCCESS" in run("promtool", "test", "rules", PROMETHEUS / "alerts.test.yaml")


def test_each_alert_is_tested_firing_and_quiet_and_has_a_runbook_entry():
    tests = yaml.safe_load((PROMETHEUS / "alerts.test.yaml").read_text())["tests"]
    cases = {(case["alertname"], "exp_alerts" in case) for test in tests for case in test["alert_rule_test"]}
    names = [rule["alert"] for rule in ALERTS]
    assert cases == {(name, fires) for name in names for fires in (True, False)}
    assert re.findall(r"^## (Afterwit\w+)$", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE) == names
    assert [rule["annotations"]["runbook"] for rule in ALERTS] == [
        f"docs/alerts.md#{name.lower()}" for name in names
    ]


def test_each_alert_has_a_panel_that_shows_one_of_its_metrics():
    def metrics(text):
        return set(re.findall(r"\b(?:afterwit_\w+|up)\b", text))

    for rule in ALERTS:
        (panel,) = (each for each in DASHBOARD["panels"] if rule["alert"] in each.get("description", ""))
        assert metrics(rule["expr"]) & metrics(str(panel["targets"])), rule["alert"]


def test_the_dashboard_opens_with_the_four_questions_and_no_panel_covers_another():
    assert [panel["title"] for panel in DASHBOARD["panels"] if panel["gridPos"]["y"] == 0] == [
        "Is it keeping up?",
        "What is failing in the fleet?",
        "What does it cost?",
        "Are lessons helping?",
    ]
    cells = [
        (place["x"] + across, place["y"] + down)
        for place in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for across in range(place["w"])
        for down in range(place["h"])
    ]
    assert len(cells) == len(set(cells))
