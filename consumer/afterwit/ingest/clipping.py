"""Shortens texts so that an event stays within a Kafka record."""

import hashlib
import re
from typing import Any, Final

LONGEST_TEXT: Final = 100_000

_BASE64: Final = re.compile(r"(?:data:[\w/.+-]+;base64,)?[A-Za-z0-9+/_=-]{4000,}+")
_DEEPEST: Final = 30


def clip_text(text: str, limit: int) -> str:
    """Cuts between words, since redaction would miss half a secret. The digest keeps long texts distinct."""
    if len(text) <= limit:
        return text
    mark = f" …[cut {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}]"
    head = text[: max(0, limit - len(mark))]
    return head[: max(0, *map(head.rfind, " \n\t,"))] + mark


def without_media(value: Any, longest_text: int | None = None, depth: int = 0) -> Any:
    """Leaves out images and other base64. A longer text keeps its start, and its end with any exit code."""
    if isinstance(value, str):
        if _BASE64.fullmatch(value):
            return clip_text(value, 0)
        if longest_text is None or len(value) <= longest_text:
            return value
        return clip_text(value, longest_text - 1_000) + "\n" + value[-900:].partition("\n")[2]
    if isinstance(value, dict) and depth < _DEEPEST:
        return {name: without_media(each, longest_text, depth + 1) for name, each in value.items()}
    if isinstance(value, list) and depth < _DEEPEST:
        return [without_media(each, longest_text, depth + 1) for each in value]
    return value
