"""`afterwit send`"""

import sys

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import progress
from afterwit.cli.trace_files import TraceFiles
from afterwit.errors import Retry
from afterwit.runtime.publishing import RECORD_OVERHEAD
from afterwit.settings.base import FileSettings, LogSettings
from afterwit.settings.kafka import InputSettings
from afterwit.text.redaction import Redactor


class Options(LogSettings, InputSettings, FileSettings):
    """Send trace files to Kafka, for `run` to read. They are sent as they are, not redacted."""

    partitions: int = Field(
        6, ge=1, le=10_000, description="How many partitions the topic gets, if it is new."
    )


async def run(options: Options) -> int:
    from afterwit.kafka import Cluster

    configure_logs(options)
    sent = 0
    async with Cluster(options) as cluster:
        await cluster.ensure_topic(options.topic, options.partitions)
        limit = await cluster.message_limit(options.topic)
        files = TraceFiles(options.files, Redactor(), limit - RECORD_OVERHEAD)
        async with cluster.writer(message_limit=limit) as writer:
            with progress() as say:
                async for chunk in files.chunks():
                    try:
                        await writer.send(
                            options.topic, [(each.trace_id.encode(), each.value) for each in chunk]
                        )
                    except Retry as error:
                        raise Retry(f"{error}; the first {sent:,} events were sent") from None
                    sent += len(chunk)
                    say(f"Read up to {files.place}, {counted(sent, 'event')} so far")
    print(f"Sent {counted(sent, 'event')} to {options.topic}.", file=sys.stderr)
    return files.finish()


COMMAND = Command(Options, run)
