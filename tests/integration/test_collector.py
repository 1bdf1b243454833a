"""The bridge behind a real OpenTelemetry Collector, as docker-compose.yml runs them, on Apache Kafka.

The Collector takes minutes to build, so these run only after `PATH=$(.ci/tools --collector):$PATH`.

That is version 0.165.0 with only the parts that the configuration names, and without the image's probe.
"""

import gzip
import random
import re
import shutil
from collections import defaultdict

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.captures import CAPTURES, PLANTED, expectations, facts
from tests.support.data import ROOT, needs_data
from tests.support.exporting import export_over_grpc
from tests.support.processes import wait_for
from tests.support.spans import Trace, asks, log_request, retried, says
from tests.support.stack import Stack, fetch, run

pytestmark = [
    pytest.mark.skipif(not shutil.which("otelcol-contrib"), reason="opt in with `.ci/tools --collector`"),
    pytest.mark.timeout(900),
]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        # Some captures have no root span, and end only by this.
        stack.services["consumer-1"]["command"].append("--idle-timeout=15")
        stack.up("collector", "bridge", "consumer-1")
        yield stack


def export(stack, body, content_type="application/x-protobuf", **headers):
    fetch(f"http://{stack.hosts['collector']}:4318/v1/traces", body, {"Content-Type": content_type} | headers)


def reflections_of(stack, trace_ids, count):
    def enough():
        found = [
            each for each in stack.kafka.read("reflections") if each["telemetry_ref"]["trace_id"] in trace_ids
        ]
        return found if len(found) >= count else None

    found = wait_for(enough, f"{count} reflections", timeout=90)
    assert stack.kafka.read("otlp_spans-dead-letters") + stack.kafka.read("trace-events-dead-letters") == []
    return found


def single_spans(request):
    """One request for each span."""
    for resource_spans in request.resource_spans:
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                single = ExportTraceServiceRequest()
                resource = single.resource_spans.add(resource=resource_spans.resource)
                resource.scope_spans.add(scope=scope_spans.scope, spans=[span])
                yield span.trace_id.hex(), single.SerializeToString()


def test_the_collector_accepts_its_configuration():
    assert run("otelcol-contrib", "validate", f"--config={ROOT / 'deploy/collector.yaml'}") == ""


def test_the_collector_listens_only_where_its_configuration_says(stack):
    assert stack.listening() == {stack.hosts[name] for name in ("kafka", "collector", "bridge", "consumer-1")}


def test_json_protobuf_and_a_repeated_export_each_give_one_reflection(stack):
    first, second = retried(1), retried(2)
    export(stack, first.json(), "application/json")
    for _ in range(2):
        export(stack, gzip.compress(second.protobuf()), **{"Content-Encoding": "gzip"})

    found = reflections_of(stack, {first.trace_id.hex(), second.trace_id.hex()}, 2)
    assert [facts([each])["failures"] for each in found] == [[{"tool": "search", "recovery": "retry"}]] * 2
    assert {message.key() for message in stack.kafka.messages("otlp_spans")} == {None}


def test_messages_that_come_as_logs_over_grpc_reach_their_turn(stack):
    trace = Trace(5)
    model = trace.model(trace.agent(None, 0, 9), 1, 2, None)
    choice = (model, 2, "gen_ai.choice", {"message": {"content": "The three"}, "finish_reason": "length"}, {})
    address = f"{stack.hosts['collector']}:4317"
    export_over_grpc(address, log_request(trace, choice).SerializeToString(), "logs")
    export_over_grpc(address, trace.protobuf())
    (reflection,) = reflections_of(stack, {trace.trace_id.hex()}, 1)
    assert reflection["outcome"] == "error"


def test_a_request_of_15_megabytes_is_not_dropped(stack):
    trace, chance = Trace(3), random.Random(1)
    agent = trace.agent(None, 0, 1000, output=says("Done."))
    for call in range(20):
        history = says(chance.randbytes(375_000).hex(), "user")
        trace.model(agent, 20 * call + 1, 20 * call + 9, asks((f"c{call}", "read", {"page": call})), history)
        trace.tool(agent, 20 * call + 10, 20 * call + 19, "read", f"c{call}", {"page": call}, f"page {call}")
    assert len(trace.protobuf()) > 15_000_000
    export(stack, trace.protobuf())

    (reflection,) = reflections_of(stack, {trace.trace_id.hex()}, 1)
    assert (reflection["tool_calls"], reflection["outcome"]) == (20, "replied")


def test_with_the_default_limit_the_collector_accepts_a_large_request_and_drops_it(stack):
    settings = stack.path("collector", "/deploy/collector.yaml")
    ours = settings.read_text()
    trace = Trace(4)
    trace.agent(None, 0, 10, output=says("long " * 400_000))
    try:
        settings.write_text(re.sub(r".*max_message_bytes.*", "", ours))
        stack.restart("collector")
        export(stack, trace.protobuf())
        wait_for(lambda: "Dropping data" in stack.log("collector"), "the Collector to drop the request")
    finally:
        settings.write_text(ours)
        stack.restart("collector")


@needs_data
def test_every_capture_is_right_when_its_spans_are_shuffled_among_those_of_others(stack):
    expected, capture_of = {each["capture"]: each for each in expectations()}, {}
    names = list(expected)
    for start in range(0, len(names), 5):
        spans = []
        for name in names[start : start + 5]:
            request = ExportTraceServiceRequest.FromString((CAPTURES / f"{name}.pb").read_bytes())
            for trace_id, span in single_spans(request):
                capture_of[trace_id] = name
                spans.append(span)
        random.Random(start).shuffle(spans)
        for part in range(4):
            # Protobuf messages that are joined are merged.
            export(stack, b"".join(spans[part::4]))

    found = reflections_of(stack, capture_of, sum(each["turns"] for each in expected.values()))
    by_capture = defaultdict(list)
    for reflection in sorted(found, key=lambda each: each["timestamp"]):
        by_capture[capture_of[reflection["telemetry_ref"]["trace_id"]]].append(reflection)
    wrong = {
        name: got for name in names if not (got := facts(by_capture[name])).items() <= expected[name].items()
    }
    assert wrong == {}
    assert not [secret for secret in PLANTED if secret in str(found)]
