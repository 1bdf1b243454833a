"""Buffers a partition's events until their turn ends."""

from afterwit.core.assembly.assembler import Assembler
from afterwit.core.assembly.buffers import Buffer
from afterwit.core.assembly.pressure import relieve
from afterwit.core.assembly.spans import SpanBuffer

__all__ = ["Assembler", "Buffer", "SpanBuffer", "relieve"]
