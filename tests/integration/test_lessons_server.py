from contextlib import AsyncExitStack
from urllib.parse import quote

import aiohttp
import pytest
from yarl import URL

from afterwit.contracts.lessons import Recall
from afterwit.learning.learn import learn
from afterwit.learning.lessons.assignment import is_withheld
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.learning.lessons.review import approve
from afterwit.settings.lessons import ServeSettings
from afterwit.store.database import Store
from afterwit.web.server import serving
from tests.support.reflections import LESSON, recurring, withdraw

APPROVE = f"/v1/lessons/{LESSON}/approve"
RECALL = "/v1/agents/support/lessons"
TOKENS = {"read_token": "for-agents", "review_token": "for-people\n"}


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "lessons.db") as opened:
        learn(opened, recurring())
        yield opened


@pytest.fixture
async def connect(store):
    async with AsyncExitStack() as stack:

        async def start(**settings):
            address = await stack.enter_async_context(serving(store, ServeSettings(port=0, **settings)))
            return await stack.enter_async_context(aiohttp.ClientSession(address))

        yield start


async def test_recall_withholds_by_trace_id_as_the_agent_library_would(store, connect):
    approve(store, LESSON, "ada")
    client = await connect()
    withheld = []
    for trace in map(str, range(100)):
        recalled = Recall(**await (await client.get(RECALL, params={"trace_id": trace})).json())
        assert recalled.shown + recalled.withheld == [LESSON]
        assert bool(recalled.withheld) == (recalled.text == "") == is_withheld(trace, LESSON, 0.1)
        withheld += recalled.withheld
    assert 0 < len(withheld) < 25
    metrics = await (await client.get("/metrics")).text()
    assert f'afterwit_lessons_recalled_total{{group="withheld"}} {len(withheld)}.0' in metrics
    assert 'afterwit_lessons_stored{effect="unknown",status="active"} 1.0' in metrics


@pytest.mark.parametrize("agent", ["team/Code Reviewer", "ü{x}?#%2F"])
async def test_any_agent_name_can_be_asked_for(store, connect, agent):
    learn(store, recurring("other", agent=agent))
    lesson = approve(store, list_lessons(store, agent)[0].lesson_id, "ada")
    reply = await (await connect()).get(f"/v1/agents/{quote(agent, safe='')}/MEMORY.md")
    assert lesson.text in await reply.text()


@pytest.mark.parametrize(
    ("token", "statuses"),
    [(None, [401] * 3), ("wrong é", [401] * 3), ("for-agents", [200, 403, 403]), ("for-people", [200] * 3)],
)
async def test_a_read_token_recalls_but_neither_sees_evidence_nor_approves(store, connect, token, statuses):
    client, headers = await connect(**TOKENS), {"Authorization": f"Bearer {token}"} if token else {}
    replies = [await client.get(path, headers=headers) for path in (RECALL, f"/v1/lessons/{LESSON}")]
    replies.append(await client.post(APPROVE, json={"by": "ada"}, headers=headers))
    assert [reply.status for reply in replies] == statuses
    assert (lesson_detail(store, LESSON).status == "active") == (token == "for-people")
    assert (await client.get("/healthz")).status == 200


async def test_with_only_a_read_token_nobody_can_approve(connect):
    client = await connect(read_token="for-agents")
    assert (await client.post(APPROVE, json={"by": "ada"})).status == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Content-Type": "text/plain"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
)
async def test_a_change_from_another_site_is_refused(store, connect, headers):
    reply = await (await connect()).post(APPROVE, json={"by": "ada"}, headers=headers)
    assert reply.status in (403, 415)
    assert lesson_detail(store, LESSON).status == "ready"


async def test_only_loopback_and_allowed_host_names_can_read(connect):
    client = await connect(allowed_host=("lessons.example",))
    for host, status in {
        "localhost:1": 200,
        "[::1]": 200,
        "lessons.example": 200,
        "localhost.example": 403,
    }.items():
        assert (await client.get("/v1/lessons", headers={"Host": host})).status == status


async def test_bad_requests_name_their_cause_and_change_nothing(store, connect):
    client = await connect()
    for path, body, status, cause in [
        (APPROVE, {}, 400, "by"),
        (APPROVE, {"by": "ada", "text": ""}, 409, "characters"),
        ("/v1/lessons/nope/reject", {"by": "ada"}, 404, "no lesson"),
    ]:
        reply = await client.post(path, json=body)
        assert reply.status == status
        assert cause in (await reply.json())["error"]
    assert (await client.get(APPROVE)).status == 405
    assert (await client.get("/page/..%2Fserver.py")).status == 404
    assert lesson_detail(store, LESSON).status == "ready"


async def test_the_list_of_lessons_takes_an_agent_and_a_page(store, connect):
    learn(store, [turn for number in range(12) for turn in recurring(f"tool{number}", agent="billing")])
    client, pages = await connect(), []
    for offset in 0, 5, 10:
        asked = {"agent": "billing", "shelf": "queue", "limit": 5, "offset": offset}
        (queue,) = (await (await client.get("/v1/lessons", params=asked)).json())["shelves"].values()
        assert queue["count"] == 12
        pages += [lesson["lesson_id"] for lesson in queue["lessons"]]
    assert pages == [lesson.lesson_id for lesson in list_lessons(store, "billing")]
    assert (await client.get("/v1/lessons?limit=501")).status == 400


@pytest.mark.parametrize(
    ("headers", "fields", "status"),
    [
        ({"Origin": None}, {}, 403),
        ({"Origin": "https://elsewhere.example"}, {}, 403),
        ({"Sec-Fetch-Site": "same-site"}, {}, 403),
        ({}, {"by": " \u200b"}, 409),
        ({}, {"revision": "7"}, 409),
        ({}, {"revision": ""}, 400),
        ({}, {"action": "reword", "text": "x" * 40_000}, 409),
        ({}, {}, 303),
    ],
)
async def test_a_form_needs_this_origin_a_name_and_the_revision(store, connect, headers, fields, status):
    client = await connect()
    headers = {"Origin": str((await client.get("/healthz")).url.origin())} | headers
    form = {"action": "approve", "by": "ada", "revision": str(lesson_detail(store, LESSON).revision)} | fields
    headers = {name: value for name, value in headers.items() if value}
    reply = await client.post(f"/lessons/{LESSON}", data=form, headers=headers, allow_redirects=False)
    assert (reply.status, lesson_detail(store, LESSON).status == "active") == (status, status == 303)


async def test_a_session_opens_the_page_until_it_expires_and_leads_to_no_other_site(connect, monkeypatch):
    client = await connect(**TOKENS)
    origin = {"Origin": str((await client.get("/healthz")).url.origin())}
    form = {"token": "for-people", "then": "//elsewhere.example"}
    reply = await client.post("/sign-in", data=form, headers=origin, allow_redirects=False)
    assert reply.url.join(URL(reply.headers["Location"])).origin() == reply.url.origin()
    ((name, cookie),) = reply.cookies.items()
    session = cookie.value

    async def opens(session):
        reply = await client.get("/issues", headers={"Cookie": f"{name}={session}"})
        return LESSON in await reply.text()

    assert [await opens(each) for each in (session, f"9{session}", "", "x.y")] == [True, False, False, False]
    monkeypatch.setattr("time.time", lambda: int(session.partition(".")[0]))
    assert not await opens(session)


async def test_odd_parameters_get_a_page_and_no_crash(connect):
    client = await connect()
    for path in "issues", "turns", "next-turn", "lessons", "prompts", f"lessons/{LESSON}", "turns/r-lookup-0":
        for query in "agent=%00%ff&marked=%00", "offset=999&place=999", "offset=-1&place=x&state=x&shelf=x":
            reply = await client.get(URL(f"/{path}?{query}", encoded=True))
            assert (reply.status in (200, 400), reply.content_type) == (True, "text/html"), (path, query)


@pytest.mark.parametrize("path", ["/v1/lessons", f"/v1/lessons/{LESSON}", "/lessons", f"/lessons/{LESSON}"])
async def test_a_new_text_is_approved_only_once_it_has_been_shown(store, connect, path):
    client = await connect()
    withdraw(store)
    assert (await client.post(APPROVE, json={"by": "ada"})).status == 409
    assert (await client.get(path)).status == 200
    assert (await client.post(APPROVE, json={"by": "ada"})).status == 200
