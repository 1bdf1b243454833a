"""The span event's models as msgspec structs, which take a tenth of the time to build, write and read.

They are derived from the contract, so a new field is declared only there.
"""

from typing import TYPE_CHECKING, Annotated, Any, Final, get_args

import msgspec
from pydantic import BaseModel

from afterwit.contracts import spans
from afterwit.contracts.events import MAX_ID_LENGTH, SPAN

__all__ = ["CallResult", "Exchange", "RequestedCall", "SpanEvent", "new_span_event", "read_span_event"]

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
_Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_BOUNDED: Final[dict[str, Any]] = {
    "trace_id": _Id,
    "span_id": _Id,
    "parent_span_id": _Id | None,
    "start_ns": _Nanoseconds,
    "end_ns": _Nanoseconds,
}
# A struct leaves out what has its default, so these have none.
_HEADER: Final[dict[str, Any]] = {"operation": SPAN, "schema_version": 1}

_structs: dict[Any, Any] = {}


def _struct_like(model: type[BaseModel]) -> Any:
    fields = []
    for name, field in model.model_fields.items():
        inner = _structs.get(next(iter(get_args(field.annotation)), None))
        kind = list[inner] if inner else _BOUNDED.get(name, field.annotation)  # type: ignore[valid-type]
        has_default = not field.is_required() and name not in _HEADER
        default = field.get_default(call_default_factory=True) if has_default else msgspec.NODEFAULT
        fields.append((name, kind, default))
    _structs[model] = msgspec.defstruct(model.__name__, fields, kw_only=True, omit_defaults=True, gc=False)
    return _structs[model]


if TYPE_CHECKING:
    from afterwit.contracts.spans import CallResult, Exchange, RequestedCall, SpanEvent
else:
    CallResult, RequestedCall, Exchange, SpanEvent = map(
        _struct_like, (spans.CallResult, spans.RequestedCall, spans.Exchange, spans.SpanEvent)
    )

_decode = msgspec.json.Decoder(SpanEvent).decode


def new_span_event(**fields: Any) -> SpanEvent:
    return SpanEvent(**_HEADER, **fields)


def read_span_event(record: bytes) -> SpanEvent:
    """Raises pydantic's `ValidationError`: the contract decides on whatever the strict struct refuses."""
    try:
        return _decode(record)
    except (ValueError, RecursionError):
        event: SpanEvent = _as_struct(spans.SpanEvent.model_validate_json(record))
        return event


def _as_struct(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _structs[type(value)](**{name: _as_struct(each) for name, each in value})
    return list(map(_as_struct, value)) if isinstance(value, list) else value
