"""Whether a fix worked. An issue has regressed exactly when its fix did not."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from afterwit.contracts.issues import Fix, FixVerdict
from afterwit.learning.examiners import AUDIT, EXAMINERS, FEEDBACK, MINING
from afterwit.learning.issues.causes import is_named
from afterwit.learning.issues.merges import Merges
from afterwit.learning.rates import (
    ALL_TIME,
    Measure,
    Sample,
    clear_change,
    describe,
    may_be_hidden,
    measures_of,
    pooled,
)
from afterwit.learning.releases import Releases
from afterwit.learning.window import HOUR, moment_of
from afterwit.store import counts, traffic
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import Counts, IssueRow

# A fix worked if the rate is surely under this share of what it was.
_HALF = 1 / 2
# It did not if the rate is at least that, and surely over this share.
_STRAY = 1 / 10
# Any hour may start a comeback, so one needs more turns than chance gives in all those tries.
_FEWEST_IN_A_COMEBACK = 5
_MOST_RIVALS = 1000
_MOST_NAMED = 3


class FixEvidence:
    """A resolved issue's turns before its fix, and after."""

    def __init__(
        self,
        db: Transaction,
        issue: IssueRow,
        measure: Measure,
        releases: Releases,
        merges: Merges,
        is_hourly: bool = True,
    ) -> None:
        """Where releases decide, `measure` need not be hourly, but a late comeback is then missed."""
        self._is_hourly = is_hourly
        self._db, self._issue, self._releases, self._merges = db, issue, releases, merges
        self._fixed = releases.with_the_fix(issue)
        self._turns_before, self._turns_after = self._split(measure.turns)
        self._before, self._after = (
            side._replace(unjudged=unjudged)
            for side, unjudged in zip(
                self._sides(issue, measure.seen),
                self._split(measure.unjudged, subset=traffic.NO_VERDICT),
                strict=True,
            )
        )
        self.before, self.after = self._before.sample(), self._after.sample()
        # The turns from before the fix leave the window in time.
        kept = msgspec.json.decode(issue.baseline, type=Sample) if issue.baseline else self.before
        if kept.turns > self.before.turns:
            is_alike = kept.examiner == issue.examiner
            self.before = kept if is_alike else Sample(issue.examiner, kept.turns, kept.seen)

    def baseline(self) -> Sample:
        """All that a verdict needs of the turns before, for when they have left the window."""
        return replace(self.before, masked=max(self.before.masked, self._masked[0]))

    @cached_property
    def comeback(self) -> tuple[str, Sample] | None:
        """Where the issue is back, and its turns there."""
        baseline = _or_all_turns(self.before)
        for where, sample in self._parts_after():
            # A policy is exact, so one violation is no stray.
            if self._issue.policy and sample.seen:
                return where, sample
            for each in sample, Sample.of_counts(sample.turns, sample.seen):
                is_common = each.found and (each.rate or 0) >= _HALF * (baseline.rate or 0)
                if is_common and each.bounds()[0] > _STRAY * baseline.share:
                    return where, sample
        return None

    def verdict(self) -> Fix:
        issue = self._issue
        if self.comeback:
            first = next(iter(self._fixed or ()), None)
            had_worked = has_gone(self.before, self._after.where(lambda cell: cell.version == first).sample())
            words = (
                f"The fix worked in {first}, but the issue came back"
                if had_worked
                else "The fix did not work"
            )
            return self._fix("did_not_work", words, *self.comeback)
        if not has_gone(self.before, self.after):
            is_blind = (self.after.turns and not self.after.examined) or may_be_hidden(
                self.before, self.after
            )
            words = "The fix cannot be judged yet" if is_blind else "The fix needs more turns to tell"
            return self._fix("needs_more_turns", words)
        if issue.examiner == AUDIT.name and issue.reported == issue.seen > 0:
            before, after = (
                each._replace(examiner=FEEDBACK).sample() for each in (self._before, self._after)
            )
            if not has_gone(before, after):
                lack = f" It was only ever found with feedback, by which it is {describe(after.published())}."
                return self._fix("needs_more_turns", "The fix needs more turns with feedback", note=lack)
        if masked := self._masked[1]:
            plain = replace(self.after, masked=masked).unmasked()
            if not has_gone(self.before, replace(plain, unjudged=0)) or may_be_hidden(
                self.baseline().unmasked(), plain
            ):
                lack = (
                    f" {masked:,} of those failed with a failed call, a loop or a bad end, which may hide it."
                )
                return self._fix("needs_more_turns", "The fix cannot be judged yet", note=lack)
        if successors := self._successors():
            named = "; ".join(f"{each.issue_id}, “{each.title}”" for each in successors[:_MOST_NAMED])
            words = f"It has stopped, but {issue.tool or 'the agent'} fails as often in a new way"
            if issue.kind in ("cause", "feedback"):
                words = "It may go on under another name, since as many turns now fail for a new reason"
            hint = " If that is the same, merge them." * (successors[0].agent == issue.agent)
            fix = self._fix("needs_more_turns", words, note=f" See {named}.{hint}")
            return fix.model_copy(update={"successors": [each.issue_id for each in successors[:_MOST_NAMED]]})
        return self._fix("worked", "The fix worked" + ", though not in every turn" * (self.after.seen > 0))

    def _fix(
        self,
        verdict: FixVerdict,
        words: str,
        where: str = "after",
        sample: Sample | None = None,
        note: str = "",
    ) -> Fix:
        before, after = self.before.published(), self.after.published()
        shown = describe((sample or self.after).published())
        detail = f"{words}: {describe(before)} before, and {shown} {where}.{note}"
        if (named := self._issue.resolved_in) and not self._releases.has_seen(named):
            known = ", ".join(self._releases.in_order()[-3:])
            detail += f" Release {named} has not been seen; " + (
                f"the latest are {known}." if known else "no turn names one."
            )
        if self._fixed is None and not after.turns:
            detail += " Only the turns that run after the decision count."
        return Fix(verdict=verdict, detail=detail, before=before, after=after)

    def _parts_after(self) -> Iterator[tuple[str, Sample]]:
        """A long time without the issue must not hide its return, in one release or lately."""
        by_release = self._after.split(attrgetter("version"))
        for version in self._releases.in_order():
            if version in by_release and by_release[version].seen:
                yield f"in {version}", by_release[version].sample()
        yield "after", self.after
        examiner, examined, found = self._after.examiner, 0, 0
        by_hour = self._after.split(attrgetter("hour")) if self._is_hourly else {}
        for hour in sorted(by_hour, reverse=True):
            examined += sum(map(examiner.examined_in, by_hour[hour].turns))
            found += sum(map(examiner.examined_in, by_hour[hour].seen))
            if found >= _FEWEST_IN_A_COMEBACK and by_hour[hour].seen:
                lately = replace(Sample.of_counts(max(examined, found), found), examiner=examiner.name)
                yield f"since {moment_of(hour * HOUR):%Y-%m-%d %H:%M} UTC", lately

    @cached_property
    def _masked(self) -> tuple[int, int]:
        """The examined turns before and after whose failure was put down to other trouble, as an outage."""
        issue, examiner, subset = self._issue, self._after.examiner, traffic.FAILED_IN_TROUBLE
        if examiner not in (AUDIT, FEEDBACK):
            return 0, 0
        cells = pooled(issue, traffic.of_agents(self._db, issue.turn_agents, subset))
        before, after = (sum(map(examiner.examined_in, side)) for side in self._split(cells, subset=subset))
        shown = traffic.troubled_with(self._db, self._merges.members(issue.issue_id))
        return before - sum(count for turn, count in shown if examiner.has_examined(turn)), after

    def _successors(self) -> list[IssueRow]:
        """Like issues that have taken its place, since the fix or in the latest release."""
        issue = self._issue
        tool = issue.tool if issue.examiner == MINING.name else None
        others = issue_rows.of_agent(self._db, issue.turn_agent, _kinds_like(issue), tool, _MOST_RIVALS)
        like = {each.issue_id: each for each in others if _is_like(issue, each)}
        seen = counts.of_issues(self._db, like)
        # They may have taken over before it was resolved, so the time that it lasted is what counts.
        last_hour = max((each.hour for each in self._before.seen), default=-math.inf)
        with_turns = {each.version for each in self._turns_after}
        latest = [each for each in self._releases.in_order() if each in with_turns][-1:]
        overall, lately = {}, {}
        for key, other in like.items():
            before, after = self._sides(other, seen[key])
            then = before.where(lambda cell: cell.hour <= last_hour).sample()
            # Once those turns have left the window, only its age tells an old issue from a successor.
            if then.examined or (other.first_seen or math.inf) >= (issue.last_seen or 0) - HOUR:
                overall[key] = then, after.sample()
                lately[key] = then, after.where(lambda cell: cell.version in latest).sample()
        missing = _HALF * _or_all_turns(self.before).share - self.after.share
        return [like[key] for key in _risen_by(missing, overall) or _risen_by(missing, lately)]

    def _sides(self, issue: IssueRow, seen: Sequence[Counts]) -> tuple[Measure, Measure]:
        """Any issue's turns before and after this one's fix, as this one is examined."""
        examiner = EXAMINERS[self._issue.examiner]
        before, after = self._split(seen, self._merges.members(issue.issue_id))
        return Measure(examiner, self._turns_before, before), Measure(examiner, self._turns_after, after)

    def _split(
        self, cells: Sequence[Counts], issue_ids: list[str] | None = None, subset: str = traffic.ALL
    ) -> tuple[list[Counts], list[Counts]]:
        """`cells` count the turns that have one of these issues, or else those of this subset."""
        if self._fixed is not None:
            fixed = set(self._fixed)
            return [each for each in cells if each.version not in fixed], [
                each for each in cells if each.version in fixed
            ]
        at, last_turn = self._issue.resolved_at or 0, self._issue.resolved_after or 0
        before, hour = [each for each in cells if each.hour < at // HOUR], at // HOUR
        after = {(each.version, each.dated, each.hour): replace(each) for each in cells if each.hour >= hour}
        earlier: defaultdict[object, Counts] = defaultdict(Counts)
        examiner, agents = EXAMINERS[self._issue.examiner], self._issue.turn_agents
        alike = traffic.earlier_in_later_hours(self._db, agents, issue_ids, at, last_turn) if after else ()
        for turn, count in alike:
            if examiner.policy and not issue_ids:
                turn.unread = not examiner.applies_to(turn)
            place = turn.version, turn.dated, turn.hour
            if (cell := after.get(place)) and subset in traffic.subsets_of(turn):
                cell.add(turn, -count)
                earlier[place].version, earlier[place].dated, earlier[place].hour = place
                earlier[place].add(turn, count)
        return [*before, *earlier.values()], [each for each in after.values() if each.turns]


def _or_all_turns(sample: Sample) -> Sample:
    """Where no examined turn had it, those that were picked for looking bad show the least that it was."""
    return sample if sample.found else Sample.of_counts(sample.turns, sample.seen)


def judge_fixes(
    db: Transaction, issues: list[IssueRow], releases: dict[str, Releases], merges: Merges
) -> None:
    """Sets the state of resolved issues that may have been seen since."""

    def judge(some: list[IssueRow], hours: int) -> None:
        measures = measures_of(db, some, 0, hours)
        for issue in some:
            evidence = FixEvidence(
                db, issue, measures[issue.issue_id], releases[issue.turn_agent], merges, hours == 1
            )
            issue.recurred, issue.state = (
                evidence.after.seen > 0,
                "regressed" if evidence.comeback else "resolved",
            )

    # Most show in their releases' sums, which are much quicker to read than each hour.
    by_release = {
        each.issue_id: each for each in issues if each.resolved_in and releases[each.turn_agent].first_seen
    }
    judge(list(by_release.values()), ALL_TIME)
    judge([each for each in issues if each.issue_id not in by_release or each.state == "resolved"], 1)


def has_gone(before: Sample, after: Sample) -> bool:
    before = _or_all_turns(before)
    if after.rate is None or before.rate is None or may_be_hidden(before, after):
        return False
    is_sure = after.bounds()[1] < min(_HALF * before.share, before.bounds()[0])
    return is_sure and max(after.rate, after.seen / after.turns) < _HALF * before.rate


def _risen_by(share: float, changes: dict[str, tuple[Sample, Sample]]) -> list[str]:
    """The issues that have together risen by this share of turns, the greatest first; else none."""
    rises = {
        key: now.share - then.share
        for key, (then, now) in changes.items()
        if clear_change(then, now) > 0 or (now.found and not then.found and now.share >= share)
    }
    # An error may differ in every turn. Such rare ones always come and go, so it takes more than there were.
    rare = {
        key: pair
        for key, pair in changes.items()
        if key not in rises and not all(each.found for each in pair)
    }
    if rare:
        then, now = (
            Sample.of_counts(side[0].examined, min(side[0].examined, sum(each.found for each in side)))
            for side in zip(*rare.values(), strict=True)
        )
        if clear_change(then, now) > 0:
            new = [key for key, pair in rare.items() if pair[1].found]
            rises |= dict.fromkeys(new, (now.share - then.share) / len(new))
    return sorted(rises, key=lambda key: -rises[key]) if sum(rises.values()) >= share else []


def _kinds_like(issue: IssueRow) -> list[str]:
    return ["cause", "feedback"] if issue.kind in ("cause", "feedback") else [issue.kind]


def _is_like(issue: IssueRow, other: IssueRow) -> bool:
    """Whether `other` could be the same trouble under another name."""
    if other.issue_id == issue.issue_id:
        return False
    if issue.kind == other.kind == "cause":
        tools, is_same_mode = {issue.tool, other.tool}, issue.failure_mode == other.failure_mode
        if not is_named(issue):
            return is_same_mode or len(tools) == 1
        # A failure with no title could be any, and the same fault can be put in another mode.
        return not is_named(other) or (len(tools - {None}) <= 1 and (is_same_mode or None not in tools))
    if "feedback" in (issue.kind, other.kind):
        return issue.examiner == FEEDBACK.name
    # A tool is the same whichever role calls it.
    is_same_subject = issue.tool == other.tool and (issue.tool is not None or issue.agent == other.agent)
    return is_same_subject and issue.kind in ("failure", "outcome")
