"""What counts as a failure, where the built-in rules are wrong for a tool."""

from typing import Any, Literal

import re2
from pydantic import Field, field_validator

from afterwit.contracts.events import read_number
from afterwit.settings.base import Settings


def tool_pattern(text: str) -> tuple[str, Any]:
    """Splits `TOOL=REGEX` into the tool's glob and the compiled expression."""
    tool, _, expression = text.partition("=")
    if not tool.strip() or not expression:
        raise ValueError(f"{text!r} is not TOOL=REGEX; use *=REGEX for every tool")
    options = re2.Options()
    options.log_errors = False
    try:
        return tool.strip(), re2.compile(expression, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(f"{expression!r} is not an RE2 expression: {cause}") from None


def score_scale(text: str) -> tuple[str, tuple[float, float]]:
    """Splits `NAME=WORST..BEST`."""
    name, _, scale = text.rpartition("=")
    worst, best = map(read_number, scale.partition("..")[::2])
    if not name.strip() or worst is None or best is None or worst == best:
        raise ValueError(f"{text!r} is not NAME=WORST..BEST, such as stars=1..5 or toxicity=1..0")
    return name.strip().lower(), (worst, best)


class MiningSettings(Settings):
    failure_pattern: tuple[str, ...] = Field(
        (), description="TOOL=REGEX: a result of TOOL (a glob) that matches is a failure. May be repeated."
    )
    exempt_pattern: tuple[str, ...] = Field(
        (),
        description="TOOL=REGEX: a result or error of TOOL (a glob) that matches is no failure, "
        "even if flagged. May be repeated.",
    )
    action_pattern: tuple[str, ...] = Field(
        (),
        description="TOOL=REGEX: the groups that match in the JSON arguments of TOOL (a glob) name the "
        "call's action. May be repeated.",
    )
    score: tuple[str, ...] = Field(
        (),
        description="NAME=WORST..BEST: another tool's score of this name is feedback, as in stars=1..5 or "
        "toxicity=1..0. May be repeated.",
    )

    excerpts: Literal["notable", "all", "off"] = Field(
        "notable",
        description="Which reflections quote their turn, redacted. "
        "notable: those with a finding or a high priority.",
    )

    @field_validator("failure_pattern", "exempt_pattern", "action_pattern")
    @classmethod
    def _compiles(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            tool_pattern(pattern)
        return patterns

    @field_validator("score")
    @classmethod
    def _are_scales(cls, scales: tuple[str, ...]) -> tuple[str, ...]:
        for scale in scales:
            score_scale(scale)
        return scales

    @property
    def score_scales(self) -> dict[str, tuple[float, float]]:
        return dict(map(score_scale, self.score))
