"""Whether issues escalate. A batch is gone through turn by turn, so that none is missed within it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from afterwit.learning.rates import rate_of
from afterwit.learning.window import DAY, HOUR
from afterwit.store import counts
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow

# An issue escalates when its rate in one of these last spans is surely a multiple of its rate before.
_RECENT_HOURS = (2, 24)
_FACTOR = 2
_FEWEST_TURNS = 10
_Z_99 = 2.58


class Step(NamedTuple):
    """What counting a dated turn added to its hour, and the newest turn time that was known by then."""

    newest: float
    hour: int
    agent: str
    is_new: bool
    issues: Mapping[str, int]


class Escalations(NamedTuple):
    lasting: set[str]
    begun: Counter[str]


class _Hours:
    """The dated turns of an issue or an agent: how many in all, and in each of the latest hours."""

    def __init__(self, total: int, by_hour: dict[int, int]) -> None:
        self.total = total
        self._by_hour = defaultdict(int, by_hour)

    def add(self, hour: int, turns: int) -> None:
        self.total += turns
        self._by_hour[hour] += turns

    def since(self, first_hour: int) -> int:
        return sum(turns for hour, turns in self._by_hour.items() if hour >= first_hour)


def escalations(
    db: Transaction,
    issues: Mapping[str, IssueRow],
    dated: Mapping[str, int],
    steps: Sequence[Step],
    newest: float,
) -> Escalations:
    """`dated` has the dated turns of each issue that may escalate. Keeps their `escalated_at` current."""
    first_hour = int((steps[0].newest if steps else newest) // HOUR) - max(_RECENT_HOURS) + 1
    recent = counts.seen_since(db, (key for key in dated if dated[key] >= _FEWEST_TURNS), first_hour)
    seen = {
        key: _Hours(dated[key], hours)
        for key, hours in recent.items()
        if sum(hours.values()) >= _FEWEST_TURNS
    }
    agents = {issues[key].turn_agent for key in seen}
    traffic = {agent: _Hours(*each) for agent, each in counts.turns_since(db, agents, first_hour).items()}
    seen = {key: hours for key, hours in seen.items() if issues[key].turn_agent in traffic}
    found = Escalations({key for key in seen if issues[key].state == "escalating"}, Counter())

    def count(step: Step, sign: int) -> None:
        if step.agent in traffic:
            traffic[step.agent].add(step.hour, sign * step.is_new)
        for key in step.issues.keys() & seen.keys():
            seen[key].add(step.hour, sign * step.issues[key])

    def judge(keys: set[str], time: float) -> None:
        for key in keys:
            issue = issues[key]
            if not _escalates(seen[key], traffic[issue.turn_agent], int(time // HOUR)):
                found.lasting.discard(key)
                continue
            found.lasting.add(key)
            # A rate that hovers at the threshold is one escalation.
            found.begun[key] += time - (issue.escalated_at or 0) >= DAY
            issue.escalated_at = time

    if not seen:
        return found
    for step in steps:
        count(step, -1)
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        count(step, 1)
        ends_an_hour = following and following.newest // HOUR > step.newest // HOUR
        judge(step.issues.keys() & seen.keys() | (found.lasting if ends_an_hour else set()), step.newest)
    judge(set(seen), newest)
    return found


def _escalates(issue: _Hours, agent: _Hours, hour: int) -> bool:
    for span in _RECENT_HOURS:
        seen = issue.since(hour - span + 1)
        # One that has only just begun is new, which says as much.
        if _FEWEST_TURNS <= seen < issue.total:
            turns = agent.since(hour - span + 1)
            recent = rate_of(turns, seen, _Z_99)
            earlier = rate_of(agent.total - turns, issue.total - seen, _Z_99)
            if recent.interval[0] > max(earlier.interval[1], _FACTOR * (earlier.rate or 0)):
                return True
    return False
