"""The shelves of lessons, one lesson, and the text that each agent is given."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from afterwit.contracts.lessons import Lesson, LessonFilter
from afterwit.learning.history import NotFound, Refused
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.lessons import review
from afterwit.learning.lessons.catalog import (
    Shelf,
    agents_of,
    lately_harmful,
    lesson_detail,
    list_lessons,
    next_to_review,
    shelf_counts,
    shelf_of,
)
from afterwit.learning.lessons.gate import MAX_TEXT
from afterwit.learning.lessons.recall import has_room_for, left_out, recall
from afterwit.learning.turns.catalog import turns_by_agent
from afterwit.text.plain import written_line
from afterwit.text.tokens import estimate_tokens
from afterwit.web import charts
from afterwit.web.lessons_api import LessonDecision
from afterwit.web.pages.turns import cases_of
from afterwit.web.pages.visit import PAGE_SIZE, Listing, Redirect, Rendering, Visit, address

# What the list was asked for, which a lesson's page keeps for the way back.
_KEPT = "shelf", "agent", "search", "days", "since", "until", "offset"
_HARM_NOTICE_SECONDS = 7 * 86_400


class _ShelfQuery(Listing, LessonFilter):
    shelf: Shelf = "queue"


class _LessonForm(LessonDecision, extra="ignore", strict=False):
    action: Literal["approve", "reword", "reject", "retire", "restore", "undo", "to_agent"]
    revision: int


def show_list(visit: Visit) -> Rendering:
    store, asked = visit.store, visit.asked(_ShelfQuery)
    lessons = list_lessons(
        store, asked.agent, shelf=asked.shelf, only=asked, limit=PAGE_SIZE, offset=asked.offset
    )
    review.note_seen(store, lessons)
    return Rendering(
        "lessons.html",
        {
            "asked": asked,
            "kept": _kept(visit),
            "lessons": lessons,
            "counts": shelf_counts(store, asked.agent, only=asked),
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
    asked, is_active = visit.asked(_ShelfQuery), lesson.status == "active"
    unfitted = left_out(visit.store, visit.settings, lesson.agent) if is_active else []
    active = list_lessons(visit.store, lesson.agent, shelf="active") if unfitted else []
    return Rendering(
        "lesson.html",
        {
            "lesson": lesson,
            "issue": issue,
            "kept": {"shelf": shelf_of(lesson.status, lesson.scope)} | _kept(visit),
            "related": related,
            "left_out": [each for each in active if each.lesson_id in unfitted],
            "has_room": is_active or has_room_for(visit.store, lesson, visit.settings),
            "cases": cases_of(visit, lesson.examples, lesson.signature, issue.tool if issue else None),
            "marks": charts.marks_of(issue.releases if issue else [], lesson.history),
            "following": next_to_review(visit.store, lesson.lesson_id, asked.agent, asked),
            "max_text": MAX_TEXT,
        },
    )


def decide(visit: Visit) -> Redirect:
    form = _LessonForm.model_validate(visit.form)
    seen = lesson_detail(visit.store, visit.id)
    if form.action in ("approve", "reword") and seen.revision == form.revision:
        # The form holds the text field whichever button is pressed.
        text = seen.text if form.text is None else form.text
        if form.action == "approve" and written_line(text) != written_line(seen.text):
            raise Refused("you changed the text: press “Approve this text”, or open the lesson afresh")
        if _was_warned_of(visit, text):
            form.force = True
        else:
            review.refuse_harmful(visit.store, seen.agent, text)
    if form.action != "reword":
        form.text = None
    if form.action == "to_agent":
        lesson = review.set_scope(visit.store, visit.id, "agent", form.by, form.reason, form.revision)
    else:
        lesson = form.make(visit.store, visit.id, "approve" if form.action == "reword" else form.action)
    return Redirect(address("lessons", lesson.lesson_id, **_kept(visit)), (lesson.lesson_id, lesson.revision))


def add(visit: Visit) -> Redirect:
    agent, text = visit.form.get("agent", ""), visit.form.get("text", "")
    lesson = review.add(visit.store, agent, text, visit.form["by"], force=_was_warned_of(visit, text))
    return Redirect(address("lessons", lesson.lesson_id), (lesson.lesson_id, lesson.revision))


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
    return lately_harmful(visit.store, visit.store.now() - _HARM_NOTICE_SECONDS)


def _was_warned_of(visit: Visit, text: str) -> bool:
    """Whether the page had said that these words did harm."""
    return "warned_of" in visit.form and written_line(visit.form["warned_of"]) == written_line(text)


def _kept(visit: Visit) -> dict[str, str]:
    return {name: visit.query[name] for name in _KEPT if visit.query.get(name)}
