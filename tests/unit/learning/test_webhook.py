import base64
from concurrent.futures import ThreadPoolExecutor

import pytest
import standardwebhooks

from afterwit.learning.issues.decisions import ignore, resolve
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import lesson_detail
from afterwit.learning.notices import webhook
from afterwit.learning.notices.webhook import Webhook
from afterwit.settings.issues import WebhookSettings
from tests.support.receiver import Receiver
from tests.support.reflections import (
    DAY,
    LESSON,
    activate,
    failure,
    recurring,
    reflection,
    release,
    trial_turns,
)

SECRET = "whsec_" + base64.b64encode(b"made up for this test alone").decode()


@pytest.fixture
def receiver():
    with Receiver() as started:
        yield started


@pytest.fixture
def hook(store, receiver):
    links = {
        "public_url": "https://afterwit.example/",
        "trace_url": "https://traces.example/?a=b&id={trace_id}",
    }
    return Webhook(store, WebhookSettings(webhook=receiver.url, webhook_secret=SECRET, **links))


def later(store, seconds):
    now = store.now()
    store.now = lambda: now + seconds


def test_it_is_told_once_when_an_issue_recurs_escalates_and_regresses(store, hook, receiver):
    steps = release("1", 100, 2, at=0), release("1", 100, 2, at=500), release("1", 60, 30, at=2 * DAY)
    for told, turns in enumerate(steps):
        for _ in range(2):
            learn(store, turns)
            hook.flush()
        assert receiver.types == ["issue.new", "issue.escalating"][:told]
    resolve(store, LESSON, "ada", "2")
    for at in 3 * DAY, 4 * DAY:
        learn(store, release("2", 5, 5, at=at) + release("1", 2, 2, at=at + 9))
    hook.flush()
    assert receiver.types[2:] == ["issue.regressed"]
    assert receiver.messages[-1]["text"].splitlines() == [
        "*Regressed:* `lookup gets bad arguments`",
        "Agent `support`, tool `lookup`, release `2`, turns so far: 41.",
        f"<https://traces.example/?a=b&amp;id=turn-2-{3 * DAY}-4|An example's trace>",
        f"<https://afterwit.example/issues/{LESSON}|Issue {LESSON}>",
    ]


def test_a_harmful_lesson_is_told_and_an_ignored_issue_is_not(store, hook, receiver):
    learn(store, recurring(turns=1))
    ignore(store, LESSON, "ada")
    activate(store)
    learn(store, trial_turns(1, shown=0.9, withheld=0.05, turns=300))
    hook.flush()
    assert receiver.types == ["lesson.retired"]
    assert "Its own failure: shown" in receiver.messages[0]["text"]
    assert lesson_detail(store, LESSON).text not in str(receiver.messages)


def test_a_post_passes_the_standards_own_verifier_and_mentions_nobody(store, hook, receiver):
    hostile = "` <!channel> <@U1> @here <https://evil.example|x> &\n*hi*"
    learn(
        store,
        [
            reflection(n, failure(hostile, error=hostile), agent=hostile, agent_version=hostile)
            for n in range(3)
        ],
    )
    hook.flush()
    [(headers, body)] = receiver.posts
    text = standardwebhooks.Webhook(SECRET).verify(body, headers)["text"]
    assert (text.count("<"), text.count("\n"), text.count("`"), "@here" in text) == (2, 3, 8, False)


def test_a_failed_post_waits_and_is_made_again_with_its_id_by_the_next_process(store, hook, receiver, caplog):
    receiver.statuses = [500, 302]
    learn(store, recurring())
    assert [hook.send_next(), hook.send_next()] == [False, None]
    later(store, 5)
    assert hook.send_next() is False
    assert Webhook(store, WebhookSettings(webhook=receiver.url)).flush() == 0
    assert (len(receiver.posts), len({headers["webhook-id"] for headers, _ in receiver.posts})) == (3, 1)
    assert "status 500" in caplog.text
    assert "secret-path" not in caplog.text


def test_retries_are_bounded(store, hook, receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "MOST_ATTEMPTS", 2)
    receiver.statuses = [500] * 2
    learn(store, recurring() + recurring("next"))
    assert [hook.send_next(at_once=True) for _ in range(4)] == [False, True, True, None]
    assert "it is dropped" in caplog.text


@pytest.mark.parametrize("status", [400, 410])
def test_a_notice_that_is_refused_holds_up_no_other_and_the_reason_is_logged(
    store, hook, receiver, caplog, status
):
    receiver.statuses = [status]
    learn(store, recurring() + recurring("next"))
    assert (hook.flush(), len(receiver.posts), len(receiver.messages)) == (0, 2, 1)
    assert f"status {status} no room at" in caplog.text
    assert "secret-path" not in caplog.text


@pytest.mark.parametrize("tools", [1, 30], ids=["one by one", "digest"])
def test_a_post_holds_no_words_of_a_trace(store, receiver, tools):
    hook, words = Webhook(store, WebhookSettings(webhook=receiver.url)), "zebra quartz is unwell"
    failures = [failure(f"tool{n}", error=words) for n in range(tools)]
    failures.append(failure(words, error="no such tool", category="unknown_tool"))
    learn(store, [reflection(f"zebra-{n}-{at}", each) for at, each in enumerate(failures) for n in range(3)])
    assert hook.flush() == 0
    posted = b"".join(body for _, body in receiver.posts).decode()
    assert ("tool0 gets bad arguments" in posted, "A tool is not a tool" in posted) == (True, True)
    assert "zebra" not in posted


def test_a_crash_during_a_post_loses_nothing(store, hook, receiver, monkeypatch):
    learn(store, recurring())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(webhook, "message_of", lambda *_: 1 / 0) or hook.send_next()
    assert hook.send_next() is None
    later(store, 60)
    assert (hook.send_next(), receiver.types) == (True, ["issue.new"])


def test_two_senders_post_each_notice_once(store, hook, receiver):
    learn(store, [turn for number in range(5) for turn in recurring(f"tool{number}")])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Webhook.flush, [hook, Webhook(store, WebhookSettings(webhook=receiver.url))]))
    assert receiver.types == ["issue.new"] * 5


def test_a_storm_becomes_a_digest_a_minute(store, hook, receiver):
    later(store, 0)
    learn(store, [turn for number in range(30) for turn in recurring(f"tool{number}", 3 + (number == 7))])
    assert hook.send_next()
    learn(store, recurring("late") + recurring("later"))
    assert hook.send_next() is None
    later(store, 61)
    assert [hook.send_next(), hook.send_next()] == [True, None]
    assert [each["data"]["counts"] for each in receiver.messages] == [{"issue.new": 30}, {"issue.new": 2}]
    assert receiver.messages[0]["data"]["notices"][0]["tool"] == "tool7"


def test_a_store_that_never_had_a_webhook_keeps_no_notices(store, receiver):
    learn(store, recurring())
    Webhook(store, WebhookSettings(webhook=receiver.url)).flush()
    assert receiver.posts == []
