"""The interface of a dialect."""

from collections.abc import Sequence
from typing import Any, Protocol, TypedDict

from afterwit.contracts.spans import Role, Via
from afterwit.ingest.messages import bodies
from afterwit.ingest.otlp.raw import RawSpan, first
from afterwit.text.values import unpacked


class Reading(TypedDict, total=False):
    """What a dialect finds in one span. Values are as loose as the span has them, and None is not found."""

    role: Role | None
    likely_role: Role | None
    """Counts only if no dialect states a role."""
    via: Via | None
    agent: Any
    agent_version: Any
    session_id: Any
    error: Any

    input: Any
    """What a tool or a run was given."""
    output: Any
    task: Any
    """The user's request, where the span names it as that."""
    tool: Any
    call_id: Any
    callable_tools: list[Any] | None
    refusals: list[Any]
    """Failed results that a run lists, as messages. Such a call may have no span."""

    messages: Sequence[Any] | None
    """What a model was sent, in any spelling that `ingest.messages` reads."""
    omits_earlier: Any
    """Set if `messages` are not the whole conversation, as when the provider keeps it."""
    responses: Sequence[Any] | None
    follows_conventions: bool
    instructions: Any
    tools: Any
    model: Any
    input_tokens: Any
    output_tokens: Any
    cost_usd: Any
    finish_reason: Any


class Dialect(Protocol):
    @property
    def MARKS(self) -> tuple[str, ...]:  # noqa: N802
        """It reads a span if the name of its scope, an event or an attribute begins with one of these."""

    def read(self, span: RawSpan) -> Reading: ...


def model_call(request: Any, response: Any, usage: Any = None) -> Reading:
    """For a dialect that records a model's request and response as the provider's own bodies."""
    request, response = unpacked(request), unpacked(response)
    tokens = bodies.tokens_in(unpacked(usage)) or bodies.tokens_in(response)
    return Reading(
        role="model",
        messages=bodies.messages_in(request) or None,
        omits_earlier=kept_by_provider(request),
        responses=bodies.responses_in(response) or None,
        instructions=bodies.instructions_in(request),
        tools=bodies.tools_in(request),
        input_tokens=tokens.get("input_tokens"),
        output_tokens=tokens.get("output_tokens"),
    )


def kept_by_provider(request: Any) -> Any:
    return first(request, "previous_response_id", "conversation", "previous_interaction_id")


def traced_function(span: RawSpan, role: Role | None, given: Any, returned: Any) -> Reading:
    """For a dialect whose decorator records any function. With no role, it may be a run, a step or a tool."""
    return Reading(
        role=role or "step",
        via=None if role else "function",
        tool=span.name if role in (None, "tool") else None,
        agent=span.name if role == "agent" or (role is None and span.root) else None,
        input=given,
        output=returned,
    )
