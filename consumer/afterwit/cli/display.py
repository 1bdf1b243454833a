"""Words reflections for people."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from pydantic import BaseModel

from afterwit.cli.terminal import one_line, show
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.reflection import Failure, Reflection
from afterwit.mining import has_failed
from afterwit.mining.detectors.calls import HiddenResults
from afterwit.mining.mined_turn import breaks_a_policy
from afterwit.mining.priority import HIGH_PRIORITY
from afterwit.mining.violations import UNCHECKED_BECAUSE
from afterwit.tools.summary import FailureKind, Summary

_FAILURES_SHOWN: Final = 12
_KINDS_SHOWN: Final = 30
_ACTORS = {"agent": "the agent", "tool": "the tool's author", "platform": "the operators"}
_NOTES = {
    "system": "system turn(s) skipped",
    "own": "of afterwit's own records skipped",
    "repeat": "repeated event(s) dropped",
    "late": "event(s) dropped that came after their turn had ended",
    "evicted": "turn(s) ended early for lack of memory (--max-open-bytes)",
    "late_feedback": "feedback event(s) outside their turn, for `afterwit learn` to join",
    "bad_score": "feedback event(s) left out: the score is not a number from 0 to 1 (bad_score)",
    "bad_passed": "feedback event(s) left out: passed is not true or false (bad_passed)",
    "gap_unknown_scale": "score(s) not used: declare their scale with --score NAME=WORST..BEST",
    "no_verdict": "feedback event(s) left out: neither passed nor a score is given (no_verdict)",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def labelled(label: str, text: str) -> str:
    width = max(60, min(100, shutil.get_terminal_size((100, 24)).columns))
    return textwrap.fill(
        one_line(text, 1200), width, initial_indent=f"    {label:<9}", subsequent_indent=" " * 13
    )


def describe(reflection: Reflection) -> str:
    return "\n".join(_lines(reflection))


def _lines(reflection: Reflection) -> Iterator[str]:
    name = reflection.telemetry_ref.trace_id + (f" / {reflection.turn_id}" if reflection.turn_id else "")
    facts = [one_line(reflection.agent, 40), reflection.outcome, counted(reflection.tool_calls, "call")]
    if reflection.failures:
        facts.append(counted(reflection.failures, "failure"))
    facts.append(f"priority {reflection.priority:.2f}")
    mark = "✗" if has_failed(reflection) else "?" if reflection.priority >= HIGH_PRIORITY else "✓"
    hidden = sum(signal.count for signal in reflection.signals if signal.name == HiddenResults.name)
    facts += [f"{counted(hidden, 'result')} hidden"] if hidden else []
    unsure = mark == "✓" and (hidden or reflection.cut or reflection.unread or reflection.policies_unchecked)
    yield f"{'?' if unsure else mark} {one_line(name, 80)}  {' · '.join(facts)}"
    for failure in reflection.failure_path[:_FAILURES_SHOWN]:
        yield _failure_line(failure)
    if (more := reflection.failures - min(len(reflection.failure_path), _FAILURES_SHOWN)) > 0:
        yield labelled("…", f"and {more:,} more")
    for loop in reflection.loops[:_FAILURES_SHOWN]:
        yield labelled("loop", f"{loop.tool}, {loop.count} times with the same arguments and result")
    for finding in reflection.findings:
        if finding.policy:
            place = ", ".join(filter(None, (finding.policy, finding.tool, f"step {finding.step}")))
            yield labelled("breaks", f"{finding.title} ({place})")
    for each in reflection.policies_unchecked:
        if each.error:
            yield labelled("policy", f"{each.policy} could not be evaluated: {each.error}")
    if mark == "?":
        raised = sorted(reflection.signals, key=lambda signal: -signal.weight)
        yield labelled(
            "signals", ", ".join(each.name.replace("_", " ") for each in raised if each.weight > 0)
        )
    if feedback := reflection.feedback:
        said: tuple[str | None, ...] = (
            "passed" if feedback.passed else "failed",
            feedback.by and f"by {feedback.by}",
            feedback.comment,
        )
        yield labelled("feedback", " · ".join(filter(None, said)))
    if reflection.verdict:
        cause = next((each.title for each in reflection.findings if each.kind == "cause"), None)
        said = (reflection.verdict, cause, reflection.rationale)
        yield labelled("verdict", " · ".join(filter(None, said)))
    if reflection.unread:
        yield labelled("unread", reflection.unread)
    if reflection.cut:
        yield labelled(
            "cut",
            f"{counted(reflection.cut.events, 'event')} left out, for size or by retention",
        )
    if change := reflection.proposed_change:
        source = reflection.source + (f", {reflection.reason}" if reflection.reason else "")
        yield labelled("proposal", change.what)
        yield labelled("why", change.why)
        yield labelled("how", change.how)
        yield labelled("for", f"{_ACTORS[change.scope]} · {change.category} · source: {source}")
        yield ""


def _feedback_line(record: FeedbackRecord) -> str:
    name = record.trace_id + (f" / {record.turn_id}" if record.turn_id else "")
    facts = [f"later reported as {'passed' if record.passed else 'failed'}", record.by, record.comment]
    return f"· {one_line(name, 80)}  {' · '.join(one_line(fact, 200) for fact in facts if fact)}"


def _failure_line(failure: Failure) -> str:
    recovery = failure.recovery + (", recovered" if failure.recovered else "")
    label = "check" if failure.call is None else f"call {failure.call}"
    return labelled(label, f"{failure.tool}: {one_line(failure.error, 160)} → {recovery}")


def _kind_lines(rank: int, kind: FailureKind) -> Iterator[str]:
    facts = [kind.agent, kind.tool, kind.signal or kind.category, counted(kind.turns, "turn")]
    if kind.signal is None:
        facts.append(f"recovered in {kind.recovered:,} ({kind.recovered / kind.turns:.0%})")
    yield f"{rank:>2}. {' · '.join(one_line(fact, 60) for fact in facts if fact)}"
    yield labelled("what", kind.title)
    yield labelled("example", f"{one_line(kind.example.error, 200)} (trace {kind.example.trace_id})")
    yield labelled("proposal", f"{kind.proposed_change.what} (for {_ACTORS[kind.proposed_change.scope]})")
    yield ""


def _print_json(record: BaseModel) -> None:
    """Always UTF-8, whatever the terminal's encoding."""
    sys.stdout.buffer.write(record.model_dump_json().encode() + b"\n")


class Printer:
    """Prints reflections to standard output, and a closing tally to standard error."""

    def __init__(self, as_json: bool) -> None:
        self.turns = 0
        self._as_json = as_json
        self._failing = 0
        self._violating = 0
        self._verdicts: Counter[str] = Counter()
        self._unchecked: Counter[str] = Counter()
        self._fallbacks: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()

    def count(self, reflections: Iterable[Reflection], counts: Mapping[str, int]) -> None:
        self._counts.update(counts)
        for reflection in reflections:
            self.turns += 1
            self._failing += bool(reflection.failures)
            if reflection.verdict:
                self._verdicts[reflection.verdict] += 1
            if reflection.policy_versions:
                self._violating += breaks_a_policy(reflection)
                self._unchecked.update({each.reason for each in reflection.policies_unchecked})
            if reflection.reason in ("budget", "model_error", "invalid_output", "unsafe_output"):
                self._fallbacks[reflection.reason] += 1

    def show(self, records: Iterable[Reflection | FeedbackRecord]) -> None:
        for record in records:
            if self._as_json:
                _print_json(record)
            else:
                show(describe(record) if isinstance(record, Reflection) else _feedback_line(record))
        sys.stdout.flush()

    def show_summary(self, summary: Summary) -> None:
        kinds = summary.ranked()
        for rank, kind in enumerate(kinds if self._as_json else kinds[:_KINDS_SHOWN], 1):
            if self._as_json:
                _print_json(kind)
            else:
                show("\n".join(_kind_lines(rank, kind)))
        if not self._as_json and len(kinds) > _KINDS_SHOWN:
            print(f"… and {len(kinds) - _KINDS_SHOWN:,} rarer kinds; --json lists them all.")
        if summary.forgotten_kinds:
            print(f"{summary.forgotten_kinds:,} rare kinds were dropped to bound memory.", file=sys.stderr)

    def finish(self) -> None:
        parts = [f"{counted(self.turns, 'turn')}, {self._failing:,} with failures"]
        if judged := self._verdicts.total():
            parts[0] += " that rules can see"
            parts.append(f"the model read {judged:,}, and judged {self._verdicts['failed']:,} of them failed")
        parts += [f"{self._violating:,} breaking a policy"] * bool(self._violating)
        parts += [
            f"{count:,} that a policy did not examine ({UNCHECKED_BECAUSE.get(reason, reason)})"
            for reason, count in self._unchecked.items()
        ]
        parts += [
            f"{count:,} without the model's critique ({reason})" for reason, count in self._fallbacks.items()
        ]
        parts += [f"{self._counts[name]:,} {note}" for name, note in _NOTES.items() if self._counts[name]]
        if self._counts["events"] and not self.turns and len(parts) == 1:
            parts.append(f"no agent's run is in the {counted(self._counts['events'], 'event')} read")
        print("; ".join(parts), file=sys.stderr)
