"""What every group of settings shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from afterwit.errors import Stop


class Settings(BaseModel):
    """Field `api_base` is the flag `--api-base` and the variable `AFTERWIT_API_BASE`; an alias renames both.

    A `bool` is a switch, a `tuple` is a flag that may be repeated, and `description` is the help.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", populate_by_name=True, allow_inf_nan=False, defer_build=True
    )


@dataclass(frozen=True)
class Positional:
    """Annotates a field that is an argument, not a flag."""

    metavar: str


@dataclass(frozen=True)
class CommandLineOnly:
    """Annotates a flag that its environment variable must not set."""


@dataclass(frozen=True)
class Bare:
    """Annotates a flag whose value may be left out, and is then this one."""

    value: str


@dataclass(frozen=True)
class Values:
    """Annotates a flag that takes one value for each of these names."""

    metavars: tuple[str, ...]


class LogSettings(Settings):
    """Logs."""

    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least severe log lines to write."
    )
    log_format: Literal["auto", "json", "text"] = Field(
        "auto", description="auto is text on a terminal and JSON elsewhere."
    )


class OutputSettings(Settings):
    as_json: bool = Field(False, alias="json", description="Print one JSON record a line.")


class FileSettings(Settings):
    files: Annotated[tuple[str, ...], Positional("FILE…")] = Field(
        description="Trace files, or folders of them; the format is detected, and - is standard input."
    )

    @field_validator("files")
    @classmethod
    def _exist(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        """Before any work, so that a slip in the last name does not cost a half-finished run."""
        for name in names:
            if name != "-" and not Path(name).exists():
                raise Stop(f"cannot read {name}: no such file")
        return names
