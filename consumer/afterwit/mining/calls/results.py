"""Tells a result that reports a failure from one that merely mentions errors."""

import re
import unicodedata
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import Any, Final

from afterwit.contracts.events import CALL_FAILED, GATE_BLOCKED
from afterwit.mining.calls.exits import EXIT_FIELDS, exit_in, exit_in_text
from afterwit.mining.signatures.languages import LABELS
from afterwit.settings.mining import MiningSettings, tool_pattern
from afterwit.text.matching import matching
from afterwit.text.values import ANSI, STRING, as_text, parsed, unquoted
from afterwit.turns.events import Event

NO_MESSAGE: Final = "failed with no message"

_HEAD: Final = 160
_SHORT: Final = 300
_MOST_WRAPPERS: Final = 8
_FAILED_STATUSES: Final = frozenset({"error", "timeout", "failed"})

_REASONS = "|".join(re.escape(status.phrase.lower()) for status in HTTPStatus if status >= 400)
# A silent 1 is how grep, diff and test say no.
_FAILING_EXIT = r"(?:code|status):? (?:1\s+\S|[2-9]|1\d)"
_SUBJECT = (
    "api|argument|auth|authentication|authorization|call|client|command|connection|database|execution|fetch"
    "|function|http|input|internal|login|mcp|network|operation|parse|permission|query|request|rpc|runtime"
    "|search|server|service|sql|syntax|system|tool|unexpected|unhandled|unknown|upstream|validation"
)
_LABELS = LABELS.replace(r"\w", r"[\pL\d_]")  # In RE2, `\w` is ASCII.
_OPENINGS: Final = (
    r"error(?:\s*[:!]|\.?\s*$|\.\s|\s-\s|\n|\s?[\[(])",
    rf"error (?:code:? )?-?\d+\s*(?:$|[-:(,.]|{_REASONS})",
    r"error (?:[a-z]+ing|while|when|during|from|occurred|in (?:tool|call|function))\b",
    r"error in [\w.]+(?:\(.*\) ?:|: )|err:|\[error\]:|exception(?::| in thread| occurred| raised| while)",
    r"traceback \(most recent|fatal(?: error)?:|panic:|npm err(?:or|!)|failed(?::| to | with )|failure:",
    r"(?:(?:sorry|oops)[,.!] )?an? (?:\w+ )?(?:error|exception) (?:has )?(?:occurred|was raised)",
    r"<(?:tool_use_error|tool_error|error|returncode)>",
    rf"http(?:/[\d.]+| error| status)?:? [45]\d\d\b|[45]\d\d[ :-]+(?:{_REASONS}|client error|server error)",
    rf"(?:exit|process exited with|command exited with) {_FAILING_EXIT}",
    r"\w+ (?:verification|execution) failed:|\d+ validation errors?\b|unknown tool\b|mcp error\b",
    r"(?:/bin/)?(?:ba|z)?sh: .*(?:not found|permission denied|no such file|syntax error)",
    rf"(?:(?:{_SUBJECT}) ){{1,3}}(?:error:|exception:|failed(?::| with | at line ))",
    rf"(?:{_LABELS})(?: ?[:\x{{ff1a}}]|[.\x{{3002}}!]?$)",
    r"(?-i:[\w.]*(?:\wError|\wException|[a-z]Timeout)(?::|\(|\s*$| - ))",
    r"(?-i:(?:\w+\.)+(?:errors|exceptions)\.[A-Z]\w+: )",
)
# A document or a log may open like this too, so these count only in a short result of one line.
_ERROR_LINES: Final = (
    r"(?:unable to|could not|couldn't|cannot|can't) |something went wrong|there was (?:an error|a problem)\b",
    r"\[(?:error|fatal)\]|failed\.?$|timed out\b|timeout(?:$| (?:after|while|waiting|exceeded))",
    r"(?:permission|access) denied|rate limit(?:ed| exceeded| reached)|quota exceeded",
    r"(?:unauthori[sz]ed|forbidden|too many requests|service unavailable|bad gateway|bad request)(?:$|[:.!])",
    r"invalid (?:api key|token|credentials|arguments?|parameters?|input|request|json|(?:\w+[ _])?id)\b",
    r"tool \S+ (?:not found|does not exist)|missing required |no such (?:file|tool|table)",
    r"[a-z]+ failed: (?:\D|\d+\s*[^\d\s,])|errors: [a-z]|socket\.\w+:\s",
    rf"(?:the )?(?:(?:{_SUBJECT}) ){{1,3}}(?:error\.?$|failed\b|timed out|refused|reset by)",
    r"[\w-]+: .*: (?:no such file or directory|permission denied|command not found)$",
    r"e(?:conn[a-z]+|timedout|noent|acces|notfound)\b",
)
# Every result is tried against these, so RE2 tries them all in one pass.
_wordings_in = matching(map("|".join, (_OPENINGS, _ERROR_LINES)), at_start=True)
_OPENING: Final = 0
# What opens like an error, but says that there is none or only talks about errors.
_ONLY_A_MENTION = re.compile(
    r"(?:\w+ )*(?:err|errors?|exception|failed|failure)\s*[:!]"
    r"""\s*(?:null|none|nil|false|0|n/a|"")\s*(?:$|[\n,;.]\s|\n)"""
    rf"|(?:{LABELS}) ?[:\uff1a]\s*(?:0|null|none|无|無|なし)(?!\w)"
    r"|failed:\s*\d+\s*(?:$|[,\n])|error\s?[\[(]s\)|(?:unable to|could not|couldn't|cannot|can't) find any"
    r"|error (?:handling(?! request)|reporting|tracking|logging|monitoring|budgeting|correcting|string)"
    rf"|(?:http\S*(?: error| status)?:? [45]\d\d|[45]\d\d[ :-]+(?:{_REASONS})) (?:means|is|errors|explained)"
    r"|<returncode>(?:0|1</returncode>\s*<output>\s*</)"
)
_DECORATION = " \t\r\n#*\ufeff\u274c\u2717\u2718\u26a0\ufe0f"

# An MCP result as Python prints it.
_PRINTED_MCP = ("meta=", "result_type=", "content=[", "CallToolResult(", "[TextContent(")
_PRINTED_INITIALS: Final = {opening[0] for opening in _PRINTED_MCP}
_JSON_INITIALS: Final = {"{", "[", '"'}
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
    | {*_HTTP_FIELDS, *EXIT_FIELDS, *_WRAPPED_FIELDS, *_LIST_FIELDS, "stdout", "message"}
)
_SIGNS_IN_A_RECORD = _TELLING_FIELDS - {*_HTTP_FIELDS, "message"}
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
        return _error_in_text(result, depth)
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
    if head[:1] in _PRINTED_INITIALS and head.startswith(_PRINTED_MCP):
        if _PRINTED_FLAG.search(text[-_HEAD:]):
            return message_of(text)
        printed = _PRINTED_TEXT.search(text)
        return printed and error_in(unquoted(printed[1]), depth + 1)
    if head[:1] in _JSON_INITIALS:
        if (document := parsed(text)) is not None:
            return error_in(document, depth + 1)
        if _CUT_OFF_ERROR.match(head.lower()):
            return text
    if wordings := _wordings_in(unicodedata.normalize("NFC", head.rstrip())):
        is_one_line = len(text) <= _SHORT and "\n" not in text.strip()
        if (is_one_line or _OPENING in wordings) and not _ONLY_A_MENTION.match(head.lower()):
            return text
    return str(ended) if (ended := exit_in_text(text)) and ended.failed else None


def _error_in_fields(result: dict[str, Any], depth: int) -> str | None:
    get = result.get
    # The commonest case: a record that has a status or a message of its own.
    if "id" in result and _SIGNS_IN_A_RECORD.isdisjoint(result):
        return None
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
    # A status may be under a name of the tool's own, if only its message stands beside it.
    own = [name for name in result if name not in _ENVELOPE_FIELDS]
    is_status = len(own) == 1 and "message" in result and own[0].lower().endswith(("status", "state"))
    status = get(own[0] if is_status else "status")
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
            error = _error_in_text(event.result, 0) if type(event.result) is str else error_in(event.result)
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
