"""Keeps a fix fixed: a check of a test run for resolved issues."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from afterwit.contracts.reflection import Reflection
from afterwit.learning.issues.catalog import find
from afterwit.learning.issues.causes import is_named
from afterwit.learning.issues.filing import IssueIndex, sightings_in
from afterwit.learning.issues.merges import Merges
from afterwit.mining.signatures.recipe import signature_of
from afterwit.mining.violations import UNCHECKED_BECAUSE
from afterwit.store import issues as issue_rows
from afterwit.store import traffic
from afterwit.store.database import Store

_TRACES_NAMED = 5


@dataclass
class Found:
    """A resolved issue that is in the checked turns, or with no `issue_id` a new one."""

    issue_id: str | None
    agent: str
    title: str
    tool: str | None
    resolved_in: str | None
    seen: int = 0
    trace_ids: list[str] = field(default_factory=list)
    error: str = ""


class Check:
    """Looks for resolved issues in a test run's turns, whatever their release, and notes its blind spots.

    An issue that has regressed was resolved too. `only` names one issue to look for instead, in any state.
    """

    def __init__(self, store: Store, new_too: bool, only: str | None = None) -> None:
        self.found: dict[tuple[str, str], Found] = {}
        self.turns: Counter[str] = Counter()
        self.given_policies: set[str] = set()
        self._store = store
        self._new_too = new_too
        self._unread: Counter[str] = Counter()
        self._unjudged: Counter[str] = Counter()
        self._untitled: Counter[str] = Counter()
        self._without_feedback: Counter[str] = Counter()
        with store.reading() as db:
            self._resolved = [find(db, only)] if only else issue_rows.resolved(db)
            self._known_agents = {*traffic.turns_by_agent(db), *issue_rows.agents(db)}
            merges = Merges(db)
            members = issue_rows.by_id(db, merges.merged()).values()
        heads = {each.issue_id for each in self._resolved}
        parts = [*self._resolved, *(each for each in members if merges.head(each.issue_id) in heads)]
        self.causes = [each for each in parts if each.kind == "cause"]
        """The resolved issues that only a model can see."""
        self.agents_for_the_model = {each.turn_agent for each in self.causes}
        self._reported = [each for each in parts if each.kind == "feedback"]
        self._policies = [each for each in parts if each.policy]
        self._unchecked: Counter[tuple[str, str, str]] = Counter()

    def add(self, reflections: Sequence[Reflection]) -> None:
        for each in reflections:
            self.turns[each.agent] += 1
            self._without_feedback[each.agent] += each.feedback is None
            if each.unread:
                self._unread[each.agent] += 1
            elif each.agent in self.agents_for_the_model and each.verdict not in ("passed", "failed"):
                self._unjudged[each.agent] += 1
            self._unchecked.update(self._missed_policies(each))
        sightings = [each for reflection in reflections for each in sightings_in(reflection)]
        with self._store.reading() as db:
            index, merges = IssueIndex(db), Merges(db)
            index.look_up(sightings)
        resolved = {each.issue_id: each for each in self._resolved}
        for sighting in sightings:
            finding, stored = sighting.finding, index.issue_of(sighting)
            if finding.kind == "cause" and finding.signature == signature_of(
                finding.name or "", finding.tool or ""
            ):
                self._untitled[sighting.reflection.agent] += 1
            if stored and (issue := resolved.get(merges.head(stored.issue_id))):
                found = Found(issue.issue_id, issue.agent, issue.title, issue.tool, issue.resolved_in)
            elif self._new_too and not stored:
                found = Found(None, finding.agent, finding.title, finding.tool, None)
            else:
                continue
            found = self.found.setdefault((found.agent, found.issue_id or finding.signature), found)
            found.seen, found.error = found.seen + 1, sighting.error
            found.trace_ids = [*found.trace_ids, sighting.reflection.telemetry_ref.trace_id][:_TRACES_NAMED]

    def _missed_policies(self, reflection: Reflection) -> Iterator[tuple[str, str, str]]:
        """The agent, the policy and the reason, for each resolved policy that did not examine this turn."""
        for issue in self._policies:
            if issue.turn_agent != reflection.agent or issue.policy in reflection.policies_checked:
                continue
            own = next((each for each in reflection.policies_unchecked if each.policy == issue.policy), None)
            if own:
                yield reflection.agent, own.policy, UNCHECKED_BECAUSE.get(own.reason, own.reason)
            # A role's policy has nothing to say of a turn in which that role made no call.
            elif issue.agent == issue.turn_agent or issue.policy not in self.given_policies:
                yield reflection.agent, issue.policy or "", "no --policies file holds it for this agent"

    def unknown_agents(self) -> list[str]:
        return sorted(self.turns.keys() - self._known_agents)

    def blind_spots(self, has_model: bool) -> Iterator[str]:
        """Why finding nothing would prove nothing."""
        if not self.turns:
            yield "the files hold no turn"
        elif self._known_agents.isdisjoint(self.turns):
            yield "none of these agents is in the store"
        for agent in sorted(self._unread.keys() & {each.turn_agent for each in self._resolved}):
            yield f"{self._unread[agent]:,} of {agent}'s turns could not be read whole"
        for issue in self._reported:
            if count := self._without_feedback[issue.turn_agent]:
                lack = f"{count:,} of {issue.turn_agent}'s turns have none"
                yield f"only feedback can show “{issue.title}”, and {lack}"
        for (agent, policy, why), count in sorted(self._unchecked.items()):
            yield f"policy {policy} did not examine {count:,} of {agent}'s turns, because {why}"
        for agent in sorted(
            self._untitled.keys() & {each.turn_agent for each in self.causes if is_named(each)}
        ):
            yield f"the model failed {self._untitled[agent]:,} of {agent}'s turns, but named no cause"
        for agent, count in sorted(self._unjudged.items()):
            title = next(each.title for each in self.causes if each.turn_agent == agent)
            if has_model:
                yield f"the model gave no clear verdict on {count:,} of {agent}'s turns"
            else:
                yield f"only a model can see “{title}”: give --model"
