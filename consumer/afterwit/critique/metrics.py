"""The metrics of the model and of triage. `run` adds its own to them."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class CritiqueMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter, gauge, histogram = self.counter, self.gauge, self.histogram
        self.model_calls = counter(
            "model_calls",
            "Requests to the model: `ok`, `error`, `invalid`, `unsafe` or `declined`.",
            "result",
        )
        self.model_seconds = histogram(
            "model_seconds", "Time for one request.", 0.5, 1, 2, 5, 10, 20, 60, 120
        )
        self.model_tokens = counter("model_tokens", "Tokens, `input` and `output`.", "direction")
        self.model_cost = counter("model_cost_usd", "Spend on the model, where its price is known.")
        self.shed_turns = counter("shed_turns", "Turns that the rules judged because the model was too slow.")
        self.audits = counter(
            "audits",
            "Turns that were drawn for an audit: `examined`, or `missed` for want of a verdict.",
            "result",
        )
        self.model_calls_saved = counter("model_calls_saved", "Turns that reused a critique.")
        self.model_breaker_open = gauge("model_breaker_open", "1 while calls to the model are suspended.")
        self.budget_used = gauge("budget_used_ratio", "The share of each ceiling that is spent.", "ceiling")
        self.signature_alerts = counter(
            "signature_alerts",
            "Kinds of failure that are `new`, or have `returned` after a quiet spell.",
            "change",
        )
        self.signatures = gauge("signatures", "Signatures in the critique cache.")

        # A series that first appears with a value shows no increase, so alerts would miss its first event.
        for metric, values in (
            (self.model_calls, ("ok", "error", "invalid", "unsafe", "declined")),
            (self.audits, ("examined", "missed")),
            (self.model_tokens, ("input", "output")),
            (self.signature_alerts, ("new", "returned")),
        ):
            for value in values:
                metric.labels(value)

    def counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"afterwit_{name}", text, labels, registry=self.registry)

    def gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"afterwit_{name}", text, labels, registry=self.registry)

    def histogram(self, name: str, text: str, *buckets: float) -> Histogram:
        return Histogram(f"afterwit_{name}", text, buckets=buckets, registry=self.registry)
