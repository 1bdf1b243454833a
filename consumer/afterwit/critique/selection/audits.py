"""Draws the random sample that the model reads: densely when a release is new, and thinly after.

A turn's chance rests only on the turns before it, and its draw only on its id. So what is in a turn never
decides whether it is audited, and a rate can be estimated by weighting each audit by its chance.
"""

import hashlib
import math
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Final

from afterwit.contracts.state import AuditState
from afterwit.critique.selection.ceilings import Ceilings
from afterwit.mining import MinedTurn
from afterwit.settings.critique import TriageSettings

STEADY_CHANCE: Final = 0.008
# The chance falls slowly at first, since audits of like weight give the closest rate. Once a release has had
# enough of them, counted in multiples of its dense turns, it falls fast.
_SLOW_FALL: Final = 1.4
_ENOUGH: Final = 11
_NEW_RELEASES_AN_HOUR: Final = 10


@dataclass(slots=True)
class Release:
    """One release of one agent. An agent that names none has one."""

    id: str
    audits: dict[str, int] = field(default_factory=dict)
    """Those that each process has had an answer to, while the release was dense."""
    counted: int = 0
    """Their sum, and this process's audits that are under way."""
    turns: int = 0
    hour: int = 0
    in_hour: int = 0
    in_last_hour: int = 0

    def count_turn(self, time: float) -> None:
        if (hour := int(time // 3600)) != self.hour:
            self.hour, self.in_last_hour, self.in_hour = hour, self.in_hour, 0
        self.in_hour += 1
        self.turns += 1


@dataclass(slots=True)
class Draw:
    release: Release
    chance: float
    answered: bool = False


class Audits:
    """Forgets the releases that it has gone longest without."""

    def __init__(self, settings: TriageSettings, ceilings: Ceilings, process: str) -> None:
        self.waiting = 0
        self._settings = settings
        self._ceilings = ceilings
        self._process = process
        self._releases: OrderedDict[str, Release] = OrderedDict()
        self._unsaved: dict[str, Release] = {}

    def draw(self, mined: MinedTurn, now: float, has_room: bool) -> Draw | None:
        """Call it for every turn, and `finish` for each that is drawn."""
        release = self._find(f"{mined.agent}\n{mined.agent_version or ''}")
        release.count_turn(mined.turn.time or now)
        chance = max(self._dense_chance(release), self._steady_chance(release))
        if not (has_room and _lot_of(mined.reflection_id) < chance and self._ceilings.has_spare(now)):
            return None
        # Where every turn names another release or agent, each would be a call.
        dense = self._settings.dense_turns
        is_unproven = release.turns <= dense and release.counted < dense
        if is_unproven and not self._ceilings.take("dense", _NEW_RELEASES_AN_HOUR * dense, now):
            return None
        release.counted += 1
        self.waiting += 1
        return Draw(release, chance)

    def finish(self, draw: Draw) -> None:
        """An audit that never reached the model does not count, so an outage leaves a release dense."""
        release = draw.release
        self.waiting -= 1
        if not draw.answered:
            release.counted -= 1
        elif draw.chance > STEADY_CHANCE:
            release.audits[self._process] = release.audits.get(self._process, 0) + 1
            self._unsaved[release.id] = release

    def take_state(self) -> list[AuditState]:
        unsaved, self._unsaved = self._unsaved, {}
        return [
            AuditState(id=f"{self._process}/{name}", audits=release.audits[self._process])
            for name, release in unsaved.items()
        ]

    def load_state(self, record: AuditState) -> None:
        process, _, name = record.id.partition("/")
        release = self._find(name)
        if (more := record.audits - release.audits.get(process, 0)) > 0:
            release.audits[process] = record.audits
            release.counted += more

    def _dense_chance(self, release: Release) -> float:
        if not (dense := self._settings.dense_turns):
            return 0.0
        multiple = max(1, (release.counted + 1) / dense)
        return math.pow(multiple, -_SLOW_FALL) * math.exp(min(0, _ENOUGH - multiple))

    def _steady_chance(self, release: Release) -> float:
        """Lower for a release so busy that it would pass the hourly allowance."""
        return min(
            STEADY_CHANCE, self._settings.hourly_allowance / max(release.in_hour, release.in_last_hour)
        )

    def _find(self, name: str) -> Release:
        if release := self._releases.get(name):
            self._releases.move_to_end(name)
            return release
        release = self._releases[name] = Release(name)
        if len(self._releases) > self._settings.max_signatures:
            self._unsaved.pop(self._releases.popitem(last=False)[0], None)
        return release


def _lot_of(reflection_id: str) -> float:
    """Even between 0 and 1."""
    return int.from_bytes(hashlib.blake2b(reflection_id.encode(), digest_size=6).digest()) / 2**48
