"""Counts turns into issues, within one transaction. A turn can be counted again when more is known of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from afterwit.contracts.reflection import Failure, Reflection
from afterwit.learning.history import AFTERWIT
from afterwit.learning.issues.escalation import Step
from afterwit.learning.issues.filing import LONGEST_NAME, IssueIndex, Merges
from afterwit.learning.issues.findings import Finding, findings_of
from afterwit.learning.issues.states import refresh
from afterwit.learning.issues.stored_repairs import stored_repair
from afterwit.learning.issues.tallies import TallyChanges
from afterwit.learning.stored_text import outline_of, quote
from afterwit.learning.turns.examples import ExampleKeeper, Sighting
from afterwit.learning.window import Window
from afterwit.mining import has_failed
from afterwit.mining.repairs.hints import telling_part
from afterwit.store import counts, rows, turns
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import Row
from afterwit.store.state import StoreState
from afterwit.text.plain import plain_line, storable

# No turn wastes more, and sums of it fit their columns.
_MOST_WASTED = 10**9


class TurnOutcome(NamedTuple):
    """What a turn counted as: its issues, whether it failed in any way, and what feedback said."""

    issue_ids: set[str]
    failed: bool
    passed: bool | None


class CountedTurn(NamedTuple):
    """`before` is None for a turn that is counted for the first time."""

    row: Row
    before: TurnOutcome | None
    after: TurnOutcome


class TurnCounter:
    def __init__(self, db: Transaction, state: StoreState, now: float) -> None:
        self.db = db
        self.now = now
        self.window = Window(state, now)
        self.examples = ExampleKeeper(db)
        self.counted: list[CountedTurn] = []
        self.sightings: list[Sighting] = []
        """Also those of repeated turns, whose judgment may be better than the stored one."""
        self._state = state
        self._index = IssueIndex(db)
        self._merges = Merges(db)
        self._tallies = TallyChanges(self._merges)
        self._times: defaultdict[str, list[float | None]] = defaultdict(list)
        self._released: set[str] = set()
        self._steps: list[Step] = []

    def add(
        self, reflections: Sequence[Reflection], trials_of: Callable[[Reflection, float | None], list[str]]
    ) -> Counter[str]:
        """Returns how many were `counted`, `clean`, `repeated` or `too_old`."""
        digests = [turns.digest_of_turn(each.reflection_id) for each in reflections]
        findings = [findings_of(each) for each in reflections]
        known, number = turns.known(self.db, digests), turns.next_number(self.db)
        self._index.look_up(finding for found in findings for finding in found)
        results: Counter[str] = Counter()
        new: list[tuple[Row, Reflection]] = []
        occurrences: list[Row] = []
        for digest, reflection, found in zip(digests, reflections, findings, strict=True):
            time = self.window.time_of(reflection.timestamp)
            slot = self.window.admit(time)
            result = "too_old" if slot is None else "repeated" if digest in known else "counted"
            results[
                result if found or reflection.lessons.shown or reflection.lessons.withheld else "clean"
            ] += 1
            if slot is None or digest in known:
                filed = ((self._index.issue_of(finding), finding) for finding in found)
                self.sightings += (Sighting(issue, reflection, finding) for issue, finding in filed if issue)
                continue
            known.add(digest)
            trials = trials_of(reflection, time)
            row = {
                "dated": slot.dated,
                "hour": slot.hour,
                "number": number + len(new),
                "digest": digest,
                "time": time,
                "trace": trace_digest(reflection.telemetry_ref.trace_id),
                "turn_id": reflection.turn_id and storable(reflection.turn_id),
                "agent": storable(reflection.agent, LONGEST_NAME),
                "outline": outline_of(reflection),
                "trials": ",".join(trials) or None,
            }
            occurrences += self._count(row, reflection, found, None)
            self.examples.offer(row, reflection)
            new.append((row, reflection))
        turns.add(self.db, [row for row, _ in new])
        self._save(occurrences)
        self._count_traffic(new)
        return results

    def count_again(self, changed: Sequence[tuple[Row, Reflection]]) -> None:
        """Takes stored turns, each with its reflection as it now stands, and saves their rows."""
        findings = [findings_of(reflection) for _, reflection in changed]
        self._index.look_up(finding for found in findings for finding in found)
        numbers = [row["number"] for row, _ in changed]
        earlier = defaultdict(list)
        for each in counts.occurrences_in(self.db, numbers):
            earlier[each["turn"]].append(each)
        counts.remove_occurrences(self.db, numbers)
        occurrences: list[Row] = []
        for (row, reflection), found in zip(changed, findings, strict=True):
            self._tallies.add(earlier[row["number"]], -1)
            occurrences += self._count(
                row, reflection, found, {each["issue_id"] for each in earlier[row["number"]]}
            )
        columns = "number", "critique", "word", "failed", "passed", "awaiting"
        turns.change(self.db, [{name: row[name] for name in columns} for row, _ in changed])
        turns.rank_last(self.db, [row["digest"] for row, _ in changed])
        # A turn's outline lacks the request that its repair was stored with.
        repairs = {
            (each["turn"], each["issue_id"]): each["repair"] for some in earlier.values() for each in some
        }
        for each in occurrences:
            each["repair"] = repairs.get((each["turn"], each["issue_id"])) or each["repair"]
        self._save(occurrences)

    def finish(self) -> dict[str, Row]:
        """Slides the window and brings issues up to date. Returns those that it touched and that remain."""
        touched = self._tallies.save(self.db) | self._times.keys()
        for first in self.window.slide():
            lessened, unranked = counts.forget_before(self.db, *first)
            touched |= lessened
            self.examples.release(unranked)
        touched.update(issue_rows.resolved_in_a_release(self.db, self._released))
        first_hour = int(self._state["first_hour"])
        self.examples.save(first_hour)
        turns.set_passed(self.db, {row["digest"]: row["passed"] for row, before, _ in self.counted if before})
        steps = [step for step in self._steps if step.hour >= first_hour]
        issues = refresh(self.db, self._state, self.now, touched, self._times, steps)
        removed, examples = issue_rows.remove_undecided(
            self.db, (key for key in issues if not issues[key]["seen"])
        )
        self.examples.release(examples)
        self.examples.drop_unused_records()
        return {key: row for key, row in issues.items() if key not in removed}

    def _count(
        self, row: Row, reflection: Reflection, found: list[Finding], had: set[str] | None
    ) -> list[Row]:
        """Sets the row's outcome, and returns its occurrences. `had` is its issues, if counted before."""
        before = None if had is None else TurnOutcome(self._with_heads(had), row["failed"], row["passed"])
        row["failed"] = bool(found) or has_failed(reflection)
        row["passed"] = reflection.feedback and reflection.feedback.passed
        occurrences = self._file(row, reflection, found, had or set()) if found or had else []
        issue_ids = self._with_heads({each["issue_id"] for each in occurrences})
        self.counted.append(CountedTurn(row, before, TurnOutcome(issue_ids, row["failed"], row["passed"])))
        if row["dated"]:
            moved = issue_ids ^ before.issue_ids if before else issue_ids
            moves = {key: 1 if key in issue_ids else -1 for key in moved}
            self._steps.append(Step(self.window.newest, row["hour"], row["agent"], before is None, moves))
        return occurrences

    def _file(self, row: Row, reflection: Reflection, found: list[Finding], had: set[str]) -> list[Row]:
        filed: dict[str, Finding] = {}
        for finding in sorted(found, key=lambda each: each.harm):
            filed[self._index.file(finding, row["agent"])] = finding
        occurrences = [_occurrence(row, reflection, *each, len(filed)) for each in filed.items()]
        self._tallies.add(occurrences)
        for issue_id, finding in filed.items():
            self.sightings.append(sighting := Sighting(issue_id, reflection, finding))
            if issue_id not in had or row.get("critique"):
                self.examples.add(row, sighting, version_of(reflection))
        for issue_id in had - filed.keys():
            self.examples.withdraw(row, issue_id)
        for issue_id in self._with_heads(filed.keys() - had):
            self._times[issue_id].append(row["time"])
        return occurrences

    def _with_heads(self, issue_ids: set[str]) -> set[str]:
        return issue_ids and issue_ids | set(map(self._merges.head, issue_ids))

    def _save(self, occurrences: list[Row]) -> None:
        opening = {"at": self.now, "who": AFTERWIT, "action": "opened"}
        issue_rows.add_history(self.db, [opening | {"issue_id": each} for each in self._index.save()])
        counts.add_occurrences(self.db, occurrences)

    def _count_traffic(self, new: list[tuple[Row, Reflection]]) -> None:
        traffic: Counter[tuple[str, str, bool, int]] = Counter()
        first_seen: dict[tuple[str, str], float] = {}
        for row, reflection in new:
            release = row["agent"], version_of(reflection)
            traffic[*release, row["dated"], row["hour"]] += 1
            if release[1]:
                time = self.now if row["time"] is None else row["time"]
                first_seen[release] = min(time, first_seen.get(release, time))
        names = "agent", "version", "dated", "hour", "turns"
        counts.add_to_traffic(
            self.db, [dict(zip(names, (*key, n), strict=True)) for key, n in traffic.items()]
        )
        self._released |= counts.note_releases(self.db, first_seen)


def trace_digest(trace_id: str) -> int:
    return rows.digest_of(storable(trace_id))


def version_of(reflection: Reflection) -> str:
    return release_name(reflection.agent_version) if reflection.agent_version else ""


@lru_cache(maxsize=256)
def release_name(version: str) -> str:
    return plain_line(version[:LONGEST_NAME])


def _occurrence(row: Row, reflection: Reflection, issue_id: str, finding: Finding, sharing: int) -> Row:
    failure = finding.origin if isinstance(finding.origin, Failure) else None
    spent = reflection.spent
    tokens, cost = (spent.wasted_tokens, spent.wasted_cost_usd or 0) if spent else (0, 0)
    return {name: row[name] for name in ("dated", "hour", "time", "passed")} | {
        "turn": row["number"],
        "issue_id": issue_id,
        "version": version_of(reflection),
        "transient": finding.transient,
        "harm": finding.harm,
        "tokens": min(_MOST_WASTED, max(0, tokens)) // sharing,
        "cost": min(_MOST_WASTED, max(0, cost)) / sharing,
        "error": quote(telling_part(storable(finding.error, 2000))),
        "action": quote(failure.action) if failure and failure.action else None,
        "repair": failure and stored_repair(reflection, failure),
        "recovered": failure.recovered if failure else None,
        "outcome": reflection.outcome,
    }
