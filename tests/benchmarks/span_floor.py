"""The floor: parse the protobuf, read each attribute, parse those that hold JSON. Argument: FILE."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData


def read(payload):
    for resource in TracesData.FromString(payload).resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            attributes = {}
            for holder in (span, *span.events):
                for pair in holder.attributes:
                    kind = pair.value.WhichOneof("value")
                    value = attributes[pair.key] = kind and getattr(pair.value, kind)
                    if kind == "string_value" and value.startswith(("{", "[")):
                        with suppress(ValueError):
                            attributes[pair.key] = json.loads(value)


if __name__ == "__main__":
    with Path(sys.argv[1]).open("rb") as file:
        while length := int.from_bytes(file.read(4)):
            read(file.read(length))
