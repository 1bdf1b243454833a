"""Spares most results the patterns that find errors, which would be a sixth of all the work on a turn."""

from typing import Any, Final

import re2

from afterwit.mining.signatures.languages import LABELS

_EDGE: Final = 300
# Each rule for text in `results` and `exits` needs one of these words or wrappers near an end of the text.
_WORDS: Final = (
    "err|exception|fail|fatal|panic|traceback|wrong|problem|invalid|missing|unknown|no such|not found|tool "
    "|unable|could|cannot|can't|denied|refused|reset by|unauthori|forbidden|unavailable|bad [gr]"
    r"|timed ?out|timeout|rate limit|quota|too many|socket\.|econn|enoent|eacces|enotfound|sh: "
    r"|http|^\W*[45]\d\d|xit|eturn| with code"
    r"""|^\W*[{\["]|meta=|result_type=|content=\[|Result\("""
)


def _matcher() -> Any:
    options = re2.Options()
    options.case_sensitive, options.encoding = False, re2.Options.Encoding.LATIN1
    words = re2.Set.SearchSet(options)
    words.Add(rf"{_WORDS}|{LABELS}|\x1b".encode())
    words.Compile()
    return words.Match


_match = _matcher()


def may_tell_of_trouble(text: str) -> bool:
    if text[:1] == "{":  # The commonest result of all, and it has to be parsed anyway.
        return True
    if len(text) > 2 * _EDGE:
        text = text[:_EDGE] + text[-_EDGE:]
    # Colour codes and accents may hide a word, so any text with them is read in full.
    return not text.isascii() or _match(text.encode()) is not None
