"""Which of an issue's turns are its examples, and how they are shown."""

from collections.abc import Iterable
from urllib.parse import quote as url_quoted

from msgspec.structs import asdict

from afterwit.contracts.issues import IssueExample
from afterwit.learning.window import HOUR, moment_of
from afterwit.store.rows import ExampleRow

EXAMPLES_KEPT = 5


def best_examples(examples: Iterable[ExampleRow]) -> list[ExampleRow]:
    """The latest, and then the latest with an excerpt, which only some records carry. The latest first.

    Within an hour a whole one stays, or a common issue's would change faster than Kafka is read for them.
    """
    latest = sorted({row.digest: row for row in examples}.values(), key=_age)
    others = sorted(
        latest[1:], key=lambda row: (not row.has_excerpt, -((row.timestamp or 0) // HOUR), not row.is_whole)
    )
    return latest[:1] + sorted(others[: EXAMPLES_KEPT - 1], key=_age)


def example_of(row: ExampleRow, trace_url: str | None = None) -> IssueExample:
    fields = asdict(row) | {"timestamp": moment_of(row.timestamp)}
    return IssueExample(**fields, agent_version=row.version, trace_url=trace_link(trace_url, row.trace_id))


def trace_link(template: str | None, trace_id: str) -> str | None:
    return template and template.replace("{trace_id}", url_quoted(trace_id, safe=""))


def _age(example: ExampleRow) -> tuple[float, int]:
    return -(example.timestamp or 0), -example.number
