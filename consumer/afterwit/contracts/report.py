"""What `afterwit report --json` prints: an agent's turns in two periods, or in two releases."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from afterwit.contracts.issues import Agreement, IssueState, Rate

ReportVerdict = Literal["better", "worse", "unclear"]
IssueTrend = Literal["began", "rose", "stopped", "fell", "steady", "unexamined"]


class Side(BaseModel):
    """A release, or a period in whole hours."""

    turns: int
    release: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class RateChange(BaseModel):
    before: Rate
    after: Rate
    verdict: ReportVerdict = Field(
        description="`unclear` if chance could explain it, or a side is unexamined."
    )


class IssueRateChange(RateChange):
    issue_id: str
    title: str
    state: IssueState
    change: IssueTrend


class Report(BaseModel):
    """One agent's turns before and after."""

    schema_version: Literal[1] = 1
    agent: str
    before: Side
    after: Side
    verdict: ReportVerdict = Field(description="That of the first of `failed`.")
    failed: list[RateChange] = Field(
        description="Failed turns, by each of feedback, audit and mining that examined any. "
        "The first of those that both sides have comes first."
    )
    issues: list[IssueRateChange] = Field(description="Those seen on either side, the greatest change first.")
    agreement: Agreement | None


class AgentReport(Report):
    """A row of the overview."""

    latest_release: str | None
    last_turn: datetime | None = Field(description="Null if none of its turns has a time.")
    is_silent: bool = Field(description="Whether it has stopped, while other agents went on.")


class ReleaseReport(BaseModel):
    release: str
    first_seen: datetime | None
    turns: int
    failed: list[RateChange] = Field(description="As a report has them, against the release before.")
