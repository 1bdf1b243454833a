"""`afterwit lessons list` and `show`."""

import sys
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.terminal import one_line
from afterwit.contracts.lessons import Lesson, LessonFilter, Status
from afterwit.learning.lessons.catalog import SHELVES, all_lessons, lesson_detail, list_lessons, shelf_counts
from afterwit.learning.lessons.effect import rates_of
from afterwit.learning.lessons.gate import evidence_for
from afterwit.learning.lessons.recall import left_out
from afterwit.learning.lessons.review import note_seen
from afterwit.mining.advice import FOR_SIGNALS
from afterwit.settings.base import CommandLineOnly, OutputSettings, Positional
from afterwit.settings.issues import PeriodSettings
from afterwit.settings.lessons import BudgetSettings, QueueSettings, StoreSettings
from afterwit.store.database import NoStore, Store
from afterwit.text.plain import storable

_HEADINGS = {
    "queue": "Ready for review",
    "active": "Active",
    "people": "For people: no agent can fix these",
    "candidates": "Not ready",
    "closed": "Rejected and retired",
}
_LEFT_OUT = "Left out of the prompt: better lessons fill the token budget (--memory-tokens)."


class LessonOptions(StoreSettings):
    lesson_id: Annotated[str, Positional("ID")] = Field(
        description="The lesson, by its id or the start of it."
    )


class ListOptions(PeriodSettings, OutputSettings, BudgetSettings, QueueSettings, StoreSettings):
    """List lessons, the most harmful failure first. --json gives them all."""

    agent: Annotated[str | None, CommandLineOnly()] = Field(None, description="Only this agent's lessons.")
    status: Annotated[Status | None, CommandLineOnly()] = Field(
        None, description="Only lessons of this status, and all of them."
    )
    search: Annotated[str, CommandLineOnly()] = Field(
        "", max_length=200, description="Only those with these words."
    )


class ShowOptions(OutputSettings, BudgetSettings, LessonOptions):
    """Show a lesson with its evidence, its effect and its history."""


def list_all(options: ListOptions) -> int:
    try:
        store = Store(options.db, create=False)
    except NoStore as absent:
        # Not an error: a learner may be about to create it.
        print(absent, file=sys.stderr)
        return 0
    only = LessonFilter(search=storable(options.search), since=options.since, until=options.until)
    with store:
        counts = shelf_counts(store, options.agent, options.status, only)
        if not any(counts.values()):
            print("No lessons.", file=sys.stderr)
        elif options.as_json:
            for lesson in all_lessons(store, options.agent, options.status, only):
                print(lesson.model_dump_json())
                note_seen(store, [lesson])
        else:
            unused = left_out(store, options, options.agent)
            for shelf in filter(counts.get, SHELVES):
                limit = None if options.status or shelf == "active" else options.queue_size
                lessons = list_lessons(
                    store, options.agent, shelf=shelf, status=options.status, only=only, limit=limit
                )
                _print_shelf(_HEADINGS[shelf], lessons, counts[shelf], unused)
                note_seen(store, lessons)
    return 0


def show(options: ShowOptions) -> int:
    with Store(options.db, create=False) as store:
        lesson = lesson_detail(store, options.lesson_id)
        unused = left_out(store, options, lesson.agent)
        note_seen(store, [lesson])
    if options.as_json:
        print(lesson.model_dump_json())
        return 0
    _say(0, _title(lesson))
    _say(2, lesson.text)
    _say(2, f"Written by: {lesson.author}. Scope: {lesson.scope}. Signature: {lesson.signature or 'none'}.")
    if lesson.lesson_id in unused:
        _say(2, _LEFT_OUT)
    if lesson.retire_because:
        _say(2, f"Offered for retirement. {lesson.retire_because}")
    if lesson.review_because:
        _say(2, f"Review it. {lesson.review_because}")
    trial = lesson.trial
    sections = {
        "Checks before review": [
            f"{'passes' if test.passed else 'FAILS'}: {test.detail}" for test in lesson.gate
        ],
        f"Effect: {lesson.effect}": trial and [trial.verdict, *rates_of(trial, bool(lesson.signature))],
        "Active lessons that it may contradict": [
            f"{other.lesson_id} ({other.agent}): {other.text}" for other in lesson.related
        ],
        "Latest turns (see them with `afterwit serve` or, from Kafka, `afterwit explain ID`)": [
            f"{example.reflection_id}: {example.error}" for example in lesson.examples
        ],
        "History": [
            f"{change.at:%Y-%m-%d %H:%M} UTC, {change.action} by {change.by}: {change.reason or change.text}"
            for change in lesson.history
        ],
    }
    for heading, lines in sections.items():
        if lines:
            print(f"\n{heading}")
            for line in lines:
                _say(2, line)
    return 0


def _print_shelf(heading: str, lessons: list[Lesson], count: int, unused: list[str]) -> None:
    print(f"{heading} ({count})")
    for lesson in lessons:
        _say(2, _title(lesson))
        _say(4, lesson.text)
        if lesson.status == "ready" and lesson.basis:
            _say(4, evidence_for(lesson.basis))
        if lesson.status == "candidate":
            for test in lesson.gate:
                if not test.passed and (lesson.scope == "agent" or test.name == "actionable"):
                    _say(4, f"! {test.detail}")
        if lesson.lesson_id in unused:
            _say(4, f"! {_LEFT_OUT}")
        if lesson.retire_because:
            _say(4, f"! Offered for retirement. {lesson.retire_because}")
        if lesson.review_because:
            _say(4, f"! Review it. {lesson.review_because}")
        if lesson.unseen:
            _say(4, "! This text is new: the one that was ready has been withdrawn.")
    if count > len(lessons) > 0:
        _say(2, f"… and {count - len(lessons)} more; --status {lessons[-1].status} lists them.")
    print()


def _title(lesson: Lesson) -> str:
    state = f"{lesson.status}, effect {lesson.effect}" if lesson.trial else lesson.status
    seen = lesson.signature and f"seen {lesson.seen:,}"
    tool = None if lesson.subject in FOR_SIGNALS else lesson.subject
    return " · ".join(filter(None, (lesson.lesson_id, lesson.agent, tool, seen, state)))


def _say(indent: int, text: str) -> None:
    print(" " * indent + one_line(text, 1200))


SUBCOMMANDS = {"list": Command(ListOptions, list_all), "show": Command(ShowOptions, show)}
