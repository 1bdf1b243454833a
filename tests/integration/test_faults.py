"""The short form of `make faults`, on one node."""

import pytest

from tests.support.faults.run import FaultRun

FAULTS = {
    "consumer": ["kill", "freeze", "leave_and_join"],
    "bridge": ["freeze", "kill", "leave_and_join"],
    "node": ["kill"],
    "model": ["outage"],
}


@pytest.mark.kafka
@pytest.mark.timeout(420)
def test_each_kind_of_fault_once_loses_repeats_and_cuts_nothing(tmp_path):
    run = FaultRun(tmp_path, 5000, FAULTS, rate=250, nodes=1, session_timeout=4)
    wrong = run.run()
    assert wrong == dict.fromkeys(wrong, 0), run.tally.examples
    kinds = "model", "audits", "violations", "over gRPC", "late feedback", "dead letters"
    assert all(run.tally.published[kind] for kind in kinds), run.tally.published
