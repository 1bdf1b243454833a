"""Makes one turn's critique fit for every turn of its signature.

A word is particular if the turn's data holds it, and it is neither everyday English nor part of what all such
turns share: the names of tools and fields, and the error's pattern. The test errs toward removing too much.
"""

import re
from contextlib import suppress
from typing import Any

import msgspec

from afterwit.contracts.critique import Critique
from afterwit.contracts.memory import CritiqueMemory
from afterwit.contracts.reflection import ProposedChange, Reflection
from afterwit.core.common_words import is_common
from afterwit.core.turn import Turn

GAP = "…"
QUOTED_RUN = 5
SHORT_VALUE = 80
MOST_GAPS = 1 / 3

_WORD = re.compile(r"[^\W_]+")
# Words joined as in an id, a path, a date or an address.
_TOKEN = re.compile(r"[#$/]?\w++(?:[-./:@,'’]++\w++)*+")  # noqa: RUF001
_QUOTE = re.compile(r"""(?<!\w)(?:"[^"]{1,300}"|'[^']{1,300}'|`[^`]{1,300}`|“[^”]{1,300}”)(?!\w)""")
_STEP = re.compile(
    r"(?:\s?\b(?:at|in|on|from|after|before|see) )?\b(?:steps?|calls?|events?) ?#?\d++"
    r"(?:(?:, and |, | and | to | through |[-–])\d++)*+",  # noqa: RUF001
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)|\n+")
_GAPS = re.compile(rf"{GAP}(?:[\s,]*+{GAP})+")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_NAMING_FIELDS = frozenset({"operation", "event", "tool", "tool_name", "check", "agent", "by", "kind"})


def generalise(critique: Critique, turn: Turn, reflection: Reflection) -> Critique:
    """Drops the sentences that tell of this turn, and blanks its particulars in the advice."""
    particulars = _Particulars(turn, reflection)
    change = critique.proposed_change
    return Critique(
        rationale=particulars.dropped_from(critique.rationale),
        impact_assessment=particulars.dropped_from(critique.impact_assessment),
        proposed_change=ProposedChange(
            what=particulars.blanked_in(change.what),
            why=particulars.dropped_from(change.why),
            how=particulars.blanked_in(change.how),
            category=change.category,
            scope=change.scope,
        ),
    )


def apply_to(stored: CritiqueMemory, by_rules: Critique) -> Critique:
    """The rules' judgment of the later turn gives the evidence, and any text of which nothing was left."""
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


class _Particulars:
    def __init__(self, turn: Turn, reflection: Reflection) -> None:
        names = [reflection.agent]
        values = [turn.ref.trace_id, reflection.reflection_id]
        for event in turn.events:
            for field, value in event.fields().items():
                if field in _NAMING_FIELDS:
                    names.append(str(value))
                elif field != "step":
                    _collect(value, names, values)
        patterns = [
            failure.pattern
            for failure in reflection.failure_path
            if failure.signature == reflection.signature
        ]
        self._shared_text = " ".join(_words(" ".join(patterns)))
        self._shared = set(_words(" ".join(names + patterns)))
        words = _words(" ".join(values))
        self._text = f" {' '.join(words)} "
        self._words = set(words)
        # Several everyday words that make up a whole value, such as a title or a query.
        self._phrases = {
            tuple(phrase)
            for value in values
            if len(value) <= SHORT_VALUE and len(phrase := _words(value)) > 1
        }

    def dropped_from(self, text: str) -> str:
        return " ".join(
            sentence
            for sentence in _sentences(text)
            if not _STEP.search(sentence) and self._blank(sentence) == sentence
        )

    def blanked_in(self, text: str) -> str:
        kept = []
        for sentence in _sentences(text):
            blanked = self._blank(_STEP.sub(_without_step, sentence).lstrip(" ,"))
            if len(_words(blanked)) >= (1 - MOST_GAPS) * len(_words(sentence)) or (
                len(_words(blanked)) >= QUOTED_RUN
            ):
                kept.append(blanked)
        return " ".join(kept)

    def _blank(self, sentence: str) -> str:
        sentence = _QUOTE.sub(lambda quote: GAP if self._is_quoted(quote[0]) else quote[0], sentence)
        sentence = self._without_runs(sentence)
        sentence = _TOKEN.sub(lambda token: GAP if self._is_particular(token[0]) else token[0], sentence)
        return _GAPS.sub(GAP, sentence)

    def _without_runs(self, sentence: str) -> str:
        """Blanks words that repeat a whole value, or a stretch of one, without quotation marks."""
        matches = list(_WORD.finditer(sentence))
        words = [match[0].casefold() for match in matches]
        copied = set()
        for start in range(len(words)):
            for end in range(start + 2, min(start + QUOTED_RUN, len(words)) + 1):
                run = " ".join(words[start:end])
                if run not in self._shared_text and not self._shared.issuperset(words[start:end]):
                    is_stretch = end - start == QUOTED_RUN and self._words.issuperset(words[start:end])
                    if tuple(words[start:end]) in self._phrases or (is_stretch and f" {run} " in self._text):
                        copied.update(range(start, end))
        for index in sorted(copied, reverse=True):
            sentence = sentence[: matches[index].start()] + GAP + sentence[matches[index].end() :]
        return sentence

    def _is_quoted(self, quote: str) -> bool:
        words = _words(quote)
        return not self._shared.issuperset(words) and f" {' '.join(words)} " in self._text

    def _is_particular(self, token: str) -> bool:
        words = _words(token)
        if len(words) > 1 and any(map(str.isdigit, token)) and self._is_quoted(token):
            return True
        return any(map(self._is_particular_word, words))

    def _is_particular_word(self, word: str) -> bool:
        if _UNSPACED_SCRIPT.search(word):
            pairs = (word[start : start + 2] for start in range(len(word) - 1))
            return any(pair in self._text and pair not in self._shared_text for pair in pairs)
        if any(map(str.isdigit, word)):
            # A long number is particular even in a form that the turn does not hold; a single digit never is.
            digits = "".join(filter(str.isdigit, word))
            is_held = (
                word in self._words or digits in self._words or (len(digits) > 3 and digits in self._text)
            )
            return len(word) > 1 and is_held and f" {word} " not in f" {self._shared_text} "
        return word in self._words and word not in self._shared and not is_common(word)


def _collect(value: Any, names: list[str], values: list[str]) -> None:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str) and value[:1] in ("{", "["):
            with suppress(msgspec.DecodeError, RecursionError):
                value = msgspec.json.decode(value)
        if isinstance(value, dict):
            for key in value:
                # A key that looks like a field's name is shared; any other may be an id or a person.
                is_field = key.isidentifier() and key[0].islower() and not any(map(str.isdigit, key))
                (names if is_field else values).append(key)
            pending.extend(value.values())
        elif isinstance(value, list):
            pending.extend(value)
        elif value is not None and not isinstance(value, bool):
            values.append(str(value))


def _without_step(mention: re.Match[str]) -> str:
    """`at step 4` goes altogether; a bare `step 4` becomes `that step`."""
    first = mention[0].split()[0].lower()
    return "that step" if first.startswith(("step", "call", "event")) else ""


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]
