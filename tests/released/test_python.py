"""The names of `afterwit.agent` and `afterwit.contracts`."""

import importlib
import json
import subprocess
import sys

import pytest

import afterwit.agent
import afterwit.contracts
from afterwit.agent import Tracer, current_turn
from tests.released.surface import MANUAL, broken, describe, stored

NAMES = stored("python.jsonl", MANUAL)


def find(entry):
    return getattr(importlib.import_module(entry["module"]), entry["name"])


@pytest.mark.parametrize("entry", NAMES, ids=lambda entry: f"{entry['module']}.{entry['name']}")
def test_a_name_is_used_as_it_was(entry):
    assert broken(entry["is"], describe(find(entry))) == []


def test_every_name_is_exported():
    exported = {
        (each.__name__, name) for each in (afterwit.agent, afterwit.contracts) for name in each.__all__
    }
    assert {(entry["module"], entry["name"]) for entry in NAMES} - exported == set()


def test_help_does_not_pay_for_the_contracts():
    words = [sys.executable, "-X", "importtime", "-m", "afterwit", "--help"]
    imports = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "afterwit.cli.main" in imports
    assert "pydantic" not in imports


def test_tracers_turns_and_calls_keep_their_attributes(tmp_path):
    path = tmp_path / "events.jsonl"
    with Tracer("support", file=path) as tracer, tracer.turn("Hello?", trace_id="t") as turn:
        assert current_turn() is turn
        assert (tracer.agent, turn.agent, turn.trace_id, turn.request) == (
            "support",
            "support",
            "t",
            "Hello?",
        )
        with tracer.call("lookup", {"id": 1}) as call:
            call.result = "shipped"
    events = {event["operation"]: event for event in map(json.loads, path.read_text().splitlines())}
    assert events["tool_call_completed"]["result"] == "shipped"


def original(a, b=1, *, c=2): ...


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda a, b=1, new=0, *, c=2, newer=0: None, False),
        (lambda a=0, b=1, c=2: None, False),
        (lambda a, b=1: None, True),
        (lambda a, renamed=1, *, c=2: None, True),
        (lambda a, new=0, b=1, *, c=2: None, True),
        (lambda a, b=1, *, c=2, new: None, True),
        (lambda a, b, *, c=2: None, True),
        (lambda a, b=5, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, /, b=1, *, c=2: None, True),
    ],
)
def test_only_additions_pass_for_compatible(changed, breaks):
    assert bool(broken(describe(original), describe(changed))) == breaks
