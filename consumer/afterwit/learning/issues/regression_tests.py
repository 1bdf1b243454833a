"""Keeps a fix fixed: an issue's examples as test cases, and a check of a test run for resolved issues."""

from collections.abc import Iterator, Sequence

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.issues import ExportedCase, Forbidden
from afterwit.contracts.reflection import Reflection
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.issues.filing import IssueIndex, Merges
from afterwit.learning.issues.findings import Finding, findings_of
from afterwit.store import turns
from afterwit.store.database import Store
from afterwit.store.rows import Row


def cases_of(store: Store, issue_id: str) -> list[ExportedCase]:
    issue = issue_detail(store, issue_id)
    digests = [turns.digest_of_turn(example.reflection_id) for example in issue.examples]
    with store.reading() as db:
        records = turns.records_of(db, digests)
    cases = []
    for digest, example in zip(digests, issue.examples, strict=True):
        excerpt = Reflection.model_validate_json(records[digest]).excerpt if digest in records else None
        turn = dict(example) | dict(excerpt or Excerpt())
        must_not = Forbidden(**dict(issue), error=example.error)
        cases.append(ExportedCase(**turn, issue_id=issue.issue_id, agent=issue.agent, must_not=must_not))
    return cases


def resolved_issues_in(
    store: Store, reflections: Sequence[Reflection]
) -> Iterator[tuple[Row, Reflection, Finding]]:
    """Whatever the turns' release or time. One that has regressed was resolved too."""
    found = [(reflection, finding) for reflection in reflections for finding in findings_of(reflection)]
    with store.reading() as db:
        index, merges = IssueIndex(db), Merges(db)
        index.look_up(finding for _, finding in found)
        heads = [(own := index.issue_of(finding)) and merges.head(own) for _, finding in found]
        index.load(filter(None, heads))
    for head, (reflection, finding) in zip(heads, found, strict=True):
        if head and index.rows[head]["decision"] == "resolved":
            yield index.rows[head], reflection, finding
