"""Kinds of error that tools give in the field: whether they are found, how they group, and whose they are."""

import unicodedata

import pytest

from afterwit.critique.rules import propose
from afterwit.mining.findings import earlier_signatures
from afterwit.mining.signatures.categories import category_by_words
from afterwit.mining.signatures.recipe import failure_signature
from tests.support.mining import MINER, call, failed_call, mine, reply, turn_of

PRINTED = "meta=None content=[TextContent(type='text', text='Sold out')] is_error={} result_type='complete'"


def failures(result, command="make docs"):
    return mine(call("shell", {"command": command}, result), reply()).failure_path


def failure(error):
    return mine(failed_call("tool", error), reply()).failure_path[0]


@pytest.mark.parametrize(
    "result",
    [
        "Wall time: 1.2 seconds\nProcess exited with code 2\nOutput:\nld: cannot find -lz",
        "linking\nld: cannot find -lz\n[Command finished with exit code 1]",
        "linking\nld: cannot find -lz\n(exit code 2)\n",
        "linking\nld: cannot find -lz\nexit status 1",
        "Command: make docs\nStdout: (empty)\nStderr: ld: cannot find -lz\nExit Code: 2\nSignal: (none)",
        "linking\nld: cannot find -lz\n<exit_code>2</exit_code>",
        '{"output": "ld: cannot find -lz", "metadata": {"exit_code": 2}}',
        [{"stdout": "", "stderr": "ld: cannot find -lz", "outcome": {"type": "exit", "exit_code": 2}}],
    ],
)
def test_an_exit_code_is_found_wherever_it_stands(result):
    [found] = failures(result)
    assert "cannot find" in found.pattern


@pytest.mark.parametrize(
    "result",
    [
        [{"url": "https://a.example", "content": None, "error": "blocked by robots.txt"}],
        {"items": [{"path": "a.pdf", "success": False, "error": "encrypted"}], "count": 1},
        PRINTED.format(True),
        {"response_status": "Error", "message": "no such meter"},
        {"content": [{"type": "text", "text": "Error: sold out"}], "resultType": "complete"},
        "Erreur : accès refusé",
        "エラー：ファイルが見つかりません",
        "查询失败：订单不存在",
        "Ошибка подключения: сервер недоступен",
    ],
)
def test_an_unflagged_failure_is_found(result):
    assert len(failures(result)) == 1


@pytest.mark.parametrize(
    "result",
    [
        "Wall time: 1 seconds\nProcess exited with code 0\nOutput:\nexit code 3 means a bad flag",
        "def main():\n    ...\n    return 2",
        "The script returns early.\nOn a bad flag it ends with exit code 2",
        "step 4\n2026-01-01T00:00:00Z ##[error]Process completed with exit code 1.",
        {"results": [{"url": "a", "error": "gone"}, {"url": "b", "text": "fine"}]},
        {"results": [{"id": 7, "error": "the job ran out of memory"}]},
        [{"level": "ERROR", "error": "disk full"}],
        PRINTED.format(False),
        {"job": 7, "job_status": "error", "message": "out of memory"},
        "Fehler: 0, Warnungen: 2",
        "Fehlerbehandlung in Python",
        "失败是成功之母",
    ],
)
def test_a_mention_or_a_record_is_no_failure(result):
    assert failures(result) == []


@pytest.mark.parametrize(
    "result",
    [{"stdout": "1c1\n> error: x", "stderr": "", "exit_code": 1}, "1c1\n< a\nCommand exited with code 1"],
)
def test_a_difference_is_an_answer_and_a_missing_file_is_not(result):
    assert failures(result, "diff -u a b") == []
    assert len(failures({"stderr": "diff: b: No such file or directory", "exit_code": 2}, "diff a b")) == 1


@pytest.mark.parametrize(
    "error",
    [
        "bash: line 1: jq: command not found",
        "/bin/sh: 1: pandoc: not found",
        'exec: "git": executable file not found in $PATH',
        "Error: spawn ffmpeg ENOENT",
        "FileNotFoundError: [Errno 2] No such file or directory: 'ffprobe'",
        "'node' is not recognized as an internal or external command",
        "tesseract is not installed or it's not in your PATH",
        "libnss3.so: cannot open shared object file: No such file or directory",
        "dial tcp: lookup db.internal: no such host",
        'could not translate host name "db" to address',
        "java.net.UnknownHostException: api.example",
        "FATAL: the database system is starting up",
        "terminating connection due to administrator command",
        "OSError: [Errno 28] No space left on device",
    ],
)
def test_a_fault_of_the_host_is_for_the_operators(error):
    assert (
        propose(MINER.mine(turn_of(failed_call("tool", error), reply()))).proposed_change.scope == "platform"
    )


def test_a_missing_file_is_still_the_agents():
    assert failure("[Errno 2] No such file or directory: 'report.csv'").category == "not_found"


@pytest.mark.parametrize(
    "errors",
    [
        [
            f"Server error '{status}' for url 'https://a.example'"
            for status in ("500 Oops", "502 Bad Gateway")
        ],
        [
            f"Error: Command failed: git push\n{cause}"
            for cause in ("fatal: no upstream", "remote: Permission denied")
        ],
        [
            f"Command 'make' returned non-zero exit status 2.\n{cause}"
            for cause in ("no rule for x", "cc: Killed")
        ],
        [f'{{"exit_code": 2, "output": "{cause}"}}' for cause in ("invalid option", "cannot open it")],
    ],
)
def test_different_causes_have_different_signatures_and_keep_their_old_one(errors):
    one, other = map(failure, errors)
    assert one.signature != other.signature
    assert one.signature_v1 == other.signature_v1


@pytest.mark.parametrize(
    "errors",
    [
        ["sandbox brave-otter was stopped", "sandbox calm-red-heron was stopped"],
        [unicodedata.normalize(form, "파일이 잠겨 있습니다") for form in ("NFC", "NFD")],
        ["the record isn't open", "the record isn’t open"],
    ],
)
def test_generated_names_and_unicode_forms_share_a_signature(errors):
    assert len({failure(error).signature for error in errors}) == 1


def test_version_1_of_a_signature_rests_on_the_old_pattern():
    old = "Client error <*> for url <*>"
    found = failure("Client error '422 Unprocessable Entity' for url 'https://a.example/1'")
    assert (found.signature_v1, found.category) == (
        failure_signature("tool", category_by_words(old), old),
        "bad_arguments",
    )


@pytest.mark.parametrize(
    ("error", "category"),
    [
        ("リクエストがタイムアウトしました", "timeout"),
        ("권한이 없습니다", "authorization"),
        ("Demasiadas solicitudes", "rate_limit"),
        ("Serviço indisponível", "unavailable"),
        ("Le fichier existe déjà", "conflict"),
        ("Kunde nicht gefunden", "not_found"),
        ("Неверный формат даты", "bad_arguments"),
    ],
)
def test_common_errors_have_their_category_in_other_languages(error, category):
    assert failure(error).category == category


@pytest.mark.parametrize(("old", "new", "recovered"), [("B 12", "b12", True), ("1.2", "12", False)])
def test_an_id_with_other_punctuation_is_the_same_id(old, new, recovered):
    events = failed_call("get_item", "That cannot work", {"id": old}), call("get_item", {"id": new})
    assert mine(*events, reply()).failure_path[0].recovered is recovered


@pytest.mark.parametrize(
    ("error", "category"),
    [
        ("field permission_level has a wrong type", "bad_arguments"),
        ("timeout must be a positive integer", "bad_arguments"),
        ("conflict_policy: must be one of skip, replace", "bad_arguments"),
        ("missing required parameter network", "bad_arguments"),
        ("invalid permission level", "bad_arguments"),
        ("credential name is required", "bad_arguments"),
        ("network id not found", "not_found"),
        ("maintenance window 7 does not exist", "not_found"),
        ("could not find quota rule", "not_found"),
        ("no such network", "not_found"),
        ("dns record already exists", "conflict"),
        ("API key not found", "authorization"),
        ("authentication is required", "authorization"),
        ("invalid access token", "authorization"),
        ("permission denied: user must be an admin", "authorization"),
        ("unknown network error", "unavailable"),
        ("network is unreachable", "unavailable"),
        ("rate_limit_exceeded", "rate_limit"),
        ("tool lookup not found", "unknown_tool"),
    ],
)
def test_what_is_said_of_a_thing_decides_and_not_its_name(error, category):
    assert failure(error).category == category


def test_a_field_of_the_tools_schema_is_only_a_name():
    tools = [{"name": "tool", "parameters": {"properties": {"network_mode": {}}}}]
    events = failed_call("tool", "give network_mode in a format we know")
    assert mine(events).failure_path[0].category == "unavailable"
    found = mine({"operation": "request_received", "tools": tools}, events)
    assert found.failure_path[0].category == "bad_arguments"


def test_a_corrected_category_leads_back_to_the_released_signature():
    found = mine(failed_call("tool", "network id not found"), reply())
    released = failure_signature("tool", "unavailable", "network id not found")
    assert released in earlier_signatures(found, found.findings[0])


@pytest.mark.parametrize(("argument", "recovered"), [("day", True), ("order_id", False)])
def test_an_error_that_names_no_cause_is_recovered_unless_the_target_changes(argument, recovered):
    events = failed_call("book", "Error: Function failed.", {argument: "a"}), call("book", {argument: "b"})
    assert mine(*events, reply()).failure_path[0].recovered is recovered
