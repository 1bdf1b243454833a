"""`afterwit serve`."""

import asyncio
import gc
import logging
import sys

from afterwit.cli.command import Command
from afterwit.cli.logs import configure_logs
from afterwit.cli.signals import until_signalled
from afterwit.errors import Stop
from afterwit.settings.base import LogSettings
from afterwit.settings.lessons import ServeSettings, StoreSettings
from afterwit.store.database import START_SECONDS, Store, patiently

log = logging.getLogger(__name__)


class Options(LogSettings, ServeSettings, StoreSettings):
    """Serve lessons to agents, and issues and lessons to people."""


async def refuse_taken_port(host: str, port: int) -> None:
    """For a command that has long work to do before it serves."""
    try:
        bound = await asyncio.get_running_loop().create_server(
            asyncio.Protocol, host, port, start_serving=False
        )
    except OSError as error:
        raise Stop(f"cannot serve on {host}:{port}: {error.strerror}; --port sets another") from None
    bound.close()


async def run(options: Options) -> int:
    from afterwit.web.server import serving

    configure_logs(options)

    async def serve_forever(store: Store) -> None:
        async with serving(store, options) as address:
            # A recall must wait neither for a thread that builds a list, nor for a sweep of every module.
            sys.setswitchinterval(0.0002)
            gc.freeze()
            log.info("serving lessons and the web page at %s", address)
            await asyncio.Event().wait()

    with patiently(lambda: Store(options.db), START_SECONDS) as store:
        await until_signalled(lambda _: serve_forever(store), patience=0)
    return 0


COMMAND = Command(Options, run)
