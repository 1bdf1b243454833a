import json
import re
import socket

from tests.support.deployment import Deployment, get, terminate
from tests.support.in_process import call
from tests.support.processes import afterwit, wait_for

STORY = (
    "simulated",
    "Elasticsearch timed out → retry",
    "→ gave up",
    "issue.new        search times out",
    "· resolved",
    "The fix worked",
    "· regressed",
    "issue.regressed  search times out",
    "helps · active",
    "harms · retired",
    "verdict  failed",
    "Refunds over the limit without asking a manager · new",
    "Refunds over the limit without asking a manager · resolved",
    "The fix worked",
    "args.amount <= 100",
    "Ask a manager before you refund more than $100. · new",
    "of 600 checked turns",
)


def tells_the_story(text):
    return re.search(".*".join(map(re.escape, STORY)), text, re.DOTALL)


def test_the_demo_tells_its_story_on_apache_kafka_and_ends_by_itself(kafka):
    finished = call("demo", "--on-kafka", "--brokers", kafka.address)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert tells_the_story(finished.stdout), finished.stdout
    assert finished.stdout.endswith("afterwit view FILE_OR_FOLDER\n")


def test_the_demo_needs_no_other_program_and_can_leave_its_page_open(spawn):
    process = spawn("demo", "--serve", "--port", 0, env={"PATH": ""})
    port = wait_for(
        lambda: re.search(r"127\.0\.0\.1:(\d+)", process.log.read_text()), "the page's address", 180
    )[1]
    assert tells_the_story(process.log.read_text())
    shelves = json.loads(get(port, "/v1/lessons")[1])["shelves"]
    assert all(shelves[name]["count"] for name in ("queue", "active", "people", "closed"))
    terminate(process)


def test_sample_traffic_goes_to_a_real_broker(kafka):
    deployment = Deployment(kafka)
    assert (
        afterwit("demo", "--traffic", *deployment.reading, "--rate", 100, "--duration", 0.5).returncode == 0
    )
    deployment.drain()
    assert len(deployment.reflections()) == 50


def test_a_port_in_use_is_named_before_the_demo_runs():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ended = call("demo", "--serve", "--port", port)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert f"cannot serve on 127.0.0.1:{port}" in ended.stderr
