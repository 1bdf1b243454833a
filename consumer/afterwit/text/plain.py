"""Makes untrusted text fit to show on one line, and to store."""

import re
import unicodedata

# Control, format, surrogate and private characters: a model reads them, and a reviewer cannot see them.
_INVISIBLE = {"Cc", "Cf", "Cs", "Co"}
# Python calls these printable, yet they draw nothing. Variation selectors can spell out any bytes.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)
# Joiners, and the selector of an emoji's coloured form.
_SPELLING = re.compile("(\ufe0f?\u200d|\u200c|\ufe0f)")


def plain_line(text: str) -> str:
    """`text` as one visible line, which can neither start a lesson or heading nor hide in a comment."""
    line = " ".join(_BLANK.sub("", text).split())
    if not line.isprintable():
        line = " ".join("".join(c for c in line if unicodedata.category(c) not in _INVISIBLE).split())
    return line.replace("<!--", "<! --")


def written_line(text: str) -> str:
    """As `plain_line`, but Persian, Indic scripts and emoji keep the joiners that spell them."""
    kept = []
    for word in text.split():
        first, *rest = _SPELLING.split(word)
        before = plain_line(first)
        pieces = [before]
        for mark, after in zip(rest[::2], map(plain_line, rest[1::2]), strict=True):
            pieces += [mark if _spells(before[-1:], mark, after[:1]) else "", after]
            before = after
        kept.append("".join(pieces))
    return " ".join(filter(None, kept)).replace("<!--", "<! --")


def _spells(before: str, mark: str, after: str) -> bool:
    if before.isascii():
        return bool(before) and mark + after == "\ufe0f\u20e3"  # A keycap.
    return "\ufe0f" not in mark or not unicodedata.category(before).startswith(("Lo", "M"))


def storable(text: str, limit: int = 1024) -> str:
    """JSON can carry a NUL, or half of a surrogate pair, and a database cannot."""
    return text[:limit].encode(errors="replace").decode().replace("\0", "?")
