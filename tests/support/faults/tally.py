"""Reads all that is published, as a user would, and compares it with what was sent."""

import operator
import time
from collections import Counter

import msgspec
from confluent_kafka import Consumer, KafkaError, TopicPartition

from tests.support.faults.traffic import gets_feedback, goes_by_grpc, is_whole, number_of
from tests.support.turns import trace_of


class Tally:
    def __init__(self, kafka, traffic, reflections, feedback, dead_letters):
        self.published = Counter()
        self.examples = []
        """The first few wrong reflections."""
        self._kafka, self._traffic = kafka, traffic
        self._counters = {reflections: self._count_reflection, feedback: self._count_feedback}
        self._counters |= dict.fromkeys(dead_letters, self._count_dead_letter)
        self._reflections, self._feedback = bytearray(traffic.turns), bytearray(traffic.turns)
        self._given = bytes(map(gets_feedback, range(traffic.turns)))
        self._letters = Counter()
        self._partial = 0

    @property
    def first_missing(self):
        """The number of the first turn that has no reflection yet."""
        return len(self._reflections) if (number := self._reflections.find(0)) < 0 else number

    @property
    def unpublished(self):
        return self._reflections.count(0, 0, self._traffic.begun)

    def follow(self, stopping):
        """Reads until `stopping` is set, and then to the topics' ends."""
        consumer = Consumer(
            self._kafka.config
            | {"group.id": "tally", "enable.auto.commit": False, "enable.partition.eof": True}
            | {"isolation.level": "read_committed", "auto.offset.reset": "error", "fetch.min.bytes": 1 << 20}
        )
        try:
            topics = consumer.list_topics(timeout=30).topics
            places = [(topic, number) for topic in self._counters for number in topics[topic].partitions]
            consumer.assign([TopicPartition(*place, 0) for place in places])
            positions = dict.fromkeys(places, 0)
            while not stopping.is_set():
                self._read(consumer, positions)
            deadline = time.monotonic() + 60
            for topic in self._counters:
                for number, end in self._kafka.ends(topic).items():
                    while positions[topic, number] < end:
                        assert time.monotonic() < deadline, f"could not read {topic} to its end"
                        self._read(consumer, positions)
        finally:
            consumer.close()

    def _read(self, consumer, positions):
        for message in consumer.consume(5000, 0.2):
            if not message.error():
                self._counters[message.topic()](msgspec.json.decode(message.value()))
            elif message.error().code() == KafkaError._PARTITION_EOF:
                positions[message.topic(), message.partition()] = message.offset()

    def _count_reflection(self, reflection):
        number = number_of(trace_of(reflection))
        is_partial = not is_whole(reflection, number)
        if (is_partial or self._reflections[number]) and len(self.examples) < 5:
            self.examples.append(reflection)
        self._partial += is_partial
        self._reflections[number] += 1
        self.published[reflection["reason"] or "model"] += 1
        self.published["audits"] += bool(reflection["audit"])
        self.published["violations"] += any(each["policy"] for each in reflection["findings"])
        self.published["over gRPC"] += goes_by_grpc(number)
        if reflection["feedback"]:
            self._feedback[number] += 1
            self.published["feedback in turn"] += 1

    def _count_feedback(self, record):
        self._feedback[number_of(record["trace_id"])] += 1
        self.published["late feedback"] += 1

    def _count_dead_letter(self, letter):
        self._letters[letter["value"]] += 1
        self.published["dead letters"] += 1

    def wrong(self):
        """Of the turns that have begun. One that is still on its way counts as lost."""
        begun, junk = self._traffic.begun, Counter(f"junk {number}" for number in range(self._traffic.junk))
        reflections, letters = self._reflections[:begun], self._letters.copy()
        return {
            "lost": reflections.count(0),
            "repeated": sum(reflections) - begun + reflections.count(0),
            "partial": self._partial,
            "feedback lost or repeated": sum(map(operator.ne, self._feedback[:begun], self._given)),
            "dead letters lost or repeated": (junk - letters).total() + (letters - junk).total(),
        }
