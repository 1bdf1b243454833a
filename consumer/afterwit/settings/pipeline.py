"""Everything between an event and its reflection, as `run`, `reflect` and `replay` share it."""

from pathlib import Path

from pydantic import Field

from afterwit.settings.assembly import AssemblySettings, TurnSizeSettings
from afterwit.settings.consumer import StateSettings
from afterwit.settings.critique import CritiqueSettings
from afterwit.settings.mining import MiningSettings
from afterwit.settings.redaction import RedactionSettings


class PipelineSettings(AssemblySettings, MiningSettings, RedactionSettings, CritiqueSettings):
    """Which turns come first, and how many may wait."""

    policies: Path | None = Field(
        None, description="A TOML file of rules to check on every turn. It is read again if it changes."
    )
    ranker: Path | None = Field(
        None,
        description="A file from `afterwit calibrate`, to set priorities by. It is read again if it changes.",
    )
    max_backlog: int = Field(
        500,
        ge=1,
        description="The most turns that may wait for the model. Past it, reading pauses, "
        "or with --critique adaptive, `run` goes on without the model.",
    )


class LateCritiqueSettings(
    TurnSizeSettings, MiningSettings, RedactionSettings, CritiqueSettings, StateSettings
):
    """The settings of `run` that `learn` needs to keep a turn whole, or to critique it after feedback."""
