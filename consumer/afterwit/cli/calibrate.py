"""`afterwit calibrate`"""

import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import one_line, progress
from afterwit.cli.trace_files import TraceFiles
from afterwit.cli.whole_file import write_if_changed
from afterwit.errors import Stop
from afterwit.kafka import Cluster
from afterwit.runtime.ranges import read_bound
from afterwit.runtime.replay import Replay, resolve_range
from afterwit.runtime.stream import Output, Pipeline
from afterwit.settings.assembly import AssemblySettings
from afterwit.settings.base import CommandLineOnly, FileSettings, LogSettings, OutputSettings, Positional
from afterwit.settings.kafka import InputSettings
from afterwit.settings.mining import MiningSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.settings.redaction import RedactionSettings
from afterwit.tools.calibrate.labels import Labeller
from afterwit.turns.feedback import BAD_FEEDBACK_CAUSES

if TYPE_CHECKING:
    from afterwit.tools.calibrate.fitting import Calibration


class Options(
    LogSettings,
    AssemblySettings,
    MiningSettings,
    RedactionSettings,
    OutputSettings,
    InputSettings,
    FileSettings,
):
    """Learn from feedback which turns fail, and write a ranker for `run`, `reflect` and `replay`."""

    files: Annotated[tuple[str, ...], Positional("FILE…")] = Field(
        (), description="Traces with feedback. With none, it reads --topic on --brokers."
    )
    ranker: Path = Field(description="The JSON file to write.")
    db: Annotated[str | None, CommandLineOnly()] = Field(
        None,
        description="A store whose feedback on these turns counts too, such as marks made on the web page.",
    )
    start: str = Field("earliest", alias="from", description="Where in --topic to start, as for `replay`.")
    stop: str = Field("latest", alias="to", description="Where in --topic to stop.")


async def run(options: Options) -> int:
    from afterwit.tools.calibrate.fitting import calibrate

    configure_logs(options)
    if not (options.files or "brokers" in options.model_fields_set):
        raise Stop("name the trace files to learn from, or --brokers to read the topic")
    shared = {name: value for name, value in options if name in PipelineSettings.model_fields}
    settings = PipelineSettings.model_validate(shared | {"ranker": None, "excerpts": "off"})
    bad_feedback = 0
    with tempfile.TemporaryFile() as spool, progress() as say:
        async with Pipeline(settings) as pipeline:
            labeller = Labeller(spool, pipeline.redactor)
            if options.db:
                _add_stored_feedback(options.db, labeller)
            files = TraceFiles(options.files, pipeline.redactor, options.max_record_bytes)
            outputs = (
                files.outputs(pipeline, labeller.add_turn)
                if options.files
                else _from_topic(options, pipeline, labeller)
            )
            async for output in outputs:
                for _, record in output.feedback:
                    labeller.add_feedback(record)
                bad_feedback += sum(letter.cause in BAD_FEEDBACK_CAUSES for letter in output.dead_letters)
                say(f"{counted(labeller.turns, 'turn')} so far")
        turns = labeller.labelled()
    print(
        f"{counted(labeller.turns, 'turn')}, {len(turns):,} with feedback. Feedback passed over: "
        f"{bad_feedback:,} unreadable, {labeller.unmatched:,} about no turn here.",
        file=sys.stderr,
    )
    if not turns:
        raise Stop("no turn has feedback: give a transcript `passed`, or send `feedback_received` events")
    ranker, reports = calibrate(turns)
    for report in reports:
        print(report.model_dump_json() if options.as_json else "\n".join(_lines(report)) + "\n")
    if options.ranker.exists() and all(report.ranker_auc is None for report in reports):
        raise Stop(f"no agent has enough feedback to learn from, so {options.ranker} is left as it was")
    write_if_changed(options.ranker, ranker.model_dump_json(indent=1) + "\n")
    print(
        f"Wrote ranker {ranker.version}, for {counted(len(ranker.agents), 'agent')}, to {options.ranker}.",
        file=sys.stderr,
    )
    return files.finish()


def _add_stored_feedback(db: str, labeller: Labeller) -> None:
    from afterwit.learning.turns.feedback import reported_turns
    from afterwit.store.database import Store

    with Store(db, create=False) as store:
        labeller.add_decided(reported_turns(store))


async def _from_topic(options: Options, pipeline: Pipeline, labeller: Labeller) -> AsyncIterator[Output]:
    start, stop = (
        read_bound("--from", options.start, time.time()),
        read_bound("--to", options.stop, time.time()),
    )
    async with Cluster(options) as cluster:
        ranges = await resolve_range(cluster, options.topic, start, stop)
        async for output in Replay(cluster, pipeline, options.topic, judge=labeller.add_turn).outputs(ranges):
            yield output


def _lines(report: "Calibration") -> Iterator[str]:
    yield f"{one_line(report.agent, 80)}: {report.failed:,} failed and {report.passed:,} passed turns"
    if report.ranker_auc is not None:
        built_in = f"the built-in priority has {report.built_in_auc:.2f}"
        yield f"    AUC {report.ranker_auc:.2f} cross-validated; {built_in}."
    reason = report.kept_built_in_because
    yield f"    It keeps the built-in priority: {reason}." if reason else "    It uses the ranker."
    for each in report.in_common:
        failed, passed = f"{each.failed:,} of {report.failed:,}", f"{each.passed:,} of {report.passed:,}"
        yield f"    In {failed} failed turns and {passed} passed ones, {one_line(each.trait)}."


COMMAND = Command(Options, run)
