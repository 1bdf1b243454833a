"""Receives OTLP over HTTP and gRPC, as the protocol's specification has it."""

from afterwit.ingest.otlp.receiver.ports import receiving

__all__ = ["receiving"]
