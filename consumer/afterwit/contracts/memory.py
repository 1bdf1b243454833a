"""What the judge keeps across restarts and shares within a group. The latest value of each key is enough."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from afterwit.contracts.reflection import ProposedChange

Meter = Literal["calls", "tokens", "spend", "allowance", "dense"]
_Count = Annotated[int, Field(ge=0, le=2**62)]
_Totals = dict[Meter, Annotated[float, Field(ge=0)]]


class _Memory(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    schema_version: Literal[1] = 1
    id: str = Field(max_length=1024)


class AgentMemory(_Memory):
    """How far the agent named by `id` is into its dense start."""

    kind: Literal["agent"] = "agent"
    turns: _Count


class SignatureMemory(_Memory):
    """How often one agent has met one signature. Times are seconds since the epoch."""

    kind: Literal["signature"] = "signature"
    seen: _Count
    looked_at: _Count = Field(description="The value of `seen` when the model was last asked.")
    first_seen: float
    last_seen: float


class CritiqueMemory(_Memory):
    """The critique of the signature with the same `id`, less all that was particular to its turn.

    A text of which nothing general was left is empty.
    """

    kind: Literal["critique"] = "critique"
    reflection_id: str
    model: str
    prompt_version: str
    written_at: float
    rationale: str
    proposed_change: ProposedChange
    impact_assessment: str


class SpendMemory(_Memory):
    """What the process named by `id` has used in one UTC hour, and in that hour's day."""

    kind: Literal["spend"] = "spend"
    revision: _Count
    hour: _Count = Field(description="Hours since the epoch.")
    hourly: _Totals
    daily: _Totals


Memory = AgentMemory | SignatureMemory | CritiqueMemory | SpendMemory
MEMORY: TypeAdapter[Memory] = TypeAdapter(Annotated[Memory, Field(discriminator="kind")])


def key_of(memory: Memory) -> str:
    return f"{memory.kind}/{memory.id}"
