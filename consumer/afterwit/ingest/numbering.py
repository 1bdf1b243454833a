"""Numbers the events that a converter makes, so that stored ids and step numbers keep their meaning."""

from typing import Any, Final

from afterwit.contracts import events

Document = dict[str, Any]

TAKE_NO_STEP: Final = (events.MODEL_CALL, events.FEEDBACK, events.LESSONS_RECALLED, events.UNREAD_CONTENT)


def numbered_events(shared: Document, documents: list[Document]) -> list[Document]:
    """What is about the turn, and no step of it, shares the number of the event before it."""
    numbered, step = [], 0
    for document in documents:
        step += document["operation"] not in TAKE_NO_STEP
        numbered.append({**shared, "step": step, **document})
    return numbered


def with_added_fields(first_event: Document, fields: Document) -> Document:
    """The fields that have a value are added, and are no part of the reflection's id."""
    added = {name: value for name, value in fields.items() if value or (name == "history" and value == [])}
    return {**first_event, **added, "not_in_id": list(added)} if added else first_event
