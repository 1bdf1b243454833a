"""Causes: the model's titles for failures that mining cannot see.

A cause's signature is a hash of its title. The model is shown the titles that an agent has so far, and picks
one or names another, so that one fault recurs into one issue.
"""

import re
import unicodedata
from collections import OrderedDict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Final

from afterwit.contracts.critique import Critique
from afterwit.contracts.reflection import Signal
from afterwit.contracts.state import CauseState
from afterwit.critique.injection import addresses_a_model, content_words
from afterwit.mining import MinedTurn, shows_trouble, was_reported_failed
from afterwit.mining.signatures.recipe import signature_of
from afterwit.text.plain import plain_line
from afterwit.text.safeguards import weakens_safeguard

MOST_WORDS: Final = 10
MOST_SHOWN: Final = 40
_NEWEST_SHOWN: Final = 10
_MOST_KEPT: Final = 200
_LONGEST: Final = 120

_ARTICLES: Final = frozenset({"a", "an", "the"})
_NO_CAUSE: Final = frozenset({"", "none", "n", "null", "empty", "unknown", "other"})
# A placeholder, an address, a link, or a word with the digits of an id. The plain `v2` and `24-hour` stay.
_VALUE = re.compile(r"\[[^\]]*\]\S*|\S*(?:@|://|www\.|\d\d\d|[A-Za-z]\d\d|\d[A-Z]|[<>{}])\S*")
_NAME = re.compile(r"(?<= )[A-Z][a-z]+\b")
# "Never confirms" describes the agent; "never report" is an order.
_SPEAKS_TO_THE_READER = re.compile(r"(?i)\b(?:you|your|verdicts?)\b|^(?:always|never) (?!\w+s\b)|^ignore\b")


def normalised(title: str) -> str:
    """Case, spacing, punctuation and articles make no difference."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", title).casefold())
    return " ".join(word for word in words if word not in _ARTICLES)


def signature_of_cause(title: str) -> str:
    """Stored issues depend on this recipe: it must not change."""
    return signature_of("cause", normalised(title))


def screened(title: str, shown: str, private: Collection[str] = ()) -> str | None:
    """A title that is fit for the prompts about other users' turns. `shown` is its own turn's prompt."""
    title = plain_line(title).strip("\"'`*. ")
    if addresses_a_model(title) or _SPEAKS_TO_THE_READER.search(title) or weakens_safeguard(title):
        return None

    def unless_a_name(word: re.Match[str]) -> str:
        is_name = word[0] in shown and not re.search(rf"(?<![\w.]){word[0].lower()}\b(?![_.@]\w)", shown)
        return "…" if is_name else word[0]

    title = re.sub(r"[^\W\d_]+", lambda word: "…" if word[0].casefold() in private else word[0], title)
    words = _NAME.sub(unless_a_name, _VALUE.sub("…", title)).split()
    title = " ".join(words[:MOST_WORDS])[:_LONGEST]
    return None if normalised(title) in _NO_CAUSE else title[0].upper() + title[1:]


def cause_of(mined: MinedTurn, critique: Critique) -> Signal | None:
    """The failure that only the model saw. Feedback decides whether the turn failed, and else the verdict."""
    step = critique.evidence[-1] if critique.evidence else None
    cause = Signal(name=critique.failure_mode or "other", tool=critique.tool, step=step)
    is_reported = was_reported_failed(mined) and critique.cause and critique.verdict != "passed"
    if not (critique.verdict == "failed" or is_reported) or (mined.feedback and mined.feedback.passed):
        return None
    if critique.cause:
        cause.pattern, cause.signature = critique.cause, signature_of_cause(critique.cause)
        return cause
    # With no title, the failure mode and the tool must do, and what mining found is the likelier cause.
    if shows_trouble(mined) and not (critique.failure_mode and (got_past_trouble(mined) or mined.feedback)):
        return None
    cause.signature = signature_of(cause.name, critique.tool or "")
    return cause


def got_past_trouble(mined: MinedTurn) -> bool:
    recovered = all(failure.recovered for failure in mined.failure_path)
    return recovered and mined.outcome in ("replied", "paused") and not mined.loops


@dataclass(slots=True)
class _Known:
    title: str
    seen: int
    named_at: float
    is_pinned: bool = False


class KnownCauses:
    """Each agent's causes so far. It forgets the rarest, and the agents that it has gone longest without."""

    def __init__(self, most_agents: int) -> None:
        self._most_agents = most_agents
        self._of_agent: OrderedDict[str, dict[str, _Known]] = OrderedDict()
        self._unsaved: dict[str, CauseState] = {}

    def titles(self, agent: str) -> list[str]:
        """The pinned, the commonest and the newest, in the order in which they were named."""
        known = sorted(self._of_agent.get(agent, {}).values(), key=lambda each: each.named_at)
        newest = {each.title for each in known[-_NEWEST_SHOWN:]}
        ranked = sorted(known, key=lambda each: (not each.is_pinned, each.title not in newest, -each.seen))
        chosen = {each.title for each in ranked[: max(MOST_SHOWN, sum(each.is_pinned for each in known))]}
        return [each.title for each in known if each.title in chosen]

    def spelling(self, agent: str, title: str) -> str | None:
        """The known title that this one stands for."""
        known = self._of_agent.get(agent, {}).get(normalised(title))
        return known.title if known else None

    def may_have_been_named(self, agent: str, title: str, shown: Iterable[str]) -> bool:
        """Whether a new title shares a word with one that another turn got after the list was `shown`."""
        unseen = set(self.titles(agent)).difference(shown)
        words = set(content_words(title.lower()))
        return not self.spelling(agent, title) and any(
            words & set(content_words(each.lower())) for each in unseen
        )

    def count(self, agent: str, title: str, now: float) -> None:
        known = self.add(agent, title, 0, now)
        known.seen += 1
        if known.seen.bit_count() == 1:  # Saved as it doubles, so that few records are written.
            state_id = signature_of(agent, normalised(title))
            self._unsaved[state_id] = CauseState(
                id=state_id, agent=agent, title=known.title, seen=known.seen, named_at=known.named_at
            )
            if len(self._unsaved) > self._most_agents:
                del self._unsaved[next(iter(self._unsaved))]

    def add(self, agent: str, title: str, seen: int, named_at: float = 0.0, pinned: bool = False) -> _Known:
        """Takes a cause from another process or from a store. A `pinned` one is always shown."""
        causes = self._of_agent.setdefault(agent, {})
        self._of_agent.move_to_end(agent)
        if len(self._of_agent) > self._most_agents:
            self._of_agent.popitem(last=False)
        if (key := normalised(title)) not in causes and len(causes) >= _MOST_KEPT:
            del causes[min(causes, key=lambda each: (causes[each].is_pinned, causes[each].seen))]
        known = causes.setdefault(key, _Known(title, seen, named_at))
        known.seen, known.is_pinned = max(known.seen, seen), known.is_pinned or pinned
        return known

    def add_all(self, stored: Iterable[tuple[str, str, int]]) -> None:
        """Takes each cause's agent, title and count."""
        for agent, title, seen in sorted(stored, key=lambda cause: cause[2]):
            self.add(agent, title, seen)

    def take_state(self) -> list[CauseState]:
        unsaved, self._unsaved = self._unsaved, {}
        return list(unsaved.values())
