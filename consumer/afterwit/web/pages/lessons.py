"""The shelves of lessons, one lesson, and the text that each agent is given."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from afterwit.contracts.lessons import Lesson
from afterwit.learning.history import NotFound, Refused
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.lessons import review
from afterwit.learning.lessons.catalog import (
    Shelf,
    agents_of,
    lesson_detail,
    list_lessons,
    shelf_counts,
    shelf_of,
)
from afterwit.learning.lessons.gate import MAX_TEXT
from afterwit.learning.lessons.recall import left_out, recall
from afterwit.learning.turns.catalog import turns_by_agent
from afterwit.text.plain import plain_line
from afterwit.text.tokens import estimate_tokens
from afterwit.web import charts
from afterwit.web.lessons_api import LessonDecision
from afterwit.web.pages.turns import cases_of
from afterwit.web.pages.visit import PAGE_SIZE, Listing, Redirect, Rendering, Visit, address

_HARM_NOTICES = 3
_HARM_NOTICE_SECONDS = 7 * 86_400


class _ShelfQuery(Listing):
    shelf: Shelf = "queue"


class _LessonForm(LessonDecision, extra="ignore", strict=False):
    action: Literal["approve", "reword", "reject", "retire", "restore", "undo", "to_agent"]
    revision: int


def show_list(visit: Visit) -> Rendering:
    store, asked = visit.store, visit.asked(_ShelfQuery)
    lessons = list_lessons(store, asked.agent, shelf=asked.shelf, limit=PAGE_SIZE, offset=asked.offset)
    review.note_seen(store, lessons)
    return Rendering(
        "lessons.html",
        {
            "asked": asked,
            "lessons": lessons,
            "counts": shelf_counts(store, asked.agent),
            "agents": agents_of(store),
            "left_out": lessons_left_out(visit, lessons),
            "harmful": harm_notices(visit),
        },
    )


def show_one(visit: Visit) -> Rendering:
    lesson, issue = lesson_detail(visit.store, visit.id), None
    review.note_seen(visit.store, [lesson])
    # A lesson that a person wrote from nothing has no issue.
    with suppress(NotFound):
        issue = issue_detail(visit.store, lesson.lesson_id)
    related = [each for each in lesson.related if each.agent == lesson.agent]
    return Rendering(
        "lesson.html",
        {
            "lesson": lesson,
            "issue": issue,
            "shelf": shelf_of(lesson.status, lesson.scope),
            "related": related,
            "left_out": lessons_left_out(visit, [lesson]),
            "cases": cases_of(visit, lesson.examples, lesson.signature, lesson.subject),
            "marks": charts.marks_of(issue.releases if issue else [], lesson.history),
            "following": _following(visit, lesson),
            "can_undo": review.can_undo(visit.store, lesson.lesson_id),
            "max_text": MAX_TEXT,
        },
    )


def decide(visit: Visit) -> Redirect:
    form = _LessonForm.model_validate(visit.form)
    # The form holds the text field whichever button is pressed.
    if form.action == "approve" and form.text is not None:
        seen = lesson_detail(visit.store, visit.id)
        if seen.revision == form.revision and plain_line(form.text) != plain_line(seen.text):
            raise Refused("you changed the text: press “Approve this text”, or open the lesson afresh")
    if form.action != "reword":
        form.text = None
    if form.action == "to_agent":
        lesson = review.set_scope(visit.store, visit.id, "agent", form.by, form.reason, form.revision)
    else:
        lesson = form.make(visit.store, visit.id, "approve" if form.action == "reword" else form.action)
    return Redirect(
        address("lessons", lesson.lesson_id, saved=lesson.revision, agent=visit.query.get("agent"))
    )


def add(visit: Visit) -> Redirect:
    lesson = review.add(
        visit.store, visit.form.get("agent", ""), visit.form.get("text", ""), visit.form["by"]
    )
    return Redirect(address("lessons", lesson.lesson_id, saved=lesson.revision))


def show_prompt(visit: Visit) -> Rendering:
    store, asked, agents = (
        visit.store,
        visit.asked(Listing),
        sorted({*agents_of(visit.store), *turns_by_agent(visit.store)}),
    )
    first = list_lessons(store, shelf="active", limit=1)
    agent = asked.agent or (first[0].agent if first else next(iter(agents), ""))
    recalled = recall(store, agent, None, visit.settings)
    # An agent's active lessons are all read for each recall, so they need no paging here.
    active = list_lessons(store, agent, shelf="active")
    return Rendering(
        "prompt.html",
        {
            "agent": agent,
            "agents": agents,
            "counts": shelf_counts(store, asked.agent),
            "recalled": recalled,
            "left_out": [each for each in active if each.lesson_id not in recalled.shown],
            "tokens": estimate_tokens(recalled.text),
            "max_text": MAX_TEXT,
            "budget": visit.settings.memory_tokens,
        },
    )


def lessons_left_out(visit: Visit, lessons: Sequence[Lesson]) -> set[str]:
    """The ids of those that are active, but do not fit in their agent's budget of tokens."""
    agents = {each.agent for each in lessons if each.status == "active"}
    unfitted = {key for agent in agents for key in left_out(visit.store, visit.settings, agent)}
    return unfitted & {each.lesson_id for each in lessons}


def harm_notices(visit: Visit) -> list[Lesson]:
    """The lessons that were lately retired for doing harm."""
    since = visit.store.now() - _HARM_NOTICE_SECONDS
    return [
        each
        for each in list_lessons(visit.store, shelf="closed", status="retired", limit=_HARM_NOTICES)
        if each.effect == "harms"
        and lesson_detail(visit.store, each.lesson_id).history[-1].at.timestamp() > since
    ]


def _following(visit: Visit, lesson: Lesson) -> Lesson | None:
    """The next lesson among the first in the queue, or else the very first."""
    queue = list_lessons(visit.store, visit.asked(Listing).agent, shelf="queue", limit=PAGE_SIZE)
    ids = [each.lesson_id for each in queue]
    place = ids.index(lesson.lesson_id) if lesson.lesson_id in ids else -1
    return next((each for each in queue[place + 1 :] + queue if each.lesson_id != lesson.lesson_id), None)
