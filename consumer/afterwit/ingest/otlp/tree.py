"""Arranges a trace's span events as a tree, and divides it into runs.

A turn is an outermost run, and its `turn_id` is that span's id. It may have a remote parent, or share its
trace with other turns. Spans whose parent is missing join the run during which they began; if there is none,
they are an `incomplete` turn, named by the missing span. A lone model call with no tools, `create_agent` and
other libraries' spans make no turn. `session_id` is the session, conversation or thread id.
"""

from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from afterwit.ingest.otlp.span_event import SpanEvent


class Node(msgspec.Struct, eq=False):
    """A span of an agent's work. Links pass over the spans of other libraries."""

    span: SpanEvent
    parent: "Node | None" = None
    children: "list[Node]" = []
    agent: str | None = None
    # The tool or run that it works for: concurrent sub-agents differ in this.
    owner: "Node | None" = None


class Run(msgspec.Struct):
    """The spans of one turn. `top` is None if the run's own span never came."""

    turn_id: str
    top: SpanEvent | None
    heads: list[Node]

    def nodes(self) -> list[Node]:
        """In the order they started, parents first."""
        nodes = list(self.heads)
        for node in nodes:
            nodes.extend(node.children)
        return sorted(nodes, key=attrgetter("span.start_ns"))

    def unlink(self) -> None:
        """Parents and children hold each other, so their texts would stay until the garbage is collected."""
        for node in self.nodes():
            node.children = []


def find_runs(spans: dict[str, SpanEvent]) -> list[Run]:
    """The outermost runs, in the order they started."""
    whole: list[Run] = []
    strays: dict[str, list[Node]] = {}
    bare: dict[str, list[Node]] = {}
    for head, outermost in _heads(spans):
        span = head.span
        lost = None if outermost.root else outermost.parent_span_id
        # A function with nothing inside is no run, and may be a tool.
        is_leaf = span.via == "function" and not head.children
        if span.role in ("agent", "workflow") or (span.role == "step" and not lost and not is_leaf):
            whole.append(Run(span.span_id, span, [head]))
        elif lost:
            strays.setdefault(lost, []).append(head)
        elif outermost is not span:
            bare.setdefault(outermost.span_id, []).append(head)
    runs = [run for run in _outermost(whole, spans) if run.heads[0].span.role == "agent" or _works(run)]
    finished = _Timeline(runs)
    runs += [run for run in _unfinished(finished.adopt(strays)) if _works(run)]
    around_bare = (Run(name, spans[name], heads) for name, heads in finished.adopt(bare).items())
    runs += [run for run in around_bare if _uses_tools(run)]
    return sorted(runs, key=lambda run: (run.heads[0].span.start_ns, run.turn_id))


def _heads(spans: dict[str, SpanEvent]) -> list[tuple[Node, SpanEvent]]:
    """Each node that has no parent node, with its outermost ancestor of any kind."""
    ordered = sorted(spans.values(), key=lambda span: (span.start_ns, -span.end_ns, span.span_id))
    children: dict[str | None, list[SpanEvent]] = {}
    for span in ordered:
        children.setdefault(span.parent_span_id if span.parent_span_id in spans else None, []).append(span)
    heads = []
    seen: set[str] = set()
    # What no top span reaches is in a cycle of parents, which is broken at its earliest span.
    for outermost in (*children.get(None, ()), *ordered):
        if len(seen) == len(spans):
            break
        stack: list[tuple[SpanEvent, Node | None]] = [(outermost, None)]
        while stack:
            span, parent = stack.pop()
            if span.span_id in seen:
                continue
            seen.add(span.span_id)
            node = parent if span.role == "other" else _node(span, parent)
            if node and node is not parent and parent is None:
                heads.append((node, outermost))
            if span.span_id in children:
                stack += [(child, node) for child in reversed(children[span.span_id])]
    return sorted(heads, key=lambda pair: (pair[0].span.start_ns, -pair[0].span.end_ns))


def _node(span: SpanEvent, parent: Node | None) -> Node:
    if parent is None:
        return Node(span, agent=span.agent)
    owner = parent if parent.span.role in ("tool", "agent") else parent.owner
    node = Node(span, parent, agent=span.agent or parent.agent, owner=owner)
    parent.children.append(node)
    return node


def _outermost(runs: list[Run], spans: dict[str, SpanEvent]) -> list[Run]:
    kept: list[Run] = []
    for run in runs:
        if kept and _is_part_of(run.heads[0].span, kept[-1].heads[0].span, spans):
            kept[-1].heads += run.heads
        else:
            kept.append(run)
    return kept


def _is_part_of(span: SpanEvent, around: SpanEvent, spans: dict[str, SpanEvent]) -> bool:
    """Whether a run that lies within another in time is a part of it, and not a concurrent turn."""
    if span.end_ns > around.end_ns:
        return False
    if span.parent_span_id == around.parent_span_id:
        return span.source != around.source  # Two instrumentations, blind to each other's spans.
    lost_parent = not span.root and span.parent_span_id not in spans
    return lost_parent and (around.root or around.parent_span_id in spans)


class _Timeline:
    """Finds a run for spans that are not its descendants: a parent was lost, or context was not passed on."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = list(runs)
        self._starts = [run.heads[0].span.start_ns for run in runs]

    def adopt(self, groups: dict[str, list[Node]]) -> dict[str, list[Node]]:
        """Gives each node to the run in whose time it began, and returns the others."""
        homeless: dict[str, list[Node]] = {}
        for name, heads in groups.items():
            for head in heads:
                index = bisect_right(self._starts, head.span.start_ns) - 1
                if index >= 0 and head.span.start_ns < self._runs[index].heads[0].span.end_ns:
                    self._runs[index].heads.append(head)
                else:
                    homeless.setdefault(name, []).append(head)
        return homeless


def _unfinished(strays: dict[str, list[Node]]) -> list[Run]:
    """A killed run loses all its open spans, so strays are one turn until one of them ends in a crash."""
    runs: list[Run] = []
    for lost, heads in strays.items():
        crashed = runs and runs[-1].heads[-1].span.error is not None
        if not runs or (crashed and heads[0].span.role == "step"):
            runs.append(Run(lost, None, heads))
        else:
            runs[-1].heads += heads
    return runs


def _works(run: Run) -> bool:
    """An MCP server's own spans are no agent's run."""
    return any(span.role in ("model", "tool") and span.via != "mcp" for span in _spans(run))


def _uses_tools(run: Run) -> bool:
    """With no run around them, model calls are an agent's only if tools are offered or take part."""
    return _works(run) and any(
        span.role == "tool" or span.requested or span.declared_tools for span in _spans(run)
    )


def _spans(run: Run) -> Iterable[SpanEvent]:
    return (node.span for node in run.nodes())
