"""Every metric of `run` and `bridge`. The reference in the docs is generated from this file."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

MAX_AGENTS = 50
MAX_TOOLS = 100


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


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"afterwit_{name}", text, labels, registry=self.registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"afterwit_{name}", text, labels, registry=self.registry)

        def histogram(name: str, text: str, *buckets: float) -> Histogram:
            return Histogram(f"afterwit_{name}", text, buckets=buckets, registry=self.registry)

        self.model_calls = counter(
            "model_calls", "Requests to the model: `ok`, `error`, `invalid` or `unsafe`.", "result"
        )
        self.model_seconds = histogram(
            "model_seconds", "Time for one request.", 0.5, 1, 2, 5, 10, 20, 60, 120
        )
        self.model_tokens = counter("model_tokens", "Tokens, `input` and `output`.", "direction")
        self.model_cost = counter("model_cost_usd", "Spend on the model, where its price is known.")
        self.model_calls_saved = counter("model_calls_saved", "Turns that reused a critique.")
        self.model_breaker_open = gauge("model_breaker_open", "1 while calls to the model are suspended.")
        self.budget_used = gauge("budget_used_ratio", "The share of each ceiling that is spent.", "ceiling")
        self.signature_alerts = counter(
            "signature_alerts", "Kinds of failure that are `new`, `surging` or `returned`.", "change"
        )
        self.signatures = gauge("signatures", "Signatures in the critique cache.")
