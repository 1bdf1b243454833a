"""Calls that repeat in vain."""

from collections.abc import Iterator
from typing import Final

from afterwit.mining.bounds import ends
from afterwit.mining.detectors.detector import Advice, Detector, Evidence, Hit

_MOST_TOOLS: Final = 4


class Loop(Detector):
    name = "loop"
    needs = "repeats"
    weight = 1.5
    kind = "loop"
    precedence = 3
    advice = Advice(
        title="The agent repeats the same call",
        category="loop",
        scope="agent",
        rationale="{tool} was called three or more times with the same arguments, and its result did not "
        "change.",
        what="Do not call {tool} again with the same arguments once its result has stopped changing.",
        why="An identical call with an identical result adds nothing new.",
        how="After two identical results, use what you have, change the arguments or try another tool. If "
        "you are waiting for something, tell the user its status instead of polling.",
        impact="A loop spends time and tokens, and can use up the turn's limit before there is a reply.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        by_tool = {call.tool: call for call, _ in seen.repeats.loops} if seen.repeats else {}
        return (Hit(call=call) for call in ends(list(by_tool.values()), _MOST_TOOLS))


class Cycle(Detector):
    name = "cycle"
    needs = "repeats"
    weight = 0.7
    kind = "loop"
    advice = Advice(
        title="The agent goes round the same few calls",
        category="loop",
        scope="agent",
        rationale="The agent went round the same few calls, {tool} among them, and got the same results.",
        what="Stop going back and forth between {tool} and the same other calls when their results repeat.",
        why="A second round with the same results shows that the approach makes no progress.",
        how="Say what you know and what is missing. Then take a step that you have not tried, or ask the "
        "user.",
        impact="A cycle spends time and tokens, and can use up the turn's limit before there is a reply.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if seen.repeats and seen.repeats.cycle:
            yield Hit(call=min(seen.repeats.cycle, key=lambda call: call.tool))
