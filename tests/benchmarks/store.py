"""A large store: how fast `learn` fills it, and how fast `serve` answers while listing and learning go on."""

import argparse
import asyncio
import json
import random
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from itertools import count, cycle, islice
from pathlib import Path

import aiohttp
import psutil

from afterwit.critique.judge import Judge
from afterwit.critique.judgment import reflection_of
from afterwit.learning.issues.catalog import issue_counts
from afterwit.learning.issues.filing import issue_id_of
from afterwit.learning.lessons.review import approve
from afterwit.runtime.metrics import Metrics
from afterwit.settings.critique import CritiqueSettings
from afterwit.store.database import Store
from afterwit.store.state import size_in_bytes
from afterwit.text.redaction import Redactor
from tests.benchmarks.measuring import verdict
from tests.support.assembly import MINER, Partition
from tests.support.postgres import LocalPostgres
from tests.support.processes import AFTERWIT, environment, free_port, wait_for

# One `run` process, in docs/performance.md: 64,000 events a second, in turns of 20.
RUN_RATE = 3200
AGENTS, AGENTS_ON_TRIAL, LESSONS_EACH, RELEASES, DAYS = 20, 5, 5, 6, 28
LISTS = (
    "/v1/issues",
    "/v1/issues?offset=25000",
    "/v1/issues?search=order+tool_77",
    "/v1/issues?agent=agent-3&state=ongoing",
    "/v1/issues?release=1.2&sort=last_seen",
    "/v1/lessons",
    "/",
    "/issues",
    "/agents/agent-3",
    "/lessons",
    "/turns",
    "/turns?show=latest",
    "/v1/turns",
    "/v1/turns?agent=agent-3&since=7d",
    "/v1/turns?search=trace-777",
    "/v1/turns?search=invalid+order",
    "/v1/turns?search=order+tool_77",
    "/v1/turns/trace-777",
    "/metrics",
)


def template(failing):
    """A reflection as `run` writes it, with marks for what varies."""
    call = {"tool": "tool_@I", "arguments": {"order_id": "A-@N", "fields": ["status", "total"]}}
    events = [{"operation": "request_received", "text": "Where is my order A-@N? I placed it last week."}]
    if failing:
        events += [
            {"operation": "tool_call_started", **call},
            {"operation": "tool_call_failed", "error": "invalid order id 'A-@N'", **call},
        ]
    events.append({"operation": "reply_ready", "text": "Could you read me the number of order @N again?"})
    about = {"trace_id": "trace-@N", "agent": "agent-@A", "agent_version": "1.@V"}
    (turn,) = Partition().send(*(each | about | {"step": step} for step, each in enumerate(events))).turns()
    mined = MINER.mine(turn)
    record = reflection_of(mined, Judge(CritiqueSettings(), Redactor(), Metrics()).judge(mined))
    fields = record.model_dump(mode="json") | {"reflection_id": "r-@N", "timestamp": "@T", "lessons": "@L"}
    text = json.dumps(fields, separators=(",", ":")).replace('"@T"', "@T").replace('"@L"', "@L")
    for failure in record.failure_path:
        text = text.replace(failure.signature, "sig-@I").replace(failure.signature_v1, "sig-@I")
    text = text.replace("%", "%%")
    for mark in "NAVTIL":
        text = text.replace(f"@{mark}", f"%({mark})s")
    return text + "\n"


def lesson_ids(agent):
    return [issue_id_of(f"agent-{agent}", f"sig-{agent + AGENTS * n}") for n in range(LESSONS_EACH)]


def lines(options):
    """Issues open at an even pace. The other failures fall on a few frequent issues, and a long tail."""
    chance, templates, opened = random.Random(1), (template(False), template(True)), 0
    start, on_trial = time.time() - (DAYS + 1) * 86_400, [lesson_ids(n) for n in range(AGENTS_ON_TRIAL)]
    for number in count():
        share = min(1, (number + 1) / options.turns)
        agent, issue = number % AGENTS, None
        if opened < max(AGENTS * LESSONS_EACH, share * options.issues):
            issue, opened = opened, opened + 1
        elif chance.random() < options.failing - options.issues / options.turns:
            issue = int(opened ** chance.random()) - 1
        agent = agent if issue is None else issue % AGENTS
        groups = {"shown": [], "withheld": []}
        for lesson in on_trial[agent] if agent < AGENTS_ON_TRIAL else ():
            groups["withheld" if chance.random() < 0.1 else "shown"].append(lesson)
        moment = start + DAYS * 86_400 * share + max(0, number - options.turns) / RUN_RATE
        marks = {"N": number, "A": agent, "V": int(share * RELEASES), "T": moment, "I": issue}
        yield (templates[issue is not None] % (marks | {"L": json.dumps(groups)})).encode()


def approve_some(db):
    with Store(db) as store:
        for lesson in (each for agent in range(AGENTS_ON_TRIAL) for each in lesson_ids(agent)):
            approve(store, lesson, "benchmark", force=True)


def start(stack, *words):
    process = psutil.Popen([*AFTERWIT, *map(str, words)], stdin=subprocess.PIPE, env=environment())
    stack.callback(process.wait)
    stack.callback(lambda: process.poll() is None and process.kill())
    return process


def cpu_seconds(process):
    """With its children's, so that PostgreSQL's backends count."""
    times = process.cpu_times()
    own = times.user + times.system + times.children_user + times.children_system
    return own + sum(map(cpu_seconds, process.children()))


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def fill(stack, db, source, options, server):
    first = b"".join(islice(source, 1000))
    subprocess.run([*AFTERWIT, "learn", "-", "--db", db], input=first, env=environment(), check=True)
    approve_some(db)
    learner, tenth = start(stack, "learn", "-", "--db", db), (options.turns - 1000) // 10
    for done in range(1, 11):
        began, used = time.monotonic(), sum(map(cpu_seconds, [learner, *server]))
        learner.stdin.writelines(islice(source, tenth))
        rate, cpu = tenth / (time.monotonic() - began), sum(map(cpu_seconds, [learner, *server])) - used
        print(f"  {done}0%: {rate:,.0f} turns a second; {tenth / cpu:,.0f} a second of CPU", flush=True)
    print(f"learn, in the last tenth: {verdict(rate >= RUN_RATE)}; peak {peak_mb(learner):.0f} MB")
    return learner


async def ask(address, seconds):
    """One client lists without a pause, and another recalls 100 times a second."""
    took, until = defaultdict(list), time.monotonic() + seconds

    async def keep_asking(paths, pause):
        async with aiohttp.ClientSession(address, raise_for_status=True) as session:
            for name, path in paths:
                if (began := time.monotonic()) > until:
                    return
                await (await session.get(path)).read()
                took[name].append((time.monotonic() - began) * 1000)
                await asyncio.sleep(pause)

    recalls = (("recall", f"/v1/agents/agent-{n % AGENTS_ON_TRIAL}/lessons?trace_id={n}") for n in count())
    await asyncio.gather(keep_asking(cycle(zip(LISTS, LISTS, strict=True)), 0), keep_asking(recalls, 0.01))
    return took


def serve_while_learning(stack, db, source, learner, seconds):
    port, stopping = free_port(), threading.Event()
    server = start(stack, "serve", "--db", db, "--port", port, "--log-level", "error")
    wait_for(lambda: any(each.status == "LISTEN" for each in server.net_connections()), "serve to start")

    def feed():
        due = time.monotonic()
        while not stopping.wait(max(0, (due := due + 100 / RUN_RATE) - time.monotonic())):
            learner.stdin.writelines(islice(source, 100))

    (feeder := threading.Thread(target=feed)).start()
    try:
        took = asyncio.run(ask(f"http://127.0.0.1:{port}", seconds))
    finally:
        stopping.set()
        feeder.join()
    for name, times in took.items():
        median, tail = (sorted(times)[int(len(times) * share)] for share in (0.5, 0.99))
        met = verdict(tail < (20 if name == "recall" else 200))
        print(f"{name}: {len(times):,} times, median {median:.1f} ms, 99% {tail:.1f} ms: {met}")
    print(f"serve: peak {peak_mb(server):.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument("--issues", type=int, default=50_000)
    parser.add_argument("--failing", type=float, default=0.1, help="the share of turns with a failure")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        db, server = f"{stack.enter_context(tempfile.TemporaryDirectory())}/lessons.db", []
        if options.postgresql:
            postgres = stack.enter_context(LocalPostgres(settings=()))
            db, server = postgres.database(), [psutil.Process(postgres.process.pid)]
        source = lines(options)
        learner = fill(stack, db, source, options, server)
        serve_while_learning(stack, db, source, learner, options.seconds)
        with suppress(FileNotFoundError):
            print(f"WAL: {Path(f'{db}-wal').stat().st_size / 1e6:.0f} MB")
        learner.communicate()
        with Store(db) as store, store.reading() as view:
            print(f"{sum(issue_counts(store).values()):,} issues in {size_in_bytes(view) / 1e6:,.0f} MB")
        print(f"Load average: {psutil.getloadavg()[1]:.1f} on {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
