"""`afterwit view`, as a process."""

import json
import re
import signal
import tempfile

from afterwit.cli.main import main
from afterwit.learning.issues.catalog import issue_page
from afterwit.store.database import Store
from tests.released.services import fetch
from tests.support.exporting import export_a_run
from tests.support.processes import wait_for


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
