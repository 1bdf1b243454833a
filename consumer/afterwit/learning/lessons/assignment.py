"""Which turns see a lesson, and in which words. The store and the agent's process must agree on both."""

from collections.abc import Iterable
from hashlib import sha256

from afterwit.contracts.lessons import LessonText


def is_withheld(trace_id: str, lesson_id: str, share: float) -> bool:
    """True for `share` of all traces: the same ones in every process, and other ones for each lesson."""
    digest = sha256(f"{lesson_id}\n{trace_id}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], "big") < share * 2**64


def text_version_of(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]


def text_versions_of(lessons: Iterable[LessonText]) -> list[str]:
    """As a turn reports them: `ID:VERSION` for each lesson that it recalled."""
    return [f"{lesson.lesson_id}:{text_version_of(lesson.text)}" for lesson in lessons]
