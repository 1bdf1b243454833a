import json
from datetime import UTC, datetime

import pytest

from afterwit.contracts.issues import IssueQuery
from afterwit.contracts.lessons import LessonFilter
from afterwit.learning.issues.catalog import issue_page, turns_covered
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import list_lessons
from afterwit.learning.report import overview, release_history
from tests.support.in_process import call
from tests.support.reflections import DAY, START, release


def day(number):
    return datetime.fromtimestamp(START + number * DAY, UTC)


@pytest.fixture
def fleet(store):
    """`lookup` failed most, but stopped a week ago. `other` rose elevenfold."""
    learn(store, release("1.4", 300, 250, at=0) + release("1.4", 300, 3, at=DAY, tool="other"))
    for at in 7, 8, 9:
        learn(store, release("1.5", 100, 11, at=at * DAY, tool="other"))
    return store


def test_the_worst_is_what_happens_now_and_says_so(fleet):
    assert [(each.tool, each.lately) for each in issue_page(fleet).issues] == [
        ("other", "33 turns in the last three days, up from 0.5% to 11.0%"),
        ("lookup", "not seen in the last three days"),
    ]
    assert [each.tool for each in issue_page(fleet, IssueQuery(sort="total_harm")).issues] == [
        "lookup",
        "other",
    ]


@pytest.mark.parametrize(
    ("filters", "seen", "turns"),
    [
        ({}, [("other", 36), ("lookup", 250)], 900),
        ({"release": "1.4"}, [("lookup", 250), ("other", 3)], 600),
        ({"since": day(8)}, [("other", 22)], 200),
        ({"since": day(1), "until": day(8)}, [("other", 14)], 400),
        ({"until": day(1), "sort": "seen"}, [("lookup", 250)], 300),
    ],
)
def test_counts_follow_the_filters(fleet, filters, seen, turns):
    query = IssueQuery(**filters)
    page = issue_page(fleet, query)
    assert sorted((each.tool, each.seen) for each in page.issues) == sorted(seen)
    assert [(each.overall.turns, sum(each.trend)) for each in page.issues] == [
        (turns, each.seen) for each in page.issues
    ]
    assert (page.total, turns_covered(fleet, query)) == (len(seen), {"support": turns})


def test_lessons_and_the_commands_take_a_period(fleet):
    only = LessonFilter(since=day(8), search="OTHER")
    assert [(each.subject, each.seen) for each in list_lessons(fleet, only=only)] == [("other", 22)]
    for noun in "issues", "lessons":
        listed = call(noun, "list", "--since", day(8).isoformat(), "--json", "--db", fleet.path)
        assert [json.loads(line)["seen"] for line in listed.stdout.splitlines()] == [22]
        assert "--since: it takes a time" in call(noun, "list", "--since", "soon", "--db", fleet.path).stderr


def test_an_agent_has_its_last_turn_and_its_releases(fleet):
    (row,) = overview(fleet)
    assert (row.latest_release, row.last_turn.timestamp()) == ("1.5", START + 9 * DAY + 99)
    releases = [
        (each.release, each.turns, each.failed[0].verdict) for each in release_history(fleet, "support")
    ]
    assert releases == [("1.4", 600, "unclear"), ("1.5", 300, "better")]


def test_a_quick_overview_compares_the_issues_that_changed_most(fleet, monkeypatch):
    assert overview(fleet, is_quick=True) == overview(fleet)
    monkeypatch.setattr("afterwit.learning.report.QUICKLY_COMPARED", 1)
    assert [each.change for each in overview(fleet, "support", is_quick=True)[0].issues] == ["stopped"]
