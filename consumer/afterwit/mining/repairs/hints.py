"""Finds the rule that an error itself states, in the words that are the same in every turn."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Final

from afterwit.contracts.reflection import Category
from afterwit.mining.signatures.error_line import error_line_of
from afterwit.mining.signatures.recipe import unwrapped
from afterwit.text.orders import gives_orders
from afterwit.text.redaction import MARK
from afterwit.text.values import ANSI

_LONGEST_HINT: Final = 200
# Such an error gives a reason, which is worth knowing even if it states no rule.
REFUSALS: Final = frozenset({"rejected", "conflict", "blocked", "check_failed"})
_SHORTEST_REASON: Final = 4  # words

_THING = r"(?:field|argument|parameter|param|property|option|flag|key|header)s?"
_STATES_A_RULE = re.compile(
    r"(?i)\b(?:must|should|needs?|requires|expect(?:ed|s)|looks? like|such as|e\.g|for example|like|one of"
    r"|use|try(?! again)|did you mean|(?:start|begin|end)s? with|format|at (?:most|least)|max(?:imum)?"
    r"|min(?:imum)?|between|only|accepts|takes|(?:allowed|valid|supported|available) \w+s(?=:| are)"
    rf"|(?:missing|required|unknown|unexpected|unsupported|unrecogni[sz]ed) (?:\w+ )?{_THING})\b(?=:? \S)"
    r"|(?<=\S )(?:is (?:a )?required|first|instead|(?:does not|doesn't) (?:add up|match)|cannot be"
    r"|is not (?:an? |in )?(?:valid )?(?:integer|number|string|list|array|boolean|iso|yyyy|dd|mm|hh))\b"
)
_EXTRA_HINT = re.compile(
    r"""(?im)^\s*(?:hint|tip|try|use|did you mean|expected|example)\b.{1,200}"""
    r"""|(?<="hint": ")[^"]{1,200}|(?<="hint":")[^"]{1,200}"""
)
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.;!]\s+")
_CLAUSE_START = re.compile(r"(?=, | \(| (?:but|got|not '\w))")
_TOKEN = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`)|[^\s,:()]+""")
_OPENING_VALUE = re.compile(r"""(?:^|(?<=: ))(?:'[^']*'|"[^"]*")(?= (?:is not|must|should))""")
_ADDRESS = re.compile(r"://|\w@\w|\w\.(?:com|net|org|io|dev|example)\b|<\*>")


@lru_cache(maxsize=1024)
def telling_part(error: str) -> str:
    """The line that says what went wrong, with any hint that follows it."""
    error = ANSI.sub("", error[:2000])
    line = unwrapped(error_line_of(error))
    extra = _EXTRA_HINT.search(error, 1)
    return f"{line.rstrip('.')}. {extra[0].strip()}" if extra and extra[0].strip() not in line else line


def hint_in(errors: Collection[str], category: Category) -> str | None:
    """`errors` are the telling parts of one failure's errors, one for each turn."""
    distinct = list(dict.fromkeys(errors))
    if not distinct:
        return None
    shared = set.intersection(*map(_tokens, distinct))
    parts = _SENTENCE_END.split(distinct[0].rstrip("."))
    rules = [rule for part in parts if (rule := _rule_in(part, shared))]
    if category in REFUSALS and not _STATES_A_RULE.search(parts[0]):
        reason = _without_values(parts[0], shared)
        rules = [reason, *rules] if len(reason.split()) >= _SHORTEST_REASON else rules
    hint = "; ".join(rules).replace('"', "'")
    is_fit = len(hint) <= _LONGEST_HINT and MARK not in hint and not _ADDRESS.search(hint)
    return hint if hint and is_fit and not any(map(gives_orders, distinct)) else None


def _rule_in(sentence: str, shared: set[str]) -> str | None:
    """Before the rule, an error names the turn's own values. Within it, a value that varies spoils it."""
    if (value := _OPENING_VALUE.search(sentence)) and value[0] not in shared:
        sentence, shared = sentence.replace(value[0], "the value", 1), shared | {"the", "value"}
    cue = _STATES_A_RULE.search(sentence)
    if cue is None:
        return None
    before = sentence[: cue.start()]
    head = _without_values(before, shared)
    lost_its_subject = _TOKEN.search(subject := before.rpartition(": ")[2]) and not _without_values(
        subject, shared
    )
    kept = []
    for clause in filter(None, _CLAUSE_START.split(sentence[cue.start() :])):
        if not shared >= _tokens(clause) or re.match(r",? (?:but|got|total|received)\b", clause):
            break
        kept.append(clause)
    if not kept or lost_its_subject:
        return None
    joint = before[len(before.rstrip(" ,:(")) :] if head else ""
    return f"{head}{joint}{''.join(kept)}".rstrip(" ,")


def _tokens(text: str) -> set[str]:
    return {word.rstrip(".;!") for word in _TOKEN.findall(text)}


def _without_values(text: str, shared: set[str]) -> str:
    def kept(token: re.Match[str]) -> str:
        return token[0] if _tokens(token[0]) <= shared and not re.search(r"\d", token[0]) else ""

    return re.sub(r" (?=[,:])| ?\(\s*\)", "", " ".join(_TOKEN.sub(kept, text).split())).strip(" ,:(")
