"""Do lessons help a real agent? python -m tests.benchmarks.real_agent MODEL.gguf FOLDER

The agent works on some tasks, afterwit learns from its runs with no critic model and no feedback, every
ready lesson is approved, and the agent tries new tasks with and without them. Runs that are in FOLDER
already are not made again.
"""

import argparse
import hashlib
import json
import shlex
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.benchmarks.real_agent.agent import Agent
from tests.benchmarks.real_agent.tools import tasks


def runs_of(agent, chosen, path, attempts, lessons=""):
    runs = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    for number, task in list(enumerate(chosen))[len(runs) :]:
        runs.append({"id": f"{path.stem}-{number}", **agent.run(task, attempts, lessons)})
        with path.open("a") as file:
            print(json.dumps(runs[-1]), file=file)
    return runs


def lessons_from(traces, command):
    def afterwit(*arguments, given=None):
        return subprocess.check_output([*shlex.split(command), *arguments], input=given, text=True)

    with tempfile.TemporaryDirectory() as folder:
        store = ("--db", f"{folder}/lessons.db")
        afterwit("learn", "-", *store, given=afterwit("reflect", str(traces), "--json"))
        for lesson in map(json.loads, afterwit("lessons", "list", "--json", *store).splitlines()):
            if lesson["status"] == "ready":
                afterwit("lessons", "approve", lesson["lesson_id"], *store)
        return afterwit("lessons", "export", "--agent", "office", *store)


def report(title, chosen, runs):
    right = Counter(task.tool for task, run in zip(chosen, runs, strict=True) if run["first_try"])
    print(f"{title}: {right.total()} of {len(runs)} right at the first try {dict(right)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=8, help="tasks for each tool, in each half")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--afterwit", default="afterwit", help="the command, if in another environment")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    agent = Agent(options.model, options.threads)
    to_learn, to_test = tasks(options.each)

    runs_of(agent, to_learn, options.folder / "learning.jsonl", attempts=3)
    report("No lessons", to_test, runs_of(agent, to_test, options.folder / "without.jsonl", attempts=1))
    lessons = lessons_from(options.folder / "learning.jsonl", options.afterwit)
    print(lessons)
    path = options.folder / f"with-{hashlib.sha256(lessons.encode()).hexdigest()[:8]}.jsonl"
    report("With lessons", to_test, runs_of(agent, to_test, path, attempts=1, lessons=lessons + "\n"))


if __name__ == "__main__":
    main()
