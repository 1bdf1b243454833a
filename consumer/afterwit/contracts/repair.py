"""The repair: how a failed call differs from the later one that worked."""

from pydantic import BaseModel, Field

Forms = dict[str, str]
"""A call's arguments by name, each as its type and at most two bytes of a hash, never as its value."""


class Edit(BaseModel):
    """One difference. `old` and `new` hold a name, a short affix or a constant; never a whole free value."""

    kind: str = Field(
        description="renamed, added, dropped, quoted, prefixed, suffixed, stripped, retyped, recased, "
        "padded, respaced, reformatted, replaced, looked_up, preceded or switched. The list may grow."
    )
    argument: str | None = Field(None, description="Its path, a command's flag, or a position from 1.")
    old: str | None = None
    new: str | None = None
    common: bool = Field(
        False, description="Whether its values are known to be no one user's, as when the tool declares them."
    )


class Repair(BaseModel):
    """One turn's repair. It is a guess until other turns agree."""

    call: int = Field(description="The call that worked.")
    edits: list[Edit] = Field(default_factory=list)
    tool: str | None = Field(None, description="That call's tool.")
    arguments: str | None = Field(
        None,
        description="Its arguments as JSON text, if they are short, redaction found nothing in them, "
        "and excerpts are on.",
    )
