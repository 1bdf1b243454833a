"""`afterwit reflect`"""

import heapq
from collections import Counter

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import Printer, counted
from afterwit.cli.known_causes import CauseOptions, load_causes
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import progress
from afterwit.cli.trace_files import TraceFiles
from afterwit.contracts.reflection import Reflection
from afterwit.errors import Stop
from afterwit.runtime.stream import Pipeline
from afterwit.settings.base import FileSettings, LogSettings, OutputSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.tools.summary import Summary
from afterwit.turns.feedback import BAD_FEEDBACK_CAUSES


class Options(LogSettings, PipelineSettings, CauseOptions, OutputSettings, FileSettings):
    """Print what went wrong in each turn of these traces, and what to change. It needs no broker."""

    summary: bool = Field(False, description="Rank the kinds of failure instead of listing each turn.")
    top: int | None = Field(
        None, ge=1, le=10_000, description="Show only the N turns that most likely failed their user."
    )


async def run(options: Options) -> int:
    configure_logs(options)
    printer = Printer(options.as_json)
    if options.top and options.summary:
        raise Stop("--top ranks turns, and --summary kinds of failure; give one of them")
    highest: list[Reflection] = []
    summary = Summary() if options.summary else None
    async with Pipeline(options) as pipeline:
        load_causes(options, pipeline.judge)
        files = TraceFiles(options.files, pipeline.redactor, options.max_record_bytes)

        with progress() as say:
            async for output in files.outputs(pipeline):
                printer.count(output.reflections, output.counts + Counter(late_feedback=len(output.feedback)))
                if options.top:
                    highest = heapq.nlargest(
                        options.top, highest + output.reflections, key=lambda each: each.priority
                    )
                elif summary is None:
                    printer.show(output.records)
                else:
                    for reflection in output.reflections:
                        summary.add(reflection)
                causes = (letter.cause for letter in output.dead_letters)
                printer.count([], Counter(cause for cause in causes if cause in BAD_FEEDBACK_CAUSES))
                say(f"Read up to {files.place}, {counted(printer.turns, 'turn')} so far")
    printer.show(highest)
    if summary is not None:
        printer.show_summary(summary)
    printer.finish()
    return files.finish()


COMMAND = Command(Options, run)
