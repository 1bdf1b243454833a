"""Claude Code's session files, and what it prints with `--output-format stream-json`."""

from typing import Final

from afterwit.ingest.messages.parts import Returned, Said, field, text_field
from afterwit.ingest.messages.reading import parts_of
from afterwit.ingest.numbering import Document
from afterwit.ingest.transcripts.sessions import OpenRun, OpenRuns

_BOOKKEEPING: Final = ("summary", "file-history-snapshot")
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
        if not isinstance(kind, str) or entry.keys() & {"trace_id", "traceId", "role", "messages"}:
            return False
        in_session = "sessionId" in entry or ("session_id" in entry and "uuid" in entry)
        self._is_known |= (
            kind in ("user", "assistant") and in_session and isinstance(entry.get("message"), dict)
        )
        return (
            self._is_known or kind in _BOOKKEEPING or (in_session and kind in ("queue-operation", "system"))
        )

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        key = _key(entry)
        # A compaction also has no parent, but names the one that it stands for.
        if entry.get("parentUuid", "") is None and not entry.get("logicalParentUuid") and not runs.get(key):
            runs.begin_conversation(key)
        run, message = runs.get(key), entry.get("message")
        if entry["type"] == "result" and run and entry.get("is_error"):
            run.fields["ended_with"] = {"error": text_field(entry, "result", "subtype")}
        if entry["type"] not in ("user", "assistant") or not isinstance(message, dict):
            return None
        if entry.get("isMeta") or entry.get("isCompactSummary"):
            return None
        parts = parts_of(message, entry["type"])
        text = next((part.text.lstrip() for part in parts if isinstance(part, Said)), "")
        if entry["type"] == "assistant":
            return self._respond(entry, text, runs)
        if text.startswith(_INTERRUPTION):
            if run:
                run.fields["ended_with"] = {"paused": True}
        elif text.startswith(_COMMANDS):
            self._command = entry
        elif any(isinstance(part, Returned) for part in parts):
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
        "turn_id": text_field(entry, "uuid"),
        "agent": "claude-code-subagent" if _sub_agent(entry) else "claude-code",
        "agent_version": entry.get("version"),
        "timestamp": entry.get("timestamp"),
    }
    return runs.begin(_key(entry), fields)


def _keep(run: OpenRun, message: Document) -> OpenRun:
    run.messages.append({"role": "user", **message})
    return run
