"""Finds the issue that a finding belongs to, also where its signature has changed since the issue began."""

from collections.abc import Iterable

from afterwit.contracts.reflection import Failure
from afterwit.learning.issues.findings import Finding, issue_id_of
from afterwit.learning.issues.titles import title_of
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import Row
from afterwit.text.plain import storable

LONGEST_NAME = 200


class IssueIndex:
    """The stored issues that some findings could belong to, and those that are opened for them."""

    def __init__(self, db: Transaction) -> None:
        self._db = db
        self.rows: dict[str, Row] = {}
        self._aliases: dict[str, str] = {}
        self._new_aliases: dict[str, str] = {}
        self._opened: list[Row] = []

    def look_up(self, findings: Iterable[Finding]) -> None:
        """Call it before the other methods, with all of their findings at once."""
        ids = {each for finding in findings for each in (finding.issue_id, _earlier_id(finding)) if each}
        self.load(ids)
        aliases = issue_rows.aliased(self._db, ids - self.rows.keys())
        self._aliases |= aliases
        self.load(aliases.values())

    def load(self, issue_ids: Iterable[str]) -> None:
        self.rows |= issue_rows.by_id(self._db, set(issue_ids) - self.rows.keys())

    def issue_of(self, finding: Finding) -> str | None:
        """An issue from before the recipe changed keeps every failure that it would have had."""
        own, earlier = finding.issue_id, self.rows.get(_earlier_id(finding) or "")
        found = own if own in self.rows else self._aliases.get(own)
        if not (earlier and earlier["first_recipe"]):
            return found
        if not found:
            self._aliases[own] = self._new_aliases[own] = earlier["issue_id"]
        return str(earlier["issue_id"])

    def file(self, finding: Finding, turn_agent: str) -> str:
        """The finding's issue, which is opened if there is none."""
        if not (issue_id := self.issue_of(finding)):
            return self._open(finding, turn_agent)
        if self.rows[issue_id].pop("migrated_title", None):
            renamed = {"issue_id": issue_id, "turn_agent": turn_agent, "migrated_title": None}
            issue_rows.change(self._db, [renamed | _names_of(finding)])
        return issue_id

    def _open(self, finding: Finding, turn_agent: str) -> str:
        row = {
            "issue_id": finding.issue_id,
            "agent": finding.agent,
            "turn_agent": turn_agent,
            "signature": finding.signature,
            "subject": finding.subject,
            "category": finding.category,
            "scope": "agent",
            **_names_of(finding),
            "first_recipe": isinstance(finding.origin, Failure) and not finding.origin.signature_v1,
            "state": "new",
            **dict.fromkeys(("borne_out", "announced", "recurred"), False),
        }
        self.rows[finding.issue_id] = row
        self._opened.append(row)
        return finding.issue_id

    def save(self) -> list[str]:
        """Returns the issues that were opened since the last call."""
        issue_rows.add(self._db, self._opened)
        issue_rows.add_aliases(self._db, self._new_aliases)
        opened = [row["issue_id"] for row in self._opened]
        self._opened, self._new_aliases = [], {}
        return opened


class Merges:
    """Which issues were merged into which."""

    def __init__(self, db: Transaction) -> None:
        self._into = issue_rows.merges(db)

    def head(self, issue_id: str) -> str:
        """The issue that this one's turns count toward."""
        while issue_id in self._into:
            issue_id = self._into[issue_id]
        return issue_id

    def members(self, head: str) -> list[str]:
        """The issue itself, and then those that count toward it."""
        return [head, *sorted(each for each in self._into if self.head(each) == head)]


def _names_of(finding: Finding) -> Row:
    title = title_of(finding)
    words = f"{finding.agent} {finding.subject} {title}".casefold()
    return {"title": title, "words": words, "tool": None if finding.is_signal else finding.subject}


def _earlier_id(finding: Finding) -> str | None:
    earlier = isinstance(finding.origin, Failure) and finding.origin.signature_v1
    return issue_id_of(finding.agent, storable(earlier)) if earlier else None
