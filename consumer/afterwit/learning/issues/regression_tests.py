"""Keeps a fix fixed: an issue's examples as test cases, and a check of a test run for resolved issues."""

from collections.abc import Sequence

from afterwit.contracts.excerpt import Excerpt
from afterwit.contracts.issues import ExportedCase, Forbidden
from afterwit.contracts.reflection import Reflection
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.issues.filing import IssueIndex, Merges, Sighting, sightings_in
from afterwit.store import issues as issue_rows
from afterwit.store import turns
from afterwit.store.database import Store
from afterwit.store.rows import IssueRow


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


def resolved_issues(store: Store) -> list[IssueRow]:
    """What a check looks for. Each one's `examiner` says what must look at a turn to find it."""
    with store.reading() as db:
        return issue_rows.resolved(db)


def resolved_issues_in(store: Store, reflections: Sequence[Reflection]) -> list[tuple[IssueRow, Sighting]]:
    """Whatever the turns' release or time. One that has regressed was resolved too."""
    sightings = [each for reflection in reflections for each in sightings_in(reflection)]
    with store.reading() as db:
        index, merges = IssueIndex(db), Merges(db)
        index.look_up(sightings)
        filed = [(merges.head(issue.issue_id), each) for each in sightings if (issue := index.issue_of(each))]
        heads = issue_rows.by_id(db, {head for head, _ in filed})
    return [(heads[head], each) for head, each in filed if heads[head].decision == "resolved"]
