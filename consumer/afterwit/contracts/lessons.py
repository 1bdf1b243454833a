"""Lessons: as an agent recalls them, and as `afterwit lessons list --json` prints them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from afterwit.contracts.period import Period
from afterwit.contracts.reflection import Category, Scope
from afterwit.contracts.repair import Edit

Status = Literal["candidate", "ready", "active", "rejected", "retired"]
Effect = Literal["unknown", "helps", "no_effect", "harms"]
Author = Literal["rules", "postmortem", "model", "person"]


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
    text_versions: list[str] = Field(
        [], description="For the same event: `ID:VERSION` for each lesson, which says what text it had."
    )
    lessons: list[LessonText] = Field(
        description="All that fit the budget, best first, withheld ones too: a copy for later turns."
    )
    withhold: float = Field(ge=0, le=1, description="The share of turns that each lesson is withheld from.")
    left_out: int = Field(0, description="Active lessons that did not fit the budget.")


class GateTest(BaseModel):
    name: Literal["actionable", "grounded", "borne_out"]
    passed: bool
    detail: str


class Group(BaseModel):
    """The turns that were shown a lesson, or those that it was withheld from."""

    turns: int
    failed: int
    rate: float | None = Field(description="Null while the group is empty.")
    traces: int = Field(0, description="The traces that those turns are in. Lessons are withheld by trace.")


class Comparison(BaseModel):
    shown: Group
    withheld: Group
    interval: tuple[float, float] | None = Field(
        description="Holds the shown rate less the withheld rate, however often it is read. "
        "Null while a group is too small."
    )


class Trial(BaseModel):
    """What happened since the lesson's present text was approved."""

    own: Comparison = Field(description="Turns with the lesson's own signature.")
    overall: Comparison = Field(description="Turns with any failure.")
    reported: Comparison | None = Field(
        None, description="Of the turns with feedback, those reported as failed. Null while there are none."
    )
    verdict: str = Field("", description="Which differences are clear, in words.")


class WorkedExample(BaseModel):
    """The part of a text that release 0.2 took from one real turn. Today's examples are made up."""

    trace_id: str
    request: str | None
    call: str


class Basis(BaseModel):
    """What a text that the rules wrote rests on, among the latest 200 turns with its failure."""

    kind: Literal["repair", "error", "none"] = Field(
        description="A repair that turns agree on, what the error shows, or nothing that holds. "
        "`none` with `edits` is a repair that many calls work without."
    )
    repaired: int = Field(0, description="Turns with any repair, without those reported as failed.")
    agreeing: int = Field(0, description="Those of them that made this repair.")
    endings: dict[str, int] = Field({}, description="How those ended: `passed`, or else their outcome.")
    edits: list[Edit] = Field([], description="What its rule asks for.")
    excused: int = Field(0, description="Turns that a model passed, where too few others are left.")
    example: WorkedExample | None = None


class Lesson(BaseModel):
    """What one agent should learn from one signature."""

    schema_version: Literal[1] = 1
    lesson_id: str
    agent: str
    signature: str
    subject: str = Field(description="The tool, check or signal that it is about; empty if none.")
    category: Category
    scope: Scope = Field(description="Only `agent` reaches a prompt; the rest is for people.")
    text: str
    author: Author
    basis: Basis | None = None
    status: Status
    seen: int = Field(description="Distinct turns in the window.")
    last_seen: datetime | None
    harm: float = Field(description="The sum of those turns' priorities; a recovered failure counts half.")
    gate: list[GateTest]
    effect: Effect
    trial: Trial | None = Field(description="Null until it is approved.")
    retire_because: str | None = Field(description="Set while an active lesson is offered for retirement.")
    review_because: str | None = Field(None, description="Set while an active lesson quotes a real turn.")
    unseen: bool = Field(
        False, description="Whether a ready text was withdrawn, and nobody had been shown this one before."
    )
    revision: int = Field(
        0, description="Rises with each change. Send it with a decision, to have a stale one refused."
    )


class LessonFilter(Period):
    """A period leaves the lessons whose failure was seen in it, and those that have no failure."""

    search: str = Field(
        "", max_length=200, pattern=r"^[^\x00]*$", description="Words of the text, or the start of an id."
    )


class Example(BaseModel):
    """A turn behind a lesson."""

    reflection_id: str
    trace_id: str
    timestamp: datetime | None
    error: str
    rationale: str | None


class Change(BaseModel):
    at: datetime
    by: str
    action: Literal["proposed", "reworded", "approved", "edited", "rejected", "retired", "undone"]
    text: str = Field(description="The lesson's text after the change.")
    reason: str | None


class TrendPoint(BaseModel):
    hour: datetime
    seen: int
    estimated: float | None = Field(None, description="Where audits find it: the turns that they stand for.")


class LessonDetail(Lesson):
    """What `afterwit lessons show --json` prints."""

    examples: list[Example] = Field(description="The turns learned last.")
    trend: list[TrendPoint] = Field(description="Only hours with a turn; turns with no time are left out.")
    related: list[Lesson] = Field(description="Other active lessons about the same tool, check or signal.")
    history: list[Change]
    undoes: Change | None = Field(None, description="What an undo would take back.")
