"""ATIF, the Agent Trajectory Interchange Format: a step holds its calls and their results."""

from collections.abc import Iterator
from typing import Any

from afterwit.ingest.messages.parts import field, objects, text_field
from afterwit.ingest.numbering import Document


def runs(document: Document) -> list[Document] | None:
    return [_run(document)] if str(document.get("schema_version")).startswith("ATIF") else None


def _run(trajectory: Document) -> Document:
    agent, steps = trajectory.get("agent"), objects(trajectory.get("steps"))
    return {name: field(trajectory, name) for name in ("passed", "score", "reward", "session_id")} | {
        "id": field(trajectory, "trajectory_id", "session_id"),
        "agent": field(agent, "name"),
        "agent_version": field(agent, "version"),
        "tools": field(agent, "tool_definitions"),
        "timestamp": steps[0].get("timestamp") if steps else None,
        "messages": list(_messages(steps, field(agent, "model_name"))),
    }


def _messages(steps: list[Document], model: Any) -> Iterator[Document]:
    unanswered: list[Document] = []
    for step in steps:
        calls = objects(step.get("tool_calls"))
        yield {
            "role": step.get("source"),
            "content": step.get("message"),
            "tool_calls": calls,
            "model": step.get("model_name") or model,
            "usage": step.get("metrics"),
        }
        # Some writers put the results in a system step of their own.
        if calls or step.get("source") != "system":
            unanswered = calls
        if results := objects(field(step.get("observation"), "results")):
            yield from _answers(step, results, unanswered)
            unanswered = []


def _answers(step: Document, results: list[Document], calls: list[Document]) -> Iterator[Document]:
    named = {text_field(result, "source_call_id") for result in results}
    unnamed = [call for call in calls if text_field(call, "tool_call_id") not in named - {None}]
    # Results that name no call answer the others in order. One screen after several commands is the last's.
    missing = len(unnamed) - sum(not result.get("source_call_id") for result in results)
    waiting = iter(unnamed)
    for result in [Document()] * missing + results:
        call = {} if result.get("source_call_id") else next(waiting, None)
        if call is not None:
            call_id = result.get("source_call_id") or call.get("tool_call_id")
            flags = {
                name: field(result, name) or field(result.get("extra"), name)
                for name in ("is_error", "status")
            }
            # Harbor's converters put the flag on the result, or on a step that has only this one.
            extra = result.get("extra") or (len(results) == 1 and step.get("extra"))
            flags["is_error"] = flags["is_error"] or field(extra, "tool_result_is_error")
            yield {"role": "tool", "tool_call_id": call_id, "content": result.get("content"), **flags}
        elif step.get("source") == "agent":
            yield {"role": "user", "content": result.get("content")}
