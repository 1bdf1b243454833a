"""The Gemini CLI's sessions, as lines or as one object, and its `--output-format stream-json`."""

from typing import Final

from afterwit.ingest.messages.parts import Said, answer, call, field, objects, text_field
from afterwit.ingest.messages.reading import parts_of
from afterwit.ingest.numbering import Document
from afterwit.ingest.transcripts.sessions import OpenRun, OpenRuns, digest
from afterwit.text.values import as_text

_KEY: Final = "gemini"
_NOT_REQUESTS: Final = ("<session_context>", "<hook_context>", "This is the Gemini CLI.")
_MOST_REMEMBERED: Final = 100_000


def _fields(session: str | None, entry: Document) -> Document:
    ids = {"id": session, "session_id": session, "turn_id": text_field(entry, "id") or digest(entry)}
    return ids | {"agent": "gemini-cli", "timestamp": entry.get("timestamp")}


class GeminiLog:
    def __init__(self) -> None:
        self._is_known = False
        self._session: str | None = None
        # A message is written again whenever it changes. Only those of the open run can still be replaced.
        self._seen: set[str] = set()
        self._replaceable: dict[str, Document] = {}

    def claims(self, entry: Document) -> bool:
        is_header = "projectHash" in entry and "sessionId" in entry
        self._is_known |= is_header or entry.get("type") == "gemini"
        is_line = "$set" in entry or "$rewindTo" in entry or ("type" in entry and "id" in entry)
        return is_header or (self._is_known and is_line)

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        if "projectHash" in entry and text_field(entry, "sessionId") != self._session:
            self._session = text_field(entry, "sessionId")
            self._seen.clear()
            runs.begin_conversation(_KEY)
        for record in [entry] if "type" in entry else objects(field(entry.get("$set", entry), "messages")):
            self._record(record, runs)
        return runs.get(_KEY)

    def _record(self, record: Document, runs: OpenRuns) -> None:
        kind, name, run = record.get("type"), as_text(record.get("id")), runs.get(_KEY)
        if name in self._seen:
            self._replaceable.get(name, {}).update(_response(record))
            return
        if name and len(self._seen) < _MOST_REMEMBERED:
            self._seen.add(name)
        message = {"role": "user", "content": record.get("content")}
        text = next((part.text.lstrip() for part in parts_of(message) if isinstance(part, Said)), "")
        if kind == "gemini":
            run = run or runs.begin(_KEY, _fields(self._session, record))
            self._replaceable[name] = _response(record)
            run.keep(self._replaceable[name]).fields["ended_with"] = None
        elif kind == "user":
            # A message with no words repeats the results of calls, and `/help` is for the program.
            is_command = text.startswith("/") and "/" not in text.split()[0][1:]
            if text and not is_command and not text.startswith(_NOT_REQUESTS):
                self._replaceable.clear()
                runs.begin(_KEY, _fields(self._session, record)).keep(message)
        elif run and kind == "error" and ("API Error" in text or not _has_replied(run)):
            run.fields["ended_with"] = {"error": text}
        elif run and kind == "info" and text.startswith(("Request cancelled", "User cancelled")):
            run.fields["ended_with"] = {"paused": True}
        elif run and kind not in ("info", "warning", "error"):
            run.keep_unknown(record, kind)


def _has_replied(run: OpenRun) -> bool:
    return any(last["role"] == "assistant" and not last["toolCalls"] for last in run.messages[-1:])


def _response(record: Document) -> Document:
    tokens = record.get("tokens")
    usage = {
        "promptTokenCount": field(tokens, "input"),
        "toolUsePromptTokenCount": field(tokens, "tool"),
        "candidatesTokenCount": field(tokens, "output"),
        "thoughtsTokenCount": field(tokens, "thoughts"),
    }
    calls = [
        each | {"result": each.get("result") or each.get("resultDisplay") or each["status"]}
        if each.get("status") in ("success", "error", "cancelled")
        else each
        for each in objects(record.get("toolCalls"))
    ]
    content = record.get("content")
    if calls and isinstance(content, list):
        content = [block for block in content if not field(block, "functionCall")]
    return {
        "role": "assistant",
        "content": content,
        "toolCalls": calls,
        "usage": usage,
        "model": record.get("model"),
    }


class GeminiStreamLog:
    def __init__(self) -> None:
        self._start: Document = {}

    def claims(self, entry: Document) -> bool:
        if entry.get("type") == "init" and entry.keys() >= {"session_id", "model"}:
            self._start = entry
        return bool(self._start) and isinstance(entry.get("type"), str)

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        kind, session = entry["type"], text_field(self._start, "session_id")
        key = f"{_KEY} {session}"
        run = (kind != "init" and runs.get(key)) or runs.begin(key, _fields(session, entry))
        error = field(entry.get("error"), "message") or entry.get("error")
        if kind == "message":
            last = run.messages[-1] if run.messages else {}
            if entry.get("delta") and last.get("delta"):
                last["content"] = as_text(last.get("content")) + as_text(entry.get("content"))
            else:
                run.keep(entry)
        elif kind == "tool_use":
            run.keep(call(entry.get("tool_id"), entry.get("tool_name"), entry.get("parameters")))
        elif kind == "tool_result":
            run.keep(
                answer(entry.get("tool_id"), error or entry.get("output"), entry.get("status") == "error")
            )
        elif kind == "error" and entry.get("severity") == "error":
            run.fields["ended_with"] = {"error": entry.get("message")}
        elif kind == "result":
            run.fields["usage"] = entry.get("stats")
            if entry.get("status") == "error":
                run.fields["ended_with"] = {"error": error or "the run failed"}
            run.is_over = True
        elif kind != "error":
            run.keep_unknown(entry, kind)
        return run
