"""Follows merges, from an issue to the one that its turns count toward, and back."""

from collections import defaultdict

from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction


class Merges:
    """Which issues were merged into which."""

    def __init__(self, db: Transaction) -> None:
        merged = issue_rows.merges(db)
        self._into = {issue_id: into for issue_id, _, _, into in merged}
        self._merged_in: defaultdict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
        for issue_id, kind, signature, _ in merged:
            self._merged_in[self.head(issue_id)][issue_id] = kind, signature

    def merged(self) -> list[str]:
        return sorted(self._into)

    def findings_in(self, head: str) -> list[tuple[str, str]]:
        """The kinds and signatures of the issues that count toward this one."""
        return list(self._merged_in[head].values())

    def head(self, issue_id: str) -> str:
        """The issue that this one's turns count toward."""
        while issue_id in self._into:
            issue_id = self._into[issue_id]
        return issue_id

    def members(self, head: str) -> list[str]:
        """The issue itself, and then those that count toward it."""
        return [head, *sorted(self._merged_in[head])]
