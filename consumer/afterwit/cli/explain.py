"""`afterwit explain`"""

import json
from typing import Annotated

from pydantic import Field

from afterwit.cli.command import Command
from afterwit.cli.display import describe, labelled
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import one_line, show
from afterwit.errors import Stop
from afterwit.kafka import Cluster
from afterwit.settings.base import LogSettings, OutputSettings, Positional
from afterwit.settings.kafka import TopicName
from afterwit.tools.explain import ExplainSettings, Explanation, ShownEvent, explain, find_reflections

_SAID_ELSEWHERE = {"trace_id", "turn_id", "session_id", "step", "operation", "timestamp"}


class Options(LogSettings, OutputSettings, ExplainSettings):
    """Show a reflection beside the redacted events that it rests on."""

    id: Annotated[str, Positional("ID")] = Field(
        min_length=1, description="A reflection's id, or its trace's."
    )
    output: TopicName = Field("reflections", description="The topic of reflections to search.")


async def run(options: Options) -> int:
    configure_logs(options)
    async with Cluster(options) as cluster:
        reflections = await find_reflections(cluster, options.output, options.id)
        if not reflections:
            raise Stop(f"no reflection in {options.output} has the id or trace id {one_line(options.id)}")
        for reflection in reflections:
            explanation = await explain(cluster, reflection, options)
            if options.as_json:
                print(explanation.model_dump_json())
            else:
                show(_for_people(explanation))
    return 0


def _for_people(explanation: Explanation) -> str:
    reflection = explanation.reflection
    lines = [describe(reflection).rstrip()]
    for label, text in (("because", reflection.rationale), ("impact", reflection.impact_assessment)):
        if text:
            lines.append(labelled(label, text))
    lines += [labelled("id", reflection.reflection_id), ""]
    if explanation.note:
        lines.append(one_line(explanation.note, 500))
    if explanation.events:
        lines.append("Events (* cited as evidence, ✗ failed):")
        lines += map(_event_line, explanation.events)
    return "\n".join(lines) + "\n"


def _event_line(shown: ShownEvent) -> str:
    rest = {name: value for name, value in shown.event.items() if name not in _SAID_ELSEWHERE}
    marks = ("*" if shown.cited else " ") + ("✗" if shown.failed else " ")
    operation = one_line(str(shown.event.get("operation")), 40)
    return f"{marks} {shown.step:>3}  {operation:<20} {one_line(json.dumps(rest, ensure_ascii=False), 300)}"


COMMAND = Command(Options, run)
