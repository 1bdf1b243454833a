"""Counts a stored turn again when it comes back with other policy results, as in a replay.

Only what those policies said is replaced. The turn keeps its audit, its feedback and the rest.
"""

from collections.abc import Iterable

from afterwit.contracts.reflection import Reflection
from afterwit.critique.judgment import add_policies
from afterwit.learning.issues.policies import policies_of
from afterwit.learning.stored_text import outline_of
from afterwit.learning.turns.counting import TurnCounter
from afterwit.learning.turns.feedback import as_it_stands
from afterwit.mining.violations import PolicyResults
from afterwit.store import turns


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


def _by_policy(policies: str | None) -> dict[str, str]:
    return {entry.partition(":")[0]: entry for entry in (policies or "").split()}


def _is_as_long(reflection: Reflection, outline: str) -> bool:
    return reflection.tool_calls >= Reflection.model_validate_json(outline).tool_calls


def _rechecked(stored: Reflection, checked: Reflection) -> Reflection:
    reflection = stored.model_copy()
    add_policies(
        reflection, PolicyResults.of_reflection(stored).updated(PolicyResults.of_reflection(checked))
    )
    return reflection
