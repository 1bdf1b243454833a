"""Erases the words of a user, a conversation or a trace, and keeps them out for good. Counts stay."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple

from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.issues import Digest, Notice
from afterwit.contracts.lessons import Basis
from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import Step, Transcript
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.issues.filing import words_of
from afterwit.learning.lessons.wording.rewording import reword_undecided
from afterwit.learning.lessons.wording.successes import erase_successes
from afterwit.learning.notices.messages import kind_in_words, without_quotes
from afterwit.learning.turns.searching import session_of, user_of
from afterwit.learning.window import time_of
from afterwit.store import erasing, history, transcripts, turns
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Store, Transaction
from afterwit.store.rows import Forgettable, LessonRow, TurnRow
from afterwit.text.plain import storable

_ERASED: Final = "[erased]"
_NO_HISTORY: Final = [Step(kind="gap", text="The earlier conversation was erased.")]


class Subject(NamedTuple):
    """What is to be forgotten, by its raw id."""

    kind: Literal["user", "session", "trace"]
    id: str

    @property
    def digest(self) -> int:
        return turns.digest_of_trace(self.id) if self.kind == "trace" else turns.digest_of_id(self.id)


@dataclass
class Erased:
    turns: int = 0
    feedback: int = 0
    issues: list[str] = field(default_factory=list)
    """Those that rested on these turns alone, and so lost their title."""
    approved: list[str] = field(default_factory=list)
    """The active lessons of those issues, which are a person's to change."""


class _Found(NamedTuple):
    rows: list[TurnRow]
    others: list[Reflection]
    """Turns that have no row: examples that outlived it, or turns that are not to get one."""
    digests: set[int]


def count_turns_of(store: Store, subject: Subject) -> int:
    with store.reading() as db:
        return len(_find(db, subject).digests)


def count_older_turns(store: Store) -> int:
    """Those that an earlier release reflected on, and of which no user is known."""
    with store.reading() as db:
        return erasing.count_older_turns(db)


def forget(store: Store, subject: Subject) -> Erased:
    """Call `Store.overwrite_deleted` afterwards."""
    with store.writing() as db:
        erasing.add_tombstones(db, [(subject.kind, subject.digest)], store.now())
        return _erase(
            db, _find(db, subject), {subject.digest} if subject.kind == "trace" else set(), store.now()
        )


def without_forgotten(db: Transaction, reflections: list[Reflection], now: float) -> list[Reflection]:
    """A user's turns from after the erasure are new ones, and stay."""
    if not (reflections and erasing.has_tombstones(db)):
        return reflections
    keys = list(map(_keys_of, reflections))
    set_at = erasing.tombstones_of(db, (digest for each in keys for digest in each.values()))
    kept: list[Reflection] = []
    newly: list[Reflection] = []
    for reflection, own in zip(reflections, keys, strict=True):
        if ("turn", own["turn"]) not in set_at:
            time = time_of(reflection.timestamp, now) or 0
            (newly if any(time <= set_at.get(key, -1) for key in own.items()) else kept).append(reflection)
    if newly:
        # The store may have them from a release that kept no user, and feedback on them may be waiting.
        digests = {turns.digest_of_turn(each.reflection_id) for each in newly}
        _erase(db, _Found(turns.listed(db, "digest", digests), newly, digests), set(), now)
    return kept


def without_forgotten_feedback(db: Transaction, records: Sequence[FeedbackRecord]) -> list[FeedbackRecord]:
    """Where a trace has other turns left, it may be about any, so it counts without its comment."""
    traces = [turns.digest_of_trace(record.trace_id) for record in records]
    erased = {digest for kind, digest in erasing.tombstones_of(db, traces) if kind == "feedback" and digest}
    left = {row.trace for row in turns.listed(db, "trace", erased)}
    return [
        record.model_copy(update={"comment": None, "by": None}) if trace in erased else record
        for record, trace in zip(records, traces, strict=True)
        if trace in left or trace not in erased
    ]


def without_forgotten_history(
    db: Transaction, whole: Mapping[int, Transcript], sessions: Mapping[int, int | None]
) -> dict[int, Transcript]:
    """Both are by the turn's digest. A turn's history repeats the turns before it."""
    set_at = erasing.tombstones_of(db, sessions.values())
    return {
        digest: each.model_copy(update={"history": each.history and _NO_HISTORY})
        if ("history", sessions.get(digest)) in set_at
        else each
        for digest, each in whole.items()
    }


def _keys_of(reflection: Reflection) -> dict[Forgettable, int | None]:
    return {
        "turn": turns.digest_of_turn(reflection.reflection_id),
        "trace": turns.digest_of_trace(reflection.telemetry_ref.trace_id),
        "session": session_of(reflection),
        "user": user_of(reflection),
    }


def _find(db: Transaction, subject: Subject) -> _Found:
    """A user's turns include those in the user's conversations that name no user."""
    outlived = [Reflection.model_validate_json(row.reflection) for row in erasing.records_without_a_turn(db)]
    rows = turns.listed(db, subject.kind, [subject.digest])
    others = [each for each in outlived if _keys_of(each)[subject.kind] == subject.digest]
    if subject.kind == "user":
        sessions = _sessions_of(rows, others)
        rows += (row for row in turns.listed(db, "session", sessions) if row.user is None)
        others += (each for each in outlived if session_of(each) in sessions and not each.user_digest)
    digests = {row.digest for row in rows} | {turns.digest_of_turn(each.reflection_id) for each in others}
    if subject.kind == "trace":
        digests |= erasing.examples_in_trace(db, storable(subject.id))  # Version 1 kept only these.
    return _Found(rows, others, digests)


def _sessions_of(rows: Sequence[TurnRow], others: Sequence[Reflection]) -> set[int]:
    return {each for each in (*(row.session for row in rows), *map(session_of, others)) if each is not None}


def _erase(db: Transaction, found: _Found, traces: set[int], now: float) -> Erased:
    traces = traces | {row.trace for row in found.rows}
    traces |= {turns.digest_of_trace(each.telemetry_ref.trace_id) for each in found.others}
    sessions = _sessions_of(found.rows, found.others)
    kinds: dict[Forgettable, set[int]] = {"turn": found.digests, "feedback": traces, "history": sessions}
    erasing.add_tombstones(db, ((kind, digest) for kind in kinds for digest in kinds[kind]), now)
    issue_ids = erasing.erase_turns(db, found.rows, found.digests)
    erased = Erased(turns=len(found.digests), feedback=erasing.erase_feedback(db, traces))
    _erase_histories(db, sessions)
    erase_successes(db, found.rows)
    erased.issues = sorted(key for key in issue_ids if not erasing.is_borne_out(db, key))
    _retitle(db, erased.issues)
    reword_undecided(db, issue_ids, now)
    erased.approved = _erase_from_lessons(db, issue_ids, set(erased.issues), traces, now)
    _erase_from_notices(db, found.digests)
    return erased


def _erase_histories(db: Transaction, sessions: set[int]) -> None:
    if not sessions:
        return
    left: dict[int, int | None] = {row.digest: row.session for row in turns.listed(db, "session", sessions)}
    for row in erasing.records_without_a_turn(db):
        if (session := session_of(Reflection.model_validate_json(row.reflection))) in sessions:
            left[row.digest] = session
    for digest in transcripts.present(db, left):
        whole = transcripts.of_turns(db, [digest])
        transcripts.put(db, without_forgotten_history(db, whole, {digest: left[digest]}))


def _retitle(db: Transaction, issue_ids: list[str]) -> None:
    """A title quotes an error or a model. The next turn that has the issue gives it one again."""
    issues = list(issue_rows.by_id(db, issue_ids).values())
    for issue in issues:
        issue.title, issue.migrated_title, issue.proposal = kind_in_words(issue, issue.tool), True, None
        issue.words = words_of(issue.agent, issue.tool or "", issue.title)
    issue_rows.save(db, issues, "title", "words", "migrated_title", "proposal")


def _erase_from_lessons(
    db: Transaction, issue_ids: set[str], unfounded: set[str], traces: set[int], now: float
) -> list[str]:
    """Returns the active lessons that rest on no turn any more."""
    lessons = {row.lesson_id: row for row in lesson_rows.tried(db)} | lesson_rows.by_id(db, issue_ids)
    for key, lesson in lessons.items():
        before = lesson.text, lesson.basis
        quotes = _take_quotes(lesson, traces)
        is_withdrawn = key in unfounded and lesson.decision in ("rejected", "retired")
        if not (quotes or key in issue_ids):
            continue
        if is_withdrawn and lesson.author != "person":
            lesson.text, lesson.basis = _ERASED, None
        lesson.text = _without(quotes, lesson.text)
        _erase_earlier_texts(db, lesson, quotes)
        if before != (lesson.text, lesson.basis):
            lesson_rows.revise(db, [lesson])
            history.add(db, [Decider(AFTERWIT, now).change(lesson, "reworded", "A turn was erased.")])
        if issue := issue_rows.by_id(db, [key]).get(key):
            issue.proposal = _without(quotes, issue.proposal or "") or lesson.text
            issue_rows.save(db, [issue], "proposal")
    return sorted(key for key in unfounded & lessons.keys() if lessons[key].decision == "active")


def _take_quotes(lesson: LessonRow, traces: set[int]) -> list[str]:
    """What release 0.2 took into its text from one of these traces. Its basis loses them."""
    basis = Basis.model_validate_json(lesson.basis) if lesson.basis else None
    if not (basis and (example := basis.example) and turns.digest_of_trace(example.trace_id) in traces):
        return []
    lesson.basis = basis.model_copy(update={"example": None}).model_dump_json()
    return [part for part in (example.request, example.call) if part]


def _without(quotes: Iterable[str], text: str) -> str:
    for quote in quotes:
        text = text.replace(quote, _ERASED)
    return text


def _erase_earlier_texts(db: Transaction, lesson: LessonRow, quotes: list[str]) -> None:
    """Nothing says which turn a proposed text came from, so only the present one and people's own stay."""
    changes = history.of(db, "lesson", [lesson.lesson_id])
    proposed = {each.text for each in changes if each.who == AFTERWIT}

    def cleaned(text: str) -> str:
        text, was_proposed = _without(quotes, text), text in proposed
        return _ERASED if was_proposed and text != lesson.text else text

    for change in changes:
        change.text = change.text and cleaned(change.text)
        if change.undo and (undo := json.loads(change.undo)).get("text"):
            text = cleaned(undo["text"])
            change.undo = None if text == _ERASED else json.dumps(undo | {"text": text})
    erasing.save_changes(db, changes)


def _erase_from_notices(db: Transaction, digests: set[int]) -> None:
    rows = erasing.waiting_notices(db)
    for row in rows:
        digest = Digest.model_validate_json(row.notice) if row.type == "digest" else None
        stored = digest.notices if digest else [Notice.model_validate_json(row.notice)]
        issues = issue_rows.by_id(db, [each.issue_id for each in stored])
        notices = [without_quotes(each, issues.get(each.issue_id)) for each in stored]
        for notice in notices:
            if notice.example and turns.digest_of_turn(notice.example.reflection_id) in digests:
                notice.example = None
        row.notice = (
            Digest(counts=digest.counts, notices=notices) if digest else notices[0]
        ).model_dump_json()
    erasing.save_notices(db, rows)
