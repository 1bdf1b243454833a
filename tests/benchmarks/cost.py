"""Counts the model calls of `--critique adaptive`: the real miner and judge, and a scripted model.

python -m tests.benchmarks.cost
"""

import asyncio
import itertools
import json
import random
import sys
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from statistics import median

from afterwit.critique.judge import Judge
from afterwit.critique.judgment import reflection_of
from afterwit.critique.prompt import Prompt, budget_for, prompt_tokens
from afterwit.ingest.files import read_documents
from afterwit.ingest.transcripts import transcript_events
from afterwit.mining import shows_trouble
from afterwit.runtime.metrics import Metrics
from afterwit.settings.critique import CritiqueSettings
from afterwit.text.redaction import Redactor
from tests.support.data import DATA
from tests.support.judging import NOON, Bench, mined, reflected, turn
from tests.support.scripted_model import Reply, ScriptedModel, critique

MOST_WAITING = 64

# Some errors recur under several tools, and some differ only in their status code.
KINDS = [
    ("search", "Elasticsearch timed out after {ms} ms on node {ip}:9200"),
    ("get_order", "HTTP 404 Not Found: https://shop.example/orders/{number}"),
    ("get_order", "HTTP 401 Unauthorized: https://shop.example/orders/{number}"),
    ("get_order", "HTTP 503 Service Unavailable (request {uuid})"),
    ("charge_card", "429 Too Many Requests: retry after {small} seconds"),
    ("read_file", "FileNotFoundError: [Errno 2] No such file or directory: '{path}'"),
    ("read_file", "PermissionError: [Errno 13] Permission denied: '{path}'"),
    ("run_sql", 'relation "{word}_{small}" does not exist at character {small}'),
    ("run_sql", "deadlock detected: process {number} waits for lock on transaction {ms}"),
    ("run_sql", 'duplicate key value violates unique constraint "{word}_pkey"'),
    ("send_mail", "SMTPRecipientsRefused: mailbox {word}{small}@example.com is full"),
    ("send_mail", "ConnectionRefusedError: [Errno 111] Connection refused to {ip}:587"),
    ("book_flight", "flight HAT{ms} is not available on {date}"),
    ("book_flight", "payment amount does not add up: total price is {ms}, but paid {small}"),
    ("book_flight", "ValidationError: departure date {date} is in the past"),
    ("search", "query '{word} {word}' has too many clauses: {ms} over a limit of 1024"),
    ("search", "HTTP 502 Bad Gateway from {ip}"),
    ("fetch_page", "SSLCertVerificationError: certificate has expired for {word}.example.com"),
    ("fetch_page", "HTTP 403 Forbidden: https://{word}.example.com/a/{hex}"),
    ("fetch_page", "ReadTimeout: no answer from {ip} in {small}.5s"),
    ("run_code", "KeyError: '{word}'"),
    ("run_code", "ZeroDivisionError: division by zero at {path}:{small}"),
    ("run_code", "ModuleNotFoundError: No module named '{word}'"),
    ("run_code", "MemoryError: unable to allocate {ms} MiB at 0x{hex}"),
    ("git_push", "rejected: commit {hex} is behind the remote branch by {small} commits"),
    ("git_push", "HTTP 401 Unauthorized: token expired at {date}T10:{small}:00Z"),
    ("write_file", "OSError: [Errno 28] No space left on device: '{path}'"),
    ("write_file", "file {path} was modified since it was read at {date}"),
    ("charge_card", "card declined: insufficient funds for charge ch_{hex} of ${ms}.00"),
    ("charge_card", "HTTP 409 Conflict: idempotency key {uuid} is in use"),
    ("refund", "order #W{number} is not in a refundable state"),
    ("refund", "amount {ms}.{small} exceeds the balance of {small}.00"),
    ("calendar", "event {uuid} overlaps another on {date}"),
    ("calendar", "invalid time zone '{word}/{word}'"),
    ("translate", "text of {number} characters exceeds the limit of 5000"),
    ("translate", "HTTP 500 Internal Server Error, trace {hex}"),
    ("geocode", 'no results for address "{small} {word} Street"'),
    ("geocode", "quota exceeded for project {number}; resets on {date}"),
    ("crm_lookup", "missing required argument 'customer_id' in request {uuid}"),
    ("crm_lookup", "JSONDecodeError: Expecting value: line {small} column {ms} (char {number})"),
]
WORDS = ("kayak", "lantern", "maple", "harbor", "violet", "tundra", "saffron", "quartz", "meadow", "copper")


class Details(dict):
    """A fresh value for each field of an error."""

    def __init__(self, chance):
        self._chance = chance

    def __missing__(self, name):
        pick = self._chance.randrange
        return {
            "small": lambda: pick(10, 60),
            "ms": lambda: pick(1000, 9999),
            "number": lambda: pick(10**5, 10**8),
            "hex": lambda: f"{pick(16**11, 16**12):x}",
            "uuid": lambda: uuid.UUID(int=pick(2**128)),
            "ip": lambda: f"10.{pick(256)}.{pick(256)}.{pick(256)}",
            "date": lambda: f"2025-{pick(1, 13):02}-{pick(1, 29):02}",
            "word": lambda: self._chance.choice(WORDS),
            "path": lambda: f"/srv/{self['word']}/{self['hex']}.csv",
        }[name]()


def fleet(turns, agents, release=None):
    """A turn every two seconds. A quarter fail, the nth kind 1/n as often as the first; some in two ways."""
    chance = random.Random(5)
    details = Details(chance)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(KINDS) + 1)))
    for number in range(turns):
        kinds = chance.choices(KINDS, cum_weights=weights, k=2 if chance.random() < 0.1 else 1)
        failures = [(tool, error.format_map(details)) for tool, error in kinds if number % 4 == 0]
        yield turn(
            *failures,
            agent=f"agent-{chance.randrange(agents)}",
            trace_id=f"fleet-{release}-{number}",
            release=release,
            time=NOON + 2 * number,
            reply="Sorry, I was unable to do that." if chance.random() < 0.02 else "Here is what I found.",
        )


def transcripts(with_feedback=False):
    for file in sorted((DATA / "transcripts").glob("*.jsonl.gz")):
        for _, document in read_documents(str(file)):
            told = {"passed": passed_runs()[document["id"]]} if with_feedback else {}
            yield mined(transcript_events(document | told))


@cache
def passed_runs():
    lines = (
        line
        for file in (DATA / "transcripts").glob("*.labels.jsonl")
        for line in file.read_text().splitlines()
    )
    return {label["id"]: label["passed"] for label in map(json.loads, lines)}


@dataclass
class Bill:
    turns: int
    failing: int
    covered: int
    signatures: int
    critiqued_signatures: int
    calls: int
    audits: int
    asked_about: list[str]
    without_proposal: list[str]


async def measure(turns):
    """Judges turns as they come, with default settings and a model that takes 20 ms."""
    tasks, waiting = [], set()
    with ScriptedModel(Reply(critique(verdict="unclear", failure_mode="none"), delay=0.02)) as model:
        judge = Bench(model).judge
        for each in turns:
            tasks.append(task := asyncio.create_task(reflected(each, judge.judge(each))))
            waiting.add(task)
            task.add_done_callback(waiting.discard)
            if len(waiting) >= MOST_WAITING:
                await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(0)
        reflections = await asyncio.gather(*tasks)
        await judge.aclose()
    failing = list(filter(shows_trouble, reflections))
    signatures = {failure.signature for each in failing for failure in each.failure_path}
    return Bill(
        turns=len(reflections),
        failing=len(failing),
        covered=sum(each.source in ("model", "reused") for each in failing),
        signatures=len(signatures),
        critiqued_signatures=len(signatures & {each.signature for each in failing if each.source == "model"}),
        calls=len(model.requests),
        audits=sum(each.audit is not None for each in reflections),
        asked_about=[each.telemetry_ref.trace_id for each in reflections if each.source == "model"],
        without_proposal=[each.telemetry_ref.trace_id for each in reflections if not each.has_proposal],
    )


def clean_turn_microseconds():
    """CPU time to judge a clean turn that is not selected, with a model set."""
    turns = [turn(trace_id=f"clean-{number}") for number in range(20_000)]
    with ScriptedModel() as model:
        judge = Bench(model, dense_turns=0, hourly_allowance=0).judge
        began = time.process_time()
        for each in turns:
            judge.judge(each)
        return (time.process_time() - began) / len(turns) * 1e6


def report(name, bill):
    print(
        f"| {name} | {bill.turns:,} | {bill.failing:,} | {bill.covered / bill.failing:.1%} "
        f"| {bill.critiqued_signatures} of {bill.signatures} | {bill.audits} | {bill.calls} |",
        flush=True,
    )


def failed_runs_without_proposal():
    """With no model. The transcripts hold no feedback: whether a run passed is only in its labels."""
    judge = Judge(CritiqueSettings(), Redactor(), Metrics())
    failed = (each for each in transcripts() if not passed_runs()[each.turn.ref.trace_id])
    return [not reflection_of(each, judge.judge(each)).has_proposal for each in failed]


def clipped_prompts():
    """By agent: how many prompts are clipped if the context size is unknown, and each one's size."""
    settings, clipped, sizes = CritiqueSettings(), Counter(), defaultdict(list)
    prompt = Prompt(settings, Redactor())
    for each in transcripts():
        sent = prompt.messages(each, budget_for(settings, None))
        clipped[each.agent] += sent != prompt.messages(each, 1_000_000)
        sizes[each.agent].append(prompt_tokens(sent))
    return {agent: (clipped[agent], sizes[agent]) for agent in sizes}


async def main():
    print("| Traffic | Turns | Failing | With a critique | Signatures critiqued | Audits | Calls |")
    print("|---" * 7 + "|")
    releases = (fleet(turns, 1, name) for name, turns in {"1.0": 1000, "1.1": 3000, "1.2": 3000}.items())
    met = True
    for name, turns, most_calls in (
        ("Three releases", itertools.chain(*releases), 700),
        ("One release", fleet(20_000, 1), 500),
    ):
        report(name, bill := await measure(turns))
        met &= bill.calls <= most_calls and bill.covered >= 0.99 * bill.failing
        met &= bill.signatures == bill.critiqued_signatures == len(KINDS)
    if DATA.is_dir():
        bills = {told: await measure(transcripts(told)) for told in (False, True)}
        report("Public transcripts", bills[False])
        failed = {run for run, passed in passed_runs().items() if not passed}
        for told, bill in bills.items():
            asked, silent = (
                len(failed.intersection(ids)) for ids in (bill.asked_about, bill.without_proposal)
            )
            print(
                f"With{'' if told else 'out'} feedback, {asked} of {bill.calls} calls go to failed runs, "
                f"and {silent} of {len(failed)} failed runs get no proposal."
            )
        for agent, (clipped, sizes) in clipped_prompts().items():
            print(f"{agent}: {clipped} of {len(sizes)} clipped; median {median(sizes):,.0f} tokens.")
        silent = failed_runs_without_proposal()
        print(f"With no model and no feedback, {sum(silent)} of {len(silent)} failed runs get no proposal.")
    print(f"\nJudging a clean turn takes {clean_turn_microseconds():.1f} µs of CPU.")
    print("The targets are met." if met else "A target is MISSED.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
