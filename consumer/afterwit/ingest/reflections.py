"""The one reader of reflections and records of feedback, from Kafka records and from files."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from afterwit.contracts.feedback import FEEDBACK_RECORDED, FeedbackRecord
from afterwit.contracts.reflection import REFLECTION_CREATED, Category, Reflection
from afterwit.errors import Unreadable
from afterwit.ingest.files import FileProblem, read_documents
from afterwit.text.values import read_json

Published = TypeVar("Published", Reflection, FeedbackRecord)

_CATEGORIES = get_args(Category)


def reflection_of(document: object) -> Reflection:
    """Validates parsed JSON, or raises `Unreadable`."""
    if (
        not isinstance(document, dict)
        or "reflection_id" not in document
        or document.get("operation", REFLECTION_CREATED) != REFLECTION_CREATED
    ):
        raise Unreadable(
            "not_reflection", "not a reflection; `afterwit reflect --json` makes them from traces"
        )
    # A later release may add categories, and a lesson does not depend on knowing them.
    failures = document.get("failure_path")
    for part in document.get("proposed_change"), *(failures if isinstance(failures, list) else ()):
        if isinstance(part, dict) and part.get("category", "other") not in _CATEGORIES:
            part["category"] = "other"
    return _validated(Reflection, document)


def published_of(document: object) -> Reflection | FeedbackRecord:
    """As `reflection_of`, for both kinds of record that `run` publishes."""
    if isinstance(document, dict) and document.get("operation") == FEEDBACK_RECORDED:
        return _validated(FeedbackRecord, document)
    return reflection_of(document)


def read_record(value: bytes | None) -> Reflection:
    """The reflection in a Kafka record's value, or `Unreadable`."""
    return reflection_of(read_json(value or b""))


def read_published_record(value: bytes | None) -> Reflection | FeedbackRecord:
    return published_of(read_json(value or b""))


def read_published(name: str) -> Iterator[Reflection | FeedbackRecord | FileProblem]:
    """The reflections and feedback of a file; `-` is standard input."""
    for found in read_documents(name):
        if isinstance(found, FileProblem):
            yield found
            continue
        try:
            yield published_of(found[1])
        except Unreadable as error:
            yield FileProblem(name, found[0], error.cause, error.detail)


def read_reflections(name: str) -> Iterator[Reflection | FileProblem]:
    return (found for found in read_published(name) if not isinstance(found, FeedbackRecord))


def _validated(kind: type[Published], document: dict[str, Any]) -> Published:
    if (version := document.get("schema_version", 1)) not in (1, "1"):
        raise Unreadable("unknown_version", f"schema_version {version!r:.20} is unknown: upgrade afterwit")
    document["schema_version"] = 1
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        raise Unreadable("invalid", f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
