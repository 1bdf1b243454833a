"""Tells a result that reports a failure from one that merely mentions errors."""

import re
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import Any, Final

from afterwit.contracts.events import CALL_FAILED, GATE_BLOCKED
from afterwit.mining.calls.exits import EXIT_FIELDS, exit_in, exit_in_text
from afterwit.mining.calls.trouble_words import may_tell_of_trouble
from afterwit.mining.signatures.languages import opens_with_error_label
from afterwit.settings.mining import MiningSettings, tool_pattern
from afterwit.text.values import ANSI, STRING, as_text, parsed, unquoted
from afterwit.turns.events import Event

NO_MESSAGE: Final = "failed with no message"

_HEAD: Final = 160
_SHORT: Final = 300
_MOST_WRAPPERS: Final = 8
_FAILED_STATUSES: Final = frozenset({"error", "timeout", "failed"})

_REASONS = "|".join(re.escape(status.phrase.lower()) for status in HTTPStatus if status >= 400)
_NOTHING = r"(?!\s*(?:null|none|nil|false|0|n/a|\"\")\s*(?:$|[\n,;.]\s|\n))"
# A silent 1 is how grep, diff and test say no.
_FAILING_EXIT = r"(?:code|status):?\ (?:1\s+\S|[2-9]|1\d)"
_TOPICS = "handling(?!\\ request)|reporting|tracking|logging|monitoring|budgeting|correcting|string"
_SUBJECT = (
    "api|argument|auth|authentication|authorization|call|client|command|connection|database|execution|fetch"
    "|function|http|input|internal|login|mcp|network|operation|parse|permission|query|request|rpc|runtime"
    "|search|server|service|sql|syntax|system|tool|unexpected|unhandled|unknown|upstream|validation"
)
# Matched against the lower-cased head of a result. A new wording may need a word in `trouble_words`.
_OPENS_WITH_ERROR = re.compile(
    rf"""error(?:\s*[:!]{_NOTHING} | \.?\s*$ | \.\s | \s-\s | \n | \s?[\[(](?!s\))
            | \ (?:code:?\ )?-?\d+\s*(?:$|[-:(,.]|{_REASONS})
            | \ (?!{_TOPICS})[a-z]+ing\b | \ (?:while|when|during|from|occurred|in\ (?:tool|call|function))\b
            | \ in\ [\w.]+(?:\(.*\)\ ?:|:\ ))
      | err:{_NOTHING} | \[error\]:
      | exception(?::{_NOTHING}|\ in\ thread|\ occurred|\ raised|\ while)
      | traceback\ \(most\ recent | fatal(?:\ error)?: | panic: | npm\ err(?:or|!)
      | fail(?:ed\ to\ |ed:(?!\s*\d+\s*(?:$|[,\n])){_NOTHING}|ure:{_NOTHING}|ed\ with\ )
      | (?:(?:sorry|oops)[,.!]\ )?an?\ (?:\w+\ )?(?:error|exception)\ (?:has\ )?(?:occurred|was\ raised)
      | <(?:tool_use_error|tool_error|error)> | <returncode>(?!0|1</returncode>\s*<output>\s*</)
      | http(?:/[\d.]+|\ error|\ status)?:?\ [45]\d\d\b(?!\ (?:means|is|errors|explained))
      | [45]\d\d[ :-]+(?:{_REASONS}|client\ error|server\ error)(?!\ (?:means|is|errors|explained))
      | (?:exit|process\ exited\ with|command\ exited\ with)\ {_FAILING_EXIT}
      | \w+\ (?:verification|execution)\ failed:{_NOTHING}
      | \d+\ validation\ errors?\b | unknown\ tool\b | mcp\ error\b
      | (?:/bin/)?(?:ba|z)?sh:\ .*(?:not\ found|permission\ denied|no\ such\ file|syntax\ error)
      | (?:(?:{_SUBJECT})\ ){{1,3}}(?:(?:error|exception):{_NOTHING}|failed(?::|\ with\ |\ at\ line\ ))
    """,
    re.VERBOSE,
)
# A document or a log may open like this too, so these count only in a short result of one line.
_IS_ERROR_LINE = re.compile(
    rf"""(?:unable\ to|could\ not|couldn't|cannot|can't)\ (?!find\ any) | something\ went\ wrong
      | \[(?:error|fatal)\] | failed\.?$ | timed\ out\b | timeout(?:$|\ (?:after|while|waiting|exceeded))
      | (?:permission|access)\ denied | rate\ limit(?:ed|\ exceeded|\ reached) | quota\ exceeded
      | (?:unauthori[sz]ed|forbidden|too\ many\ requests|service\ unavailable|bad\ gateway|bad\ request)
            (?:$|[:.!])
      | invalid\ (?:api\ key|token|credentials|arguments?|parameters?|input|request|json|(?:\w+[ _])?id)\b
      | there\ was\ (?:an\ error|a\ problem)\b | tool\ \S+\ (?:not\ found|does\ not\ exist)
      | [a-z]+\ failed:\ (?!\d+\s*(?:$|,)){_NOTHING} | errors:\ (?=[a-z]){_NOTHING} | socket\.\w+:\s
      | missing\ required\ | no\ such\ (?:file|tool|table)
      | (?:the\ )?(?:(?:{_SUBJECT})\ ){{1,3}}(?:error\.?$|failed\b|timed\ out|refused|reset\ by)
      | [\w-]+:\ .*:\ (?:no\ such\ file\ or\ directory|permission\ denied|command\ not\ found)$
      | e(?:conn[a-z]+|timedout|noent|acces|notfound)\b
    """,
    re.VERBOSE,
)
_OPENS_WITH_EXCEPTION = re.compile(
    r"[\w.]++(?:(?<=\wError)|(?<=\wException)|(?<=[a-z]Timeout))(?::|\(|\s*$| - )"
    r"|(?:\w++\.)+?(?:errors|exceptions)\.[A-Z]\w++: "
)
_DECORATION = " \t\r\n#*\ufeff\u274c\u2717\u2718\u26a0\ufe0f"

# An MCP result as Python prints it.
_PRINTED_MCP = ("meta=", "result_type=", "content=[", "CallToolResult(", "[TextContent(")
_PRINTED_FLAG = re.compile(r"\bis_?[eE]rror=True(?:,? \w+=[\w']++)*+\W*$")
_PRINTED_TEXT = re.compile(rf"\btext=({STRING})", re.DOTALL)
_CUT_OFF_ERROR = re.compile(
    r"""\{\s*["'](?:error["']:\s*(?:\{\s*["']|["']\w)|(?:ok|success)["']:\s*false|is_?error["']:\s*true)"""
)

_HTTP_FIELDS = ("status_code", "statusCode", "http_status", "status")
_LIST_FIELDS = ("results", "items", "responses", "failed_results")
_WRAPPED_FIELDS = (
    "content",
    "text",
    "structuredContent",
    "structured_content",
    "result",
    "output",
    "response",
    "data",
)
_TELLING_FIELDS = frozenset(
    {"error", "Error", "errors", "errorMessage", "error_message", "isError", "is_error", "ok", "success"}
    | {*_HTTP_FIELDS, *EXIT_FIELDS, *_WRAPPED_FIELDS, *_LIST_FIELDS, "stdout"}
)
# An object with only these fields speaks of the call itself. Any other is a record that the call fetched.
_ENVELOPE_FIELDS = _TELLING_FIELDS - {*_LIST_FIELDS, "stdout"} | {
    *("type", "annotations", "meta", "_meta", "jsonrpc", "extensions", "headers", "body"),
    *("message", "reason", "detail", "details", "code", "request_id", "toolUseId", "retry_after"),
    *("resultType", "result_type"),
}
# With an error beside them, these say what was asked for and how that went.
_ECHO_FIELDS = _ENVELOPE_FIELDS - {"message", "body"} | {
    "url",
    "uri",
    "path",
    "file",
    "query",
    "input",
    "index",
    "source",
}
_NO_ERROR = frozenset({"", "none", "null", "ok", "false", "0", "no error", "success"})


def error_in(result: Any, depth: int = 0) -> str | None:
    """The error that a result reports, by how it opens or in its own fields."""
    if depth > _MOST_WRAPPERS:
        return None
    if type(result) is str:
        return _error_in_text(result, depth) if may_tell_of_trouble(result) else None
    if type(result) is dict:
        return None if _TELLING_FIELDS.isdisjoint(result) else _error_in_fields(result, depth)
    if type(result) is list and result:
        first = result[0]
        if _is_text_block(first):
            return error_in(first["text"], depth + 1)
        is_an_outcome = type(first) is dict and (_is_only_an_error(first) or "outcome" in first)
        if len(result) == 1 and (is_an_outcome or (type(first) is str and first.startswith("Error: "))):
            return error_in(first, depth + 1)  # A tool that must return a list.
    return None


def message_of(result: Any, depth: int = 0) -> str:
    """A result's text, without the wrappers that MCP puts around it."""
    if depth > _MOST_WRAPPERS:
        return as_text(result)
    if isinstance(result, str):
        if result.startswith(_PRINTED_MCP) and (text := _PRINTED_TEXT.search(result)):
            return message_of(unquoted(text[1]), depth + 1)
        if result.startswith(("{", "[")) and '"text"' in result[:_HEAD] and (inner := parsed(result)):
            return message_of(inner, depth + 1)
    elif isinstance(result, dict) and isinstance(result.get("content"), list):
        return message_of(result["content"], depth + 1)
    elif isinstance(result, list) and (texts := [block["text"] for block in result if _is_text_block(block)]):
        return message_of("\n".join(texts), depth + 1)
    return as_text(result)


def _is_only_an_error(item: dict[str, Any]) -> bool:
    """Not a record that happens to have an error, such as a job or a line of a log."""
    stated = {name for name, value in item.items() if value}
    is_flagged = _is_error(item.get("error")) or _is_false(item.get("success")) or _is_false(item.get("ok"))
    return is_flagged and stated <= _ECHO_FIELDS and stated.isdisjoint(_WRAPPED_FIELDS)


def _is_text_block(block: Any) -> bool:
    return (
        type(block) is dict
        and type(block.get("text")) is str
        and (len(block) == 1 or block.get("type") in ("text", "input_text", "output_text"))
    )


def _error_in_text(text: str, depth: int) -> str | None:
    head = text[:_HEAD]
    if "\x1b" in head:
        head = ANSI.sub("", head)
    head = head.lstrip(_DECORATION)
    if head.startswith(_PRINTED_MCP):
        if _PRINTED_FLAG.search(text[-_HEAD:]):
            return message_of(text)
        printed = _PRINTED_TEXT.search(text)
        return printed and error_in(unquoted(printed[1]), depth + 1)
    if head.startswith(("{", "[", '"')):
        if (document := parsed(text)) is not None:
            return error_in(document, depth + 1)
        if _CUT_OFF_ERROR.match(head.lower()):
            return text
    lowered = head.lower()
    if (
        _OPENS_WITH_ERROR.match(lowered)
        or _OPENS_WITH_EXCEPTION.match(head)
        or (len(text) <= _SHORT and _IS_ERROR_LINE.match(lowered.rstrip()) and "\n" not in text.strip())
        or opens_with_error_label(lowered)
    ):
        return text
    return str(ended) if (ended := exit_in_text(text)) and ended.failed else None


def _error_in_fields(result: dict[str, Any], depth: int) -> str | None:
    get = result.get
    if _is_true(get("isError")) or _is_true(get("is_error")):
        return message_of(result) or NO_MESSAGE
    error = get("error") or get("Error") or get("errorMessage") or get("error_message")
    if _is_error(error):
        return error if type(error) is str and len(result) == 1 else as_text(result)
    if _is_false(get("ok")) or _is_false(get("success")) or _has_failing_code(result):
        return as_text(result)
    if ("metadata" in result or "outcome" in result) and (ended := exit_in(result)) and ended.failed:
        return str(ended)
    lists = [value for value in result.values() if value and type(value) in (list, dict)]
    if len(lists) == 1 and any(get(name) is lists[0] for name in _LIST_FIELDS) and len(lists[0]) == 1:
        item = next(iter(lists[0]))
        if type(item) is dict and _is_only_an_error(item):
            return error_in(item, depth + 1)
    status = get("status")
    status = status.lower() if type(status) is str else None
    if status == "error" and "id" not in result and "name" not in result:
        return as_text(result)
    if not _ENVELOPE_FIELDS.issuperset(result) and "jsonrpc" not in result:
        return None
    explained = "message" in result or "reason" in result
    if (explained and status in ("failed", "failure", "fail", "timeout")) or _is_refusal(result):
        return as_text(result)
    for name in _WRAPPED_FIELDS:
        if name in result and (inner := error_in(result[name], depth + 1)):
            return inner
    return None


def _is_true(flag: Any) -> bool:
    return flag is True or flag == "true"


def _is_false(flag: Any) -> bool:
    return flag is False or flag == "false"


def _is_error(error: Any) -> bool:
    """A float is a measurement, such as a fit's error."""
    if type(error) is str:
        return error[:20].strip().lower() not in _NO_ERROR
    if type(error) is dict:
        return any(error.values())
    return bool(error) and type(error) is not float


def _has_failing_code(result: dict[str, Any]) -> bool:
    for name in _HTTP_FIELDS:
        if type(code := result.get(name)) is int and 400 <= code < 600 and "id" not in result:
            return True
    for name in EXIT_FIELDS:
        if type(code := result.get(name)) is int and code:
            return code != 1 or any(result.get(stream) for stream in ("stderr", "stdout", "output"))
    return False


def _is_refusal(result: dict[str, Any]) -> bool:
    """GraphQL and JSON:API answer with `errors` and no `data`. A linter's findings name a line."""
    errors = result.get("errors")
    if type(errors) is not list or not errors or result.get("data") or result.get("ok"):
        return False
    if type(errors[0]) is str:
        return len(result) == 1
    return type(errors[0]) is dict and "line" not in errors[0]


class FailureRules:
    """The built-in rules, with the user's patterns on top."""

    def __init__(self, settings: MiningSettings) -> None:
        self._added = [tool_pattern(text) for text in settings.failure_pattern]
        self._exempt = [tool_pattern(text) for text in settings.exempt_pattern]
        self._has_patterns = bool(self._added or self._exempt)

    def error_of(self, event: Event, tool: str) -> str | None:
        """The error, not yet redacted, of an event that ends a call. None if the call succeeded."""
        if event.operation == GATE_BLOCKED:
            return event.reason or as_text(event.error) or "blocked with no reason"
        status = event.status
        if (
            event.operation == CALL_FAILED
            or event.success is False
            or (status is not None and status.strip().lower() in _FAILED_STATUSES)
            or (event.error is not None and _is_error(event.error))
        ):
            error: str | None = _flagged_error(event)
        else:
            error = error_in(event.result)
        return self._overruled(error, event, tool) if self._has_patterns else error

    def _overruled(self, error: str | None, event: Event, tool: str) -> str | None:
        added = [pattern for glob, pattern in self._added if error is None and fnmatchcase(tool, glob)]
        if added:
            text = message_of(event.result)
            if any(pattern.search(text) for pattern in added):
                error = text or NO_MESSAGE
        if error and any(fnmatchcase(tool, glob) and pattern.search(error) for glob, pattern in self._exempt):
            return None
        return error


def _flagged_error(event: Event) -> str:
    message = message_of(event.error or event.result).strip() or event.reason or event.text
    if (event.status or "").strip().lower() == "timeout" and "time" not in (message or "")[:_SHORT].lower():
        return f"timeout: {message}" if message else "timeout"
    return message or NO_MESSAGE
