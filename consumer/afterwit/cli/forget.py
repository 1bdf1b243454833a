"""`afterwit forget`"""

import sys
from typing import Annotated, Any

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.terminal import one_line
from afterwit.errors import Stop
from afterwit.learning.turns.forgetting import Erased, Subject, count_older_turns, count_turns_of, forget
from afterwit.settings.base import CommandLineOnly
from afterwit.settings.lessons import StoreSettings
from afterwit.store.database import Store, StoreError
from afterwit.store.spool import erase_spooled
from afterwit.text.values import id_digest, read_json

_Id = Annotated[str | None, CommandLineOnly()]


class Options(StoreSettings):
    """Erase what a user, a conversation or a trace said and did from the store, for good. Counts stay."""

    user: _Id = Field(None, description="A `user_id`, as your traces give it.")
    session: _Id = Field(None, description="A conversation's `session_id`.")
    trace: _Id = Field(None, description="A `trace_id`.")
    yes: Annotated[bool, CommandLineOnly()] = Field(False, description="Do not ask first.")


def run(options: Options) -> int:
    subject = _subject_of(options)
    with Store(options.db, create=False) as store:
        if not (options.yes or _is_confirmed(store, subject)):
            print("Nothing was erased.", file=sys.stderr)
            return 1
        erased = forget(store, subject)
        spooled = erase_spooled(store, lambda record: _names(read_json(record), subject))
        _say_what_went(subject, erased, spooled)
        if subject.kind != "trace" and (older := count_older_turns(store)):
            _say_what_is_unknown(subject, older)
        try:
            is_overwritten = store.overwrite_deleted()
        except StoreError as error:
            raise Stop(f"their bytes may still be in the file, so run this again: {error}") from None
    if not is_overwritten:
        print("PostgreSQL keeps deleted rows in its files until they are vacuumed and overwritten.")
    print("Kafka keeps its copy until its retention ends. Trace files and backups are not changed.")
    return 0


def _subject_of(options: Options) -> Subject:
    given = Subject("user", options.user or ""), Subject("session", options.session or "")
    named = [each for each in (*given, Subject("trace", options.trace or "")) if each.id.strip()]
    if len(named) != 1:
        raise Stop("give one of --user, --session and --trace, with its id")
    return named[0]


def _is_confirmed(store: Store, subject: Subject) -> bool:
    found = counted(count_turns_of(store, subject), "turn")
    question = f"Erase {found} of {subject.kind} {one_line(subject.id)} from {store.name}, for good? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise Stop("no answer came, so nothing was erased; --yes skips the question")
    return answer.strip().lower() in ("y", "yes")


def _names(span: Any, subject: Subject) -> bool:
    return id_digest(span.get(f"{subject.kind}_id")) == id_digest(subject.id)


def _say_what_went(subject: Subject, erased: Erased, spooled: int) -> None:
    whose = f"{subject.kind} {one_line(subject.id)}"
    if erased.turns or erased.feedback or spooled:
        others = (erased.feedback, "feedback record"), (spooled, "unfinished trace")
        parts = [counted(erased.turns, "turn"), *(counted(*each) for each in others if each[0])]
        print(
            f"Erased {' and '.join(parts)} of {whose}. Their counts stay, and they will not be learned again."
        )
    else:
        print(f"The store holds no turn of {whose}. None from before now will be learned.")
    if erased.issues:
        print(f"{counted(len(erased.issues), 'issue')} rested on them alone, and lost title and proposal.")
    for lesson_id in erased.approved:
        print(
            f"Lesson {lesson_id} rested on them alone, and is still given to agents: read it, or retire it."
        )


def _say_what_is_unknown(subject: Subject, older: int) -> None:
    lacks = "name no user" if subject.kind == "user" else "name no conversation whose id was redacted"
    print(
        f"Turns that an earlier release reflected on ({older:,} here) {lacks}. Erase those by --trace, or "
        "`view` or `replay` their traces into this store and run this again."
    )


COMMAND = Command(Options, run)
