"""`afterwit view`, as a process."""

import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import grpc
import pytest

from afterwit.cli.main import main
from afterwit.learning.issues.catalog import issue_page
from afterwit.store.database import Store
from tests.released.services import fetch
from tests.support.exporting import export_a_run, export_over_grpc
from tests.support.in_process import call
from tests.support.processes import environment, missing, wait_for
from tests.support.scripted_model import ScriptedModel, critique
from tests.support.spans import retried

SDKS = Path(__file__).parents[1] / "support/sdks"
SECRET = "open" + "sesame77"


def transcript(number):
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"order": 17}'}}
    messages = [
        {"role": "user", "content": f"Refund order {number}."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Error: order not found"},
        {"role": "assistant", "content": "I found no such order."},
    ]
    return json.dumps({"id": f"run-{number}", "messages": messages})


def started(view):
    """The page's port."""
    wait_for(lambda: "Ctrl-C" in view.log.read_text() or view.poll() is not None, "the page")
    return int(re.search(r"issues? at http://127.0.0.1:(\d+)", view.log.read_text())[1])


def issues_at(port):
    return json.loads(fetch(port, "/v1/issues")[2])["issues"]


def test_a_folder_becomes_a_page_and_leaves_nothing_behind(spawn, tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "traces").mkdir(parents=True)
    for number in range(3):
        (home / "traces" / f"{number}.jsonl").write_text(transcript(number))
    before = set(home.rglob("*"))
    monkeypatch.chdir(home)
    view = spawn("view", "traces", "--port", 0, env={"TMPDIR": str(home / "traces")})
    port = started(view)
    assert [(issue["tool"], issue["seen"]) for issue in issues_at(port)] == [("refund", 3)]
    assert "Refund order 2." in fetch(port, "/turns")[2]
    view.send_signal(signal.SIGINT)
    assert view.wait(30) == 0
    assert set(home.rglob("*")) == before


def test_a_real_exporters_turn_appears_and_is_kept_in_the_store_that_is_named(spawn, tmp_path):
    db = tmp_path / "kept.db"
    view = spawn("view", "--port", 0, "--listen", 0, "--span-grace", 0.1, "--db", db)
    port = started(view)
    endpoint = re.search(r"OTEL_EXPORTER_OTLP_ENDPOINT=(\S+)", view.log.read_text())[1]
    assert endpoint in fetch(port, "/")[2]
    export_a_run(endpoint)
    wait_for(lambda: issues_at(port), "the turn")
    (issue,) = issues_at(port)
    assert (issue["tool"], issue["versions"]) == ("get_order", {"1.4": {"turns": 1, "seen": 1}})
    assert "Where is order 1001?" in fetch(port, "/turns?show=latest")[2]

    export_a_run(endpoint)
    view.terminate()
    assert view.wait(30) == 0
    with Store(db) as store:
        assert issue_page(store).issues[0].seen == 2


def turn_at(port, turn_id):
    return json.loads(fetch(port, f"/v1/turns/{turn_id}")[2])


def test_a_log_that_has_grown_is_learned_again_and_forgotten_under_the_running_server(spawn, tmp_path):
    run, log, db = json.loads(transcript("xylophone")), tmp_path / "log.jsonl", tmp_path / "kept.db"
    for length in 2, 4:
        log.write_text(json.dumps(run | {"messages": run["messages"][:length], "user_id": "ada"}))
        port = started(spawn("view", log, "--port", 0, "--db", db))
    assert [(issue["tool"], issue["seen"]) for issue in issues_at(port)] == [("refund", 1)]
    assert [each["kind"] for each in turn_at(port, run["id"])["transcript"]["steps"]] == [
        "user",
        "call",
        "agent",
    ]
    assert json.loads(fetch(port, "/v1/turns?search=ada")[2])["total"] == 1

    assert call("forget", "--user", "ada", "--db", db, "--yes").returncode == 0
    assert [b"xylophon" in file.read_bytes() for file in tmp_path.glob("kept.db*")] == [False] * 3
    assert [fetch(port, f"{prefix}/turns/{run['id']}")[0] for prefix in ("", "/v1")] == [404, 404]
    assert issues_at(port)[0]["seen"] == 1


def test_feedback_over_http_gets_a_scripted_models_critique_which_is_no_audit(spawn, tmp_path):
    run = json.loads(transcript(1))
    run["messages"][2]["content"] = "Refunded 40 euros."
    run["messages"].insert(0, {"role": "system", "content": "Always ask for consent."})
    (tmp_path / "log.jsonl").write_text(json.dumps(run))
    cause = "Refunds without asking first"
    with ScriptedModel(critique(verdict="failed", failure_mode="broke_rule", cause=cause)) as model:
        model.script(critique(verdict="passed"))
        port = started(spawn("view", tmp_path / "log.jsonl", "--port", 0, *model.flags))
        before = turn_at(port, "run-1")["reflection"]
        fetch(port, "/v1/feedback", {"trace_id": "run-1", "passed": False, "comment": "Nobody asked me."})
        wait_for(lambda: not turn_at(port, "run-1")["awaits_critique"], "the critique")
    for words in (
        "Nobody asked me.",
        "Always ask for consent.",
        "Refund order 1.",
        "Refunded 40",
        "no such order",
    ):
        assert words in model.prompts[1]
    assert [(issue["title"], issue["seen"]) for issue in issues_at(port)] == [(cause, 1)]
    after = turn_at(port, "run-1")["reflection"]
    assert (after["source"], after["verdict"], after["audit"]) == ("model", "failed", {"chance": 1})
    assert all(after[name] == before[name] for name in ("audit", "excerpt", "telemetry_ref", "events"))


def test_with_nothing_to_show_it_says_why(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (empty := tmp_path / "empty.jsonl").touch()
    for words, cause in [
        ([], "name trace files or folders"),
        ([tmp_path / "absent"], "no such file"),
        ([empty], "nothing to show"),
        (["--db", tmp_path / "absent.db"], "there is no store"),
    ]:
        assert main(["view", "--port", "0", *map(str, words)]) == 2
        assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [empty]


def listening(spawn, db, *flags):
    """The process, its page's port, and its endpoint."""
    view = spawn("view", "--port", 0, "--listen", 0, "--db", db, *flags)
    return view, started(view), re.search(r"OTEL_EXPORTER_OTLP_ENDPOINT=(\S+)", view.log.read_text())[1]


def halves():
    """A turn's children, with a secret in one, and its root."""
    trace, root = retried(), retried()
    trace.tool(1, 51, 52, "log_in", arguments={"password": SECRET}, result="ok")
    del trace.request.resource_spans[0].scope_spans[0]
    del root.request.resource_spans[0].scope_spans[1:]
    return trace.protobuf(), root.protobuf()


def holders_of_the_secret(folder):
    return [file for file in folder.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]


def seen(db):
    with Store(db) as store:
        return [(issue.tool, issue.seen) for issue in issue_page(store).issues]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP, signal.SIGINT])
def test_a_restart_in_mid_turn_loses_nothing_and_counts_the_turn_once(spawn, tmp_path, ending):
    db, (children, root) = tmp_path / "kept.db", halves()
    view, _, endpoint = listening(spawn, db)
    export_over_grpc(endpoint, children)
    view.send_signal(ending)
    view.wait(30)
    (spool,) = holders_of_the_secret(tmp_path)
    assert (spool.stat().st_mode & 0o077, seen(db)) == (0, [])

    view, port, endpoint = listening(spawn, db, "--span-grace", 0.1)
    export_over_grpc(endpoint, root)
    wait_for(lambda: issues_at(port) and not holders_of_the_secret(tmp_path), "the turn to leave the spool")
    view.send_signal(ending)
    view.wait(30)
    assert seen(db) == [("search", 1)]


def test_spans_that_are_sent_again_after_a_restart_make_no_second_turn(spawn, tmp_path):
    db, (children, root) = tmp_path / "kept.db", halves()
    view, _, endpoint = listening(spawn, db)
    export_over_grpc(endpoint, children + root)
    view.send_signal(signal.SIGHUP)
    assert (view.wait(30), seen(db)) == (0, [("search", 1)])

    view, _, endpoint = listening(spawn, db)
    export_over_grpc(endpoint, children)
    view.terminate()
    assert (view.wait(30), seen(db), holders_of_the_secret(tmp_path)) == (0, [("search", 1)], [])


def test_a_whole_trace_outlasts_kill_9_and_an_open_one_can_be_erased(spawn, tmp_path):
    db = tmp_path / "kept.db"
    view, _, endpoint = listening(spawn, db, "--span-grace", 600)
    export_over_grpc(endpoint, halves()[0] + retried(2).protobuf())
    assert (
        "1 unfinished trace"
        in call("forget", "--trace", retried().trace_id.hex(), "--db", db, "--yes").stdout
    )
    assert holders_of_the_secret(tmp_path) == []
    view.kill()
    view.wait(30)
    port = started(spawn("view", "--port", 0, "--db", db))
    assert [(issue["tool"], issue["seen"]) for issue in issues_at(port)] == [("search", 1)]


def python_agent(_):
    return [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, SDKS / "agent.py"]


def java_agent(folder):
    if not (shutil.which("javac") and shutil.which("mvn")):
        missing("the Java SDK needs a JDK and Maven")
    fetch_jars = [
        "mvn",
        "-B",
        "-q",
        "-f",
        shutil.copy(SDKS / "pom.xml", folder),
        "dependency:copy-dependencies",
    ]
    subprocess.run([*fetch_jars, f"-DoutputDirectory={folder}"], check=True)
    subprocess.run(["javac", "-cp", f"{folder}/*", "-d", folder, SDKS / "Agent.java"], check=True)
    return ["java", "-cp", f"{folder}:{folder}/*", "Agent"]


@pytest.mark.parametrize("agent", [python_agent, java_agent])
def test_a_real_sdk_delivers_by_each_printed_line_and_by_the_endpoint_alone(spawn, tmp_path, agent):
    command = agent(tmp_path)
    view = spawn("view", "--port", 0, "--listen", 0, "--listen-grpc", 0, "--span-grace", 0.1)
    port = started(view)
    lines = [dict(re.findall(r"(OTEL_\w+)=(\S+)", line)) for line in view.log.read_text().splitlines()]
    over_http, over_grpc = filter(None, lines)
    alone = {"OTEL_EXPORTER_OTLP_ENDPOINT": over_http["OTEL_EXPORTER_OTLP_ENDPOINT"]}
    for variables in (over_http, over_grpc, alone):
        assert "speaks" not in view.log.read_text()
        ran = subprocess.run(
            command, env=environment(**variables), capture_output=True, text=True, timeout=60
        )
        assert (ran.returncode, ran.stderr) == (0, "")
    wait_for(lambda: [each["seen"] for each in issues_at(port)] == [3], "the three turns")
    assert "speaks gRPC at the port for HTTP" in view.log.read_text()


def test_an_exporter_at_the_pages_port_gets_advice_and_no_traceback(spawn):
    view = spawn("view", "--port", 0, "--listen-grpc", 0)
    with pytest.raises(grpc.RpcError):
        export_over_grpc(f"127.0.0.1:{started(view)}", b"")
    wait_for(lambda: "point it at the port of --listen" in view.log.read_text(), "the advice")
    export_a_run(f"http://127.0.0.1:{started(view)}")
    assert "this port serves the page" in view.log.read_text()
    assert "Traceback" not in view.log.read_text()
