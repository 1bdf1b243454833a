"""`afterwit issues export` and `check`."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.issues.look import IssueOptions
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import one_line
from afterwit.learning.issues.cases import cases_of
from afterwit.learning.issues.causes import is_named
from afterwit.learning.issues.regression_tests import Check, Found
from afterwit.mining import MinedTurn
from afterwit.settings.base import CommandLineOnly, FileSettings, LogSettings, OutputSettings
from afterwit.settings.lessons import StoreSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.store.database import Store


class CaseOptions(OutputSettings, IssueOptions):
    """Print an issue's example turns as test cases, one JSON object a line."""


class CheckOptions(LogSettings, PipelineSettings, OutputSettings, StoreSettings, FileSettings):
    """Exit 1 if a resolved issue is in these traces, and 2 if it could not look. It changes nothing."""

    fail_on_new: bool = Field(False, description="Also exit 1 for an issue that the store does not have.")
    issue: Annotated[str | None, CommandLineOnly()] = Field(
        None, description="Look for this issue instead, even if it is not resolved."
    )


def export(options: CaseOptions) -> int:
    with Store(options.db, create=False) as store:
        cases = cases_of(store, options.issue_id)
    for case in cases:
        print(case.model_dump_json())
    if bare := sum(case.request is None for case in cases):
        print(
            f"{bare} of {counted(len(cases), 'case')} lack a request: their records had none in an excerpt.",
            file=sys.stderr,
        )
    return 0


async def check(options: CheckOptions) -> int:
    # `issues export` starts without these.
    from afterwit.cli.known_causes import add_causes
    from afterwit.cli.trace_files import TraceFiles
    from afterwit.critique.judge import Pending
    from afterwit.critique.judgment import CLEAN, Judgment
    from afterwit.runtime.stream import Pipeline

    configure_logs(options)
    with Store(options.db, create=False) as store:
        checked = Check(store, options.fail_on_new, options.issue)
        async with Pipeline(options.model_copy(update={"critique": "all"})) as pipeline:
            checked.given_policies = {each.id for each in pipeline.policies}
            add_causes(options, pipeline.judge, store)
            for issue in filter(is_named, checked.causes):
                pipeline.judge.causes.add(issue.turn_agent, issue.title, issue.seen, pinned=True)

            def judge(mined: MinedTurn) -> Judgment | Pending:
                is_needed = options.fail_on_new or mined.agent in checked.agents_for_the_model
                return pipeline.judge.judge(mined) if is_needed else CLEAN

            files = TraceFiles(options.files, pipeline.redactor, options.max_record_bytes)
            async for output in files.outputs(pipeline, judge):
                checked.add(output.reflections)
    for found in checked.found.values():
        print(json.dumps({"schema_version": 1} | asdict(found)) if options.as_json else _line(found))
    unreadable = files.finish()
    if unknown := ", ".join(checked.unknown_agents()):
        note = f"The store has no turn of {unknown}: do the tests use the agent's production name?"
        print(one_line(note, 500), file=sys.stderr)
    blind_spots = list(checked.blind_spots(bool(options.model)))
    for reason in blind_spots:
        print(one_line(f"afterwit: not checked: {reason}", 500), file=sys.stderr)
    new = sum(found.issue_id is None for found in checked.found.values())
    back, kind = len(checked.found) - new, "issue" if options.issue else "resolved issue"
    issues = f"{counted(back, kind) if back else f'No {kind}'} {'are' if back > 1 else 'is'} back"
    issues += f", with {counted(new, 'new issue')}," if options.fail_on_new else ""
    if checked.found or not blind_spots:
        print(f"{issues} in {counted(checked.turns.total(), 'turn')}.", file=sys.stderr)
    return 1 if checked.found else 2 if blind_spots else unreadable


def _line(found: Found) -> str:
    news = f"{found.issue_id} is back" if found.issue_id else "New"
    where = f"{counted(found.seen, 'turn')}, such as {', '.join(found.trace_ids)}"
    return one_line(f"{news} in {found.agent}: {found.title} ({where})", 1200)


SUBCOMMANDS = {"export": Command(CaseOptions, export), "check": Command(CheckOptions, check)}
