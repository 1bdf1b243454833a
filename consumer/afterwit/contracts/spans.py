"""The span event: what is kept of one OpenTelemetry span, whichever conventions it followed."""

from typing import Annotated, Final, Literal

from pydantic import BaseModel, Field

from afterwit.contracts.events import SPAN, Id

MAX_SPAN_BYTES: Final = 500_000

Role = Literal["agent", "workflow", "step", "model", "tool", "handoff", "other"]
Via = Literal["mcp", "retrieval", "function", "log"]
Ending = Literal["paused", "handoff", "limit"]
Nanoseconds = Annotated[int, Field(ge=0, lt=2**64)]


class RequestedCall(BaseModel):
    """A call that a model asked for. It may never have run."""

    tool: str
    call_id: str | None = None
    arguments: str | None = None


class CallResult(BaseModel):
    """What a model was told about a call. A call that the framework refused shows only here."""

    call_id: str | None = None
    tool: str | None = Field(None, description="Given where the call has no id.")
    result: str | None = None
    failed: bool = False


class Exchange(BaseModel):
    """One model call that is known only from a later call's input."""

    request: str | None = None
    results: list[CallResult] = Field(default_factory=list)
    text: str | None = None
    requested: list[RequestedCall] = Field(default_factory=list)


class SpanEvent(BaseModel):
    """One span, without the history that it repeats. Texts may be clipped, and are not redacted."""

    operation: Literal["otel_span"] = SPAN
    schema_version: Literal[1] = 1
    trace_id: Id = Field(description="In lower-case hex. Also the record's key.")
    span_id: Id
    parent_span_id: Id | None = None
    root: bool = Field(False, description="No parent will come from the same process.")
    timestamp: float | None = Field(None, description="When the span ended, in seconds since 1970.")
    start_ns: Nanoseconds = 0
    end_ns: Nanoseconds = 0
    role: Role = Field(
        "other",
        description="An `agent` span is a run. A `workflow` is one if it holds a model or a tool. "
        "A `step` is part of a run. `other` only links its children to their ancestors.",
    )
    via: Via | None = Field(
        None,
        description="`mcp` and `retrieval` are tools that may be part of another call. A `function` is a "
        "step that is a tool if a model asked for it. A `log` adds content to its parent.",
    )
    not_understood: bool = Field(
        False, description="It looks like an agent's, or holds calls, in no known form."
    )
    unread: str | None = Field(None, description="In a few words, what of its content could not be read.")
    unread_text: str | None = None
    source: str = Field("", description="The instrumentation that made the span.")
    service: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    service_version: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    user_name: str | None = Field(None, description="Only so that it is masked wherever it recurs.")
    shown: list[str] = Field(default_factory=list, description="Lessons recalled in this span.")
    withheld: list[str] = Field(default_factory=list)
    text_versions: list[str] = Field(default_factory=list)

    error: str | None = Field(None, description="Set if it failed. A pause or a handoff is no failure.")
    ending: Ending | None = Field(None, description="Set if it ended at a pause, a handoff or a limit.")
    request: str | None = Field(None, description="The user's newest message.")
    request_is_inferred: bool = Field(
        False, description="It is not from the span's conventional attributes, and is no part of a turn's id."
    )
    earlier: str | None = Field(None, description="A JSON list of the newest messages before `request`.")
    instructions: str | None = None
    declared_tools: str | None = Field(None, description="A JSON list of name, description and parameters.")
    text: str | None = Field(None, description="What a model said, or the reply of a run.")

    tool: str | None = None
    call_id: str | None = None
    arguments: str | None = Field(None, description="Usually JSON. Absent if hidden.")
    result: str | None = Field(None, description="Absent if hidden, or if there was none.")
    hidden: bool = Field(False, description="The instrumentation left out this model's or tool's output.")

    wants_tools: bool = Field(
        False, description="A model stopped to have tools called, by its finish reason."
    )
    requested: list[RequestedCall] = Field(default_factory=list)
    results: list[CallResult] = Field(default_factory=list, description="Since the model last spoke.")
    served: list[CallResult] = Field(
        default_factory=list, description="Of calls that the provider ran, or that a run lists as failed."
    )
    history: list[Exchange] = Field(
        default_factory=list, description="The whole turn, on a last model call that may have no parent."
    )
    finish_reason: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    tools: list[str] = Field(default_factory=list, description="What an agent that writes code may call.")
    code_calls: list[str] = Field(default_factory=list, description="Functions that a model's code calls.")
