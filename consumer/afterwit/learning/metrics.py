"""Every metric of `learn` and `serve`. No label holds text from a trace."""

import collections
from collections.abc import Iterator
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from afterwit.contracts.issues import IssueState
from afterwit.contracts.lessons import Effect, Status
from afterwit.learning.lessons.catalog import shelf_of, tried_lessons
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store import outbox
from afterwit.store.database import Store, StoreError
from afterwit.store.state import StoreState, size_in_bytes
from afterwit.turns.feedback import BAD_FEEDBACK_CAUSES

_PREFIX = "afterwit_lessons_"
_RESULTS = ("counted", "clean", "repeated", "grown", "forgotten", "too_old")
_CAUSES = ("not_json", "not_reflection", "unknown_version", "invalid")

_Values = collections.Counter[tuple[str, ...]]


class StoreMetrics(Collector):
    """Read from the store at each scrape, so `learn` and `serve` give the same values: take their `max`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def describe(self) -> Iterator[Metric]:
        return _families(collections.Counter())

    def collect(self) -> Iterator[Metric]:
        """Nothing while the store cannot be read, so that the process's own metrics are still served."""
        values: _Values = collections.Counter()
        try:
            with self._store.reading() as db:
                state = StoreState(db)
                for status, scope, count in lesson_rows.count_by_status(db):
                    values[status, "unknown"] += count
                    values[shelf_of(status, scope),] += count
                for lesson in tried_lessons(db):
                    values[lesson.status, "unknown"] -= 1
                    values[lesson.status, lesson.effect] += 1
                    values["offered",] += lesson.retire_because is not None
                values.update({("issues", name): n for name, n in issue_rows.count_by_state(db).items()})
                values.update({(name,): int(state[name]) for name in ("harmful_retirements", "newest_turn")})
                values.update({("size",): size_in_bytes(db), ("outbox",): outbox.count(db)})
        except StoreError:
            return iter(())
        return _families(values)


def _families(values: _Values) -> Iterator[Metric]:
    stored = GaugeMetricFamily(_PREFIX + "stored", "Lessons in the store.", labels=("status", "effect"))
    for labels in product(get_args(Status), get_args(Effect)):
        stored.add_metric(labels, values[labels])
    yield stored
    issues = GaugeMetricFamily("afterwit_issues", "Issues in the store.", labels=("state",))
    for state in get_args(IssueState):
        issues.add_metric([state], values["issues", state])
    yield issues
    yield CounterMetricFamily(
        _PREFIX + "harmful_retirements",
        "Lessons that this store retired because they harm.",
        values["harmful_retirements",],
    )
    for name, text, key in (
        ("for_people", "Open findings that no agent can act on.", "people"),
        ("offered_for_retirement", "Active lessons with no effect, or whose failure has gone.", "offered"),
        (
            "newest_turn_timestamp_seconds",
            "The time of the newest turn; 0 before the first turn.",
            "newest_turn",
        ),
        ("store_bytes", "The size of the store.", "size"),
        ("notices_waiting", "Notices that the webhook has yet to receive.", "outbox"),
    ):
        yield GaugeMetricFamily(_PREFIX + name, text, values[key,])


class _Metrics:
    def __init__(self, store: Store) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(StoreMetrics(store))

    def _counter(self, name: str, text: str, label: str, values: tuple[str, ...]) -> Counter:
        counter = Counter(_PREFIX + name, text, [label], registry=self.registry)
        # A series that begins at 1 shows no increase.
        for value in values:
            counter.labels(value)
        return counter


class LearnMetrics(_Metrics):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.turns = self._counter(
            "turns",
            "Reflections read: `counted`, `clean`, `repeated`, `grown` or `forgotten`. `too_old` is unused.",
            "result",
            _RESULTS,
        )
        self.feedback = self._counter(
            "feedback",
            "Feedback read: `joined` to its turn, `repeated`, or of an `unknown_trace` so far.",
            "result",
            ("joined", "repeated", "unknown_trace"),
        )
        self.posts = self._counter(
            "webhook_posts",
            "Posts that were `delivered`, `failed`, or `dropped` for good.",
            "result",
            ("delivered", "failed", "dropped"),
        )
        self.unreadable = self._counter("unreadable", "Records that were skipped.", "cause", _CAUSES)
        self.lost = Counter(
            _PREFIX + "lost_offsets",
            "Offsets that Kafka deleted before they were read.",
            registry=self.registry,
        )
        self.lag = Gauge(_PREFIX + "lag", "Offsets of the topic not yet learned.", registry=self.registry)
        self.connected = Gauge(
            _PREFIX + "connected", "1 while the topic is being read.", registry=self.registry
        )


class ServeMetrics(_Metrics):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.recalled = self._counter(
            "recalled", "Lessons `shown` to turns and `withheld` from them.", "group", ("shown", "withheld")
        )
        self.unreadable_feedback = self._counter(
            "unreadable_feedback", "Posts of feedback that were refused.", "cause", BAD_FEEDBACK_CAUSES
        )
        self.refused = self._counter(
            "refused_requests",
            "Requests refused for their `host`, `origin` or `token`.",
            "cause",
            ("host", "origin", "token"),
        )
