"""What went wrong in one turn: one finding for each agent and signature, the chief first.

Each failure, loop and signal counts toward the agent or role at fault, whether or not it is the one that was
critiqued. A run that dies of its last failed call, or a loop that only repeats one, counts only toward that
failure.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Final, get_args

from afterwit.contracts.events import DEFAULT_AGENT
from afterwit.contracts.reflection import VIOLATION, Failure, FailureMode, Finding, Reflection, Signal
from afterwit.mining.advice import FOR_SIGNALS, advice_for
from afterwit.mining.bounds import ends_within
from afterwit.mining.calls.repeats import LOOP_THRESHOLD
from afterwit.mining.detectors import DETECTORS
from afterwit.mining.feedback import REPORTED_FAILURE
from afterwit.mining.mined_turn import Facts
from afterwit.mining.repairs.wording import is_rule
from afterwit.mining.signatures.blanking import BLANK
from afterwit.mining.signatures.categories import GUESSED, TRANSIENT, category_of
from afterwit.mining.signatures.recipe import pattern_of, signature_of, signature_v2
from afterwit.text.plain import plain_line, storable

_LONGEST_TITLE: Final = 160
_MOST_BYTES: Final = 40_000
_KINDS: Final = {
    **{name: detector.kind for name, detector in DETECTORS.items()},
    **dict.fromkeys(get_args(FailureMode), "cause"),
    REPORTED_FAILURE: "feedback",
}
_DERIVED_KINDS: Final = frozenset({"failure", *_KINDS.values()})


def findings_of(reflection: Reflection) -> list[Finding]:
    """The record's own, or those that follow from a record that is older than the field."""
    return reflection.findings or work_out_findings(reflection)


def work_out_findings(facts: Facts) -> list[Finding]:
    """Call it whenever the failures, signals or signature change. Findings of any other kind are kept."""
    findings = [finding for finding in facts.findings if finding.kind not in _DERIVED_KINDS]
    signals = list(_signals(facts))
    if not (facts.failure_path or signals):
        return findings
    chief = facts.signature or _chief_signature(facts.failure_path, signals)
    alike: dict[tuple[str, str], list[Failure]] = {}
    for failure in facts.failure_path:
        alike.setdefault((_agent_at_fault(facts, failure), failure.signature), []).append(failure)
    derived = {key: _of_failures(facts, failures) for key, failures in alike.items()}
    outages = [finding for finding in derived.values() if finding.transient]
    for signal in signals:
        # A post-mortem is a text for the failure that was judged, not a second failure.
        if (signal.name != "postmortem" or signal.signature == chief) and not _repeats_failures(
            signal, facts
        ):
            finding = _of_signal(facts, signal, outages)
            derived.setdefault((finding.agent, finding.signature), finding)
    findings = sorted([*findings, *derived.values()], key=lambda finding: finding.signature != chief)
    return findings if len(findings) == 1 else ends_within(findings, _MOST_BYTES)


def failures_behind(facts: Facts, finding: Finding) -> list[Failure]:
    """The failed calls or checks of a finding, in order. Only the kind `failure` has any."""
    return [
        failure
        for failure in facts.failure_path
        if storable(failure.signature) == finding.signature
        and _agent_at_fault(facts, failure) == finding.agent
    ]


def earlier_signatures(reflection: Reflection, finding: Finding) -> list[str]:
    """Where an earlier release, or another guess at its category, would have filed it. Likeliest first."""
    found: list[str | None] = []
    if finding.kind == "cause" and finding.name:
        found.append(signature_of(finding.name, finding.tool or ""))
    failures = failures_behind(reflection, finding)
    found += (each.earlier_signature for each in reflection.signals if each.signature == finding.signature)
    found += (failure.earlier_signature for failure in failures)
    found += (failure.signature_v1 for failure in failures)
    for failure in failures[:1]:
        if failure.pattern and failure.category in GUESSED:
            tool, pattern = storable(failure.tool), storable(failure.pattern)
            action = failure.action and storable(failure.action)
            found += (
                signature_v2(tool, action, category, pattern, is_command)
                for is_command in (False, True)
                for category in GUESSED
            )
    return [each for each in dict.fromkeys(found) if each and each != finding.signature]


def _of_failures(facts: Facts, failures: list[Failure]) -> Finding:
    # Of a turn's like failures, the first with a repair says most.
    failure = next((each for each in failures if each.repair), failures[0])
    category, transient = failure.category, failure.transient
    # The first release's records state neither.
    if isinstance(facts, Reflection) and "category" not in failure.model_fields_set:
        category = category_of(storable(failure.error, 200))
    if isinstance(facts, Reflection) and "transient" not in failure.model_fields_set:
        transient = facts.timestamp is not None and category in TRANSIENT
    tool = storable(failure.tool)
    subject = tool if failure.action in (None, tool) else f"{tool} ({failure.action})"
    pattern = failure.pattern or pattern_of(plain_line(storable(failure.error, 500)))
    return Finding(
        kind="failure",
        signature=storable(failure.signature),
        title=_title(advice_for(category).title.format(tool=subject), pattern),
        agent=_agent_at_fault(facts, failure),
        tool=tool,
        step=failure.step,
        category=category,
        # What the agent could put right was no outage.
        transient=transient and not (failure.repair and any(map(is_rule, failure.repair.edits))),
        recovered=all(each.recovered for each in failures),
    )


def _of_signal(facts: Facts, signal: Signal, outages: list[Finding]) -> Finding:
    kind = _KINDS.get(signal.name, "signal")
    advice = FOR_SIGNALS.get(signal.name)
    heading = advice.title if advice else signal.name.replace("_", " ").capitalize()
    heading += f" ({signal.tool})" if signal.tool else ""
    return Finding(
        kind=kind,
        signature=storable(signal.signature or ""),
        # A cause's pattern is the model's own title for it.
        title=_title(signal.pattern)
        if kind == "cause" and signal.pattern
        else _title(heading, signal.pattern),
        agent=_agent_at_fault(facts, signal),
        tool=storable(signal.tool) if signal.tool else None,
        step=signal.step,
        name=storable(signal.name),
        category=advice.category if advice else "other",
        # An outage also makes agents loop, crash and give up.
        transient=any(not outage.recovered or outage.tool == signal.tool for outage in outages),
    )


@lru_cache(maxsize=1024)
def _title(heading: str, pattern: str | None = None) -> str:
    line = plain_line(storable(f"{heading}: {pattern}" if pattern else heading)).replace(BLANK, "…")
    return line if len(line) <= _LONGEST_TITLE else line[: _LONGEST_TITLE - 1] + "…"


def _agent_at_fault(facts: Facts, origin: Failure | Signal) -> str:
    return storable(origin.agent if origin.agent and origin.agent != DEFAULT_AGENT else facts.agent)


def _signals(facts: Facts) -> Iterator[Signal]:
    """Those that are a kind of failure, with one for each loop and post-mortem that has none."""
    signed = [signal for signal in facts.signals if signal.signature and signal.name != VIOLATION]
    signed = [signal for signal in signed if not _is_echo(signal, facts)]
    yield from signed
    for loop in facts.loops:
        if not any(signal.name == "loop" and signal.tool == loop.tool for signal in signed):
            yield Signal(name="loop", tool=loop.tool, signature=signature_of("loop", storable(loop.tool)))
    postmortem = facts.corrections and facts.corrections.postmortem
    if postmortem and not (signed or facts.loops or facts.failure_path):
        yield Signal(name="postmortem", signature=signature_of("postmortem", postmortem.category))


def _repeats_failures(signal: Signal, facts: Facts) -> bool:
    """Whether a loop is the same failed call again and again, which is a finding already."""
    if signal.name != "loop":
        return False
    errors = Counter(each.error for each in facts.failure_path if each.tool == signal.tool)
    looped = sum(loop.count for loop in facts.loops if loop.tool == signal.tool)
    return 0 < looped <= sum(count for count in errors.values() if count >= LOOP_THRESHOLD)


def _is_echo(signal: Signal, facts: Facts) -> bool:
    """Whether the run only died of its last failed call, which is a finding already."""
    last = facts.failure_path[-1] if facts.failure_path else None
    if signal.name != "run_error" or last is None or last.recovery != "gave up":
        return False
    # The failure's own pattern will not do: it also masks the call's arguments.
    cause = pattern_of(storable(last.error))
    return not signal.pattern or (bool(cause) and cause in signal.pattern)


def _chief_signature(failures: list[Failure], signals: list[Signal]) -> str | None:
    """For a record that names none."""
    failures = [failure for failure in failures if not failure.recovered] or failures
    return failures[-1].signature if failures else signals[0].signature
