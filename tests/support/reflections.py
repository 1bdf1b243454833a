"""Reflections for tests of the lesson loop, and a simulated trial of a lesson."""

import json
import random
import time
from itertools import islice

from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.reflection import Reflection
from afterwit.learning.issues.filing import issue_id_of
from afterwit.learning.learn import BATCH_SIZE, learn
from afterwit.learning.lessons.assignment import is_withheld
from afterwit.learning.lessons.catalog import lesson_detail
from afterwit.learning.lessons.review import approve
from afterwit.learning.lessons.wording.rewording import reword_undecided

DAY = 86_400
START = time.time() // DAY * DAY - 100 * DAY
LESSON = issue_id_of("support", "sig-lookup")


def failure(tool="lookup", **fields):
    return {
        "call": 1,
        "step": 2,
        "tool": tool,
        "error": "invalid order id",
        "recovery": "gave up",
        "recovered": False,
        "signature": f"sig-{tool}",
        "category": "bad_arguments",
        "transient": False,
    } | fields


def critique(what="Check the order id before calling lookup.", how="", scope="agent"):
    change = {"what": what, "why": "It fails.", "how": how, "scope": scope}
    return {"source": "model", "reason": None, "rationale": "The id was guessed.", "proposed_change": change}


def reflection(number, *failures, at=None, **fields):
    """`at` is seconds after START."""
    return Reflection.model_validate(
        {
            "reflection_id": f"r-{number}",
            "agent": "support",
            "outcome": "replied",
            "timestamp": None if at is None else START + at,
            "telemetry_ref": {"trace_id": f"turn-{number}"},
            "failures": len(failures),
            "failure_path": failures,
            "priority": 0.6 if failures else 0.1,
        }
        | fields
    )


def recurring(tool="lookup", turns=3, **fields):
    return [reflection(f"{tool}-{number}", failure(tool), **fields) for number in range(turns)]


def release(version, turns, failing, at, tool="lookup"):
    """A turn a second from `at` on, of which `failing`, spread evenly, have the tool's failure."""
    return [
        reflection(
            f"{version}-{at}-{number}",
            *[failure(tool)] * (number * failing % turns < failing),
            at=at + number,
            agent_version=version,
        )
        for number in range(turns)
    ]


def late_feedback(number, passed, by=None, at=None, **fields):
    """On the trace of `reflection(number)`."""
    timestamp = None if at is None else START + at
    fields = {"trace_id": f"turn-{number}", "passed": passed, "by": by, "timestamp": timestamp} | fields
    return FeedbackRecord(feedback_id=json.dumps(fields), **fields)


def write_reflections(path, reflections):
    path.write_text("".join(json.dumps(each.model_dump(mode="json")) + "\n" for each in reflections))
    return path


def activate(store, tool="lookup", **fields):
    learn(store, recurring(tool, **fields))
    return approve(store, issue_id_of("support", f"sig-{tool}"), "ada").lesson_id


def trial_turns(
    seed, shown, withheld=0.1, turns=9000, share=0.3, other=(0, 0), tool="lookup", at=lambda _: None
):
    """`shown` and `withheld` are the rates of the lesson's failure, and `other` those of another."""
    chance, lesson_id = random.Random(seed), issue_id_of("support", f"sig-{tool}")
    for number in range(turns):
        name = f"{seed}-{number}"
        hidden = is_withheld(f"turn-{name}", lesson_id, share)
        rates = {tool: withheld if hidden else shown, "other": other[hidden]}
        failures = [failure(failing) for failing, rate in rates.items() if chance.random() < rate]
        lessons = {"withheld" if hidden else "shown": [lesson_id]}
        yield reflection(name, *failures, at=at(number), lessons=lessons)


def run_trial(store, turns, batch_size=BATCH_SIZE):
    """Returns the lesson as it ends, and each effect that it was given on the way."""
    effects = set()
    while batch := list(islice(turns, batch_size)):
        learn(store, batch)
        effects.add(lesson_detail(store, LESSON).effect)
    return lesson_detail(store, LESSON), effects


def withdraw(store):
    """Has the ready lesson of `recurring` worded anew, as when evidence withdraws its text."""
    with store.writing() as db:
        db.exec_driver_sql("UPDATE lessons SET text = 'An earlier text about lookup.'")
        reword_undecided(db, [LESSON], store.now())
