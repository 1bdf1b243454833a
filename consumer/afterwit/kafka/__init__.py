"""Kafka. Only this package imports aiokafka. Every call has a deadline, and raises only `Retry` or `Stop`."""

from afterwit.kafka.batches import Batch, Committed, MetadataTooLarge, Outgoing
from afterwit.kafka.cluster import Cluster
from afterwit.kafka.membership import Membership
from afterwit.kafka.reader import Reader
from afterwit.kafka.writer import Writer

__all__ = ["Batch", "Cluster", "Committed", "Membership", "MetadataTooLarge", "Outgoing", "Reader", "Writer"]
