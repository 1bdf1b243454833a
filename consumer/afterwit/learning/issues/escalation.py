"""Whether issues escalate, among the turns that were examined for them.

A batch is gone through turn by turn, so that no escalation is missed within it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from afterwit.learning.examiners import EXAMINERS, Examiner
from afterwit.learning.issues.tallies import CountedTurn
from afterwit.learning.rates import Z_99, Sample
from afterwit.learning.window import DAY, HOUR
from afterwit.store import counts, traffic
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow, Tally

# An issue escalates when its rate in one of these last spans is surely a multiple of its rate before.
_RECENT_HOURS = (2, 24)
_FACTOR = 2
_FEWEST_TURNS = 10


class Escalations(NamedTuple):
    lasting: set[str]
    begun: Counter[str]


class _Hours:
    """The examined, dated turns of an issue or an agent: how many in all, and in each of the latest hours."""

    def __init__(self, by_hour: dict[int, int]) -> None:
        self.total = sum(by_hour.values())
        self._by_hour = defaultdict(int, by_hour)

    def add(self, hour: int, turns: int) -> None:
        self.total += turns
        self._by_hour[hour] += turns

    def since(self, first_hour: int) -> int:
        return sum(turns for hour, turns in self._by_hour.items() if hour >= first_hour)


def escalations(
    db: Transaction,
    issues: Sequence[IssueRow],
    sums: Mapping[str, Sequence[Tally]],
    counted: Sequence[CountedTurn],
    newest: float,
) -> Escalations:
    """`counted` are the batch's dated turns, which are stored already. Keeps `escalated_at` current."""
    found = Escalations(set(), Counter())
    first_hour = int((counted[0].newest if counted else newest) // HOUR) - max(_RECENT_HOURS) + 1
    for examiner in map(EXAMINERS.__getitem__, {issue.examiner for issue in issues}):
        own = {issue.issue_id: issue for issue in issues if issue.examiner == examiner.name}
        totals = {key: sum(examiner.examined_in(row) for row in sums[key] if row.dated) for key in own}
        common = (key for key in own if totals[key] >= _FEWEST_TURNS)
        seen = {}
        for key, hours in counts.hours_since(db, common, examiner.column, first_hour).items():
            if (recent := sum(hours.values())) >= _FEWEST_TURNS:
                seen[key] = _Hours(hours | {first_hour - 1: totals[key] - recent})
        if seen:
            agents = traffic.hours_since(
                db,
                {agent for key in seen for agent in own[key].turn_agents},
                examiner.column,
                first_hour,
                examiner.policy,
            )
            turns = defaultdict(lambda: _Hours({}), {agent: _Hours(each) for agent, each in agents.items()})
            _Replay(examiner, own, seen, turns, found).run(counted, newest)
    return found


class _Replay(NamedTuple):
    """Takes a batch's turns off the stored counts, and puts them back one by one."""

    examiner: Examiner
    issues: Mapping[str, IssueRow]
    seen: Mapping[str, _Hours]
    turns: Mapping[str, _Hours]
    found: Escalations

    def run(self, counted: Sequence[CountedTurn], newest: float) -> None:
        lasting = self.found.lasting
        lasting.update(key for key in self.seen if self.issues[key].state == "escalating")
        for step in counted:
            self._count(step, -1)
        for step, following in zip(counted, [*counted[1:], None], strict=False):
            ends_an_hour = following and following.newest // HOUR > step.newest // HOUR
            moved = self._count(step, 1)
            self._judge(moved | (lasting & self.seen.keys()) if ends_an_hour else moved, step.newest)
        self._judge(set(self.seen), newest)

    def _count(self, step: CountedTurn, sign: int) -> set[str]:
        moved: set[str] = set()
        for outcome, change in (step.before, -sign), (step.after, sign):
            if outcome and self.examiner.has_examined(turn := outcome.turn):
                self.turns[turn.agent].add(turn.hour, change)
                for key in filter(self.seen.__contains__, outcome.issue_ids):
                    self.seen[key].add(turn.hour, change)
                    moved.add(key)
        return moved

    def _judge(self, keys: set[str], time: float) -> None:
        for key in keys:
            issue = self.issues[key]
            agents = [self.turns[agent] for agent in issue.turn_agents]
            if not _escalates(self.seen[key], agents, int(time // HOUR)):
                self.found.lasting.discard(key)
                continue
            self.found.lasting.add(key)
            # A rate that hovers at the threshold is one escalation.
            self.found.begun[key] += time - (issue.escalated_at or 0) >= DAY
            issue.escalated_at = time


def _escalates(issue: _Hours, agents: list[_Hours], hour: int) -> bool:
    for span in _RECENT_HOURS:
        seen = issue.since(hour - span + 1)
        # One that has only just begun is new, which says as much.
        if _FEWEST_TURNS <= seen < issue.total:
            turns, seen_earlier = sum(each.since(hour - span + 1) for each in agents), issue.total - seen
            all_turns = sum(each.total for each in agents)
            recent = Sample.of_counts(max(turns, seen), seen)
            earlier = Sample.of_counts(max(all_turns - turns, seen_earlier), seen_earlier)
            if recent.bounds(Z_99)[0] > max(earlier.bounds(Z_99)[1], _FACTOR * earlier.share):
                return True
    return False
