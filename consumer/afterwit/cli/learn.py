"""`afterwit learn`."""

import asyncio
import logging
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, get_args

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.logs import configure_logs
from afterwit.cli.pipes import is_pipe, timely_batches
from afterwit.cli.problems import ProblemReport
from afterwit.cli.signals import until_signalled
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.issues import IssueState
from afterwit.contracts.reflection import Reflection
from afterwit.errors import Stop
from afterwit.learning.issues.catalog import issue_counts
from afterwit.learning.issues.states import set_rules
from afterwit.learning.lessons.catalog import shelf_counts
from afterwit.learning.metrics import LearnMetrics
from afterwit.learning.turns.feedback import count_unjoined
from afterwit.settings.base import CommandLineOnly, LogSettings, Positional
from afterwit.settings.consumer import OutputTopicSettings
from afterwit.settings.issues import WebhookSettings
from afterwit.settings.kafka import KafkaSettings
from afterwit.settings.lessons import LearningRules, StoreSettings
from afterwit.settings.pipeline import LateCritiqueSettings
from afterwit.store.database import START_SECONDS, Store, StoreUnavailable, patiently

if TYPE_CHECKING:
    from afterwit.kafka import Cluster
    from afterwit.runtime.late_critique import KafkaLateCritic

log = logging.getLogger(__name__)

# A file can be learned again, so its learner need not wait for the store for ever.
_OUTAGE_SECONDS = 3600
_PIPE_SECONDS = 0.5
_RESULTS = {
    "counted": "counted",
    "clean": "clean",
    "repeated": "learned before",
    "grown": "longer than before",
    "forgotten": "erased by `forget`",
    "feedback": "record(s) of feedback",
    "unreadable": "unreadable",
    "ignored": "lines of other text passed over",
}


class Options(
    LogSettings,
    LateCritiqueSettings,
    OutputTopicSettings,
    KafkaSettings,
    WebhookSettings,
    LearningRules,
    StoreSettings,
):
    """Group reflections into issues and lessons, and keep them in the store. It reads files, or else Kafka.

    On Kafka, give it the --redact patterns of `run`, so that it can keep whole turns.
    With --model, it also explains the turns that looked clean and were later reported as failed.
    """

    files: Annotated[tuple[str, ...], Positional("FILE")] = Field(
        (),
        description="Reflections and feedback, as `reflect --json` prints them; - is standard input. "
        "With no FILE, piped input is read unless you name Kafka.",
    )
    group: str = Field("afterwit", min_length=1, max_length=200, description="The group of `run`.")
    drain: bool = Field(False, description="Exit once all that the topics hold now is learned.")
    reread: Annotated[bool, CommandLineOnly()] = Field(
        False, description="Read the topics from their start. No turn is counted twice."
    )
    metrics_host: str = Field("127.0.0.1", description="The address for --metrics-port.")
    metrics_port: int = Field(
        0,
        ge=0,
        le=65535,
        description="While following Kafka, serves /metrics, /healthz and /readyz; 0 is off.",
    )


def run(options: Options) -> int:
    configure_logs(options)
    files = options.files or (("-",) if _reads_a_pipe(options) else ())
    with patiently(lambda: Store(options.db), START_SECONDS) as store:
        set_rules(store, options)
        metrics, webhook = LearnMetrics(store), None
        if options.webhook:
            from afterwit.learning.notices.webhook import Webhook

            webhook = Webhook(store, options, lambda result: metrics.posts.labels(result).inc())
        # A pipe may stay open for as long as a topic does.
        with (
            webhook.in_background() if webhook and (not files or any(map(is_pipe, files))) else nullcontext()
        ):
            turns = _learn_files(store, files) if files else asyncio.run(_follow(store, options, metrics))
        if webhook and (files or options.drain) and (left := patiently(webhook.flush, _OUTAGE_SECONDS)):
            print(
                f"The webhook has yet to take {left:,} of the notices; the next `learn` sends them.",
                file=sys.stderr,
            )
        # It may have been told to stop while the store is away.
        with suppress(StoreUnavailable):
            _summarize(store, turns)
    return 2 if turns["unreadable"] else 0


def _summarize(store: Store, turns: Counter[str]) -> None:
    if 0 < turns.total() == turns["unreadable"] + turns["ignored"]:
        raise Stop("no reflection could be read")
    shelves, issues, unjoined = shelf_counts(store), issue_counts(store), count_unjoined(store)
    counts = ", ".join(f"{turns[result]:,} {words}" for result, words in _RESULTS.items() if turns[result])
    states = ", ".join(f"{issues[state]:,} {state}" for state in get_args(IssueState) if state in issues)
    waiting = f" Feedback whose trace or turn is unknown so far: {unjoined:,}." if unjoined else ""
    expired = f" Turns removed, since --window-days had passed: {turns['expired']:,}." * bool(
        turns["expired"]
    )
    print(
        f"Reflections: {counts or 'none'}.{waiting}{expired} Issues: {states or 'none'}. "
        f"Lessons: {shelves['queue']} ready for review, {shelves['candidates']} not ready, "
        f"{shelves['people']} for people, {shelves['active']} active.",
        file=sys.stderr,
    )


def _reads_a_pipe(options: Options) -> bool:
    """A service often has a pipe for its input too, so any setting for Kafka wins."""
    if options.model_fields_set & {
        *KafkaSettings.model_fields,
        "output",
        "feedback_output",
        "drain",
        "reread",
        "metrics_port",
    }:
        return False
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _learn_files(store: Store, files: tuple[str, ...]) -> Counter[str]:
    from afterwit.ingest.files import FileProblem
    from afterwit.ingest.reflections import read_published
    from afterwit.learning.learn import BATCH_SIZE, learn

    turns: Counter[str] = Counter()
    problems = ProblemReport()

    def readable(name: str) -> Iterator[Reflection | FeedbackRecord]:
        for found in read_published(name):
            if not isinstance(found, FileProblem):
                yield found
            elif found.ignorable:
                turns["ignored"] += 1
            else:
                turns["unreadable"] += 1
                problems.add(f"skipped {found}")

    def batches(name: str) -> Iterator[list[Reflection | FeedbackRecord]]:
        records = readable(name)
        if is_pipe(name):
            return filter(None, timely_batches(records, lambda _: 1 / BATCH_SIZE, _PIPE_SECONDS))
        return iter(lambda: list(islice(records, BATCH_SIZE)), [])

    for name in files:
        for batch in batches(name):
            learned = patiently(partial(learn, store, batch), _OUTAGE_SECONDS)
            turns.update(learned.turns, feedback=learned.feedback.total(), expired=learned.expired)
    return turns


async def _follow(store: Store, options: Options, metrics: LearnMetrics) -> Counter[str]:
    from afterwit.kafka import Cluster
    from afterwit.runtime.follow import Follower
    from afterwit.runtime.monitoring import monitoring
    from afterwit.runtime.whole_turns import WholeTurns

    cluster = Cluster(options)
    reflections = Follower(store, cluster, options.output, metrics)
    feedback = Follower(store, cluster, options.feedback_topic, metrics)
    metrics.connected.set_function(lambda: reflections.problem is None)
    metrics.lag.set_function(lambda: reflections.lag + feedback.lag)
    critic = _late_critic(store, cluster, options)
    if critic:
        metrics.registry.register(critic.metrics.registry)

    async def follow(_: asyncio.Event) -> None:
        monitor = monitoring(
            options.metrics_host, options.metrics_port, metrics.registry, lambda: reflections.problem
        )
        async with monitor, cluster:
            if options.reread:
                store.forget_positions(options.output)
                store.forget_positions(options.feedback_topic)
            followers = [reflections]
            # `replay` writes a topic of reflections with none of feedback beside it, if there is no feedback.
            if not options.drain or await cluster.find_partitions(options.feedback_topic):
                followers.append(feedback)
            try:
                async with asyncio.TaskGroup() as group:
                    reading = [group.create_task(each.run(options.drain)) for each in followers]
                    drained = asyncio.Event()
                    if critic:
                        group.create_task(critic.run(drained))
                    if options.excerpts != "off":
                        group.create_task(WholeTurns(store, cluster, options).run(drained))
                    await asyncio.wait(reading)
                    drained.set()
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None

    await until_signalled(follow, patience=0)
    return reflections.turns + feedback.turns


def _late_critic(store: Store, cluster: "Cluster", options: Options) -> "KafkaLateCritic | None":
    if not options.model:
        return None
    from afterwit.runtime.late_critique import KafkaLateCritic

    try:
        return KafkaLateCritic(store, cluster, options)
    except Stop as error:
        # The variable may be meant for `run` alone, whose key this process does not have.
        if options.model != os.environ.get("AFTERWIT_MODEL"):
            raise
        log.error("%s. The rules judge the turns that are reported as failed later", error)
        return None


COMMAND = Command(Options, run)
