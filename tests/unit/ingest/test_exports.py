"""Exports as tables, MLflow's and Sentry's spans, and what each source means by its counts and scores."""

import base64
import csv
import json
import sys
from datetime import UTC, datetime

import pytest

from afterwit.ingest.messages.bodies import tokens_in
from tests.support.conversation import (
    ANSWER,
    ASKED,
    CHAT,
    ERROR,
    RIGHT,
    WRONG,
    assert_is_the_run,
    reflect,
    save,
)
from tests.support.spans import Trace

# The span's number, its kind and name, what went in and came out, and its error.
SPANS = [
    (1, "AGENT", "desk", ASKED, ANSWER, None),
    (2, "TOOL", "get_order", WRONG, None, ERROR),
    (3, "TOOL", "get_order", RIGHT, "shipped,\nat last", None),
]
OBSERVATIONS = [
    {
        "id": f"o{at}",
        "traceId": "t",
        "type": kind,
        "name": name,
        "parentObservationId": "o1" if at > 1 else None,
    }
    | {"startTime": datetime(2026, 1, 1, 0, 0, at, tzinfo=UTC)}
    | {"endTime": datetime(2026, 1, 1, 0, 0, at if at > 1 else 9, 500, tzinfo=UTC)}
    | {"input": given if at == 1 else json.dumps(given), "output": returned}
    | {"level": "ERROR" if error else "DEFAULT", "statusMessage": error}
    for at, kind, name, given, returned, error in reversed(SPANS)
]


def write_csv(path, encoding="utf-8", title="", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        file.write(title)
        writer = csv.DictWriter(file, OBSERVATIONS[0], **dialect)
        writer.writeheader()
        writer.writerows(row | {"endTime": f'"{row["endTime"].isoformat()}"'} for row in OBSERVATIONS)
    return path


def write_parquet(path, rows):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"quoting": csv.QUOTE_ALL},
        {"delimiter": ";", "title": "Export\n\n"},
        {"delimiter": "\t", "encoding": "utf-16"},
    ],
)
def test_a_csv_export_is_read_as_its_rows(saved, tmp_path):
    assert_is_the_run(write_csv(tmp_path / "export", **saved))


def test_a_row_that_does_not_fit_the_header_is_named(tmp_path):
    path = write_csv(tmp_path / "export")
    path.write_text(path.read_text() + "o9,t\n")
    reflections, done = reflect(path)
    assert (len(reflections), done.returncode, "export:6: the row has 2 cells" in done.stderr) == (1, 2, True)


def test_a_parquet_export_is_read_as_its_rows(tmp_path):
    assert_is_the_run(write_parquet(tmp_path / "export", OBSERVATIONS))
    assert_is_the_run(write_parquet(tmp_path / "runs", [{"id": "r", "messages": CHAT}]))


def test_parquet_that_is_damaged_or_has_no_library_says_so(tmp_path, monkeypatch):
    path = write_parquet(tmp_path / "export", OBSERVATIONS)
    path.write_bytes(path.read_bytes()[:-9])
    assert "Parquet data cannot be read" in reflect(path)[1].stderr
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "afterwit[parquet]" in reflect(path)[1].stderr


def test_zstd_is_read_and_a_cut_is_named(tmp_path):
    zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    (path := tmp_path / "run.jsonl.zst").write_bytes(zstd.compress(json.dumps({"messages": CHAT}).encode()))
    assert_is_the_run(tmp_path)
    path.write_bytes(path.read_bytes()[:-5])
    assert "cut off" in reflect(path)[1].stderr


def mlflow_span(version, at, kind, name, given, returned, error):
    values = {"spanType": kind, "spanInputs": given, "spanOutputs": returned}
    span = {"attributes": {f"mlflow.{key}": json.dumps(value) for key, value in values.items() if value}}
    start, end = (1_800_000_000 * 10**9 + each * 10**6 for each in (at, at + 1 if at > 1 else 9))
    if version == 2:
        return span | {
            "name": name if at == 1 else f"{name}_{at - 1}",
            "context": {"trace_id": "0x" + "ab" * 16, "span_id": f"0x{at:016x}"},
            "parent_id": f"0x{1:016x}" if at > 1 else None,
            "start_time": start,
            "end_time": end,
            "status_code": "ERROR" if error else "OK",
            "status_message": error,
        }
    trace, own, parent = (
        base64.b64encode(each).decode() for each in (b"\xab" * 16, at.to_bytes(8), (1).to_bytes(8))
    )
    return span | {
        "name": name,
        "trace_id": trace,
        "span_id": own,
        "parent_span_id": parent if at > 1 else "",
        "start_time_unix_nano": start,
        "end_time_unix_nano": end,
        "status": {"code": "STATUS_CODE_ERROR" if error else "STATUS_CODE_OK", "message": error},
    }


@pytest.mark.parametrize("version", [2, 3])
def test_an_mlflow_trace_is_read_with_its_assessments(version, tmp_path):
    info = {"assessments": [{"assessment_name": "correctness", "feedback": {"value": "no"}}]}
    trace = {"info": info, "data": {"spans": [mlflow_span(version, *span) for span in SPANS]}}
    reflection = assert_is_the_run(save(tmp_path / "trace", [trace]))
    assert (reflection["telemetry_ref"]["trace_id"], reflection["feedback"]["passed"]) == ("ab" * 16, False)


def test_sentrys_names_for_content_are_read(tmp_path):
    trace = Trace()
    content = {"gen_ai.request.messages": CHAT[1:2], "gen_ai.response.text": [ANSWER]}
    run = trace.span(None, 0, 9, {"gen_ai.operation.name": "invoke_agent", **content})
    for at, _, name, given, returned, error in SPANS[1:]:
        content = {"gen_ai.tool.input": given, "gen_ai.tool.output": returned or f"Error: {error}"}
        trace.span(run, at, at + 1, {"gen_ai.tool.name": name, **content})
    (path := tmp_path / "trace").write_bytes(trace.protobuf())
    assert_is_the_run(path)


@pytest.mark.parametrize(
    "usage",
    [
        {
            "input_tokens": 10,
            "cache_read_input_tokens": 80,
            "cache_creation_input_tokens": 10,
            "output_tokens": 9,
        },
        {"prompt_tokens": 100, "cache_read_input_tokens": 80, "completion_tokens": 9},
        {"input_tokens": 100, "cache_read_input_tokens": 80, "output_tokens": 9, "total_tokens": 109},
        {"inputTokens": 10, "cacheReadInputTokens": 80, "cacheWriteInputTokens": 10, "outputTokens": 9},
        {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 80,
            "candidatesTokenCount": 2,
            "thoughtsTokenCount": 7,
        },
        {"input": 20, "input_cached_tokens": 80, "output": 2, "output_reasoning_tokens": 7, "input_cost": 3},
    ],
    ids=["anthropic", "litellm", "already added", "bedrock", "gemini", "langfuse"],
)
def test_token_counts_follow_each_sources_own_meaning(usage):
    assert tokens_in(usage) == {"input_tokens": 100, "output_tokens": 9}


def scored(tmp_path, name, score):
    trace = Trace()
    evaluation = {"trace.evaluations.0.evaluation.name": name, "trace.evaluations.0.evaluation.score": score}
    trace.inferred(None, 0, 9, "AGENT", {"output.value": ANSWER, **evaluation})
    (path := tmp_path / "trace").write_bytes(trace.protobuf())
    return path


def test_a_score_with_a_plain_name_is_feedback(tmp_path):
    assert reflect(scored(tmp_path, "correctness", 0))[0][0]["feedback"]["passed"] is False


@pytest.mark.parametrize(
    ("name", "score", "scale", "passed"),
    [
        ("stars", 1, "1..5", False),
        ("Stars", 4, "1..5", True),
        ("pii_detection", 0, "1..0", True),
        ("correctness", 1, "1..10", False),
    ],
)
def test_a_score_counts_by_the_scale_that_is_declared(name, score, scale, passed, tmp_path):
    [reflection], _ = reflect(scored(tmp_path, name, score), "--score", f"{name.lower()}={scale}")
    assert reflection["feedback"]["passed"] is passed


def test_any_other_score_is_counted_and_named_and_decides_nothing(tmp_path):
    [reflection], done = reflect(scored(tmp_path, "pii_detection", 0))
    assert (reflection["feedback"], done.returncode) == (None, 0)
    assert all(words in done.stderr for words in ("pii_detection", "1 score(s) not used", "--score"))


def test_a_scale_with_no_range_is_refused(tmp_path):
    _, done = reflect(scored(tmp_path, "stars", 1), "--score", "stars=5")
    assert (done.returncode, "NAME=WORST..BEST" in done.stderr) == (2, True)
