"""`afterwit mcp`."""

from importlib.util import find_spec

from afterwit.cli.command import Command
from afterwit.errors import Stop
from afterwit.settings.issues import TraceLinkSettings
from afterwit.settings.lessons import StoreSettings
from afterwit.store.database import Store


class Options(TraceLinkSettings, StoreSettings):
    """Serve the store's queries over MCP, on standard input and output. Its tools change nothing."""


def run(options: Options) -> int:
    if not find_spec("mcp"):
        raise Stop("this needs the MCP SDK: install afterwit[mcp]")
    from afterwit.mcp import server_of

    with Store(options.db, create=False) as store:
        server_of(store, options.trace_url).run()
    return 0


COMMAND = Command(Options, run)
