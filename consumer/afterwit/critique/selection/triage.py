"""Picks the turns that look bad enough for a model call. They are no sample, and no rate rests on them."""

from dataclasses import dataclass

from afterwit.critique.selection.signatures import Sighting
from afterwit.mining import MinedTurn, has_failed, was_reported_failed
from afterwit.mining.priority import HIGH_PRIORITY
from afterwit.settings.critique import TriageSettings

FIRST_REPEAT = 20
REPEAT_FACTOR = 10


@dataclass(frozen=True, slots=True)
class Ground:
    """The reason to ask the model about a turn."""

    subject: Sighting | None = None
    """The signature whose other turns may reuse the critique; None if it is for this turn alone."""
    optional: bool = True
    """An optional call is not made from the last part of a ceiling."""


def triage(mined: MinedTurn, sightings: list[Sighting], settings: TriageSettings) -> Ground | None:
    """`sightings` is empty unless the turn has failed."""
    if settings.critique != "adaptive":
        return Ground(optional=False) if has_failed(mined) or settings.critique == "all" else None
    if was_reported_failed(mined):
        return Ground(optional=False)
    if mined.feedback and not mined.loops and all(failure.recovered for failure in mined.failure_path):
        return None
    if not sightings:
        return Ground() if mined.priority >= HIGH_PRIORITY else None
    if owed := next((sighting for sighting in sightings if sighting.is_owed), None):
        return Ground(owed, optional=False)
    chief = sightings[0]
    if not chief.has_critique:
        return None
    if changed := next((each for each in sightings if each.change and each.has_critique), None):
        return Ground(changed)
    return Ground(chief) if chief.number >= _next_repeat(chief.tally.looked_at) else None


def _next_repeat(looked_at: int) -> int:
    """The 20th turn, the 200th, the 2,000th and so on."""
    number = FIRST_REPEAT
    while number <= looked_at:
        number *= REPEAT_FACTOR
    return number
