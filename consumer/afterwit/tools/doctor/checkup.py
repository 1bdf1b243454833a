"""Runs every check, so that one failure hides no other."""

from collections.abc import Iterator
from contextlib import AsyncExitStack

from afterwit.errors import Retry, Stop
from afterwit.kafka.probes import CannotTell, Probes
from afterwit.policies.loading import Policy
from afterwit.settings.doctor import DoctorSettings
from afterwit.text.redaction import Redactor
from afterwit.tools.doctor.broker import check_broker, check_transactions
from afterwit.tools.doctor.group import check_group
from afterwit.tools.doctor.model import check_model
from afterwit.tools.doctor.observations import Observation, Observations
from afterwit.tools.doctor.policies import check_policy_file
from afterwit.tools.doctor.sample import check_sample
from afterwit.tools.doctor.topics import check_feedback, check_input, check_output, check_state

_ACCESS_FIX = "Correct the connection settings, or the broker; docs/kafka-access.md lists the settings."


async def check_up(settings: DoctorSettings) -> Observations:
    redactor = Redactor(settings.redact)
    policies, observations = check_policy_file(settings)
    for finding in observations:
        yield finding
    async with AsyncExitStack() as stack:
        try:
            probes = await stack.enter_async_context(Probes(settings))
        except (Stop, Retry) as error:
            yield Observation("broker", "problem", str(error), _ACCESS_FIX)
            yield Observation(
                "kafka", "skipped", "topics, group, transactions and the sample need the broker"
            )
        else:
            for name, findings in _kafka_checks(probes, settings, redactor, policies):
                try:
                    async for finding in findings:
                        yield finding
                except CannotTell as reason:
                    yield Observation(name, "skipped", str(reason))
                except (Stop, Retry) as error:
                    yield Observation(name, "problem", str(error), "Put that right, and run doctor again.")
    async for finding in check_model(settings, redactor):
        yield finding


def _kafka_checks(
    probes: Probes, settings: DoctorSettings, redactor: Redactor, policies: list[Policy]
) -> Iterator[tuple[str, Observations]]:
    yield "broker", check_broker(probes, settings)
    yield "input", check_input(probes, settings)
    for name, topic in (
        ("output", settings.output),
        ("dead-letters", settings.dead_letter_topic(settings.topic)),
    ):
        yield name, check_output(probes, settings, name, topic)
    yield "feedback", check_feedback(probes, settings)
    yield "state", check_state(probes, settings)
    yield "transactions", check_transactions(probes, settings)
    yield "group", check_group(probes, settings, redactor)
    yield "sample", check_sample(probes, settings, redactor, policies)
