"""What a tool's name says about it.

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
_READS = frozenset(
    {"get", "list", "read", "search", "find", "fetch", "lookup", "query", "view", "show", "describe"}
    | {"check", "retrieve", "grep", "glob", "browse", "scan", "count"}
)
_WRITES = frozenset(
    {"create", "update", "delete", "remove", "write", "edit", "set", "add", "insert", "modify", "change"}
    | {"send", "post", "put", "patch", "submit", "cancel", "book", "pay", "charge", "refund", "transfer"}
    | {"save", "upload", "move", "rename", "replace", "merge", "push", "commit", "deploy", "publish"}
    | {"apply", "approve", "assign", "close", "drop", "purchase", "schedule", "reset", "grant", "revoke"}
    | {"return", "exchange"}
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
    for word in words:
        if word in _READS:
            return Purpose.READS
        if word in _WRITES:
            return Purpose.WRITES
    return Purpose.OTHER


def purpose_of_transfer(arguments: Any) -> Purpose:
    if isinstance(arguments, str):
        arguments = parsed(arguments)
    moves_something = isinstance(arguments, dict) and not _HANDOFF_ARGUMENTS.issuperset(arguments)
    return Purpose.WRITES if moves_something else Purpose.CONTROL
