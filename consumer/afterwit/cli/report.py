"""`afterwit report`."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.terminal import one_line
from afterwit.contracts.period import read_time
from afterwit.contracts.report import IssueRateChange, RateChange, Report, Side
from afterwit.errors import Stop
from afterwit.learning.issues.causes import describe_agreement
from afterwit.learning.rates import describe
from afterwit.learning.report import (
    FAILED_BY,
    TRENDS,
    describe_basis,
    describe_difference,
    greatest_first,
    period_reports,
    release_report,
)
from afterwit.settings.base import CommandLineOnly, OutputSettings, Values
from afterwit.settings.lessons import StoreSettings
from afterwit.store.database import Store

_LISTED = 10


class Options(OutputSettings, StoreSettings):
    """Say in Markdown how each agent did in the last week, or compare two releases of one."""

    agent: Annotated[str | None, CommandLineOnly()] = Field(None, description="Only this agent.")
    since: Annotated[str | None, CommandLineOnly()] = Field(
        None, description="A time, or as in 3d for three days ago. By default, a week before the newest turn."
    )
    releases: Annotated[tuple[str, str] | None, CommandLineOnly(), Values(("OLD", "NEW"))] = Field(
        None, description="Compare these two releases."
    )


def run(options: Options) -> int:
    if options.releases and options.since:
        raise Stop("--releases compares all the turns of both, so it takes no --since")
    since = None if options.since is None else read_time(options.since, time.time())
    if options.since is not None and not (since is not None and 0 <= since <= time.time()):
        raise Stop(
            f"--since takes a past time, as in 2026-03-01 or 3d for three days ago, not {options.since!r}"
        )
    with Store(options.db, create=False) as store:
        if options.releases:
            reports = [release_report(store, options.agent, *options.releases)]
        else:
            reports = period_reports(store, options.agent, since)
    if not reports:
        print("No agent has a turn in that time.", file=sys.stderr)
    elif options.as_json:
        print(*(report.model_dump_json() for report in reports), sep="\n")
    else:
        print(*(block for report in reports for block in _blocks(report)), sep="\n\n")
    return 0


def _blocks(report: Report) -> Iterator[str]:
    before, after = report.before, report.after
    names = (
        (_code(before.release), _code(after.release))
        if before.release and after.release
        else ("Before", "Now")
    )
    subject = f"{names[1]} against {names[0]}" if after.release else _period(after)
    earlier = f"in {names[0]}" if after.release else "in the period before"
    yield f"# {_code(report.agent)}: {subject}"
    yield f"**{report.verdict.capitalize()}.** Turns: {after.turns:,}, and {before.turns:,} {earlier}."
    if report.failed:
        rows = (
            (FAILED_BY[each.after.examined_by], *_rates(each), describe_difference(each))
            for each in report.failed
        )
        yield _table(("Failed turns", *names, "Difference"), rows)
    yield describe_basis(report)
    if report.agreement:
        yield describe_agreement(report.agreement)
    for change, heading in TRENDS.items():
        if issues := [each for each in report.issues if each.change == change]:
            yield f"## {heading}"
            yield from _issues(issues, names)


def _issues(issues: list[IssueRateChange], names: tuple[str, str]) -> Iterator[str]:
    issues = greatest_first(issues)
    rows = ((each.issue_id, _code(each.title), each.state, *_rates(each)) for each in issues[:_LISTED])
    yield _table(("Id", "Issue", "State", *names), rows)
    if len(issues) > _LISTED:
        yield f"… and {len(issues) - _LISTED:,} more; `--json` lists them."


def _rates(change: RateChange) -> tuple[str, str]:
    return describe(change.before), describe(change.after)


def _period(side: Side) -> str:
    return f"{side.since:%Y-%m-%d %H:%M} to {side.until:%Y-%m-%d %H:%M} UTC"


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = header, ("---",) * len(header), *rows
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _code(text: str) -> str:
    """Trace text stays text: within backticks, Markdown makes no link, image or mention of it."""
    return "`" + one_line(text).replace("`", "'").replace("\\|", "\\ |") + "`"


COMMAND = Command(Options, run)
