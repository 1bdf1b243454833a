"""The policy file, and what its policies make of the sample's turns."""

import time
from collections.abc import Iterator
from functools import partial

from afterwit.errors import Stop
from afterwit.mining import Miner
from afterwit.mining.violations import UNCHECKED_BECAUSE
from afterwit.policies.checking import check_turn
from afterwit.policies.loading import Policy, load_policies
from afterwit.policies.trial import Trial
from afterwit.settings.doctor import DoctorSettings
from afterwit.text.redaction import Redactor
from afterwit.tools.doctor.observations import Observation, listed
from afterwit.tools.doctor.survey import Survey

_MOST_SECONDS = 15.0
_FIXES = {
    "error": "Correct its expression: `afterwit policies test FILE TRACES` tries it.",
    "no_history": "Send `history` on each request_received, and `[]` for a conversation's first turn.",
}


def check_policy_file(settings: DoctorSettings) -> tuple[list[Policy], list[Observation]]:
    if not settings.policies:
        return [], []
    try:
        policies = load_policies(settings.policies)
    except Stop as error:
        return [], [
            Observation("policies", "problem", str(error), "`afterwit run` does not start with this file.")
        ]
    return policies, [Observation("policies", "ok", f"all {len(policies)} in {settings.policies} compile")]


def try_policies(policies: list[Policy], survey: Survey, settings: DoctorSettings) -> Iterator[Observation]:
    miner, trial = Miner(settings, Redactor.of(settings)), Trial(policies)
    miner.check_policies = partial(check_turn, policies)
    deadline = time.monotonic() + _MOST_SECONDS
    for turn in survey.whole_turns():
        if time.monotonic() > deadline:
            break
        trial.add(miner.mine(turn))
    if not trial.turns:
        yield Observation("policies", "skipped", "the sample holds no whole turn to try them on")
        return
    rows = trial.finish()
    for reason, why in UNCHECKED_BECAUSE.items():
        for row in rows:
            if count := row.unexamined[reason]:
                detail = f": {row.first_error}" if reason == "error" else ""
                message = (
                    f"{row.policy} did not examine {count:,} of {trial.turns:,} turns, because {why}{detail}"
                )
                yield Observation("policies", "warning", message, _FIXES.get(reason, "See docs/policies.md."))
    if idle := [row.policy for row in rows if not (row.examined or row.unexamined)]:
        message = f"no turn in the sample is of the agent of {listed(idle)}"
        yield Observation("policies", "warning", message, "Check the policy's `agent`.")
    found = sum(row.violations for row in rows)
    yield Observation("policies", "ok", f"{found:,} violation(s) in {trial.turns:,} turns of the sample")
