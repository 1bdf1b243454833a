"""The dead letter: a record that could not be read, or that came after its turn."""

from typing import Final, Literal

from pydantic import BaseModel, Field

DEAD_LETTER: Final = "dead_letter"
LATE: Final = "late"
CAUSES: Final = (
    "empty",
    "too_large",
    "too_deep",
    "not_json",
    "not_an_event",
    "not_otlp",
    "internal_error",
    LATE,
)


class DeadLetter(BaseModel):
    """The original stays at its position in the input topic; this copy is redacted and may be clipped."""

    operation: Literal["dead_letter"] = DEAD_LETTER
    kind: Literal["system:dead_letter"] = "system:dead_letter"
    schema_version: Literal[1] = 1
    topic: str
    partition: int
    offset: int
    cause: str = Field(description=f"One of: {', '.join(CAUSES)}.")
    detail: str
    key: str | None
    value: str = Field(description="The start of the record, as text.")
    size: int = Field(description="The whole record's length in bytes.")
