"""Every metric of `run` and `bridge`. The reference in the docs is generated from them."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from afterwit.contracts.dead_letter import CAUSES
from afterwit.contracts.reflection import Outcome, Reason, Reflection
from afterwit.critique.metrics import CritiqueMetrics
from afterwit.ingest.gaps import GapKind
from afterwit.turns.feedback import BAD_FEEDBACK_CAUSES

MAX_AGENTS = 50
MAX_TOOLS = 100
MAX_POLICIES = 200

_IGNORED = ("repeat", "late", "own")
_UNUSUAL = ("system", "cut", "lost_events", "evicted", "reused_id")


class BoundedLabel:
    """Passes the first `limit` distinct values, and calls the rest `other`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._seen: set[str] = set()

    def __call__(self, value: str) -> str:
        value = value[:64]
        if value not in self._seen:
            if len(self._seen) >= self._limit:
                return "other"
            self._seen.add(value)
        return value


class Metrics(CritiqueMetrics):
    def __init__(self) -> None:
        super().__init__()
        counter, gauge, histogram = self.counter, self.gauge, self.histogram
        self.events = counter("events", "Events read, not counting those read again after a restart.")
        self.ignored_events = counter(
            "ignored_events", "Events left out: `repeat`, `late`, or afterwit's `own` records.", "reason"
        )
        self.turns = counter("turns", "Turns published, by outcome.", "outcome")
        self.unusual_turns = counter(
            "unusual_turns",
            "Turns that were `system` (no reflection), `cut`, or `evicted` for room; "
            "that had `lost_events`, such as their start, or a `reused_id`.",
            "kind",
        )
        self.trace_gaps = counter(
            "trace_gaps",
            "Traces that were not wholly read, and scores of an unknown scale. The log names the source.",
            "kind",
        )
        self.failures = counter("failures", "Failures in published turns.", "agent", "tool", "category")
        self.loops = counter("loops", "Loops in published turns.")
        self.agent_turns = counter(
            "agent_turns",
            "Each agent's turns: `all`, those `read` whole, and those `audited`.",
            "agent",
            "which",
        )
        self.auditing = gauge("auditing", "1 if a model is set to audit turns.")
        self.policy_turns = counter(
            "policy_turns",
            "Turns that a policy `examined`, or why it did not: `error`, `no_history`, `cut` and so on.",
            "policy",
            "result",
        )
        self.violations = counter("violations", "Turns that break a policy.", "policy")
        self.policy_file_broken = gauge(
            "policy_file_broken", "1 while the policy file is broken, and the last good one is in use."
        )
        self.reflections = counter("reflections", "Reflections published.", "source", "reason")
        self.dead_letters = counter("dead_letters", "Dead letters published.", "cause")
        self.feedback = counter(
            "feedback", "Feedback that came `in_turn`, or was `recorded` on its topic.", "result"
        )
        self.bridged_events = counter("bridged_events", "Events that the bridge published.")
        self.otlp_requests = counter(
            "otlp_requests",
            "OTLP requests to the bridge, by HTTP status; gRPC's are mapped to these.",
            "status",
        )
        self.publish_seconds = histogram(
            "publish_seconds",
            "From a turn's last record to its reflection's commit.",
            0.1,
            0.25,
            0.5,
            1,
            2.5,
            10,
            60,
            600,
        )

        self.open_turns = gauge("open_turns", "Turns that have begun and not ended.")
        self.open_bytes = gauge("open_turn_bytes", "Memory that open turns hold.")
        self.backlog = gauge("backlog_turns", "Turns that wait for the model.")
        self.lag = gauge("lag_records", "Records not yet read, for each owned partition.", "partition")
        self.held_back = gauge(
            "held_back_records", "The part of the lag that waits behind an open transaction.", "partition"
        )
        self.held_seconds = gauge(
            "held_roots_seconds",
            "Lag of the partition that the bridge's root spans wait for.",
            "partition",
        )
        self.state_uncompacted = gauge("state_topic_uncompacted", "1 if the state topic is not compacted.")
        self.partitions = gauge("partitions", "Partitions that this process owns.")
        self.restores = counter("restores", "Times that a partition was rebuilt from its checkpoint.")
        self.broker_errors = counter("broker_errors", "Broker requests that failed and were started again.")
        self.lost_offsets = counter("lost_offsets", "Offsets that retention removed before they were judged.")

        self.critique_scores = histogram(
            "critique_score", "Scores of in-run checks; the mean is sum over count.", 0.2, 0.4, 0.6, 0.8, 1
        )
        self.corrections = counter(
            "corrections", "In-run corrections: `revision`, `escape`, `escalation` or `ceiling`.", "kind"
        )

        self._agent_label = BoundedLabel(MAX_AGENTS)
        self._tool_label = BoundedLabel(MAX_TOOLS)
        self._policy_label = BoundedLabel(MAX_POLICIES)
        # A series that first appears with a value shows no increase, so alerts would miss its first event.
        for outcome in get_args(Outcome):
            self.turns.labels(outcome)
        for reason in get_args(Reason):
            self.reflections.labels("none" if reason == "clean" else "rules", reason)
        for metric, values in (
            (self.ignored_events, _IGNORED),
            (self.unusual_turns, _UNUSUAL),
            (self.trace_gaps, get_args(GapKind)),
            (self.dead_letters, CAUSES + BAD_FEEDBACK_CAUSES),
            (self.feedback, ("in_turn", "recorded")),
            (self.corrections, ("revision", "escape", "escalation", "ceiling")),
        ):
            for value in values:
                metric.labels(value)

    def expect_policies(self, ids: Iterable[str]) -> None:
        for policy in map(self._policy_label, ids):
            self.violations.labels(policy)
            for result in "examined", "error":
                self.policy_turns.labels(policy, result)

    def count_assembly(self, counts: Mapping[str, int]) -> None:
        for name, count in counts.items():
            if name == "events":
                self.events.inc(count)
            elif name.startswith("gap_"):
                self.trace_gaps.labels(name.removeprefix("gap_")).inc(count)
            elif name.startswith("feedback_"):
                self.feedback.labels(name.removeprefix("feedback_")).inc(count)
            else:
                (self.ignored_events if name in _IGNORED else self.unusual_turns).labels(name).inc(count)

    def count_published(self, reflections: Sequence[Reflection]) -> None:
        # Summed first: a labelled increment costs as much as reading an event.
        kinds = collections.Counter((each.outcome, each.source, each.reason) for each in reflections)
        for (outcome, source, reason), count in kinds.items():
            self.turns.labels(outcome).inc(count)
            self.reflections.labels(source, reason or "none").inc(count)
        self._count_examined(reflections)
        for reflection in reflections:
            for failure in reflection.failure_path:
                agent, tool = self._agent_label(failure.agent), self._tool_label(failure.tool)
                self.failures.labels(agent, tool, failure.category).inc()
            if reflection.loops:
                self.loops.inc(len(reflection.loops))
            if reflection.cut:
                self.unusual_turns.labels("cut").inc()
            if corrections := reflection.corrections:
                for score in corrections.scores:
                    self.critique_scores.observe(score)
                self.corrections.labels("revision").inc(corrections.revisions)
                self.corrections.labels("escape").inc(corrections.escapes)
                self.corrections.labels("escalation").inc(corrections.escalations)
                self.corrections.labels("ceiling").inc(len(corrections.ceilings))

    def _count_examined(self, reflections: Sequence[Reflection]) -> None:
        kinds = collections.Counter(
            (each.agent, not each.unread, each.audit is not None) for each in reflections
        )
        for (agent, is_read, is_audited), count in kinds.items():
            for which, applies in ("all", True), ("read", is_read), ("audited", is_audited):
                self.agent_turns.labels(self._agent_label(agent), which).inc(count * applies)
        results: collections.Counter[tuple[str, str]] = collections.Counter()
        for reflection in reflections:
            if reflection.policy_versions:
                results.update((policy, "examined") for policy in reflection.policies_checked)
                results.update((each.policy, each.reason) for each in reflection.policies_unchecked)
                for finding in reflection.findings:
                    if finding.policy:
                        self.violations.labels(self._policy_label(finding.policy)).inc()
        for (policy, result), count in results.items():
            self.policy_turns.labels(self._policy_label(policy), result).inc(count)
