"""Commands, their arguments and variables, and what they print as JSON."""

import json

import pytest

from tests.released.flags import arguments_by_command
from tests.released.surface import MANUAL, V1, keys_lost, lost, stored
from tests.support.in_process import call
from tests.support.processes import afterwit

RELEASED = {}
for row in stored("flags.jsonl", MANUAL):
    for taker in row["commands"]:
        RELEASED.setdefault(taker, {})[row["name"]] = row["is"]


@pytest.fixture(scope="module")
def current():
    return arguments_by_command()


@pytest.mark.parametrize("command", RELEASED)
def test_a_command_takes_what_it_took_and_requires_no_more(command, current):
    released, arguments = RELEASED[command], current[command]
    assert lost(released, arguments) == []
    assert [name for name in arguments.keys() - released.keys() if "default" not in arguments[name]] == []


def test_a_variable_stands_for_its_flag():
    printed = afterwit("reflect", V1 / "transcripts.jsonl", env={"AFTERWIT_JSON": "true"}).stdout
    assert [json.loads(line)["operation"] for line in printed.splitlines()] == ["reflection_created"] * 4


def test_the_version_is_printed():
    result = call("--version")
    assert (result.returncode, result.stdout.split()) == (0, ["afterwit", "0.3.0"])


@pytest.mark.parametrize("output", stored("outputs.jsonl"), ids=lambda output: output["command"])
def test_json_output_keeps_its_keys(output, monkeypatch):
    monkeypatch.chdir(V1)
    result = call(*output["command"].split())
    assert result.returncode == 0, result.stderr
    assert keys_lost(output["keys"], [json.loads(line) for line in result.stdout.splitlines()]) == []
