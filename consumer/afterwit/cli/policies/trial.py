"""`afterwit policies test`"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import one_line, show, table
from afterwit.cli.trace_files import TraceFiles
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.critique.judgment import CLEAN, Judgment
from afterwit.errors import Stop
from afterwit.mining import MinedTurn
from afterwit.policies.loading import Policy, load_policies
from afterwit.policies.trial import Trial, TrialRow
from afterwit.runtime.stream import Pipeline
from afterwit.settings.assembly import AssemblySettings
from afterwit.settings.base import FileSettings, LogSettings, OutputSettings, Positional, Settings
from afterwit.settings.mining import MiningSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.settings.redaction import RedactionSettings

_COUNTS = "examined", "violations", "errors", "failed", "passed"


class TraceOptions(LogSettings, AssemblySettings, MiningSettings, RedactionSettings, FileSettings):
    pass


class PolicyFileOption(Settings):
    policy_file: Annotated[Path, Positional("POLICIES")] = Field(description="The policy file.")


class TestOptions(OutputSettings, TraceOptions, PolicyFileOption):
    """Show what each policy flags in past traces, beside their feedback. It needs no model."""


async def mine_files(
    options: TraceOptions,
    policies: Sequence[Policy],
    on_turn: Callable[[MinedTurn], None],
    on_feedback: Callable[[FeedbackRecord], None] = lambda _: None,
) -> TraceFiles:
    def judge(mined: MinedTurn) -> Judgment:
        on_turn(mined)
        return CLEAN

    shared = PipelineSettings.model_fields.keys() & TraceOptions.model_fields.keys()
    async with Pipeline(PipelineSettings(**options.model_dump(include=shared))) as pipeline:
        pipeline.use_policies(policies)
        files = TraceFiles(options.files, pipeline.redactor, options.max_record_bytes)
        async for output in files.outputs(pipeline, judge):
            for _, record in output.feedback:
                on_feedback(record)
    return files


async def test(options: TestOptions) -> int:
    configure_logs(options)
    policies = load_policies(options.policy_file)
    trial = Trial(policies)
    code = (await mine_files(options, policies, trial.add, trial.add_feedback)).finish()
    if not trial.turns:
        raise Stop("the files hold no turn")
    rows = trial.finish()
    if options.as_json:
        for row in rows:
            print(row.model_dump_json())
    else:
        cells = ([row.policy, *(f"{getattr(row, name):,}" for name in _COUNTS)] for row in rows)
        print(table(("policy", *_COUNTS), cells, _COUNTS))
        for row, policy in zip(rows, policies, strict=True):
            _show_details(row, policy)
    print(in_all(trial), file=sys.stderr)
    return code


def in_all(trial: Trial) -> str:
    turns = trial.by_feedback
    if not turns:
        return f"{counted(trial.turns, 'turn')}, none with feedback: read the flagged ones."
    failed, passed = (
        f"{turns[each, True]:,} of {turns[each, True] + turns[each, False]:,}" for each in (False, True)
    )
    return (
        f"{counted(trial.turns, 'turn')}. By feedback, the policies flag {failed} failed and {passed} passed."
    )


def _show_details(row: TrialRow, policy: Policy) -> None:
    if row.warnings or row.examples:
        print("\n" + one_line(f"{row.policy}: {policy.text}", 700))
    for warning in row.warnings:
        show(one_line(f"! {warning}", 500))
    for each in row.examples:
        feedback = {True: "passed", False: "failed", None: "no feedback"}[each.passed]
        print(
            "  "
            + one_line(
                f"{each.trace_id} ({feedback}) step {each.step}: {each.tool or 'reply'} {each.quote or ''}"
            )
        )


SUBCOMMANDS = {"test": Command(TestOptions, test)}
