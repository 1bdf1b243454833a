"""Reads one block of a message's content, in any provider's or framework's spelling."""

import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.ingest.messages.parts import (
    Part,
    Requested,
    Returned,
    field,
    not_understood,
    objects,
    text_field,
    type_of,
)
from afterwit.text.values import as_text, parsed

_TEXT_TYPES: Final = ("text", "input_text", "output_text", "refusal", "text-plain")
_CALL_TYPES: Final = ("tool_use", "tool_call", "tool-call", "function_call", "functionCall")
_RESULT_TYPES: Final = (
    "tool_result",
    "tool-result",
    "tool-error",
    "tool_call_response",
    "function_call_output",
    "function_result",
    "functionResult",
)
_CALL_IDS: Final = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "callId")
_ARGUMENTS: Final = (
    "arguments",
    "input",
    "args",
    "action",
    "queries",
    "code",
    "operation",
    "server_tool_call",
)
_VERCEL_OUTPUTS: Final = ("text", "json", "content", "error-text", "error-json", "execution-denied")
ABOUT_TOOLS: Final = re.compile(r"(?i)tool|function")
# Reasoning, media and bookkeeping say nothing of what was done.
_BESIDE_THE_POINT: Final = re.compile(
    r"(?i)reason|think|thought|summary_text|citation|annotation|cache|usage|compaction|metadata|mime"
    r"|image|audio|video|media|binary|screenshot|document|container_upload|vector_store|search_result$"
    r"|^(?:(?:input_|hosted_)?file|file_?data|inline_?data|blob|ur[il]|index|id|data|resource(?:_link)?)$"
    r"|^(?:step-|source|data-|fallback$)"
)


def read_block(block: dict[str, Any]) -> Iterator[Part | str]:
    """Yields text as a string. Reasoning and media yield nothing."""
    kind = type_of(block)
    if kind == "text" and len(block) == 2 and type(text := block.get("text") or block.get("content")) is str:
        yield text  # The commonest block of all.
    elif "toolInvocation" in block or ("toolCallId" in block and "state" in block):
        for invocation in objects(block.get("toolInvocation", block)):
            yield from vercel_invocation(invocation)
    elif kind.endswith(_CALL_TYPES) or (kind == "function" and "function" in block):
        yield (call := requested(block))
        yield from result_inside(block, call)
    elif kind.endswith(_RESULT_TYPES):
        yield returned(block)
    elif calls := objects(field(block, "toolUse", "functionCall", "function_call", "tool_call")):
        yield from map(requested, calls)
    elif results := objects(field(block, "toolResult", "tool_call_result")):
        yield from map(returned, results)
    elif response := field(block, "functionResponse", "function_response"):
        yield from map(_gemini_response, objects(response))
    elif code := field(block, "executableCode", "executable_code"):
        yield Requested(None, "code_execution", code)
    elif ran := field(block, "codeExecutionResult", "code_execution_result"):
        failed = not str(field(ran, "outcome") or "OK").endswith("OK")
        yield Returned(None, "code_execution", field(ran, "output"), failed)
    elif kind in _TEXT_TYPES or (not kind and block.keys() & {"text", "refusal"}):
        if not block.get("thought"):
            yield text_field(block, "text", "refusal", "content") or ""
    elif wrapped := field(block, "citationsContent", "guardContent"):
        yield from (as_text(each.get("text")) for each in objects(field(wrapped, "content", "text")))
    else:
        names = [kind] if kind else [name for name, value in block.items() if value]
        unknown = next((name for name in names if _may_matter(name)), None)
        yield from [not_understood("a block of the kind", unknown, block)] if unknown else ()


def _may_matter(name: str) -> bool:
    return "approval" not in name and bool(ABOUT_TOOLS.search(name) or not _BESIDE_THE_POINT.search(name))


def requested(call: dict[str, Any]) -> Requested:
    inner = call.get("function") or call.get("custom")
    function = (objects(inner) or [call])[0] if inner else call
    return Requested(text_field(call, *_CALL_IDS, "id"), tool_of(function), _arguments(function))


def result_inside(block: dict[str, Any], call: Requested) -> Iterator[Part]:
    """Some frameworks save a result in its call. Gemini's CLI saves the blocks that the model was sent."""
    if block.get("result") is None and not block.get("error"):
        return
    responses = objects([each.get("functionResponse") for each in objects(block.get("result"))])
    found = _gemini_response(responses[0]) if responses else returned(block)
    yield Returned(call.call_id, call.tool, found.result, found.failed or is_flagged(block))


def returned(block: dict[str, Any]) -> Returned:
    result = field(block, "response", "result", "content", "output", "outputs", "server_tool_call_response")
    result, failed = with_error(block, result)
    failed |= type_of(block) == "tool-error"
    if isinstance(result, dict):
        kind = type_of(result)
        failed |= kind.endswith("_error")
        if "server_tool_call_response" in block:
            failed |= (
                is_flagged(result) or bool(result.get("error")) or "FAILED" in str(result.get("outcome"))
            )
        elif type_of(block) == "tool-result" and kind in _VERCEL_OUTPUTS:
            failed |= kind.startswith("error") or kind == "execution-denied"
            result = field(result, "value", "reason")
    call = block["origin"] if isinstance(block.get("origin"), dict) else block
    return Returned(text_field(call, *_CALL_IDS, "id"), tool_of(call), plain_result(result), failed)


def with_error(holder: dict[str, Any], result: Any) -> tuple[Any, bool]:
    """A result, and whether it failed. An `error` beside it is a flag, or says more than an empty result."""
    error = holder.get("error") or holder.get("exception")
    if not error or (isinstance(error, str) and error.lower() in ("false", "none", "null")):
        return result, is_flagged(holder)
    return result or (None if error is True else field(error, "message") or error), True


def vercel_invocation(block: dict[str, Any]) -> Iterator[Part]:
    """In Vercel's UI messages one part is both a call and its result."""
    state = block.get("state")
    call = requested(block)._replace(needs_approval=state == "approval-requested")
    call = call._replace(tool=call.tool or type_of(block).removeprefix("tool-"))
    yield call
    if state in ("output-error", "output-denied"):
        yield Returned(call.call_id, call.tool, block.get("errorText") or "the call was denied", True)
    elif state in ("output-available", "result"):
        yield Returned(call.call_id, call.tool, field(block, "output", "result"))


def _gemini_response(block: dict[str, Any]) -> Returned:
    response = block.get("response")
    if isinstance(response, dict) and response.keys() == {"name", "content"}:
        # As Google's REST examples wrap a result.
        response = response["content"] if response["name"] == block.get("name") else response
    error = field(response, "error")
    result = error if error and len(response) == 1 else unwrapped(response)  # type: ignore[arg-type]
    return Returned(text_field(block, "id"), tool_of(block), result, bool(error))


def unwrapped(response: Any) -> Any:
    """Gemini takes only objects as results, so any other value is sent under one key."""
    if isinstance(response, dict) and len(response) == 1 and response.keys() <= {"result", "output"}:
        return next(iter(response.values()))
    return response


def answered_id(message: dict[str, Any]) -> str | None:
    """A result's own `id` names the message, not the call."""
    return text_field(message, *_CALL_IDS)


def tool_of(block: dict[str, Any]) -> str | None:
    return text_field(block, "name", "toolName", "tool_name", "function_name", "function")


def _arguments(call: dict[str, Any]) -> Any:
    arguments = field(call, *_ARGUMENTS)
    if not isinstance(arguments, str) or (call.get("arguments") is None and "toolName" not in call):
        return arguments
    document = parsed(arguments) if arguments.strip() else {}
    return document if isinstance(document, dict) else arguments


def plain_result(content: Any) -> Any:
    """A list of content blocks becomes its text. An image's bytes are of no use to mining."""
    texts = [_text_of(block) for block in content] if isinstance(content, list) else []
    return "\n".join(text or "" for text in texts) if texts and None not in texts else content


def _text_of(block: Any) -> str | None:
    if not isinstance(block, dict):
        return None
    kind = type_of(block) or (next(iter(block)) if len(block) == 1 else "")
    if "image" in kind:
        return "[image]"
    return as_text(field(block, "text", "json", "content")) if kind in (*_TEXT_TYPES, "json") else None


def is_flagged(part: dict[str, Any]) -> bool:
    flags = part.get("is_error"), part.get("isError")
    return True in flags or part.get("status") in ("error", "failed")
