"""The one history of issues and lessons: finding what a decision is about, keeping it, and taking it back."""

import json
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from afterwit.errors import Stop
from afterwit.store import history as history_rows
from afterwit.store.database import Transaction
from afterwit.store.history import About
from afterwit.store.rows import ChangeRow, IssueRow, LessonRow
from afterwit.text.plain import storable, written_line

Item = TypeVar("Item", IssueRow, LessonRow)

# The name under which the store's own changes are kept.
AFTERWIT = "afterwit"
MAX_REASON = 1000
_MAX_NAME = 100


class NotFound(Stop):
    """No issue, lesson or turn has this id."""


class Refused(Stop):
    """A decision cannot be made as it was asked for."""


class Stale(Refused):
    """Something changed after the person who decides last looked."""


class Decider(NamedTuple):
    """Who changes something, and when."""

    who: str
    at: float

    @classmethod
    def named(cls, by: str, at: float) -> "Decider":
        if not (who := written_line(by)):
            raise Refused("a change needs the name of who makes it")
        if len(who) > _MAX_NAME:
            raise Refused(f"a name takes at most {_MAX_NAME} characters, and this has {len(who)}")
        return cls(who, at)

    def change(
        self, item: Item, action: str, detail: str | None = None, undo_to: Item | None = None
    ) -> ChangeRow:
        """A line for the history. `item` is as it is now, and `undo_to` as an undo would leave it."""
        about, item_id = _name_of(item)
        return ChangeRow(
            about=about,
            item_id=item_id,
            at=self.at,
            who=self.who,
            action=action,
            detail=detail or None,
            text=item.text if isinstance(item, LessonRow) else None,
            undo=json.dumps({name: getattr(undo_to, name) for name in item.DECIDED}) if undo_to else None,
        )


def find_id(db: Transaction, about: About, start: str) -> str:
    """Takes an id, or the start of only one."""
    found = history_rows.ids_starting_with(db, about, start := storable(start, 64)) if start else []
    if len(found) != 1:
        problem = f"several {about}s have an id that starts with" if found else f"no {about} has the id"
        raise NotFound(f"{problem} {start!r}; `afterwit {about}s list` shows the ids")
    return found[0]


def refuse_stale(db: Transaction, items: Sequence[Item], revision: int | None) -> None:
    """`revision` is that of the first item when the person looked at it, if that is known."""
    if revision is not None and revision != items[0].revision:
        changes = [each for each in _history_of(db, items) if each.text is not None or each.who != AFTERWIT]
        last = f": {changes[-1].action} by {changes[-1].who}" if changes else ""
        raise Stale(f"{' '.join(_name_of(items[0]))} has changed since you looked{last}")


def take_back(db: Transaction, items: Sequence[Item], advice: str = "") -> tuple[ChangeRow, Item]:
    """The last decision that stands on any of them, and its item as it was before. The caller saves that."""
    if not (change := last_standing(_history_of(db, items))):
        raise Refused(f"no decision on {' '.join(_name_of(items[0]))} is left to undo{advice}")
    history_rows.mark_undone(db, change)
    (item,) = (each for each in items if _name_of(each)[1] == change.item_id)
    return change, replace(item, **json.loads(change.undo or ""))


def last_standing(history: Sequence[ChangeRow]) -> ChangeRow | None:
    """The decision that an undo would take back."""
    return next((change for change in reversed(history) if change.undo), None)


def _history_of(db: Transaction, items: Sequence[Item]) -> list[ChangeRow]:
    return history_rows.of(db, _name_of(items[0])[0], (_name_of(each)[1] for each in items))


def _name_of(item: IssueRow | LessonRow) -> tuple[About, str]:
    return ("issue", item.issue_id) if isinstance(item, IssueRow) else ("lesson", item.lesson_id)
