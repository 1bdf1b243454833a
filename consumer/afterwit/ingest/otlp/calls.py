"""Joins what models asked for with what ran, so that each call counts once.

- Calls from one response are parallel, even if they ran one after the other.
- A call that the framework refused often has no span. Its failure is read from the next model input, or from
  the failed step around it.
- A tool's span, its MCP client's and its MCP server's are one call. Where a span gives no result, or only a
  code such as TOOL_ERROR, the text comes from the others or from the next model input.
- A plain traced function (Langfuse, MLflow, LangSmith) is a call if a model asked for it by name.
- A tool that the provider runs is a call. Retrievals are calls once one of them fails outside a tool.
- A sub-agent that runs with no tool span, as in smolagents, is a call named after that agent.
- Handoffs, `final_answer`, `final_result` and DSPy's `submit` are left out of the turn's calls.
- A smolagents code block that fails outside any tool is a failed call of `python_interpreter`. Tool calls
  that the block never reached count as asked for.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate
from operator import attrgetter

import msgspec

from afterwit.ingest.otlp.endings import best_error
from afterwit.ingest.otlp.joining import fill_in
from afterwit.ingest.otlp.raw import NO_DETAIL
from afterwit.ingest.otlp.span_event import CallResult, SpanEvent
from afterwit.ingest.otlp.tree import Node
from afterwit.text.values import canonical, unpacked

UNNAMED = "unknown"
# smolagents' own name for running a model's code.
_INTERPRETER = "python_interpreter"
_UNKNOWN_FUNCTION = re.compile(r"Forbidden function evaluation: '(\w{1,200})'")
_STEP_REFUSAL = re.compile(r"Agent(?:ToolCall|ToolExecution|Execution)Error\b")
_TOOL_NOT_FOUND = re.compile(r"Tool not found: \{'tool_name': '([^']+)'|Tool '?([^\s']+)'? not found")
# What frameworks tell a model when they refuse a call before it runs.
_REFUSAL = re.compile(
    r"Unknown tool\b|Tool \S{1,200} not found\b|\d+ validation errors?\b|\[\s*\{\s*\"type\":.{0,200}\"loc\":",
    re.DOTALL,
)
_kind_of = attrgetter("role", "tool", "source")


class SpanCall(msgspec.Struct, eq=False):
    tool: str
    call_id: str | None
    arguments: str | None
    agent: str | None
    # The span that asked for it. Calls that share one were made in parallel.
    origin: Node
    ran: SpanEvent | None = None
    # What the model was told. For a call with no span of its own, that is all there is.
    told: CallResult | None = None
    told_ns: int = 0
    handoff: bool = False
    served: bool = False

    @property
    def is_open(self) -> bool:
        return self.ran is None and self.told is None and not self.handoff

    @property
    def error(self) -> str | None:
        told = self.told.result if self.told else None
        if self.ran and self.ran.error:
            return best_error(self.ran.error, self.ran.result, told)
        return (told or NO_DETAIL) if self.told and self.told.failed else None

    @property
    def result(self) -> str | None:
        own = (self.ran.text if self.ran.role == "agent" else self.ran.result) if self.ran else None
        return self.told.result if own is None and self.told else own

    @property
    def is_hidden(self) -> bool:
        """It ran, and nothing says what came of it."""
        return bool(self.ran and self.ran.hidden and self.result is None and self.error is None)


def without_doubles(nodes: list[Node]) -> list[Node]:
    """Where two instrumentations record one call, keeps the span of the one that says more."""
    groups: dict[tuple[str, str | None], dict[str, list[Node]]] = {}
    doubles = set()
    for node in nodes:
        span, parent = node.span, node.parent
        if span.role not in ("model", "tool"):
            continue
        if parent and _kind_of(parent.span) == _kind_of(span):
            doubles.add(node)
            _complete(parent.span, span)
        else:
            groups.setdefault((span.role, span.tool), {}).setdefault(span.source, []).append(node)
    for sources in (sources for sources in groups.values() if len(sources) > 1):
        best = max(sources.values(), key=_worth)
        starts = [node.span.start_ns for node in best]
        ends = list(accumulate((node.span.end_ns for node in best), max))
        for node in (node for other in sources.values() if other is not best for node in other):
            before = bisect_left(starts, max(node.span.end_ns, node.span.start_ns + 1))
            if before and ends[before - 1] > node.span.start_ns:
                doubles.add(node)
                _complete(best[before - 1].span, node.span)
    return [node for node in nodes if node not in doubles]


def _complete(kept: SpanEvent, double: SpanEvent) -> None:
    if kept.role == "model":
        fill_in(kept, double)
    elif kept.error and kept.end_ns > double.start_ns:
        kept.error = best_error(kept.error, double.error, kept.result, double.result)


def _worth(nodes: list[Node]) -> tuple[int, int, int]:
    spans = [node.span for node in nodes]
    return sum(span.error is not None for span in spans), sum(not span.hidden for span in spans), len(spans)


def find_calls(nodes: list[Node]) -> list[SpanCall]:
    """Takes a run's nodes in the order they started. Handoffs and final answers are still among the calls."""
    ledger = _Ledger({node.parent for node in nodes if node.span.role == "model"})
    for node in nodes:
        ledger.add(node)
    for node in nodes:
        if node.span.served and node.span.role != "model":
            ledger.add_refusals(node.span.served)
    ledger.blame([node for node in nodes if node.span.error and node.span.role in ("step", "agent")])
    last = next((node for node in reversed(nodes) if node.span.role in ("model", "tool", "handoff")), None)
    if last and last.span.wants_tools and not last.span.requested:
        ledger.calls.append(SpanCall(UNNAMED, None, None, last.agent, last))
    return ledger.calls


class _Ledger:
    def __init__(self, deciders: set[Node | None]) -> None:
        self.calls: list[SpanCall] = []
        # Spans that hold a model call directly.
        self._deciders = deciders
        # Requests under each key that a span could know them by; the next to be taken is last.
        self._waiting: dict[Hashable, list[SpanCall]] = defaultdict(list)
        self._untold: dict[Hashable, list[SpanCall]] = defaultdict(list)
        self._last_model: dict[Node | None, Node] = {}
        self._by_step: dict[Node | None, list[SpanCall]] = defaultdict(list)

    def add(self, node: Node) -> None:
        role = node.span.role
        if role == "model":
            self._model(node)
        elif role == "tool":
            self._ran(node, node.span.tool or UNNAMED)
        elif role == "handoff":
            self._handoff(node)
        elif node.span.via == "function":
            self._function(node)
        elif (
            role == "agent"
            and node.parent in self._deciders
            and node.parent
            and node.parent.span.role == "step"
        ):
            self._ran(node, node.span.agent or "agent")

    def _model(self, node: Node) -> None:
        span = node.span
        for told in span.results:
            if (call := self._answered(told)) and call.ran:
                call.told = told
            elif call:
                # pydantic-ai gives every call that runs a span, so it needs no text to tell.
                unspoken = told.result is None and span.source == "pydantic-ai"
                refused = told.failed or unspoken or bool(_REFUSAL.match(told.result or ""))
                call.told = CallResult(
                    call_id=told.call_id, tool=told.tool, result=told.result, failed=refused
                )
                call.told_ns = span.start_ns
        self._last_model[node.owner] = node
        calls = [
            SpanCall(asked.tool, asked.call_id, asked.arguments, node.agent, node) for asked in span.requested
        ]
        for call in calls:
            self._open(call, node.parent)
        for call in reversed(calls):
            keys = _keys(call.tool, call.call_id, call.arguments, node.parent)
            for key in (*keys, ("step", node.parent)):
                self._waiting[key].append(call)
            self._untold[call.call_id].append(call)
            self._untold["tool", call.tool].append(call)
        unanswered = iter(calls)
        for result in span.served:
            if served := self._answered(result) if result.call_id or result.tool else next(unanswered, None):
                served.told, served.told_ns, served.served = result, span.end_ns, True

    def _answered(self, result: CallResult) -> SpanCall | None:
        """Ids repeat or are missing, so it is the first match in the latest response that has one."""
        untold = self._untold.get(result.call_id or ("tool", result.tool))
        while untold:
            if (call := untold.pop()).told is None and not call.handoff:
                return call
        return None

    def _function(self, node: Node) -> None:
        """A traced function is a tool if a model has asked for one of its name, and no tool is inside it."""
        waiting = self._waiting.get(("tool", node.span.tool))
        while waiting and not waiting[-1].is_open:
            waiting.pop()
        if waiting and not any(child.span.role == "tool" for child in node.children):
            self._ran(node, node.span.tool or UNNAMED)

    def _ran(self, node: Node, tool: str) -> None:
        span = node.span
        call = self._take(_keys(tool, span.call_id, span.arguments, node.parent))
        if call is None:
            # With content hidden, all that runs between two responses was asked for by the first.
            model = self._last_model.get(node.owner)
            origin = model if model and model.span.hidden else node
            caller = node.parent.agent if span.role == "agent" and node.parent else node.agent
            call = self._open(SpanCall(tool, span.call_id, None, caller, origin), node.parent)
        if span.call_id and (span.call_id != call.call_id or call.origin is node or call.origin.span.hidden):
            self._untold[span.call_id].append(call)
        call.ran = span
        if call.arguments is None:
            call.arguments = span.arguments

    def _handoff(self, node: Node) -> None:
        span = node.span
        keys = _keys(span.tool, span.call_id, None, node.parent) if span.tool else [("step", node.parent)]
        if call := self._take(keys):
            call.handoff = True

    def add_refusals(self, results: list[CallResult]) -> None:
        for result in results:
            if (call := self._answered(result)) and call.is_open:
                call.told, call.told_ns = result, call.origin.span.end_ns

    def blame(self, failed: list[Node]) -> None:
        """A call that a framework refuses may have no span: only the step or run around it fails."""
        unknown_tools = {}
        for node in failed:
            error = node.span.error or ""
            if _STEP_REFUSAL.match(error):
                self._blame_step(node, error)
            elif unknown := _TOOL_NOT_FOUND.search(error[:1_000]):
                unknown_tools[unknown[1] or unknown[2]] = node
        for call in self.calls:
            if call.is_open and (step := unknown_tools.get(call.tool)):
                _refuse(call, step)
        for tool in sorted(unknown_tools.keys() - {call.tool for call in self.calls}):
            step = unknown_tools[tool]
            if (model := self._last_model.get(step.owner)) and model.span.hidden:
                _refuse(self._open(SpanCall(tool, None, None, step.agent, model), step), step)

    def _blame_step(self, step: Node, error: str) -> None:
        calls = self._by_step[step]
        model = next((child for child in step.children if child.span.role == "model"), None)
        if not any(call.ran and call.ran.error is not None for call in calls):
            words = set(re.findall(r"[\w.-]+", error[:300]))
            waiting = [call for call in calls if call.is_open]
            culprit = next((call for call in waiting if call.tool in words), waiting[0] if waiting else None)
            if culprit is None:
                culprit = self._open(SpanCall(_culprit(error), None, None, step.agent, model or step), step)
            _refuse(culprit, step)
        if model and step.owner:
            self._add_unreached(step, model, set(step.owner.span.tools))

    def _add_unreached(self, step: Node, model: Node, tools: set[str]) -> None:
        """Code stops at its first error. The calls after that were asked for in the same response."""
        reached: dict[str, int] = defaultdict(int)
        for call in self._by_step[step]:
            reached[call.tool] += 1
        for name in model.span.code_calls:
            reached[name] -= 1
            if name in tools and reached[name] < 0:
                self._open(SpanCall(name, None, None, step.agent, model), step)
        for call in self._by_step[step]:
            call.origin = model

    def _open(self, call: SpanCall, step: Node | None) -> SpanCall:
        self.calls.append(call)
        self._by_step[step].append(call)
        return call

    def _take(self, keys: Iterable[Hashable]) -> SpanCall | None:
        for key in keys:
            waiting = self._waiting.get(key)
            while waiting:
                if (call := waiting.pop()).is_open:
                    return call
        return None


def _keys(tool: str, call_id: str | None, arguments: str | None, step: Node | None) -> Iterator[Hashable]:
    """From the surest match to the loosest: not every tool span has an id, and ids repeat."""
    if call_id:
        yield "call", tool, call_id
    yield "arguments", tool, step, canonical([unpacked(arguments)])
    yield "sibling", tool, step
    yield "tool", tool


def _culprit(error: str) -> str:
    """Names the call of a failed step whose request is hidden, or is code."""
    named = _UNKNOWN_FUNCTION.search(error) or re.search(r"Unknown tool ([\w.-]{1,200})", error)
    if named:
        return named[1]
    return _INTERPRETER if error.startswith("AgentExecutionError") else UNNAMED


def _refuse(call: SpanCall, failed: Node) -> None:
    call.told, call.told_ns = CallResult(result=failed.span.error, failed=True), failed.span.end_ns
