"""Issues: as `afterwit issues` prints them, as the API gives them, and as the webhook is told of them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from afterwit.contracts.excerpt import ExcerptCall, ExcerptMessage
from afterwit.contracts.feedback import Feedback
from afterwit.contracts.lessons import Example, TrendPoint
from afterwit.contracts.period import Period
from afterwit.contracts.reflection import Category, Scope
from afterwit.contracts.turns import ToolDescription

IssueState = Literal["new", "ongoing", "escalating", "resolved", "regressed", "ignored"]
IssueOrder = Literal["harm", "total_harm", "seen", "reported", "cost", "last_seen", "first_seen"]
FixVerdict = Literal["worked", "did_not_work", "needs_more_turns"]
NoticeType = Literal["issue.new", "issue.escalating", "issue.regressed", "lesson.retired"]

_NO_NUL = r"^[^\x00]*$"


class ReleaseCount(BaseModel):
    turns: int = Field(description="All of the release's turns in the window.")
    seen: int = Field(description="Those with the issue.")


class Rate(ReleaseCount):
    """`seen` includes turns that were picked for looking bad, so `seen / examined` is no rate."""

    examined_by: str = Field("mining", description="mining, audit, feedback or policy. The list may grow.")
    examined: int = Field(0, description="The turns that could have shown it.")
    found: int = Field(0, description="Those of them that did.")
    unjudged: int = Field(
        0, description="By audit, the further turns that were sent to the model and got no clear verdict."
    )
    rate: float | None = Field(
        description="The estimated share of all turns or, by feedback or a policy, of the examined ones. "
        "Null if none was examined."
    )
    interval: tuple[float, float] = Field(description="At 95%.")


class Issue(BaseModel):
    """One kind of failure of one agent. Its counts cover the window, or the period and release asked for."""

    schema_version: Literal[1] = 1
    issue_id: str
    agent: str
    title: str
    tool: str | None = Field(description="The tool or check; null if the issue is about the whole turn.")
    policy: str | None = Field(None, description="The id of the policy, if its turns break one.")
    signature: str
    category: Category
    scope: Scope = Field(description="Who can fix it.")
    state: IssueState
    seen: int = Field(description="Distinct turns that are known to have it.")
    overall: Rate = Field(
        Rate(turns=0, seen=0, rate=None, interval=(0, 1)), description="Its rate over the window."
    )
    reported: int = Field(description="Those of them that feedback reported as failed.")
    harm: float = Field(
        description="The sum of those turns' priorities; a recovered failure counts half. "
        "An audited turn counts for all the turns that it stands for."
    )
    wasted_tokens: int = Field(description="A turn's waste is shared evenly among its issues.")
    wasted_cost_usd: float
    first_seen: datetime | None
    last_seen: datetime | None
    proposal: str | None
    lesson_id: str | None = Field(description="Null if it has no lesson that could reach a prompt.")
    resolved_in: str | None
    versions: dict[str, ReleaseCount] = Field(description="The agent's releases, in order.")
    trend: list[int] = Field(
        description="Its turns in equal periods, of which the last holds the newest turn. "
        "Where audits find it, they are estimated."
    )
    trend_unknown: list[int] = Field([], description="The periods, from 0, that had turns but none examined.")
    trend_silent: list[int] = Field([], description="Those in which its agent had no turn.")
    trend_hours: int = Field(description="The length of each period.")
    lately: str | None = Field(None, description="How it went in the last three days, in words.")
    revision: int = Field(
        description="Rises with each decision. Send it with yours, to have a stale one refused."
    )


class IssueQuery(Period):
    """The parameters of `GET /v1/issues`."""

    model_config = ConfigDict(extra="forbid")

    search: str = Field(
        "", max_length=200, pattern=_NO_NUL, description="Words of the title or agent, or the start of an id."
    )
    agent: str | None = Field(None, pattern=_NO_NUL)
    state: IssueState | None = None
    scope: Scope | None = None
    release: str | None = Field(None, pattern=_NO_NUL, description="Only this release's turns.")
    sort: IssueOrder = Field(
        "harm", description="Greatest first. `harm` favours what is happening now; `total_harm` does not."
    )
    limit: int = Field(50, ge=1, le=500)
    offset: int = Field(0, ge=0, le=10**9)

    @property
    def leaves_turns_out(self) -> bool:
        return bool(self.since or self.until or self.release is not None)


class IssuePage(BaseModel):
    """The reply to `GET /v1/issues`."""

    schema_version: Literal[1] = 1
    issues: list[Issue]
    total: int = Field(description="All that match, on any page.")
    limit: int
    offset: int


class ReleaseRate(Rate):
    version: str
    first_seen: datetime


class Fix(BaseModel):
    """Whether resolving an issue stopped it."""

    verdict: FixVerdict
    detail: str
    before: Rate
    after: Rate
    successors: list[str] = Field([], description="The chief issues that have taken its place.")


class Agreement(BaseModel):
    """An agent's turns in the window that have both a model's verdict and feedback."""

    turns: int = 0
    agreed: int = 0
    missed: int = Field(0, description="Those that the model passed, and feedback failed.")
    blind: int = Field(0, description="Those whose feedback came later, so that the model did not see it.")
    blind_agreed: int = 0


class PolicyDetail(BaseModel):
    """What a policy did in the window, beside finding violations."""

    errors: int = Field(description="The turns in which it failed to evaluate.")
    last_error: str | None
    unexamined: dict[str, int] = Field(description="The turns that it could not examine, by the reason.")
    changes: list[datetime] = Field(description="The hours in which its expression or tools changed.")
    notes: list[str] = Field([], description="All this in sentences.")


class IssueExample(Example):
    agent_version: str | None
    has_excerpt: bool
    trace_url: str | None = Field(description="The trace in your own tracing tool, given --trace-url.")


class IssueChange(BaseModel):
    at: datetime
    by: str
    action: Literal[
        "opened", "escalating", "regressed", "resolved", "ignored", "reopened", "merged", "undone"
    ]
    detail: str | None


class IssueDetail(Issue):
    """What `afterwit issues show --json` prints."""

    kind: str = Field("failure", description="As a finding has it.")
    releases: list[ReleaseRate]
    fix: Fix | None = Field(description="Null unless it is resolved or regressed.")
    agreement: Agreement | None = Field(
        None, description="Null unless a model finds it, and turns have both."
    )
    policy_detail: PolicyDetail | None = None
    examples: list[IssueExample] = Field(description="Recent turns; those with an excerpt are kept first.")
    hours: list[TrendPoint] = Field(description="Only hours with a turn; turns with no time are left out.")
    merged: list[str] = Field(description="The issues that were merged into this one.")
    merged_titles: list[str] = Field([], description="Their titles, in the same order.")
    history: list[IssueChange]
    can_undo: bool
    undoes: IssueChange | None = Field(None, description="What an undo would take back.")


class Forbidden(BaseModel):
    """What must not happen again."""

    issue_id: str
    title: str
    signature: str
    tool: str | None
    error: str


class ExportedCase(BaseModel):
    """A line of `afterwit issues export`: a turn to run again."""

    schema_version: Literal[1] = 1
    issue_id: str
    agent: str
    agent_version: str | None
    reflection_id: str
    trace_id: str
    request: str | None = Field(description="Null if the turn's record had no excerpt.")
    user_messages: list[ExcerptMessage] = Field(description="What the user said after the request.")
    calls: list[ExcerptCall] = Field(
        description="The calls that mattered, with their results, to stub tools."
    )
    reply: str | None
    instructions: str | None = Field(None, description="Null unless the turn gave them and is kept whole.")
    tools: list[ToolDescription] = []
    history: list[dict[str, Any]] | None = Field(
        None, description="The conversation before the request, as OpenAI's chat messages. Null if unknown."
    )
    feedback: list[Feedback] = Field([], description="The oldest first.")
    must_not: Forbidden


class Notice(BaseModel):
    """Something that people should know of an issue or its lesson. It quotes no trace, model or lesson."""

    type: NoticeType
    issue_id: str
    agent: str
    tool: str | None
    title: str = Field(description="The kind of failure, in afterwit's own words.")
    kind: str | None = Field(None, description="As a finding has it.")
    category: str | None = None
    release: str | None
    seen: int
    detail: str | None = Field(None, description="For a retired lesson: what was measured.")
    example: IssueExample | None = Field(description="Only given --trace-url, and without its texts.")
    url: str | None = Field(None, description="The issue's page.")


class Digest(BaseModel):
    """Many notices as one."""

    counts: dict[NoticeType, int]
    notices: list[Notice] = Field(description="The most urgent of them.")


class WebhookMessage(BaseModel):
    """The body of a post to `--webhook`."""

    schema_version: Literal[1] = 1
    type: NoticeType | Literal["digest"]
    timestamp: datetime
    text: str = Field(description="For people, in Slack's markup.")
    data: Notice | Digest
