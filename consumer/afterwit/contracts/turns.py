"""Stored turns: as `afterwit turns` prints them, and as the API gives them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.period import Period
from afterwit.contracts.reflection import Reflection, Signal


class Step(BaseModel):
    """A message, or a call with its result. A `note` is any other event; a `gap` says what is missing."""

    kind: Literal["user", "agent", "call", "note", "gap"]
    step: int | None = Field(None, description="As findings and `evidence` name it; null in a history.")
    last_step: int | None = Field(None, description="The step of a call's result; null if it never came.")
    agent: str | None = Field(None, description="The role, if it is not the turn's agent.")
    text: str | None = None
    call: int | None = Field(None, description="As in `failure_path`; null for a failed check.")
    tool: str | None = Field(None, description="The tool or check; for a note, its operation.")
    arguments: Any = Field(None, description="As given, or as JSON text if very long. Null if hidden.")
    result: str | None = Field(None, description="The result, or the error if it failed.")
    failed: bool = False


class ToolDescription(BaseModel):
    name: str
    description: str | None = None
    parameters: Any = None


class Transcript(BaseModel):
    """A whole turn, redacted. A text that was shortened says so at the place."""

    instructions: str | None = None
    tools: list[ToolDescription] = []
    history: list[Step] | None = Field(None, description="Null if the turn does not say what came before it.")
    steps: list[Step] = []


class TurnSummary(BaseModel):
    reflection_id: str
    trace_id: str
    session_id: str | None
    turn_id: str | None
    agent: str
    agent_version: str | None
    timestamp: datetime | None = Field(description="Null if it has none, or its clock was wrong.")
    request: str | None = Field(description="Its start. Null if only the turn's outline is kept.")
    findings: list[str] = Field(description="Their titles, the chief first.")
    signals: list[Signal]
    passed: bool | None = Field(description="As feedback has it.")
    priority: float
    tool_calls: int
    failures: int


class TurnDetail(TurnSummary):
    """The reply to `GET /v1/turns/ID`, and a line of `afterwit turns export`."""

    schema_version: Literal[1] = 1
    reflection: Reflection = Field(description="In the light of its feedback.")
    transcript: Transcript | None = Field(description="Null unless the store keeps the turn whole.")
    missing: str | None = Field(description="Where there is no transcript: how to get the rest.")
    feedback: list[FeedbackRecord] = Field(description="What came after the turn, the oldest first.")
    issue_ids: list[str]
    awaits_critique: bool
    conversation: list[TurnSummary] = Field(
        [], description="It and up to 50 turns on each side, in order. An export leaves it empty."
    )


class TurnQuery(Period):
    """The parameters of `GET /v1/turns`."""

    model_config = ConfigDict(extra="forbid")

    search: str = Field(
        "", max_length=1024, description="The id of a trace, conversation, user or reflection; or else words."
    )
    agent: str | None = None
    release: str | None = None
    issue: str | None = None
    show: Literal["latest", "failed", "worth_a_look"] = Field(
        "latest", description="All; those reported as failed; or those with no feedback, by priority."
    )
    limit: int = Field(50, ge=1, le=500)
    offset: int = Field(0, ge=0, le=10**9)


class TurnPage(BaseModel):
    """The reply to `GET /v1/turns`."""

    schema_version: Literal[1] = 1
    turns: list[TurnSummary]
    total: int = Field(description="All that match, on any page.")
    limit: int
    offset: int
