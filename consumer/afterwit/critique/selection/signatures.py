"""How often each agent has met each signature, and the critique that its turns reuse."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass
from typing import Literal

from afterwit.contracts.reflection import Reason
from afterwit.contracts.state import CritiqueState, SignatureState, State
from afterwit.mining import MinedTurn

Change = Literal["new", "returned"]

QUIET_OVER_MEAN_GAP = 5
SAVE_INTERVAL = 3600.0
LONGEST_RETRY_GAP = 1024

_FAILING_SIGNALS = frozenset({"loop", "run_error", "incomplete"})


@dataclass(slots=True)
class Tally:
    """One signature of one agent. Times are its turns' own, so that a pause in reading is no quiet spell."""

    id: str
    seen: int = 0
    first_seen: float = 0.0
    last_seen: float = 0.0
    saved_at: float = 0.0

    critique: CritiqueState | None = None
    looked_at: int = 0
    # Why the last try gave no critique, and the value of `seen` from which to try again.
    reason: Reason = "model_error"
    retry_at: int = 0
    retry_gap: int = 1

    def observe(self, time: float, quiet: float) -> Change | None:
        """Counts one turn."""
        self.seen += 1
        if self.seen == 1:
            self.first_seen = self.last_seen = self.saved_at = time
            return "new"
        mean_gap = (self.last_seen - self.first_seen) / (self.seen - 1)
        returned = time - self.last_seen >= max(quiet, QUIET_OVER_MEAN_GAP * mean_gap)
        self.last_seen = max(self.last_seen, time)
        return "returned" if returned else None


@dataclass(frozen=True, slots=True)
class Sighting:
    """One signature in one turn, which is the `number`th turn of its agent to show it."""

    signature: str | None
    tally: Tally
    number: int
    change: Change | None
    reflection_id: str

    @property
    def has_critique(self) -> bool:
        """A turn that is read again after a crash cannot reuse its own."""
        critique = self.tally.critique
        return critique is not None and critique.reflection_id != self.reflection_id

    @property
    def is_owed(self) -> bool:
        """Whether the signature still needs its first critique, and this turn may ask for it."""
        return not self.has_critique and self.number >= self.tally.retry_at

    def failed(self, reason: Reason, would_recur: bool) -> None:
        """A signature that the model cannot answer is tried ever less often, or each turn would pay."""
        self.tally.reason = reason
        if would_recur:
            self.tally.retry_at = self.number + self.tally.retry_gap
            self.tally.retry_gap = min(2 * self.tally.retry_gap, LONGEST_RETRY_GAP)


class Signatures:
    """Forgets the signatures that it has gone longest without."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._signatures: OrderedDict[str, Tally] = OrderedDict()
        self._unsaved_counts: set[str] = set()
        self._unsaved_critiques: set[str] = set()

    def __len__(self) -> int:
        return len(self._signatures)

    def observe(self, mined: MinedTurn, now: float, quiet: float) -> list[Sighting]:
        """Counts each signature of a failed turn. The first is the one that its judgment should be about."""
        stated = mined.turn.time
        time = now if stated is None else min(stated, now)
        sightings = []
        for signature, role in _signatures(mined):
            tally = self.of(mined.agent, role, signature or mined.outcome)
            change = tally.observe(time, quiet)
            self.note_count(tally, urgent=change == "returned")
            sightings.append(Sighting(signature, tally, tally.seen, change, mined.reflection_id))
        return sightings

    def of(self, agent: str, role: str, signature: str) -> Tally:
        """`role` is the agent at fault within a turn of `agent`."""
        identity = repr((agent, role, signature)).encode()
        return self._find(hashlib.blake2b(identity, digest_size=12).hexdigest())

    def note_count(self, tally: Tally, urgent: bool) -> None:
        """Counts are saved as they double and once an hour, so a restart loses little and few are written."""
        doubled = tally.seen > 1 and tally.seen.bit_count() == 1
        if (urgent or doubled or tally.last_seen >= tally.saved_at + SAVE_INTERVAL) and (
            tally.id in self._signatures
        ):
            tally.saved_at = tally.last_seen
            self._unsaved_counts.add(tally.id)

    def keep(self, sighting: Sighting, critique: CritiqueState) -> None:
        tally = sighting.tally
        tally.critique, tally.looked_at = critique, max(tally.looked_at, sighting.number)
        # It may have been forgotten while the model worked.
        self._find(tally.id)
        self._signatures[tally.id] = tally
        self._unsaved_critiques.add(tally.id)
        self.note_count(tally, urgent=True)

    def take_state(self) -> list[State]:
        records: list[State] = []
        for tally in map(self._signatures.__getitem__, self._unsaved_counts):
            records.append(SignatureState.model_validate(tally, from_attributes=True))
        for tally in map(self._signatures.__getitem__, self._unsaved_critiques):
            records.extend([tally.critique] if tally.critique else [])
        self._unsaved_counts.clear()
        self._unsaved_critiques.clear()
        return records

    def load_state(self, record: SignatureState | CritiqueState) -> None:
        """Keeps the higher count and the later critique, so that order and repeats do not matter."""
        tally = self._find(record.id)
        if isinstance(record, CritiqueState):
            if tally.critique is None or tally.critique.written_at < record.written_at:
                tally.critique = record
            return
        if not tally.seen:
            tally.first_seen = record.first_seen
            tally.saved_at = record.last_seen
        tally.seen = max(tally.seen, record.seen)
        tally.looked_at = max(tally.looked_at, record.looked_at)
        tally.first_seen = min(tally.first_seen, record.first_seen)
        tally.last_seen = max(tally.last_seen, record.last_seen)

    def _find(self, tally_id: str) -> Tally:
        if tally := self._signatures.get(tally_id):
            self._signatures.move_to_end(tally_id)
            return tally
        tally = self._signatures[tally_id] = Tally(tally_id)
        if len(self._signatures) > self._limit:
            forgotten = self._signatures.popitem(last=False)[0]
            self._unsaved_counts.discard(forgotten)
            self._unsaved_critiques.discard(forgotten)
        return tally


def _signatures(mined: MinedTurn) -> list[tuple[str | None, str]]:
    """Each signature and the role at fault: the turn's own first, then the latest."""
    failures = sorted(mined.failure_path, key=lambda failure: (failure.recovered, -failure.step))
    found: list[tuple[str | None, str]] = [(failure.signature, failure.agent) for failure in failures]
    found += [
        (signal.signature, signal.agent or mined.agent)
        for signal in mined.signals
        if signal.signature and (signal.name in _FAILING_SIGNALS or signal.signature == mined.signature)
    ]
    own = next((pair for pair in found if pair[0] == mined.signature), None)
    return list(dict.fromkeys([own or (mined.signature, mined.agent), *found]))
