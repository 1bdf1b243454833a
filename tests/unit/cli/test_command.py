import argparse
import ast
import importlib
import inspect
import subprocess
import sys

import pytest

from afterwit import contracts
from afterwit.cli import replay, run
from afterwit.cli.command import add_arguments, load_options
from afterwit.cli.main import main
from afterwit.errors import Stop
from afterwit.store.database import Store
from tests.support.generated import commands


def load(options, words=(), **environment):
    parser = argparse.ArgumentParser()
    add_arguments(parser, options)
    return load_options(options, parser.parse_args(words), environment)


def test_a_flag_wins_over_its_variable_and_a_variable_over_the_default():
    options = load(
        run.Options,
        ["--topic", "flag"],
        AFTERWIT_TOPIC="variable",
        AFTERWIT_API_BASE="http://a",
        AFTERWIT_DRAIN="1",
    )
    assert (options.topic, options.api_base, options.drain, options.output) == (
        "flag",
        "http://a",
        True,
        "reflections",
    )


@pytest.mark.parametrize(
    ("text", "patterns"), [('["a", "b"]', ("a", "b")), ("a\nb", ("a", "b")), ("[0-9]{1,3}", ("[0-9]{1,3}",))]
)
def test_a_repeated_flag_as_a_variable(text, patterns):
    assert load(run.Options, AFTERWIT_REDACT=text).redact == patterns


def test_replay_takes_its_output_only_from_the_command_line():
    options = load(replay.Options, AFTERWIT_OUTPUT="reflections", AFTERWIT_FROM="2h")
    assert (options.output, options.start) == (None, "2h")


def test_a_bad_value_is_named_by_where_it_came_from():
    with pytest.raises(Stop, match=r"--idle-timeout: .*greater than 0"):
        load(run.Options, ["--idle-timeout", "0"])
    with pytest.raises(Stop, match=r"AFTERWIT_DELIVERY: .*exactly-once"):
        load(run.Options, AFTERWIT_DELIVERY="twice")


@pytest.mark.parametrize("name", [name for name, _ in commands()])
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*name.split(), "--help"])
    assert capsys.readouterr().out.startswith(f"usage: afterwit {name}")


def test_the_overview_imports_nothing_heavy():
    code = "import sys; from afterwit.cli.main import main; main(['--version']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("afterwit 0.")
    assert not {"pydantic", "aiokafka", "litellm"} & set(printed.split())


def test_listing_issues_loads_only_what_it_needs(tmp_path):
    Store(db := tmp_path / "lessons.db").close()
    code = "import sys; from afterwit.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", code, "issues", "list", "--db", db]
    loaded = set(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split())
    assert "afterwit.learning.issues.catalog" in loaded
    unused = {"alembic", "sqlalchemy.dialects.postgresql", "afterwit.mining", "afterwit.text.redaction"}
    assert not unused & loaded


def test_each_exported_contract_is_the_one_that_type_checkers_see():
    tree = ast.parse(inspect.getsource(contracts))
    imports = [each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom)]
    homes = {alias.name: each.module for each in imports for alias in each.names}
    for name in contracts.__all__:
        assert getattr(contracts, name) is getattr(importlib.import_module(homes[name]), name)


def test_help_says_which_flags_have_no_variable(capsys):
    with pytest.raises(SystemExit):
        main(["issues", "resolve", "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "do not reopen it. Flag only." in text
    assert "your login name. Flag only." not in text


def test_help_opens_with_the_everyday_flags(capsys):
    with pytest.raises(SystemExit):
        main(["reflect", "--help"])
    everyday = capsys.readouterr().out.split("Everyday flags:\n")[1].split("\n\n")[0]
    assert everyday.split()[0] == "--summary,"
    assert "--model " in everyday
    assert "--redact " in everyday
    assert "--span-grace" not in everyday


@pytest.mark.parametrize(("command", "usage"), [("learn", "[FILE]"), ("issues show", "ID")])
def test_usage_says_whether_an_argument_is_needed(capsys, command, usage):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert capsys.readouterr().out.startswith(f"usage: afterwit {command} [flags] {usage}\n")


def test_a_missing_flag_is_named_in_plain_words(capsys, monkeypatch):
    monkeypatch.delenv("AFTERWIT_AGENT", raising=False)
    assert main(["lessons", "export"]) == 2
    assert capsys.readouterr().err == "afterwit: --agent: it is required\n"
