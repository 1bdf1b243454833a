"""The reflection: the one record published for each turn."""

from datetime import datetime
from typing import Final, Literal

from pydantic import BaseModel, Field

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.feedback import Feedback
from afterwit.contracts.repair import Forms, Repair

REFLECTION_CREATED: Final = "reflection_created"
VIOLATION: Final = "violation"

Outcome = Literal["replied", "error", "paused", "incomplete"]
Recovery = Literal["retry", "other", "gave up", "unknown"]
Scope = Literal["agent", "tool", "platform"]
Source = Literal["model", "reused", "rules", "none"]
Reason = Literal[
    "clean", "no_model", "sampled_out", "budget", "model_error", "invalid_output", "unsafe_output"
]
TurnVerdict = Literal["failed", "passed", "unclear"]
FailureMode = Literal[
    "broke_rule",
    "misread_request",
    "misread_result",
    "made_up",
    "wrong_action",
    "stopped_early",
    "lacked_means",
    "other",
]
Category = Literal[
    "timeout",
    "rate_limit",
    "unavailable",
    "authorization",
    "not_found",
    "bad_arguments",
    "unknown_tool",
    "conflict",
    "rejected",
    "blocked",
    "check_failed",
    "tool_error",
    "loop",
    "reply",
    "run_error",
    "incomplete",
    "other",
]


class TelemetryRef(BaseModel):
    """Where the turn's events are. A turn read from a file has only its trace's id."""

    trace_id: str
    topic: str | None = None
    partition: int | None = None
    first_offset: int | None = None
    last_offset: int | None = None


class Failure(BaseModel):
    """A failed or rejected call, or a failed check."""

    call: int | None = Field(description="Counts the turn's calls from 1; null for a failed check.")
    step: int = Field(description="The event's `step`, or its position from 1 if it has none.")
    tool: str = Field(description="The tool, or the name of the check.")
    error: str
    recovery: Recovery
    recovered: bool
    signature: str
    agent: str = "default"
    category: Category = "other"
    transient: bool = Field(False, description="Whether trying again unchanged could work.")
    pattern: str = Field("", description="The error without what varies; safe to show for other turns.")
    by: str | None = Field(None, description="Who rejected the work, for a failed check.")
    action: str | None = Field(None, description="What a general tool, such as a shell, was asked to do.")
    repair: Repair | None = None
    forms: Forms = Field(default_factory=dict, description="The forms of the failed call's arguments.")
    signature_v1: str | None = Field(
        None, description="Its signature by the first release's recipe. Null in that release's records."
    )
    earlier_signature: str | None = Field(
        None, description="What the signature would be without masking, if personal data was in its pattern."
    )


class Loop(BaseModel):
    """Three or more calls with the same arguments and no change in the result."""

    tool: str
    count: int


class Signal(BaseModel):
    """One sign of trouble behind `priority`."""

    name: str
    count: int = Field(1, description="How many, where the signal counts calls, results or figures.")
    weight: float = Field(0.0, description="What it added to the priority, in log-odds.")
    signature: str | None = Field(
        None, description="Set where the signal is a kind of failure that a lesson could address."
    )
    agent: str | None = Field(None, description="The role at fault, if not the turn's agent.")
    tool: str | None = None
    step: int | None = None
    pattern: str | None = Field(None, description="For a run's error: the error without what varies.")
    earlier_signature: str | None = Field(
        None, description="What the signature would be without masking, if personal data was in its pattern."
    )


class Finding(BaseModel):
    """One thing that went wrong in one turn. An issue is an agent's findings of one signature."""

    kind: str = Field(
        description="failure, loop, outcome, signal, violation, cause or feedback. The list may grow."
    )
    signature: str
    title: str = Field(description="In plain words, with nothing that is particular to this turn.")
    agent: str = Field(description="The agent or role at fault.")
    tool: str | None = Field(None, description="The tool or check; null if it is about the whole turn.")
    step: int | None = None
    policy: str | None = Field(None, description="For a violation, the policy's id.")
    name: str | None = Field(None, description="The signal behind it, or a cause's failure mode.")
    category: Category = "other"
    transient: bool = Field(False, description="Whether an outage could explain it.")
    recovered: bool = Field(False, description="Whether the agent got past it each time in this turn.")


class UncheckedPolicy(BaseModel):
    """A policy of the turn's agent that could not examine it."""

    policy: str
    reason: str = Field(description="error, no_history, cut, unread, no_reply or hidden. The list may grow.")
    error: str | None = None


class Audit(BaseModel):
    """The turn was drawn by chance, and the model gave a verdict on it."""

    chance: float = Field(gt=0, le=1, description="The probability with which it was drawn.")


class RecalledLessons(BaseModel):
    shown: list[str] = Field(default_factory=list)
    withheld: list[str] = Field(default_factory=list)
    text_versions: list[str] = Field(
        default_factory=list, description="`ID:VERSION`, where the recall said what text it had."
    )


class ProposedChange(BaseModel):
    what: str
    why: str
    how: str
    category: Category = "other"
    scope: Scope = "agent"


class Usage(BaseModel):
    """What this record's own model calls took."""

    model: str
    prompt_version: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = Field(None, description="Null when the model's price is unknown.")
    unanswered: bool = Field(
        False, description="Whether the model refused or failed this turn, while it was not known to be down."
    )
    users_words: list[str] = Field(
        default_factory=list,
        description="Unusual words of the proposal that the user said, and the agent's set-up lacks. "
        "No lesson may hold one.",
    )


class Spent(BaseModel):
    """What the agent's own model calls took. The wasted part went on failed or looping tool calls."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = Field(None, description="Null if no event states a cost.")
    wasted_tokens: int = 0
    wasted_cost_usd: float | None = None


class Cut(BaseModel):
    """What was left out of a turn that passed a limit."""

    events: int
    calls: int
    failures: int


class Postmortem(BaseModel):
    lesson: str
    category: Category = "other"


class Corrections(BaseModel):
    """What afterwit.agent did within the run."""

    scores: list[float] = []
    revisions: int = 0
    escapes: int = 0
    escalations: int = 0
    ceilings: list[str] = []
    postmortem: Postmortem | None = None


class Reflection(BaseModel):
    """The mined facts of one turn, and a judgment of them. A hypothesis: never applied by itself."""

    operation: Literal["reflection_created"] = REFLECTION_CREATED
    kind: Literal["system:reflection"] = "system:reflection"
    schema_version: Literal[1] = 1
    reflection_id: str
    agent: str = "default"
    agent_version: str | None = None
    outcome: Outcome
    timestamp: datetime | None = Field(
        None, description="When the turn began: by its events, else by its first Kafka record."
    )
    turn_id: str | None = None
    session_id: str | None = None
    user_digest: str | None = Field(None, description="A digest of the end user's raw id.")
    session_digest: str | None = Field(None, description="A digest of the conversation's raw id.")
    telemetry_ref: TelemetryRef

    findings: list[Finding] = Field(default_factory=list, description="The chief first.")
    audit: Audit | None = None
    unread: str | None = Field(
        None, description="What afterwit could not read or never got. Such a turn is unexamined."
    )
    events: int | None = Field(None, description="How many the turn had, with those that were cut.")
    policies_checked: list[str] = Field(
        default_factory=list,
        description="The policies that examined it, even if their tools were not called.",
    )
    policies_unchecked: list[UncheckedPolicy] = Field(default_factory=list)
    policy_versions: dict[str, str] = Field(
        default_factory=dict, description="For each of those policies, a digest of its expression and tools."
    )
    tool_calls: int = 0
    failures: int = Field(0, description="All of them; `failure_path` may list only the first and last.")
    has_proposal: bool = False
    priority: float = Field(0.0, ge=0, le=1, description="How likely it is that the turn failed its user.")
    signals: list[Signal] = Field(default_factory=list)
    failure_path: list[Failure] = Field(default_factory=list)
    loops: list[Loop] = Field(default_factory=list)
    worked: dict[str, Forms] = Field(
        default_factory=dict,
        description="For up to 12 tools, each with any action, the forms of the first call that worked.",
    )
    lessons: RecalledLessons = Field(default_factory=RecalledLessons)
    corrections: Corrections | None = None
    cut: Cut | None = None
    feedback: Feedback | None = Field(None, description="Only feedback that came within the turn.")
    spent: Spent | None = None
    excerpt: Excerpt | None = None
    redaction: str | None = Field(
        None, description="A digest of the `--redact` patterns. Null if the turn may not be quoted."
    )
    ranker: str | None = Field(None, description="The version of the ranker that adjusted `priority`.")

    source: Source = "none"
    reason: Reason | None = "clean"
    signature: str | None = Field(None, description="The failure or signal that the judgment is about.")
    reused_from: str | None = None
    verdict: TurnVerdict | None = Field(None, description="Null unless a model judged this very turn.")
    failure_mode: FailureMode | None = Field(None, description="For a failure that no failed call explains.")
    rationale: str | None = None
    impact_assessment: str | None = None
    evidence: list[int] | None = None
    proposed_change: ProposedChange | None = None
    usage: Usage | None = None
