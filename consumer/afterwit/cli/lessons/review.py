"""The commands of `afterwit lessons` that decide on a lesson."""

import sys
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.deciding import DeciderOptions, ReasonOptions
from afterwit.cli.lessons.look import LessonOptions
from afterwit.cli.terminal import one_line
from afterwit.contracts.lessons import Lesson
from afterwit.contracts.reflection import Scope
from afterwit.learning.lessons import review
from afterwit.learning.lessons.catalog import agents_of, lesson_detail
from afterwit.learning.lessons.recall import left_out
from afterwit.settings.base import CommandLineOnly, OutputSettings, Positional
from afterwit.settings.lessons import BudgetSettings, StoreSettings
from afterwit.store.database import Store


class AddOptions(DeciderOptions, BudgetSettings, StoreSettings):
    """Write a lesson of your own, and activate it."""

    agent: Annotated[str, CommandLineOnly()] = Field(description="Whose prompt it goes into.")
    text: Annotated[str, CommandLineOnly()] = Field(description="The lesson.")
    tool: Annotated[str, CommandLineOnly()] = Field("", description="The tool that it is about, if any.")
    force: Annotated[bool, CommandLineOnly()] = Field(False, description="Add a text that did harm before.")


class ApproveOptions(DeciderOptions, BudgetSettings, LessonOptions):
    """Activate a lesson, so that it reaches its agent's prompt."""

    text: Annotated[str | None, CommandLineOnly()] = Field(
        None, description="Approve it in these words. For an active lesson, its evidence starts afresh."
    )
    force: Annotated[bool, CommandLineOnly()] = Field(
        False, description="Approve a candidate, or a lesson that was rejected or retired."
    )


class RejectOptions(ReasonOptions, LessonOptions):
    """Reject a lesson for good, however often its failure recurs."""


class RetireOptions(ReasonOptions, LessonOptions):
    """Take an active lesson out of its agent's prompt."""


class RestoreOptions(ReasonOptions, LessonOptions):
    """Put a rejected or retired lesson up for review again."""


class ScopeOptions(ReasonOptions, LessonOptions):
    """Overrule who can fix a lesson's failure."""

    scope: Annotated[Scope, Positional("SCOPE")] = Field(
        description="agent, tool (its author) or platform (the operators). Only agent reaches a prompt."
    )


class UndoOptions(DeciderOptions, BudgetSettings, LessonOptions):
    """Take back the last decision on a lesson."""


def add(options: AddOptions) -> int:
    with Store(options.db) as store:
        agents = agents_of(store)
        lesson = review.add(store, options.agent, options.text, options.decider, options.tool, options.force)
        if agents and lesson.agent not in agents:
            note = f"This is the first lesson about {lesson.agent}. The store knows: {', '.join(agents)}."
            print(one_line(note, 500), file=sys.stderr)
        return _report_with_neighbours(store, lesson, options)


def approve(options: ApproveOptions) -> int:
    with Store(options.db, create=False) as store:
        lesson = review.approve(store, options.lesson_id, options.decider, options.text, options.force)
        return _report_with_neighbours(store, lesson, options)


def reject(options: RejectOptions) -> int:
    with Store(options.db, create=False) as store:
        return _report(review.reject(store, options.lesson_id, options.decider, options.reason), options)


def retire(options: RetireOptions) -> int:
    with Store(options.db, create=False) as store:
        return _report(review.retire(store, options.lesson_id, options.decider, options.reason), options)


def restore(options: RestoreOptions) -> int:
    with Store(options.db, create=False) as store:
        return _report(review.restore(store, options.lesson_id, options.decider, options.reason), options)


def set_scope(options: ScopeOptions) -> int:
    with Store(options.db, create=False) as store:
        lesson = review.set_scope(store, options.lesson_id, options.scope, options.decider, options.reason)
    return _report(lesson, options)


def undo(options: UndoOptions) -> int:
    with Store(options.db, create=False) as store:
        undone = lesson_detail(store, options.lesson_id).undoes
        lesson = review.undo(store, options.lesson_id, options.decider)
        if undone:
            print(one_line(f"Took back: {undone.action} by {undone.by}"), file=sys.stderr)
        return _report_with_neighbours(store, lesson, options)


def _report(lesson: Lesson, options: OutputSettings) -> int:
    state = lesson.status if lesson.scope == "agent" else f"{lesson.status} (scope {lesson.scope})"
    line = one_line(f"{lesson.lesson_id} is {state} for {lesson.agent}: {lesson.text}", 1200)
    print(lesson.model_dump_json() if options.as_json else line)
    return 0


def _report_with_neighbours(
    store: Store, lesson: Lesson, options: AddOptions | ApproveOptions | UndoOptions
) -> int:
    """Also names the lessons that an active one may contradict, and those that no longer fit beside it."""
    _report(lesson, options)
    if lesson.status == "active":
        for other in lesson_detail(store, lesson.lesson_id).related:
            note = f"Also active about {lesson.subject}: {other.lesson_id} ({other.agent}): {other.text}"
            print(one_line(note, 1200), file=sys.stderr)
        if unused := left_out(store, options, lesson.agent):
            budget = f"{options.memory_tokens:,} tokens (--memory-tokens)"
            print(f"Active, but left out to fit {budget}: {', '.join(unused)}", file=sys.stderr)
    return 0


SUBCOMMANDS = {
    "add": Command(AddOptions, add),
    "approve": Command(ApproveOptions, approve),
    "reject": Command(RejectOptions, reject),
    "retire": Command(RetireOptions, retire),
    "restore": Command(RestoreOptions, restore),
    "scope": Command(ScopeOptions, set_scope),
    "undo": Command(UndoOptions, undo),
}
