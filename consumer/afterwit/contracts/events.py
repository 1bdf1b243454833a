"""The trace event: what agents write to the input topic."""

import json
import math
from datetime import UTC, datetime
from typing import Annotated, Any, Final

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

REQUEST: Final = "request_received"
CALL_STARTED: Final = "tool_call_started"
CALL_COMPLETED: Final = "tool_call_completed"
CALL_FAILED: Final = "tool_call_failed"
GATE_BLOCKED: Final = "gate_blocked"
CHECK_FAILED: Final = "check_failed"
LESSONS_RECALLED: Final = "lessons_recalled"
MODEL_CALL: Final = "model_call_completed"
REPLY: Final = "reply_ready"
FEEDBACK: Final = "feedback_received"

# What the two sides say between a turn's request and its reply; both carry `text`.
USER_MESSAGE: Final = "user_message"
AGENT_MESSAGE: Final = "agent_message"

# Emitted by afterwit.agent.
CRITIQUE: Final = "reflection.critique"
LOOP_ESCAPED: Final = "reflection.loop.escaped"
POSTMORTEM: Final = "reflection.postmortem"
CEILING_EXCEEDED: Final = "reflection.ceiling_exceeded"
ESCALATED: Final = "reflection.escalated"

# One OpenTelemetry span, as the bridge writes it.
SPAN: Final = "otel_span"
# Stands where events were cut from an oversized turn; `events`, `calls` and `failures` count them.
EVENTS_CUT: Final = "events_cut"

# Holds as `text` what a converter did not understand, and names it in `unread`.
UNREAD_CONTENT: Final = "unread_content"

# The `status` of a completed call whose result the instrumentation left out.
RESULT_HIDDEN: Final = "hidden"

DEFAULT_AGENT: Final = "default"
MAX_ID_LENGTH: Final = 1024

_YEAR_5000 = 9.5e10
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def epoch_seconds(timestamp: float | str | None) -> float | None:
    """Reads seconds, milli-, micro- or nanoseconds, or ISO 8601 (UTC unless it says otherwise)."""
    if timestamp is None:
        return None
    try:
        if isinstance(timestamp, str) and not timestamp.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(timestamp.strip().upper())
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            return seconds if 0 <= seconds < _YEAR_5000 else None
        number = float(timestamp)
    except (ValueError, OverflowError):
        return None
    for unit in (1, 1e3, 1e6, 1e9):
        if 0 <= number / unit < _YEAR_5000:
            return number / unit
    return None


def _id(value: Any) -> Any:
    return str(value) if type(value) is int else value


def read_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _as_json(value)


def read_flag(value: Any) -> bool | None:
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    return words.get(str(value).strip().lower())


def read_number(value: Any) -> float | None:
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _ids(value: Any) -> list[str] | None:
    if value is None:
        return None
    return [str(item) for item in (value if isinstance(value, list) else [value])]


def _blank_is_absent(value: Any) -> Any:
    return None if value == "" else value


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH), BeforeValidator(_id)]
Text = Annotated[str | None, BeforeValidator(read_text)]
Flag = Annotated[bool | None, BeforeValidator(read_flag)]
Number = Annotated[float | None, BeforeValidator(read_number)]
Ids = Annotated[list[str] | None, BeforeValidator(_ids)]
Step = Annotated[int, Field(ge=-(2**62), le=2**62)]


class TraceEvent(BaseModel):
    """One thing that happened in a turn. Unknown operations and fields are context, never errors."""

    model_config = ConfigDict(extra="allow")

    trace_id: Id = Field(description="Also the record's key. Never redacted.")
    operation: str = Field(min_length=1, validation_alias=AliasChoices("operation", "event"))
    step: Annotated[Step | None, BeforeValidator(_blank_is_absent)] = Field(
        None, description="Orders the turn's events."
    )
    timestamp: Annotated[float | str | None, BeforeValidator(_blank_is_absent)] = Field(
        None, description="ISO 8601, or seconds, milli-, micro- or nanoseconds since 1970."
    )
    turn_id: Annotated[Id | None, BeforeValidator(_blank_is_absent)] = Field(
        None, description="Where a trace holds several turns. Give it on every event of the turn."
    )
    agent: Text = Field(None, description="The agent or role; `default` if no event names one.")
    session_id: Text = None
    kind: Text = Field(None, description="`user`, or `system:…` for machinery, which gets no reflection.")

    text: Text = None
    tool: Text = Field(None, validation_alias=AliasChoices("tool", "tool_name"))
    call_id: Text = None
    arguments: Any = Field(None, description="Absent or null means hidden; `{}` means none.")
    result: Any = None
    latency_ms: Number = None
    success: Flag = None
    status: Text = Field(None, description="`error`, `timeout` or `failed` makes a completed call a failure.")
    error: Any = None
    reason: Text = None
    check: Text = None
    by: Text = Field(None, description="The test or role that rejected the work, or who gave the feedback.")
    shown: Ids = None
    withheld: Ids = None
    ok: Flag = None
    fatal_error: Any = None
    paused: Flag = Field(None, description="On `reply_ready`: the turn waits for a person.")

    # The rest are kept as they are given, because a turn's id depends on how its first event spells them.
    agent_version: Any = Field(None, description="The release of the agent or its prompt, on any event.")
    user_id: Any = Field(None, description="The end user, on any event.")
    unread: Any = Field(None, description="On any event: in a few words, what of the turn could not be read.")
    history: Any = Field(
        None, description="On `request_received`: the conversation's earlier messages. `[]` means none."
    )
    instructions: Any = Field(None, description="On `request_received`: the system prompt.")
    tools: Any = Field(
        None, description="On `request_received`: a list of `name`, `description` and `parameters`."
    )
    model: Any = Field(None, description="On `model_call_completed`, like the next three.")
    input_tokens: Any = None
    output_tokens: Any = None
    cost_usd: Any = None
    passed: Any = Field(None, description="On `feedback_received`: whether the turn succeeded.")
    score: Any = Field(None, description="In place of `passed`: from 0 to 1, where under 0.5 is failed.")
    raw_score: Any = Field(
        None, description="Another tool's score. It counts once `--score` gives its scale."
    )
    comment: Any = None
    text_versions: Any = Field(None, description="On `lessons_recalled`: the list that the recall gave.")
    not_in_id: Any = Field(None, description="A list of this event's fields that its turn's id leaves out.")

    @field_validator("operation", mode="before")
    @classmethod
    def _lower_case(cls, operation: Any) -> Any:
        return operation.strip().lower() if isinstance(operation, str) else operation
