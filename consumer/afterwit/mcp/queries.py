"""Each public method is a tool, and its docstring is what the assistant is told of it."""

from typing import Annotated

from pydantic import Field

from afterwit.contracts.issues import IssueOrder, IssueQuery, IssueState
from afterwit.contracts.lessons import LessonFilter, Status
from afterwit.contracts.period import Period
from afterwit.contracts.turns import TurnQuery
from afterwit.learning.issues.brief import brief_of
from afterwit.learning.issues.cases import cases_of
from afterwit.learning.issues.catalog import issue_detail, issue_page
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons, shelf_counts
from afterwit.learning.report import overview, release_report
from afterwit.learning.turns.catalog import turn_detail, turn_page
from afterwit.store.database import Store

Time = Annotated[str | None, Field(description="As in 2026-03-01T12:00Z, or 3d for three days ago.")]
Limit = Annotated[int, Field(ge=1, le=100)]
Offset = Annotated[int, Field(ge=0, le=10**9)]

_CHANGES_NAMED = 10


class Queries:
    def __init__(self, store: Store, trace_url: str | None) -> None:
        self._store = store
        self._trace_url = trace_url

    def report(self, agent: str | None = None, since: Time = None) -> object:
        """Each agent's last week, or time since, against as long before; with the ten most changed issues."""
        start = Period.model_validate({"since": since}).since
        reports = overview(self._store, agent, start.timestamp() if start else None, is_quick=True)
        return {"agents": [dict(each) | {"issues": each.issues[:_CHANGES_NAMED]} for each in reports]}

    def compare_releases(self, agent: str, old: str, new: str) -> object:
        """Whether a release is better or worse than another; with the ten most changed issues."""
        report = release_report(self._store, agent, old, new)
        return dict(report) | {"issues": report.issues[:_CHANGES_NAMED]}

    def list_issues(
        self,
        search: str = "",
        agent: str | None = None,
        state: IssueState | None = None,
        release: str | None = None,
        since: Time = None,
        until: Time = None,
        sort: IssueOrder = "harm",
        limit: Limit = 10,
        offset: Offset = 0,
    ) -> object:
        """Each agent's kinds of failure, the worst first. `search` takes words, or the start of an id."""
        filters = {"search": search, "agent": agent, "state": state, "release": release}
        page = {"since": since, "until": until, "sort": sort, "limit": limit, "offset": offset}
        return issue_page(self._store, IssueQuery.model_validate(filters | page))

    def get_issue(self, issue_id: str) -> object:
        """An issue's rate in each release, whether its fix worked, its examples and its history."""
        return dict(issue_detail(self._store, issue_id, self._trace_url)) | {"hours": None}

    def issue_brief(self, issue_id: str) -> object:
        """All that is needed to fix an issue, as Markdown, with the commands that prove the fix."""
        return brief_of(self._store, issue_id)

    def issue_cases(self, issue_id: str) -> object:
        """An issue's examples as test cases, with their instructions, history and feedback."""
        return {"cases": cases_of(self._store, issue_id)}

    def search_turns(
        self,
        search: str = "",
        agent: str | None = None,
        issue_id: str | None = None,
        since: Time = None,
        until: Time = None,
        limit: Limit = 10,
        offset: Offset = 0,
    ) -> object:
        """Turns, the latest first. `search` takes words, or the id of a trace, conversation or user."""
        filters = {"search": search, "agent": agent, "issue": issue_id, "since": since, "until": until}
        return turn_page(self._store, TurnQuery.model_validate(filters | {"limit": limit, "offset": offset}))

    def get_turn(self, turn_id: str) -> object:
        """A turn's messages, calls, findings and feedback, by its reflection's id or its trace's."""
        return turn_detail(self._store, turn_id)

    def list_lessons(
        self,
        search: str = "",
        agent: str | None = None,
        status: Status | None = None,
        since: Time = None,
        until: Time = None,
        limit: Limit = 10,
        offset: Offset = 0,
    ) -> object:
        """Texts that are proposed or approved for agents' prompts, with what their trials found."""
        only = LessonFilter.model_validate({"search": search, "since": since, "until": until})
        lessons = list_lessons(self._store, agent, status=status, only=only, limit=limit, offset=offset)
        return {"lessons": lessons, "total": sum(shelf_counts(self._store, agent, status, only).values())}

    def get_lesson(self, lesson_id: str) -> object:
        """A lesson with its evidence, trial and history."""
        return dict(lesson_detail(self._store, lesson_id)) | {"trend": None}
