"""Tells how a span ended. Its status does not: ERROR also marks pauses and handoffs, and OK marks limits."""

import re
from typing import Any

from afterwit.contracts.spans import Ending
from afterwit.ingest.otlp.raw import NO_DETAIL, RawSpan, as_dict, event_text, first
from afterwit.mining.calls.results import error_in

# Exceptions that frameworks raise to steer a run.
_CONTROL_FLOW: dict[str, Ending] = {
    "GraphInterrupt": "paused",
    "NodeInterrupt": "paused",
    "InterruptException": "paused",
    "ApprovalRequired": "paused",
    "CallDeferred": "paused",
    "ParentCommand": "handoff",
}
# These only carry another error's message, so their names say nothing about its kind.
_WRAPPERS = frozenset({"Exception", "Error", "ToolRetryError", "ModelRetry", "ToolException", "_OTHER"})
_GENERIC_CODES = frozenset({"tool_error", "toolerror", "error", "failed"})
_SIGNS = ("error.type", "gen_ai.tool.status", "pydantic_ai.tool.deferral.name", "final_result")
_OPENING_NAME = re.compile(r"\w{1,40}(?=[(:])")
_AGENTS_SDK_DETAIL = re.compile(r"Error running tool.{0,300}?'error': ['\"](.*)['\"]\}", re.DOTALL)


def ended_plainly(span: RawSpan) -> bool:
    """As most spans do: with nothing on it that `ending` or `error_text` would read."""
    return not (span.failed or span.status_message or span.events) and span.attributes.keys().isdisjoint(
        _SIGNS
    )


def ending(span: RawSpan, stated_error: str | None) -> Ending | None:
    opening = _OPENING_NAME.match(span.status_message or stated_error or "")
    if steering := _CONTROL_FLOW.get(_exception_name(span) or (opening[0] if opening else "")):
        return steering
    if span.get("pydantic_ai.tool.deferral.name") is not None:
        return "paused"
    return "paused" if as_dict(span.get("final_result")).keys() >= {"calls", "approvals"} else None


def error_text(span: RawSpan, stated_error: str | None) -> str | None:
    """None if the span did not fail. `stated_error` is what a dialect found in attributes of its own."""
    if not (
        span.failed or stated_error or span.get("error.type") or span.get("gen_ai.tool.status") == "error"
    ):
        return None
    name = _exception_name(span)
    message = event_text(first(_exception(span), "exception.message"))
    if not message:
        status = span.status_message or stated_error or ""
        message = status.partition("Traceback (most recent call last)")[0] or status
        if detail := _AGENTS_SDK_DETAIL.match(message[:10_000]):
            message = detail[1]
    if not name or name in _WRAPPERS or message.startswith(name):
        return message or NO_DETAIL
    return f"{name}: {message}" if message else name


def best_error(error: str, *other_accounts: str | None) -> str:
    """A span may flag a failure with a bare code, while the text is in a result or in another span."""
    is_generic = error == NO_DETAIL or error.lower() in _GENERIC_CODES
    if not is_generic and len(error.split(maxsplit=1)) > 1:
        return error
    for text in other_accounts:
        text = text and (error_in(text) or text)
        if text and text not in (error, NO_DETAIL) and text.lower() not in _GENERIC_CODES:
            return text if is_generic or error in text else f"{error}: {text}"
    return error


def _exception(span: RawSpan) -> dict[str, Any]:
    return dict(span.events).get("exception", {})  # The last one.


def _exception_name(span: RawSpan) -> str:
    name = event_text(first(_exception(span), "exception.type") or span.get("error.type")) or ""
    return name.rpartition(".")[2]
