"""What to redact beyond the built-in kinds."""

from pydantic import Field

from afterwit.settings.base import Settings


class RedactionSettings(Settings):
    redact: tuple[str, ...] = Field(
        (), description="Also redact what matches this RE2 pattern. May be repeated."
    )
