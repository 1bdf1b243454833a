"""The pages of turns, in Chromium."""

import pytest
from playwright.sync_api import expect

from afterwit.learning.learn import learn
from tests.support.browser import Reviewers, chromium
from tests.support.critiques import failed, succeeded
from tests.support.reflections import failure, reflection
from tests.support.whole_turns import conversation, learn_whole

PHONE = {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened.new_context(viewport=PHONE)


def test_a_conversation_is_found_and_read_in_order_with_its_buttons_in_reach(browser, store):
    events = [
        *failed("book", "invalid seat", {"seat": "12"}),
        {"operation": "agent_message", "text": "May I take <b>12A</b>?" + "\n." * 60},
        {"operation": "user_message", "text": "Yes, by the window."},
        *succeeded("book", "booked", {"seat": "12A"}),
    ]
    first = conversation("first", "Book a seat.", *events, session_id="chat")
    history = [{"role": "user", "content": "Book a seat."}, {"role": "assistant", "content": "Booked."}]
    learn_whole(store, first, conversation("second", "Add a bag.", session_id="chat", history=history))
    learn(store, [reflection(1, failure(), timestamp="9999-12-31T23:59:59-12:00")])
    with Reviewers(browser, store) as reviewers:
        page = reviewers.open("turns?show=latest")
        expect(page.locator(".row-title")).to_have_count(3)
        page.get_by_label("Search").fill("windows")
        page.keyboard.press("Enter")
        expect(page.locator(".row-title")).to_have_count(1)
        page.get_by_role("link", name="Book a seat.").click()
        expect(page.locator(".timeline > li")).to_contain_text(
            ["Book a seat.", "finding", "<b>12A</b>", "by the window", "booked", "That is all."]
        )
        expect(page.get_by_label("Repairs").locator("ins")).to_have_text("12A")
        expect(page.get_by_role("button", name="Failed")).to_be_in_viewport()
        page.get_by_role("link", name="Add a bag.").click()
        expect(page.get_by_label("What happened")).to_contain_text("Add a bag.")
        page.get_by_text("The conversation before this turn").click()
        expect(page.get_by_label("What came before")).to_contain_text("Booked.")
        expect(reviewers.open("turns/turn-1").get_by_text("Only the outline of this turn")).to_be_visible()
    assert not reviewers.problems
