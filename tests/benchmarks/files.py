"""CPU of real runs through `reflect` and `view`, for each kind of file. Needs the evaluation data."""

import argparse
import gzip
import json
import random
import signal
import statistics
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from afterwit.ingest.transcripts import transcript_events
from tests.benchmarks.measuring import measure, side_by_side
from tests.benchmarks.spans import FLOOR as SPAN_FLOOR
from tests.support.data import DATA
from tests.support.deployment import get
from tests.support.processes import AFTERWIT, free_port, wait_for

JSON_FLOOR = [sys.executable, "-c", "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"]


def line_of(document):
    return json.dumps(document).encode() + b"\n"


def runs(copies, name="*"):
    for copy in range(copies):
        for path in sorted((DATA / "transcripts").glob(f"{name}.jsonl.gz")):
            for run in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
                yield run | {"id": f"{run['id']}-{copy}"}


def captures(copies):
    chance = random.Random(0)
    for path in sorted(DATA.glob("otlp*/**/*.pb")) * copies:
        with suppress(DecodeError):  # Some hold logs.
            request, ids = TracesData.FromString(path.read_bytes()), {}
            scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
            for span in (span for scope in scopes for span in scope.spans):
                span.trace_id = ids.setdefault(span.trace_id, chance.randbytes(16))
            yield request


def session(copies):
    """One long session of Claude Code: a short one, over and over."""
    entries = list(map(json.loads, (DATA / "cases/claude-code-session.jsonl").read_text().splitlines()))
    for copy in range(copies):
        yield b"".join(
            line_of(entry | {"uuid": f"{entry.get('uuid')}-{copy}", "parentUuid": "earlier"})
            for entry in entries
        )


def framed(request):
    return request.ByteSize().to_bytes(4) + request.SerializeToString()


# Each gives the parts of a file, of which one alone is a file too.
INPUTS = {
    "transcripts": lambda: map(line_of, runs(3)),
    "events": lambda: (b"".join(map(line_of, transcript_events(run))) for run in runs(3)),
    "claude-code": lambda: session(1000),
    "otlp": lambda: map(framed, captures(6)),
    "otlp-json": lambda: (line_of(json_format.MessageToDict(each)) for each in captures(6)),
    "airline": lambda: map(line_of, runs(10, "airline")),
}


def on_file(command, path):
    return measure([*command, path]).cpu_seconds


def through_view(program, path):
    port = free_port()

    def stop_once_served(process):
        wait_for(lambda: get(port, "/healthz")[0], "view to serve", timeout=300)
        process.send_signal(signal.SIGTERM)

    return measure([*program, "view", "--port", port, path], meanwhile=stop_once_served).cpu_seconds


def contenders_for(kind, against):
    contenders = {"floor": partial(on_file, SPAN_FLOOR if kind == "otlp" else JSON_FLOOR)}
    for prefix, program in ({"": AFTERWIT} | ({"other ": [against]} if against else {})).items():
        contenders[f"{prefix}reflect"] = partial(on_file, [*program, "reflect", "--json"])
        if kind != "airline":
            contenders[f"{prefix}view"] = partial(through_view, program)
    if kind == "airline":
        policies = ["--policies", DATA / "policies/airline.toml"]
        contenders["reflect --policies"] = partial(on_file, [*AFTERWIT, "reflect", "--json", *policies])
    return contenders


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(INPUTS))
    parser.add_argument("--against", type=Path, help="another checkout's `afterwit`")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            parts, many, one = list(INPUTS[kind]()), Path(folder, "many"), Path(folder, "one")
            many.write_bytes(b"".join(parts))
            one.write_bytes(parts[0])
            megabytes, contenders = many.stat().st_size / 1e6, contenders_for(kind, options.against)
            print(f"{kind}: {len(parts):,} of them in {megabytes:.0f} MB")
            took = side_by_side(contenders, many, one, options.rounds)
            for name, seconds in ((name, statistics.median(each)) for name, each in took.items()):
                ratio = seconds / statistics.median(took["floor"])
                print(
                    f"  {name:<20}{seconds / megabytes * 1000:6.1f} ms a MB, {ratio:4.1f} of the floor",
                    end="",
                )
                print(f"; {contenders[name](one):.2f} s in all for one")


if __name__ == "__main__":
    main()
