"""Claude Code's session files, and what it prints with `--output-format stream-json`."""

import re
from typing import Final

from afterwit.ingest.messages.parts import Part, Returned, Said, answer, field, objects, text_field
from afterwit.ingest.messages.reading import parts_of
from afterwit.ingest.numbering import Document
from afterwit.ingest.transcripts.sessions import OpenRun, OpenRuns, digest
from afterwit.text.values import as_text

_BOOKKEEPING: Final = ("summary", "file-history-snapshot")
# These hold text, but none that the messages lack.
_NOISE: Final = (
    *("summary", "system", "attachment", "progress", "queue-operation", "stream_event", "auth_status"),
    *("-prompt", "-snapshot", "-replacement", "control_request", "control_response"),
)
_NOTICE: Final = "<task-notification>"
_NOTICE_FIELD: Final = re.compile(r"<(task-id|tool-use-id|status|summary)>([^<]*)")
_MOST_SEARCHED: Final = 1_000
# The program writes these in the user's name.
_NOT_REQUESTS: Final = ("<local-command-", "<bash-", "<system-reminder>")
_COMMANDS: Final = ("<command-name>", "<command-message>")
_INTERRUPTION: Final = "[Request interrupted by user"


class ClaudeCodeLog:
    def __init__(self) -> None:
        self._is_known = False
        # A slash command begins a run only if the model answers it.
        self._command: Document | None = None

    def claims(self, entry: Document) -> bool:
        kind = entry.get("type")
        if not isinstance(kind, str) or not entry.keys().isdisjoint(
            ("trace_id", "traceId", "role", "messages")
        ):
            return False
        in_session = "sessionId" in entry or "session_id" in entry
        self._is_known |= in_session and (
            (kind in ("user", "assistant") and isinstance(entry.get("message"), dict))
            or (kind == "result" and "num_turns" in entry)
        )
        return (
            self._is_known or kind in _BOOKKEEPING or (in_session and kind in ("queue-operation", "system"))
        )

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        key, kind = _key(entry), entry["type"]
        # A compaction also has no parent, but names the one that it stands for.
        if entry.get("parentUuid", "") is None and not entry.get("logicalParentUuid") and not runs.get(key):
            runs.begin_conversation(key)
        run, message = runs.get(key), entry.get("message")
        if kind == "result":
            return _finish(run or _begin(entry, runs), entry)
        if kind == "attachment" and field(entry.get("attachment"), "type") == "queued_command" and run:
            typed = {"role": "user", "content": entry["attachment"].get("prompt")}
            return (
                _notified(run, text)
                if (text := _text(parts_of(typed))).startswith(_NOTICE)
                else run.keep(typed)
            )
        if kind not in ("user", "assistant") or not isinstance(message, dict):
            return run.keep_unknown(entry, kind) if run and not kind.endswith(_NOISE) else None
        parts = parts_of(message, kind)
        text = _text(parts)
        if kind == "user" and text.startswith(_NOTICE):
            return run and _notified(run, text)
        if entry.get("isMeta") or entry.get("isCompactSummary"):
            return None
        if kind == "assistant":
            return self._respond(entry, text, runs)
        if text.startswith(_INTERRUPTION):
            if run:
                run.fields["ended_with"] = {"paused": True}
        elif text.startswith(_COMMANDS):
            self._command = entry
        elif any(isinstance(part, Returned) for part in parts) or (parts and not text):
            return _keep(run or _begin(entry, runs), message)
        elif text and not text.startswith(_NOT_REQUESTS):
            self._command = None
            return _keep(_begin(entry, runs), message)
        return None

    def _respond(self, entry: Document, text: str, runs: OpenRuns) -> OpenRun | None:
        message = entry["message"]
        if message.get("model") == "<synthetic>" and not entry.get("isApiErrorMessage"):
            return None
        if (command := self._command) and _key(command) == _key(entry):
            _keep(_begin(command, runs), command["message"])
            self._command = None
        run = runs.get(_key(entry)) or _begin(entry, runs)
        run.fields["ended_with"] = {"error": text or "API error"} if entry.get("isApiErrorMessage") else None
        if run.fields["ended_with"]:
            return run
        # Each block of a response has a line, and results may come between them.
        earlier = next((each for each in reversed(run.messages) if each.get("role") == "assistant"), {})
        blocks = earlier.get("content"), message.get("content")
        if (
            message.get("id")
            and earlier.get("id") == message["id"]
            and all(isinstance(each, list) for each in blocks)
        ):
            new = [block for block in message["content"] if block not in earlier["content"]]
            earlier.update(message, content=earlier["content"] + new)
            return run
        return _keep(run, {"role": "assistant", **message})


def _text(parts: list[Part]) -> str:
    return next((part.text.lstrip() for part in parts if isinstance(part, Said)), "")


def _finish(run: OpenRun, result: Document) -> OpenRun:
    """The last line of a run on the command line. With `--output-format json` it is the only one."""
    run.is_over = True
    if result.get("is_error") or str(result.get("subtype")).startswith("error"):
        listed = result.get("errors") if isinstance(result.get("errors"), list) else None
        errors = "\n".join(map(as_text, listed or ()))
        run.fields["ended_with"] = {"error": text_field(result, "result") or errors or result.get("subtype")}
    elif not run.messages and result.get("result"):
        run.keep({"role": "assistant", "content": result["result"]})
        run.fields["unread"] = "all but the result; save it with --output-format stream-json"
    return run


def _notified(run: OpenRun, text: str) -> OpenRun:
    """A call that went on in the background has ended. If it failed, that replaces its first result."""
    notice = dict(_NOTICE_FIELD.findall(text))
    if notice.get("status") != "failed":
        return run
    error, task = notice.get("summary") or "failed in the background", notice.get("task-id")
    blocks = (block for each in run.messages[-_MOST_SEARCHED:] for block in objects(each.get("content")))
    for block in (each for each in blocks if "tool_use_id" in each):
        names_task = task and re.search(
            rf"(?i)id:? {re.escape(task[:100])}\b", as_text(block.get("content"))[:500]
        )
        if block["tool_use_id"] == notice.get("tool-use-id") or names_task:
            block.update(content=error, is_error=True)
            return run
    # An earlier request began it.
    tool = "Bash" if "command" in error else "Task"
    return run.keep(answer(notice.get("tool-use-id"), error, failed=True) | {"name": tool})


def _key(entry: Document) -> str:
    return f"{field(entry, 'sessionId', 'session_id')} {_sub_agent(entry)}"


def _sub_agent(entry: Document) -> str | None:
    return (
        (text_field(entry, "agentId") or "sidechain")
        if entry.get("isSidechain")
        else text_field(entry, "parent_tool_use_id")
    )


def _begin(entry: Document, runs: OpenRuns) -> OpenRun:
    session = text_field(entry, "sessionId", "session_id")
    fields = {
        "id": session,
        "session_id": session,
        "turn_id": text_field(entry, "uuid") or (None if "sessionId" in entry else digest(entry)),
        "agent": "claude-code-subagent" if _sub_agent(entry) else "claude-code",
        "agent_version": entry.get("version"),
        "timestamp": entry.get("timestamp"),
    }
    return runs.begin(_key(entry), fields)


def _keep(run: OpenRun, message: Document) -> OpenRun:
    return run.keep({"role": "user", **message})
