"""Finds an issue's turns among those that the store keeps, to word its lesson when no new turn is at hand."""

from afterwit.contracts.reflection import Failure, Reflection, Signal, TelemetryRef
from afterwit.learning.issues.filing import IssueIndex, Sighting, sightings_in
from afterwit.store import issues as issue_rows
from afterwit.store import lessons as lesson_rows
from afterwit.store import turns
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow, LessonRow


def kept_sightings(db: Transaction, issue_ids: set[str]) -> dict[str, list[Sighting]]:
    """In each issue's examples. One with no whole record has what its own row tells of its failure."""
    found: dict[str, list[Sighting]] = {key: [] for key in issue_ids}
    if not issue_ids:
        return found
    examples = issue_rows.examples_of(db, issue_ids)
    records = turns.records_of(db, {row.digest for row in examples}).values()
    sightings = [each for record in records for each in sightings_in(Reflection.model_validate_json(record))]
    index = IssueIndex(db)
    index.look_up(sightings)
    for sighting in sightings:
        if (issue := index.issue_of(sighting)) and issue.issue_id in found:
            found[issue.issue_id].append(sighting)
    lessons = lesson_rows.by_id(db, (key for key in found if not found[key]))
    for key, issue in issue_rows.by_id(db, lessons).items():
        errors = [row.error for row in examples if row.issue_id == key] or [""]
        found[key] = [each for error in errors for each in sightings_in(_outline(issue, lessons[key], error))]
    return found


def _outline(issue: IssueRow, lesson: LessonRow, error: str) -> Reflection:
    reflection = Reflection(
        reflection_id="", agent=issue.agent, outcome="replied", telemetry_ref=TelemetryRef(trace_id="")
    )
    if issue.kind == "failure":
        failure = Failure(
            call=1,
            step=1,
            tool=lesson.subject,
            error=error,
            recovery="unknown",
            recovered=False,
            signature=issue.signature,
            category=issue.category,
            signature_v1=issue.signature if lesson.basis else None,
        )
        reflection.failure_path = [failure]
    else:
        name, tool = (
            (lesson.subject, None) if issue.tool is None else (issue.failure_mode or issue.kind, issue.tool)
        )
        reflection.signals = [Signal(name=name, tool=tool, signature=issue.signature)]
    return reflection
