"""Finds the edits that turns agree on, with only those values that are no one user's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from afterwit.contracts.repair import Edit
from afterwit.learning.lessons.wording.cases import Case
from afterwit.mining.repairs.wording import AFFIXES, impersonal, is_rule

# One turn's repair names the real change only about half the time.
_FEWEST_AGREEING: Final = 2
# Turns with no user count for none, since they may all be one customer's.
_SEVERAL_USERS: Final = 3
# Agents also make these changes by the way, while they repair something else.
_OFTEN_INCIDENTAL: Final = ("added", "dropped", "replaced")

_Key = tuple[str, str | None, str | None, str | None]


class Agreed(NamedTuple):
    edit: Edit
    cases: list[Case]


def agreed_in(repaired: Sequence[Case]) -> list[Agreed]:
    """Each edit that most of these turns made, at each degree of exactness at which they did."""
    votes: defaultdict[_Key, list[Case]] = defaultdict(list)
    declared = {key for case in repaired for edit in case.edits if edit.common for key in _ever_vaguer(edit)}
    for case in repaired:
        for key in dict.fromkeys(key for edit in case.edits for key in _ever_vaguer(edit)):
            votes[key].append(case)
    agreed = []
    for key, cases in votes.items():
        kind, argument, old, new = key
        # A constant is a rule only if no turn needed another.
        needed = len(votes[kind, argument, None, None]) if kind in _OFTEN_INCIDENTAL and not old else 0
        is_shared = key in declared or len({case.user for case in cases} - {None}) >= _SEVERAL_USERS
        edit = impersonal(Edit(kind=kind, argument=argument, old=old, new=new, common=is_shared))
        is_agreed = len(cases) >= max(_FEWEST_AGREEING, needed) and 2 * len(cases) > len(repaired)
        if is_agreed and is_rule(edit) and (old or new or kind not in AFFIXES):
            agreed.append(Agreed(edit, cases))
    return agreed


def most_telling(agreed: Sequence[Agreed]) -> list[Agreed]:
    """The most exact of each, without those that were made by the way. The commonest comes first."""
    by_exactness = sorted(agreed, key=lambda each: bool(each.edit.old) + bool(each.edit.new))
    exact = list({(each.edit.kind, each.edit.argument): each for each in by_exactness}.values())
    blamed = [each for each in exact if each.edit.kind not in _OFTEN_INCIDENTAL or _is_named(each)]
    return sorted(
        blamed or exact, key=lambda each: (-len(each.cases), each.edit.kind, each.edit.argument or "")
    )


def _ever_vaguer(edit: Edit) -> Iterator[_Key]:
    yield edit.kind, edit.argument, edit.old, edit.new
    yield edit.kind, edit.argument, None, edit.new
    yield edit.kind, edit.argument, None, None


def _is_named(agreed: Agreed) -> bool:
    name = (agreed.edit.argument or "").rpartition(".")[2].lstrip("-")
    return any(name in case.error for case in agreed.cases)
