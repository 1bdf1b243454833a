"""`afterwit policies draft`"""

import sys
from typing import Annotated, Any, Final, TextIO

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.logs import configure_logs
from afterwit.cli.pipes import is_pipe
from afterwit.cli.policies.trial import TraceOptions, in_all, mine_files
from afterwit.cli.terminal import one_line
from afterwit.errors import Stop
from afterwit.learning.issues.cases import cases_of
from afterwit.learning.issues.catalog import find
from afterwit.llm.model import Model
from afterwit.mining import MinedTurn
from afterwit.policies.drafting import AgentSample, Draft, Drafter, comment, toml_lines
from afterwit.policies.expressions import check_installed
from afterwit.policies.trial import Trial, TrialRow
from afterwit.settings.base import CommandLineOnly
from afterwit.settings.lessons import StoreSettings
from afterwit.store.database import Store
from afterwit.text.redaction import Redactor

_MOST_AGENTS: Final = 10


class DraftOptions(StoreSettings, TraceOptions):
    """Have a model draft policies, try them on the traces, and print them as TOML. Nothing takes effect."""

    model: str = Field(min_length=1, description="Any litellm model name.")
    api_base: str | None = Field(None, description="The model's URL, for a local server or a proxy.")
    model_timeout: float = Field(300, gt=0, description="Seconds to wait for one reply.")
    agent: Annotated[str | None, CommandLineOnly()] = Field(None, description="Only for this agent.")
    issue: Annotated[str | None, CommandLineOnly()] = Field(
        None, description="Draft one policy for this issue in --db, from its examples."
    )


async def draft(options: DraftOptions) -> int:
    configure_logs(options)
    check_installed()
    if any(map(is_pipe, options.files)):
        raise Stop("the traces are read twice, so save the pipe to a file")
    if not options.issue:
        return await write_drafts(options, sys.stdout, options.agent, [])
    with Store(options.db, create=False) as store:
        agent, issue = about_issue(store, options.issue)
    return await write_drafts(options, sys.stdout, agent, issue)


async def write_drafts(
    options: DraftOptions, file: TextIO, wanted: str | None, issue: list[dict[str, Any]]
) -> int:
    redactor, drafts = Redactor.of(options), []
    agents = await _sample(options, wanted, redactor)
    model = Model(options.model, options.api_base, timeout=options.model_timeout)
    try:
        drafter = Drafter(model, redactor)
        for agent in agents:
            if not (agent.instructions or issue):
                print(
                    one_line(f"afterwit: warning: no turn of {agent.name} holds its instructions"),
                    file=sys.stderr,
                )
            drafts += await drafter.draft(agent, issue)
    finally:
        await model.aclose()

    policies = [each.policy for each in drafts if each.policy]
    trial = Trial(policies)
    code = (await mine_files(options, policies, trial.add, trial.add_feedback)).finish()
    rows = {row.policy: row for row in trial.finish()}
    heading = f"Drafted by {options.model}. Copy those that you trust into your policy file."
    print(comment(heading), comment(in_all(trial)), sep="\n", file=file)
    for each in drafts:
        print("", *_lines(each, rows), sep="\n", file=file)
    if not policies:
        print("afterwit: the model wrote no policy that compiles", file=sys.stderr)
    return code if policies else 1


async def _sample(options: DraftOptions, wanted: str | None, redactor: Redactor) -> list[AgentSample]:
    agents: dict[str, AgentSample] = {}

    def note(mined: MinedTurn) -> None:
        if wanted in (None, mined.agent) and len(agents) <= _MOST_AGENTS:
            agents.setdefault(mined.agent, AgentSample(mined.agent)).add(mined, redactor)

    await mine_files(options, [], note)
    if not agents:
        raise Stop(one_line(f"the files hold no turn{f' of {wanted}' if wanted else ''}"))
    if len(agents) > _MOST_AGENTS:
        raise Stop(f"the files hold over {_MOST_AGENTS} agents: name one with --agent")
    return list(agents.values())


def about_issue(store: Store, issue_id: str) -> tuple[str, list[dict[str, Any]]]:
    """The agent whose turns have it, and its title and examples."""
    with store.reading() as db:
        issue = find(db, issue_id)
    cases = cases_of(store, issue.issue_id)
    lines: list[dict[str, Any]] = [{"title": issue.title, "tool": issue.tool, "advice": issue.proposal}]
    for number, case in enumerate(cases, 1):
        lines.append(
            {"example": number, "request": case.request, "user": [each.text for each in case.user_messages]}
        )
        lines += (call.model_dump(include={"tool", "arguments", "result", "failed"}) for call in case.calls)
        lines.append({"reply": case.reply})
    return issue.turn_agent, lines


def _lines(draft: Draft, rows: dict[str, TrialRow]) -> list[str]:
    if not draft.policy:
        return [
            comment(f"Left out: {draft.written.get('id')} does not compile: {draft.problem}"),
            *(comment(f"{name}: {draft.written.get(name)}") for name in ("text", "require")),
        ]
    row = rows[draft.policy.id]
    counts = (
        f"Examined {counted(row.examined, 'turn')}: {counted(row.violations, 'violation')} "
        f"({row.failed:,} failed and {row.passed:,} passed by feedback), {counted(row.errors, 'error')}."
    )
    return [
        *(comment(f"Warning: it {each}") for each in row.warnings),
        comment(counts),
        *toml_lines(draft.policy),
    ]


SUBCOMMANDS = {"draft": Command(DraftOptions, draft)}
