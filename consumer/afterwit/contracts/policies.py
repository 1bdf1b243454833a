"""The policy file: TOML, which users write and keep in their own repository."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Glob = Annotated[str, Field(min_length=1, max_length=200)]


class StatedPolicy(BaseModel):
    """One `[[policy]]`."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    id: str = Field(min_length=1, max_length=100, description="Its issue follows the id, so keep it.")
    agent: Glob = Field("*", description="A glob.")
    tools: list[Glob] | None = Field(
        None, min_length=1, max_length=200, description="Globs. Left out, it is checked once, at the reply."
    )
    text: str = Field(min_length=1, max_length=500, description="The rule, as the agent should be told it.")
    require: str = Field(min_length=1, max_length=20_000, description="In CEL. False is a violation.")


class PolicyFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = Field(1, description="Of this format.")
    policy: list[StatedPolicy] = Field([], max_length=200)
