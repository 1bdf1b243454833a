"""Everything between an event and its reflection, as `run`, `reflect` and `replay` share it."""

from pathlib import Path

from pydantic import Field

from afterwit.settings.assembly import AssemblySettings, TurnSizeSettings
from afterwit.settings.consumer import StateSettings
from afterwit.settings.critique import CritiqueSettings
from afterwit.settings.mining import MiningSettings
from afterwit.settings.redaction import RedactionSettings


class PipelineSettings(AssemblySettings, MiningSettings, RedactionSettings, CritiqueSettings):
    """How much work may wait."""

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
        description="The most turns that wait for the model. Past it, reading pauses; but under `adaptive`, "
        "`run` lets the rules judge while the model is slow.",
    )


class LateCritiqueSettings(
    TurnSizeSettings, MiningSettings, RedactionSettings, CritiqueSettings, StateSettings
):
    """The settings of `run` that `learn` needs to keep a turn whole, or to critique it after feedback."""
