"""Keeps the forms of each tool's latest calls that worked, and tries a rule against them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Final, NamedTuple

import msgspec

from afterwit.contracts.repair import Edit, Forms
from afterwit.learning.lessons.wording.cases import Case
from afterwit.mining.calls.purposes import Purpose, purpose_of
from afterwit.mining.repairs.forms import MOST_CALLS, breaks, checked
from afterwit.store import lessons as lesson_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import SuccessesRow, TurnRow
from afterwit.text.plain import storable
from afterwit.text.tool_names import LONGEST_NAME

_KEPT: Final = 50


class Success(NamedTuple):
    turn: int
    forms: Forms
    writes_before: list[str]


Successes = dict[tuple[str, str], list[Success]]
"""By agent and by a name in a reflection's `worked`. The latest comes last."""

_decode = msgspec.json.Decoder(list[Success]).decode
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def keep_successes(db: Transaction, worked: Iterable[tuple[TurnRow, dict[str, Forms]]]) -> Successes:
    """Takes new turns, each with its reflection's `worked`, and returns what it added."""
    turns_with: defaultdict[tuple[str, str], list[tuple[TurnRow, dict[str, Forms]]]] = defaultdict(list)
    for turn, calls in worked:
        for name in islice(calls, MOST_CALLS):
            turns_with[turn.agent, name].append((turn, calls))
    added: Successes = {}
    learned = {}
    for (agent, name), turns in turns_with.items():
        key = agent, storable(name, LONGEST_NAME)
        added[key] = [_success(turn, calls, name) for turn, calls in turns[-_KEPT:]]
        learned[key] = turns[-1][0].learned
    short = {key for key, new in added.items() if len(new) < _KEPT}
    stored = {(row.agent, row.tool): _split(row.calls) for row in lesson_rows.successes_of(db, short)}
    rows = [
        SuccessesRow(
            agent=agent,
            tool=name,
            learned=learned[agent, name],
            calls=msgspec.json.encode([*stored.get((agent, name), ()), *new][-_KEPT:]).decode(),
        )
        for (agent, name), new in added.items()
    ]
    lesson_rows.put_successes(db, rows)
    return added


def erase_successes(db: Transaction, turns: Sequence[TurnRow]) -> None:
    """Forms hold no values, but an argument's name may be one, as in a map by customer."""
    numbers = {turn.number for turn in turns}
    rows = lesson_rows.successes_of_agents(db, {turn.agent for turn in turns})
    for row in rows:
        left = [each for each in _decode(row.calls) if each.turn not in numbers]
        row.calls = msgspec.json.encode(left).decode()
    lesson_rows.put_successes(db, rows)


def successes_of(db: Transaction, keys: Iterable[tuple[str, str]]) -> Successes:
    return {(row.agent, row.tool): _decode(row.calls) for row in lesson_rows.successes_of(db, set(keys))}


def forbids_what_works(edit: Edit, successes: Sequence[Success], failures: Sequence[Case]) -> bool:
    """Whether over a third of the calls that go against it worked. Then it has a condition that it lacks."""
    since = min(each.turn for each in successes) if len(successes) >= _KEPT else 0
    worked = sum(goes_against(edit, each) for each in successes)
    return worked > 1 and 2 * worked > sum(case.turn >= since for case in failures)


def goes_against(edit: Edit, success: Success) -> bool:
    if edit.kind not in ("preceded", "looked_up"):
        return breaks(edit, success.forms)
    # A step that changes nothing does no harm where it is not needed.
    step = edit.new or ""
    return _writes(step) and not any(name.endswith(step) for name in success.writes_before)


def _success(turn: TurnRow, calls: dict[str, Forms], name: str) -> Success:
    names = list(calls)
    before = [storable(each, LONGEST_NAME) for each in names[: names.index(name)] if _writes(each)]
    return Success(turn.number, checked(calls[name]), before)


@lru_cache(maxsize=1024)
def _writes(name: str) -> bool:
    return purpose_of(name[:LONGEST_NAME]) is Purpose.WRITES
