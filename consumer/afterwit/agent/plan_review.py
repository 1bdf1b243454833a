"""A critic that sees planned tool calls before they run."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Unpack

from afterwit.agent.budget import charge
from afterwit.agent.reviewer import ModelOptions, NoAnswer, Reviewer, as_tuple, objects_in, task_or_request
from afterwit.agent.snapshot import snapshot_text, to_json, whole_snapshot
from afterwit.agent.turns import current_turn
from afterwit.contracts.critique import closed_object
from afterwit.contracts.events import GATE_BLOCKED
from afterwit.text.values import unpacked

_REVIEWING: Final = """\
You review tool calls that an agent plans to make, before they run. Approve them only if they serve the \
task, their arguments are right for it, and they risk no harm that the task does not call for.{rules}

Answer with one JSON object: "feedback", which says what to change if anything, and "approved", \
true or false."""
_SCHEMA: Final = closed_object(feedback={"type": "string"}, approved={"type": "boolean"})

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Approval:
    """True if the plan was approved."""

    approved: bool
    feedback: str

    def __bool__(self) -> bool:
        return self.approved


class PlanReview:
    """`model` approves a plan or says what to change. `rules` are yours, in plain words.

    A model that fails or answers nonsense refuses, and so does a plan too long to show whole.
    """

    def __init__(self, model: str, *, rules: Sequence[str] = (), **options: Unpack[ModelOptions]) -> None:
        listed = "".join(f"\n- {rule}" for rule in as_tuple(rules))
        self._instructions = _REVIEWING.format(rules=listed and f" They must also keep these rules:{listed}")
        self._reviewer = Reviewer(model, **options)

    async def __call__(self, calls: Iterable[tuple[str, object]], *, task: str | None = None) -> Approval:
        """Reviews (tool, arguments) pairs. A refusal traces each of them as `gate_blocked`."""
        pairs = list(calls)
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise TypeError("a plan is a list of (tool, arguments) pairs")
        plan = [{"tool": tool, "arguments": unpacked(arguments)} for tool, arguments in pairs]
        approval = await self._review(plan, task) if plan else Approval(True, "")
        if not approval and (turn := current_turn()):
            for call in plan:
                turn.emit(GATE_BLOCKED, **call, reason=approval.feedback, by="plan_review")
        return approval

    async def _review(self, plan: list[dict[str, object]], task: str | None) -> Approval:
        copy = whole_snapshot(plan, self._reviewer.room)
        if copy is None or len(to_json(copy).decode()) > self._reviewer.max_chars:
            return Approval(False, "The plan is too long to review. Make fewer or smaller calls at a time.")
        data = {"task": task_or_request(task), "planned_calls": copy}
        try:
            reply = await self._reviewer.ask(self._instructions, data, _SCHEMA)
        except NoAnswer as error:
            log.warning("The plan review's model failed: %r", str(error))
            charge(None)
            return Approval(False, "The plan could not be reviewed: the reviewer's model failed.")
        charge(reply.cost_usd, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        answers = [found for found in objects_in(reply.text) if "approved" in found]
        if not answers or any(type(answer["approved"]) is not bool for answer in answers):
            return Approval(False, "The plan could not be reviewed: the reviewer's answer was not valid.")
        # Of several answers, one may be quoted from the plan: a refusal counts.
        answer = min(answers, key=lambda answer: answer["approved"])
        feedback = self._reviewer.safe(snapshot_text(answer.get("feedback") or ""))
        return Approval(
            answer["approved"], feedback or ("" if answer["approved"] else "The plan was refused.")
        )
