"""Makes untrusted text safe to print."""

import re

# Control characters can move the cursor or retitle the window; bidirectional marks can disguise text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: str, width: int = 200) -> str:
    """`text` on one line of at most `width` characters, with no control characters."""
    line = _UNPRINTABLE.sub("?", " ".join(text[: width * 20].split()))
    return line if len(line) <= width else line[: width - 1] + "…"
