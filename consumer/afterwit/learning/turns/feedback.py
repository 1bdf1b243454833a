"""Joins feedback to its turn, whichever comes first, and counts the turn again in its light."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from afterwit.contracts.feedback import Feedback, FeedbackRecord
from afterwit.contracts.reflection import Reflection
from afterwit.critique.late_feedback import with_feedback
from afterwit.learning.stored_text import json_of, outline_of
from afterwit.learning.turns.counting import TurnCounter, trace_digest
from afterwit.learning.window import HOUR
from afterwit.mining.feedback import UNEXPLAINED
from afterwit.store import rows, turns
from afterwit.store.database import Store
from afterwit.store.rows import Row
from afterwit.text.plain import storable
from afterwit.turns.feedback import deciding_feedback

_NOT_OF_THE_WORD = FeedbackRecord.model_fields.keys() - Feedback.model_fields.keys()


def join_feedback(
    counter: TurnCounter, records: Sequence[FeedbackRecord], reflection_id: str | None = None
) -> Counter[str]:
    """Call it after the batch's turns are counted. `reflection_id` names the turn that `records` are about.

    Returns how many records were `joined`, `repeated`, or of an `unknown_trace`, which are kept for it.
    """
    new = {rows.digest_of(record.feedback_id): record for record in records}
    for digest in turns.known_feedback(counter.db, new):
        del new[digest]
    about = None if reflection_id is None else turns.digest_of_turn(reflection_id)
    added = [_row(counter, digest, record, about) for digest, record in new.items()]
    turns.add_feedback(counter.db, added)
    traces = {row["trace"] for row in added} | {each.row["trace"] for each in counter.counted}
    given = turns.feedback_on(counter.db, traces)
    _join(counter, given)
    joined = sum(row["digest"] in new and row["turn"] is not None for row in given)
    return +Counter(joined=joined, unknown_trace=len(new) - joined, repeated=len(records) - len(new))


def replace_judgment(counter: TurnCounter, reflection_id: str, judged: Reflection | None) -> None:
    """Ends a turn's wait for a critique. `judged` stands for it for as long as it is reported as failed."""
    turn = turns.find(counter.db, turns.digest_of_turn(reflection_id))
    if not (turn and turn["awaiting"]):
        return
    turn |= {"awaiting": None, "critique": outline_of(judged) if judged else turn["outline"]}
    if judged:
        whole = counter.examples.whole({turn["digest"]}).get(turn["digest"])
        judged = judged.model_copy(update={"excerpt": judged.excerpt or (whole and whole.excerpt)})
        counter.count_again([(turn, with_feedback(judged, Feedback.model_validate_json(turn["word"])))])
    else:
        turns.change(counter.db, [{name: turn[name] for name in ("number", "awaiting", "critique")}])


def awaiting_critique(store: Store, limit: int) -> list[tuple[Reflection, Feedback]]:
    """Turns reported as failed later, that looked clean or show no cause. They lack their excerpt."""
    with store.reading() as db:
        return [
            (Reflection.model_validate_json(turn["outline"]), Feedback.model_validate_json(turn["word"]))
            for turn in turns.awaiting(db, limit)
        ]


def reported_turns(store: Store) -> Iterator[tuple[Reflection, Feedback]]:
    """Each turn that later feedback is about, without excerpt or judgment, and the word that decides it."""
    with store.reading() as db:
        for outline, word in turns.reported(db):
            yield Reflection.model_validate_json(outline), Feedback.model_validate_json(word)


def count_unjoined(store: Store) -> int:
    """The feedback whose turn has not been learned. It is kept for one window."""
    with store.reading() as db:
        return turns.count_unjoined_feedback(db)


def as_it_stands(turn: Row) -> Reflection:
    """A stored turn's outline, in the light of the feedback that came later."""
    word = turn["word"] and Feedback.model_validate_json(turn["word"])
    judged_again = word and not word.passed and turn["critique"]
    reflection = Reflection.model_validate_json(judged_again or turn["outline"])
    return with_feedback(reflection, word) if word else reflection


def _row(counter: TurnCounter, digest: int, record: FeedbackRecord, about: int | None) -> Row:
    time = counter.window.time_of(record.timestamp)
    return {
        "digest": digest,
        "trace": trace_digest(record.trace_id),
        "about": about,
        "time": counter.now if time is None else time,
        "dated": False,
        "hour": int(counter.now // HOUR),
        "record": json_of(record),
    }


def _join(counter: TurnCounter, given: list[Row]) -> None:
    """Takes all the feedback on some traces: a new turn or word can move what was joined before."""
    of_trace = defaultdict(list)
    for turn in turns.of_traces(counter.db, {row["trace"] for row in given}):
        of_trace[turn["trace"]].append(turn)
    words, moved = defaultdict(list), []
    for row in given:
        record = FeedbackRecord.model_validate_json(row["record"])
        if target := _turn_meant(row, record.turn_id, of_trace[row["trace"]]):
            words[target["number"]].append(record)
            if row["turn"] != target["number"]:
                row["turn"] = target["number"]
                moved.append(
                    {
                        "digest": row["digest"],
                        "turn": row["turn"],
                        "dated": target["dated"],
                        "hour": target["hour"],
                    }
                )
    turns.change_feedback(counter.db, moved)
    changed = [
        turn for each in of_trace.values() for turn in each if _takes_word(turn, words[turn["number"]])
    ]
    whole = counter.examples.whole({turn["digest"] for turn in changed})
    counter.count_again([_reported(turn, whole.get(turn["digest"])) for turn in changed])


def _turn_meant(feedback: Row, turn_id: str | None, candidates: Iterable[Row]) -> Row | None:
    """The turn that it names, or else the trace's last turn when it was given."""
    if feedback["about"] is not None:
        candidates = (turn for turn in candidates if turn["digest"] == feedback["about"])
    elif turn_id:
        candidates = (turn for turn in candidates if turn["turn_id"] == storable(turn_id))
    return max(
        candidates,
        key=lambda turn: ((turn["time"] or 0) <= feedback["time"], turn["time"] or 0, turn["number"]),
        default=None,
    )


def _takes_word(turn: Row, later: list[FeedbackRecord]) -> bool:
    """Sets the word that decides the turn, and returns whether it is another than before."""
    within = Reflection.model_validate_json(turn["outline"]).feedback if later else None
    deciding = deciding_feedback([within, *later] if within else later)
    before, turn["word"] = turn["word"], deciding and json_of(deciding, _NOT_OF_THE_WORD)
    return bool(before != turn["word"])


def _reported(turn: Row, whole: Reflection | None) -> tuple[Row, Reflection]:
    reflection = as_it_stands(turn)
    outline = Reflection.model_validate_json(turn["outline"])
    needs_one = turn["word"] and not Feedback.model_validate_json(turn["word"]).passed
    needs_one = needs_one and (reflection.signature == UNEXPLAINED or outline.source == "none")
    # One that was reported within its turn has been to the model already.
    has_had_one = turn["critique"] or (outline.feedback and not outline.feedback.passed)
    turn["awaiting"] = bool(needs_one and not has_had_one) or None
    return turn, reflection.model_copy(update={"excerpt": whole.excerpt}) if whole else reflection
