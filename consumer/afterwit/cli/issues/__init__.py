"""`afterwit issues`."""

from afterwit.cli.command import Command
from afterwit.cli.issues import check, decide, look

SUBCOMMANDS = {
    "list": Command(look.IssueListOptions, look.list_all),
    "show": Command(look.IssueShowOptions, look.show),
    "brief": Command(look.BriefOptions, look.brief),
    "resolve": Command(decide.ResolveOptions, decide.resolve),
    "ignore": Command(decide.IgnoreOptions, decide.ignore),
    "reopen": Command(decide.ReopenOptions, decide.reopen),
    "merge": Command(decide.MergeOptions, decide.merge),
    "undo": Command(decide.UndoOptions, decide.undo),
    "export": Command(check.CaseOptions, check.export),
    "check": Command(check.CheckOptions, check.check),
}
