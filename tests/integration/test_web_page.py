"""The web page, in Chromium."""

import re
import subprocess
from datetime import UTC, datetime

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from afterwit.cli.view import Options as ViewOptions
from afterwit.learning.issues import decisions
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.issues.filing import issue_id_of
from afterwit.learning.learn import learn
from afterwit.learning.lessons import review
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.learning.turns.catalog import turn_detail
from afterwit.store.database import Store, StoreError
from afterwit.web.server import serving
from tests.support.browser import Reviewers, chromium, in_a_thread
from tests.support.reflections import (
    DAY,
    LESSON,
    START,
    activate,
    critique,
    failure,
    recurring,
    reflection,
    release,
    run_trial,
    trial_turns,
)

OTHER = issue_id_of("support", "sig-other")
REPAIR = {"call": 2, "edits": [{"kind": "prefixed", "argument": "id", "new": "A-"}]}
CALL = {"call": 1, "step": 2, "tool": "lookup", "arguments": {"id": "x17"}}
EXCERPT = {
    "request": "Where is order x17?",
    "calls": [
        CALL | {"result": "invalid order id", "failed": True},
        CALL | {"call": 2, "step": 4, "arguments": {"id": "A-x17"}, "result": "shipped"},
    ],
    "reply": "It has shipped.",
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened.new_context(viewport={"width": 1000, "height": 500})


@pytest.fixture
def reviewers(browser, store):
    with Reviewers(browser, store) as opened:
        yield opened
    assert not opened.problems


def repaired_turns(count=3, **fields):
    fields = {"excerpt": EXCERPT, "tool_calls": 3} | critique("Give `lookup` a whole id.") | fields
    return [reflection(number, failure(repair=REPAIR, recovered=True), **fields) for number in range(count)]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def actions(store, lesson_id=LESSON):
    return [change.action for change in lesson_detail(store, lesson_id).history[1:]]


def test_a_cause_is_shown_in_words_and_its_rate_as_an_estimate(store, reviewers):
    cause = {"name": "broke_rule", "signature": "named", "pattern": "Cancels without checking"}
    fields = critique("Check the rules first.") | {"signature": "named", "verdict": "failed"}
    learn(store, [reflection(each, signals=[cause], audit={"chance": 0.5}, **fields) for each in range(3)])
    key = issue_id_of("support", "named")
    for address, words in (
        ("lessons", "Check the rules first."),
        (f"lessons/{key}", "FoundCancels without checking"),
        (f"issues/{key}", "Estimated from 3 audited turns"),
    ):
        main = reviewers.open(address).locator("main")
        expect(main).to_contain_text(words)
        expect(main).not_to_contain_text("broke_rule")


def test_each_of_500_ready_lessons_can_be_reached_and_a_link_leads_to_its_own(store, reviewers):
    learn(store, [turn for number in range(500) for turn in recurring(f"tool{number}")])
    page = reviewers.open("lessons?offset=450")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("476 to 500 of 500")).to_be_visible()
    reached, following = [], ["lessons"]
    while following:
        html = page.request.get(f"{reviewers.address}/{following[0]}").text()
        reached += re.findall(r'href="./lessons/(\w+)', html)
        following = re.findall(r'rel="next" href="./([^"]+)"', html)
    assert sorted(reached) == sorted(each.lesson_id for each in list_lessons(store))
    assert len(reached) == 500

    review.reject(store, reached[0], "ada")
    for link, lesson_id in (f"lessons/{reached[-1]}", reached[-1]), (f"#queue/{reached[0]}", reached[0]):
        page.goto(f"{reviewers.address}/{link}")
        expect(page.locator(".subject")).to_contain_text(lesson_id)
    page.goto(f"{reviewers.address}/#queue/0123456789ab")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_an_active_lesson_with_a_real_example_is_flagged(store, reviewers):
    activate(store)
    basis = '{"kind": "repair", "example": {"trace_id": "t", "request": null, "call": "lookup"}}'
    with store.writing() as db:
        db.exec_driver_sql(f"UPDATE lessons SET basis = '{basis}'")
    expect(reviewers.open("lessons?shelf=active").get_by_text("from a real turn")).to_be_visible()
    expect(reviewers.open(f"lessons/{LESSON}").get_by_text("Review this lesson.")).to_be_visible()


def test_the_second_of_two_reviewers_is_told_what_changed(store, reviewers):
    learn(store, recurring())
    second, first = reviewers.open(f"lessons/{LESSON}", "bob"), reviewers.open(f"lessons/{LESSON}", "ada")
    first.keyboard.press("e")
    first.get_by_label("Text").fill("Ask before lookup.")
    button(first, "Approve this text").click()
    expect(first.get_by_role("status")).to_contain_text("Saved")
    button(second, "Approve").click()
    expect(second.get_by_role("alert")).to_contain_text("changed since you looked: approved by ada")
    expect(second.locator(".lesson-text")).to_have_text("Ask before lookup.")
    assert actions(store) == ["edited", "approved"]


@pytest.mark.parametrize("how", ["double click", "hold Enter", "hold the key"])
def test_a_repeated_press_is_one_approval(store, reviewers, how):
    learn(store, recurring() + recurring("other"))
    page = reviewers.open(f"lessons/{LESSON}", "ada")
    button(page, "Approve").focus()
    key = "a" if how == "hold the key" else "Enter"
    with page.expect_navigation():
        if how == "double click":
            button(page, "Approve").dblclick()
        else:
            page.keyboard.down(key)
    # On a quick server, the rest lands on the page that follows.
    if how == "double click":
        button(page, "Retire").hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
    else:
        button(page, "Retire").focus()
        page.keyboard.down(key)
        page.keyboard.up(key)
    assert page.locator("[aria-busy]").count() == 0
    press(page, "n")
    expect(page.locator(".subject")).to_contain_text(OTHER)
    assert (actions(store), actions(store, OTHER)) == (["approved"], [])


def test_a_page_stays_put_while_the_queue_changes(store, reviewers):
    learn(store, recurring())
    lesson, queue = reviewers.open(f"lessons/{LESSON}"), reviewers.open("lessons")
    before = [page.locator(part).inner_text() for page, part in ((lesson, "main"), (queue, ".list"))]
    learn(store, recurring("other", 9))
    review.reject(store, LESSON, "bob")
    expect(queue.get_by_text("Refresh for 9 new turns")).to_be_visible()
    assert [page.locator(part).inner_text() for page, part in ((lesson, "main"), (queue, ".list"))] == before


def test_a_rejection_is_undone_and_restoring_approves_nothing(store, reviewers):
    learn(store, recurring())
    page = reviewers.open(f"lessons/{LESSON}", "ada")
    for key, status in ("r", "rejected"), ("u", "ready"), ("a", "active"), ("x", "retired"):
        press(page, key)
        expect(page.get_by_role("status")).to_contain_text(f"The lesson is {status}")
    button(page, "Review it again").click()
    expect(button(page, "Approve")).to_be_visible()
    assert lesson_detail(store, LESSON).status == "ready"


def test_approved_lessons_beyond_the_budget_are_named(store, reviewers):
    learn(store, recurring(turns=5, **critique("Ask before lookup.")) + recurring("other"))
    review.approve(store, LESSON, "ada")
    reviewers.serve(memory_tokens=60)
    page = reviewers.open(f"lessons/{OTHER}", "ada")
    press(page, "a")
    expect(page.get_by_text("left out of the prompt")).to_be_visible()
    page.get_by_role("link", name="See which").click()
    given = page.request.get(f"{reviewers.address}/v1/agents/support/lessons").json()
    assert given["shown"] == [LESSON]
    expect(page.locator(".prompt")).to_have_text(given["text"])
    expect(page.locator(f"section:has-text('left out') a[href$='{OTHER}']")).to_be_visible()
    page.get_by_role("link", name="On trial").click()
    expect(page.locator("tr:has-text('left out of the prompt') .row-title")).to_have_attribute(
        "href", re.compile(OTHER)
    )


def test_a_long_text_gets_a_message_and_a_new_line_approves_nothing(store, reviewers):
    learn(store, recurring())
    page = reviewers.open(f"lessons/{LESSON}", "ada")
    page.keyboard.press("e")
    page.keyboard.press("Control+A")
    page.keyboard.insert_text("x" * 900)
    page.keyboard.press("Shift+Enter")
    expect(page.get_by_text("100 too many")).to_be_visible()
    for name, message in ("Approve", "You changed the text"), ("Approve this text", "this has 900"):
        with page.expect_navigation():
            button(page, name).click()
        expect(page.get_by_role("alert")).to_contain_text(message)
    expect(page.get_by_label("Text")).to_have_value("x" * 900 + "\n")
    assert actions(store) == []


def test_a_decision_made_while_another_saves_is_saved_too(store, reviewers):
    learn(store, recurring() + recurring("other"))
    pages = [reviewers.open(f"lessons/{key}", "ada") for key in (LESSON, OTHER)]
    with store.writing():
        for page, name in zip(pages, ("Approve", "Reject"), strict=True):
            with page.expect_request(lambda request: request.method == "POST"):
                button(page, name).click(no_wait_after=True)
    for page in pages:
        expect(page.get_by_role("status")).to_contain_text("Saved")
    assert (actions(store), actions(store, OTHER)) == (["approved"], ["rejected"])


def test_the_error_of_a_failed_save_stays_with_what_was_typed(store, reviewers, monkeypatch):
    def full_disk():
        raise StoreError("the disk is full")

    learn(store, recurring())
    page = reviewers.open(f"lessons/{LESSON}", "ada")
    monkeypatch.setattr(store, "writing", full_disk)
    page.clock.install()
    page.get_by_label("Reason").fill("Too broad.")
    with page.expect_navigation():
        button(page, "Reject").click()
    page.clock.run_for(60_000)
    expect(page.get_by_role("alert")).to_contain_text("Not saved. The store cannot be used")
    expect(page.get_by_label("Reason")).to_have_value("Too broad.")


def test_signing_in_deciding_and_signing_out_behind_a_proxys_prefix(store, reviewers):
    learn(store, repaired_turns())
    reviewers.serve("/tools/afterwit", read_token="for-agents", review_token="for-people")
    page = reviewers.open(f"issues/{LESSON}")
    for token, answer in ("guess", "That token is wrong"), ("for-agents", "only recalls lessons"):
        page.get_by_label("Review token").fill(token)
        press(page, "Enter")
        expect(page.get_by_role("alert")).to_contain_text(answer)
    page.get_by_label("Review token").fill("for-people")
    press(page, "Enter")
    press(page, "l")
    page.get_by_label("Your name").fill("ada")
    button(page, "Approve").click()
    expect(page.get_by_role("status")).to_contain_text("The lesson is active")
    session = [each for each in page.context.cookies() if "session" in each["name"]]
    assert session[0]["path"] == "/tools/afterwit"
    button(page, "Sign out").click()
    expect(page.get_by_label("Review token")).to_be_visible()
    page.context.add_cookies(session)
    page.goto(f"{reviewers.address}/lessons/{LESSON}")
    expect(page.get_by_label("Review token")).to_be_visible()


def test_issues_are_filtered_resolved_and_found_again_by_back(store, reviewers):
    learn(store, release("1.4", 40, 20, at=0) + release("1.5", 40, 4, at=DAY, tool="other"))
    page = reviewers.open("issues")
    expect(page.locator(".spark svg")).to_have_count(2)
    page.keyboard.press("/")
    page.keyboard.type("lookup")
    press(page, "Enter")
    expect(page.locator(".row-title")).to_have_count(1)
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.get_by_role("row", name="1.4")).to_contain_text("20 of 40")
    page.get_by_label("Release with the fix").fill("1.5")
    page.get_by_label("Your name").fill("  ")
    button(page, "Resolve").click()
    assert page.get_by_label("Your name").evaluate("field => field.validity.patternMismatch")
    page.get_by_label("Your name").fill("ada")
    with page.expect_navigation():
        button(page, "Resolve").click()
    expect(page.get_by_text("The fix worked")).to_be_visible()
    press(page, "u")
    assert [change.action for change in issue_detail(store, LESSON).history[-2:]] == ["resolved", "undone"]
    for _ in range(3):
        page.go_back()
    expect(page.get_by_label("Search")).to_have_value("lookup")
    page.goto(f"{reviewers.address}/issues?release=1.5")
    expect(page.locator(".row-title")).to_contain_text("other")


def test_a_turn_shows_its_repair_and_one_key_marks_it(store, reviewers):
    learn(store, repaired_turns(2))
    page = reviewers.open("turns")
    page.keyboard.press("j")
    press(page, "Enter")
    first = page.url.partition("?")[0].rpartition("/")[2]
    expect(page.locator(".timeline > li")).to_contain_text(
        ["order x17", "call 2", "1 call not kept", "shipped"]
    )
    expect(page.locator(".pair ins")).to_have_text("A-")
    expect(page.locator(".critique code")).to_have_text("lookup")
    page.get_by_label("Your name").fill("ada")
    page.keyboard.press("Enter")
    press(page, "f")
    expect(page.get_by_role("status")).to_contain_text("The last turn counts as failed")
    press(page, "p")
    expect(page.get_by_text("No turn is waiting")).to_be_visible()
    words = {key: turn_detail(store, key).reflection.feedback for key in ("r-0", "r-1")}
    assert {key: (word.passed, word.by) for key, word in words.items()} == {
        key: (key != first, "ada") for key in words
    }
    assert issue_detail(store, LESSON).reported == 1
    page.get_by_role("link", name="Reported failed").click()
    expect(page.locator(".row-title")).to_have_attribute("href", re.compile(first))


def test_the_empty_page_gives_the_whole_command_and_fills_by_itself(store, reviewers):
    page = reviewers.open()
    expect(page.get_by_text(f"--json | afterwit learn - --db {store.name}")).to_be_visible()
    learn(store, recurring())
    expect(page.locator(".row-title")).to_contain_text(["support", "lookup"])


def test_a_person_writes_a_lesson_and_overrules_a_scope(store, reviewers):
    learn(store, recurring(**critique("Fix lookup.", scope="tool")))
    page = reviewers.open(f"lessons/{LESSON}", "ada")
    button(page, "The agent can avoid it").click()
    expect(button(page, "Approve")).to_be_visible()
    page.goto(f"{reviewers.address}/prompts")
    page.keyboard.press("e")
    page.keyboard.type("Be brief.")
    button(page, "Approve it and start its trial").click()
    expect(page.get_by_role("status")).to_contain_text("The lesson is active")
    assert [each.text for each in list_lessons(store, status="active")] == ["Be brief."]
    expect(page.get_by_text("No turn has counted toward its trial yet")).to_be_visible()

    joined = "\u0645\u06cc\u200c\u0631\u0648\u0645 \U0001f469\u200d\U0001f4bb \u2764\ufe0f\u200d\U0001f525"
    page.goto(f"{reviewers.address}/prompts")
    page.keyboard.press("e")
    page.get_by_label("For the agent").fill("newcomer")
    page.get_by_label("Text").fill(f"{joined} hid\u200dden")
    button(page, "Approve it and start its trial").click()
    expect(page.get_by_role("heading", name="A lesson for newcomer")).to_be_visible()
    assert (
        f"{joined} hidden"
        in page.request.get(f"{reviewers.address}/v1/agents/newcomer/lessons").json()["text"]
    )
    page.goto(f"{reviewers.address}/lessons?shelf=active&search=BRIEF")
    expect(page.locator(".row-title")).to_have_text(["Be brief."])


def test_already_active_lists_only_this_agents_lessons(store, reviewers):
    learn(store, recurring() + [reflection(f"b{n}", failure(), agent="billing") for n in range(3)])
    learn(store, [reflection(f"s{n}", failure(signature="sig-other")) for n in range(3)])
    review.approve(store, issue_id_of("billing", "sig-lookup"), "ada", "Billing's rule for lookup.")
    review.approve(store, OTHER, "ada", "Our rule for lookup.")
    page = reviewers.open(f"lessons/{LESSON}")
    expect(page.locator("section:has-text('Already active') li")).to_have_text(["Our rule for lookup."])


def test_the_approvals_mark_stands_at_its_time(store, reviewers):
    learn(store, [reflection(n, failure(), at=hour * 3600) for n, hour in enumerate((0, 0, 0, 20))])
    store.now = lambda: START + 5.5 * 3600
    review.approve(store, LESSON, "ada")
    page = reviewers.open(f"lessons/{LESSON}")
    boxes = [each.bounding_box() for each in page.locator(".wide .histbar rect").all()]
    first, last, mark = (box["x"] + box["width"] / 2 for box in boxes)
    assert (mark - first) / (last - first) == pytest.approx(5 / 20, abs=0.01)
    expect(page.locator(".legend")).to_contain_text(f"Approved: {datetime.fromtimestamp(START, UTC).day} ")


def test_markup_in_a_trace_stays_text(store, reviewers):
    markup = "\"'><img src=x onerror=document.title=1>`<img src=y>`"
    call = CALL | {"tool": markup, "arguments": {markup: markup}, "result": markup, "failed": True}
    fields = critique(f"Avoid {markup}") | {"agent": markup, "rationale": markup, "agent_version": markup}
    fields["excerpt"] = {"request": markup, "calls": [call], "reply": markup}
    learn(
        store, [reflection(f"{n}/{markup}", failure(markup, error=markup), at=n, **fields) for n in range(3)]
    )
    key = list_lessons(store)[0].lesson_id
    review.approve(store, key, markup, force=True)
    page = reviewers.open()
    for path in (
        "",
        "issues",
        f"issues/{key}",
        "lessons?shelf=active",
        f"lessons/{key}",
        "prompts",
        "turns",
        None,
    ):
        if path is None:
            page.locator(".row-title").first.click()
            expect(page.locator(".timeline")).to_be_visible()
        else:
            page.goto(f"{reviewers.address}/{path}")
        expect(page.locator("main")).to_contain_text("<img src=x")
        assert page.locator("main img").count() == 0


def test_every_screen_has_aa_contrast_in_light_and_dark_and_fits_a_phone(store, reviewers):
    """axe computes each text's contrast, and checks the other rules of WCAG 2.1 AA that it can."""
    activate(store, at=0, agent_version="1.4")
    lesson, _ = run_trial(store, trial_turns(1, shown=0.4, turns=500, at=lambda number: number * 600))
    learn(store, repaired_turns() + recurring("other", 4))
    store.now = lambda: START
    page, axe = reviewers.open(), Axe()
    page.get_by_role("link", name="See why").click()
    for group in lesson.trial.own.shown, lesson.trial.own.withheld:
        expect(page.get_by_role("region", name="Its own failure")).to_contain_text(
            f"{group.failed} of {group.turns}"
        )

    screens = ("light", 1000, ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]), ("dark", 360, ["color-contrast"])
    lessons = "lessons?shelf=closed", f"lessons/{OTHER}", "prompts"
    for path in "", "agents/support", "issues", f"issues/{LESSON}", "turns", "turns/r-0", *lessons:
        page.goto(f"{reviewers.address}/{path}")
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for scheme, width, rules in screens:
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            page.set_viewport_size({"width": width, "height": 500})
            found = axe.run(page, options={"runOnly": rules, "resultTypes": ["violations"]})
            assert not found.violations_count, (path, scheme, found.generate_report())
            assert "color-contrast" in {rule["id"] for rule in found.response["passes"]}
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_the_overview_has_every_agent_and_leads_to_its_releases(store, reviewers):
    learn(store, release("1.4", 200, 60, at=0) + release("1.5", 200, 40, at=10 * DAY, tool="other"))
    learn(store, [reflection(f"faq-{n}", agent="faq", at=10 * DAY) for n in range(5)])
    learn(store, [reflection(f"unread-{n}", agent="mail", at=10 * DAY, unread="a block") for n in range(5)])
    learn(store, [reflection(f"night-{n}", failure(), agent="night", at=n) for n in range(50)])
    page = reviewers.open()
    row = page.get_by_role("table", name="Agents").get_by_role("row").filter
    expect(row(has_text="support")).to_contain_text(
        re.compile(r"20\.0%\s+against 30\.0%\s+better.*1\.5", re.S)
    )
    expect(row(has_text="faq")).to_contain_text(re.compile(r"0\.0%.*none audited", re.S))
    expect(row(has_text="mail")).to_contain_text("unknown")
    expect(row(has_text="night")).to_contain_text(re.compile(r"silent.*unknown", re.S))
    for heading, issue_id in ("Began", issue_id_of("support", "sig-other")), ("Stopped", LESSON):
        changed = page.locator(f".changes:has(th:has-text('{heading}')) .row-title")
        expect(changed).to_have_attribute("href", f"./issues/{issue_id}")
    agent = page.get_by_role("link", name="support", exact=True)
    expect(agent).to_have_css("text-decoration-line", "underline")
    agent.click()
    expect(page.get_by_role("heading", name="1.5 against 1.4")).to_contain_text("better")
    expect(page.get_by_role("cell", name="better", exact=True)).to_be_visible()
    page.get_by_role("link", name="1.4", exact=True).click()
    expect(page.locator(".heading")).to_contain_text("1 kind of failure in 200 turns of support, release 1.4")
    page.goto(f"{reviewers.address}/issues?days=3")
    expect(page.locator(".heading")).to_contain_text("1 kind of failure in 210 turns of 3 agents, since")
    page.goto(f"{reviewers.address}/issues?agent=night")
    expect(page.locator(".list")).to_contain_text("its agent had no turn in the last three days")
    expect(page.locator(".spark rect")).to_have_count(1)


def sign_in(page, token="for-people"):
    page.get_by_label("Review token").fill(token)
    press(page, "Enter")


def test_typed_text_outlasts_a_colleagues_decision_and_the_end_of_a_sign_in(store, reviewers):
    learn(store, recurring())
    reviewers.serve(review_token="for-people")
    page = reviewers.open(f"lessons/{LESSON}")
    sign_in(page)
    page.get_by_label("Your name").fill("ada")
    page.get_by_label("Reason").fill("My note.")
    page.get_by_text("Put it in your own words").click()
    page.get_by_label("Text").fill("Ask before lookup.")
    review.reject(store, LESSON, "bob")
    button(page, "Approve this text").click()
    expect(page.locator(".typed")).to_have_text(["Ask before lookup.", "My note."])

    page.goto(f"{reviewers.address}/issues/{LESSON}")
    page.get_by_label("Your name").fill("ada")
    page.get_by_label("Note").fill("Only in tests.")
    page.context.clear_cookies()
    button(page, "Ignore").click()
    sign_in(page, "guess")
    expect(page.locator(".typed")).to_have_text("Only in tests.")
    sign_in(page)
    expect(page.get_by_role("status")).to_contain_text("The issue is ignored")
    assert issue_detail(store, LESSON).history[-1].detail == "Only in tests."


def test_one_key_undoes_only_ones_own_decision_and_a_link_arms_nothing(store, reviewers):
    learn(store, recurring())
    review.approve(store, LESSON, "bob")
    page = reviewers.open(f"lessons/{LESSON}", "ada")
    press(page, "x")
    expect(page.locator("[data-key=u]")).to_contain_text("Undo: retired by ada")
    copied = reviewers.open(page.url.removeprefix(f"{reviewers.address}/"))
    expect(copied.locator("[data-key=u], .banner.good")).to_have_count(0)
    press(page, "u")
    expect(button(page, "Undo: approved by bob")).to_be_visible()
    expect(page.locator("[data-key=u]")).to_have_count(0)
    assert actions(store) == ["approved", "retired", "undone"]


def test_harm_is_announced_with_the_figures_that_decided_and_warned_of_beforehand(store, reviewers):
    tools = "lookup", "other", "third", "fourth"
    ids = [activate(store, tool) for tool in tools]
    shown = [reflection(f"s{n}", lessons={"shown": ids}, feedback={"passed": n >= 160}) for n in range(200)]
    withheld = [
        reflection(f"w{n}", *[failure()] * (n < 80), lessons={"withheld": ids}, feedback={"passed": n >= 10})
        for n in range(200)
    ]
    learn(store, shown + withheld)
    page = reviewers.open("lessons?shelf=closed")
    expect(page.get_by_role("link", name="See why")).to_have_count(4)
    figures = re.compile(r"reported as failed\s+80\.0%\s+5\.0%")
    expect(page.locator(f"tr:has(a[href*='{LESSON}'])")).to_contain_text(figures)

    text = review.restore(store, LESSON, "bob").text
    page = reviewers.open(f"lessons/{LESSON}")
    expect(page.locator(".decision")).to_contain_text("A trial found that these words do harm")
    page.goto(f"{reviewers.address}/prompts")
    page.keyboard.press("e")
    page.keyboard.insert_text(text)
    page.get_by_label("Your name").fill("ada")
    button(page, "Approve it and start its trial").click()
    expect(page.get_by_role("alert")).to_contain_text("these words do harm")
    assert list_lessons(store, status="active") == []
    button(page, "Approve it and start its trial").click()
    expect(page.get_by_role("status")).to_contain_text("The lesson is active")


def test_the_lesson_that_an_approval_pushes_out_is_named(store, reviewers):
    learn(store, recurring(turns=5) + recurring("other"))
    review.approve(store, OTHER, "ada", "Ask before other. " * 4)
    reviewers.serve(memory_tokens=75)
    page = reviewers.open(f"lessons/{LESSON}", "ada")
    expect(page.locator(".decision")).to_contain_text("budget of tokens is full")
    page.keyboard.press("e")
    page.get_by_label("Text").fill("Ask before each lookup of an order.")
    button(page, "Approve this text").click()
    expect(page.locator(".banner.warn li")).to_contain_text(["Ask before other."])


def test_two_servers_keep_their_own_cookies_and_their_commands_work_anywhere(
    store, reviewers, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    reviewers.serve(review_token="for-people")
    page = reviewers.open()
    sign_in(page)
    other = reviewers.enter_context(Store("other.db"))
    settings = ViewOptions(port=0, review_token="for-people", listen_token="for-exporters")
    addresses = [
        reviewers.enter_context(in_a_thread(serving(other, settings, url))) for url in (None, "http://x")
    ]
    with page.context.new_page() as second:
        second.goto(addresses[0])
        sign_in(second)
        expect(second.locator("pre").first).to_contain_text(f"--db {tmp_path}/other.db")
        second.goto(addresses[1])
        script = second.locator("pre").inner_text() + "\nprintenv OTEL_EXPORTER_OTLP_HEADERS"
        assert "for-exporters" not in second.content()
    printed = subprocess.check_output(script, shell=True, text=True, env={"AFTERWIT_LISTEN_TOKEN": "secret"})
    assert printed == "Authorization=Bearer%20secret\n"
    page.reload()
    expect(button(page, "Sign out")).to_be_visible()


def test_issues_are_merged_by_title_which_stays_and_never_into_an_ignored_one(store, reviewers):
    learn(store, recurring() + recurring("other"))
    titles = [issue_detail(store, key).title for key in (LESSON, OTHER)]
    decisions.ignore(store, OTHER, "bob")
    page = reviewers.open(f"issues/{LESSON}", "ada")
    page.get_by_text("It is the same as another issue").click()
    page.get_by_label("The issue that remains").fill(titles[1])
    button(page, "Merge").click()
    expect(page.get_by_role("alert")).to_contain_text("would hide this issue")
    decisions.reopen(store, OTHER, "bob")
    button(page, "Merge").click()
    expect(page.locator(".subject")).to_contain_text(f"Merged into it: {titles[0]}")
    for search in "lookup", LESSON[:5], OTHER[:5]:
        page.goto(f"{reviewers.address}/issues?search={search}")
        expect(page.locator(".row-title")).to_have_text(titles[1:])


def test_a_reviewer_keeps_their_place_in_the_queue(store, reviewers):
    learn(store, [turn for number in range(40) for turn in recurring(f"tool{number}")])
    queue = [each.lesson_id for each in list_lessons(store)]
    page = reviewers.open("lessons?offset=25")
    page.locator(".row-title").nth(4).click()
    page.get_by_label("Your name").fill("ada")
    page.keyboard.press("Enter")
    press(page, "r")
    press(page, "n")
    expect(page.locator(".subject")).to_contain_text(queue[30])
    page.get_by_role("link", name="Back to").click()
    expect(page.get_by_text("26 to 39 of 39")).to_be_visible()


def test_a_live_list_stays_put_on_a_phone_and_says_when_its_server_stops(store, browser):
    learn(store, repaired_turns())
    with browser.new_page() as page:
        with in_a_thread(serving(store, ViewOptions(port=0))) as address:
            page.set_viewport_size({"width": 360, "height": 640})
            page.goto(f"{address}/turns?show=latest")
            before = page.locator(".list").bounding_box()
            learn(store, recurring("other", excerpt=EXCERPT))
            expect(page.get_by_text("Refresh for 3 new turns")).to_be_visible()
            assert page.locator(".list").bounding_box() == before
        expect(page.get_by_text("The server does not answer")).to_be_visible()


def test_a_button_gives_the_brief_to_copy(store, reviewers):
    learn(store, repaired_turns())
    page = reviewers.open(f"issues/{LESSON}")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    press(page, "b")
    button(page, "Copy the brief").click()
    expect(button(page, "Copied")).to_be_visible()
    brief = page.request.get(f"{reviewers.address}/v1/issues/{LESSON}/brief").text()
    assert page.evaluate("navigator.clipboard.readText()") == brief
    assert '{"user":"Where is order x17?"}' in brief
