"""Fetches an agent's lessons for its system prompt."""

import asyncio
import logging
import math
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final
from urllib.parse import quote, urlsplit

from afterwit.agent.snapshot import describe_error
from afterwit.agent.turns import current_turn
from afterwit.contracts.events import DEFAULT_AGENT, LESSONS_RECALLED
from afterwit.contracts.lessons import LessonText, Recall
from afterwit.learning.lessons.assignment import is_withheld, text_versions_of
from afterwit.learning.lessons.memory_file import is_memory, parse_memory, prompt_text

_MAX_BYTES: Final = 1_000_000
_MAX_AGENTS: Final = 256
# A service that hangs should not cost every turn the whole timeout.
_REST_SECONDS: Final = 10.0

log = logging.getLogger(__name__)


class Lessons:
    """The lessons at `source`: the URL of `afterwit serve`, or the path of a MEMORY.md.

    `withhold` is the share of turns that go without each lesson of a file; the service sets its own.
    `cache_dir` keeps the service's last answer across restarts.

    After a timeout, the service is left alone for 10 seconds.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        token: str | None = None,
        timeout: float = 2.0,
        withhold: float = 0.1,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        if not 0 <= withhold <= 1 or not 0 < timeout < math.inf:
            raise ValueError("withhold must be from 0 to 1, and timeout finite and above 0")
        self._source = os.fspath(source)
        self._is_url = "://" in self._source
        url = urlsplit(self._source) if self._is_url else None
        if url and not (url.scheme in ("http", "https") and url.hostname):
            raise ValueError("source must be a path, or a URL that starts with http:// or https://")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = timeout
        self._withhold = withhold
        self._cache_dir = None if cache_dir is None else Path(cache_dir)
        self._copies: dict[str, Recall] = {}
        self._rest_until = 0.0
        self._failing = False

    async def recall(self, agent: str | None = None) -> str:
        """The text to put before the system prompt, or "". It falls back on the last copy, and never raises.

        In a turn, it takes the turn's agent, withholds by its trace id and emits `lessons_recalled`.
        In an OpenTelemetry span, it withholds by the span's trace id, and records the recall on the span.
        """
        turn = current_turn()
        span: Any = None if turn else _current_span()
        trace_id = turn.trace_id if turn else span and f"{span.get_span_context().trace_id:032x}"
        agent = agent or (turn.agent if turn else DEFAULT_AGENT)
        if time.monotonic() >= self._rest_until:
            await self._refresh(agent, trace_id)
        copy = self._copies.get(agent) or await self._cached(agent)
        if copy is None:
            return ""
        if trace_id is None:
            return prompt_text(copy.lessons)
        withheld = [each for each in copy.lessons if is_withheld(trace_id, each.lesson_id, copy.withhold)]
        shown = [each for each in copy.lessons if each not in withheld]
        lists = {
            "shown": _ids(shown),
            "withheld": _ids(withheld),
            "text_versions": text_versions_of(copy.lessons),
        }
        if turn:
            turn.emit(LESSONS_RECALLED, **lists)
        else:
            span.set_attributes({f"afterwit.lessons.{name}": each for name, each in lists.items()})
        return prompt_text(shown)

    async def _refresh(self, agent: str, trace_id: str | None) -> None:
        try:
            if self._is_url:
                answer = await self._fetch(agent, trace_id)
                lessons, withhold = answer.lessons, answer.withhold
            else:
                text = await asyncio.to_thread(_read, Path(self._source))
                if text.strip() and not is_memory(text):
                    raise ValueError(f"{self._source} is not from `afterwit lessons export`")
                lessons, withhold = parse_memory(text), self._withhold
        except Exception as error:
            if isinstance(error, TimeoutError):
                self._rest_until = time.monotonic() + _REST_SECONDS
            if not self._failing:
                has_copy = agent in self._copies or await self._cached(agent)
                outcome = "No fresh lessons, so the last copy serves" if has_copy else "No lessons"
                log.warning("%s: %.300r", outcome, describe_error(error))
            self._failing = True
            return
        self._failing = False
        copy = Recall(agent=agent, text="", shown=[], withheld=[], lessons=lessons, withhold=withhold)
        changed = self._copies.pop(agent, None) != copy
        self._copies[agent] = copy
        if len(self._copies) > _MAX_AGENTS:
            self._copies.pop(next(iter(self._copies)), None)
        if changed and (path := self._cache_path(agent)):
            await asyncio.to_thread(_save, path, copy)

    async def _fetch(self, agent: str, trace_id: str | None) -> Recall:
        import aiohttp

        url = f"{self._source.rstrip('/')}/v1/agents/{quote(agent, safe='')}/lessons"
        query = {"trace_id": trace_id} if trace_id else {}
        body = bytearray()
        async with (
            asyncio.timeout(self._timeout),
            aiohttp.ClientSession(headers=self._headers) as session,
            session.get(url, params=query, allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise ValueError(f"the service answered {response.status}")
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise ValueError(f"the answer is over {_MAX_BYTES} bytes")
        return Recall.model_validate_json(body)

    async def _cached(self, agent: str) -> Recall | None:
        path = self._cache_path(agent)
        try:
            return Recall.model_validate_json(await asyncio.to_thread(_read, path)) if path else None
        except (OSError, ValueError):
            return None

    def _cache_path(self, agent: str) -> Path | None:
        return (
            self._cache_dir / f"{quote(agent, safe='', errors='replace')}.json" if self._cache_dir else None
        )


def _current_span() -> Any:
    """None unless one is being recorded. An agent that has not imported OpenTelemetry has none."""
    tracing = sys.modules.get("opentelemetry.trace")
    span = tracing.get_current_span() if tracing else None
    return span if span is not None and span.is_recording() else None


def _ids(lessons: Sequence[LessonText]) -> list[str]:
    return [lesson.lesson_id for lesson in lessons]


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError(f"{path} is over {_MAX_BYTES} bytes")
    # PowerShell's `>` writes UTF-16.
    text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    return text.replace("\r", "\n")


def _save(path: Path, copy: Recall) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            whole = Path(scratch, "copy")
            whole.write_bytes(copy.model_dump_json().encode())
            whole.replace(path)
    except OSError as error:
        log.warning("The lessons could not be cached: %s", error)
