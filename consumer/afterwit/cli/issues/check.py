"""`afterwit issues export` and `check`."""

import json
import sys
from collections import defaultdict
from typing import Any

from afterwit.cli.display import counted
from afterwit.cli.issues.look import IssueOptions
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import one_line
from afterwit.cli.trace_files import FileSettings, TraceFiles
from afterwit.errors import Stop
from afterwit.learning.issues.catalog import agents_and_releases
from afterwit.learning.issues.regression_tests import cases_of, resolved_issues_in
from afterwit.settings.base import LogSettings, OutputSettings
from afterwit.settings.lessons import StoreSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.store.database import Store

_TRACES_NAMED = 5


class CaseOptions(OutputSettings, IssueOptions):
    """Print an issue's example turns as test cases, one JSON object a line."""


class CheckOptions(LogSettings, PipelineSettings, OutputSettings, StoreSettings, FileSettings):
    """Exit 1 if a resolved issue is in these traces, and else 0. It changes nothing."""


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
    from afterwit.runtime.stream import Pipeline

    configure_logs(options)
    found: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"seen": 0, "trace_ids": []})
    turns, agents = 0, set[str]()
    with Store(options.db, create=False) as store:
        known = agents_and_releases(store)
        async with Pipeline(options) as pipeline:
            files = TraceFiles(options.files, pipeline.redactor, options.max_record_bytes)
            async for output in files.outputs(pipeline):
                turns += len(output.reflections)
                agents.update(reflection.agent for reflection in output.reflections)
                for issue, sighting in resolved_issues_in(store, output.reflections):
                    row = found[issue.issue_id]
                    row |= {
                        name: getattr(issue, name)
                        for name in ("issue_id", "agent", "title", "tool", "resolved_in")
                    }
                    row |= {"seen": row["seen"] + 1, "error": sighting.error}
                    row["trace_ids"] = [*row["trace_ids"], sighting.reflection.telemetry_ref.trace_id][
                        :_TRACES_NAMED
                    ]
    for row in found.values():
        where = f"{counted(row['seen'], 'turn')}, such as {', '.join(row['trace_ids'])}"
        line = one_line(f"{row['issue_id']} is back in {row['agent']}: {row['title']} ({where})", 1200)
        print(json.dumps({"schema_version": 1} | row) if options.as_json else line)
    unread = files.finish()
    if not (turns or unread):
        raise Stop("the files hold no turn, so nothing was checked")
    if not found and (unknown := ", ".join(sorted(agents - known.keys()))):
        note = f"The store has no issue of {unknown}: do the tests use the agent's production name?"
        print(one_line(note, 500), file=sys.stderr)
    print(f"{counted(len(found), 'resolved issue')} in {counted(turns, 'turn')}.", file=sys.stderr)
    return 1 if found else unread
