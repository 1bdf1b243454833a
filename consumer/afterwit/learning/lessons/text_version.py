"""Tells the texts of one lesson apart, in the store and in the agent's process alike."""

from collections.abc import Iterable
from hashlib import sha256

from afterwit.contracts.lessons import LessonText


def text_version_of(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]


def text_versions_of(lessons: Iterable[LessonText]) -> list[str]:
    """As a turn reports them: `ID:VERSION` for each lesson that it recalled."""
    return [f"{lesson.lesson_id}:{text_version_of(lesson.text)}" for lesson in lessons]
