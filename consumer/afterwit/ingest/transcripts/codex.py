"""The rollout files of the Codex CLI."""

import hashlib
import re
from typing import Any, Final

from afterwit.ingest.messages.parts import Said, field, text_field
from afterwit.ingest.messages.reading import parts_of, role_of
from afterwit.ingest.numbering import Document
from afterwit.ingest.transcripts.sessions import OpenRun, OpenRuns
from afterwit.text.values import canonical

_KINDS: Final = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# The program writes these in the user's name: one tagged block, or a project's instructions.
_INJECTED: Final = re.compile(
    r"\s*(?:<(\w+_\w+|skill|INSTRUCTIONS)[ >].*</\1>\s*\Z|# AGENTS\.md instructions)", re.DOTALL
)
_KEY: Final = "codex"


class CodexLog:
    def __init__(self) -> None:
        self._session: Document = {}
        self._model: Any = None
        self._tokens_so_far: Any = None
        self._latest_response: Document | None = None

    def claims(self, entry: Document) -> bool:
        return isinstance(entry.get("payload"), dict) and (entry.get("type") in _KINDS or bool(self._session))

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        kind, payload, run = entry.get("type"), entry["payload"], runs.get(_KEY)
        if kind == "session_meta":
            runs.begin_conversation(_KEY)
            self._session = payload
        elif kind == "turn_context":
            self._model = payload.get("model")
        elif kind == "event_msg" and run:
            self._note(payload, run)
        elif kind == "response_item" and role_of(payload) != "system":
            if role_of(payload) == "user":
                if all(_INJECTED.match(part.text) for part in parts_of(payload) if isinstance(part, Said)):
                    return None
                run = None
            elif not str(payload.get("type")).endswith("_output"):
                self._latest_response = self._latest_response or payload
            run = run or self._begin(entry, runs)
            run.messages.append(payload)
            return run
        return None

    def _begin(self, entry: Document, runs: OpenRuns) -> OpenRun:
        session, self._latest_response = self._session, None
        fields = {
            "id": text_field(session, "id"),
            "session_id": text_field(session, "id"),
            "turn_id": hashlib.sha256(canonical(entry)).hexdigest()[:16],
            "agent": "codex",
            "agent_version": session.get("cli_version"),
            "instructions": field(session, "base_instructions", "instructions"),
            "timestamp": entry.get("timestamp"),
        }
        return runs.begin(_KEY, fields)

    def _note(self, event: Document, run: OpenRun) -> None:
        """Events repeat what the items say, except for tokens and how a turn broke off."""
        kind, info = event.get("type"), event.get("info")
        if kind == "turn_aborted":
            run.fields["ended_with"] = {"paused": True}
        elif kind == "error":
            run.fields["ended_with"] = {"error": text_field(event, "message")}
        elif kind == "token_count" and info and info != self._tokens_so_far and self._latest_response:
            self._latest_response.update(usage=field(info, "last_token_usage"), model=self._model)
            self._tokens_so_far, self._latest_response = info, None
