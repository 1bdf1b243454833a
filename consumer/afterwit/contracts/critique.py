"""The critique: a judgment of one turn, written by a model or by rules."""

from typing import Any, get_args

from pydantic import BaseModel, Field

from afterwit.contracts.reflection import Category, FailureMode, ProposedChange, Scope, TurnVerdict


class Critique(BaseModel):
    """Why the turn went wrong, and one change that would prevent it."""

    rationale: str
    proposed_change: ProposedChange
    impact_assessment: str
    evidence: list[int] = Field(default_factory=list, description="The steps that show it.")
    verdict: TurnVerdict | None = None
    failure_mode: FailureMode | None = None
    cause: str | None = Field(None, description="The model's title for what went wrong.")
    tool: str | None = Field(None, description="The tool that `failure_mode` is about.")


def reply_schema() -> dict[str, Any]:
    """What a model is asked to return. It keeps to the keywords that every provider's strict mode accepts."""
    text = {"type": "string"}
    return closed_object(
        rationale=text,
        verdict={"type": "string", "enum": list(get_args(TurnVerdict))},
        failure_mode={"type": "string", "enum": ["none", *get_args(FailureMode)]},
        cause=text,
        tool=text,
        proposed_change=closed_object(
            what=text,
            why=text,
            how=text,
            category={"type": "string", "enum": list(get_args(Category))},
            scope={"type": "string", "enum": list(get_args(Scope))},
        ),
        impact_assessment=text,
        evidence={"type": "array", "items": {"type": "integer"}},
    )


def closed_object(**properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: dict(schema) for name, schema in properties.items()},
        "required": list(properties),
        "additionalProperties": False,
    }
