"""How long each command, page and route that reads takes, on a small store and on a large one."""

import argparse
import statistics
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from itertools import islice

from tests.benchmarks.measuring import measure, verdict
from tests.benchmarks.store import LISTS, approve_some, lesson_ids, lines, start
from tests.support.deployment import get
from tests.support.postgres import LocalPostgres
from tests.support.processes import AFTERWIT, environment, free_port, wait_for

SMALL = 2000
ISSUE = lesson_ids(0)[0]
COMMANDS = (
    "issues list",
    f"issues show {ISSUE}",
    f"issues brief {ISSUE}",
    f"issues export {ISSUE}",
    "lessons list",
    f"lessons show {ISSUE}",
    "lessons export --agent agent-0",
    "report",
    "report --agent agent-3 --releases 1.3 1.4",
    "turns list",
    "turns list --search tool_77",
    "turns export --search trace-777",
)
PATHS = (
    *LISTS,
    *(f"{prefix}/{kind}/{ISSUE}" for prefix in ("", "/v1") for kind in ("issues", "lessons")),
    *(f"{prefix}/issues/{ISSUE}/brief" for prefix in ("", "/v1")),
    "/turns/trace-777",
    "/prompts?agent=agent-0",
    "/v1/report",
    "/v1/report?agent=agent-3",
    "/v1/agents/agent-0/lessons?trace_id=1",
    "/v1/agents/agent-0/MEMORY.md",
)


def fill(db, turns):
    source = lines(argparse.Namespace(turns=turns, issues=turns // 20, failing=0.1))
    learn = [*AFTERWIT, "learn", "-", "--db", db]
    subprocess.run(learn, input=b"".join(islice(source, 1000)), env=environment(), check=True)
    approve_some(db)
    with subprocess.Popen(learn, stdin=subprocess.PIPE, env=environment()) as learner:
        learner.stdin.writelines(islice(source, turns - 1000))
    return db


def waited(url):
    began = time.monotonic()
    urllib.request.urlopen(url, timeout=120).read()
    return time.monotonic() - began


def timed(db, rounds):
    """In milliseconds: a command's CPU from start to end, and the wait for a page or a route."""
    runs = {
        words: [measure([*AFTERWIT, *words.split(), "--db", db]).cpu_seconds for _ in range(rounds)]
        for words in COMMANDS
    }
    with ExitStack() as stack:
        start(stack, "serve", "--db", db, "--port", port := free_port(), "--log-level", "error")
        wait_for(lambda: get(port, "/healthz")[0], "serve to start")
        runs |= {path: [waited(f"http://127.0.0.1:{port}{path}") for _ in range(rounds)] for path in PATHS}
    return {name: statistics.median(values) * 1000 for name, values in runs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000, help="in the large store")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = options.postgresql and stack.enter_context(LocalPostgres(settings=()))
        small, large = (
            timed(fill(postgres.database() if postgres else f"{folder}/{turns}.db", turns), options.rounds)
            for turns in (SMALL, options.turns)
        )
    print(f"{'Median ms, by turns stored':<48}{SMALL:>8,}{options.turns:>11,}")
    for name, took in large.items():
        met = f"  {verdict(took < 200)}" if name in PATHS else ""
        print(f"{name:<48}{small[name]:8.0f}{took:11.0f}{met}")


if __name__ == "__main__":
    main()
