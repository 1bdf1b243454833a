"""Everything in schemas/ and docs/ that comes from the code. `make generate` writes it; a test checks it."""

import json
import tempfile
from pathlib import Path

import yaml

from afterwit.cli import command
from afterwit.cli.main import COMMANDS, commands_under
from afterwit.contracts.dead_letter import DeadLetter
from afterwit.contracts.events import TraceEvent
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.issues import ExportedCase, Issue, WebhookMessage
from afterwit.contracts.lessons import Lesson, Recall
from afterwit.contracts.policies import PolicyFile
from afterwit.contracts.ranker import Ranker
from afterwit.contracts.reflection import Reflection
from afterwit.contracts.report import Report
from afterwit.contracts.spans import SpanEvent
from afterwit.contracts.state import STATE
from afterwit.critique.judge import Judge
from afterwit.critique.judgment import reflection_of
from afterwit.ingest.otlp import span_records
from afterwit.learning.metrics import LearnMetrics, ServeMetrics
from afterwit.runtime.metrics import Metrics
from afterwit.runtime.publishing import dead_letter
from afterwit.settings.critique import CritiqueSettings
from afterwit.store.database import Store
from afterwit.text.redaction import Redactor
from tests.support.assembly import MINER, Partition
from tests.support.data import ROOT
from tests.support.spans import retried
from tests.support.turns import timed_out_twice

MODELS = {
    "trace-event": TraceEvent,
    "span-event": SpanEvent,
    "reflection": Reflection,
    "dead-letter": DeadLetter,
    "feedback": FeedbackRecord,
    "ranker": Ranker,
    "policies": PolicyFile,
    "lesson": Lesson,
    "recall": Recall,
    "issue": Issue,
    "report": Report,
    "issue-case": ExportedCase,
    "webhook": WebhookMessage,
}
# The section of docs/settings.md for each module of afterwit.settings.
SETTINGS_SECTIONS = {
    "kafka": "Connecting to Kafka",
    "consumer": "Topics and the group",
    "listening": "Receiving OTLP",
    "assembly": "Turns",
    "mining": "Mining",
    "redaction": "Mining",
    "pipeline": "Mining",
    "critique": "The model",
    "prompt": "The model",
    "lessons": "The store, issues and lessons",
    "issues": "The store, issues and lessons",
    "base": "Output",
}
NOTICE = "<!-- Generated from the code by `make generate`. -->"


def _pretty(document):
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _schemas():
    schemas = {name: model.model_json_schema() for name, model in MODELS.items()}
    schemas["memory"] = STATE.json_schema()
    for name, schema in schemas.items():
        yield (
            f"schemas/{name}.schema.json",
            _pretty({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema),
        )


def _examples():
    events = [event | {"agent": "support"} for event in timed_out_twice()]
    partition = Partition().send(*events, b'{"step": 1, "password": "correct-horse"}')
    (turn,) = partition.turns()
    turn.ref.topic = "trace-events"
    mined = MINER.mine(turn)
    reflection = reflection_of(mined, Judge(CritiqueSettings(), Redactor(), Metrics()).judge(mined))
    letter = dead_letter("trace-events", 0, *partition.assembler.unreadable[0], Redactor())
    yield "schemas/examples/trace-event.jsonl", "".join(json.dumps(event) + "\n" for event in events)
    yield "schemas/examples/reflection.json", _pretty(reflection.model_dump(mode="json"))
    yield "schemas/examples/dead-letter.json", _pretty(letter.model_dump(mode="json"))
    yield "schemas/examples/span-event.json", _pretty(json.loads(span_records(retried().protobuf())[2][1]))


def _asyncapi():
    channels = {
        "otlp": (
            "otlp_spans",
            "Unkeyed, as the Collector's Kafka exporter writes them.",
            ["otlp-request", "trace-event"],
        ),
        "events": ("trace-events", "Keyed by `trace_id`.", ["trace-event", "span-event"]),
        "reflections": (
            "reflections",
            "One a turn, keyed by the trace's id. Read it read_committed.",
            ["reflection"],
        ),
        "feedback": (
            "reflections-feedback",
            "Feedback outside its turn, keyed by the trace's id.",
            ["feedback"],
        ),
        "deadLetters": ("trace-events-dead-letters", "Keyed by TOPIC:PARTITION:OFFSET.", ["dead-letter"]),
        "bridgeDeadLetters": ("otlp_spans-dead-letters", "Keyed by TOPIC:PARTITION:OFFSET.", ["dead-letter"]),
        "state": (
            "afterwit-state",
            "Compacted, and private to one group. It also holds large checkpoints.",
            ["memory"],
        ),
    }
    operations = {
        "bridgeReads": ("receive", "otlp"),
        "bridgeWrites": ("send", "events"),
        "bridgeRejects": ("send", "bridgeDeadLetters"),
        "runReads": ("receive", "events"),
        "runPublishes": ("send", "reflections"),
        "runRecordsFeedback": ("send", "feedback"),
        "runRejects": ("send", "deadLetters"),
        "runRemembers": ("send", "state"),
        "runRecalls": ("receive", "state"),
        "lessonsLearns": ("receive", "reflections"),
        "lessonsLearnsFeedback": ("receive", "feedback"),
    }
    names = dict.fromkeys(name for _, _, carried in channels.values() for name in carried)
    messages = {name: {"payload": {"$ref": f"./{name}.schema.json"}} for name in names}
    messages["otlp-request"] = {
        "summary": "An ExportTraceServiceRequest, as protobuf or JSON.",
        "contentType": "application/x-protobuf",
    }
    document = {
        "asyncapi": "3.0.0",
        "info": {"title": "afterwit", "version": "1", "description": "The topics, by their default names."},
        "defaultContentType": "application/json",
        "channels": {
            name: {
                "address": address,
                "description": text,
                "messages": {each: {"$ref": f"#/components/messages/{each}"} for each in carried},
            }
            for name, (address, text, carried) in channels.items()
        },
        "operations": {
            name: {"action": action, "channel": {"$ref": f"#/channels/{channel}"}}
            for name, (action, channel) in operations.items()
        },
        "components": {"messages": messages},
    }
    return "# Generated by `make generate`.\n" + yaml.safe_dump(document, sort_keys=False, width=110)


def commands():
    for name in COMMANDS:
        for subname, each in commands_under(name):
            yield f"{name} {subname}".strip(), each.options


def _cell(text):
    return text.replace("|", "\\|")


def _declaration(options, name):
    owner = next(each for each in reversed(options.__mro__) if name in getattr(each, "model_fields", ()))
    return owner.__module__, owner.model_fields[name]


def _setting_row(flag, field, other_defaults):
    default = "; ".join(filter(None, [command.default_of(field), *other_defaults]))
    choices = ", ".join(f"`{choice}`" for choice in command.choices_of(field))
    meaning = field.description + (f" {choices}." if choices else "")
    return f"| `{flag}` | {_cell(default)} | {_cell(meaning)} |"


def _settings():
    shared = {title: {} for title in SETTINGS_SECTIONS.values()}
    for name, options in commands():
        for field_name, field in options.model_fields.items():
            if command.positional_of(field):
                continue
            flag = command.flag_of(field_name, field)
            module, declared = _declaration(options, field_name)
            if module.startswith("afterwit.cli") or module.endswith(".doctor"):
                continue
            section = shared[SETTINGS_SECTIONS[module.removeprefix("afterwit.settings.")]]
            _, other_defaults = section.setdefault(flag, (declared, []))
            if (default := command.default_of(field)) != command.default_of(declared):
                other_defaults.append(f"`{name}`: {default or 'none'}")
    lines = [
        "# Settings",
        NOTICE,
        "",
        "Several commands share these flags. `afterwit COMMAND --help` adds that command's own.",
        "",
        "Each flag is also a variable, unless its help says otherwise: `--api-base` is `AFTERWIT_API_BASE`.",
        "The flag wins. To repeat a flag, give its variable a JSON array, or one value a line.",
        "",
        "Exit code 2 means bad usage, input or set-up; 1, a broker failure or a failed `issues check`.",
    ]
    for title, flags in shared.items():
        rows = (_setting_row(flag, *described) for flag, described in flags.items())
        lines += ["", f"## {title}", "", "| Flag | Default | Meaning |", "|---|---|---|", *rows]
    return "\n".join(lines) + "\n"


def _metric_rows(registry):
    for collector in registry._collector_to_names:
        for family in collector.describe():
            labels = getattr(collector, "_labelnames", None) or (
                family.samples[0].labels if family.samples else ()
            )
            name = family.name + ("_total" if family.type == "counter" else "")
            name += "{" + ",".join(labels) + "}" if labels else ""
            kind = " A histogram." if family.type == "histogram" else ""
            yield f"| `{name}` | {_cell(family.documentation)}{kind} |"


def _metrics():
    with tempfile.TemporaryDirectory() as directory, Store(Path(directory) / "lessons.db") as store:
        learning, serving = (
            list(_metric_rows(kind(store).registry)) for kind in (LearnMetrics, ServeMetrics)
        )
    sections = {
        "run, bridge": list(_metric_rows(Metrics().registry)),
        "learn, serve": [row for row in learning if row in serving],
        "learn": [row for row in learning if row not in serving],
        "serve": [row for row in serving if row not in learning],
    }
    lines = [
        "# Metrics",
        NOTICE,
        "",
        "Names that end in `_total` are counters, and the rest are gauges unless they say otherwise. Past 50",
        "agents or 100 tools, further ones are labelled `other`. Events, turns and dead letters are counted",
        "once they are committed.",
    ]
    for title, rows in sections.items():
        lines += ["", f"## {title}", "", "| Name | Meaning |", "|---|---|", *rows]
    return "\n".join(lines) + "\n"


def files():
    references = {
        "schemas/asyncapi.yaml": _asyncapi(),
        "docs/settings.md": _settings(),
        "docs/metrics.md": _metrics(),
    }
    return dict(_schemas()) | dict(_examples()) | references


if __name__ == "__main__":
    for name, text in files().items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_text(text)
