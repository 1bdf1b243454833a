"""MEMORY.md: an agent's active lessons, one a line, each after its id."""

import re
from collections.abc import Sequence

from afterwit.contracts.lessons import LessonText
from afterwit.text.plain import plain_line, written_line

_VERSION_MARK = "<!-- afterwit memory 1 -->"
_INTRODUCTION = "Lessons from earlier turns, each approved by a person:"
_LESSON_LINE = re.compile(r"- \[([A-Za-z0-9_.:-]{1,64})\] (\S.*)")


def prompt_text(lessons: Sequence[LessonText]) -> str:
    """What goes before the system prompt; empty if there are no lessons."""
    if not lessons:
        return ""
    return "\n".join([_INTRODUCTION, *(f"- {written_line(lesson.text)}" for lesson in lessons)]) + "\n"


def render_memory(agent: str, lessons: Sequence[LessonText], left_out: int = 0) -> str:
    blocks = [f"# Lessons for {plain_line(agent)}\n{_VERSION_MARK}"]
    if lessons:
        lines = (f"- [{lesson.lesson_id}] {written_line(lesson.text)}" for lesson in lessons)
        blocks += [_INTRODUCTION, "\n".join(lines)]
    if left_out:
        blocks.append(f"{left_out} left out to fit the token budget.")
    elif not lessons:
        blocks.append("None yet.")
    return "\n\n".join(blocks) + "\n"


def is_memory(text: str) -> bool:
    return _VERSION_MARK in text or bool(parse_memory(text))


def parse_memory(text: str) -> list[LessonText]:
    """The lessons of a MEMORY.md, in order. Lines without an id are not lessons."""
    found: dict[str, LessonText] = {}
    for line in text.removeprefix("\ufeff").split("\n"):
        if match := _LESSON_LINE.fullmatch(line.rstrip()):
            found.setdefault(match[1], LessonText(lesson_id=match[1], text=match[2]))
    return list(found.values())
