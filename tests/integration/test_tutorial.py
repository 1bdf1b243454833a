"""Types the commands of docs/tutorial.md into a shell, and expects the output that it shows."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.data import ROOT
from tests.support.processes import environment


def steps():
    page = (ROOT / "docs" / "tutorial.md").read_text()
    session = "".join(re.findall(r"^```console\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    return [step.split("\n", 1) for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]]


def test_the_tutorial_goes_from_traces_to_a_confirmed_fix(tmp_path):
    shutil.copy(ROOT / "docs" / "tutorial" / "shop.py", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # Unbuffered, so that results and remarks come in the order that a terminal shows.
    variables = environment(PATH=path, COLUMNS="100", PYTHONUNBUFFERED="1")
    session = ""
    for command, shown in steps():
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"exec 2>&1; {command}"],
            cwd=tmp_path,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        # A busy machine also prints its progress.
        printed = re.sub(r"^.* so far\n", "", done.stdout, flags=re.MULTILINE)
        assert done.returncode == 0, printed
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
        session += printed
    assert "The fix worked" in session
