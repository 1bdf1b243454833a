"""Lists and counts the turns in the store, for the web page."""

from afterwit.contracts.feedback import Feedback
from afterwit.contracts.reflection import Reflection
from afterwit.critique.late_feedback import with_feedback
from afterwit.learning.issues.catalog import find
from afterwit.learning.issues.filing import LONGEST_NAME
from afterwit.store import counts, turns
from afterwit.store.database import Store
from afterwit.text.plain import storable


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
    listed = []
    for row in found:
        reflection = Reflection.model_validate_json(row["reflection"])
        word = row["word"] and Feedback.model_validate_json(row["word"])
        listed.append(with_feedback(reflection, word) if word else reflection)
    return listed, total


def turns_by_agent(store: Store) -> dict[str, int]:
    """How many turns each agent took in the window."""
    with store.reading() as db:
        return counts.turns_by_agent(db)


def turns_exposed_to(store: Store, issue_id: str) -> int:
    """How many turns in the window could have had the issue."""
    with store.reading() as db:
        return counts.turns_by_agent(db).get(find(db, issue_id)["turn_agent"], 0)


def turns_learned(store: Store) -> int:
    """A number that rises by one with each new turn."""
    with store.reading() as db:
        return turns.next_number(db)
