"""`afterwit copy`"""

import sys

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.settings.lessons import StoreSettings
from afterwit.store.copying import NotEmpty, copy_store
from afterwit.store.database import START_SECONDS, NoStore, Store, patiently


class Options(StoreSettings):
    """Copy the whole store at --db into an empty database. Stop `learn` and `serve` first."""

    to: str = Field(min_length=1, repr=False, description="A postgresql:// URL, or a SQLite file.")
    once: bool = Field(
        False,
        description="Do nothing if --db has no store, or --to already has one. For start-up scripts.",
    )


def run(options: Options) -> int:
    try:
        with (
            Store(options.db, create=False) as source,
            patiently(lambda: Store(options.to), START_SECONDS) as target,
        ):
            copied = copy_store(source, target)
    except (NoStore, NotEmpty) as reason:
        if not options.once:
            raise
        print(f"Nothing to copy: {reason}.", file=sys.stderr)
        return 0
    counts = ", ".join(f"{copied[name]:,} {name}" for name in ("issues", "lessons", "turns"))
    print(f"Copied {source.name} to {target.name}: {counts}.", file=sys.stderr)
    return 0


COMMAND = Command(Options, run)
