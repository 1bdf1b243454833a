"""The rollout files of the Codex CLI, and what `codex exec --json` prints."""

import re
from typing import Any, Final

from afterwit.contracts.events import epoch_seconds
from afterwit.ingest.messages.bodies import count
from afterwit.ingest.messages.parts import Said, answer, call, field, text_field
from afterwit.ingest.messages.reading import parts_of, role_of
from afterwit.ingest.numbering import Document
from afterwit.ingest.transcripts.sessions import OpenRun, OpenRuns, digest
from afterwit.text.values import as_text

_KINDS: Final = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# The program writes these in the user's name: one tagged block, or a project's instructions.
_INJECTED: Final = re.compile(
    r"\s*(?:<(\w+_\w+|skill|INSTRUCTIONS)[ >].*</\1>\s*\Z|# AGENTS\.md instructions)", re.DOTALL
)
_UUID_WITH_TIME: Final = re.compile(r"(0[0-9a-f]{7})-([0-9a-f]{4})-7[0-9a-f]{3}-")
_MOST_REMEMBERED: Final = 200_000
_MOST_ANCESTORS: Final = 20
_KEY: Final = "codex"

TurnsRead = dict[tuple[str, str], str]
"""For a session and a turn's id, the session in whose file the turn was read. Files share it."""


class CodexLog:
    def __init__(self, turns_read: TurnsRead) -> None:
        self._turns_read = turns_read
        self._session: Document = {}
        self._ancestors: set[str] = set()
        self._turn: Document = {}
        self._requests = 0
        self._has_own_turn = False
        self._model: Any = None
        self._tokens_so_far: Any = None
        self._latest_response: Document | None = None

    def claims(self, entry: Document) -> bool:
        return isinstance(entry.get("payload"), dict) and (entry.get("type") in _KINDS or bool(self._session))

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        kind, payload, run = entry.get("type"), entry["payload"], runs.get(_KEY)
        if kind == "session_meta":
            self._open_session(payload, runs)
        elif kind == "turn_context" or payload.get("type") == "task_started":
            self._model = payload.get("model") or self._model
            self._turn = self._turn | payload if kind == "turn_context" else payload
        elif kind == "event_msg" and run:
            self._note(payload, run)
        elif kind == "response_item" and role_of(payload) != "system":
            if role_of(payload) == "user":
                if all(_INJECTED.match(part.text) for part in parts_of(payload) if isinstance(part, Said)):
                    return None
                run = None
            elif not str(payload.get("type")).endswith("_output"):
                self._latest_response = self._latest_response or payload
            return (run or self._begin(entry, runs)).keep(payload)
        elif kind not in _KINDS and run:
            return run.keep_unknown(payload, kind)
        return None

    def _open_session(self, session: Document, runs: OpenRuns) -> None:
        """A fork opens with its own line, and then replays its parent's file, with that one's line."""
        if as_text(session.get("id")) not in self._ancestors or self._has_own_turn:
            self._session, self._ancestors, self._turn = session, set(), {}
            self._requests, self._has_own_turn = 0, False
            runs.end(_KEY)
            if not session.get("forked_from_id"):
                runs.begin_conversation(_KEY)
        else:
            runs.begin_conversation(_KEY)
        if (parent := text_field(session, "forked_from_id")) and len(self._ancestors) < _MOST_ANCESTORS:
            self._ancestors.add(parent)

    def _begin(self, entry: Document, runs: OpenRuns) -> OpenRun:
        session, self._latest_response = self._session, None
        fields = {
            "id": text_field(session, "id"),
            "session_id": text_field(session, "id"),
            "turn_id": digest(entry),
            "agent": "codex",
            "agent_version": session.get("cli_version"),
            "instructions": field(session, "base_instructions", "instructions"),
            "timestamp": entry.get("timestamp"),
        }
        run = runs.begin(_KEY, fields)
        run.is_replay = self._is_replay(entry["payload"])
        self._has_own_turn |= not run.is_replay
        return run

    def _is_replay(self, request: Document) -> bool:
        """A replayed turn has a new time but its old id, which often tells when it really began."""
        self._requests += 1
        own, turn = as_text(self._session.get("id")), text_field(self._turn, "turn_id")
        began = _time_in(turn) or epoch_seconds(text_field(self._turn, "started_at"))
        forked = _time_in(own) or epoch_seconds(text_field(self._session, "timestamp"))
        # `started_at` is in whole seconds.
        if self._ancestors and began and forked and began < (forked if began % 1 else int(forked)):
            return True
        keys = [(each, turn or digest([self._requests, request])) for each in (own, *self._ancestors)]
        if any(self._turns_read.get(key, own) != own for key in keys):
            return True
        if len(self._turns_read) < _MOST_REMEMBERED:
            self._turns_read.update(dict.fromkeys(keys, own))
        return False

    def _note(self, event: Document, run: OpenRun) -> None:
        """Events repeat what the items say, except for tokens and how a turn broke off."""
        kind, info = event.get("type"), event.get("info")
        if kind == "turn_aborted":
            run.fields["ended_with"] = {"paused": True}
        elif kind == "error" or (kind in ("task_complete", "turn_complete") and event.get("error")):
            run.fields["ended_with"] = _failure(event)
        elif kind == "token_count" and info and info != self._tokens_so_far and self._latest_response:
            self._latest_response.update(usage=field(info, "last_token_usage"), model=self._model)
            self._tokens_so_far, self._latest_response = info, None


def _time_in(uuid: str | None) -> float | None:
    """A UUID of version 7 opens with the millisecond in which it was made."""
    found = _UUID_WITH_TIME.match(uuid or "")
    return int(found[1] + found[2], 16) / 1000 if found else None


def _failure(event: Document) -> Document:
    error = event.get("error") or event
    return {"error": text_field(error, "message") or as_text(error)}


class CodexExecLog:
    """It prints no request. An item is a call and its result in one, and is printed again as it changes."""

    _KEY: Final = "codex exec"
    _EVENTS: Final = ("thread.started", "turn.started", "turn.completed", "turn.failed", "item.completed")

    def __init__(self) -> None:
        self._is_known = False
        self._thread: str | None = None
        self._turns = 0
        self._started: set[str] = set()

    def claims(self, entry: Document) -> bool:
        kind = entry.get("type")
        self._is_known |= kind in self._EVENTS and entry.keys() <= {
            "type",
            "thread_id",
            "item",
            "usage",
            "error",
        }
        return self._is_known and isinstance(kind, str) and ("." in kind or kind == "error")

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        kind = entry["type"]
        if kind == "thread.started" and text_field(entry, "thread_id") != self._thread:
            self._thread, self._turns = text_field(entry, "thread_id"), 0
            runs.end(self._KEY)
        if kind.endswith(("thread.started", "turn.started", ".delta")):
            if unfinished := kind == "turn.started" and runs.get(self._KEY):
                unfinished.is_over = True
            return None
        run = runs.get(self._KEY) or self._begin(entry, runs)
        run.is_over = kind in ("turn.completed", "turn.failed")
        if kind == "turn.completed":
            # An earlier `error` was one that it got past, such as a lost connection.
            run.fields.update(usage=entry.get("usage"), ended_with=None)
        elif kind in ("turn.failed", "error"):
            run.fields["ended_with"] = _failure(entry)
        elif isinstance(item := entry.get("item"), dict):
            self._item(item, kind == "item.completed", run)
        else:
            run.keep_unknown(entry, kind)
        return run

    def _begin(self, entry: Document, runs: OpenRuns) -> OpenRun:
        self._turns += 1
        self._started.clear()
        ids = {"id": self._thread, "session_id": self._thread, "turn_id": digest([self._turns, entry])}
        return runs.begin(self._KEY, ids | {"agent": "codex"})

    def _item(self, item: Document, is_done: bool, run: OpenRun) -> None:
        kind, call_id = field(item, "type", "item_type"), as_text(item.get("id"))
        if asked := _asked(kind, item):
            if call_id not in self._started:
                run.keep(call(call_id, *asked))
            self._started.add(call_id)
            if is_done:
                self._started.discard(call_id)
                run.keep(answer(call_id, *_came_of(item)))
        elif is_done and kind in ("agent_message", "assistant_message", "plan"):
            run.keep({"role": "assistant", "content": item.get("text")})
        elif is_done and kind not in ("reasoning", "todo_list", "error"):
            run.keep_unknown({"item": item}, kind)


def _asked(kind: Any, item: Document) -> tuple[Any, Any] | None:
    if kind == "command_execution":
        return "shell", {"command": item.get("command")}
    if kind == "file_change":
        # Only the paths are printed, and two patches of one file are not the same call.
        return "apply_patch", None
    if kind == "web_search":
        return kind, {"query": item.get("query")}
    if kind in ("mcp_tool_call", "collab_tool_call"):
        return item.get("tool"), field(item, "arguments", "prompt")
    return None


def _came_of(item: Document) -> tuple[Any, bool]:
    output = field(item.get("error"), "message") or field(item.get("result"), "content", "structured_content")
    output = output or field(item, "aggregated_output", "changes")
    if (code := count(item.get("exit_code"))) is not None:
        return (f"Exit code {code}\n{as_text(output)}" if code else output), False
    failed = item.get("status") in ("failed", "declined")
    return output or (item["status"] if failed else None), failed
