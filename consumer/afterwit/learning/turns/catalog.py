"""Reads, lists and counts the turns in the store."""

from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.issues import TurnDetail
from afterwit.contracts.reflection import Reflection
from afterwit.learning.history import NotFound
from afterwit.learning.issues.filing import LONGEST_NAME, Merges
from afterwit.learning.turns.feedback import as_it_stands, in_light_of
from afterwit.store import counts, traffic, turns
from afterwit.store.database import Store
from afterwit.text.plain import storable


def turn_detail(store: Store, reflection_id: str) -> TurnDetail:
    """An example outlives the window, with its record but without its late feedback."""
    digest = turns.digest_of_turn(reflection_id)
    with store.reading() as db:
        turn, record = turns.find(db, digest), turns.records_of(db, [digest]).get(digest)
        whole = Reflection.model_validate_json(record) if record else None
        if turn:
            given = (row for row in turns.feedback_on(db, [turn.trace]) if row.turn == turn.number)
            filed = (row.issue_id for row in counts.occurrences_in(db, [turn.number]))
            return TurnDetail(
                reflection=in_light_of(whole, turn.late_feedback) if whole else as_it_stands(turn),
                feedback=[FeedbackRecord.model_validate_json(row.record) for row in given],
                issue_ids=sorted(set(map(Merges(db).head, filed))),
                awaits_critique=bool(turn.awaiting),
            )
    if not whole:
        raise NotFound(f"the store holds no turn with the id {storable(reflection_id, 64)!r}")
    return TurnDetail(reflection=whole, feedback=[], issue_ids=[], awaits_critique=False)


def turns_worth_a_look(
    store: Store, agent: str | None = None, limit: int = 50, offset: int = 0
) -> tuple[list[Reflection], int]:
    """A page of the turns that have an excerpt and no feedback, by priority, and how many there are."""
    with store.reading() as db:
        records, total = turns.worth_a_look(db, agent and storable(agent, LONGEST_NAME), limit, offset)
    return list(map(Reflection.model_validate_json, records)), total


def latest_turns(
    store: Store, agent: str | None, issue_ids: list[str], only_failed: bool, limit: int, offset: int
) -> tuple[list[Reflection], int]:
    """A page of the turns that are kept whole, the one learned last first, and how many there are.

    With `issue_ids`, only those that have one of these issues.
    """
    with store.reading() as db:
        found, total = turns.latest_kept(
            db, agent and storable(agent, LONGEST_NAME), issue_ids, only_failed, limit, offset
        )
    return [in_light_of(Reflection.model_validate_json(record), late) for record, late in found], total


def turns_by_agent(store: Store) -> dict[str, int]:
    """How many turns each agent took in the window."""
    with store.reading() as db:
        return traffic.turns_by_agent(db)


def turns_learned(store: Store) -> int:
    """A number that rises by one with each new turn."""
    with store.reading() as db:
        return turns.next_number(db)
