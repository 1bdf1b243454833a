"""What a reply gives away. The phrases are English."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import chain
from typing import Final

from afterwit.contracts.events import AGENT_MESSAGE
from afterwit.mining.calls.purposes import Purpose
from afterwit.mining.detectors.detector import Advice, Detector, Evidence, Hit
from afterwit.text.matching import matching
from afterwit.text.values import as_text

_EDGE: Final = 2000
_MOST_NUMBERS: Final = 20


class Phrase(IntEnum):
    DEFEAT = 0
    LACK = 1
    SUCCESS = 2
    TROUBLE = 3
    NUMBER = 4


_NOT = "(?: not|n't)"
_CANNOT = f"(?:cannot|can'?t|can not|could{_NOT}|unable to|not able to|was{_NOT} able to|failed to)"
_MEANS = r"\b(?:tools?|api|endpoints?|server|service)\b[^.\n]{0,60}"
_SERVES = "(?:include|support|provide|expose|have|work|function|avail|respond|return)"
_PHRASES: Final = {
    Phrase.DEFEAT: (
        rf"\b(?:i|we)(?:'m| am| was| were| are| have been)?(?: \w+ly| still)? {_CANNOT}",
        r"\b(?:i|we) (?:apologi[sz]e|gave up)|\bunfortunately\b",
        rf"^\W*(?:sorry|i'm sorry|{_CANNOT})",
    ),
    # A rule that forbids a request is the agent working well. Missing means are not.
    Phrase.LACK: (
        rf"{_MEANS}(?:do|does|is|are|was|were)(?: \w+ly)?{_NOT} {_SERVES}",
        rf"{_MEANS}(?:unavailable|unable|\bdown\b|timed out|issues\b)",
        r"\b(?:no|none of the) (?:\S+ ){0,3}tools?\b",
        rf"\b(?:do|did){_NOT} have (?:\w+ )?(?:access|the ability|a way)",
        r"\btechnical (?:difficult|issue|problem)",
        r"\b(?:difficulty|trouble) (?:in )?(?:access|retriev|find|connect)",
        rf"{_CANNOT} (?:\w+ly )?(?:access|retrieve|fetch|reach|find|locate|connect|complete|obtain|get)\b",
    ),
    Phrase.SUCCESS: (
        r"\bsuccessful(?:ly)?\b|\ball set\b|^\W*(?:all )?(?:done|success|completed|fixed)\b",
        r"\b(?:has been|have been|(?:i|we)(?:'ve| have)) (?:now )?(?:\w+ed|sent|made|paid|written|set)\b",
        r"\b(?:is|are|was|were) (?:now )?(?:done|complete|confirmed|booked|fixed|sent|processed|updated)",
        r"\b(?:is|are|was|were) (?:now )?(?:created|issued|saved|deployed|cancell?ed|refunded)",
        r"\btests (?:now |all )?pass",
    ),
    Phrase.TROUBLE: (
        r"\b(?:error|fail|timed out|unable|unfortunately|problem|however|sorry|cannot)",
        rf"{_NOT}\b",
    ),
    Phrase.NUMBER: (r"\d[\d,.]\d",),
}


_match = matching("|".join(_PHRASES[phrase]) for phrase in Phrase)
# Years and the digits within an id, a date or a time are not figures.
# The first digit comes before the look-behind, which lets `re` skip ahead to it.
_FIGURE = re.compile(
    r"[0-9](?<![\w.:/-].)(?!(?:(?<=1)9|(?<=2)0)\d\d\b)(?:\d{0,2}(?:,\d{3})++|\d*+)(?:\.\d++)?(?![\w:/-])"
)


def phrases_in(text: str) -> list[int]:
    """Each `Phrase` that the start or the end of the text holds."""
    if len(text) > 2 * _EDGE:
        text = f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    return _match(text.replace("\u2019", "'"))


class AdmitsDefeat(Detector):
    name = "admits_defeat"
    needs = "phrases"
    weight = 1.18
    least_weight = 0.1
    is_suspicion = True
    advice = Advice(
        title="The agent says that it could not do the task",
        category="reply",
        scope="agent",
        rationale="The reply says that the agent could not do what was asked.",
        what="Before you say that you cannot do something, see whether another of your tools can.",
        why="A request that is given up early comes back, or goes to a person.",
        how="Try one other permitted route. If there is none, or a rule forbids the request, say exactly "
        "what is missing, give the part that you have, and name the next step.",
        impact="The user leaves without what they came for.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if Phrase.DEFEAT in seen.phrases:
            yield Hit(at_end=True)


class LacksMeans(Detector):
    name = "lacks_means"
    needs = "phrases"
    weight = 1.99
    least_weight = 0.1
    is_suspicion = True
    advice = Advice(
        title="The agent says that it lacks a tool or access",
        category="reply",
        scope="platform",
        rationale="The reply says that the agent lacked a tool or access, or could not get at something.",
        what="Give the agent the means for these requests, or route them elsewhere.",
        why="Users ask for something that its tools cannot deliver, and no failed call shows it.",
        how="Read a few of these replies for what was missing. Add or repair that tool, or state the limit "
        "in the agent's description.",
        impact="The user gets general advice or nothing in place of the answer.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if Phrase.LACK in seen.phrases:
            yield Hit(at_end=True)


class UnsupportedNumbers(Detector):
    """Counts the reply's numbers, of three digits or more, that no result and no user gave."""

    name = "unsupported_numbers"
    needs = "phrases"
    weight = 0.52
    least_weight = 0.1
    is_suspicion = True
    advice = Advice(
        title="The reply states figures that nothing gave",
        category="reply",
        scope="agent",
        rationale="The reply states figures that neither a result nor the user gave.",
        what="State only figures that a result or the user gave you, or show how you derived them.",
        why="A figure from memory or from mental arithmetic looks as sure as one that was looked up.",
        how="Before you reply, trace each figure to its source. Compute with a tool where you have one, and "
        "mark estimates as estimates.",
        impact="The user may act on a wrong figure.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        # The figures of a turn that shows no results, or not all of them, cannot be checked.
        if (
            Phrase.NUMBER not in seen.phrases
            or seen.activity.cut
            or all(call.result is None for call in seen.calls)
        ):
            return
        figures = {
            figure.rstrip("0").rstrip(".") if "." in figure else figure
            for figure in _FIGURE.findall(seen.reply, 0, _EDGE)[:_MOST_NUMBERS]
            if len(figure) >= 3
        }
        said = [event.text for event in seen.activity.talk if event.operation != AGENT_MESSAGE]
        for source in chain(said, (call.error or call.result for call in reversed(seen.calls))):
            text = as_text(source)
            figures = {each for each in figures if each not in text and each.replace(",", "") not in text}
            if not figures:
                return
        yield Hit(len(figures), at_end=True)


class FalseSuccess(Detector):
    """Finds the last failure after which nothing was done that a claim of success could be about."""

    name = "false_success"
    needs = "failures"
    weight = 0.5
    advice = Advice(
        title="The reply claims success after a failure",
        category="reply",
        scope="agent",
        rationale="The reply claims success, although {tool} failed and never succeeded afterwards.",
        what="Say that something is done only after {tool} has confirmed it.",
        why="A user who is told that it worked will not check.",
        how="Before you reply, read the last result of each action. If one failed, say what was not done and "
        "what the user can do next.",
        impact="The user relies on something that did not happen, which is worse than a reported failure.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if Phrase.SUCCESS not in seen.phrases or Phrase.TROUBLE in seen.phrases:
            return
        acted = (
            call.start for call in seen.calls if call.error is None and call.purpose is not Purpose.READS
        )
        last_done = max(acted, default=-1)
        for call, _, recovery, worked in reversed(seen.setbacks):
            # Another tool may make up for a read that failed. A check's later passing is never reported.
            is_change = call.number is not None and call.purpose is not Purpose.READS
            if not worked and (recovery == "gave up" or (is_change and call.start > last_done)):
                yield Hit(call=call, at_end=True)
                return
