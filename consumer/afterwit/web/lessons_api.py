"""The routes of lessons: recall for agents, and lists and decisions for reviewers' programs."""

import asyncio
import logging
from concurrent.futures import Executor
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from afterwit.contracts.lessons import Lesson, LessonDetail, LessonFilter, Recall
from afterwit.learning.lessons import review
from afterwit.learning.lessons.catalog import Shelf, lesson_detail, list_lessons, shelf_counts
from afterwit.learning.lessons.recall import Recaller, export, left_out
from afterwit.learning.metrics import ServeMetrics
from afterwit.settings.lessons import ServeSettings
from afterwit.store.database import Store
from afterwit.store.state import StoreState

_SHELF_SIZE = 200

log = logging.getLogger(__name__)


class LessonDecision(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    by: str
    text: str | None = None
    reason: str | None = None
    force: bool = False
    revision: int | None = None

    def make(self, store: Store, lesson_id: str, action: str) -> Lesson:
        if action == "approve":
            lesson = review.approve(store, lesson_id, self.by, self.text, self.force, self.revision)
        elif action == "undo":
            lesson = review.undo(store, lesson_id, self.by, self.revision)
        else:
            decide = {"reject": review.reject, "retire": review.retire, "restore": review.restore}[action]
            lesson = decide(store, lesson_id, self.by, self.reason, self.revision)
        log.info("lesson %s is now %s", lesson.lesson_id, lesson.status)
        return lesson


class _LessonQuery(LessonFilter):
    """`limit` and `offset` apply to each shelf."""

    agent: str | None = None
    shelf: Shelf | None = None
    limit: int | None = Field(None, ge=1, le=500)
    offset: int = Field(0, ge=0, le=10**9)


class LessonsApi:
    """Each method answers one route."""

    def __init__(
        self, store: Store, settings: ServeSettings, metrics: ServeMetrics, recalling: Executor
    ) -> None:
        self._store = store
        self._settings = settings
        self._metrics = metrics
        self._recalling = recalling
        self._recaller = Recaller(store, settings)

    async def health(self, _: web.Request) -> dict[str, str]:
        await asyncio.get_running_loop().run_in_executor(self._recalling, self._window)
        return {"status": "ok"}

    async def recall(self, request: web.Request) -> Recall:
        agent, trace_id = request.match_info["agent"], request.query.get("trace_id")
        recalled = await asyncio.get_running_loop().run_in_executor(
            self._recalling, self._recaller.recall, agent, trace_id
        )
        if trace_id:
            self._metrics.recalled.labels("shown").inc(len(recalled.shown))
            self._metrics.recalled.labels("withheld").inc(len(recalled.withheld))
        return recalled

    async def export(self, request: web.Request) -> web.Response:
        text = await asyncio.get_running_loop().run_in_executor(
            self._recalling, export, self._store, request.match_info["agent"], self._settings
        )
        return web.Response(text=text, content_type="text/markdown")

    async def overview(self, request: web.Request) -> dict[str, Any]:
        query = _LessonQuery.model_validate({name: value for name, value in request.query.items() if value})

        def page_of(shelf: Shelf) -> list[Lesson]:
            limit = query.limit or (self._settings.queue_size if shelf == "queue" else _SHELF_SIZE)
            lessons = list_lessons(
                self._store, query.agent, shelf=shelf, only=query, limit=limit, offset=query.offset
            )
            review.note_seen(self._store, lessons)
            return lessons

        def read() -> dict[str, Any]:
            shelves = {
                shelf: {"count": count, "lessons": page_of(shelf) if count else []}
                for shelf, count in shelf_counts(self._store, query.agent, only=query).items()
                if query.shelf in (None, shelf)
            }
            return {"shelves": shelves, "withhold": self._settings.withhold} | self._window()

        return await asyncio.to_thread(read)

    async def detail(self, request: web.Request) -> LessonDetail:
        lesson = await asyncio.to_thread(lesson_detail, self._store, request.match_info["id"])
        await asyncio.to_thread(review.note_seen, self._store, [lesson])
        return lesson

    async def decide(self, request: web.Request) -> dict[str, Any]:
        decision = LessonDecision.model_validate_json(await request.read())
        lesson = await asyncio.to_thread(
            decision.make, self._store, request.match_info["id"], request.match_info["action"]
        )
        return dict(lesson) | {
            "left_out": await asyncio.to_thread(left_out, self._store, self._settings, lesson.agent)
        }

    def _window(self) -> dict[str, Any]:
        with self._store.reading() as db:
            state = StoreState(db)
        return {"window_days": state.rules.window_days, "newest_turn": state["newest_turn"] or None}
