"""An issue's examples as test cases."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.feedback import Feedback
from afterwit.contracts.issues import ExportedCase, Forbidden, IssueDetail, IssueExample
from afterwit.contracts.turns import Step, TurnDetail
from afterwit.learning.history import NotFound
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.turns.catalog import turn_detail
from afterwit.store.database import Store

_ROLES = {"user": "user", "agent": "assistant"}


def cases_of(store: Store, issue_id: str) -> list[ExportedCase]:
    issue, cases = issue_detail(store, issue_id), []
    for example, turn in example_turns(store, issue):
        fields = dict(example) | dict((turn and turn.reflection.excerpt) or Excerpt())
        if turn and (whole := turn.transcript):
            # The excerpt clips what the user said, and has only the last of it.
            if said := [each for each in whole.steps if each.kind == "user" and each.text]:
                fields["request"] = said[0].text
                fields["user_messages"] = [{"step": each.step or 0, "text": each.text} for each in said[1:]]
            fields["calls"] = fields["calls"] or [dict(each) for each in whole.steps if each.kind == "call"]
            fields |= {"instructions": whole.instructions, "tools": whole.tools}
            fields["history"] = None if whole.history is None else list(_messages(whole.history))
        fields["feedback"] = feedback_on(turn) if turn else []
        must_not = Forbidden(**dict(issue), error=example.error)
        cases.append(ExportedCase(**fields, issue_id=issue.issue_id, agent=issue.agent, must_not=must_not))
    return cases


def example_turns(store: Store, issue: IssueDetail) -> Iterator[tuple[IssueExample, TurnDetail | None]]:
    """The first release kept no turn of its examples."""
    for example in issue.examples:
        try:
            yield example, turn_detail(store, example.reflection_id)
        except NotFound:
            yield example, None


def feedback_on(turn: TurnDetail) -> list[Feedback]:
    """What came after the turn, and what decides it if that came within."""
    given = [Feedback(**dict(each)) for each in turn.feedback]
    deciding = turn.reflection.feedback
    return given if deciding is None or deciding in given else [deciding, *given]


def _messages(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    """In the form of OpenAI's chat, which `Tracer.turn` and most frameworks take."""
    for number, step in enumerate(steps):
        if step.kind == "call":
            key, arguments = f"call_{number}", step.arguments
            function = {
                "name": step.tool,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments or {}),
            }
            yield {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": key, "type": "function", "function": function}],
            }
            yield {"role": "tool", "tool_call_id": key, "content": step.result or ""}
        elif step.text:
            yield {"role": _ROLES.get(step.kind, "system"), "content": step.text}
