"""`afterwit bridge` before `run`, on Apache Kafka."""

import json
import random
import time
from collections import Counter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import captures
from tests.support.data import needs_data
from tests.support.deployment import Deployment, metric
from tests.support.exporting import export_a_run, export_over_grpc
from tests.support.in_process import call
from tests.support.processes import free_port, wait_for
from tests.support.spans import Trace, log_request, retried
from tests.support.turns import by_trace, facts, plain_turn, trace_of

UNKEYED = {"sticky.partitioning.linger.ms": 0}


def bridge_flags(deployment, source):
    group = f"{deployment.group}-bridge"
    return [
        "bridge",
        *deployment.reading,
        "--source",
        source,
        "--group",
        group,
        "--session-timeout",
        3,
        "--metrics-port",
        0,
    ]


def batched_as_a_collector_would(requests, size):
    """Unkeyed records that each hold spans of many traces, in no order."""
    pieces = []
    for request in requests:
        for resource in request.resource_spans:
            pieces += [(resource, scope, span) for scope in resource.scope_spans for span in scope.spans]
    random.Random(0).shuffle(pieces)
    for start in range(0, len(pieces), size):
        batch = ExportTraceServiceRequest()
        for resource, scope, span in pieces[start : start + size]:
            batch.resource_spans.add(resource=resource.resource).scope_spans.add(
                scope=scope.scope, spans=[span]
            )
        yield None, batch.SerializeToString()


def assert_roots_come_last(events):
    spans = [event for event in events if "span_id" in event]
    assert all(last["root"] for last in {span["trace_id"]: span for span in spans}.values())


def test_scattered_and_repeated_spans_events_and_junk_come_out_right(kafka, tmp_path):
    deployment, source = Deployment(kafka), kafka.topic("otlp")
    records = list(batched_as_a_collector_would([retried(n).request for n in range(1, 41)], size=7))
    records = [records[0], *records]
    records += [(None, retried(41).json()), (None, b"\nnot protobuf"), (None, b"{}")]
    records += [(None, json.dumps(event)) for event in plain_turn("unkeyed", failures=1)]
    kafka.produce(source, records, **UNKEYED)
    assert len({message.partition() for message in kafka.messages(source)}) == 3

    assert call(*bridge_flags(deployment, source), "--drain").returncode == 0
    assert_roots_come_last(kafka.read(deployment.topic))
    deployment.drain("--span-grace", 1)
    found = by_trace(deployment.reflections())
    assert len(found) == 42
    for each in found.values():
        assert (each["outcome"], each["tool_calls"], each["failures"]) == ("replied", 2, 1)
    assert sorted(each["cause"] for each in kafka.read(f"{source}-dead-letters")) == [
        "not_an_event",
        "not_otlp",
    ]

    (file := tmp_path / "trace.pb").write_bytes(retried(7).protobuf())
    from_file = json.loads(call("reflect", file, "--json").stdout)
    assert facts(found[trace_of(from_file)]) == facts(from_file)


def test_kill_9_of_the_bridge_loses_and_repeats_no_span(kafka, spawn):
    deployment, source, port = Deployment(kafka), kafka.topic("otlp"), free_port()
    records = list(batched_as_a_collector_would([retried(n).request for n in range(1, 601)], size=10))
    for third, delay in enumerate((0.02, 0.07, 0.15)):
        process = spawn(*bridge_flags(deployment, source), "--metrics-port", port, "--commit-interval", 0.02)
        kafka.produce(source, records[third::3][:10], **UNKEYED)
        wait_for(lambda: metric(port, "bridged_events_total"), "the bridge to work")
        kafka.produce(source, records[third::3][10:], **UNKEYED)
        time.sleep(delay)
        process.kill()
        process.wait()
    assert call(*bridge_flags(deployment, source), "--drain").returncode == 0
    spans = Counter((event["trace_id"], event["span_id"]) for event in kafka.read(deployment.topic))
    assert (len(spans), set(spans.values())) == (600 * 6, {1})


def test_no_root_span_is_passed_on_while_a_dead_bridges_partition_is_behind(kafka, spawn):
    deployment, source = Deployment(kafka, partitions=1), kafka.topic("otlp", partitions=2)
    ports = free_port(), free_port()
    flags = [*bridge_flags(deployment, source), "--session-timeout", 5]
    dead, _ = (spawn(*flags, "--metrics-port", port) for port in ports)
    wait_for(lambda: [metric(port, "partitions") for port in ports] == [1, 1], "a partition each")
    dead.kill()
    requests = [retried(n).request for n in range(1, 41)]
    kafka.produce(source, batched_as_a_collector_would(requests, size=1), **UNKEYED)
    assert_roots_come_last(kafka.wait_for_records(deployment.topic, 40 * 6))


@needs_data
def test_every_real_capture_is_right_through_the_bridge(kafka, spawn):
    deployment, source, expected = Deployment(kafka), kafka.topic("otlp"), captures.expectations()
    requests = [
        ExportTraceServiceRequest.FromString((captures.CAPTURES / f"{each['capture']}.pb").read_bytes())
        for each in expected
    ]
    kafka.produce(source, batched_as_a_collector_would(requests, size=10), **UNKEYED)
    assert call(*bridge_flags(deployment, source), "--drain").returncode == 0
    spawn(*deployment.run, "--span-grace", 1, "--idle-timeout", 10)

    reflections = sorted(
        deployment.reflections(sum(each["turns"] for each in expected)), key=lambda each: each["timestamp"]
    )
    for request, truth in zip(requests, expected, strict=True):
        traces = {
            span.trace_id.hex()
            for resource in request.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        }
        found = captures.facts([each for each in reflections if trace_of(each) in traces])
        assert found == {name: truth[name] for name in captures.FACTS}, truth["capture"]
    assert not any(secret in json.dumps(reflections) for secret in captures.PLANTED)


def test_a_real_exporter_reaches_run_through_the_listening_bridge(kafka, spawn):
    deployment, port, metrics_port = Deployment(kafka), free_port(), free_port()
    flags = ("--listen", port, "--listen-grpc", grpc_port := free_port(), "--metrics-port", metrics_port)
    bridge = spawn("bridge", *deployment.reading, *flags, env={"AFTERWIT_LISTEN_TOKEN": "sesame"})
    wait_for(lambda: "listening for OTLP" in bridge.log.read_text(), "the bridge to listen")
    variables = {"HEADERS": "Authorization=Bearer%20sesame", "COMPRESSION": "gzip"}
    export_a_run(
        f"http://127.0.0.1:{port}", **{f"OTEL_EXPORTER_OTLP_{key}": text for key, text in variables.items()}
    )
    export_over_grpc(
        f"127.0.0.1:{grpc_port}", retried().protobuf(), metadata=[("authorization", "Bearer sesame")]
    )
    assert metric(metrics_port, "otlp_requests_total", status="200") == 2
    # The exporter has had its answer, so no later death of the bridge may lose a span.
    bridge.kill()

    deployment.drain("--span-grace", 0)
    reflection, over_grpc = sorted(deployment.reflections(), key=lambda each: not each["agent_version"])
    assert over_grpc["failures"] == 1
    assert (reflection["agent"], reflection["agent_version"], reflection["tool_calls"]) == (
        "support",
        "1.4",
        2,
    )
    [failure] = reflection["failure_path"]
    assert ("invalid order id" in failure["error"], failure["recovered"]) == (True, True)
    assert reflection["spent"]["input_tokens"] > 0


def test_logs_pass_the_bridge_and_what_stays_hidden_is_in_the_log_a_metric_and_doctor(kafka, spawn):
    deployment, source, port = Deployment(kafka), kafka.topic("otlp"), free_port()
    logged, hidden = Trace(1), Trace(2)
    model = logged.model(logged.agent(None, 0, 9), 1, 2, None)
    choice = (model, 2, "gen_ai.choice", {"message": {"content": "The three"}, "finish_reason": "length"}, {})
    hidden.tool(hidden.agent(None, 0, 9), 1, 2, "search", scope="quiet-sdk")
    requests = (log_request(logged, choice), logged.request, hidden.request)
    kafka.produce(source, [(b"one partition", request.SerializeToString()) for request in requests])
    assert call(*bridge_flags(deployment, source), "--drain").returncode == 0

    run = spawn(*deployment.run, "--span-grace", 0.2, "--metrics-port", port)
    assert sorted(each["outcome"] for each in deployment.reflections(2)) == ["error", "replied"]
    wait_for(lambda: metric(port, "trace_gaps_total", kind="hidden_results") == 1, "the gap's metric")
    assert "quiet-sdk left out the results" in run.log.read_text()
    assert 'in 1 trace(s), "quiet-sdk" left out the results' in call("doctor", *deployment.run[1:]).stdout
