"""Finds the issue that a finding belongs to, also where its signature has changed since the issue began."""

import hashlib
from collections.abc import Sequence

import msgspec

from afterwit.contracts.reflection import VIOLATION, Failure, Finding, Reflection
from afterwit.learning.examiners import examiner_for
from afterwit.learning.stored_text import quote
from afterwit.mining.findings import earlier_signatures, failures_behind, findings_of
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import Alias, IssueRow
from afterwit.text.plain import storable

_MOST_AGENTS_OF_A_ROLE = 100

# Keeps issues ranked by their count where reflections carry no priority.
_LEAST_HARM = 0.01
# Priority comes from mining, which cannot see a cause. About this share of `failed` verdicts are right.
_LEAST_HARM_OF_A_CAUSE = 0.75


class Sighting(msgspec.Struct, gc=False):
    """A finding in its turn. `issue_id` is the one that its own signature gives, until it is filed."""

    issue_id: str
    reflection: Reflection
    finding: Finding
    failure: Failure | None
    """The failed call or check behind it that says most."""
    is_judged: bool
    """Whether the reflection's critique is about it, and finds fault."""

    @property
    def subject(self) -> str:
        if self.finding.policy:
            return VIOLATION
        return self.finding.tool or self.finding.name or ""

    @property
    def harm(self) -> float:
        least = _LEAST_HARM_OF_A_CAUSE if self.finding.kind == "cause" else _LEAST_HARM
        return max(self.reflection.priority, least) * (0.5 if self.finding.recovered else 1)

    @property
    def error(self) -> str:
        if self.failure:
            return self.failure.error
        if self.finding.policy:
            return f"{self.finding.tool or 'the reply'} breaks {self.finding.policy}"
        if self.finding.kind == "cause":
            return self.finding.title
        for signal in self.reflection.signals:
            if signal.signature == self.finding.signature:
                return ": ".join(filter(None, (signal.name, signal.pattern or signal.tool)))
        return ": ".join(filter(None, (self.finding.name, self.finding.tool))) or self.finding.title


def issue_id_of(agent: str, signature: str) -> str:
    """Also the id of the issue's lesson."""
    return hashlib.sha256(f"{len(agent)}:{agent}{signature}".encode()).hexdigest()[:12]


def words_of(agent: str, subject: str, title: str) -> str:
    return f"{agent} {subject} {title}".casefold()


def sightings_in(reflection: Reflection) -> list[Sighting]:
    if not (findings := findings_of(reflection)):
        return []
    sightings = []
    for finding in map(_storable, findings):
        failures = failures_behind(reflection, finding)
        failure = max(failures, key=lambda each: each.repair is not None, default=None)
        is_chief = finding.signature == (reflection.signature or findings[0].signature)
        issue_id = issue_id_of(finding.agent, finding.signature)
        sightings.append(
            Sighting(issue_id, reflection, finding, failure, is_chief and reflection.verdict != "passed")
        )
    return sightings


class IssueIndex:
    """The stored issues that some findings belong to, and those that are opened for them."""

    def __init__(self, db: Transaction) -> None:
        self._db = db
        self.issues: dict[str, IssueRow] = {}
        self._named: dict[str, str] = {}
        self._aliases: list[Alias] = []
        self._opened: list[IssueRow] = []

    def look_up(self, sightings: Sequence[Sighting]) -> None:
        """Call it before the other methods, with all of their sightings at once."""
        self._load({key for each in sightings for key in (each.issue_id, _id_by_older_rule(each)) if key})
        unknown = {each.issue_id: each for each in sightings if each.issue_id not in self._named}
        guesses = {own: _ids_by_other_guesses(each) for own, each in unknown.items()}
        self._load({key for keys in guesses.values() for key in keys})
        for own, keys in guesses.items():
            if known := next((self._named[key] for key in keys if key in self._named), None):
                self._alias(own, known)

    def issue_of(self, sighting: Sighting) -> IssueRow | None:
        older = self.issues.get(_id_by_older_rule(sighting) or "")
        if not (older and older.claims_earlier):
            return self.issues.get(self._named.get(sighting.issue_id, ""))
        # A named cause is no one failure: its turns with other tools have an issue of their own.
        if sighting.failure and sighting.issue_id not in self._named:
            self._alias(sighting.issue_id, older.issue_id)
        return older

    def file(self, sighting: Sighting, turn_agent: str) -> None:
        """Points the sighting at its issue, which is opened if there is none."""
        if not (issue := self.issue_of(sighting)):
            issue = self.issues[sighting.issue_id] = _new_issue(sighting, turn_agent)
            self._named[issue.issue_id] = issue.issue_id
            self._opened.append(issue)
        elif issue.migrated_title or _is_reworded(issue, sighting):
            issue.migrated_title, issue.title = None, quote(sighting.finding.title)
            renamed = msgspec.structs.replace(_new_issue(sighting, turn_agent), issue_id=issue.issue_id)
            issue_rows.save(
                self._db, [renamed], "turn_agent", "kind", "tool", "title", "words", "migrated_title"
            )
        if turn_agent != issue.turn_agent:
            self._share(issue, turn_agent)
        sighting.issue_id = issue.issue_id

    def save(self) -> list[IssueRow]:
        """Returns the issues that were opened since the last call."""
        opened = self._opened
        issue_rows.add(self._db, opened)
        issue_rows.add_aliases(self._db, self._aliases)
        self._opened, self._aliases = [], []
        return opened

    def _share(self, issue: IssueRow, turn_agent: str) -> None:
        """A role can serve several agents, and its rate is then of all their turns."""
        others = issue.turn_agents[1:]
        if turn_agent not in others and len(others) < _MOST_AGENTS_OF_A_ROLE:
            issue.other_agents = msgspec.json.encode([*others, turn_agent]).decode()
            issue_rows.save(self._db, [issue], "other_agents")

    def _load(self, ids: set[str]) -> None:
        named = issue_rows.named_by(self._db, ids - self._named.keys())
        self._named |= named
        self.issues |= issue_rows.by_id(self._db, set(named.values()) - self.issues.keys())

    def _alias(self, own: str, issue_id: str) -> None:
        self._named[own] = issue_id
        self._aliases.append(Alias(own, issue_id))


def _new_issue(sighting: Sighting, turn_agent: str) -> IssueRow:
    finding, title = sighting.finding, quote(sighting.finding.title)
    return IssueRow(
        issue_id=sighting.issue_id,
        agent=finding.agent,
        turn_agent=turn_agent,
        signature=finding.signature,
        kind=finding.kind,
        failure_mode=finding.name if finding.kind == "cause" else None,
        policy=finding.policy,
        tool=finding.tool,
        category=finding.category,
        title=title,
        words=words_of(finding.agent, sighting.subject, title),
        examiner=examiner_for([(finding.kind, finding.signature)]).name,
        # The first release's records have only the signature of its own recipe.
        claims_earlier=bool(sighting.failure and not sighting.failure.signature_v1),
    )


def _is_reworded(issue: IssueRow, sighting: Sighting) -> bool:
    """Whether its policy has a new text. An old turn that comes late does not bring the old one back."""
    time = sighting.reflection.timestamp
    is_late = time is not None and time.timestamp() < (issue.last_seen or 0)
    return bool(issue.policy) and not is_late and quote(sighting.finding.title) != issue.title


def _id_by_older_rule(sighting: Sighting) -> str | None:
    """Where an earlier release, which grouped otherwise, filed it. Only an issue of that time claims it."""
    signature = sighting.failure.signature_v1 if sighting.failure else None
    if sighting.finding.kind == "cause":
        signature = next(iter(earlier_signatures(sighting.reflection, sighting.finding)), None)
    return issue_id_of(sighting.finding.agent, storable(signature)) if signature else None


def _ids_by_other_guesses(sighting: Sighting) -> list[str]:
    """Where the same error would have gone with another category."""
    if not (failure := sighting.failure):
        return []
    # The first recipe joined failures that later ones part, so its signature leads to no later issue.
    unversioned = [failure.model_copy(update={"signature_v1": None})]
    reflection = sighting.reflection.model_copy(update={"failure_path": unversioned})
    signatures = earlier_signatures(reflection, sighting.finding)
    return [issue_id_of(sighting.finding.agent, storable(each)) for each in signatures]


def _storable(finding: Finding) -> Finding:
    """A record may come from anywhere."""
    names = "kind", "signature", "agent", "tool", "name", "policy"
    unfit = {
        name: fit for name in names if (text := getattr(finding, name)) and (fit := storable(text)) != text
    }
    return finding.model_copy(update=unfit) if unfit else finding
