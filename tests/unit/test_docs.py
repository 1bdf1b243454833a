"""The manual's examples, commands, links and test names are real."""

import argparse
import json
import re
import shlex

import pytest

from afterwit.cli.command import add_arguments
from tests.support.data import ROOT
from tests.support.generated import commands
from tests.support.processes import afterwit

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_readmes_output_is_real(monkeypatch):
    monkeypatch.chdir(ROOT)
    (block,) = blocks(ROOT / "README.md", "console")
    command, output = block.split("\n", 1)
    assert afterwit(*command.split()[2:], env={"COLUMNS": "100"}).stdout.strip() == output.strip()


def test_the_example_events_make_a_turn():
    (events,) = blocks(ROOT / "docs" / "connecting.md", "json")
    reflection = json.loads(afterwit("reflect", "-", "--json", stdin=events).stdout)
    assert [failure["recovery"] for failure in reflection["failure_path"]] == ["gave up"]


def test_every_command_line_in_the_manual_parses():
    known = dict(commands())
    text = "\n".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\| )afterwit ([^|>#&\n]*)", text, re.MULTILINE)
    assert len(lines) > 20
    for words in map(shlex.split, lines):
        name = " ".join(words[:2]) if words[0] in ("lessons", "issues", "policies") else words[0]
        parser = argparse.ArgumentParser(allow_abbrev=False)
        add_arguments(parser, known[name])
        assert parser.parse_known_intermixed_args(words[len(name.split()) :])[1] == [], words


@each_page
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_test_that_the_guarantees_name_exists():
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "guarantees.md").read_text())
    assert len(named) > 10
    assert [name for name in named if f"def {name}(" not in source] == []
