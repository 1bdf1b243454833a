"""How much a turn's failed calls weigh. Each is a finding already, so these have no advice."""

from collections.abc import Iterator

from afterwit.mining.detectors.detector import Detector, Evidence, Hit


class Failures(Detector):
    name = "failures"
    needs = "failures"
    weight = 0.1

    def find(self, seen: Evidence) -> Iterator[Hit]:
        yield Hit(len(seen.setbacks))


class UnrecoveredFailure(Detector):
    name = "unrecovered_failure"
    needs = "failures"
    weight = 0.7

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if not all(failure.recovered for failure in seen.failures):
            yield Hit()


class GaveUp(Detector):
    name = "gave_up"
    needs = "failures"
    weight = 0.7

    def find(self, seen: Evidence) -> Iterator[Hit]:
        # That something does not exist is often the answer.
        if any(each.recovery == "gave up" and each.category != "not_found" for each in seen.failures):
            yield Hit()
