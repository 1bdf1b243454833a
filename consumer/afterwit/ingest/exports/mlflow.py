"""MLflow's traces, as `to_json()` writes them or as rows of `search_traces()`, in versions 2 and 3."""

import base64
import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.ingest.exports.fields import evaluation, span_at
from afterwit.ingest.messages.parts import field, objects
from afterwit.ingest.numbering import Document
from afterwit.ingest.otlp.raw import RawSpan, as_dict, unquoted
from afterwit.text.values import as_text

_BASE64_ID: Final = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_NUMBERED: Final = re.compile(r"(.+)_\d+")


def claims(document: Document) -> bool:
    attributes = (as_dict(span.get("attributes")) for span in _spans(document)[:1])
    return any("mlflow.traceRequestId" in each or "mlflow.spanType" in each for each in attributes)


def _spans(trace: Document) -> list[Document]:
    listed = field(trace.get("data"), "spans") or trace.get("spans")
    return objects(listed or (trace if "start_time_unix_nano" in trace else None))


def spans_of(trace: Document) -> Iterator[RawSpan]:
    info, spans = trace.get("info") or trace, _spans(trace)
    metadata = as_dict(field(info, "trace_metadata", "request_metadata"))
    shared = {f"{name}.id": metadata.get(f"mlflow.trace.{name}") for name in ("session", "user")}
    names = {as_text(span.get("name")) for span in spans}
    for span in spans:
        ids, status = span.get("context") or span, span.get("status")
        found = span_at(
            _id(field(ids, "trace_id")),
            _id(field(ids, "span_id")),
            _id(field(span, "parent_span_id", "parent_id")),
            _own_name(as_text(span.get("name")), names),
            field(span, "start_time_unix_nano", "start_time"),
            field(span, "end_time_unix_nano", "end_time"),
            failed=as_text(field(status, "code") or span.get("status_code")).endswith("ERROR"),
            status_message=as_text(field(status, "message") or span.get("status_message")),
            scope="mlflow",
            attributes=shared
            | {name: unquoted(value) for name, value in as_dict(span.get("attributes")).items()},
            events=[
                (as_text(event.get("name")), as_dict(event.get("attributes")))
                for event in objects(span.get("events"))
            ],
        )
        for each in objects(field(info, "assessments")) if found.root else ():
            if each.get("valid") is not False:
                value = field(each.get("feedback"), "value")
                found.events.append(
                    evaluation(field(each, "assessment_name", "name"), value, None, each.get("rationale"))
                )
        yield found


def _id(value: Any) -> str:
    """In hex, as OTLP would have brought it."""
    text = as_text(value)
    return base64.b64decode(text).hex() if _BASE64_ID.fullmatch(text) else text.removeprefix("tr-")


def _own_name(name: str, names: set[str]) -> str:
    """Some versions number the spans that share a name."""
    found = _NUMBERED.fullmatch(name)
    return found[1] if found and names >= {f"{found[1]}_1", f"{found[1]}_2"} else name
