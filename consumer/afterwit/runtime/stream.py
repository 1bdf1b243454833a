"""Records in, reflections out: the path that `run`, `reflect` and `replay` share."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Final, Self

from afterwit.contracts.dead_letter import LATE, DeadLetter
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.reflection import Reflection
from afterwit.critique.judge import Judge, Pending
from afterwit.critique.judgment import Judgment, reflection_of
from afterwit.errors import Unreadable
from afterwit.ingest.gaps import Gap, GapLog
from afterwit.mining import MinedTurn, Miner, was_reported_failed
from afterwit.mining.ranking import load_ranker
from afterwit.policies.checking import check_turn
from afterwit.policies.loading import Policy, load_policies
from afterwit.runtime.backlog import Backlog
from afterwit.runtime.metrics import Metrics
from afterwit.runtime.publishing import dead_letter, feedback_record
from afterwit.runtime.reading import Reading, TurnReader
from afterwit.settings.pipeline import PipelineSettings
from afterwit.text.redaction import Redactor
from afterwit.text.watched_file import WatchedFile
from afterwit.turns.assembly import Assembler, Buffer, GivenFeedback, limit_open_turns
from afterwit.turns.checkpoint import Checkpoint
from afterwit.turns.feedback import UnknownScale
from afterwit.turns.records import PlainRecord, Record
from afterwit.turns.turn import Turn

log = logging.getLogger(__name__)

# Policies can take most of a second on one turn. After this much CPU, heartbeats get a moment to go out.
_LONGEST_STRETCH: Final = 0.5
_BREATH_SECONDS: Final = 0.01


class Pipeline:
    """What all of a process's streams share, and the bounds on them together."""

    def __init__(self, settings: PipelineSettings, *, dry_run: bool = False) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.redactor = Redactor.of(settings)
        self.miner = Miner(settings, self.redactor)
        self.ranker_file = WatchedFile("--ranker", settings.ranker, load_ranker) if settings.ranker else None
        self.policy_file = (
            WatchedFile("--policies", settings.policies, load_policies) if settings.policies else None
        )
        self.policies: Sequence[Policy] = []
        self.judge = Judge(settings, self.redactor, self.metrics, dry_run=dry_run)
        self.assemblers: set[Assembler] = set()
        self.gives_turns = False
        """Whether each output also holds the turns themselves."""
        self.gaps = GapLog()
        self.scales = settings.score_scales
        self.backlog = Backlog(settings, self.judge.audits)
        self._unchecked_bytes = 0
        self.metrics.open_turns.set_function(lambda: sum(each.open_turns for each in self.assemblers))
        self.metrics.open_bytes.set_function(lambda: sum(each.open_bytes for each in self.assemblers))
        self.metrics.backlog.set_function(self.backlog.__len__)
        self.metrics.auditing.set(bool(settings.model) and settings.critique != "failures")
        self.follow_files()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.judge.aclose()

    def follow_files(self) -> None:
        if self.ranker_file:
            self.miner.ranker = self.ranker_file.current()
        if self.policy_file:
            if (policies := self.policy_file.current()) is not self.policies:
                self.use_policies(policies)
            self.metrics.policy_file_broken.set(self.policy_file.is_broken)

    def use_policies(self, policies: Sequence[Policy]) -> None:
        self.policies, self.miner.check_policies = policies, partial(check_turn, policies)
        self.metrics.expect_policies(each.id for each in policies)

    def judge_in_time(self, mined: MinedTurn) -> Judgment | Pending:
        calls = self.backlog.calls_for(was_reported_failed(mined))
        return self.judge.judge(mined, calls, self.backlog.takes_audits)

    def limit_open_turns(self, growth: int) -> None:
        """Adding them all up takes time with many partitions, so it waits until they have grown a little."""
        self._unchecked_bytes += max(0, growth)
        if self._unchecked_bytes >= min(self.settings.max_open_bytes // 256, 1 << 20):
            self._unchecked_bytes = 0
            limit_open_turns(self.assemblers, self.settings.max_open_bytes)


@dataclass(slots=True)
class Output:
    reflections: list[Reflection] = field(default_factory=list)
    end_times: list[float] = field(default_factory=list)
    """For each reflection, the time of its turn's last record."""
    turns: list[MinedTurn] = field(default_factory=list)
    """One for each reflection, if the pipeline `gives_turns`."""
    feedback: list[tuple[int, FeedbackRecord]] = field(default_factory=list)
    """Feedback that came outside its turn, each with its offset."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def records(self) -> list[Reflection | FeedbackRecord]:
        """For a terminal or a file, which takes both kinds."""
        return [*self.reflections, *(record for _, record in self.feedback)]

    def __len__(self) -> int:
        return len(self.reflections) + len(self.feedback) + len(self.dead_letters)


class Stream:
    """One partition, or a run of files. Its state lasts for one ownership, and is dropped on any error."""

    def __init__(
        self,
        pipeline: Pipeline,
        checkpoint: Checkpoint,
        topic: str | None = None,
        partition: int = 0,
        *,
        always_wait: bool = False,
        select: Callable[[Buffer, Turn], bool] | None = None,
        judge: Callable[[MinedTurn], Judgment | Pending] | None = None,
    ) -> None:
        self.assembler = Assembler(
            pipeline.settings, pipeline.miner.is_failure, checkpoint, always_wait=always_wait
        )
        self._output = Output()
        self._pipeline = pipeline
        self._topic = topic
        self._partition = partition
        self._reader = TurnReader(pipeline.miner, topic, partition, select)
        self._read_ahead: deque[Reading] = deque()
        """One for each of the first buffers in `assembler.ended`."""
        self._judge = judge or pipeline.judge_in_time
        self._judging: set[Pending] = set()

    async def __aenter__(self) -> Self:
        self._pipeline.assemblers.add(self.assembler)
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._pipeline.assemblers.discard(self.assembler)
        for task in self._judging:
            task.cancel()
        await asyncio.gather(*self._judging, return_exceptions=True)

    @property
    def ready(self) -> int:
        """How many records `take` would give."""
        return len(self._output)

    @property
    def is_judging(self) -> bool:
        return bool(self._judging)

    @property
    def must_wait(self) -> bool:
        """Whether to call `progress` and not `feed`, as the model's backlog or costly policies demand."""
        return self._pipeline.backlog.pauses_reading or self._has_unjudged()

    def _has_unjudged(self) -> bool:
        return bool(self.assembler.ended) and not self.assembler.restoring

    def feed(self, records: Sequence[Record], position: int, now: float, waited: float | None = None) -> None:
        """`waited` is the time spent at the end of the input, if these records reach it."""
        held = self.assembler.open_bytes
        self.assembler.add(records, now)
        self.assembler.skip_to(position)
        if waited is not None:
            self.assembler.wait(waited)
        self._pipeline.limit_open_turns(self.assembler.open_bytes - held)
        self._reflect_on_ended()

    def expire_as_of(self, now: float) -> None:
        self.assembler.expire_as_of(now)
        self._reflect_on_ended()

    async def progress(self, timeout: float) -> None:
        """Waits up to `timeout` seconds for a critique to finish, and goes on with the ended turns."""
        backlog = self._pipeline.backlog
        if backlog.pauses_reading or not self._has_unjudged():
            backlog.progressed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await backlog.progressed.wait()
        elif self._pipeline.policy_file:
            await asyncio.sleep(_BREATH_SECONDS)
        self._reflect_on_ended()

    async def finishing(self) -> AsyncIterator[None]:
        """For input that has run out: yields whenever there may be output, until all is judged."""
        self._reflect_on_ended()
        while self._judging or self._has_unjudged():
            yield
            if self._judging or self._has_unjudged():
                await self.progress(1)
        yield

    def take(self) -> tuple[Output, Checkpoint]:
        """What is ready to publish, and the checkpoint that accounts for exactly that."""
        return self.take_output(), self.assembler.checkpoint()

    def take_output(self) -> Output:
        self._take_loose_records()  # Another stream's need of room may have ended a buffer here.
        output, self._output = self._output, Output()
        if not self.assembler.restoring:
            output.counts.update(self.assembler.counts)
            self.assembler.counts.clear()
        return output

    def _reflect_on_ended(self) -> None:
        assembler = self.assembler
        if assembler.restoring:
            return
        self._pipeline.follow_files()
        backlog, done = self._pipeline.backlog, 0
        until = self._pipeline.policy_file and time.thread_time() + _LONGEST_STRETCH
        for buffer in assembler.ended:
            if backlog.pauses_reading or (until and done and time.thread_time() > until):
                break
            if not self._read_ahead:
                self._read_ahead += self._reader.read_some(islice(assembler.ended, done, None))
            done += 1
            reading = self._read_ahead.popleft()
            try:
                self._reflect(buffer, reading)
            except Exception as error:
                self._give_up(buffer, reading, error)
            buffer.records = []
        del assembler.ended[:done]
        self._take_loose_records()

    def _take_loose_records(self) -> None:
        """Those that are part of no turn. Without a topic, late ones are only counted."""
        for record, problem in self.assembler.unreadable:
            if self._topic or problem.cause != LATE:
                self._reject(record, problem)
        self.assembler.unreadable.clear()
        given, self.assembler.feedback = self.assembler.feedback, []
        for each in given:
            self._record(each)

    def _record(self, given: GivenFeedback) -> None:
        received_at = given.time if self._topic else None
        try:
            record = feedback_record(
                given.value, self._pipeline.redactor, given.offset, received_at, self._pipeline.scales
            )
        except UnknownScale as unknown:
            if given.place != "handed_back":
                self._output.counts["gap_unknown_scale"] += 1
                self._pipeline.gaps.warn(Gap("unknown_scale", unknown.name))
        except Unreadable as problem:
            if given.place != "handed_back":  # That one was rejected when it came.
                self._reject(PlainRecord(given.offset, 0, given.value), problem)
        else:
            if given.place == "in_turn":
                self._output.counts["feedback_in_turn"] += 1
            else:
                self._output.feedback.append((given.offset, record))

    def _reflect(self, buffer: Buffer, reading: Reading) -> None:
        gaps, mined = reading.gaps, reading.mined
        if gaps:
            self._output.counts.update({f"gap_{gap.kind}" for gap in gaps})
            for gap in sorted(gaps):
                self._pipeline.gaps.warn(gap)
        if reading.system_turns:
            self._output.counts["system"] += reading.system_turns
        if reading.error:
            raise reading.error
        judgments = [self._judge(each) for each in mined]
        if len(ready := [each for each in judgments if isinstance(each, Judgment)]) == len(mined):
            self._release(buffer, reading, ready)
        else:
            self._await_judgments(buffer, reading, judgments)

    def _await_judgments(self, buffer: Buffer, reading: Reading, judgments: list[Judgment | Pending]) -> None:
        self._pipeline.backlog.add(buffer, buffer.size)
        tasks = [each for each in judgments if not isinstance(each, Judgment)]
        self._judging.update(tasks)

        def finished(task: Pending) -> None:
            self._judging.discard(task)
            if not self._judging.isdisjoint(tasks):
                return
            self._pipeline.backlog.remove(buffer, buffer.size)
            if any(each.cancelled() for each in tasks):
                return
            try:
                self._release(
                    buffer,
                    reading,
                    [each if isinstance(each, Judgment) else each.result() for each in judgments],
                )
            except Exception as error:
                self._give_up(buffer, reading, error)

        for task in tasks:
            task.add_done_callback(finished)

    def _release(self, buffer: Buffer, reading: Reading, judgments: list[Judgment]) -> None:
        reflections = list(map(reflection_of, reading.mined, judgments))
        self._let_go(buffer, reading)
        self._output.reflections += reflections
        self._output.end_times += [buffer.last_seen] * len(reflections)
        if self._pipeline.gives_turns:
            self._output.turns += reading.mined

    def _give_up(self, buffer: Buffer, reading: Reading, error: BaseException) -> None:
        """A defect that one turn brings out must not wedge the partition behind it."""
        log.error("could not reflect on a turn", exc_info=error, extra={"trace_id": buffer.trace_id})
        detail = f"{type(error).__name__} in the turn of offsets {buffer.first_offset}-{buffer.last_offset}"
        record = PlainRecord(buffer.first_offset, 0, None, buffer.trace_id.encode())
        self._reject(record, Unreadable("internal_error", detail))
        self._let_go(buffer, reading)

    def _let_go(self, buffer: Buffer, reading: Reading) -> None:
        """Until now a crash would have the buffer read again, so what is in none of its turns waits too."""
        if reading.late:
            self.assembler.reject_as_late(buffer, reading.late)
        self.assembler.feedback += reading.feedback
        self.assembler.release(buffer)

    def _reject(self, record: Record, problem: Unreadable) -> None:
        letter = dead_letter(self._topic or "", self._partition, record, problem, self._pipeline.redactor)
        self._output.dead_letters.append(letter)
