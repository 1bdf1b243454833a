"""What the model is asked, and how much of a turn it is shown."""

from pydantic import Field, FilePath

from afterwit.settings.base import Settings


class PromptSettings(Settings):
    criteria: tuple[str, ...] = Field(
        (), description="A standard of yours to judge turns by, in plain words. May be repeated."
    )
    focus: str | None = Field(
        None, description='A question for every critique to answer, such as "which layer broke".'
    )
    prompt_tokens: int | None = Field(
        None,
        ge=1000,
        le=1_000_000,
        description="The most tokens in a prompt, as estimated. By default what the model has room for, "
        "up to 100,000; or 32,000 if its context size is unknown.",
    )
    prompt_file: FilePath | None = Field(
        None, description="A text file that replaces the built-in instructions to the model."
    )
