"""Streams numbered turns whose right reflections follow from their numbers."""

import heapq
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import count

import grpc
from confluent_kafka import Producer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.exporting import export_over_grpc
from tests.support.policies import policy
from tests.support.spans import Trace, says
from tests.support.turns import call, feedback, numbered, reply, request

_TICK = 0.25
_LONGEST_GAP = 0.4
_LATEST_FEEDBACK = 8.0
_SPANS_A_REQUEST, _TRACES_A_REQUEST = 5, 200
_RETRIED, _JUNK = 0.01, 0.005
_STAND_IN = "ab" * 16
_TIMED_OUT = "Elasticsearch timed out"

POLICIES = policy("args.page == 0", ["search"], "first-page") + policy("size(calls) < 9", None, "looks-back")
"""A turn of two calls breaks the first. The second examines none, since no turn has its history."""


def trace_id(number):
    return f"{number + 1:032x}"


def number_of(trace_id):
    return int(trace_id, 16) - 1


def is_spans(number):
    return number % 10 == 0


def goes_by_grpc(number):
    return number % 30 == 0


def gets_feedback(number):
    return number % 7 == 0


def _errors(number):
    """One for each call. One turn in 293 fails, and goes to the model."""
    return (_TIMED_OUT if number % 293 == 0 else None,) * (2 if number % 9 == 0 else 1)


def is_whole(reflection, number):
    """Each model call takes one token, and only the request or the root span names the session."""
    errors = _errors(number)
    return (
        (reflection["outcome"], reflection["cut"], reflection["session_id"]) == ("replied", None, "s")
        and (reflection["tool_calls"], reflection["failures"]) == (len(errors), sum(map(bool, errors)))
        and (reflection["spent"] or {}).get("input_tokens") == len(errors)
        and reflection["policies_checked"] == ["first-page"]
        and any(each["policy"] for each in reflection["findings"]) == (len(errors) > 1)
    )


@cache
def _events(errors):
    """In JSON, with a stand-in for the trace's id."""
    events = [request() | {"session_id": "s"}]
    for page, error in enumerate(errors):
        events += [{"operation": "model_call_completed", "input_tokens": 1}]
        events += call("search", error, page=page)
    return [json.dumps(event) for event in numbered(_STAND_IN, *events, reply())]


@cache
def _spans(errors):
    """The root first, each as an OTLP request in protobuf. Joined end to end, requests make one."""
    trace = Trace(int(_STAND_IN, 16))
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.output.messages": says("Here it is.")}
    root = trace.span(None, 0, 100, agent | {"gen_ai.conversation.id": "s"})
    for page, error in enumerate(errors):
        start = 1 + 20 * page
        trace.span(root, start, start + 5, {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 1})
        result = None if error else "found it"
        trace.tool(root, start + 6, start + 9, "search", f"c{page}", {"page": page}, result, error=error)
    return [
        ExportTraceServiceRequest(resource_spans=[{"scope_spans": [scope]}]).SerializeToString()
        for scope in trace.request.resource_spans[0].scope_spans
    ]


class Traffic:
    """Events and feedback go to `topic` by key. Spans go to any partition of `source`, mixed with others'.

    A root span follows as soon as the broker has its trace's other spans, so only the bridges put it ahead.
    Some traces go straight to a bridge over gRPC, and are sent again until one takes them.
    """

    def __init__(self, kafka, topic, source, turns, seed, grpc_addresses):
        self.turns, self.begun, self.records, self.junk = turns, 0, 0, 0
        self._topic, self._source = topic, source
        self._chance = random.Random(seed)
        self._producer = Producer(
            kafka.config
            | {"enable.idempotence": True, "linger.ms": 100, "partitioner": "murmur2_random"}
            | {"sticky.partitioning.linger.ms": 0, "queue.buffering.max.messages": 1_000_000}
            | {"on_delivery": self._check}
        )
        self._due, self._order = [], count()
        self._ready_spans, self._for_grpc = [], []
        self._grpc_addresses = grpc_addresses
        self._awaited = {}
        """For each trace, its root and how many other spans the broker has yet to acknowledge."""

    def flow(self, turns_a_second, stopping):
        """Until all is sent, or `stopping` is set. The rate is asked for anew at each tick."""
        with ThreadPoolExecutor(1) as thread:
            self._flow(turns_a_second, stopping, partial(thread.submit, self._export_over_grpc, stopping))

    def _flow(self, turns_a_second, stopping, export):
        owed, before, exporting = 0.0, time.monotonic(), export([])
        while self.begun < self.turns or self._due or self._awaited or self._ready_spans or self._for_grpc:
            if stopping.wait(_TICK):
                return
            now = time.monotonic()
            owed, before = owed + turns_a_second() * (now - before), now
            while owed >= 1 and self.begun < self.turns:
                self._begin(self.begun, now)
                owed, self.begun = owed - 1, self.begun + 1
            while self._due and self._due[0][0] <= now:
                _, _, send, what = heapq.heappop(self._due)
                send(*what)
            self._export()
            if exporting.done() and self._for_grpc:
                exporting.result()
                exporting = export(self._for_grpc[:_TRACES_A_REQUEST])
                del self._for_grpc[:_TRACES_A_REQUEST]
            self._producer.poll(0)
        exporting.result()
        assert self._producer.flush(120) == 0

    def _export_over_grpc(self, stopping, traces):
        """The roots follow in a request of their own, which may go to the other bridge."""
        for spans in [span for _, *others in traces for span in others], [root for root, *_ in traces]:
            while spans and not stopping.is_set():
                try:
                    export_over_grpc(random.choice(self._grpc_addresses()), b"".join(spans), timeout=3)
                    break
                except grpc.RpcError:
                    time.sleep(_TICK)

    def _at(self, when, send, *what):
        heapq.heappush(self._due, (when, next(self._order), send, what))

    def _begin(self, number, when):
        chance, name = self._chance.random, trace_id(number)
        ids = bytes.fromhex(_STAND_IN), bytes.fromhex(name)
        if goes_by_grpc(number):
            self._for_grpc.append([span.replace(*ids) for span in _spans(_errors(number))])
        elif is_spans(number):
            root, *others = (span.replace(*ids) for span in _spans(_errors(number)))
            self._awaited[number] = [root, len(others)]
            for span in others:
                when += chance() * _LONGEST_GAP
                self._at(when, self._ready_spans.append, (number, span))
        else:
            for event in _events(_errors(number)):
                when += chance() * _LONGEST_GAP
                self._send_event(when, name, event.replace(_STAND_IN, name))
        if gets_feedback(number):
            # Often just after the turn's end, when it may or may not have been published.
            word = json.dumps(feedback(name, passed=True, timestamp=1))
            self._send_event(when + chance() ** 2 * _LATEST_FEEDBACK, name, word)
        if chance() < _JUNK:
            topic = self._chance.choice([self._topic, self._source])
            self._at(when, self._produce, topic, f"junk {self.junk}")
            self.junk += 1

    def _send_event(self, when, key, event):
        record = self._topic, event, key
        self._at(when, self._produce, *record)
        if self._chance.random() < _RETRIED:
            self._at(when + self._chance.random(), self._produce, *record)

    def _export(self):
        spans = self._ready_spans
        while spans:
            numbers, requests = zip(*spans[:_SPANS_A_REQUEST], strict=True)
            del spans[:_SPANS_A_REQUEST]
            export = b"".join(requests)
            self._produce(
                self._source,
                export,
                on_delivery=lambda error, _, numbers=numbers: self._acknowledged(error, numbers),
            )
            if self._chance.random() < _RETRIED:
                self._at(time.monotonic() + self._chance.random(), self._produce, self._source, export)

    def _acknowledged(self, error, numbers):
        self._check(error)
        for number in numbers:
            if awaited := self._awaited.get(number):
                awaited[1] -= 1
                if not awaited[1]:
                    self._ready_spans.append((number, self._awaited.pop(number)[0]))

    def _produce(self, topic, value, key=None, **options):
        self._producer.produce(topic, value, key, **options)
        self.records += 1

    def _check(self, error, _=None):
        assert error is None, f"the test's own producer failed: {error}"
