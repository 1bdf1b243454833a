"""What to take out of text before it leaves the process."""

from typing import Literal

from pydantic import Field

from afterwit.settings.base import Settings


class RedactionSettings(Settings):
    redact: tuple[str, ...] = Field(
        (), description="Also redact what matches this RE2 pattern. May be repeated."
    )
    personal_data: Literal["mask", "keep"] = Field(
        "mask",
        description="Whether names, addresses, birth dates and account numbers become placeholders such as "
        "[NAME 1]. Secrets are redacted either way.",
    )
