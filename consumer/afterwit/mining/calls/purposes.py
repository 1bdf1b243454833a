"""What a tool does, by its own annotations or else by its name.

A handoff is `handoff_to_…`, or `transfer_to_…` with a name that ends in `agent` or with no arguments beyond a
reason or a summary. A transfer to a person is a call.
"""

import re
from enum import Enum
from functools import lru_cache
from typing import Any, Final

from afterwit.text.values import parsed

FINAL_ANSWER: Final = "final_answer"


class Purpose(Enum):
    OTHER = "other"
    READS = "reads"
    WRITES = "writes"
    TO_PERSON = "to_person"
    CONTROL = "control"
    # `transfer_to_billing` hands over, and `transfer_to_savings` moves money. The arguments tell.
    TRANSFER = "transfer"


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_HANDS_OVER = re.compile(r"(?:transfer|hand ?off|hand ?over)(?: back)? to ")
_PERSON = re.compile(r"\b(?:humans?|person|operator|representative|staff|live|user)\b")
_CONJUNCTION = re.compile(r" (?:and|or|then) ")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A verb that is also a noun may only say what the tool is about, as in `return_policy` and `list_delete`.
_READ_NOUNS = _words("list search lookup query view check scan count")
_WRITE_NOUNS = _words(
    "post patch book pay charge refund transfer upload merge push commit deploy purchase schedule grant"
    " return exchange"
)
_READS = _READ_NOUNS | _words("get read find fetch show describe retrieve grep glob browse")
_WRITES = _WRITE_NOUNS | _words(
    "create update delete remove write edit set add insert modify change send put submit cancel save move"
    " rename replace publish apply approve assign close drop reset revoke"
)
_INFORMATION = _READS | _words(
    "policy policies rule rules terms status history log detail details info information summary rate rates"
    " option options eligibility availability limit limits estimate quote faq"
)
_HANDOFF_ARGUMENTS = frozenset(
    {"agent", "agent_name", "reason", "message", "summary", "context", "task", "task_description", "input"}
)


@lru_cache(maxsize=4096)
def purpose_of(name: str) -> Purpose:
    """`name` has at most `LONGEST_NAME` characters."""
    words = [word.lower() for word in _WORD.findall(name.rpartition("__")[2])]
    phrase = " ".join(words)
    if name == FINAL_ANSWER or phrase in ("handoff", "hand off"):
        return Purpose.CONTROL
    if phrase.startswith(("transfer ", "hand", "escalate ")) and " to " in phrase and _PERSON.search(phrase):
        return Purpose.TO_PERSON
    if _HANDS_OVER.match(phrase):
        names_agent = words[0] != "transfer" or words[-1] in ("agent", "assistant", "supervisor")
        return Purpose.CONTROL if names_agent else Purpose.TRANSFER
    purposes = {_purpose_of_clause(clause.split()) for clause in _CONJUNCTION.split(phrase)}
    return next((each for each in (Purpose.WRITES, Purpose.READS) if each in purposes), Purpose.OTHER)


def _purpose_of_clause(words: list[str]) -> Purpose:
    """Its first verb decides, unless that is a noun which the last word acts on or tells about."""
    verb = next((word for word in words if word in _READS or word in _WRITES), None)
    if verb is None:
        return Purpose.OTHER
    if verb in _WRITES:
        return Purpose.READS if verb in _WRITE_NOUNS and words[-1] in _INFORMATION else Purpose.WRITES
    ends_in_a_verb = words[-1] in _WRITES - _WRITE_NOUNS and "for" not in words
    return Purpose.WRITES if verb in _READ_NOUNS and ends_in_a_verb else Purpose.READS


def declared_purpose(annotations: Any) -> Purpose | None:
    """By MCP's hints, of which `destructiveHint` has a meaning only for a tool that is not read-only."""
    hints = annotations if isinstance(annotations, dict) else {}
    is_read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    if is_read_only is True:
        return Purpose.READS
    is_destructive = hints.get("destructiveHint", hints.get("destructive_hint"))
    return Purpose.WRITES if is_read_only is False or is_destructive is True else None


def purpose_of_transfer(arguments: Any) -> Purpose:
    if isinstance(arguments, str):
        arguments = parsed(arguments)
    moves_something = isinstance(arguments, dict) and not _HANDOFF_ARGUMENTS.issuperset(arguments)
    return Purpose.WRITES if moves_something else Purpose.CONTROL
