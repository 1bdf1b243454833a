"""Gives an agent its active lessons: all of them as MEMORY.md, or those for one turn."""

import time
from bisect import bisect_right
from functools import lru_cache

from afterwit.contracts.lessons import Lesson, LessonText, Recall
from afterwit.learning.lessons.assignment import is_withheld, text_versions_of
from afterwit.learning.lessons.catalog import active_lessons
from afterwit.learning.lessons.memory_file import prompt_text, render_memory
from afterwit.settings.lessons import BudgetSettings, ServeSettings
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Store
from afterwit.text.plain import storable
from afterwit.text.tokens import estimate_tokens

_AGENTS_KEPT = 1000
_RANKING_SECONDS = 30


def export(store: Store, agent: str, settings: BudgetSettings) -> str:
    """The agent's MEMORY.md."""
    lessons, others = _within_budget(store, agent, settings.memory_tokens)
    return render_memory(agent, lessons, len(others))


def recall(store: Store, agent: str, trace_id: str | None, settings: ServeSettings) -> Recall:
    return _recalled(agent, trace_id, settings, *_within_budget(store, agent, settings.memory_tokens))


class Recaller:
    """`recall` for a service. It ranks an agent's lessons after each decision, and twice a minute."""

    def __init__(self, store: Store, settings: ServeSettings) -> None:
        self._store = store
        self._settings = settings
        self._ranked = lru_cache(_AGENTS_KEPT)(
            lambda agent, *_: _within_budget(store, agent, settings.memory_tokens)
        )

    def recall(self, agent: str, trace_id: str | None) -> Recall:
        with self._store.glancing() as db:
            changes = lesson_rows.count_changes(db)
        ranked = self._ranked(storable(agent), changes, time.monotonic() // _RANKING_SECONDS)
        return _recalled(agent, trace_id, self._settings, *ranked)


def _recalled(
    agent: str, trace_id: str | None, settings: ServeSettings, lessons: list[LessonText], others: list[str]
) -> Recall:
    # The budget comes first: if a withheld lesson made room for another, the groups would differ in two.
    withheld = [
        lesson.lesson_id
        for lesson in lessons
        if trace_id and is_withheld(trace_id, lesson.lesson_id, settings.withhold)
    ]
    shown = [lesson for lesson in lessons if lesson.lesson_id not in withheld]
    return Recall(
        agent=storable(agent),
        text=prompt_text(shown),
        shown=[lesson.lesson_id for lesson in shown],
        withheld=withheld,
        text_versions=text_versions_of(lessons),
        lessons=lessons,
        withhold=settings.withhold,
        left_out=len(others),
    )


def left_out(store: Store, settings: BudgetSettings, agent: str | None = None) -> list[str]:
    """The ids of the active lessons that reach no prompt, since better ones fill their agent's budget."""
    with store.reading() as db:
        agents = [agent] if agent else sorted({row.agent for row in lesson_rows.active(db)})
    return [key for each in agents for key in _within_budget(store, each, settings.memory_tokens)[1]]


def has_room_for(store: Store, lesson: Lesson, settings: BudgetSettings) -> bool:
    """Whether it would fit beside all of its agent's active lessons."""
    lessons, others = _within_budget(store, lesson.agent, settings.memory_tokens)
    with_it = [*lessons, LessonText(lesson_id=lesson.lesson_id, text=lesson.text)]
    return not others and estimate_tokens(render_memory(lesson.agent, with_it)) <= settings.memory_tokens


def _within_budget(store: Store, agent: str, tokens: int) -> tuple[list[LessonText], list[str]]:
    """The best lessons whose whole MEMORY.md fits, and the ids of the others."""
    with store.reading() as db:
        active = sorted(active_lessons(db, agent), key=_merit)
    lessons = [LessonText(lesson_id=lesson.lesson_id, text=lesson.text) for lesson in active]
    count = len(lessons)
    if estimate_tokens(render_memory(agent, lessons)) > tokens:
        count = bisect_right(
            range(1, count),
            tokens,
            key=lambda kept: estimate_tokens(render_memory(agent, lessons[:kept], len(lessons) - kept)),
        )
    return lessons[:count], [lesson.lesson_id for lesson in lessons[count:]]


def _merit(lesson: Lesson) -> tuple[bool, float]:
    """Proven lessons by their gain, then the unproven (a stable sort keeps them by harm), then the idle."""
    gain = 0.0
    if lesson.effect == "helps" and lesson.trial:
        rates = filter(None, (lesson.trial.own, lesson.trial.overall, lesson.trial.reported))
        gain = max((each.withheld.rate or 0) - (each.shown.rate or 0) for each in rates if each.interval)
    return lesson.retire_because is not None, -gain
