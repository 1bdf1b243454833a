"""`afterwit run`"""

import asyncio
import signal
import sys

from afterwit.cli.command import Command
from afterwit.cli.logs import configure_logs
from afterwit.cli.signals import until_signalled
from afterwit.settings.base import LogSettings
from afterwit.settings.consumer import RunSettings
from afterwit.settings.pipeline import PipelineSettings


class Options(LogSettings, PipelineSettings, RunSettings):
    """Read trace events from Kafka, and publish one reflection for each turn: what went wrong, and why."""


def run(options: Options) -> int:
    # Loading a model's client takes seconds, and nothing is in flight yet.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from afterwit.runtime.consumer import consume
    from afterwit.runtime.stream import Pipeline

    configure_logs(options)
    pipeline = Pipeline(options)

    async def work(stopping: asyncio.Event) -> None:
        async with pipeline:
            await consume(options, pipeline, stopping)

    asyncio.run(until_signalled(work, options.shutdown_timeout + 10))
    return 0


COMMAND = Command(Options, run)
