"""`afterwit issues list` and `show`."""

import sys
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.terminal import one_line, table
from afterwit.contracts.issues import Issue, IssueDetail, IssueOrder, IssueQuery, IssueState, Rate
from afterwit.contracts.reflection import Scope
from afterwit.learning.issues.catalog import all_issues, issue_detail, issue_page
from afterwit.learning.issues.causes import describe_agreement
from afterwit.learning.rates import describe
from afterwit.settings.base import CommandLineOnly, OutputSettings, Positional
from afterwit.settings.issues import PeriodSettings, TraceLinkSettings
from afterwit.settings.lessons import StoreSettings
from afterwit.store.database import NoStore, Store
from afterwit.text.plain import storable

_LISTED = 20
_BARS = "▁▂▃▄▅▆▇█"
_MARKS = {
    "~": "~ is estimated from audited turns",
    "*": "* is of the turns with feedback",
    "?": "? is where no turn was examined",
    "_": "_ is where its agent had no turn",
}
_WHO_FIXES = {"agent": "the agent or its prompt", "tool": "the tool's author", "platform": "the operators"}


class IssueOptions(StoreSettings):
    issue_id: Annotated[str, Positional("ID")] = Field(description="The issue, by its id or the start of it.")


class IssueListOptions(PeriodSettings, OutputSettings, StoreSettings):
    """List issues, the worst first."""

    agent: Annotated[str | None, CommandLineOnly()] = Field(None, description="Only this agent's.")
    state: Annotated[IssueState | None, CommandLineOnly()] = Field(
        None, description="Only those in this state."
    )
    scope: Annotated[Scope | None, CommandLineOnly()] = Field(
        None, description="Only those that this party can fix."
    )
    release: Annotated[str | None, CommandLineOnly()] = Field(
        None, description="Count only this release's turns."
    )
    search: Annotated[str, CommandLineOnly()] = Field(
        "", max_length=200, description="Only those with these words."
    )
    sort: Annotated[IssueOrder, CommandLineOnly()] = Field(
        "harm", description="The order. harm puts what is happening now first."
    )
    limit: Annotated[int | None, CommandLineOnly()] = Field(
        None, ge=1, le=500, description=f"How many to list; by default {_LISTED}, or with --json all."
    )


class IssueShowOptions(TraceLinkSettings, OutputSettings, IssueOptions):
    """Show an issue: its rate in each release, whether its fix worked, examples and history."""


class BriefOptions(IssueOptions):
    """Print an issue as Markdown for a coding assistant, with the commands that prove its fix."""


def list_all(options: IssueListOptions) -> int:
    given = options.model_dump(include=set(IssueQuery.model_fields) - {"limit"}, exclude_none=True)
    query = IssueQuery(
        **{name: storable(value) if isinstance(value, str) else value for name, value in given.items()},
        limit=options.limit or _LISTED,
    )
    try:
        store = Store(options.db, create=False)
    except NoStore as absent:
        # Not an error: a learner may be about to create it.
        print(absent, file=sys.stderr)
        return 0
    with store:
        if options.as_json:
            for issue in issue_page(store, query).issues if options.limit else all_issues(store, query):
                print(issue.model_dump_json())
            return 0
        page = issue_page(store, query)
    if not page.total:
        print("No issues.", file=sys.stderr)
        return 0
    rows = [
        (
            each.issue_id,
            each.state,
            each.agent,
            f"{each.seen:,}",
            _rate(each.overall),
            f"{each.reported:,}",
            _bars(each),
            each.title,
        )
        for each in page.issues
    ]
    print(
        table(
            ("id", "state", "agent", "turns", "rate", "reported", "trend", "issue"),
            rows,
            ("turns", "rate", "reported"),
        )
    )
    if marks := [note for mark, note in _MARKS.items() if any(mark in row[4] + row[6] for row in rows)]:
        print("; ".join(marks) + ".")
    if query.sort == "harm" and any(each.lately for each in page.issues):
        print("Escalating issues come first, and then those that did most harm in the last three days.")
    if page.total > len(rows):
        print(f"… and {page.total - len(rows):,} more; --limit or --json lists them.")
    return 0


def show(options: IssueShowOptions) -> int:
    with Store(options.db, create=False) as store:
        issue = issue_detail(store, options.issue_id, options.trace_url)
    if options.as_json:
        print(issue.model_dump_json())
        return 0
    print(one_line(issue.title))
    for line in filter(None, _facts(issue)):
        print("  " + one_line(line, 1200))
    if issue.releases:
        rows = [
            (
                each.version,
                f"{each.turns:,}",
                f"{each.seen:,}",
                f"{each.examined:,}",
                "unknown" if each.rate is None else f"{each.rate:.1%}",
                "" if each.rate is None else "{:.1%} to {:.1%}".format(*each.interval),
            )
            for each in issue.releases
        ]
        header = "release", "turns", "seen", "examined", "rate", "95% interval"
        print("\n" + table(header, rows, header[1:-1]))
    sections = {
        f"Proposal, for {_WHO_FIXES[issue.scope]}": [issue.proposal] if issue.proposal else [],
        "Examples (see them with `afterwit serve` or, from Kafka, `afterwit explain ID`)": [
            f"{each.reflection_id} · {each.trace_url or 'trace ' + each.trace_id}: {each.error}"
            for each in issue.examples
        ],
        "History": [
            f"{each.at:%Y-%m-%d %H:%M} UTC, {each.action} by {each.by}"
            + (f": {each.detail}" if each.detail else "")
            for each in issue.history
        ],
    }
    for heading, lines in sections.items():
        if lines:
            print(f"\n{heading}", *("  " + one_line(line, 1200) for line in lines), sep="\n")
    return 0


def brief(options: BriefOptions) -> int:
    from afterwit.learning.issues.brief import brief_of

    with Store(options.db, create=False) as store:
        print(brief_of(store, options.issue_id), end="")
    return 0


def state_of(issue: Issue) -> str:
    if not issue.resolved_in:
        return issue.state
    return f"{'' if issue.state == 'resolved' else 'regressed, after it was '}resolved in {issue.resolved_in}"


def _facts(issue: IssueDetail) -> list[str | None]:
    cost = f"Seen in {issue.seen:,} turn{'s' * (issue.seen != 1)}"
    cost += f", {issue.reported:,} of them reported as failed." if issue.reported else "."
    if issue.wasted_tokens or issue.wasted_cost_usd:
        cost += f" Wasted: {issue.wasted_tokens:,} tokens" + (
            f", ${issue.wasted_cost_usd:,.4f}." if issue.wasted_cost_usd else "."
        )
    times = (
        issue.first_seen
        and f"From {issue.first_seen:%Y-%m-%d %H:%M} to {issue.last_seen:%Y-%m-%d %H:%M} UTC  {_bars(issue)}"
    )
    return [
        f"{issue.issue_id} · {issue.agent} · {state_of(issue)}",
        cost,
        f"Rate: {describe(issue.overall)}.",
        *(issue.policy_detail.notes if issue.policy_detail else ()),
        times or None,
        issue.lately and f"Lately: {issue.lately}.",
        issue.fix.detail if issue.fix else None,
        describe_agreement(issue.agreement) if issue.agreement else None,
        *(
            f"Merged into it: {key} {title}"
            for key, title in zip(issue.merged, issue.merged_titles, strict=True)
        ),
        issue.lesson_id and f"Its lesson: `afterwit lessons show {issue.lesson_id}`",
    ]


def _rate(rate: Rate) -> str:
    if rate.rate is None:
        return "?"
    return {"audit": "~{:.1%}", "feedback": "{:.1%}*"}.get(rate.examined_by, "{:.1%}").format(rate.rate)


def _bars(issue: Issue) -> str:
    pairs = [sum(issue.trend[start : start + 2]) for start in range(0, len(issue.trend), 2)]
    unknown = {period // 2 for period in issue.trend_unknown}
    silent = {at // 2 for at in issue.trend_silent if at ^ 1 in issue.trend_silent}
    gaps = dict.fromkeys(silent, "_") | dict.fromkeys(unknown, "?")
    bars = (
        _BARS[(len(_BARS) - 1) * seen // max(pairs)] if seen else gaps.get(at, "·")
        for at, seen in enumerate(pairs)
    )
    return "".join(bars) if any(pairs) else ""


SUBCOMMANDS = {
    "list": Command(IssueListOptions, list_all),
    "show": Command(IssueShowOptions, show),
    "brief": Command(BriefOptions, brief),
}
