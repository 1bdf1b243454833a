"""`afterwit replay`"""

import json
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import Printer, counted
from afterwit.cli.known_causes import CauseOptions, load_causes
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import progress
from afterwit.contracts.reflection import Reason
from afterwit.critique.judge import Judge
from afterwit.critique.judgment import CLEAN, Judgment
from afterwit.errors import Stop
from afterwit.kafka import Cluster
from afterwit.mining import MinedTurn
from afterwit.runtime.publishing import encode_feedback, encode_reflection
from afterwit.runtime.ranges import read_bound
from afterwit.runtime.replay import Replay, ids_with_reason, resolve_range
from afterwit.runtime.stream import Output, Pipeline
from afterwit.runtime.topics import prepare_output
from afterwit.settings.base import CommandLineOnly, LogSettings, OutputSettings
from afterwit.settings.kafka import InputSettings, TopicName
from afterwit.settings.pipeline import PipelineSettings

Sink = Callable[[Output], Awaitable[None]]

_EDGES = {
    "began_before": "turn(s) cut by the range: they began before --from, and were skipped",
    "ended_after": "turn(s) cut by the range: they began in it, and were read past --to to their end",
    "still_open": "turn(s) have not ended yet, and were skipped",
    "headless": "turn(s) have lost their first steps to retention, and were skipped",
    "lost": "offset(s) of the range have been removed by retention",
    "unreadable": "record(s) could not be read; replay writes no dead letters",
}


class Options(LogSettings, PipelineSettings, CauseOptions, OutputSettings, InputSettings):
    """Judge past turns from Kafka again, as with another model. A live `run` is not disturbed."""

    start: str = Field(
        "earliest",
        alias="from",
        description="earliest, latest, a time, an age such as 2h, or PARTITION:OFFSET,…",
    )
    stop: str = Field("latest", alias="to", description="Like --from. The range stops just before it.")
    output: Annotated[str | None, CommandLineOnly()] = Field(
        None,
        min_length=1,
        description="A topic, or a new file if it has a / or ends in .json(l). By default, standard output.",
    )
    feedback_output: Annotated[TopicName | None, CommandLineOnly()] = Field(
        None, description="Where late feedback goes if --output is a topic; by default OUTPUT-feedback."
    )
    only_reason: tuple[Reason, ...] = Field(
        (), description="Only turns whose latest reflection has this reason, such as model_error."
    )
    reflections: TopicName = Field("reflections", description="The topic in which --only-reason looks.")
    dry_run: bool = Field(
        False, description="Count the turns, the model calls and their cost; call and write nothing."
    )


class _Estimate:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._sums: Counter[str] = Counter(model_calls=0, input_tokens=0, output_tokens=0)
        self._cost: float | None = 0.0

    def add(self, mined: MinedTurn) -> Judgment:
        if usage := self._judge.would_call(mined):
            self._sums.update(
                model_calls=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
            )
            self._cost = None if usage.cost_usd is None or self._cost is None else self._cost + usage.cost_usd
        return CLEAN

    def show(self, turns: int, options: Options) -> None:
        if options.as_json:
            print(json.dumps({"turns": turns, **self._sums, "cost_usd": self._cost}))
            return
        cost = (
            "an unknown cost (the model has no known price)" if self._cost is None else f"${self._cost:.4f}"
        )
        tokens = self._sums["input_tokens"] + self._sums["output_tokens"]
        calls = counted(self._sums["model_calls"], "model call")
        print(f"{counted(turns, 'turn')}, {calls}, about {tokens:,} tokens and {cost}")
        if not options.model:
            print("No --model is set, so rules would write every proposal.")


@asynccontextmanager
async def _sink(options: Options, cluster: Cluster, printer: Printer) -> AsyncIterator[Sink]:
    output = options.output
    if options.dry_run or output in (None, "-"):

        async def to_terminal(batch: Output) -> None:
            printer.show([] if options.dry_run else batch.records)

        yield to_terminal
    elif output and ("/" in output or output.endswith((".json", ".jsonl", ".ndjson"))):
        try:
            file = Path(output).open("xb")  # noqa: ASYNC230, SIM115
        except OSError as error:
            raise Stop(f"cannot write {output}: {error.strerror}") from None

        async def to_file(batch: Output) -> None:
            file.writelines(record.model_dump_json().encode() + b"\n" for record in batch.records)

        with file:
            yield to_file
    else:
        topic = str(output)
        if topic == options.topic:
            raise Stop("--output names the input topic")
        partitions = len(await cluster.partitions(options.topic))
        limit = await prepare_output(cluster, topic, partitions)
        feedback_topic = options.feedback_output or f"{topic}-feedback"
        if feedback_topic in (topic, options.topic):
            raise Stop("--feedback-output must name a topic of its own, not the input or the output")

        async def to_topics(batch: Output) -> None:
            await writer.send(topic, [encode_reflection(each, limit) for each in batch.reflections])
            if batch.feedback:
                await prepare_output(cluster, feedback_topic, partitions)
                await writer.send(feedback_topic, [encode_feedback(record) for _, record in batch.feedback])

        async with cluster.writer(message_limit=limit) as writer:
            yield to_topics


async def run(options: Options) -> int:
    configure_logs(options)
    start, stop = (
        read_bound("--from", options.start, time.time()),
        read_bound("--to", options.stop, time.time()),
    )
    printer = Printer(options.as_json)
    async with Pipeline(options, dry_run=options.dry_run) as pipeline, Cluster(options) as cluster:
        load_causes(options, pipeline.judge)
        ranges = await resolve_range(cluster, options.topic, start, stop)
        estimate = _Estimate(pipeline.judge)
        replay = Replay(cluster, pipeline, options.topic, judge=estimate.add if options.dry_run else None)
        if options.only_reason:
            if await cluster.find_partitions(options.reflections) is None:
                raise Stop(
                    f"--only-reason needs topic {options.reflections}, which is missing; see --reflections"
                )
            replay.only_ids = await ids_with_reason(cluster, options.reflections, options.only_reason)
        async with _sink(options, cluster, printer) as write:
            with progress() as say:
                async for output in replay.outputs(ranges):
                    await write(output)
                    printer.count(output.reflections, {"system": output.counts["system"]})
                    replay.edges["unreadable"] += len(output.dead_letters)
                    say(f"{replay.place}: {counted(printer.turns, 'turn')} so far")
    printer.finish()
    for edge, note in _EDGES.items():
        if replay.edges[edge]:
            print(f"{replay.edges[edge]:,} {note}.", file=sys.stderr)
    if options.dry_run:
        estimate.show(printer.turns, options)
    return 0


COMMAND = Command(Options, run)
