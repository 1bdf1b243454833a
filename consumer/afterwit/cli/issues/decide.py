"""`afterwit issues resolve`, `ignore`, `reopen`, `merge` and `undo`."""

import sys
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.deciding import DeciderOptions, ReasonOptions
from afterwit.cli.issues.look import IssueOptions, state_of
from afterwit.cli.terminal import one_line
from afterwit.contracts.issues import IssueDetail
from afterwit.learning.issues import decisions
from afterwit.learning.issues.catalog import issue_detail
from afterwit.settings.base import CommandLineOnly, OutputSettings, Positional
from afterwit.store.database import Store


class ResolveOptions(ReasonOptions, IssueOptions):
    """Say that an issue is fixed. It becomes `regressed` if it clearly comes back."""

    version: Annotated[str | None, CommandLineOnly()] = Field(
        None,
        alias="in",
        description="The release that holds the fix. Turns of earlier ones do not reopen it.",
    )


class IgnoreOptions(ReasonOptions, IssueOptions):
    """Rank an issue last, and tell nobody of it."""


class ReopenOptions(ReasonOptions, IssueOptions):
    """Open a resolved or ignored issue again."""


class MergeOptions(ReasonOptions, IssueOptions):
    """Merge the first issue into the second, whose title and state stand."""

    into: Annotated[str, Positional("INTO")] = Field(
        description="The issue that remains, by its id or title."
    )


class UndoOptions(DeciderOptions, IssueOptions):
    """Take back the last decision on an issue."""


def resolve(options: ResolveOptions) -> int:
    with Store(options.db, create=False) as store:
        issue = decisions.resolve(store, options.issue_id, options.decider, options.version, options.reason)
    _report(issue, options)
    if issue.fix and issue.state == "regressed":
        note = f"{issue.fix.detail} `afterwit issues undo` takes this back."
    elif issue.resolved_in and issue.resolved_in not in issue.versions:
        latest = ", ".join(list(issue.versions)[-3:])
        note = f"No turn of {issue.resolved_in} has been seen yet." + f" The latest: {latest}." * bool(latest)
    else:
        return 0
    print(one_line(note, 1200), file=sys.stderr)
    return 0


def ignore(options: IgnoreOptions) -> int:
    with Store(options.db, create=False) as store:
        return _report(decisions.ignore(store, options.issue_id, options.decider, options.reason), options)


def reopen(options: ReopenOptions) -> int:
    with Store(options.db, create=False) as store:
        return _report(decisions.reopen(store, options.issue_id, options.decider, options.reason), options)


def merge(options: MergeOptions) -> int:
    with Store(options.db, create=False) as store:
        return _report(
            decisions.merge(store, options.issue_id, options.into, options.decider, options.reason), options
        )


def undo(options: UndoOptions) -> int:
    with Store(options.db, create=False) as store:
        undone = issue_detail(store, options.issue_id).undoes
        issue = decisions.undo(store, options.issue_id, options.decider)
    if undone:
        print(one_line(f"Took back: {undone.action} by {undone.by}"), file=sys.stderr)
    return _report(issue, options)


def _report(issue: IssueDetail, options: OutputSettings) -> int:
    merged = f" (with {', '.join(issue.merged)})" if issue.merged else ""
    line = one_line(f"{issue.issue_id}{merged} is {state_of(issue)}: {issue.title}", 1200)
    print(issue.model_dump_json() if options.as_json else line)
    return 0


SUBCOMMANDS = {
    "resolve": Command(ResolveOptions, resolve),
    "ignore": Command(IgnoreOptions, ignore),
    "reopen": Command(ReopenOptions, reopen),
    "merge": Command(MergeOptions, merge),
    "undo": Command(UndoOptions, undo),
}
