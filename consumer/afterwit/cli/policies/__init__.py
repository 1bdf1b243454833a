"""`afterwit policies`."""

from afterwit.cli.command import Command
from afterwit.cli.policies import draft, trial

SUBCOMMANDS = {
    "test": Command(trial.TestOptions, trial.test),
    "draft": Command(draft.DraftOptions, draft.draft),
}
