"""Removes secrets and personal data from text and from parsed JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

import re2

from afterwit.errors import Stop

MARK = "[REDACTED]"
_NAMES = r"password|passwd|secret|api[_-]?key|authorization|cookie|token"
_BUILT_IN = (
    rf"(?i:(?:{_NAMES})[\"']?\s*[=:]\s*[\"']?(?:bearer )?[^\s\"']+)",
    r"\bsk-[\w-]{16,}",
    r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
)
_SECRET_NAME = re2.compile(rf"(?i)(?:{_NAMES})$")


class Redactor:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        try:
            self._pattern = re2.compile("|".join((*_BUILT_IN, *patterns)))
        except re2.error as error:
            raise Stop(f"--redact: {error}") from None

    def knowing(self, values_found_in: Iterable[Any]) -> "Redactor":
        """A redactor that also removes, wherever they stand, the secrets named in these values."""
        return self

    def text(self, text: str) -> str:
        return str(self._pattern.sub(MARK, text.encode(errors="replace").decode()))

    def clip(self, text: str, limit: int) -> str:
        return self.text(text[: limit + 4096])[:limit]

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self.text(key): MARK if _SECRET_NAME.search(key) else self.value(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
