"""The features of a turn that a ranker weighs, and its score. Feedback is never among them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Final, NamedTuple

from pydantic import ValidationError

from afterwit.contracts.events import AGENT_MESSAGE, REPLY, REQUEST, USER_MESSAGE
from afterwit.contracts.ranker import AgentRanker, Ranker
from afterwit.contracts.reflection import Signal
from afterwit.errors import Stop
from afterwit.mining.calls.activity import Call
from afterwit.mining.detectors import DETECTORS
from afterwit.mining.priority import BIAS
from afterwit.text.watched_file import read_text
from afterwit.turns.turn import Turn

RANKER_SIGNAL: Final = "ranker"
_MOST_FILE_BYTES: Final = 64 << 20
BUILT_IN: Final = "built-in log-odds"
TOOL: Final = "tool:"
SPEAKERS: Final = {REQUEST: "user:", USER_MESSAGE: "user:", AGENT_MESSAGE: "agent:", REPLY: "reply:"}

_MOST_MESSAGES: Final = 40
_LONGEST_MESSAGE: Final = 2000
_TOOLS_BESIDE_WORDS: Final = 0.5
_COUNTS_BESIDE_WORDS: Final = 0.15
# Letters alone, so that no id becomes a word. Scripts with no spaces are taken two characters at a time.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2}|\b[^\W\d_]{2,30}\b")


class Features(NamedTuple):
    terms: Mapping[str, int]
    """How often each speaker used each word, and how often each tool was called."""
    numbers: dict[str, float]


def features_of(
    turn: Turn, calls: list[Call], signals: list[Signal], clip: Callable[[str, int], str] | None = None
) -> Features:
    """`clip` redacts. Scoring needs none, since it only looks words up."""
    clip = clip or (lambda text, length: text[:length])
    said = [
        (SPEAKERS[each.operation], each.text)
        for each in turn.events
        if each.text and each.operation in SPEAKERS
    ]
    terms = Counter(TOOL + clip(call.tool, 200) for call in calls)
    for speaker, text in said[:-1][:_MOST_MESSAGES] + said[-1:]:
        terms.update(speaker + word for word in _WORD.findall(clip(text, _LONGEST_MESSAGE).lower()))
    counts = {
        "calls": len(calls),
        "user messages": sum(speaker == "user:" for speaker, _ in said),
        "reply length": sum(len(text) for speaker, text in said if speaker == "reply:"),
    }
    numbers = {name: _COUNTS_BESIDE_WORDS * math.log1p(count) for name, count in counts.items()}
    numbers[BUILT_IN] = BIAS + sum(signal.weight for signal in signals if signal.name in DETECTORS)
    return Features(terms, numbers)


def values_of(features: Features, rarities: Mapping[str, float]) -> dict[str, float]:
    """The numbers, and TF-IDF of the words and of the tools, each of the two scaled to a fixed length."""
    values = dict(features.numbers)
    known = {
        term: (1 + math.log(n)) * rarities[term] for term, n in features.terms.items() if term in rarities
    }
    for are_tools, length in ((False, 1.0), (True, _TOOLS_BESIDE_WORDS)):
        part = {term: value for term, value in known.items() if term.startswith(TOOL) == are_tools}
        norm = math.hypot(*part.values())
        values.update({term: length * value / norm for term, value in part.items()})
    return values


def log_odds(ranker: AgentRanker, features: Features) -> float:
    values = values_of(features, ranker.rarities)
    return ranker.bias + sum(ranker.weights.get(name, 0.0) * value for name, value in values.items())


def load_ranker(path: Path) -> Ranker:
    try:
        return Ranker.model_validate_json(read_text(path, _MOST_FILE_BYTES))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"][:1]), problem["msg"]])
        raise Stop(f"{path} is not a ranker that this release's `calibrate` writes ({cause})") from None


def ranker_signal(ranker: AgentRanker, features: Features) -> Signal:
    """Its weight takes the built-in priority to the ranker's."""
    bounded = max(-20.0, min(20.0, log_odds(ranker, features)))
    return Signal(name=RANKER_SIGNAL, weight=round(bounded - features.numbers[BUILT_IN], 3))
