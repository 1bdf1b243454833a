"""What a person decides about a lesson. Every change is kept, with who and when, and can be undone.

Each function takes the `revision` that the person looked at, if it is known, and raises `Stale` on another.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from afterwit.contracts.lessons import Lesson
from afterwit.contracts.reflection import Scope
from afterwit.learning.history import MAX_REASON, Decider, Refused, Stale, refuse_stale, take_back
from afterwit.learning.lessons import gate
from afterwit.learning.lessons.assignment import text_version_of
from afterwit.learning.lessons.catalog import basis_of, find, has_harmed
from afterwit.learning.lessons.gate import MAX_TEXT
from afterwit.learning.lessons.wording.rewording import reword_undecided
from afterwit.store import history
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Store, StoreError, Transaction
from afterwit.store.rows import LONGEST_NAME, LessonRow
from afterwit.store.state import StoreState
from afterwit.text.plain import written_line

HARM_WARNING = "A trial found that these words do harm."


class Harmful(Refused):
    """The text did harm before, so it is approved only by force."""


def add(store: Store, agent: str, text: str, by: str, subject: str = "", force: bool = False) -> Lesson:
    """Activates a lesson that a person wrote from nothing. `subject` is the tool that it is about, if any."""
    agent, text = _line("an agent's name", agent, LONGEST_NAME), _line("a lesson's text", text, MAX_TEXT)
    subject = _line("a tool's name", subject, LONGEST_NAME, least=0)
    with store.writing() as db:
        if same := next((row for row in lesson_rows.active(db, agent) if row.text == text), None):
            return find(db, same.lesson_id)
        if not force:
            _refuse_harmful(db, agent, text)
        key = secrets.token_hex(6)
        row = LessonRow(
            lesson_id=key, agent=agent, subject=subject, text=text, author="person", fit=True, reviewed=True
        )
        decision = _Decision(db, row, Decider.named(by, store.now()))
        decision.note("proposed")
        return decision.make("approved", None, decision="active")


def approve(
    store: Store,
    lesson_id: str,
    by: str,
    text: str | None = None,
    force: bool = False,
    revision: int | None = None,
) -> Lesson:
    """Activates a lesson, as `text` if that is given. Each text has a trial of its own."""
    with _deciding(store, lesson_id, by, revision) as (lesson, decision):
        key = lesson.lesson_id
        if lesson.unseen and text is None and revision is None:
            raise Stale(
                f"lesson {key} has changed: the text that was ready has been withdrawn. "
                f"Read the new one with `afterwit lessons show {key}`, and then decide."
            )
        text = lesson.text if text is None else _line("a lesson's text", text, MAX_TEXT)
        if lesson.scope != "agent":
            raise Refused(
                f"lesson {key} is for people. {gate.actionable(lesson.scope).detail} "
                f"If the agent can avoid it, run `afterwit lessons scope {key} agent` first."
            )
        if lesson.status == "active" and text == lesson.text:
            return lesson
        if not force:
            _refuse_harmful(decision.db, lesson.agent, text)
        objection = _objection(lesson, text)
        if objection and not force:
            raise Refused(f"lesson {key} is not ready. {objection} --force approves it even so.")
        if text != lesson.text:
            fit = not lesson.signature or gate.is_fit(lesson.scope, text, lesson.subject)
            decision.note("edited", text=text, author="person", fit=fit)
        return decision.make("approved", objection and f"Forced. {objection}", decision="active")


def reject(
    store: Store, lesson_id: str, by: str, reason: str | None = None, revision: int | None = None
) -> Lesson:
    """The lesson stays out of the queue and of prompts, however often its failure recurs."""
    with _deciding(store, lesson_id, by, revision) as (lesson, decision):
        if lesson.status == "rejected" and not reason:
            return lesson
        return decision.make("rejected", _reason(reason), decision="rejected")


def retire(
    store: Store, lesson_id: str, by: str, reason: str | None = None, revision: int | None = None
) -> Lesson:
    with _deciding(store, lesson_id, by, revision) as (lesson, decision):
        if lesson.status == "retired":
            return lesson
        if lesson.status != "active":
            raise Refused(
                f"only an active lesson can be retired; the status of {lesson_id} is {lesson.status}"
            )
        return decision.make("retired", _reason(reason) or lesson.retire_because, decision="retired")


def restore(
    store: Store, lesson_id: str, by: str, reason: str | None = None, revision: int | None = None
) -> Lesson:
    """Puts a rejected or retired lesson up for review again, with its evidence. It does not approve it."""
    with _deciding(store, lesson_id, by, revision) as (lesson, decision):
        if lesson.status not in ("rejected", "retired"):
            raise Refused(
                f"only a rejected or retired lesson can be restored; {lesson_id} is {lesson.status}"
            )
        return decision.make("proposed", f"Restored. {_reason(reason)}".strip(), decision=None)


def set_scope(
    store: Store,
    lesson_id: str,
    scope: Scope,
    by: str,
    reason: str | None = None,
    revision: int | None = None,
) -> Lesson:
    """Overrules who can fix the failure, for the lesson and its issue."""
    with _deciding(store, lesson_id, by, revision) as (lesson, decision):
        if scope == lesson.scope:
            return lesson
        if lesson.status == "active":
            raise Refused(f"lesson {lesson.lesson_id} is in its agent's prompt: retire it first")
        fit = scope == "agent" and all(test.passed for test in lesson.gate if test.name == "grounded")
        why = f"Scope changed from {lesson.scope} to {scope}. {_reason(reason)}".strip()
        return decision.make("edited", why, scope=scope, fit=fit)


def undo(store: Store, lesson_id: str, by: str, revision: int | None = None) -> Lesson:
    """Takes back the last decision that stands, so that the lesson is as it was before that."""
    with _deciding(store, lesson_id, by, revision) as (lesson, decision):
        is_closed = lesson.status in ("rejected", "retired")
        advice = "; `afterwit lessons restore` puts it up for review again" if is_closed else ""
        last, decision.row = take_back(decision.db, [decision.row], advice)
        return decision.note("undone", f"Undid: {last.action} by {last.who}.")


def note_seen(store: Store, lessons: Iterable[Lesson]) -> None:
    """Call it with the lessons whose texts were shown to a reviewer, who may then approve them."""
    if shown := {lesson.lesson_id: lesson.text for lesson in lessons if lesson.unseen}:
        # Someone who may only read the store cannot approve either.
        with suppress(StoreError), store.writing() as db:
            same = [row for key, row in lesson_rows.by_id(db, shown).items() if row.text == shown[key]]
            lesson_rows.save(db, [replace(row, unseen=False) for row in same], "unseen")


def refuse_harmful(store: Store, agent: str, text: str) -> None:
    with store.reading() as db:
        _refuse_harmful(db, _line("an agent's name", agent, LONGEST_NAME), written_line(text))


def _refuse_harmful(db: Transaction, agent: str, text: str) -> None:
    if has_harmed(db, agent, text):
        raise Harmful(f"{HARM_WARNING} --force approves it even so.")


def end_trial(db: Transaction, lesson_id: str, decider: Decider, reason: str | None) -> None:
    """Retires a lesson that harms. An undo puts it up for review, and not back in the prompt."""
    row = replace(lesson_rows.by_id(db, [lesson_id])[lesson_id], decision=None)
    _Decision(db, row, decider).make("retired", reason, decision="retired")


class _Decision:
    """One decision on one lesson, within a transaction."""

    def __init__(self, db: Transaction, row: LessonRow, decider: Decider) -> None:
        self.db, self.row = db, row
        self._before, self._decider = row, decider

    def make(self, action: str, reason: str | None, **columns: object) -> Lesson:
        return self.note(action, reason, self._before, **columns, reviewed=True, unseen=False)

    def note(
        self, action: str, reason: str | None = None, undo_to: LessonRow | None = None, /, **columns: object
    ) -> Lesson:
        """Sets the lesson's columns, and adds a line to its history."""
        db, row = self.db, replace(self.row, **columns)
        if row.decision == "active" and (version := text_version_of(row.text)) != row.text_version:
            # Turns from before now saw the other text, however far learning lags behind.
            row.since = max(self._decider.at, StoreState(db)["newest_turn"]) if row.text_version else 0
            row.text_version, row.quiet = version, 0
        lesson_rows.revise(db, [row])
        if row.scope != self._before.scope:
            issue_rows.set_scope(db, row.lesson_id, row.scope)
        history.add(db, [self._decider.change(row, action, reason, undo_to)])
        # An earlier release's text, which may quote a turn, does not go back into the queue.
        if not row.decision and (basis := basis_of(row)) and basis.kind != "none" and not basis.edits:
            reword_undecided(db, [row.lesson_id], self._decider.at)
        self.row = row
        return find(db, row.lesson_id)


@contextmanager
def _deciding(
    store: Store, lesson_id: str, by: str, revision: int | None
) -> Iterator[tuple[Lesson, _Decision]]:
    with store.writing() as db:
        lesson = find(db, lesson_id)
        row = lesson_rows.by_id(db, [lesson.lesson_id])[lesson.lesson_id]
        refuse_stale(db, [row], revision)
        yield lesson, _Decision(db, row, Decider.named(by, store.now()))


def _line(what: str, text: str, most: int, least: int = 1) -> str:
    line = written_line(text)
    if not least <= len(line) <= most:
        raise Refused(f"{what} takes {least} to {most} characters, and this has {len(line)}")
    return line


def _reason(reason: str | None) -> str:
    return _line("a reason", reason or "", MAX_REASON, least=0)


def _objection(lesson: Lesson, text: str) -> str | None:
    """Why approving would overrule the gate, a trial or an earlier decision."""
    edited = text != lesson.text
    reasons = [f"It was {lesson.status}."] if lesson.status in ("rejected", "retired") else []
    if lesson.effect == "harms" and not edited:
        reasons.append("Its trial found that it harms, so in these words it will be retired again.")
    if lesson.status == "candidate":
        tests = [
            gate.grounded(text, lesson.subject) if edited and test.name == "grounded" else test
            for test in lesson.gate
        ]
        reasons += [test.detail for test in tests if not test.passed]
    return " ".join(reasons) or None
