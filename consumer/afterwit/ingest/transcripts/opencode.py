"""What `opencode run --format json` prints, a part a line, and what `opencode export` saves."""

from typing import Any, Final

from afterwit.ingest.messages.bodies import count
from afterwit.ingest.messages.parts import answer, call, field, objects, text_field, type_of
from afterwit.ingest.numbering import Document
from afterwit.ingest.transcripts.sessions import OpenRun, OpenRuns, digest
from afterwit.text.values import as_text

_QUIET: Final = (
    "step-start",
    "reasoning",
    "snapshot",
    "patch",
    "file",
    "agent",
    "retry",
    "compaction",
    "subtask",
)


class OpenCodeLog:
    def claims(self, entry: Document) -> bool:
        if "sessionID" in entry:
            return "type" in entry and ("part" in entry or "error" in entry)
        first = (objects(entry.get("messages")) or [entry])[0] if "info" in entry else {}
        return "parts" in first and field(first.get("info"), "role") is not None

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        if "sessionID" in entry:
            part = entry.get("part")
            info = {
                "sessionID": entry["sessionID"],
                "id": field(part, "messageID"),
                "error": entry.get("error"),
            }
            run = _message(info | {"time": {"created": entry.get("timestamp")}}, objects(part), runs)
            run.is_over = field(part, "type") == "step-finish" and field(part, "reason") == "stop"
            return run
        if "messages" in entry:
            runs.begin_conversation(f"opencode {text_field(entry['info'], 'id')}")
        kept = [
            _message(each.get("info"), objects(each.get("parts")), runs)
            for each in objects(entry.get("messages", entry))
        ]
        return kept[-1]


def _message(info: Any, parts: list[Document], runs: OpenRuns) -> OpenRun:
    session, role = text_field(info, "sessionID"), field(info, "role") or "assistant"
    key = f"opencode {session}"
    texts = [part.get("text") for part in parts if type_of(part) == "text" and not part.get("synthetic")]
    run = None if role == "user" and texts else runs.get(key)
    if run is None:
        ids = {
            "id": session,
            "session_id": session,
            "turn_id": text_field(info, "id") or digest([info, parts]),
        }
        run = runs.begin(key, ids | {"agent": "opencode", "timestamp": field(field(info, "time"), "created")})
    if role == "user":
        return run.keep({"role": "user", "content": texts})
    for part in parts:
        _part(part, field(info, "modelID"), run)
    error = field(info, "error")
    message = text_field(field(error, "data"), "message") or text_field(error, "name") or as_text(error)
    is_stopped = field(error, "name") == "MessageAbortedError"
    run.fields["ended_with"] = error and ({"paused": True} if is_stopped else {"error": message})
    return run


def _part(part: Document, model: Any, run: OpenRun) -> None:
    kind, state, call_id = type_of(part), part.get("state"), part.get("callID")
    if kind == "text":
        run.keep({"role": "assistant", "content": part.get("text")})
    elif kind == "tool":
        run.keep(call(call_id, part.get("tool"), field(state, "input")))
        output, code = field(state, "error", "output"), count(field(field(state, "metadata"), "exit"))
        if (status := field(state, "status")) in ("completed", "error"):
            run.keep(
                answer(call_id, f"Exit code {code}\n{as_text(output)}" if code else output, status == "error")
            )
        elif status not in ("pending", "running"):
            run.keep_unknown({"result": state}, status)
    elif kind == "step-finish":
        spent = {"usage": _usage(part.get("tokens")), "cost_usd": part.get("cost"), "model": model}
        run.keep({"role": "assistant", "content": None, "finish_reason": part.get("reason")} | spent)
    elif kind not in _QUIET:
        run.keep_unknown(part, kind)


def _usage(tokens: Any) -> Document:
    """The cache is counted apart. So is reasoning, unless the total shows that it is not."""
    cache = field(tokens, "cache")
    usage = {"input": field(tokens, "input"), "output": field(tokens, "output")}
    usage |= {f"input_cache_{kind}": field(cache, kind) for kind in ("read", "write")}
    is_whole = count(field(tokens, "total")) == sum(count(each) or 0 for each in usage.values())
    return usage if is_whole else usage | {"output_reasoning": field(tokens, "reasoning")}
