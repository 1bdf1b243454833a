"""Decides how a run ended.

- `incomplete`: the run's span never came.
- `error`: the run, or the last agent in it, failed or hit a limit; its reply was cut off or filtered; or it
  ended with no reply after a failure or an empty answer.
  A limit shows as a `limit_…` finish reason, an answer that smolagents
  or LangGraph forced, or no reply after a tool that it had used before.
- `paused`: it ended at an interrupt, at a deferred call, or at a call that has no result.
- `replied`: otherwise.
"""

from typing import Any

from afterwit.ingest.messages.bodies import broken_reply
from afterwit.ingest.otlp.calls import SpanCall
from afterwit.ingest.otlp.span_event import SpanEvent
from afterwit.ingest.otlp.tree import Node, Run

_LIMIT = "the run reached its limit of steps"


def reply_fields(
    run: Run, models: list[Node], calls: list[SpanCall], answers: list[SpanCall], complete: bool
) -> dict[str, Any] | None:
    """The fields of the turn's `reply_ready`, or None if its end never came.

    `answers` are the calls that carry a reply. `complete` is false if spans are known to be missing.
    """
    if run.top is None:
        return None
    closing = _closing_spans(run, run.top)
    runs = [span for span in closing if span is run.top or span.role in ("agent", "workflow")]
    last = models[-1] if models else None
    last_calls = [call for call in calls if last and _follows(call, last) and not call.served]
    text = next((span.text for span in runs if span.text), None)
    if text is None and last and not last_calls:
        answer = answers[-1] if answers and _follows(answers[-1], last) else None
        text = answer.arguments if answer else last.span.text

    if error := _first_error(runs):
        return _failed(error, None)
    if any(span.ending == "limit" for span in runs) or _answer_was_forced(run):
        return _failed(_LIMIT, text)
    if any(span.ending == "paused" for span in (*closing, *(call.ran for call in last_calls if call.ran))):
        return {"paused": True}
    finished = (*runs, *([last.span] if last and not last.span.requested else []))
    if broken := next(filter(None, (broken_reply(span.finish_reason) for span in finished)), None):
        return _failed(broken, text)
    if text is not None:
        return {"text": text}
    if complete and any(map(_awaits_approval, last_calls)):
        return {"paused": True}
    if not models and len(closing) > 1 and closing[-1].role == "tool" and closing[-1].hidden:
        return {}  # Neither the model nor any content is recorded, so a missing reply means nothing.
    if error := _first_error(closing) or next((call.error for call in last_calls if call.error), None):
        return _failed(error, None)
    if last and not last_calls and _never_answered(last, models):
        return _failed("the model's last call gave no answer", None)
    if last_calls and _is_unfinished_work(last_calls, calls):
        return _failed(_LIMIT, None)
    # A tool may end the run, and its result is then the reply.
    return {"text": last_calls[-1].ran.result if last_calls and last_calls[-1].ran else None}


def _never_answered(last: Node, models: list[Node]) -> bool:
    """Its output is empty, though the same instrumentation recorded other answers."""
    is_recorded = any(not node.span.hidden and node.span.source == last.span.source for node in models)
    return last.span.hidden and is_recorded and not (last.span.output_tokens or last.span.unread)


def _follows(call: SpanCall, model: Node) -> bool:
    return call.origin is model or call.origin.span.start_ns >= model.span.end_ns


def _closing_spans(run: Run, top: SpanEvent) -> list[SpanEvent]:
    """The run, the last thing in it, the last thing in that, and so on down to a model or a tool."""
    spans = [top]
    level = run.heads
    while level:
        node = max(reversed(level), key=lambda node: node.span.end_ns)
        spans.append(node.span)
        level = [] if node.span.role in ("model", "tool") else node.children
        if node.span.role == "step" and any(child.span.role == "model" for child in level):
            # A run beside a model call is a delegation: its failure is a failed call, not the turn's.
            level = [child for child in level if child.span.role != "agent"]
    return spans


def _answer_was_forced(run: Run) -> bool:
    """Out of steps, smolagents marks nothing: it asks the model once more, outside any step."""
    head = run.heads[0]
    if "smolagents" not in head.span.source or head.span.role != "agent" or len(head.children) < 2:
        return False
    return head.children[-1].span.role == "model"


def _is_unfinished_work(last_calls: list[SpanCall], calls: list[SpanCall]) -> bool:
    """Some frameworks stop at their limit without a mark. A tool that was used before is no final one."""
    earlier = {call.tool for call in calls[: -len(last_calls)] if call.ran and call.error is None}
    return all(call.ran and call.tool in earlier for call in last_calls)


def _awaits_approval(call: SpanCall) -> bool:
    """It never ran, or its span closed without a result although results are recorded."""
    span = call.ran
    if span is None:
        return call.told is None
    return span.role == "tool" and span.error is None and span.result is None and not span.hidden


def _first_error(spans: list[SpanEvent]) -> str | None:
    return next((span.error for span in spans if span.error), None)


def _failed(error: str, text: str | None) -> dict[str, Any]:
    return {"ok": False, "fatal_error": error, "text": text}
