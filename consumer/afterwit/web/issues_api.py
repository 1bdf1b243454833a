"""The routes of issues, of the report and of feedback."""

import asyncio
import time
from functools import partial
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from afterwit.contracts.events import FEEDBACK
from afterwit.contracts.issues import IssueDetail, IssuePage, IssueQuery
from afterwit.contracts.period import Moment
from afterwit.contracts.report import AgentReport
from afterwit.learning.history import Refused
from afterwit.learning.issues import decisions
from afterwit.learning.issues.brief import brief_of
from afterwit.learning.issues.catalog import issue_detail, issue_page
from afterwit.learning.learn import give_feedback
from afterwit.learning.report import overview
from afterwit.learning.stored_text import redactor
from afterwit.runtime.publishing import feedback_record
from afterwit.store.database import Store
from afterwit.turns.events import encode_event

_OBJECT = TypeAdapter(dict[str, Any])


class IssueDecision(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    by: str
    reason: str | None = None
    revision: int | None = None
    version: str | None = None
    into: str | None = None

    def make(self, store: Store, issue_id: str, action: str) -> IssueDetail:
        if action == "merge" and not self.into:
            raise Refused("a merge needs `into`, the id of the issue that remains")
        decide = {
            "resolve": partial(decisions.resolve, version=self.version, reason=self.reason),
            "ignore": partial(decisions.ignore, reason=self.reason),
            "reopen": partial(decisions.reopen, reason=self.reason),
            "merge": partial(decisions.merge, into=self.into or "", reason=self.reason),
            "undo": partial(decisions.undo),
        }[action]
        return decide(store, issue_id, by=self.by, revision=self.revision)


class _ReportQuery(BaseModel, extra="forbid"):
    agent: str | None = None
    since: Moment | None = None


class _Target(BaseModel):
    reflection_id: str | None = Field(None, strict=True)


class IssuesApi:
    """Each method answers one route, with a value for the server to send as JSON."""

    def __init__(self, store: Store, trace_url: str | None) -> None:
        self._store = store
        self._trace_url = trace_url

    async def page(self, request: web.Request) -> IssuePage:
        # A form sends its empty fields too.
        query = IssueQuery.model_validate({name: value for name, value in request.query.items() if value})
        return await asyncio.to_thread(issue_page, self._store, query)

    async def detail(self, request: web.Request) -> IssueDetail:
        return await asyncio.to_thread(issue_detail, self._store, request.match_info["id"], self._trace_url)

    async def brief(self, request: web.Request) -> web.Response:
        text = await asyncio.to_thread(brief_of, self._store, request.match_info["id"])
        return web.Response(text=text, content_type="text/markdown")

    async def report(self, request: web.Request) -> dict[str, list[AgentReport]]:
        query = _ReportQuery.model_validate({name: value for name, value in request.query.items() if value})
        since = query.since.timestamp() if query.since else None
        return {"agents": await asyncio.to_thread(overview, self._store, query.agent, since)}

    async def decide(self, request: web.Request) -> IssueDetail:
        given = IssueDecision.model_validate_json(await request.read())
        await asyncio.to_thread(
            given.make, self._store, request.match_info["id"], request.match_info["action"]
        )
        return await self.detail(request)

    async def take_feedback(self, request: web.Request) -> dict[str, str]:
        """The body has the fields of a `feedback_received` event, and may name a `reflection_id`."""
        fields = _OBJECT.validate_json(await request.read())
        event = encode_event(
            fields | {"operation": FEEDBACK, "timestamp": fields.get("timestamp") or time.time()}
        )
        record = feedback_record(event, redactor())
        result = await asyncio.to_thread(
            give_feedback, self._store, record, _Target.model_validate(fields).reflection_id
        )
        return {"feedback_id": record.feedback_id, "result": result}
