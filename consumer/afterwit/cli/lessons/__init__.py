"""`afterwit lessons`."""

from afterwit.cli.command import Command
from afterwit.cli.lessons import deliver, look, review

SUBCOMMANDS = {
    "list": Command(look.ListOptions, look.list_all),
    "show": Command(look.ShowOptions, look.show),
    "add": Command(review.AddOptions, review.add),
    "approve": Command(review.ApproveOptions, review.approve),
    "reject": Command(review.RejectOptions, review.reject),
    "retire": Command(review.RetireOptions, review.retire),
    "restore": Command(review.RestoreOptions, review.restore),
    "scope": Command(review.ScopeOptions, review.set_scope),
    "undo": Command(review.UndoOptions, review.undo),
    "export": Command(deliver.ExportOptions, deliver.export),
}
