import json
import re

from tests.support.deployment import Deployment, get, terminate
from tests.support.processes import afterwit, wait_for


def test_the_demo_shows_the_whole_loop_and_ends_by_itself():
    finished = afterwit("demo", env={"PATH": ""})
    assert (finished.returncode, finished.stderr) == (0, "")
    for expected in (
        "simulated",
        "Elasticsearch timed out → retry",
        "→ gave up",
        "helps · active",
        "harms · retired",
    ):
        assert expected in finished.stdout


def test_the_demo_can_leave_its_page_open(spawn):
    process = spawn("demo", "--serve", "--port", 0)
    port = wait_for(lambda: re.search(r"127\.0\.0\.1:(\d+)", process.log.read_text()), "the page's address")[
        1
    ]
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
