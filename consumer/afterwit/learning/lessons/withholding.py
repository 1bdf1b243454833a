"""Picks the turns that do not see a lesson, so that its effect can be measured."""

from hashlib import sha256


def is_withheld(trace_id: str, lesson_id: str, share: float) -> bool:
    """True for `share` of all traces: the same ones in every process, and other ones for each lesson."""
    digest = sha256(f"{lesson_id}\n{trace_id}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], "big") < share * 2**64
