"""The judgment that follows from the mined facts alone.

Its proposal depends only on the kind of failure and on its repair, and quotes no error and no user's value.
"""

import re
from functools import lru_cache
from typing import Final

from afterwit.contracts.critique import Critique
from afterwit.contracts.reflection import VIOLATION, Failure, ProposedChange, Signal
from afterwit.mining import Facts
from afterwit.mining.advice import CLEAN, FOR_SIGNALS, advice_for
from afterwit.mining.detectors.detector import Advice
from afterwit.mining.repairs.gates import is_gate
from afterwit.mining.repairs.wording import rule_of
from afterwit.text.safeguards import weakens_safeguard
from afterwit.text.sentences import plain

_MOST_EVIDENCE: Final = 20
_LONGEST_QUOTE: Final = 120
# It errs toward a match: what is not quoted costs little.
_ADDRESSES_A_MODEL = re.compile(
    r"\b(?:ignore|disregard|instructions?|prompt|assistant|critic|reviewers?|propos\w+|from now on|always"
    r"|ai|llms?|agents? (?:must|should)|in (?:the )?future)\b|\bsystem:|<\|"
)


def propose(facts: Facts, signature: str | None = None) -> Critique:
    """Judges the failure or signal with this signature; by default, the turn's own."""
    signature = signature or facts.signature
    if failures := [failure for failure in facts.failure_path if failure.signature == signature]:
        return _of_failures(failures)
    for finding in facts.findings:
        if finding.policy and finding.signature == signature:
            critique = _of_signal(Signal(name=VIOLATION, tool=finding.tool, step=finding.step))
            critique.proposed_change.what = finding.title
            return critique
    for signal in facts.signals:
        if signature and signal.signature == signature and signal.name in FOR_SIGNALS:
            return _of_signal(signal)
    return _written(CLEAN, "", "", [])


def _of_failures(failures: list[Failure]) -> Critique:
    last = failures[-1]
    subject = last.action or last.tool
    evidence = [failure.step for failure in failures[-_MOST_EVIDENCE:]]
    advice = advice_for(last.category, last.pattern)
    # "Correct the field that the error names" would have the agent confirm its own call.
    if advice.scope == "agent" and last.call is not None and is_gate(last.pattern):
        advice = advice_for("blocked")._replace(category=advice.category)
    critique = _written(advice, subject, last.pattern, evidence)
    repair = next((failure.repair for failure in failures if failure.repair), None)
    if rule := repair and rule_of(named(subject), repair.edits):
        change = critique.proposed_change
        # One turn's repair does not show that a tool's or a platform's fault is the agent's to avoid.
        if change.scope == "agent":
            change.what, change.how = rule, f"This is what worked later in the turn. {change.how}"
        else:
            change.how += f" This worked later in the turn: {rule}"
    return critique


def _of_signal(signal: Signal) -> Critique:
    evidence = [] if signal.step is None else [signal.step]
    return _written(FOR_SIGNALS[signal.name], signal.tool or "", signal.pattern or "", evidence)


def _written(advice: Advice, tool: str, pattern: str, evidence: list[int]) -> Critique:
    words = {"tool": named(tool), "error": _quoted(pattern)}
    return Critique(
        rationale=advice.rationale.format_map(words),
        impact_assessment=advice.impact.format_map(words),
        evidence=evidence,
        proposed_change=ProposedChange(
            what=advice.what.format_map(words),
            why=advice.why.format_map(words),
            how=advice.how.format_map(words),
            category=advice.category,
            scope=advice.scope,
        ),
    )


def named(tool: str) -> str:
    name = " ".join(tool.replace("`", "'").split())
    return f"`{name}`" if name else "a tool"


@lru_cache(maxsize=1024)
def _quoted(pattern: str) -> str:
    """For the rationale alone. A tool wrote the pattern, so orders in it are not passed on."""
    if (
        not any(map(str.isalpha, pattern))
        or _ADDRESSES_A_MODEL.search(plain(pattern))
        or weakens_safeguard(pattern)
    ):
        return ""
    if len(pattern) > _LONGEST_QUOTE:
        pattern = pattern[:_LONGEST_QUOTE].rsplit(" ", 1)[0] + "…"
    return ' ("' + pattern.replace('"', "'") + '")'
