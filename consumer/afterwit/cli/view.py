"""`afterwit view`"""

import asyncio
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import Printer, counted
from afterwit.cli.known_causes import add_causes
from afterwit.cli.logs import configure_logs
from afterwit.cli.problems import ProblemReport
from afterwit.cli.serve import refuse_taken_port
from afterwit.cli.signals import until_signalled
from afterwit.cli.terminal import progress
from afterwit.cli.trace_files import TraceFiles
from afterwit.errors import Stop
from afterwit.learning.issues.catalog import issue_counts
from afterwit.learning.issues.states import set_rules
from afterwit.learning.learn import BATCH_SIZE, learn
from afterwit.learning.turns.transcripts import transcript_of
from afterwit.runtime.live import LiveEvents
from afterwit.runtime.stream import Output, Pipeline
from afterwit.settings.base import FileSettings, LogSettings, Positional
from afterwit.settings.lessons import LearningRules, ServeSettings
from afterwit.settings.listening import EXPORTER_HEADERS, ListenSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.store.database import START_SECONDS, Store, patiently
from afterwit.store.spool import spool_folder, spooling
from afterwit.turns.feedback import BAD_FEEDBACK_CAUSES

_STOPPING_SECONDS = 30

log = logging.getLogger(__name__)


class Options(LogSettings, PipelineSettings, LearningRules, ServeSettings, ListenSettings, FileSettings):
    """Read traces and show their issues on a web page, with no broker."""

    files: Annotated[tuple[str, ...], Positional("PATH…")] = Field(
        (), description="Trace files, or folders of them; the format is detected, and - is standard input."
    )
    db: str | None = Field(
        None,
        min_length=1,
        repr=False,
        description="A store to keep turns and decisions in. Without one, they are gone when it stops.",
    )
    excerpts: Literal["notable", "all", "off"] = Field(
        "all", description="Which turns are kept whole, redacted."
    )


async def run(options: Options) -> int:
    if not (options.files or options.listen_addresses or options.db):
        raise Stop("name trace files or folders, or take OTLP with --listen")
    configure_logs(options)
    options = await _with_a_free_port(options)
    with _opened(options) as store:
        async with Pipeline(options) as pipeline:
            pipeline.gives_turns = True
            add_causes(options, pipeline.judge, store)
            code = await _read_files(options, pipeline, store) if options.files else 0
            show = _listen if options.listen_addresses else _serve
            async with _critiquing_reported_turns(options, pipeline, store):
                await until_signalled(
                    lambda stopping: show(options, pipeline, store, stopping), _STOPPING_SECONDS
                )
    return code


@asynccontextmanager
async def _critiquing_reported_turns(
    options: Options, pipeline: Pipeline, store: Store
) -> AsyncIterator[None]:
    if not options.model:
        yield
        return
    from afterwit.runtime.late_critique import LateCritic, through_outages

    async def critique() -> None:
        critic = LateCritic(store, pipeline.miner, pipeline.judge, options.concurrency)
        try:
            await through_outages(lambda: critic.run(drained=asyncio.Event()))
        except Stop as error:
            log.error("feedback gets no more critiques: %s", error)

    task = asyncio.create_task(critique())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _with_a_free_port(options: Options) -> Options:
    """Before the files are read, which may take long. Unless a port was asked for, any will do."""
    try:
        await refuse_taken_port(options.host, options.port)
    except Stop:
        if "port" in options.model_fields_set:
            raise
        return options.model_copy(update={"port": 0})
    return options


@contextmanager
def _opened(options: Options) -> Iterator[Store]:
    with ExitStack() as stack:
        path = options.db or Path(stack.enter_context(tempfile.TemporaryDirectory())) / "afterwit.db"
        creates = bool(options.files or options.listen_addresses)
        store = stack.enter_context(patiently(lambda: Store(path, create=creates), START_SECONDS))
        set_rules(store, options)
        yield store


async def _read_files(options: Options, pipeline: Pipeline, store: Store) -> int:
    files, tally = TraceFiles(options.files, pipeline.redactor, options.max_record_bytes), Printer(False)
    expired = 0
    with progress(prints_results=False) as say:
        async for output in files.outputs(pipeline):
            causes = (letter.cause for letter in output.dead_letters if letter.cause in BAD_FEEDBACK_CAUSES)
            tally.count(output.reflections, output.counts + Counter(causes))
            expired += await _learn(store, pipeline, output)
            say(f"Read up to {files.place}, {counted(tally.turns, 'turn')} so far")
    tally.finish()
    code = files.finish()
    if expired:
        print(f"Removed {counted(expired, 'turn')} learned over --window-days ago.", file=sys.stderr)
    if not (tally.turns or options.listen_addresses or options.db):
        raise Stop("the files hold no turn, so there is nothing to show")
    return code


async def _serve(options: Options, pipeline: Pipeline, store: Store, stopping: asyncio.Event) -> None:
    from afterwit.web.server import serving

    if (folder := spool_folder(store)) and folder.exists():
        async with _live_events(options, pipeline, store):
            pass  # It learns the whole traces that a killed process left behind.
    async with serving(store, options) as address:
        _announce(options, store, address)
        await stopping.wait()


async def _listen(options: Options, pipeline: Pipeline, store: Store, stopping: asyncio.Event) -> None:
    from afterwit.ingest.otlp.receiver import receiving
    from afterwit.web.server import serving

    problems = ProblemReport(pipeline.redactor)
    # So that a slow model never makes exporters wait.
    pipeline.backlog.sheds = options.critique == "adaptive"
    async with (
        _live_events(options, pipeline, store) as events,
        receiving(options, events.deliver) as endpoints,
        serving(store, options, next(iter(endpoints.values()))) as address,
    ):
        for lead, (protocol, url) in zip(("Send traces", "or"), endpoints.items(), strict=False):
            print(f"{lead} with OTEL_EXPORTER_OTLP_ENDPOINT={url} OTEL_EXPORTER_OTLP_PROTOCOL={protocol}")
        if options.exporters_token:
            print(f"and {EXPORTER_HEADERS}")
        _announce(options, store, address)
        async for output in events.outputs(stopping):
            for letter in output.dead_letters:
                problems.add(letter.detail)
            if late := output.counts["late"]:
                log.warning("left out %s that came after the turn; raise --span-grace", counted(late, "span"))
            await _learn(store, pipeline, output)


@asynccontextmanager
async def _live_events(options: Options, pipeline: Pipeline, store: Store) -> AsyncIterator[LiveEvents]:
    if not options.db:
        events = LiveEvents(pipeline, None)
        async with events.stream:
            yield events
        return
    with spooling(store, options.repeat_window) as spool:
        events = LiveEvents(pipeline, spool)
        async with events.stream:
            yield events
            async for output in events.last_outputs():
                await _learn(store, pipeline, output)
    if events.spooled_traces:
        unfinished, folder = counted(events.spooled_traces, "unfinished trace"), spool_folder(store)
        log.warning("the next `view --listen` goes on with %s, kept unredacted in %s", unfinished, folder)


async def _learn(store: Store, pipeline: Pipeline, output: Output) -> int:
    """Returns how many turns left the window."""

    def learn_batch(start: int) -> int:
        turns = output.turns[start : start + BATCH_SIZE]
        # Of a turn that comes twice, the longer counts.
        longest = {each.reflection_id: each for each in sorted(turns, key=lambda each: len(each.turn.events))}
        whole = {key: transcript_of(each, pipeline.redactor) for key, each in longest.items() if each.excerpt}
        batch = records[start : start + BATCH_SIZE]
        return patiently(partial(learn, store, batch, whole=whole), START_SECONDS).expired

    records = output.records
    return sum([await asyncio.to_thread(learn_batch, start) for start in range(0, len(records), BATCH_SIZE)])


def _announce(options: Options, store: Store, address: str) -> None:
    kept = f"All is kept in {store.name}." if options.db else "Nothing is kept; --db FILE would keep it."
    print(f"{counted(sum(issue_counts(store).values()), 'issue')} at {address}")
    print(f"Ctrl-C stops it. {kept}", flush=True)


COMMAND = Command(Options, run)
