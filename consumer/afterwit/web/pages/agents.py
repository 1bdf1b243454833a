"""The overview of the fleet, and one agent with its releases."""

from pydantic import BaseModel

from afterwit.contracts.issues import IssueQuery
from afterwit.contracts.period import Period
from afterwit.contracts.report import AgentReport
from afterwit.learning.issues.catalog import issue_page
from afterwit.learning.report import QUICKLY_COMPARED, overview, release_history, release_report
from afterwit.learning.window import DAY
from afterwit.web.pages.lessons import harm_notices
from afterwit.web.pages.visit import Rendering, Visit

_WORST_ISSUES = 5
_NEWS = "began", "rose", "stopped"


class _Releases(BaseModel):
    old: str | None = None
    new: str | None = None


def show_all(visit: Visit) -> Rendering:
    reports = sorted(overview(visit.store, since=_since(visit), is_quick=True), key=_urgency)
    changes = {issue.change for each in reports for issue in each.issues}
    has_news = any(each.before.turns for each in reports) and not changes.isdisjoint(_NEWS)
    worst = None if has_news else issue_page(visit.store, IssueQuery(limit=_WORST_ISSUES))
    now = visit.store.now()
    newest = max((each.last_turn.timestamp() for each in reports if each.last_turn), default=now)
    context = {
        "reports": reports,
        "worst": worst,
        "news_kinds": _NEWS,
        "quiet_days": max(0, int((now - newest) // DAY)),
    }
    return Rendering("overview.html", context | {"harmful": harm_notices(visit)})


def show_one(visit: Visit) -> Rendering:
    (report,) = overview(visit.store, visit.id, _since(visit), is_quick=True)
    releases, asked, compared = release_history(visit.store, visit.id), visit.asked(_Releases), None
    if len(releases) > 1:
        old, new = asked.old or releases[-2].release, asked.new or releases[-1].release
        compared = release_report(visit.store, visit.id, old, new, QUICKLY_COMPARED)
    return Rendering("agent.html", {"report": report, "releases": releases, "compared": compared})


def _since(visit: Visit) -> float | None:
    since = visit.asked(Period).since
    return since.timestamp() if since else None


def _urgency(report: AgentReport) -> tuple[bool, bool, int]:
    return report.verdict != "worse", not report.is_silent, -report.after.turns
