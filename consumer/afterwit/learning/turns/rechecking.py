"""Counts a stored turn again when it comes back with other policy results or a first verdict, as in a replay.

Only that is replaced. The turn keeps its feedback and the rest.
"""

from collections.abc import Iterable
from typing import Final

from afterwit.contracts.reflection import Reflection
from afterwit.critique.judgment import add_policies
from afterwit.learning.issues.policies import policies_of
from afterwit.learning.stored_text import outline_of
from afterwit.learning.turns.counting import TurnCounter, turn_row
from afterwit.learning.turns.feedback import as_it_stands
from afterwit.mining.violations import PolicyResults
from afterwit.store import turns

_CLEAR: Final = ("passed", "failed")


def check_again(counter: TurnCounter, reflections: Iterable[Reflection]) -> None:
    """Call it after the batch's turns are counted."""
    given = {turns.digest_of_turn(each.reflection_id): each for each in reflections if each.policy_versions}
    for counted in counter.counted if given else ():
        given.pop(counted.after.turn.digest, None)
    changed = []
    for turn in turns.by_digest(counter.db, given).values():
        old, new = _by_policy(turn.policies), _by_policy(policies_of(given[turn.digest]))
        # A shorter copy of a turn that has grown saw less of it.
        if turn.outline and old | new != old and _is_as_long(given[turn.digest], turn.outline):
            turn.policies = " ".join((old | new).values())
            changed.append(turn)
    records, standing = counter.records.records_of(changed), []
    for turn in changed:
        checked = given[turn.digest]
        outline = _rechecked(Reflection.model_validate_json(turn.outline), checked)
        turn.outline = outline_of(outline)
        if turn.critique:
            turn.critique = outline_of(_rechecked(Reflection.model_validate_json(turn.critique), checked))
        record = _rechecked(records[turn.digest], checked)
        record.excerpt = checked.excerpt or record.excerpt
        counter.records.offer(turn, record)
        standing.append((turn, as_it_stands(turn, record)))
    counter.count_again(standing)


def judge_again(counter: TurnCounter, reflections: Iterable[Reflection]) -> None:
    """Gives stored turns the clear verdict or the audit that they lack. Call it after `check_again`."""
    given = {turns.digest_of_turn(each.reflection_id): each for each in reflections if each.verdict in _CLEAR}
    changed = [
        turn
        for turn in turns.by_digest(counter.db, given).values()
        # Leaving out the audits of turns that were once picked for looking bad would lower the rates.
        if (turn.verdict not in _CLEAR or (given[turn.digest].audit and not turn.weight))
        and turn.outline
        and _is_as_long(given[turn.digest], turn.outline)
    ]
    records, standing = counter.records.records_of(changed), []
    for turn in changed:
        judged, stored = given[turn.digest].model_copy(), Reflection.model_validate_json(turn.outline)
        add_policies(judged, _policies_of_both(stored, judged))
        judged.excerpt = judged.excerpt or records[turn.digest].excerpt
        row = turn_row(judged, turn.number, turn.digest, turn.learned)
        turn.outline, turn.troubled = row.outline, row.troubled
        turn.weight, turn.verdict, turn.saw_feedback = row.weight, row.verdict, row.saw_feedback
        counter.records.offer(turn, judged)
        standing.append((turn, as_it_stands(turn, judged)))
    counter.count_again(standing)


def _by_policy(policies: str | None) -> dict[str, str]:
    return {entry.partition(":")[0]: entry for entry in (policies or "").split()}


def _is_as_long(reflection: Reflection, outline: str) -> bool:
    return reflection.tool_calls >= Reflection.model_validate_json(outline).tool_calls


def _rechecked(stored: Reflection, checked: Reflection) -> Reflection:
    reflection = stored.model_copy()
    add_policies(reflection, _policies_of_both(stored, checked))
    return reflection


def _policies_of_both(stored: Reflection, newer: Reflection) -> PolicyResults:
    return PolicyResults.of_reflection(stored).updated(PolicyResults.of_reflection(newer))
