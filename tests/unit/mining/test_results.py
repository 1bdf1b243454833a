import json

import pytest
from pydantic import ValidationError

from afterwit.mining import Miner
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from tests.support.mining import call, completed, failed_call, mine, reply


def mcp(text, is_error):
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def printed(text, is_error):
    return f"meta=None content=[TextContent(type='text', text={text!r}, annotations=None)] isError={is_error}"


FAILURES = [
    "Error: carrier API unreachable",
    "  ERROR - disk full",
    "\x1b[31mError:\x1b[0m no route",
    "Error executing tool search: boom",
    "Error code: 500 - the server had an error",
    "error[E0308]: mismatched types",
    "TimeoutError: read timed out",
    "requests.exceptions.ConnectionError: refused",
    'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 3',
    "An error occurred while running the tool.",
    "<tool_use_error>No such tool</tool_use_error>",
    "MCP error -32602: invalid arguments",
    "Failed to fetch https://example.com",
    "fatal: not a git repository",
    "HTTP 503 Service Unavailable",
    "404 Not Found",
    "Exit code 2\nusage: x",
    "bash: jq: command not found",
    "cat: a.txt: No such file or directory",
    "Permission denied",
    "Error. Try again later.",
    "Error in read.csv(path): cannot open",
    "[ERROR]: no route\nsee the log",
    "Sorry, an error occurred.",
    "There was an error processing your request",
    "Invalid order id",
    "Tool foo not found",
    "Payment failed: card declined",
    "psycopg2.errors.UndefinedTable: no relation",
    "socket.timeout: timed out",
    [{"error": "boom"}],
    {"errors": ["boom"]},
    "Request timed out after 30s",
    "1 validation error for Args\npage\n  not an integer",
    {"ok": False},
    {"success": False, "message": "no"},
    {"error": "boom"},
    {"items": [], "error": {"code": 7}},
    {"status": "error", "message": "boom", "data": None},
    {"status_code": 502, "body": ""},
    {"exit_code": 1, "stderr": "boom"},
    {"data": None, "errors": [{"message": "no such field"}]},
    {"jsonrpc": "2.0", "id": 1, "result": mcp("boom", True)},
    mcp("boom", True),
    mcp('{"error": "boom"}', False),
    [{"type": "text", "text": "Error: boom"}],
    json.dumps(mcp("x" * 5000, True)),
    "{'ok': False, 'error': \"it's down\"}",
    '{"error": "cut off in the mid',
    printed("boom", True),
    printed(json.dumps(mcp("boom", True), indent=2), False),
]

MENTIONS = [
    "",
    None,
    "Error codes explained: E42 means the payment failed.",
    "Error handling in Python",
    "Error rate: 0.2%",
    "Error(s): 0",
    "error: null",
    "Errors: 0",
    "Errors: none",
    "Tests failed: 0",
    "Error in judgment is a term of law",
    [{"id": 1, "error": "flaky"}],
    "No errors found",
    "0 failed, 12 passed",
    "Failed: 0\nPassed: 12",
    "Exit code 0\nok",
    "Exit code 1",
    "No matches found",
    "Could not find any matches",
    "HTTP 404 means that the page is missing",
    "ValueError is raised when the type is right and the value is not",
    "12: raise ValueError('Error: x')",
    "[ERROR] disk full\n[INFO] cleaned up\n",
    {"error": None, "items": [1]},
    {"error": "", "ok": True},
    {"error": False},
    {"error": 0.03, "fit": "linear"},
    {"success": 0, "pending": 3},
    {"exit_code": 1, "stdout": "", "stderr": ""},
    {"id": 7, "status": "failed"},
    {"path": "app.log", "content": "Error: disk full"},
    {"errors": [{"line": 3, "message": "unused import"}]},
    {"runs": [{"ok": False, "error": "flaky"}]},
    '{"conclusion": "failure", "name": "check"}',
    mcp('The flag is written "isError": true', False),
    printed("the docs say isError=True", False),
]


@pytest.mark.parametrize("result", FAILURES, ids=lambda result: ascii(result)[:40])
def test_a_result_that_reports_an_error_is_a_failure(result):
    assert mine(call("tool", result=result)).failures == 1


@pytest.mark.parametrize("result", MENTIONS, ids=lambda result: ascii(result)[:40])
def test_a_result_that_only_mentions_errors_is_no_failure(result):
    assert mine(call("tool", result=result)).failures == 0


@pytest.mark.parametrize(
    "flag", [{"success": False}, {"status": "ERROR"}, {"status": "failed"}, {"error": "no"}]
)
def test_a_flag_on_a_completed_call_makes_it_a_failure(flag):
    assert mine(completed("tool", "no", **flag)).failure_path[0].error == "no"


def test_a_timeout_status_gives_the_category_when_the_result_does_not():
    assert mine(completed("tool", None, status="timeout")).failure_path[0].category == "timeout"


def test_the_error_is_shown_without_its_wrappers():
    result = printed(json.dumps(mcp("it's down", True)), False)
    assert mine(call("tool", result=result)).failure_path[0].error == "it's down"


def failing_tools(events, **settings):
    miner = Miner(MiningSettings(**settings), Redactor())
    return [failure.tool for failure in mine(*events, reply(), miner=miner).failure_path]


def test_an_added_pattern_holds_for_the_tools_that_it_names():
    events = [call("erp_post", result={"rc": "E17"}), call("erp_get"), call("search", result="E17")]
    assert failing_tools(events, failure_pattern=(r"erp_*=E\d+",)) == ["erp_post"]


def test_an_exempt_pattern_overrules_text_and_flags():
    events = [call("logs", result="Error: x"), failed_call("grep", "exit 1"), failed_call("grep", "exit 2")]
    assert failing_tools(events, exempt_pattern=("logs=^Error", "grep=exit 1$")) == ["grep"]


@pytest.mark.parametrize(("pattern", "cause"), [("oops", "TOOL=REGEX"), ("a=(", "RE2"), ("a=(?=x)", "RE2")])
def test_a_bad_pattern_is_refused_with_its_cause(pattern, cause):
    with pytest.raises(ValidationError, match=cause):
        MiningSettings(failure_pattern=(pattern,))
