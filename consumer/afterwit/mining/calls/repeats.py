"""Calls that repeat and learn nothing: one call again and again, or a few in rotation."""

import re
from bisect import bisect
from collections import Counter
from hashlib import blake2b
from typing import Any, Final, NamedTuple

import re2

from afterwit.contracts.events import USER_MESSAGE
from afterwit.mining.calls.activity import Call
from afterwit.text.values import canonical
from afterwit.turns.events import Event

LOOP_THRESHOLD: Final = 3

_LONGEST_CYCLE: Final = 4
_REMEMBERED_CALLS: Final = 1024
# What instrumentation writes in place of arguments that it may not record.
_HIDDEN: Final = frozenset(
    {b"null", b'"__REDACTED__"', b'"[REDACTED]"', b'"<redacted>"', b'"[redacted]"', b'"REDACTED"'}
)
_LONGEST_COMPARED: Final = 20_000
_BYTEWISE: Final = re2.Options()
_BYTEWISE.encoding = re2.Options.Encoding.LATIN1
_VOLATILE: Final = re2.compile(
    rb"(?i)(?:(?:request|req|trace|span|correlation|chunk|call|ray|query|search)[ _-]?id|timestamp)"
    rb"""[\\"':= ]{1,6}[\w.:+-]+|\breq_\w{6,}|\b(?:request|trace)[:= ]{1,2}[\da-f-]{8,}"""
    rb"""|at[\\"':= ]{1,6}\d{4}-\d\d-\d\d[T ][\d:.]+"""
    rb"|(?:took|duration|elapsed|latency|(?:wall|response|execution|query|search)[ _]?time|time_?ms)\w{0,12}"
    rb"""[\\"':= ]{1,6}[\d.]+|(?:\(|\b(?:in|after) )[\d.]+ ?(?:ms|s|seconds)\b""",
    _BYTEWISE,
)
_WAITING: Final = re.compile(r"(?i)(?<![a-z])(?:wait|sleep|scroll|page_?down)")


class LoopCounter:
    """Counts as calls happen. It remembers the most recent distinct calls, as digests."""

    def __init__(self) -> None:
        self._streaks: dict[bytes, tuple[bytes, int]] = {}

    def observe(self, tool: str, arguments: Any, result: Any) -> int:
        """How many calls so far, this one included, had these arguments with no change in the result."""
        given = canonical(arguments)
        if given in _HIDDEN:
            return 1
        call, answer = _digest(canonical(tool) + given), _digest(_steady(result))
        previous, count = self._streaks.pop(call, (answer, 0))
        count = count + 1 if previous == answer else 1
        self._streaks[call] = (answer, count)
        if len(self._streaks) > _REMEMBERED_CALLS:
            del self._streaks[next(iter(self._streaks))]
        return count


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


class Repeats(NamedTuple):
    """`loops` holds each loop's first call and its count, and `cycle` one round of the first cycle."""

    loops: list[tuple[Call, int]]
    cycle: list[Call]


def find_repeats(calls: list[Call], events: list[Event]) -> Repeats | None:
    # A loop and a cycle each take at least two repeats.
    if len({call.tool for call in calls}) > len(calls) - 2:
        return None
    requests = [(call.tool, canonical(call.request.arguments)) for call in calls]
    if len(set(requests)) > len(calls) - 2:
        return None
    asked_at = [index for index, event in enumerate(events) if event.operation == USER_MESSAGE]
    marks = _marks(calls, requests, asked_at)
    counts = Counter(marks)
    if len(counts) > len(calls) - 2:
        return None
    loops = [(calls[mark], count) for mark, count in counts.items() if count >= LOOP_THRESHOLD]
    return Repeats(loops, [calls[position] for position in _first_cycle(marks)])


def _marks(calls: list[Call], requests: list[tuple[str, bytes]], asked_at: list[int]) -> list[int]:
    """Calls that repeat in vain share a mark: the position of the first of them."""
    marks: list[int] = []
    latest: dict[tuple[str, bytes], int] = {}
    polls: set[int] = set()
    # The last call that got a new answer to an old request, and the last that was no repeat at all.
    progress = novelty = -1
    for position, (call, request) in enumerate(zip(calls, requests, strict=True)):
        mark = position
        if call.end is not None and request[1] not in _HIDDEN:
            before, latest[request] = latest.get(request), position
            if before is None or bisect(asked_at, calls[before].start) != bisect(asked_at, call.start):
                novelty = position
            elif not _same_answer(calls[before], call):
                progress = novelty = position
                if calls[before].error is None:
                    polls.add(marks[before])
            elif call.error is not None or (novelty if _waits(request) else progress) < before:
                mark = marks[before]
        marks.append(mark)
    polls.update(
        mark for mark in set(marks) if mark < progress and _waits(requests[mark]) and not calls[mark].error
    )
    return [position if mark in polls else mark for position, mark in enumerate(marks)]


def _waits(request: tuple[str, bytes]) -> bool:
    return bool(_WAITING.search(f"{request[0]} {request[1][:60].decode(errors='ignore')}"))


def _same_answer(one: Call, other: Call) -> bool:
    if (one.error is None) != (other.error is None):
        return False
    first, second = (call.result if call.error is None else call.error for call in (one, other))
    return bool(first == second) or _steady(first) == _steady(second)


def _steady(answer: Any) -> bytes:
    """Without the request ids, durations and times that differ even when nothing else does."""
    written = canonical(answer)
    return _VOLATILE.sub(b"", written) if len(written) <= _LONGEST_COMPARED else written


def _first_cycle(marks: list[int]) -> range:
    for period in range(2, _LONGEST_CYCLE + 1):
        matched = 0
        for position in range(period, len(marks)):
            matched = matched + 1 if marks[position] == marks[position - period] else 0
            if matched >= period and len(set(marks[position - period + 1 : position + 1])) > 1:
                return range(position - period + 1, position + 1)
    return range(0)
