"""Kafka, through aiokafka. Every call has a deadline, and raises only `Retry` or `Stop`."""

from afterwit.adapters.kafka.cluster import Cluster, Committed
from afterwit.adapters.kafka.membership import Membership
from afterwit.adapters.kafka.reader import Batch, Reader
from afterwit.adapters.kafka.writer import Outgoing, Writer

__all__ = ["Batch", "Cluster", "Committed", "Membership", "Outgoing", "Reader", "Writer"]
