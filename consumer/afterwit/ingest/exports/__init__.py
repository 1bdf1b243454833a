"""The files that tracing tools export. Each tool has one module here, which maps its objects onto spans."""

from collections.abc import Iterable
from typing import Protocol

from afterwit.contracts.events import MAX_ID_LENGTH
from afterwit.errors import Unreadable
from afterwit.ingest.exports import jaeger, langfuse, langsmith, mlflow, phoenix
from afterwit.ingest.messages.parts import field, objects
from afterwit.ingest.numbering import Document
from afterwit.ingest.otlp.raw import RawSpan


class Export(Protocol):
    def claims(self, document: Document) -> bool: ...

    def spans_of(self, document: Document) -> Iterable[RawSpan]: ...


EXPORTS: tuple[Export, ...] = (jaeger, langfuse, langsmith, mlflow, phoenix)


def is_export(document: Document) -> bool:
    return "messages" not in document and _claimed(document) is not None


def exported_spans(document: Document) -> list[RawSpan]:
    """The spans of one exported object, or of an API's page of them. Raises `Unreadable`."""
    export, documents = _claimed(document) or (None, [])
    spans = [span for each in documents for span in export.spans_of(each)] if export else []
    ids = (each for span in spans for each in (span.trace_id, span.span_id, span.parent_span_id or "-"))
    if not all(0 < len(each) <= MAX_ID_LENGTH for each in ids):
        raise Unreadable("not_otlp", "an exported span has no id, or no trace id")
    return spans


def _claimed(document: Document) -> tuple[Export, list[Document]] | None:
    for documents in ([document], objects(field(document, "data", "runs", "spans", "traces"))):
        for export in EXPORTS:
            if documents and export.claims(documents[0]):
                return export, documents
    return None
