import aiohttp
import pytest

from afterwit.learning.learn import learn
from afterwit.settings.lessons import ServeSettings
from afterwit.web.server import serving
from tests.support.reflections import LESSON, recurring, reflection

AS_AGENT = {"Authorization": "Bearer for-agents"}


@pytest.fixture
async def client(store):
    learn(store, [*recurring(), *recurring("search", 1), reflection("clean")])
    async with (
        serving(store, ServeSettings(port=0, read_token="for-agents", review_token="for-people")) as address,
        aiohttp.ClientSession(address, headers={"Authorization": "Bearer for-people"}) as session,
    ):
        yield session


async def test_issues_are_listed_a_page_at_a_time_for_reviewers_only(client):
    page = await (await client.get("/v1/issues?limit=1&offset=1&agent=support&state=")).json()
    assert (page["total"], [each["tool"] for each in page["issues"]]) == (2, ["search"])
    for query in "limit=0", "limit=501", "state=open", "agent=%00", "sort=harm;", "agnet=support":
        refused = await client.get(f"/v1/issues?{query}")
        assert (refused.status, (await refused.json())["error"].partition(":")[0]) == (
            400,
            query.partition("=")[0],
        )
    assert (await client.get("/v1/issues", headers=AS_AGENT)).status == 403
    assert (await client.get("/v1/issues/unknown")).status == 404


async def test_the_second_of_two_reviewers_is_told_what_changed(client):
    first = await client.post(
        f"/v1/issues/{LESSON}/resolve", json={"by": "ada", "version": "2", "revision": 0}
    )
    assert (await first.json())["resolved_in"] == "2"
    second = await client.post(f"/v1/issues/{LESSON}/ignore", json={"by": "bo", "revision": 0})
    assert (second.status, "resolved by ada" in await second.text()) == (409, True)


async def test_feedback_makes_an_issue_and_bad_feedback_is_counted_with_its_cause(client):
    async def post(**fields):
        answer = await client.post("/v1/feedback", json=fields, headers=AS_AGENT)
        return answer.status, *map((await answer.json()).get, ["result" if answer.ok else "cause"])

    assert await post(trace_id="turn-clean", score=0.2) == (200, "joined")
    assert await post(trace_id="elsewhere", passed=True) == (200, "unknown_trace")
    assert await post(trace_id="turn-clean", score=7) == (400, "bad_score")
    assert (await post(passed=True))[0] == 400
    page = await (await client.get("/v1/issues?sort=reported")).json()
    assert (page["total"], page["issues"][0]["reported"]) == (3, 1)
    assert 'unreadable_feedback_total{cause="bad_score"} 1' in await (await client.get("/metrics")).text()
