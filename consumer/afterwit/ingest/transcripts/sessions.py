"""Cuts the log of a coding agent, which is one line an entry, into a run for each request."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final, Protocol

from afterwit.ingest.history import NewestMessages
from afterwit.ingest.messages.reading import parts_of
from afterwit.ingest.numbering import Document

_MOST_OPEN: Final = 100


@dataclass
class OpenRun:
    """A run whose messages are still coming. `line` is where it began, and `size` its bytes so far."""

    fields: Document
    line: int
    messages: list[Document] = field(default_factory=list)
    size: int = 0


class OpenRuns:
    """The runs that one file has begun, one for each session or sub-agent, and those that have ended."""

    def __init__(self) -> None:
        self.line = 0
        self._open: dict[str, OpenRun] = {}
        self._ended: list[OpenRun] = []
        self._earlier: dict[str, NewestMessages] = {}

    def begin_conversation(self, key: str) -> None:
        """The log shows that nothing came before."""
        self.end(key)
        self._remember(key, NewestMessages())

    def _remember(self, key: str, earlier: NewestMessages) -> None:
        self._earlier[key] = earlier
        if len(self._earlier) > _MOST_OPEN:
            del self._earlier[next(iter(self._earlier))]

    def get(self, key: str) -> OpenRun | None:
        return self._open.get(key)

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
        return (run for run in ended if run.messages)


class SessionLog(Protocol):
    """Reads the lines of one agent's log. One is made for each file."""

    def claims(self, entry: Document) -> bool: ...

    def add(self, entry: Document, runs: OpenRuns) -> OpenRun | None:
        """Returns the run that keeps the entry, if one does."""
