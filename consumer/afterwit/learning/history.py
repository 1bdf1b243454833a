"""What every decision on an issue or a lesson shares: a name, a reason, and a check that it is not stale."""

from afterwit.errors import Stop
from afterwit.store.rows import Row
from afterwit.text.plain import plain_line

# The name under which the store's own changes are kept.
AFTERWIT = "afterwit"

_MAX_NAME = 100
MAX_REASON = 1000


class Refused(Stop):
    """A decision cannot be made as it was asked for."""


class Stale(Refused):
    """Something changed after the person who decides last looked."""


def name_of(by: str) -> str:
    if not (who := plain_line(by)):
        raise Refused("a change needs the name of who makes it")
    if len(who) > _MAX_NAME:
        raise Refused(f"a name takes at most {_MAX_NAME} characters, and this has {len(who)}")
    return who


def reason_of(reason: str | None) -> str | None:
    return plain_line(reason or "")[:MAX_REASON] or None


def refuse_stale(what: str, present: int, seen: int | None, history: list[Row]) -> None:
    """`seen` is the revision that the person looked at, if that is known."""
    if seen is not None and seen != present:
        last = f": {history[-1]['action']} by {history[-1]['who']}" if history else ""
        raise Stale(f"{what} has changed since you looked{last}")
