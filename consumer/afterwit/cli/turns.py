"""`afterwit turns`."""

import sys
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from afterwit.cli.command import Command
from afterwit.cli.terminal import table
from afterwit.contracts.turns import TurnQuery, TurnSummary
from afterwit.errors import Stop
from afterwit.learning.turns.catalog import all_turns, turn_page
from afterwit.settings.base import CommandLineOnly, OutputSettings
from afterwit.settings.lessons import StoreSettings
from afterwit.store.database import Store
from afterwit.text.plain import storable

_LISTED = 20
_Filter = Annotated[str | None, CommandLineOnly()]


class ExportOptions(StoreSettings):
    """Print turns as JSON lines, each with all that the store keeps of it. The latest comes first."""

    search: _Filter = Field(None, description="The id of a trace, conversation or user; or else words.")
    agent: _Filter = Field(None, description="Only this agent's.")
    release: _Filter = Field(None, description="Only this release's.")
    issue: _Filter = Field(None, description="Only those that have this issue.")
    since: _Filter = Field(None, description="A time, or as in 3d for three days ago.")
    until: _Filter = Field(None, description="The same, for the end of the period.")
    show: Annotated[Literal["latest", "failed", "worth_a_look"], CommandLineOnly()] = Field(
        "latest", description="All; those reported as failed; or those with no feedback, by priority."
    )

    def query(self, limit: int = _LISTED) -> TurnQuery:
        given = self.model_dump(include=TurnQuery.model_fields.keys() - {"limit"}, exclude_none=True)
        try:
            return TurnQuery(**{name: storable(value) for name, value in given.items()}, limit=limit)
        except ValidationError as error:
            problem = error.errors()[0]
            flag = "".join(f"--{name}: " for name in problem["loc"])
            raise Stop(flag + problem["msg"].removeprefix("Value error, ")) from None


class ListOptions(OutputSettings, ExportOptions):
    """List turns, the latest first."""

    limit: Annotated[int | None, CommandLineOnly()] = Field(
        None, ge=1, le=500, description=f"How many to list; by default {_LISTED}, or with --json all."
    )


def list_all(options: ListOptions) -> int:
    with Store(options.db, create=False) as store:
        if options.as_json and not options.limit:
            for detail in all_turns(store, options.query()):
                print(detail.model_dump_json(include=set(TurnSummary.model_fields)))
            return 0
        page = turn_page(store, options.query(options.limit or _LISTED))
    if options.as_json:
        sys.stdout.writelines(f"{turn.model_dump_json()}\n" for turn in page.turns)
    elif not page.total:
        print("No turns.", file=sys.stderr)
    else:
        print(
            table(("trace", "time (UTC)", "agent", "feedback", "request", "finding"), map(_row, page.turns))
        )
        if page.total > len(page.turns):
            print(f"… and {page.total - len(page.turns):,} more; --limit or --json lists them.")
    return 0


def export(options: ExportOptions) -> int:
    with Store(options.db, create=False) as store:
        for turn in all_turns(store, options.query()):
            print(turn.model_dump_json())
    return 0


def _row(turn: TurnSummary) -> list[str]:
    time = f"{turn.timestamp:%Y-%m-%d %H:%M}" if turn.timestamp else ""
    feedback = {None: "", True: "passed", False: "failed"}[turn.passed]
    return [
        turn.trace_id,
        time,
        turn.agent,
        feedback,
        (turn.request or "")[:60],
        next(iter(turn.findings), ""),
    ]


SUBCOMMANDS = {"list": Command(ListOptions, list_all), "export": Command(ExportOptions, export)}
