"""Finds messages, instructions, tools and token counts in the bodies of model requests and responses."""

import re
from typing import Any, Final

from afterwit.contracts.events import MODEL_CALL, read_number
from afterwit.ingest.clipping import LONGEST_TEXT, clip_text
from afterwit.ingest.messages.parts import Instructed, field, objects, text_field
from afterwit.ingest.messages.reading import is_message, opened, parts_of
from afterwit.text.values import as_text, parsed

_MOST_TOOLS: Final = 500
_LONGEST_DESCRIPTION: Final = 2_000
_MOST_BRACKETS: Final = 150
_INPUT_TOKENS: Final = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens")
_OUTPUT_TOKENS: Final = ("output_tokens", "completion_tokens", "outputTokens", "completionTokens")
# Anthropic, Inspect, Bedrock and Gemini count these apart. OpenAI's and litellm's totals hold them.
_COUNTED_APART: Final = {
    "input_tokens": (
        *("cache_read_input_tokens", "cache_creation_input_tokens"),
        *("input_tokens_cache_read", "input_tokens_cache_write"),
    ),
    "inputTokens": ("cacheReadInputTokens", "cacheWriteInputTokens"),
    "promptTokenCount": ("toolUsePromptTokenCount",),
    "prompt_token_count": ("tool_use_prompt_token_count",),
    "candidatesTokenCount": ("thoughtsTokenCount",),
    "candidates_token_count": ("thoughts_token_count",),
}
_NO_COUNT: Final = re.compile(r"(?i)cost|price|total")
_FINISH_REASONS: Final = ("finish_reason", "finishReason", "stop_reason", "stopReason")
_ABOUT_RESPONSE: Final = ("response_metadata", "generation_info", "meta")
_HOLD_FINISH_REASON: Final = frozenset({*_FINISH_REASONS, *_ABOUT_RESPONSE, "incomplete_details"})
_CUT_OFF: Final = "the reply was cut off at the model's length limit"
_FILTERED: Final = "the reply was stopped by the provider's content filter"
_BROKEN_REPLIES: Final = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), _CUT_OFF),
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened", "refusal"), _FILTERED),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii"), _FILTERED),
}


def messages_in(request: Any) -> list[Any]:
    """What a model was sent. A bare text is the user's."""
    found = field(request, "messages", "contents", "input", "prompt") or request
    if isinstance(found, list):
        return found[0] if found and isinstance(found[0], list) else found
    return [found] if isinstance(found, str) or is_message(found) else []


def responses_in(response: Any) -> list[Any]:
    """What a model answered. Of several alternatives, the first."""
    if isinstance(response, list):
        return response
    if alternatives := field(response, "choices", "candidates", "generations"):
        chosen = objects(messages_in(alternatives))[:1]
        return [
            {**each, **_first(each.get("message") or {"content": field(each, "content", "text")})}
            for each in chosen
        ]
    if not isinstance(response, dict) or is_message(response) or "output" not in response:
        return [] if response is None else [response]
    output = response["output"]
    reason = {"finish_reason": finish_reason_of(response)}
    return [reason | each for each in objects(field(output, "message") or output)] or responses_in(output)


def _first(value: Any) -> dict[str, Any]:
    return opened(value) if isinstance(value, dict) else {"content": value}


def instructions_in(request: Any) -> str | None:
    names = ("instructions", "system", "system_prompt", "systemInstruction", "system_instruction")
    return instructions_of(field(request, *names) or field(field(request, "config"), *names))


def instructions_of(content: Any) -> str | None:
    """A system prompt that is a text, a list of blocks, or Gemini's object of parts."""
    parts = parts_of({"role": "system", "content": field(content, "parts", "text") or content})
    return (
        clip_text("\n".join(part.text for part in parts if isinstance(part, Instructed)), LONGEST_TEXT)
        or None
    )


def tools_in(request: Any) -> Any:
    holders = (request, field(request, "config"), field(request, "toolConfig"))
    return next(filter(None, (field(holder, "tools", "functions") for holder in holders)), None)


def declared_tools(given: Any) -> list[dict[str, Any]]:
    """Each tool's name, description and parameters. Once they are long in sum, only names are added."""
    tools: list[dict[str, Any]] = []
    room = LONGEST_TEXT
    for entry in given[:_MOST_TOOLS] if isinstance(given, list) else ():
        entry = (parsed(entry) or {"name": entry}) if isinstance(entry, str) else entry
        inner = field(entry, "function", "toolSpec", "functionDeclarations", "function_declarations")
        for tool in objects(inner or entry)[: _MOST_TOOLS - len(tools)]:
            if not (name := text_field(tool, "name", "type")):
                continue
            schema = field(tool, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
            written = as_text(schema := field(schema, "json") or schema)
            description = clip_text(as_text(tool.get("description")), _LONGEST_DESCRIPTION)
            # As text, a schema cannot make its event too deep to read.
            is_shallow = written.count("{") + written.count("[") < _MOST_BRACKETS
            details = {"description": description, "parameters": schema if is_shallow else written}
            room -= len(description) + len(written)
            kept = (details if room > 0 else {}) | {"annotations": _hints(tool) or _hints(entry)}
            tools.append({"name": name[:200]} | {key: value for key, value in kept.items() if value})
    return tools


def _hints(tool: Any) -> dict[str, bool]:
    """MCP's `readOnlyHint` and the like. LangChain's adapter moves them to `metadata`."""
    metadata = field(tool, "metadata")
    stated = field(tool, "annotations") or field(metadata, "annotations") or metadata
    pairs = list(stated.items())[:20] if isinstance(stated, dict) else []
    return {name[:50]: value for name, value in pairs if isinstance(value, bool)}


def tokens_in(holder: Any) -> dict[str, int]:
    """`input_tokens` and `output_tokens`, from a response, a message or a usage object."""
    usage = field(holder, "usage", "usage_metadata", "usageMetadata") or holder
    if not isinstance(usage, dict):
        return {}
    read = _tokens(usage, "input", *_INPUT_TOKENS, "prompt_token_count", "promptTokenCount")
    written = _tokens(usage, "output", *_OUTPUT_TOKENS, "candidates_token_count", "candidatesTokenCount")
    # Where the stated total has no room for the cache, a wrapper has added it to the input already.
    plain = count(usage.get("input_tokens"))
    if plain is not None and count(usage.get("total_tokens")) == plain + (written or 0):
        read = plain
    return {name: n for name, n in (("input_tokens", read), ("output_tokens", written)) if n is not None}


def _tokens(usage: dict[str, Any], side: str, *names: str) -> int | None:
    name = next((name for name in (*names, side) if count(usage.get(name)) is not None), None)
    if name is None:
        return None
    apart = _COUNTED_APART.get(name, ())
    if name == side:  # Langfuse gives each kind of token a key of its own, named after its side.
        apart = tuple(key for key in usage if side in key and key != side and not _NO_COUNT.search(key))
    return sum(count(usage.get(key)) or 0 for key in (name, *apart))


def usage_event(holder: dict[str, Any], tokens: dict[str, int]) -> dict[str, Any]:
    """The `model_call_completed` event of a message or a run that states these tokens."""
    cost = field(holder, "cost_usd") or field(holder.get("usage"), "cost_usd", "cost")
    model = text_field(holder, "model") or text_field(holder.get("response_metadata"), "model_name")
    details = {"model": model, "cost_usd": read_number(cost)}
    return {"operation": MODEL_CALL, **tokens} | {
        name: each for name, each in details.items() if each is not None
    }


def count(value: Any) -> int | None:
    number = value if type(value) is int else read_number(value)
    return int(number) if number is not None and 0 <= number < 2**53 else None


def finish_reason_of(message: dict[str, Any]) -> str | None:
    if _HOLD_FINISH_REASON.isdisjoint(message):
        return None
    return (
        text_field(message, *_FINISH_REASONS)
        or text_field(field(message, *_ABOUT_RESPONSE), *_FINISH_REASONS)
        or text_field(message.get("incomplete_details"), "reason")
    )


def broken_reply(finish_reason: str | None) -> str | None:
    """Why a reply that ended for this reason is not whole, if it is not."""
    return _BROKEN_REPLIES.get((finish_reason or "").lower().replace("-", "_").rpartition(".")[2])
