import gzip
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.errors import Stop
from afterwit.ingest import frames, scanner, streams
from afterwit.ingest.files import FileProblem, FileRecord, read_documents, read_file
from afterwit.ingest.otlp import span_records
from tests.support.spans import retried

EVENTS = [
    {"trace_id": "t", "operation": "request_received", "step": 1, "text": 'café "{[" \\'},
    {"trace_id": "t", "operation": "tool_call_started", "step": 2, "tool": "a", "arguments": {"q": [{}]}},
    {"trace_id": "t", "operation": "reply_ready", "step": 3},
]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
CLEAN = "\n".join(LINES) + "\n"
MESSAGES = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def pretty(indent):
    return "\n".join(json.dumps(event, indent=indent) for event in EVENTS)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "saved"


def read(path, content):
    """The parsed events, and each problem that matters as (line, cause)."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    found = list(read_file(str(path)))
    events = (json.loads(item.value) for item in found if isinstance(item, FileRecord))
    return (
        [event for event in events if "unread" not in event],
        [(item.line, item.cause) for item in found if isinstance(item, FileProblem) and not item.ignorable],
    )


SAVED = {
    "clean": CLEAN,
    "no last newline": CLEAN.strip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "byte-order marks": "".join(f"\ufeff{line}\n" for line in LINES),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip members": b"".join(gzip.compress(f"{line}\n".encode()) for line in LINES) + bytes(9),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "array": json.dumps(EVENTS),
    "pretty array": json.dumps(EVENTS, indent=2),
    "array of lines": "[\n" + ",\n".join(LINES) + ",\n]",
    "wrapped array": json.dumps({"events": EVENTS}, indent=2),
    "wrapped lines": '{"events": [\n' + ",\n".join(LINES) + "\n]}",
    "pretty objects": "\n" + pretty(4),
    "unindented objects": pretty(0),
    "side by side": "".join(LINES),
    "upper case": CLEAN.replace("reply_ready", "REPLY_READY"),
    "numbers as strings": CLEAN.replace('"step": 2', '"step": "2"'),
    "log lines": f"[INFO] it's \"up\n{{main}} ready\n[12:00] x\n{CLEAN}42\nbye",
    "json logs": f'{{"level": "info", "event": "up"}}\n{CLEAN}{{"trace_id": "t", "msg": "x", "messages": 2}}',
    "logger prefixes": "".join(f"12:00 [INFO] {line}\n" for line in LINES),
}


@pytest.mark.parametrize("chunk_bytes", [1, 7, 2**16])
@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_events_however_it_arrives(path, monkeypatch, form, chunk_bytes):
    monkeypatch.setattr(streams, "_CHUNK_BYTES", chunk_bytes)
    assert read(path, SAVED[form]) == (EVENTS, [])


@pytest.mark.parametrize("part_bytes", range(1, 12))
def test_a_long_line_is_scanned_in_parts(path, monkeypatch, part_bytes):
    monkeypatch.setattr(streams, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(scanner, "_PART_BYTES", part_bytes)
    assert read(path, json.dumps(EVENTS)) == (EVENTS, [])


@pytest.mark.parametrize("length", range(1, len(LINES[1])))
def test_a_line_cut_anywhere_costs_only_itself(path, length):
    assert read(path, f"{LINES[0]}\n{LINES[1][:length]}\n{LINES[2]}\n") == (EVENTS[::2], [(2, "not_json")])


@pytest.mark.parametrize("layout", ["[\n{},\n{}\n{},\n]", "INFO {}\n\nINFO {}\nINFO {}"])
def test_a_cut_line_in_an_array_or_a_log_costs_only_itself(path, layout):
    cut = LINES[1].removesuffix("{}]}}")
    assert read(path, layout.format(LINES[0], cut, LINES[2])) == (EVENTS[::2], [(3, "not_json")])


def test_a_pretty_object_that_is_cut_costs_only_itself(path):
    cut = "\n".join(json.dumps(EVENTS[1], indent=2).splitlines()[:3])
    assert read(path, f"{cut}\n{pretty(2)}") == (EVENTS, [(3, "not_json")])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINES[0][20:], "not_json"),
        (str(EVENTS[2]), "not_json"),
        ('{"operation": "reply_ready", "level": "info"}', "not_an_event"),
        ('{"trace_id": "t", "step": 1}', "not_an_event"),
        ('{"trace_id": "t", "operation": "x", "step": "first"}', "not_an_event"),
        ('{"a": ' + "[" * 5_000, "too_deep"),
        ('{"resourceSpans": 1}', "not_otlp"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named_and_the_rest_is_read(path, line, cause):
    assert read(path, f"{LINES[0]}\r\n\r\n{line}\r\n{LINES[2]}") == (EVENTS[::2], [(3, cause)])


def test_an_unreadable_timestamp_is_named_redacted_and_its_event_kept(path):
    address = "jane" + "@example.com"
    path.write_text(json.dumps({**EVENTS[0], "timestamp": f"01/02/2026 by {address}"}))
    problem, record = read_file(str(path))
    assert (problem.cause, record.trace_id) == ("bad_timestamp", "t")
    assert "01/02/2026" in problem.detail
    assert address not in problem.detail


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"name;price\ntea;3\n", "CSV with trace ids"),
        (b"Dear diary,\nnothing happened.\n", "no line of the file is an event"),
        (b"PK\x03\x04" + bytes(40), "zip"),
        (bytes(4_000), "binary"),
        (b"\x00\x00\x00\x20\x28\xb5\x2f\xfd" + bytes(28), "zstd"),
    ],
    ids=range(5),
)
def test_an_unsupported_file_is_told_so_once(path, content, words):
    path.write_bytes(content)
    [problem] = [problem for problem in read_file(str(path)) if not problem.ignorable]
    assert words in problem.detail


def test_a_missing_file_or_a_folder_stops(tmp_path):
    for name in (tmp_path / "missing", tmp_path):
        with pytest.raises(Stop, match="cannot read"):
            list(read_file(str(name)))


def test_what_precedes_a_cut_is_read(path):
    assert read(path, gzip.compress(CLEAN.encode(), 0)[:-20]) == (EVENTS[:2], [(3, "cut_off")])
    assert read(path, json.dumps(EVENTS)[:-1]) == (EVENTS, [(1, "cut_off")])
    assert read(path, gzip.compress(CLEAN.encode()) + b"garbage") == (EVENTS, [(4, "bad_gzip")])


def test_what_is_too_large_is_skipped_and_the_rest_is_read(path, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_DOCUMENT_BYTES", 2**20)
    huge = json.dumps({**EVENTS[1], "result": "x" * 3 * 2**20})
    assert read(path, f"[{LINES[0]},{huge},{LINES[2]}]") == (EVENTS[::2], [(1, "too_large")])
    assert read(path, "x" * 3 * 2**20 + "\n" + CLEAN) == (EVENTS, [(1, "too_large")])


@pytest.mark.parametrize(
    "content",
    [json.dumps(MESSAGES), json.dumps(MESSAGES, indent=1), "\n".join(map(json.dumps, MESSAGES))],
    ids=["array", "pretty", "lines"],
)
def test_bare_messages_are_one_transcript(path, content):
    events, problems = read(path, content)
    assert [event["text"] for event in events] == ["Hi", "Hello"]
    assert (events, problems) == read(path, json.dumps({"messages": MESSAGES}))


def test_each_array_of_messages_is_its_own_transcript(path):
    events, _ = read(path, json.dumps([MESSAGES, MESSAGES[:1]]))
    assert len({event["trace_id"] for event in events}) == 2


REQUESTS = [retried(1), retried(2)]
SPANS = [json.loads(record) for trace in REQUESTS for _, record in span_records(trace.protobuf())]
JOINED = b"".join(trace.protobuf() for trace in REQUESTS)
PREFIXED = b"".join(len(trace.protobuf()).to_bytes(4) + trace.protobuf() for trace in REQUESTS)
OTLP = {
    "protobuf": JOINED,
    "gzip": gzip.compress(JOINED),
    "length-prefixed": PREFIXED,
    "json lines": b"\n".join(trace.json() for trace in REQUESTS),
    "pretty json": "\n" + "\n".join(json.dumps(json.loads(trace.json()), indent=1) for trace in REQUESTS),
}


@pytest.mark.parametrize("chunk_bytes", [3, 2**16])
@pytest.mark.parametrize("form", OTLP)
def test_each_form_of_otlp_gives_the_same_span_events(path, monkeypatch, form, chunk_bytes):
    monkeypatch.setattr(streams, "_CHUNK_BYTES", chunk_bytes)
    assert read(path, OTLP[form]) == (SPANS, [])


@pytest.mark.parametrize("content", [JOINED, PREFIXED], ids=["joined", "prefixed"])
def test_a_cut_or_oversized_request_costs_only_itself(path, monkeypatch, content):
    assert read(path, content[:-9]) == (SPANS[:6], [(2, "cut_off")])
    monkeypatch.setattr(streams, "_CHUNK_BYTES", 100)
    monkeypatch.setattr(frames, "MAX_DOCUMENT_BYTES", 200)
    assert read(path, content) == ([], [(1, "too_large"), (2, "too_large")])


@settings(max_examples=200)
@given(st.sampled_from([*SAVED.values(), *OTLP.values()]), st.data())
def test_damage_never_raises(path, content, data):
    content = content if isinstance(content, bytes) else content.encode()
    at = data.draw(st.integers(0, len(content)))
    events, _ = read(path, content[:at] + data.draw(st.binary(max_size=4)) + content[at + 2 :])
    assert all(event["trace_id"] for event in events)


def test_documents_of_any_kind_are_read_with_their_lines(path):
    path.write_text('started\n[\n{"a": 1},\n{"b":\n2}\n]\n{"c": }')
    log, first, second, broken = read_documents(str(path))
    assert (first, second) == ((3, {"a": 1}), (4, {"b": 2}))
    assert (log.ignorable, broken.ignorable) == (True, False)
    assert str(broken) == f"{path}:7: not JSON: Expecting value at column 7"


ECHO = """
import sys
from afterwit.ingest.files import read_file
for record in read_file("-"):
    print(record.line, "google.protobuf" in sys.modules, flush=True)
"""


def test_standard_input_yields_each_line_at_once_and_without_protobuf():
    with subprocess.Popen(
        [sys.executable, "-c", ECHO], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as reader:
        for number, line in enumerate(LINES, 1):
            reader.stdin.write(f"{line}\n".encode())
            reader.stdin.flush()
            assert reader.stdout.readline() == f"{number} False\n".encode()


def test_one_broken_byte_leaves_the_other_accents_of_its_record_alone():
    assert streams.as_utf8("café 破".encode() + b" \xe9").decode() == "café 破 é"
