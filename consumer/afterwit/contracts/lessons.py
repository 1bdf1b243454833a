"""What `afterwit lessons serve` gives an agent."""

from typing import Literal

from pydantic import BaseModel, Field


class LessonText(BaseModel):
    lesson_id: str
    text: str


class Recall(BaseModel):
    """The reply to `GET /v1/agents/{agent}/lessons?trace_id=…`."""

    schema_version: Literal[1] = 1
    agent: str
    text: str = Field(description="The shown lessons, to put before the system prompt; empty if none.")
    shown: list[str] = Field(description="For the turn's `lessons_recalled` event.")
    withheld: list[str] = Field(description="For the same event. Empty if no trace id was given.")
    lessons: list[LessonText] = Field(
        description="All that fit the budget, best first, withheld ones too: a copy for later turns."
    )
    withhold: float = Field(ge=0, le=1, description="The share of turns that each lesson is withheld from.")
    left_out: int = Field(0, description="Active lessons that did not fit the budget.")
