"""Writes untrusted data for a prompt: one JSON object a line, which nothing in it can break out of."""

import json
import re
from collections.abc import Iterable
from typing import Any

from afterwit.text.tokens import estimate_tokens

NAME_LENGTH = 80

# What could close a tag, pass for a chat template's control token, break a line or hide from a reader.
_UNSAFE = re.compile(
    r"[<\uff1c\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\U000e0000-\U000e007f]"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]{1,10})\])"
)


def data_line(fields: dict[str, Any]) -> str:
    """`fields` are redacted already. Those that are None are left out."""
    stated = {name: value for name, value in fields.items() if value is not None}
    return _UNSAFE.sub(_escaped, json.dumps(stated, ensure_ascii=False, separators=(",", ":")))


def fenced(tag: str, lines: Iterable[str]) -> str:
    """Each of `lines` is from `data_line`. wording/data.txt tells the model what the tags mean."""
    return "\n".join([f"<{tag}>", *lines, f"</{tag}>"])


def tokens_in(lines: Iterable[str]) -> int:
    return sum(estimate_tokens(line) + 1 for line in lines)


def fitting(lines: Iterable[str], room: int) -> list[str]:
    """The first of them that fit in `room` tokens."""
    kept = []
    for line in lines:
        room -= tokens_in([line])
        if room < 0:
            break
        kept.append(line)
    return kept


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}" if match[0].isascii() else json.dumps(match[0])[1:-1]
