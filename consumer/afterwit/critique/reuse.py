"""Lets one turn's critique serve the other turns of its signature.

The model is asked for general advice. A text that still holds a value from its turn is not kept, and the
rules write that text for the other turns. The test errs toward finding a value.

A value is a number, a name, a quotation, a step number, five words in a row, or any word of the turn that is
not everyday English. Names of tools and fields do not count, nor does the error's pattern.
"""

import re

from afterwit.contracts.critique import Critique
from afterwit.contracts.events import REQUEST, USER_MESSAGE
from afterwit.contracts.reflection import ProposedChange
from afterwit.contracts.state import CritiqueState
from afterwit.critique.injection import content_words
from afterwit.ingest.history import read_history
from afterwit.mining import MinedTurn
from afterwit.mining.calls.activity import Call
from afterwit.text.common_words import is_common
from afterwit.text.values import as_text, unpacked

NO_ADVICE = Critique(
    rationale="", impact_assessment="", proposed_change=ProposedChange(what="", why="", how="")
)
"""Kept for a signature whose turn the model passed. The rules advise its other turns."""

_COPIED_RUN = 5
# In scripts with no spaces, each two characters in a row count as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|(\d{{1,3}}(?:,\d{{3}})++\b|\d+|[^\W\d_{_UNSPACED}]+)")
_PLAIN_WORD = re.compile(r"[^\W\d_]{3,}+(?![-_]?\d)")  # The prefix of an id is a format.
_ESCAPE = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|[nrt]|)")
_FIELD_NAME = re.compile(r'[{,] ?"?([a-z][A-Za-z_]*)"?:(?! [A-Za-z])')
_COLUMN_NAMES = re.compile(r"\[([a-z][a-z_.]*(?:\|[a-z][a-z_.]*)+): ")
_SHORT_VALUE = re.compile(r'(?:(?<=[:\[,|])(?: ?"|(?! ))|(?<=; ))([^"{}\[\]:,|;]{1,80})"?(?=[,\]}|;])')
_QUOTE = re.compile(r"""(?<!\w)["'`“]([^"'`”]{1,300})["'`”](?!\w)""")
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+\b")
_STEP = re.compile(r"(?i)\b(?:steps?|calls?|events?) ?#?\d++(?! ?(?:times|more|m?s|seconds?|minutes?)\b)")


def generalise(critique: Critique, mined: MinedTurn, shown: str) -> Critique:
    """The critique, with each text that holds a value from the turn left empty.

    `shown` is the turn as the prompt gave it: the model knows no more than that.
    """
    values = _TurnValues(mined, shown)

    def general(text: str) -> str:
        return "" if _STEP.search(text) or values.are_in(text) else text

    change = critique.proposed_change
    return Critique(
        rationale=general(critique.rationale),
        impact_assessment=general(critique.impact_assessment),
        proposed_change=change.model_copy(
            update={"what": general(change.what), "why": general(change.why), "how": general(change.how)}
        ),
    )


def users_words(written: str, mined: MinedTurn) -> list[str]:
    """The unusual words of a model's text that the user said, and that the agent's own set-up lacks."""
    turn = mined.turn
    events = [*turn.events, *read_history(turn.history).events]
    said = [event.text for event in events if event.operation in (REQUEST, USER_MESSAGE)]
    own = [mined.agent, turn.instructions, *map(list, turn.declared_tools), *map(_fields_of, mined.calls)]
    stems = set(map(_stem, _plain_words([*said, mined.feedback and mined.feedback.comment])))
    stems -= set(map(_stem, _plain_words(own)))
    return sorted(word for word in _plain_words([written]) if _stem(word) in stems and not is_common(word))


def _fields_of(call: Call) -> list[str]:
    arguments = unpacked(call.request.arguments)
    return [call.tool, *(arguments if isinstance(arguments, dict) else ())]


def _plain_words(values: list[object]) -> set[str]:
    text = _ESCAPE.sub(_unescaped, " ".join(map(as_text, values)))
    return {word.casefold() for word in _PLAIN_WORD.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", text))}


def _stem(word: str) -> tuple[str, ...]:
    return content_words(word) or (word,)


def apply_to(stored: CritiqueState, by_rules: Critique) -> Critique:
    """The rules' judgment of the later turn gives the evidence, and any text that was not kept."""
    change, spare = stored.proposed_change, by_rules.proposed_change
    return Critique(
        rationale=stored.rationale or by_rules.rationale,
        impact_assessment=stored.impact_assessment or by_rules.impact_assessment,
        evidence=by_rules.evidence,
        proposed_change=ProposedChange(
            what=change.what or spare.what,
            why=change.why or spare.why,
            how=change.how or spare.how,
            category=change.category,
            scope=change.scope,
        ),
    )


class _TurnValues:
    """The turn's words, less those that all such turns share: tools, fields and the error's pattern."""

    def __init__(self, mined: MinedTurn, shown: str) -> None:
        shown = _ESCAPE.sub(_unescaped, shown)
        names = [mined.agent, mined.outcome, *_FIELD_NAME.findall(shown), *_COLUMN_NAMES.findall(shown)]
        names += {name for event in mined.turn.events for name in (event.operation, event.tool) if name}
        names += [tool.name for tool in mined.turn.declared_tools]
        for failure in mined.failure_path:
            pattern = failure.pattern if failure.signature == mined.signature else ""
            names += [failure.tool, failure.category, failure.recovery, pattern]
        names += [f"{signal.name} {signal.pattern or ''}" for signal in mined.signals]
        self._shared = set(_words(" ".join(names)))
        words = _words(f"{shown} {mined.turn.ref.trace_id}")
        self._words = {word.removesuffix("s") for word in words}
        self._text = f" {' '.join(words)} "
        self._names = set(re.findall(r"\b[A-Z][a-z]+\b", shown))
        self._short_values = {
            value for found in _SHORT_VALUE.findall(shown) if len(value := _words(found)) > 1
        }

    def are_in(self, text: str) -> bool:
        """True of a rare word or a number, a name, a quotation, or a whole value or stretch of the turn."""
        words = _words(text)
        rare = (word for word in words if len(word) > 1 and not is_common(word))
        found: list[tuple[str, ...]] = [(word,) for word in rare if word.removesuffix("s") in self._words]
        found += [(name.lower(),) for name in _NAME.findall(text) if name in self._names]
        found += [value for value in self._short_values if f" {' '.join(value)} " in f" {' '.join(words)} "]
        runs = [words[start : start + _COPIED_RUN] for start in range(len(words) - _COPIED_RUN + 1)]
        found += [
            run for run in (*runs, *map(_words, _QUOTE.findall(text))) if f" {' '.join(run)} " in self._text
        ]
        return not all(map(self._shared.issuperset, found))


def _words(text: str) -> tuple[str, ...]:
    return tuple(pair or word.replace(",", "") for pair, word in _WORD.findall(text.casefold()))


def _unescaped(escape: re.Match[str]) -> str:
    """JSON's escapes, however often repeated, would hide where a word starts."""
    return chr(int(escape[1], 16)) if escape[1] else " " * escape[0][-1].isalpha()
