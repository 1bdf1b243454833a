"""`afterwit lessons export`"""

import asyncio
import logging
import sys
from pathlib import Path

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.logs import configure_logs
from afterwit.cli.signals import until_signalled
from afterwit.cli.terminal import one_line
from afterwit.cli.whole_file import write_if_changed
from afterwit.errors import Stop
from afterwit.learning.lessons import recall
from afterwit.learning.lessons.catalog import agents_of
from afterwit.settings.base import LogSettings
from afterwit.settings.lessons import BudgetSettings, StoreSettings
from afterwit.store.database import Store

_WATCH_SECONDS = 1

log = logging.getLogger(__name__)


class ExportOptions(LogSettings, BudgetSettings, StoreSettings):
    """Print an agent's active lessons as a MEMORY.md, to put before its system prompt."""

    agent: str = Field(description="Whose lessons.")
    file: Path | None = Field(None, description="Write this file, atomically, instead of printing.")
    watch: bool = Field(False, description="Keep --file current until stopped.")


async def export(options: ExportOptions) -> int:
    configure_logs(options)
    if options.watch and not options.file:
        raise Stop("--watch needs --file")

    async def keep_current(store: Store, path: Path) -> None:
        while True:
            if write_if_changed(path, recall.export(store, options.agent, options)):
                log.info("wrote %s", path)
            if not options.watch:
                return
            await asyncio.sleep(_WATCH_SECONDS)

    with Store(options.db, create=False) as store:
        if (agents := agents_of(store)) and options.agent not in agents:
            note = f"No lesson is about {options.agent}. The store knows: {', '.join(agents)}."
            print(one_line(note, 500), file=sys.stderr)
        if path := options.file:
            await until_signalled(lambda _: keep_current(store, path), patience=0)
        else:
            print(recall.export(store, options.agent, options), end="")
    return 0


SUBCOMMANDS = {"export": Command(ExportOptions, export)}
