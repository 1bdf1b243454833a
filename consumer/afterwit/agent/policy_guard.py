"""Stops a call that would break a policy, with the evaluator that counts violations afterwards."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from afterwit.agent.plan_review import Approval
from afterwit.agent.snapshot import to_json, whole_snapshot
from afterwit.agent.turns import current_turn, events_so_far
from afterwit.contracts import events
from afterwit.errors import Stop
from afterwit.text.values import unpacked

if TYPE_CHECKING:
    from afterwit.policies.loading import Policy

# Far more than an event holds: a policy must see the values whole.
_ROOM: Final = 20_000_000
_GIVE_MESSAGES: Final = "the conversation is not known in whole, so give `messages`"

log = logging.getLogger(__name__)


class PolicyGuard:
    """Reads the policy file once, and raises `ValueError` if it is broken.

    `agent` is by default the traced turn's. `unguarded` lists the policies that need a result or the reply,
    and so cannot stop a call.
    """

    def __init__(self, path: str | os.PathLike[str], agent: str | None = None) -> None:
        from afterwit.mining import Miner
        from afterwit.policies.loading import load_policies
        from afterwit.settings.mining import MiningSettings
        from afterwit.text.redaction import Redactor

        try:
            policies = [each for each in load_policies(Path(path)) if agent is None or each.binds(agent)]
        except Stop as error:
            raise ValueError(str(error)) from None
        self._agent = agent
        self._redactor = Redactor()
        self._miner = Miner(MiningSettings(), self._redactor)
        self._policies = [
            each for each in policies if not (each.is_about_the_reply or "result" in each.reads)
        ]
        self.unguarded = [each.id for each in policies if each not in self._policies]
        if self.unguarded:
            log.warning(
                "These policies need a result or the reply, so cannot guard: %s", ", ".join(self.unguarded)
            )
        if not policies:
            log.warning("No policy in %s is for the agent %r", path, agent)

    def check(self, tool: str, arguments: object, messages: Sequence[object] | None = None) -> Approval:
        """Call it before the tool runs. A refusal holds the policy's text, and is traced as `gate_blocked`.

        `messages` is the conversation so far. Inside a `Tracer`'s turn it may be left out. A policy that
        cannot be evaluated refuses.
        """
        from afterwit.text.tool_names import tidied

        turn, name = current_turn(), tidied(tool) or ""
        agent = self._agent or (turn and turn.agent)
        # With no agent to go by, every policy holds.
        policies = [each for each in self._policies if each.covers(name) and (not agent or each.binds(agent))]
        refusals = self._refusals(policies, name, arguments, messages) if policies else []
        approval = Approval(not refusals, " ".join(refusals))
        if turn and not approval:
            turn.emit(
                events.GATE_BLOCKED,
                tool=tool,
                arguments=unpacked(arguments),
                reason=approval.feedback,
                by="policy",
            )
        return approval

    def _refusals(
        self, policies: list["Policy"], tool: str, arguments: object, messages: Sequence[object] | None
    ) -> list[str]:
        from afterwit.policies.checking import Scene
        from afterwit.policies.expressions import EvaluationFailed
        from afterwit.turns.turn import Turn

        looks_back = any(each.reads - {"tool", "args"} for each in policies)
        before = _conversation(messages) if looks_back else []
        planned = {
            "operation": events.CALL_STARTED,
            "tool": tool,
            "arguments": whole_snapshot(arguments, _ROOM),
        }
        documents = [*(before or ()), planned]
        turn = Turn.from_documents(
            each | {"trace_id": "guard", "step": step} for step, each in enumerate(documents, 1)
        )
        scene = Scene(turn, self._miner.activity_of(turn), self._miner)
        call = next((each for each in scene.calls if each.start == len(documents) - 1), None)
        refusals = []
        for policy in policies:
            try:
                if scene.blind_spot(policy) or (before is None and policy.reads - {"tool", "args"}):
                    raise EvaluationFailed(
                        _GIVE_MESSAGES if messages is None else "`messages` cannot be read whole"
                    )
                if call and not scene.holds(policy, call):
                    refusals.append(policy.text)
            except EvaluationFailed as error:
                cause = scene.activity.inform(self._redactor).clip(str(error), 200)
                log.warning("Policy %s could not be evaluated, so it refuses: %s", policy.id, cause)
                refusals.append(f"{policy.text} (This could not be checked: {cause}.)")
        return refusals


def _conversation(messages: Sequence[object] | None) -> list[dict[str, Any]] | None:
    """As events. None if it is unknown."""
    if messages is None:
        turn = current_turn()
        return events_so_far(turn) if turn else None
    history = whole_snapshot(messages, _ROOM)
    # As text, since an event may be nested only so deeply.
    return None if history is None else [{"operation": events.REQUEST, "history": to_json(history).decode()}]
