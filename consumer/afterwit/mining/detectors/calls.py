"""What calls give away although none of them failed."""

import math
import re
from typing import Final

from afterwit.mining.calls.activity import Call
from afterwit.mining.calls.purposes import Purpose
from afterwit.mining.detectors.detector import Advice, Detector, Evidence, Hit

_LONG_TURN: Final = 8
_SHORT_RESULT: Final = 80
_READS, _WRITES = Purpose.READS, Purpose.WRITES
_NOTHING_FOUND = re.compile(
    r"""(?:\[\]|\{\}|null|None|\{["']\w+["']: ?\[\]\})$"""
    r"|\(?(?:[Nn]o|0) (?:\w+ ){0,3}(?:found|match|results|rows)"
)


class HiddenResults(Detector):
    """It says how little is known, not how likely a failure is."""

    name = "hidden_results"
    needs = "calls"
    weight = 0.0

    def find(self, seen: Evidence) -> list[Hit]:
        return [Hit(seen.activity.hidden)] if seen.activity.hidden else []


class Writes(Detector):
    name = "writes"
    needs = "calls"
    weight = 0.72
    least_weight = 0.1

    def find(self, seen: Evidence) -> list[Hit]:
        writes = [call for call in seen.calls if call.purpose is _WRITES]
        return [Hit(len(writes))] if writes else []


class EmptyResults(Detector):
    name = "empty_results"
    needs = "calls"
    weight = 0.13
    least_weight = 0.1
    is_suspicion = True
    advice = Advice(
        title="Results come back empty",
        category="not_found",
        scope="agent",
        rationale="{tool} came back empty.",
        what="When {tool} returns nothing, widen the query before you conclude that nothing exists.",
        why="An empty result often means a filter that is too narrow or a name that is misspelt.",
        how="Drop one filter or try another spelling. If it is still empty, say so and say what you searched "
        "for.",
        impact="The reply may miss what was there, or fill the gap with a guess.",
    )

    def find(self, seen: Evidence) -> list[Hit]:
        empty = list(filter(_found_nothing, seen.calls))
        return [Hit(len(empty), empty[-1])] if empty else []


class LongTurn(Detector):
    name = "long_turn"
    needs = "activity"
    weight = 0.1

    def find(self, seen: Evidence) -> list[Hit]:
        return [Hit(seen.activity.requested)] if seen.activity.requested > _LONG_TURN else []

    def strength(self, count: int) -> float:
        return min(math.log2(count / _LONG_TURN), 3.0)


def _found_nothing(call: Call) -> bool:
    result = call.result
    if call.purpose is _WRITES or call.error is not None:
        return False
    if type(result) is str:
        # Tools that only think or act return "" when all is well.
        return len(result) < _SHORT_RESULT and bool(
            _NOTHING_FOUND.match(result) if result else call.purpose is _READS
        )
    if type(result) is dict:  # Such as `{"hits": [], "total": 0}`.
        return len(result) < 3 and [] in result.values() and not any(result.values())
    return bool(result == [])
