"""Scores the captures and cases of the evaluation data against their `expected.jsonl`."""

import json

from afterwit.critique.judgment import reflection_of
from afterwit.ingest.files import FileRecord, read_file
from afterwit.ingest.otlp import turns_from_spans
from afterwit.mining import Miner
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn
from tests.support.data import DATA
from tests.support.in_process import call

CAPTURES = DATA / "otlp"
ENCODINGS = (".pb", ".json.gz")
PLANTED = ("hunter2" + "-not-real", "jane" + "@example.com")
FACTS = ("turns", "tool_calls", "failures", "loops", "outcome")

_miner = Miner(MiningSettings(), Redactor())


def expectations(folder=CAPTURES):
    path = folder / "expected.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def mine_records(records):
    """The reflections, as JSON values and in order of time, of (trace id, span event) pairs."""
    traces = {}
    for trace_id, value in records:
        traces.setdefault(trace_id, []).append(value)
    turns = [Turn.from_documents(events) for values in traces.values() for events in turns_from_spans(values)]
    return [
        reflection_of(_miner.mine(turn)).model_dump(mode="json")
        for turn in sorted(turns, key=lambda turn: turn.time or 0)
    ]


def mine_file(path):
    found = list(read_file(str(path)))
    assert all(isinstance(record, FileRecord) for record in found), found
    return mine_records((record.trace_id, record.value) for record in found)


def facts(reflections):
    """What `expected.jsonl` states of a capture."""
    return {
        "turns": len(reflections),
        "tool_calls": sum(reflection["tool_calls"] for reflection in reflections),
        "failures": [
            {"tool": failure["tool"], "recovery": failure["recovery"]}
            for reflection in reflections
            for failure in reflection["failure_path"]
        ],
        "loops": [loop for reflection in reflections for loop in reflection["loops"]],
        "outcome": reflections[-1]["outcome"] if reflections else None,
    }


DIALECTS, CASES = DATA / "otlp-dialects", DATA / "cases"
# What the tools of the captures really said.
REAL_ERRORS = {
    "raise_then_recover": "invalid order id '1001'",
    "parallel": "order A-9999 not found",
    "error_as_text": "carrier service unavailable",
}


def _reflected(*paths):
    done = call("reflect", "--json", *(path for path in paths if path.exists()))
    lines = map(json.loads, done.stdout.splitlines())
    return done.returncode, [line for line in lines if "reflection_id" in line]


def _differences(found, expected):
    return {name: found[name] for name in expected if found[name] != expected[name]}


def wrong_in_dialect(row):
    """What `reflect` gets wrong about one capture of `otlp-dialects/`."""
    code, reflections = _reflected(
        *(DIALECTS / f"{row['capture']}{ending}" for ending in (".pb", ".logs.pb"))
    )
    real = REAL_ERRORS.get(row["capture"].partition("/")[2], "")
    errors = [failure["error"] for reflection in reflections for failure in reflection["failure_path"]]
    found = facts(reflections) | {"exit": code, "errors": [error for error in errors if real not in error]}
    return _differences(found, {name: row[name] for name in FACTS} | {"exit": 0, "errors": []})


def wrong_in_case(row):
    """What `reflect` gets wrong about one file of `cases/`."""
    code, reflections = _reflected(CASES / row["file"])
    failures = [failure for reflection in reflections for failure in reflection["failure_path"]]
    output, expected = json.dumps(reflections, separators=(",", ":"), ensure_ascii=False), row["expect"]
    found = facts(reflections) | {
        "exit": code,
        "failures": [[failure["tool"], failure["recovered"]] for failure in failures],
        "loops": sum(len(reflection["loops"]) for reflection in reflections),
        "signatures": len({failure["signature"] for failure in failures}),
        "categories": [failure["category"] for failure in failures],
        "outcomes": [reflection["outcome"] for reflection in reflections],
        "present": [text for text in expected.get("present", ()) if text in output],
        "absent": [text for text in expected.get("absent", ()) if text not in output],
    }
    return _differences(found, expected | {"exit": 0})
