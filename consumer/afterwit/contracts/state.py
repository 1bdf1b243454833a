"""The state topic's records: what a group shares, and keeps across restarts. A key's latest counts."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from afterwit.contracts.reflection import ProposedChange

Meter = Literal["calls", "tokens", "spend", "allowance", "dense"]
_Count = Annotated[int, Field(ge=0, le=2**62)]
_Totals = dict[Meter, Annotated[float, Field(ge=0)]]


class _State(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    schema_version: Literal[1] = 1
    id: str = Field(max_length=1024)


class AgentState(_State):
    """Written by 0.2 and earlier: how many of the first turns of the agent `id` were critiqued."""

    kind: Literal["agent"] = "agent"
    turns: _Count


class AuditState(_State):
    """One process's audits of one release. `id` is the process, a slash, the agent and its release."""

    kind: Literal["audit"] = "audit"
    audits: _Count


class CauseState(_State):
    """A cause that the model has named for an agent."""

    kind: Literal["cause"] = "cause"
    agent: str = Field(max_length=1024)
    title: str = Field(max_length=200)
    seen: _Count
    named_at: float


class SignatureState(_State):
    """How often one agent has met one signature. Times are seconds since the epoch."""

    kind: Literal["signature"] = "signature"
    seen: _Count
    looked_at: _Count = Field(description="The value of `seen` when the model was last asked.")
    first_seen: float
    last_seen: float


class CritiqueState(_State):
    """The critique of the signature with the same `id`, with each text that told of its turn left empty."""

    kind: Literal["critique"] = "critique"
    reflection_id: str
    model: str
    prompt_version: str
    written_at: float
    rationale: str
    proposed_change: ProposedChange
    impact_assessment: str


class SpendState(_State):
    """What the process named by `id` has used in one UTC hour, and in that hour's day."""

    kind: Literal["spend"] = "spend"
    revision: _Count
    hour: _Count = Field(description="Hours since the epoch.")
    hourly: _Totals
    daily: _Totals


State = AgentState | AuditState | CauseState | SignatureState | CritiqueState | SpendState
STATE: TypeAdapter[State] = TypeAdapter(Annotated[State, Field(discriminator="kind")])


def key_of(memory: State) -> str:
    return f"{memory.kind}/{memory.id}"
