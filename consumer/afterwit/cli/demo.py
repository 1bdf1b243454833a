"""`afterwit demo`"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.logs import configure_logs
from afterwit.cli.serve import refuse_taken_port
from afterwit.cli.signals import until_signalled
from afterwit.cli.tour import WITHHOLD, Tour
from afterwit.demo.fleet import Fleet, records_of
from afterwit.demo.stand_ins import stand_ins
from afterwit.errors import Stop
from afterwit.kafka import Cluster
from afterwit.settings.base import CommandLineOnly, LogSettings
from afterwit.settings.kafka import InputSettings
from afterwit.settings.lessons import ServeSettings
from afterwit.store.database import Store
from afterwit.web.server import serving


class Options(LogSettings, InputSettings):
    """Show the whole loop on a simulated fleet and an embedded broker. It needs no Docker or key."""

    serve: Annotated[bool, CommandLineOnly()] = Field(
        False, description="Leave the web page open at the end."
    )
    port: int = Field(8321, ge=0, le=65535, description="The port of that page, on loopback.")
    on_kafka: Annotated[bool, CommandLineOnly()] = Field(
        False, description="Use your own --brokers, where it leaves topics named afterwit-demo-*."
    )
    traffic: Annotated[bool, CommandLineOnly()] = Field(
        False, description="Instead, write the simulated fleet's events to --topic on your own --brokers."
    )
    rate: float = Field(5, gt=0, le=5000, description="With --traffic: turns a second.")
    duration: float = Field(3600, gt=0, description="With --traffic: seconds to go on.")


async def run(options: Options) -> int:
    if (options.traffic or options.on_kafka) and "brokers" not in options.model_fields_set:
        raise Stop(f"{'--traffic' if options.traffic else '--on-kafka'} needs --brokers")
    if options.traffic:
        configure_logs(options)
        await until_signalled(lambda stopping: _write_traffic(options, stopping), patience=5)
        return 0
    if options.serve:
        await refuse_taken_port("127.0.0.1", options.port)
    configure_logs(options if "log_level" in options.model_fields_set else LogSettings(log_level="error"))
    print(
        f"afterwit demo: the real consumer, on {'your Kafka' if options.on_kafka else 'an embedded broker'}."
    )
    print("The fleet is simulated, and so are its reviewer and its response to lessons.", flush=True)
    with tempfile.TemporaryDirectory() as directory, Store(Path(directory) / "lessons.db") as store:
        async with stand_ins() as running:
            await Tour(store, running, options if options.on_kafka else None).give()
        if options.serve:
            await until_signalled(lambda stopping: _serve(store, options.port, stopping), patience=5)
        else:
            print("\nTo explore all this in the web page: afterwit demo --serve")
            print("To see your own traces there: afterwit view FILE_OR_FOLDER")
    return 0


async def _serve(store: Store, port: int, stopping: asyncio.Event) -> None:
    async with serving(store, ServeSettings(port=port, withhold=WITHHOLD)) as address:
        print(f"\nThe web page is at {address} until you press Ctrl-C.", flush=True)
        await stopping.wait()


async def _write_traffic(options: Options, stopping: asyncio.Event) -> None:
    fleet, sent = Fleet(), 0
    async with Cluster(options) as cluster:
        await cluster.ensure_topic(options.topic, 6)
        print(f"Writing a simulated fleet's events to {options.topic}.", file=sys.stderr)
        async with cluster.writer() as writer:
            started, elapsed = time.monotonic(), 0.0
            while elapsed < options.duration and not stopping.is_set():
                await asyncio.sleep(0.1)
                elapsed = min(time.monotonic() - started, options.duration)
                due = min(int(elapsed * options.rate) - sent, 1000)
                await writer.send(
                    options.topic,
                    records_of(fleet.turn(*fleet.next_request(), time.time()) for _ in range(due)),
                )
                sent += due
    print(f"Wrote {counted(sent, 'simulated turn')}.", file=sys.stderr)


COMMAND = Command(Options, run)
