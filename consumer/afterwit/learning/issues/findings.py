"""What went wrong in one turn: one finding for each agent and signature.

Each failure, loop and signal counts toward the agent or role at fault, whether or not it is the one that was
critiqued. A run that dies of its last failed call, or a loop that only repeats one, counts only toward that
failure.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from afterwit.contracts.events import DEFAULT_AGENT
from afterwit.contracts.reflection import Category, Failure, Reflection, Signal
from afterwit.mining.advice import FOR_SIGNALS
from afterwit.mining.calls.repeats import LOOP_THRESHOLD
from afterwit.mining.repairs.wording import is_rule
from afterwit.mining.signatures.categories import TRANSIENT, category_of
from afterwit.mining.signatures.recipe import pattern_of, signature_of
from afterwit.text.plain import storable

# Keeps issues ranked by their count where reflections carry no priority.
_LEAST_HARM = 0.01


class Finding(NamedTuple):
    issue_id: str
    agent: str
    signature: str
    subject: str
    is_signal: bool
    """Whether the subject is a signal's name, and not a tool's or a check's."""
    category: Category
    transient: bool
    harm: float
    error: str
    judged: bool
    """Whether the reflection's own judgment is about this."""
    origin: Failure | Signal


def issue_id_of(agent: str, signature: str) -> str:
    """Also the id of the issue's lesson."""
    return hashlib.sha256(f"{len(agent)}:{agent}{signature}".encode()).hexdigest()[:12]


def findings_of(reflection: Reflection) -> list[Finding]:
    may_signal = reflection.signals or reflection.loops or reflection.corrections
    signals = list(_signals(reflection)) if may_signal else []
    if not (reflection.failure_path or signals):
        return []
    judged = _judged_signature(reflection, signals)
    findings: dict[str, Finding] = {}

    def add(
        origin: Failure | Signal, subject: str, category: Category, transient: bool, error: str, weight: float
    ) -> None:
        agent = storable(reflection.agent if origin.agent in (None, "", DEFAULT_AGENT) else str(origin.agent))
        signature = storable(origin.signature or "")
        finding = Finding(
            issue_id_of(agent, signature),
            agent,
            signature,
            storable(subject),
            isinstance(origin, Signal) and not origin.tool,
            category,
            transient,
            max(reflection.priority, _LEAST_HARM) * weight,
            error,
            origin.signature == judged,
            origin,
        )
        first = findings.setdefault(finding.issue_id, finding)
        # Of a turn's like failures, the first with a repair says most, and the worst gives the harm.
        telling = finding if _has_repair(finding) and not _has_repair(first) else first
        findings[finding.issue_id] = telling._replace(harm=max(first.harm, finding.harm))

    outages = []
    for failure in reflection.failure_path:
        category, transient = _kind(failure, dated=reflection.timestamp is not None)
        # What the agent could put right was no outage.
        transient = transient and not (failure.repair and any(map(is_rule, failure.repair.edits)))
        weight = 0.5 if failure.recovered else 1
        add(failure, failure.tool, category, transient, failure.error, weight)
        if transient:
            outages.append(failure)
    for signal in signals:
        # A post-mortem is a text for the failure that was judged, not a second failure.
        if signal.name == "postmortem" and signal.signature != judged:
            continue
        if _only_repeats_failures(signal, reflection):
            continue
        # An outage also makes agents loop, crash and give up.
        transient = any(not failure.recovered or failure.tool == signal.tool for failure in outages)
        error = ": ".join(filter(None, (signal.name, signal.pattern or signal.tool)))
        add(signal, signal.tool or signal.name, _category_of(signal), transient, error, 1)
    return list(findings.values())


def _has_repair(finding: Finding) -> bool:
    return isinstance(finding.origin, Failure) and finding.origin.repair is not None


def _signals(reflection: Reflection) -> Iterator[Signal]:
    """Those that a lesson could address, with one for each loop and post-mortem that has none."""
    counted = [each for each in reflection.signals if each.signature and not _is_echo(each, reflection)]
    yield from counted
    for loop in reflection.loops:
        if not any(signal.name == "loop" and signal.tool == loop.tool for signal in counted):
            yield Signal(name="loop", tool=loop.tool, signature=signature_of("loop", storable(loop.tool)))
    postmortem = reflection.corrections and reflection.corrections.postmortem
    if postmortem and not (counted or reflection.loops or reflection.failure_path):
        yield Signal(name="postmortem", signature=signature_of("postmortem", postmortem.category))


def _only_repeats_failures(signal: Signal, reflection: Reflection) -> bool:
    """Whether a loop is the same failed call again and again, which is a finding already."""
    if signal.name != "loop":
        return False
    errors = Counter(each.error for each in reflection.failure_path if each.tool == signal.tool)
    looped = sum(loop.count for loop in reflection.loops if loop.tool == signal.tool)
    return 0 < looped <= sum(count for count in errors.values() if count >= LOOP_THRESHOLD)


def _is_echo(signal: Signal, reflection: Reflection) -> bool:
    """Whether the run only died of its last failed call, which is a finding already."""
    last = reflection.failure_path[-1] if reflection.failure_path else None
    if signal.name != "run_error" or last is None or last.recovery != "gave up":
        return False
    # The failure's own pattern will not do: it also masks the call's arguments.
    cause = pattern_of(storable(last.error))
    return not signal.pattern or (bool(cause) and cause in signal.pattern)


def _judged_signature(reflection: Reflection, signals: list[Signal]) -> str | None:
    if reflection.signature:
        return reflection.signature
    unrecovered = [failure for failure in reflection.failure_path if not failure.recovered]
    failures = unrecovered or reflection.failure_path
    return failures[-1].signature if failures else signals[0].signature


def _kind(failure: Failure, dated: bool) -> tuple[Category, bool]:
    """The category and whether it is transient, from the error where the record does not say."""
    given = failure.model_fields_set
    category = failure.category if "category" in given else category_of(storable(failure.error, 200))
    return category, failure.transient if "transient" in given else dated and category in TRANSIENT


def _category_of(signal: Signal) -> Category:
    return FOR_SIGNALS[signal.name].category if signal.name in FOR_SIGNALS else "other"
