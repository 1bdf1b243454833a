"""What each policy flags in past turns, beside their feedback."""

from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Final, Literal

from pydantic import BaseModel, Field

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.feedback import Feedback, FeedbackRecord
from afterwit.contracts.reflection import Finding
from afterwit.mining import MinedTurn
from afterwit.mining.violations import UNCHECKED_BECAUSE
from afterwit.policies.loading import Policy
from afterwit.text.values import as_text
from afterwit.turns.feedback import deciding_feedback

_MOST_EXAMPLES: Final = 3
_MOST_REMEMBERED: Final = 200_000


class Flagged(BaseModel):
    trace_id: str
    tool: str | None
    step: int | None
    quote: str | None = Field(description="The call's arguments, or the reply; redacted.")
    passed: bool | None = None


class TrialRow(BaseModel):
    """A line of `afterwit policies test --json`. All counts are of turns."""

    schema_version: Literal[1] = 1
    policy: str
    examined: int = 0
    violations: int = 0
    errors: int = 0
    failed: int = 0
    passed: int = 0
    applied: int = 0
    unexamined: Counter[str] = Field(default_factory=Counter)
    first_error: str | None = None
    examples: list[Flagged] = []
    warnings: list[str] = []


class _Turn:
    """One whose feedback may still come."""

    def __init__(self, mined: MinedTurn) -> None:
        self.turn_id = mined.turn.turn_id
        self.feedback: list[Feedback] = [mined.feedback] if mined.feedback else []
        self.broken: list[tuple[TrialRow, Flagged]] = []


class Trial:
    def __init__(self, policies: Sequence[Policy]) -> None:
        self.turns = 0
        self.by_feedback: Counter[tuple[bool, bool]] = Counter()
        """Turns by whether they passed, and whether any policy flags them."""
        self._rows = {policy.id: TrialRow(policy=policy.id) for policy in policies}
        self._traces: OrderedDict[str, list[_Turn]] = OrderedDict()
        self._late: OrderedDict[str, list[FeedbackRecord]] = OrderedDict()

    def add(self, mined: MinedTurn) -> None:
        self.turns += 1
        turn, trace_id = _Turn(mined), mined.turn.ref.trace_id
        self._traces.setdefault(trace_id, []).append(turn)
        if results := mined.policies:
            for policy in results.checked:
                self._rows[policy].examined += 1
            for policy in results.applied:
                self._rows[policy].applied += 1
            for each in results.unchecked:
                row = self._rows[each.policy]
                row.unexamined[each.reason] += 1
                row.errors, row.first_error = row.unexamined["error"], row.first_error or each.error
            for finding in results.violations:
                row = self._rows[finding.policy or ""]
                row.violations += 1
                quote = _quote(finding, mined.excerpt) if row.violations <= _MOST_EXAMPLES else None
                flagged = Flagged(trace_id=trace_id, tool=finding.tool, step=finding.step, quote=quote)
                row.examples += [flagged] * (row.violations <= _MOST_EXAMPLES)
                turn.broken.append((row, flagged))
        if len(self._traces) > _MOST_REMEMBERED:
            self._settle_oldest()

    def add_feedback(self, record: FeedbackRecord) -> None:
        """Feedback that came outside its turn."""
        self._late.setdefault(record.trace_id, []).append(record)
        if len(self._late) > _MOST_REMEMBERED:
            self._late.popitem(last=False)

    def finish(self) -> list[TrialRow]:
        while self._traces:
            self._settle_oldest()
        for row in self._rows.values():
            row.warnings = _warnings(row)
        return list(self._rows.values())

    def _settle_oldest(self) -> None:
        trace_id, turns = self._traces.popitem(last=False)
        for record in self._late.pop(trace_id, ()):
            about = (each for each in reversed(turns) if record.turn_id in (None, each.turn_id))
            if found := next(about, None):
                found.feedback.append(record)
        for turn in turns:
            if feedback := deciding_feedback(turn.feedback):
                passed = feedback.passed
                self.by_feedback[passed, bool(turn.broken)] += 1
                for row, flagged in turn.broken:
                    flagged.passed = passed
                    row.passed += passed
                    row.failed += not passed


def _quote(finding: Finding, excerpt: Excerpt | None) -> str | None:
    if excerpt is None or finding.tool is None:
        return excerpt.reply if excerpt else None
    return next((as_text(call.arguments) for call in excerpt.calls if call.step == finding.step), None)


def _warnings(row: TrialRow) -> list[str]:
    warnings = []
    if not (row.examined or row.unexamined):
        warnings.append("never applies: no turn is of its agent")
    elif not row.applied:
        warnings.append("never applies: none of its tools was called")
    if row.passed > row.failed:
        warnings.append(f"flags mostly passed turns: {row.passed:,} passed and {row.failed:,} failed")
    if row.errors:
        how = "mostly fails" if 2 * row.errors > row.applied else "sometimes fails"
        warnings.append(
            f"{how} to evaluate, in {row.errors:,} of {row.applied:,} turns that it covers: {row.first_error}"
        )
    for reason, count in row.unexamined.items():
        if reason != "error":
            warnings.append(
                f"did not examine {count:,} turn{'s' * (count != 1)}: {UNCHECKED_BECAUSE[reason]}"
            )
    return warnings
