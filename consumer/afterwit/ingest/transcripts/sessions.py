"""Cuts the log of a coding agent, which is one line an entry, into a run for each request."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final, Protocol

from afterwit.contracts.events import CALL_FAILED, CALL_STARTED, EVENTS_CUT
from afterwit.ingest.clipping import LONGEST_TEXT, without_media
from afterwit.ingest.history import NewestMessages
from afterwit.ingest.messages.conversation import Conversation
from afterwit.ingest.messages.parts import unknown_line
from afterwit.ingest.messages.reading import holds_content, parts_of
from afterwit.ingest.numbering import Document
from afterwit.ingest.streams import MAX_DOCUMENT_BYTES
from afterwit.text.values import as_text, canonical

_MOST_OPEN: Final = 100


@dataclass
class OpenRun:
    """A run whose messages are still coming. `line` is where it began, and `size` its bytes so far."""

    fields: Document
    line: int
    messages: list[Document] = field(default_factory=list)
    size: int = 0
    is_over: bool = False
    """The log has marked its end, so what follows begins another."""
    is_replay: bool = False
    """It was read elsewhere, and is only history here."""

    def keep(self, *messages: Document) -> "OpenRun":
        self.messages += messages
        return self

    def keep_unknown(self, entry: Document, kind: Any) -> "OpenRun | None":
        """Programs keep adding kinds of line for their own bookkeeping, and those are no loss."""
        return self.keep(unknown_line(entry, kind)) if holds_content(entry) else None

    def grow(self, size: int) -> None:
        """Past the size of one document it loses its images, and then its long texts and its middle."""
        self.size += size
        if self.size <= MAX_DOCUMENT_BYTES:
            return
        for longest_text in (None, LONGEST_TEXT):
            self.messages[:] = [without_media(message, longest_text) for message in self.messages]
            sizes = [len(as_text(message)) for message in self.messages]
            self.size = sum(sizes)
            if self.size <= MAX_DOCUMENT_BYTES // 2:
                return
            self.fields["unread"] = "parts of a conversation that is too large"
        start, end = _fitting(sizes), len(sizes) - _fitting(sizes[::-1])
        self.messages[start:end] = [_cut(self.messages[start:end])]
        self.size -= sum(sizes[start:end])


def _fitting(sizes: list[int]) -> int:
    room = MAX_DOCUMENT_BYTES // 16
    for number, size in enumerate(sizes):
        if (room := room - size) < 0:
            return number
    return len(sizes)


def _cut(messages: list[Document]) -> Document:
    conversation, counts = Conversation(), {"events": 0, "calls": 0, "failures": 0}
    for message in messages:
        conversation.add(message)
    for event in conversation.events:
        kind = event["operation"]
        own = {"events": 1, "calls": kind == CALL_STARTED, "failures": kind == CALL_FAILED}
        counts = {name: n + (event if kind == EVENTS_CUT else own)[name] for name, n in counts.items()}
    return {"operation": EVENTS_CUT, **counts}


def digest(entry: Any) -> str:
    """Names a turn whose log does not."""
    return hashlib.sha256(canonical(entry)).hexdigest()[:16]


class OpenRuns:
    """The runs that one file has begun, one for each session or sub-agent, and those that have ended."""

    def __init__(self) -> None:
        self.line = 0
        self._open: dict[str, OpenRun] = {}
        self._ended: list[OpenRun] = []
        self._earlier: dict[str, NewestMessages] = {}

    def get(self, key: str) -> OpenRun | None:
        run = self._open.get(key)
        return None if run is None or run.is_over else run

    def newest(self) -> OpenRun | None:
        return self.get(next(reversed(self._open), ""))

    def begin_conversation(self, key: str) -> None:
        """The log shows that nothing came before."""
        self.end(key)
        self._remember(key, NewestMessages())

    def begin(self, key: str, fields: Document) -> OpenRun:
        earlier = self._earlier.pop(key, None)
        if previous := self._open.get(key):
            earlier = earlier or NewestMessages(cut=True)
            earlier.add(part for message in previous.messages for part in parts_of(message))
        self.end(key)
        if earlier:
            fields = fields | {"history": earlier.as_history()}
            self._remember(key, earlier)
        if len(self._open) >= _MOST_OPEN:
            self.end(next(iter(self._open)))
        run = self._open[key] = OpenRun(fields, self.line)
        return run

    def end(self, *keys: str) -> None:
        for key in keys:
            if run := self._open.pop(key, None):
                self._ended.append(run)
                self._earlier.pop(key, None)

    def end_all(self) -> None:
        self.end(*self._open)

    def take_ended(self) -> Iterator[OpenRun]:
        ended, self._ended = self._ended, []
        return (run for run in ended if (run.messages or run.fields.get("ended_with")) and not run.is_replay)

    def _remember(self, key: str, earlier: NewestMessages) -> None:
        self._earlier[key] = earlier
        if len(self._earlier) > _MOST_OPEN:
            del self._earlier[next(iter(self._earlier))]


class SessionLog(Protocol):
    """Reads the lines of one agent's log. One is made for each file."""

    def claims(self, entry: Document) -> bool: ...

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        """Returns the run that keeps the entry, if one does."""
