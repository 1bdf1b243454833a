"""Errors, named for what happens next."""


class Stop(Exception):
    """Bad usage, input or set-up that a person must fix. Commands print the message and exit 2."""


class Unreadable(Exception):
    """One record cannot be read. It is reported, and the stream goes on."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail


class Retry(Exception):
    """A broker request failed in a way that may pass. Drop the client and start again."""
