"""What policies said of a turn, and how that enters its reflection.

It enters after the judgment, so the model is asked about the same turns, in the same words, as without them.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Final

import msgspec

from afterwit.contracts.reflection import VIOLATION, Finding, Reflection, Signal, UncheckedPolicy
from afterwit.mining.bounds import Names
from afterwit.mining.calls.activity import Activity
from afterwit.mining.signatures.recipe import signature_of
from afterwit.text.redaction import Redactor

UNCHECKED_BECAUSE: Final = {
    "error": "the evaluation failed",
    "no_history": "the turn has a session_id and no history, so earlier calls and messages are unknown",
    "cut": "part of the turn or of its history was cut",
    "unread": "the turn could not be read whole",
    "no_reply": "the turn has no reply",
    "hidden": "the trace hides the call's result",
}

# In log-odds: a violation alone gives a high priority.
_WEIGHT: Final = 2.5
_LONGEST_ERROR: Final = 200


class Check(msgspec.Struct, gc=False):
    """One policy on one turn. It is not redacted."""

    policy: str
    text: str
    version: str
    agent: str
    applies: bool
    """Whether the turn has a call that it covers, or it is about the reply."""
    step: int | None = None
    """Of its first violation."""
    tool: str | None = None
    unchecked: UncheckedPolicy | None = None


class PolicyResults(msgspec.Struct, frozen=True, gc=False):
    """Redacted."""

    violations: list[Finding]
    checked: list[str]
    unchecked: list[UncheckedPolicy]
    versions: dict[str, str]
    applied: list[str] = []

    @classmethod
    def of_checks(
        cls, checks: Sequence[Check], activity: Activity, redactor: Redactor, name: Names
    ) -> "PolicyResults":
        unchecked = [check.unchecked for check in checks if check.unchecked]
        for each in unchecked:
            each.error = each.error and activity.inform(redactor).clip(each.error, _LONGEST_ERROR)
        return cls(
            [_finding(check, name) for check in checks if check.step is not None],
            [check.policy for check in checks if not check.unchecked],
            unchecked,
            {check.policy: check.version for check in checks},
            [check.policy for check in checks if check.applies],
        )

    @classmethod
    def of_reflection(cls, reflection: Reflection) -> "PolicyResults":
        violations = [each for each in reflection.findings if each.kind == VIOLATION]
        return cls(
            violations, reflection.policies_checked, reflection.policies_unchecked, reflection.policy_versions
        )

    def updated(self, newer: "PolicyResults") -> "PolicyResults":
        """Of a policy that both have, the newer result counts."""
        replaced = newer.versions
        return PolicyResults(
            [each for each in self.violations if each.policy not in replaced] + newer.violations,
            [each for each in self.checked if each not in replaced] + newer.checked,
            [each for each in self.unchecked if each.policy not in replaced] + newer.unchecked,
            self.versions | replaced,
        )

    @property
    def signals(self) -> list[Signal]:
        return [
            Signal(
                name=VIOLATION,
                weight=0 if at else _WEIGHT,
                signature=each.signature,
                tool=each.tool,
                step=each.step,
            )
            for at, each in enumerate(self.violations)
        ]


@lru_cache(maxsize=1024)
def signature_of_policy(policy_id: str) -> str:
    """Stored issues depend on this recipe: it must not change."""
    return signature_of(VIOLATION, policy_id)


def _finding(check: Check, name: Names) -> Finding:
    return Finding(
        kind=VIOLATION,
        signature=signature_of_policy(check.policy),
        title=check.text,
        agent=name(check.agent),
        tool=check.tool and name(check.tool),
        step=check.step,
        name=VIOLATION,
        policy=check.policy,
    )
