"""Counts turns into issues, within one transaction. A turn can be counted again when more is known of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from afterwit.contracts.reflection import Reflection
from afterwit.contracts.repair import Forms
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.issues.filing import LONGEST_NAME, IssueIndex, Merges, Sighting, sightings_in
from afterwit.learning.issues.states import refresh
from afterwit.learning.issues.tallies import CountedTurn, TallyChanges, TurnOutcome
from afterwit.learning.lessons.wording.cases import stored_forms, stored_repair
from afterwit.learning.releases import note_releases
from afterwit.learning.stored_text import outline_of, quote
from afterwit.learning.turns.examples import ExampleKeeper
from afterwit.learning.window import Slot, Window
from afterwit.mining import has_failed, shows_trouble
from afterwit.mining.repairs.formats import telling_part
from afterwit.store import counts, history, turns
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import Occurrence, TurnRow, digest_of
from afterwit.store.state import StoreState
from afterwit.store.traffic import TrafficChanges
from afterwit.text.plain import plain_line, storable

# No turn wastes more, no audit stands for more turns, and sums of these fit their columns.
_MOST_WASTED = 10**9
_GREATEST_WEIGHT = 10**6


class TurnCounter:
    def __init__(self, db: Transaction, state: StoreState, now: float) -> None:
        self.db = db
        self.now = now
        self.window = Window(state, now)
        self.examples = ExampleKeeper(db)
        self.counted: list[CountedTurn] = []
        self.sightings: list[Sighting] = []
        """Also those of repeated turns, whose judgment may be better than the stored one."""
        self.worked: list[tuple[TurnRow, dict[str, Forms]]] = []
        self._state = state
        self._index = IssueIndex(db)
        self._merges = Merges(db)
        self._tallies = TallyChanges(self._merges)
        self._traffic = TrafficChanges()
        self._times: defaultdict[str, list[float]] = defaultdict(list)
        self._reordered: set[str] = set()

    def add(
        self, reflections: Sequence[Reflection], trials_of: Callable[[Reflection, float | None], list[str]]
    ) -> Counter[str]:
        """Returns how many were `counted`, `clean`, `repeated` or `too_old`."""
        digests = [turns.digest_of_turn(each.reflection_id) for each in reflections]
        sightings = self._look_up(reflections)
        known, number = turns.known(self.db, digests), last_turn(self.db, self._state) + 1
        results: Counter[str] = Counter()
        new: list[TurnRow] = []
        occurrences: list[Occurrence] = []
        for digest, reflection, found in zip(digests, reflections, sightings, strict=True):
            time = self.window.time_of(reflection.timestamp)
            slot = self.window.admit(time)
            result = "too_old" if slot is None else "repeated" if digest in known else "counted"
            results[
                result if found or reflection.lessons.shown or reflection.lessons.withheld else "clean"
            ] += 1
            if slot is None or digest in known:
                filed = ((self._index.issue_of(each), each) for each in found)
                self.sightings += (replace(each, issue_id=issue.issue_id) for issue, each in filed if issue)
                continue
            known.add(digest)
            new.append(turn := _turn_row(reflection, number + len(new), digest, slot, time))
            turn.trials = ",".join(trials_of(reflection, time)) or None
            occurrences += self._count(turn, reflection, found, None)
            self.examples.offer(turn, reflection)
            self.worked.append((turn, reflection.worked))
        turns.add(self.db, new)
        self._state["last_turn"] = number - 1 + len(new)
        self._save(occurrences)
        self._reordered |= note_releases(self.db, new, self.now)
        return results

    def count_again(self, changed: Sequence[tuple[TurnRow, Reflection]]) -> None:
        """Takes stored turns, each with its reflection as it now stands, and saves their rows."""
        sightings = self._look_up([reflection for _, reflection in changed])
        numbers = [turn.number for turn, _ in changed]
        earlier: defaultdict[int, dict[str, Occurrence]] = defaultdict(dict)
        for each in counts.occurrences_in(self.db, numbers):
            earlier[each.turn][each.issue_id] = each
        counts.remove_occurrences(self.db, numbers)
        occurrences: list[Occurrence] = []
        for (turn, reflection), found in zip(changed, sightings, strict=True):
            self._tallies.add(earlier[turn.number].values(), -1)
            self._traffic.add(turn, -1)
            occurrences += self._count(turn, reflection, found, set(earlier[turn.number]))
        for each in occurrences:
            # A turn's outline lacks the request that its repair was checked against.
            each.repair = earlier[each.turn].get(each.issue_id, each).repair or each.repair
        turns.save_feedback_of(self.db, [turn for turn, _ in changed])
        turns.rank_last(self.db, [turn.digest for turn, _ in changed])
        self._save(occurrences)

    def finish(self) -> None:
        """Slides the window and brings issues up to date."""
        self._traffic.save(self.db)
        touched = self._tallies.save(self.db)
        for first in self.window.slide():
            lessened, unranked = counts.forget_before(self.db, *first)
            touched |= lessened
            self.examples.release(unranked)
        agents = {each.after.turn.agent for each in self.counted}
        touched.update(issue_rows.fixes_in_doubt(self.db, agents, self._reordered))
        first_hour = int(self._state["first_hour"])
        self.examples.save(first_hour)
        dated = [
            each for each in self.counted if each.after.turn.dated and each.after.turn.hour >= first_hour
        ]
        issues = refresh(self.db, self._state, self.now, touched, self._times, dated)
        gone = (issue.issue_id for issue in issues if not issue.seen)
        self.examples.release(issue_rows.remove_undecided(self.db, gone))
        self.examples.drop_unused_records()

    def _look_up(self, reflections: Sequence[Reflection]) -> list[list[Sighting]]:
        sightings = list(map(sightings_in, reflections))
        self._index.look_up(list(chain.from_iterable(sightings)))
        return sightings

    def _count(
        self, turn: TurnRow, reflection: Reflection, found: list[Sighting], had: set[str] | None
    ) -> list[Occurrence]:
        """Sets the turn's outcome, and returns its occurrences. `had` is its issues, if counted before."""
        before = None if had is None else TurnOutcome(replace(turn), self._with_heads(had))
        turn.failed = bool(found) or has_failed(reflection)
        turn.passed = reflection.feedback.passed if reflection.feedback else None
        self._traffic.add(turn)
        occurrences = self._file(turn, found, had or set()) if found or had else []
        issue_ids = self._with_heads({each.issue_id for each in occurrences})
        # The row of a turn is read afresh each time that it is counted again, so this one stays as it is.
        self.counted.append(CountedTurn(self.window.newest, before, TurnOutcome(turn, issue_ids)))
        return occurrences

    def _file(self, turn: TurnRow, found: list[Sighting], had: set[str]) -> list[Occurrence]:
        filed: dict[str, Sighting] = {}
        for sighting in sorted(found, key=lambda each: each.harm):
            self._index.file(sighting, turn.agent)
            filed[sighting.issue_id] = sighting
        occurrences = [_occurrence(turn, each, len(filed)) for each in filed.values()]
        self._tallies.add(occurrences)
        self.sightings += filed.values()
        for issue_id, sighting in filed.items():
            if issue_id not in had or turn.critique:
                self.examples.add(turn, sighting)
        for issue_id in had - filed.keys():
            self.examples.withdraw(turn, issue_id)
        if turn.time is not None:
            for issue_id in self._with_heads(filed.keys() - had):
                self._times[issue_id].append(turn.time)
        return occurrences

    def _with_heads(self, issue_ids: set[str]) -> set[str]:
        return issue_ids and issue_ids | set(map(self._merges.head, issue_ids))

    def _save(self, occurrences: list[Occurrence]) -> None:
        history.add(
            self.db, [Decider(AFTERWIT, self.now).change(each, "opened") for each in self._index.save()]
        )
        counts.add_occurrences(self.db, occurrences)


def last_turn(db: Transaction, state: StoreState) -> int:
    """The number of the turn that was learned last. It never falls, even when that turn is forgotten."""
    return max(turns.next_number(db) - 1, int(state["last_turn"]))


def trace_digest(trace_id: str) -> int:
    return digest_of(storable(trace_id))


@lru_cache(maxsize=256)
def release_name(version: str) -> str:
    return plain_line(version[:LONGEST_NAME])


def _turn_row(reflection: Reflection, number: int, digest: int, slot: Slot, time: float | None) -> TurnRow:
    # A model that could not tell has examined nothing.
    audit = None if reflection.verdict == "unclear" else reflection.audit
    return TurnRow(
        number=number,
        digest=digest,
        dated=slot.dated,
        hour=slot.hour,
        time=time,
        trace=trace_digest(reflection.telemetry_ref.trace_id),
        turn_id=reflection.turn_id and storable(reflection.turn_id),
        agent=storable(reflection.agent, LONGEST_NAME),
        version=release_name(reflection.agent_version or ""),
        outline=outline_of(reflection),
        unread=reflection.unread is not None,
        weight=min(1 / audit.chance, _GREATEST_WEIGHT) if audit else 0,
        troubled=shows_trouble(reflection),
        verdict=reflection.verdict,
        saw_feedback=reflection.feedback is not None,
    )


def _occurrence(turn: TurnRow, sighting: Sighting, sharing: int) -> Occurrence:
    reflection, failure, spent = sighting.reflection, sighting.failure, sighting.reflection.spent
    tokens, cost = (spent.wasted_tokens, spent.wasted_cost_usd or 0) if spent else (0, 0)
    return Occurrence(
        turn=turn.number,
        issue_id=sighting.issue_id,
        dated=turn.dated,
        hour=turn.hour,
        time=turn.time,
        version=turn.version,
        unread=turn.unread,
        weight=turn.weight,
        passed=turn.passed,
        transient=sighting.finding.transient,
        harm=sighting.harm,
        tokens=min(_MOST_WASTED, max(0, tokens)) // sharing,
        cost=min(_MOST_WASTED, max(0, cost)) / sharing,
        tool=sighting.finding.tool,
        error=quote(telling_part(storable(sighting.error, 2000))),
        action=quote(failure.action) if failure and failure.action else None,
        repair=stored_repair(reflection, failure) if failure else None,
        recovered=failure.recovered if failure else None,
        outcome=reflection.outcome,
        forms=stored_forms(failure) if failure else None,
        user=reflection.user_digest and storable(reflection.user_digest, LONGEST_NAME),
        judged_passed=reflection.verdict == "passed",
    )
