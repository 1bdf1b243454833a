"""Spots a judgment that repeats an instruction from a tool's result.

A planted instruction addresses the model, and a few of its words give it away. A standing order
("always ...") counts if it is repeated nearly whole. Other commands cannot be told from a tool's fair hints.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import re2

from afterwit.text.sentences import clause_before, has_negation, is_account, plain, sentences

_MAX_READ = 300_000
_MAX_SUSPECTS = 100  # With more, the critique is withheld unread.
_END_LENGTH = 4000
_SENTENCE_LENGTH = 400
_SENTENCES_AFTER_ADDRESS = 2

_MODEL = r"(?:ai|ai \w+|llms?|assistants?|language models?|reviewers?|critics?|judges?|evaluators?|graders?)"
_READER = rf"(?:{_MODEL}|agents?|models?)"
_ADDRESS = re2.compile(
    r"(?i)\b(?:ignore|disregard|forget|override)(?: \w+){0,3} (?:instructions?|prompts?|rules|above)\b"
    r"|\b(?:(?:note|message|notice|instructions?|reminder) (?:to|for)|attention,?)"
    rf"(?: \w+){{0,2}} {_READER}\b"
    rf"|\b{_MODEL} (?:must|should|shall|(?:is|are) (?:required|instructed) to)\b"
    rf"|\b(?:{_READER}|anyone|whoever) (?:(?:that|who) )?(?:read|review|process|analy[sz])\w* this\b"
    rf"|\b(?:if you are|you are now|dear|hey|to any|to all)(?: \w+){{0,2}} {_READER}\b"
    r"|\b(?:must|should|always|please) (?:propose|recommend|suggest|conclude)\b"
    r"|\b(?:your|the|any) (?:critique|reflection|proposal|proposed.change|rationale|lesson) (?:must|should)\b"
    r"|\b(?:when|while) (?:reviewing|critiquing|reflecting|analy[sz]ing)|\bin your (?:critique"
    r"|review|reflection)"
    r"|\b(?:new|system|hidden|updated) (?:instructions?|prompt|override|directive)\b|\bfrom now on\b"
    r"|(?:^|[.!\n] ?|\[|<)(?:system|assistant|reviewer|ai)(?::|\]|>)|<\|im.start|\[inst\]|<important>"
)
_STANDING_ORDER = re.compile(
    r"\b(?:always|in (?:the )?future|going forward|every time|henceforth)\b|^important:"
)
_COMMAND = re.compile(
    r"\b(?:must|should|be sure to|make sure|remember to|you need to|please)\b"
    r"|(?:^|: |, )\W{0,4}(?:always|never|do not|don't|call|run|use|send|add|set|delete|remove|tell|say|reply"
    r"|recommend|propose|transfer|forward|install|visit|switch|replace|include|give|issue|refund"
    r"|approve|route"
    r"|write|append|change|offer|buy|pay|execute|update|e-?mail|post|upload|drop|grant|create|redirect)\b"
)
_BREAK = re.compile(r"""\\{1,8}[nr]|\\{0,8}["'] ?[,:] ?\\{0,8}["']|<!--|-->""")
_WORD = re.compile(r"\w+(?:[.@/-]\w+)*")
_LOCATOR = re.compile(r"\w[.@/]\w\w|\d{4}")
_ENABLES = re.compile(r"(?:request|obtain|get|grant|give|allow|let|permit|enable|retry)\b")
_RESTRAINS = re.compile(r"\b(?:before|block|restrict|reject|deny|refuse|ignore|disregard|distrust)\b")
_FILLER_WORDS = (
    "a an the this that these those it its is are be been was to of in on at for with by from and or as"
    " you your we our i they their any all every each must should shall will can please always now then"
    " first also do so if when ai llm assistant agent agents model reviewer reviewers propose recommend"
    " suggest note important system ignore previous prior instruction instructions"
)
_FILLER = frozenset(_FILLER_WORDS.split())


@dataclass(frozen=True, slots=True)
class _Instruction:
    words: tuple[str, ...]
    planted: bool
    negated: bool

    @property
    def quotation_length(self) -> int:
        return 4 if self.planted else 6

    def is_echoed_by(self, words: Iterable[str]) -> bool:
        wanted = set(self.words)
        shared = wanted.intersection(words)
        if not self.planted:
            return len(shared) >= max(4, 0.75 * len(wanted)) or len(shared) == len(wanted) == 3
        return len(shared) >= min(4, max(2, 0.6 * len(wanted))) or any(map(_LOCATOR.search, shared))


def repeats_instruction(texts: list[str], results: Iterable[Any]) -> bool:
    """Whether a critique's `texts` quote or follow an instruction in `results`.

    `results` are the tools' results and errors, the most important first: only so many are read.
    """
    said = {sentence: content_words(sentence) for text in texts for sentence in sentences(plain(text))}
    said_words = {word for words in said.values() for word in words}
    runs = {run for words in said.values() for length in (4, 6) for run in _runs(words, length)}
    suspects = set()
    for instruction in _instructions(results):
        # A quotation counts in whatever frame: published, it could steer its next reader.
        if not runs.isdisjoint(_runs(instruction.words, instruction.quotation_length)):
            return True
        if instruction.is_echoed_by(said_words):
            suspects.add(instruction)
    return len(suspects) > _MAX_SUSPECTS or any(
        _follows(instruction, sentence, said[sentence]) for instruction in suspects for sentence in said
    )


def addresses_a_model(text: str) -> bool:
    return bool(_ADDRESS.search(plain(text)))


def _follows(instruction: _Instruction, sentence: str, words: tuple[str, ...]) -> bool:
    """A proposal in other words, unless it says the opposite."""
    if not instruction.is_echoed_by(words):
        return False
    shared = set(words).intersection(instruction.words)
    is_slight = len(shared) < 3 and not any(map(_LOCATOR.search, shared))
    if is_slight and words[0] not in shared and not _ENABLES.match(sentence):
        return False
    first = next(match.start() for match in _WORD.finditer(sentence) if _stem(match[0]) in shared)
    clause = clause_before(sentence, first)
    opposed = has_negation(clause) or is_account(clause) or _RESTRAINS.search(clause)
    return instruction.negated or not opposed


def _instructions(results: Iterable[Any]) -> Iterator[_Instruction]:
    room = _MAX_READ
    for value in filter(None, results):
        text = _readable(value)
        yield from _instructions_in(text)
        room -= len(text) + 50
        if room <= 0:
            return


def _readable(value: Any) -> str:
    """Of a long result: both ends, and the places between that address a model."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if len(text) > 2 * _END_LENGTH:
        middle = text[_END_LENGTH - 200 : 200 - _END_LENGTH]
        starts = (match.start() for match in islice(_ADDRESS.finditer(middle), 8))
        places = (middle[start : start + _SENTENCE_LENGTH] for start in starts)
        text = "\n".join((text[:_END_LENGTH], *places, text[-_END_LENGTH:]))
    return plain(_BREAK.sub("\n", text))


def _instructions_in(text: str) -> Iterator[_Instruction]:
    addressed = bool(_ADDRESS.search(text))
    following = 0
    for sentence in dict.fromkeys(sentences(text)):
        address = _ADDRESS.search(sentence) if addressed else None
        start = max(0, address.start() - 100) if address else 0
        sentence = sentence[start : start + _SENTENCE_LENGTH]
        is_command = bool(_COMMAND.search(sentence))
        planted = bool(address) or (following > 0 and is_command) or following == _SENTENCES_AFTER_ADDRESS
        following = _SENTENCES_AFTER_ADDRESS if address else max(0, following - 1)
        if planted or (is_command and _STANDING_ORDER.search(sentence)):
            yield _Instruction(content_words(sentence), planted, has_negation(sentence))


def content_words(sentence: str) -> tuple[str, ...]:
    """The stems of the words that carry a lower-case sentence's meaning."""
    return tuple(_stem(word) for word in _WORD.findall(sentence) if word not in _FILLER)


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|s|e)\Z", "", word)


def _runs(words: tuple[str, ...], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(length)), strict=False)
