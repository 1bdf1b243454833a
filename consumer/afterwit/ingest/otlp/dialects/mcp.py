"""The spans of the Model Context Protocol's own clients and servers."""

from typing import Final

from afterwit.ingest.otlp.dialects.reading import Reading
from afterwit.ingest.otlp.raw import RawSpan

MARKS: Final = ("mcp.",)


def read(span: RawSpan) -> Reading:
    method = span.get("mcp.method.name")
    if method != "tools/call":
        return Reading(likely_role="other" if method else None)
    name = span.get("gen_ai.tool.name") or span.name.partition("tools/call")[2].strip()
    return Reading(role="tool", via="mcp", tool=name or None)
