"""Counts turns into issues, within one transaction. A turn can be counted again when more is known of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from afterwit.contracts.reflection import Reflection
from afterwit.contracts.repair import Forms
from afterwit.contracts.turns import Transcript
from afterwit.learning.history import AFTERWIT, Decider
from afterwit.learning.issues.filing import IssueIndex, Sighting, sightings_in
from afterwit.learning.issues.merges import Merges
from afterwit.learning.issues.policies import policies_of
from afterwit.learning.issues.states import refresh
from afterwit.learning.issues.tallies import CountedTurn, TallyChanges, TurnOutcome
from afterwit.learning.lessons.wording.cases import stored_forms, stored_repair
from afterwit.learning.releases import note_releases, release_name
from afterwit.learning.stored_text import outline_of, quote
from afterwit.learning.turns.examples import ExampleKeeper
from afterwit.learning.turns.records import RecordKeeper
from afterwit.learning.turns.searching import session_of, user_of
from afterwit.learning.window import DAY, HOUR, time_of
from afterwit.mining import has_failed, shows_trouble
from afterwit.mining.repairs.formats import telling_part
from afterwit.store import counts, history, transcripts, turns
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import LONGEST_NAME, Occurrence, TurnRow
from afterwit.store.state import StoreState
from afterwit.store.traffic import TrafficChanges, was_examined_by
from afterwit.text.plain import storable

# No turn wastes more, no audit stands for more turns, and sums of these fit their columns.
_MOST_WASTED = 10**9
_GREATEST_WEIGHT = 10**6
# More than a batch adds, and few enough that it stays quick.
_MOST_EXPIRED = 10_000


class TurnCounter:
    def __init__(self, db: Transaction, state: StoreState, now: float) -> None:
        self.db = db
        self.now = now
        self.records = RecordKeeper(db)
        self.counted: list[CountedTurn] = []
        self.sightings: list[Sighting] = []
        """Also those of repeated turns, whose judgment may be better than the stored one."""
        self.worked: list[tuple[TurnRow, dict[str, Forms]]] = []
        self.expired = 0
        self._state = state
        # A backlog or an old file is judged as it would have been live.
        self._newest = state["newest_turn"]
        self._examples = ExampleKeeper(db)
        self._index = IssueIndex(db)
        self._merges = Merges(db)
        self._tallies = TallyChanges(self._merges)
        self._traffic = TrafficChanges()
        self._times: defaultdict[str, list[float]] = defaultdict(list)
        self._reordered: set[str] = set()

    def add(
        self,
        reflections: Sequence[Reflection],
        trials_of: Callable[[Reflection, float | None], list[str]],
        whole: Mapping[str, Transcript],
    ) -> Counter[str]:
        """`whole` is by reflection id. Returns how many were `counted`, `clean`, `repeated` or `grown`."""
        digests = [turns.digest_of_turn(each.reflection_id) for each in reflections]
        longest: dict[int, Reflection] = {}
        for digest, reflection in zip(digests, reflections, strict=True):
            if digest not in longest or _has_grown(longest[digest], reflection):
                longest[digest] = reflection
        known = turns.by_digest(self.db, longest)
        if len(known) < len(longest) and self._expire():
            known = turns.by_digest(self.db, longest)
        grown = self._learn_again(
            [(turn, longest[turn.digest]) for turn in known.values() if turn.outline], whole
        )
        sightings, number = self._look_up(reflections), last_turn(self.db, self._state) + 1
        results: Counter[str] = Counter()
        new: list[TurnRow] = []
        occurrences: list[Occurrence] = []
        for digest, reflection, found in zip(digests, reflections, sightings, strict=True):
            if is_longest := longest.get(digest) is reflection:
                del longest[digest]
            if is_longest and digest in grown:
                results["grown"] += 1
                continue
            is_new = is_longest and digest not in known
            is_clean = not (found or reflection.lessons.shown or reflection.lessons.withheld)
            results["clean" if is_clean else "counted" if is_new else "repeated"] += 1
            if not is_new:
                filed = ((self._index.issue_of(each), each) for each in found)
                self.sightings += (replace(each, issue_id=issue.issue_id) for issue, each in filed if issue)
                continue
            new.append(turn := turn_row(reflection, number + len(new), digest, self.now))
            self._newest = max(self._newest, min(turn.time or 0, self.now))
            # A trial's evidence outlasts the window, so a turn that may have left it would count twice.
            if turn.time is None or turn.hour >= self._state["first_hour"]:
                turn.trials = ",".join(trials_of(reflection, turn.time)) or None
            occurrences += self._count(turn, reflection, found, None)
            self._offer(turn, reflection, whole)
            self.worked.append((turn, reflection.worked))
        turns.add(self.db, new)
        self._state["last_turn"] = number - 1 + len(new)
        self._save(occurrences)
        self._reordered |= note_releases(self.db, new, self.now)
        return results

    def count_again(self, changed: Sequence[tuple[TurnRow, Reflection]]) -> None:
        """Takes stored turns, each as its row and its reflection are now to be, and saves the rows."""
        if not changed:
            return
        sightings = self._look_up([reflection for _, reflection in changed])
        stored = turns.by_digest(self.db, (turn.digest for turn, _ in changed))
        numbers = [turn.number for turn, _ in changed]
        earlier: defaultdict[int, dict[str, Occurrence]] = defaultdict(dict)
        for each in counts.occurrences_in(self.db, numbers):
            earlier[each.turn][each.issue_id] = each
        counts.remove_occurrences(self.db, numbers)
        occurrences: list[Occurrence] = []
        for (turn, reflection), found in zip(changed, sightings, strict=True):
            self._tallies.add(earlier[turn.number].values(), -1)
            self._traffic.add(stored[turn.digest], -1)
            before = TurnOutcome(stored[turn.digest], set(earlier[turn.number]))
            occurrences += self._count(turn, reflection, found, before)
        for each in occurrences:
            # A turn's outline lacks the request that its repair was checked against.
            each.repair = earlier[each.turn].get(each.issue_id, each).repair or each.repair
        turns.save(self.db, [turn for turn, _ in changed])
        self._save(occurrences)

    def finish(self) -> None:
        """Saves the counts, and brings issues up to date."""
        self._state["newest_turn"] = self._newest
        self._traffic.save(self.db)
        touched = self._tallies.save(self.db)
        agents = {each.after.turn.agent for each in self.counted}
        touched.update(issue_rows.fixes_in_doubt(self.db, agents, self._reordered))
        new_examples, former_examples = self._examples.save(self.records.transcripts)
        self.records.save(new_examples)
        dated = [each for each in self.counted if each.after.turn.dated]
        issues = refresh(self.db, self._state, self.now, touched, self._times, dated)
        gone = (issue.issue_id for issue in issues if not issue.seen)
        self.records.release([*former_examples, *issue_rows.remove_undecided(self.db, gone)])
        self.records.drop_unused()

    def _expire(self) -> int:
        """Only a new turn calls for it, so that a store which is merely looked at keeps all that it has."""
        self._state["last_turn"] = last_turn(self.db, self._state)
        start = self.now - self._state.rules.window_days * DAY
        expired, occurrences = turns.take_expired(self.db, start, _MOST_EXPIRED)
        for turn in expired:
            if turn.trace:  # Version 1 kept no traffic.
                self._traffic.add(turn, -1)
        for _, of_turn in groupby(sorted(occurrences, key=attrgetter("turn")), attrgetter("turn")):
            self._tallies.add(of_turn, -1)
        hours = (turn.hour + 1 for turn in expired if turn.trials and turn.dated)
        self._state["first_hour"] = max([self._state["first_hour"], *hours])
        self.records.release(turn.digest for turn in expired)
        self.expired += len(expired)
        return len(expired)

    def _learn_again(
        self, pairs: list[tuple[TurnRow, Reflection]], whole: Mapping[str, Transcript]
    ) -> set[int]:
        """Takes what is new in repeated turns. Returns those that have grown since they were learned."""
        grown, identified, completed = [], [], []
        for turn, reflection in pairs:
            stored = _read_extent(turn.outline)
            if _has_grown(stored, reflection):
                # Its late feedback is joined to it again.
                row = turn_row(reflection, turn.number, turn.digest, turn.learned)
                grown.append((replace(row, trials=turn.trials), reflection))
                continue
            if (turn.user, turn.session) != (ids := _with_ids(turn, reflection)):
                turn.user, turn.session = ids
                identified.append(turn)
            if reflection.reflection_id in whole and not _has_grown(reflection, stored):
                completed.append((turn, reflection))
        turns.save(self.db, identified)
        is_whole = transcripts.present(self.db, (turn.digest for turn, _ in completed))
        records = self.records.records_of(turn for turn, _ in completed if turn.digest not in is_whole)
        for turn, reflection in completed:
            if record := records.get(turn.digest):
                self._offer(turn, record.model_copy(update={"excerpt": reflection.excerpt}), whole)
        self.records.outdate(digests := {turn.digest for turn, _ in grown})
        self.count_again(grown)
        for turn, reflection in grown:
            self._offer(turn, reflection, whole)
        self._reordered |= note_releases(self.db, [turn for turn, _ in grown], self.now)
        return digests

    def _offer(self, turn: TurnRow, reflection: Reflection, whole: Mapping[str, Transcript]) -> None:
        self.records.offer(turn, reflection)
        if transcript := whole.get(reflection.reflection_id):
            self.records.transcripts[turn.digest] = transcript

    def _look_up(self, reflections: Sequence[Reflection]) -> list[list[Sighting]]:
        sightings = list(map(sightings_in, reflections))
        self._index.look_up(list(chain.from_iterable(sightings)))
        return sightings

    def _count(
        self, turn: TurnRow, reflection: Reflection, found: list[Sighting], before: TurnOutcome | None
    ) -> list[Occurrence]:
        """Sets the turn's outcome, and returns its occurrences. `before` has only its own issues."""
        had = before.issue_ids if before else set()
        before = before and TurnOutcome(before.turn, self._with_heads(had))
        self.records.index(turn, reflection)
        turn.failed = bool(found) or has_failed(reflection)
        turn.passed = reflection.feedback.passed if reflection.feedback else None
        self._traffic.add(turn)
        occurrences = self._file(turn, found, had) if found or had else []
        issue_ids = self._with_heads({each.issue_id for each in occurrences})
        # The row of a turn is read afresh each time that it is counted again, so this one stays as it is.
        self.counted.append(CountedTurn(self._newest, before, TurnOutcome(turn, issue_ids)))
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
                self._examples.add(turn, sighting)
        for issue_id in had - filed.keys():
            self._examples.withdraw(turn, issue_id)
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


class _Extent(msgspec.Struct):
    """Of a turn's outline."""

    outcome: str
    events: int | None = None
    tool_calls: int = 0


_read_extent = msgspec.json.Decoder(_Extent).decode


def _has_grown(old: Reflection | _Extent, new: Reflection | _Extent) -> bool:
    """A turn has the id of its first event, so a log that is still being written gives it again, longer."""
    if old.events and new.events:
        # A log that stops at a failed call is given an end, which the reply then replaces.
        return (new.events, new.outcome == "replied") > (old.events, old.outcome == "replied")
    return (new.tool_calls, new.outcome != "incomplete") > (old.tool_calls, old.outcome != "incomplete")


def _with_ids(turn: TurnRow, reflection: Reflection) -> tuple[int | None, int | None]:
    """An earlier release kept no user."""
    return turn.user or user_of(reflection), turn.session or session_of(reflection)


def turn_row(reflection: Reflection, number: int, digest: int, learned: float) -> TurnRow:
    # A model that could not tell has examined nothing.
    audit = None if reflection.verdict == "unclear" else reflection.audit
    # Unlike an outage, a refusal may pick out the faulty turns.
    was_asked = reflection.usage and (reflection.usage.input_tokens or reflection.usage.unanswered)
    time = time_of(reflection.timestamp, learned)
    return TurnRow(
        number=number,
        digest=digest,
        dated=time is not None,
        hour=int((time or learned) // HOUR),
        time=time,
        learned=learned,
        listed_at=time or learned,
        trace=turns.digest_of_trace(reflection.telemetry_ref.trace_id),
        user=user_of(reflection),
        session=session_of(reflection),
        turn_id=reflection.turn_id and storable(reflection.turn_id),
        agent=storable(reflection.agent, LONGEST_NAME),
        version=release_name(reflection.agent_version or ""),
        outline=outline_of(reflection),
        unread=reflection.unread is not None,
        weight=min(1 / audit.chance, _GREATEST_WEIGHT) if audit else 0,
        troubled=shows_trouble(reflection),
        policies=policies_of(reflection)
        if reflection.policies_checked or reflection.policies_unchecked
        else None,
        verdict=reflection.verdict or ("unclear" if was_asked else None),
        saw_feedback=reflection.feedback is not None,
    )


def _occurrence(turn: TurnRow, sighting: Sighting, sharing: int) -> Occurrence:
    reflection, failure, spent = sighting.reflection, sighting.failure, sighting.reflection.spent
    finding = sighting.finding
    tokens, cost = (spent.wasted_tokens, spent.wasted_cost_usd or 0) if spent else (0, 0)
    return Occurrence(
        turn=turn.number,
        issue_id=sighting.issue_id,
        dated=turn.dated,
        hour=turn.hour,
        time=turn.time,
        version=turn.version,
        unread=not was_examined_by(turn.policies, finding.signature) if finding.policy else turn.unread,
        weight=turn.weight,
        passed=turn.passed,
        transient=finding.transient,
        harm=sighting.harm,
        tokens=min(_MOST_WASTED, max(0, tokens)) // sharing,
        cost=min(_MOST_WASTED, max(0, cost)) / sharing,
        tool=finding.tool,
        error=quote(telling_part(storable(sighting.error, 2000))),
        action=quote(failure.action) if failure and failure.action else None,
        repair=stored_repair(reflection, failure) if failure else None,
        recovered=failure.recovered if failure else None,
        outcome=reflection.outcome,
        forms=stored_forms(failure) if failure else None,
        user=reflection.user_digest and storable(reflection.user_digest, LONGEST_NAME),
        judged_passed=reflection.verdict == "passed",
    )
