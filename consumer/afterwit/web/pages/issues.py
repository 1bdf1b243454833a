"""The list of issues, and one issue."""

from typing import Literal

from afterwit.contracts.issues import IssueQuery
from afterwit.learning.issues.brief import brief_of
from afterwit.learning.issues.catalog import (
    agents_and_releases,
    issue_counts,
    issue_detail,
    issue_page,
    turns_covered,
)
from afterwit.learning.lessons.catalog import lesson_detail
from afterwit.learning.turns.catalog import turns_by_agent
from afterwit.web import charts
from afterwit.web.issues_api import IssueDecision
from afterwit.web.pages.lessons import harm_notices, lessons_left_out
from afterwit.web.pages.turns import cases_of
from afterwit.web.pages.visit import PAGE_SIZE, Redirect, Rendering, Visit, address

_MERGE_CHOICES = 100


class _IssueForm(IssueDecision, extra="ignore", strict=False):
    action: Literal["resolve", "ignore", "reopen", "merge", "undo"]
    revision: int


def show_list(visit: Visit) -> Rendering:
    query = visit.asked(IssueQuery).model_copy(update={"limit": PAGE_SIZE})
    agents = agents_and_releases(visit.store)
    releases = (name for agent, names in agents.items() if query.agent in (None, agent) for name in names)
    return Rendering(
        "issues.html",
        {
            "asked": query,
            "page": issue_page(visit.store, query),
            "agents": list(agents),
            "releases": list(dict.fromkeys(releases)),
            "states": issue_counts(visit.store),
            "traffic": turns_by_agent(visit.store),
            "covered": turns_covered(visit.store, query),
            "harmful": harm_notices(visit),
        },
    )


def show_one(visit: Visit) -> Rendering:
    store = visit.store
    issue = issue_detail(store, visit.id, visit.settings.trace_url)
    lesson = lesson_detail(store, issue.lesson_id) if issue.lesson_id else None
    marks = charts.marks_of(issue.releases, issue.history, lesson.history if lesson else [])
    others = issue_page(store, IssueQuery(agent=issue.agent, limit=_MERGE_CHOICES)).issues
    return Rendering(
        "issue.html",
        {
            "issue": issue,
            "lesson": lesson,
            "left_out": lessons_left_out(visit, [lesson] if lesson else []),
            "cases": cases_of(visit, issue.examples, issue.signature, issue.tool),
            "marks": sorted(marks + charts.policy_marks(issue.policy_detail)),
            "others": [each for each in others if each.issue_id != issue.issue_id],
        },
    )


def show_brief(visit: Visit) -> Rendering:
    issue = issue_detail(visit.store, visit.id)
    return Rendering("brief.html", {"issue": issue, "brief": brief_of(visit.store, issue.issue_id)})


def decide(visit: Visit) -> Redirect:
    form = _IssueForm.model_validate({name: value.strip() or None for name, value in visit.form.items()})
    issue = form.make(visit.store, visit.id, form.action)
    return Redirect(address("issues", issue.issue_id), (issue.issue_id, issue.revision))
