"""Finds the repair that turns agree on, and a worked example of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from afterwit.contracts.lessons import WorkedExample
from afterwit.contracts.repair import Edit
from afterwit.learning.lessons.wording.cases import Case
from afterwit.mining.repairs.wording import is_rule

# One turn's repair names the real change only about half the time.
_FEWEST_AGREEING: Final = 2
# Agents also make these changes by the way, while they repair something else.
_OFTEN_INCIDENTAL: Final = ("added", "dropped", "replaced")
# A request of fewer words, such as "yes please", is no better for it.
_FEW_WORDS: Final = 8

_Key = tuple[str, str | None, str | None, str | None]


class Agreement(NamedTuple):
    edits: list[Edit]
    cases: list[Case]


def agreement_of(repaired: Sequence[Case]) -> Agreement | None:
    """The edits that most of the repaired turns made, each as exactly as they agree on it."""
    keys = [dict.fromkeys(key for edit in case.edits for key in _ever_vaguer(edit)) for case in repaired]
    votes = Counter(key for each in keys for key in each)
    agreed: dict[tuple[str, str | None], _Key] = {}
    for key, count in votes.items():
        # A constant is a rule only if no turn needed another.
        needed = votes[key[0], key[1], None, None] if key[0] in _OFTEN_INCIDENTAL and not key[2] else 0
        if count >= max(_FEWEST_AGREEING, needed) and 2 * count > len(repaired) and is_rule(_edit(key)):
            agreed[key[:2]] = max(agreed.get(key[:2], key), key, key=lambda each: sum(map(bool, each)))
    errors = " ".join(case.error for case in repaired)
    blamed = [key for key in agreed.values() if key[0] not in _OFTEN_INCIDENTAL or _is_named(key, errors)]
    chosen = sorted(blamed or agreed.values(), key=lambda key: (-votes[key], key[0], key[1] or ""))
    if not chosen:
        return None
    return Agreement(
        list(map(_edit, chosen)),
        [case for case, each in zip(repaired, keys, strict=True) if chosen[0] in each],
    )


def best_example(cases: Sequence[Case], edits: int) -> WorkedExample | None:
    """One with its request, from a turn that ended well and changed no more than the rule's `edits`.

    Of those, the shortest request has the least room for private words or planted orders.
    """

    def merit(case: Case) -> tuple[int, ...]:
        request = (case.example and case.example.request) or ""
        is_plain = all(map(is_rule, case.edits)) and len(case.edits) <= edits
        ending = case.ending == "passed", case.ending == "replied"
        return bool(request), is_plain, -len(case.edits), *ending, -max(len(request.split()), _FEW_WORDS)

    usable = [case for case in cases if case.example]
    return max(usable, key=merit).example if usable else None


def _ever_vaguer(edit: Edit) -> Iterator[_Key]:
    yield edit.kind, edit.argument, edit.old, edit.new
    yield edit.kind, edit.argument, None, edit.new
    yield edit.kind, edit.argument, None, None


def _edit(key: _Key) -> Edit:
    return Edit(kind=key[0], argument=key[1], old=key[2], new=key[3])


def _is_named(key: _Key, errors: str) -> bool:
    return (key[1] or "").rpartition(".")[2].lstrip("-") in errors
