"""What mining found in a turn, and the feedback on it, as lines that fit a number of tokens."""

from collections.abc import Callable, Hashable
from typing import Any

from afterwit.contracts.reflection import Failure
from afterwit.critique.prompt.data_lines import NAME_LENGTH, data_line, fitting, tokens_in
from afterwit.mining import MinedTurn, was_reported_failed
from afterwit.mining.feedback import UNEXPLAINED
from afterwit.text.redaction import Redactor

_MAX_LISTED = 6

# Ever coarser ways to list failures: what puts two on one line, and the length of its error.
_GROUPINGS: tuple[tuple[Callable[[Failure], Hashable], int], ...] = (
    (lambda failure: (failure.signature, failure.error), 500),
    (lambda failure: (failure.signature, failure.error), 150),
    (lambda failure: failure.signature, 150),
    (lambda failure: failure.signature, 60),
    (lambda failure: (failure.tool, failure.category), 60),
    (lambda failure: failure.category, 60),
    (lambda failure: None, 20),
)


def fact_lines(mined: MinedTurn, redactor: Redactor, room: int) -> list[str]:
    """The failure that the judgment is about comes first, and is never merged with other kinds."""
    summary = {
        "agent": redactor.clip(mined.agent, NAME_LENGTH),
        "outcome": mined.outcome,
        "tool_calls": mined.tool_calls,
        "failures": mined.failures,
    }
    findings: list[dict[str, Any]] = [
        {"loop": redactor.clip(loop.tool, NAME_LENGTH), "identical_calls": loop.count}
        for loop in mined.loops[:_MAX_LISTED]
    ]
    addressable = [signal for signal in mined.signals if signal.signature not in (None, UNEXPLAINED)]
    addressable.sort(key=lambda signal: signal.signature != mined.signature)
    findings += [
        {"signal": signal.name, "step": signal.step, "asked_about": _is_subject(signal.signature, mined)}
        for signal in addressable[:_MAX_LISTED]
    ]
    lines = [data_line(summary)]
    if feedback := mined.feedback:
        comment = feedback.comment and redactor.clip(feedback.comment, room // 2)
        said = {"feedback": "passed" if feedback.passed else "failed", "score": feedback.score}
        lines.append(data_line(said | {"by": feedback.by and feedback.by[:NAME_LENGTH], "comment": comment}))
    for grouping, error_length in _GROUPINGS:
        groups: dict[Hashable, list[Failure]] = {}
        for failure in mined.failure_path:
            groups.setdefault((failure.signature == mined.signature, grouping(failure)), []).append(failure)
        ordered = sorted(groups.values(), key=lambda group: group[0].signature != mined.signature)
        listed = fitting(
            (_failure_line(group, mined, redactor, error_length) for group in ordered),
            room - tokens_in(lines),
        )
        if len(listed) == len(groups):
            break
    lines += listed
    return lines + fitting(map(data_line, findings), room - tokens_in(lines))


def _failure_line(group: list[Failure], mined: MinedTurn, redactor: Redactor, length: int) -> str:
    last = group[-1]
    steps = [failure.step for failure in group]
    kinds = len({failure.signature for failure in group})
    return data_line(
        {
            "failed": redactor.clip(last.tool, NAME_LENGTH),
            "action": last.action,
            "error": redactor.clip_middle(last.error, length),
            "category": last.category,
            "steps": steps if len(steps) <= _MAX_LISTED else steps[:2] + steps[-2:],
            "times": len(group) if len(group) > 1 else None,
            "other_kinds_counted": kinds - 1 or None,
            "recovery": last.recovery,
            "recovered": last.recovered or None,
            "repair": last.repair.model_dump(exclude_defaults=True) if last.repair and length > 60 else None,
            "asked_about": _is_subject(last.signature, mined),
        }
    )


def _is_subject(signature: str | None, mined: MinedTurn) -> bool | None:
    """Of a turn that was reported as failed, the question is why: no fact may lead the model."""
    return (signature == mined.signature and not was_reported_failed(mined)) or None
